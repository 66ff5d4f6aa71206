package examples_test

import (
	"strings"
	"testing"
)

func TestTheTutorialRunsAsWritten(t *testing.T) {
	t.Parallel()
	page := readFile(t, "../docs/tutorial.md")
	newReader(t, t.TempDir(), page).follow(codeBlocks(page))
}

func TestTheJoinsDifferAsTheirPageShows(t *testing.T) {
	t.Parallel()
	comparison, _, _ := strings.Cut(readFile(t, "../docs/joins.md"), "## Choosing")
	newReader(t, t.TempDir(), comparison).follow(codeBlocks(comparison))
}
