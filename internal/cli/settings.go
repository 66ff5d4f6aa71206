package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"runtime/debug"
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
