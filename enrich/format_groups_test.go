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
	checkCarriesOn(t, "testdata/large-groups")
}

// A release that had no range index, and kept all of a key's versions and of LAG's values in one entry, left this folder.
func TestRangeJoinsCarryOnFromAReleasedFolder(t *testing.T) { checkCarriesOn(t, "testdata/ranges") }

// checkCarriesOn compares a folder in which a release has run a history with one in which this build has.
func checkCarriesOn(t *testing.T, dir string) {
	saved := dir + "/format-1"
	history, sequel := readCommands(t, dir+"/history.test"), readCommands(t, dir+"/sequel.test")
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
