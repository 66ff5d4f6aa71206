package expr

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/functions.md")

const referencePath = "../../../docs/functions.md"

const referenceIntroduction = `# Scalar functions

<!-- Generated: go test ./enrich/internal/expr -run Reference -update -->

Names ignore case. A function gives NULL when an argument is NULL, unless it says otherwise.
Brackets mark what may be left out, and TEXTUAL means text or bytes.
A call may build at most %d MiB, and a pattern, format or path may be %d KiB long; past that the row fails.

## Casts

%s converts between numbers, booleans, text, bytes, dates and times, and part by part between collections or rows.
It fails the row on text that it cannot read or a number that does not fit, where %s gives NULL.
A cast to DECIMAL rounds half up, one to an integer or a coarser time drops the rest, and one to a shorter text cuts it.
`

func reference() string {
	var page strings.Builder
	fmt.Fprintf(&page, referenceIntroduction, MaxResultBytes>>20, maxPatternBytes>>10, "`CAST(a AS type)`", "`TRY_CAST`")
	for _, family := range families() {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n| Syntax | Result |\n|---|---|\n", family.title, family.notes)
		for _, f := range family.functions {
			description := f.description
			if len(f.aliases) > 0 {
				description += " Also named `" + strings.Join(f.aliases, "` or `") + "`."
			}
			fmt.Fprintf(&page, "| `%s` | %s |\n", strings.ReplaceAll(f.syntax, "|", `\|`), description)
		}
	}
	return page.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile(referencePath, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(referencePath); err != nil || string(page) != reference() {
		t.Fatalf("docs/functions.md is stale (read error: %v); run this test with -update", err)
	}
}
