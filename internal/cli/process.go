package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"runtime/pprof"
	"strconv"

	"github.com/joinery/joinery/internal/bytesize"
)

// Size is a number of bytes, written like 256MB. A KB is 1,024 bytes, as in Flink.
type Size int64

// Type implements pflag.Value.
func (*Size) Type() string { return "size" }

func (s *Size) String() string {
	if *s == 0 || *s%(1<<20) != 0 {
		return strconv.FormatInt(int64(*s), 10)
	}
	return fmt.Sprintf("%dMB", *s>>20)
}

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	bytes, ok := bytesize.Parse(text)
	if !ok {
		return fmt.Errorf("%q is not a size; write it like 256MB or 1.5GB", text)
	}
	*s = Size(bytes)
	return nil
}

// NewLogger returns a logger whose format is "text" or "json".
func NewLogger(out io.Writer, level slog.Level, format string) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// release is set at link time by scripts/release.
var release string

// Version describes this build, as scripts/release or else the Go toolchain stamped it.
func Version() string {
	version := "(unknown)"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = build.Main.Version
	}
	return fmt.Sprintf("joinery %s %s %s/%s", cmp.Or(release, version), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

const (
	// outsideHeap is about what the process holds that the Go runtime does not count: its code.
	outsideHeap = 32 << 20
	// gcPercent is half the default: state holds no pointers, so a collection is cheap, and garbage is not.
	gcPercent = 50
	// An eighth of the memory, within these bounds, may gather between two collections of a small heap, each of which has a fixed cost.
	leastGarbage, mostGarbage = 16 << 20, 32 << 20
	// smallestHeap is the size that the runtime applies the percentage to if less is in use.
	smallestHeap = 4 << 20
	// lowestHeapLimit keeps a very small --memory from making the collector run all the time.
	lowestHeapLimit = 96 << 20
)

// TuneRuntime has the collector work harder as the process nears memory bytes, and adds a thread for the log,
// whose writes and syncs would otherwise keep a core's worth of goroutines waiting. The environment overrides each.
func TuneRuntime(memory Size) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
	collector := collector{tunesPercent: os.Getenv("GOGC") == "", tunesLimit: os.Getenv("GOMEMLIMIT") == ""}
	collector.garbage = min(max(int64(memory)/8, leastGarbage), mostGarbage)
	collector.least = max(int64(memory)-outsideHeap, lowestHeapLimit)
	collector.most = max(2*int64(memory)-2*outsideHeap, collector.least)
	collector.tune()
}

// collector holds the garbage collector's settings to the memory that is in use.
type collector struct {
	tunesPercent, tunesLimit bool
	least, most              int64 // the range of the memory limit
	garbage                  int64
}

// tune runs now, and again after each collection. Clients may hold as much again as the engine does, and a limit below
// what is in use would have the collector run all the time.
func (c collector) tune() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	inUse := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	if c.tunesPercent {
		debug.SetGCPercent(int(max(gcPercent, 100*c.garbage/max(inUse, smallestHeap))))
	}
	if c.tunesLimit {
		debug.SetMemoryLimit(min(max(inUse+inUse/4, c.least), c.most))
	}
	runtime.AddCleanup(new(*byte), collector.tune, c)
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
