package cli

import (
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/pprof"
)

const (
	// outsideHeap is about what the process holds that the Go runtime does not count: its code.
	outsideHeap = 32 << 20
	// lowestHeapLimit keeps a very small --memory from making the collector run all the time.
	lowestHeapLimit = 96 << 20
)

// LimitMemory has the collector work harder as the process nears memory bytes, unless GOMEMLIMIT is set.
func LimitMemory(memory Size) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(int64(memory)-outsideHeap, lowestHeapLimit))
	}
}

// ProfileCPU writes a profile to path, unless that is empty, until stop is called.
func ProfileCPU(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		return nil, fmt.Errorf("--cpu-profile: %w", err)
	}
	return func() {
		pprof.StopCPUProfile()
		if err := file.Close(); err != nil {
			slog.Error("writing the CPU profile", "error", err)
		}
	}, nil
}
