package cli

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
)

const (
	// outsideHeap is about what the process holds that the Go runtime does not count: its code.
	outsideHeap = 32 << 20
	// gcPercent is half the default: state holds no pointers, so a collection is cheap, and garbage is not.
	gcPercent = 50
	// lowestHeapLimit keeps a very small --memory from making the collector run all the time.
	lowestHeapLimit = 96 << 20
)

// TuneRuntime has the collector work harder as the process nears memory bytes, and adds a thread for the log,
// whose writes and syncs would otherwise keep a core's worth of goroutines waiting. The environment overrides each.
func TuneRuntime(memory Size) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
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
