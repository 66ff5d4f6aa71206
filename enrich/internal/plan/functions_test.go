package plan

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var updateReference = flag.Bool("update", false, "rewrite docs/aggregates.md")

const aggregatesPath = "../../../docs/aggregates.md"

const aggregatesIntroduction = `# Aggregate functions

<!-- Generated: go test ./enrich/internal/plan -run Reference -update -->

They work in ~GROUP BY~, in windows and with ~OVER~. All take ~FILTER (WHERE …)~, all but the JSON ones take ~DISTINCT~, and all are exact under retraction.
A function passes over NULLs, and gives NULL for no values, unless it says otherwise. A result that overflows its type fails the group until its rows change.

Where order matters and no ~ORDER BY~ gives one, it is that of arrival: an updated row arrives anew, and a retraction removes the earliest equal value.

The table gives what a change costs in time and in bytes logged, as its group grows. A function whose result lists the group must give that
whole list again. In a window, which gives its result once, an event has a constant cost under every function, in any order of arrival.
The ~DISTINCT~ calls of one argument share one stored set, whatever their filters.

| Syntax | Result | Cost of a change |
|---|---|---|
`

func TestReferenceIsCurrent(t *testing.T) {
	page := []byte(strings.ReplaceAll(aggregatesIntroduction, "~", "`"))
	for _, f := range builtinAggregates {
		if len(f.names) > 1 {
			f.result += " Also named `" + strings.Join(f.names[1:], "` or `") + "`."
		}
		page = fmt.Appendf(page, "| `%s` | %s | %s |\n", strings.ReplaceAll(f.syntax, "|", `\|`), f.result, f.cost)
	}
	if *updateReference {
		if err := os.WriteFile(aggregatesPath, page, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(aggregatesPath); err != nil || string(stored) != string(page) {
		t.Fatalf("docs/aggregates.md is stale (read error: %v); run this test with -update", err)
	}
}
