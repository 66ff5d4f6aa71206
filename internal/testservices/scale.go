package testservices

import (
	"runtime/debug"
	"slices"
	"testing"
)

// NotShort skips a test under -short, which starts no program but Joinery's own and leaves out what is slow.
// Every function here that starts a server calls it.
func NotShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("left out by -short")
	}
}

// Race reports whether the race detector is on.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Scale returns how many seeds or rows a test should use: a tenth of the full number under -short or the race detector.
func Scale(full int) int {
	if testing.Short() || Race() {
		return (full + 9) / 10
	}
	return full
}
