package testservices

import (
	"runtime/debug"
	"slices"
	"testing"
)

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
