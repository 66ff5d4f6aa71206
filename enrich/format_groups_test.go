package enrich

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// A release that kept each group, partition and window in one value, and a set for each DISTINCT call, left this folder.
func TestLargeGroupsCarryOnFromAReleasedFolder(t *testing.T) {
	const saved = "testdata/large-groups/format-2"
	history, sequel := readCommands(t, "testdata/large-groups/history.test"), readCommands(t, "testdata/large-groups/sequel.test")
	if *recordWith != "" {
		recordFolder(t, history, saved)
	}
	stamp, err := os.ReadFile(saved + ".time")
	if err != nil {
		t.Fatal(err)
	}
	recorded, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(string(stamp)))
	if err != nil {
		t.Fatal(err)
	}
	atThatTime := func(h *harness) { h.clock.Store(recorded.UnixMicro()) }
	twin, opened := newHarness(t, atThatTime, withLargeSegments), newHarness(t, atThatTime, withLargeSegments, startingFrom(saved))
	for _, view := range opened.List(KindView) {
		if maps := opened.relation(view.Name).Statement.State; len(maps) > 0 && slices.Min(maps) > opened.relation("defined_last").ID {
			t.Errorf("%s has none of its stored maps, so it was rebuilt", view.Name)
		}
	}
	twin.play(history)
	before := opened.sameViewsAs(twin)
	for _, c := range sequel {
		twin.play([]command{c})
		opened.play([]command{c})
		opened.sameViewsAs(twin)
	}
	for name, rows := range opened.sameViewsAs(twin) {
		if slices.Equal(rows, before[name]) {
			t.Errorf("the sequel leaves %s as it was, so it does not try its state", name)
		}
	}
}
