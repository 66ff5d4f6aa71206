package expr

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestLandmark(t *testing.T) {
	for pattern, want := range map[string]landmark{
		`(&|^)id=([^&]*)`: {"id=", 4},
		`\d{2}-(abc)x`:    {"abc", 12},
		`.*@example`:      {"@example", unbounded},
		`(?i)abc`:         {},
		`abc|xyz`:         {},
		`(abc)?`:          {},
	} {
		re, err := compileLinear(pattern)
		if err != nil {
			t.Fatal(err)
		}
		if got := re.landmark; got != want {
			t.Errorf("%s has the landmark %+v, not %+v", pattern, got, want)
		}
	}
}

func TestSkippingToALandmarkFindsTheSameMatches(t *testing.T) {
	pieces := []string{"a", "ab", "é", "😀", "(ab)", "(&|^)", "^", "$", `\b`, `\B`, ".", "[^&]", "b?", "(a|éb){1,2}", "a*", `\w+?`, "(?i:k)", "(?m:^)", "(b)?"}
	letters := []string{"a", "b", "ab", "é", "😀", "&", " ", "\n", "K", "\u212a", "zzzzzzzzz"}
	random, skipped := rand.New(rand.NewPCG(1, 2)), 0
	join := func(from []string, most int) string {
		var b strings.Builder
		for range 1 + random.IntN(most) {
			b.WriteString(from[random.IntN(len(from))])
		}
		return b.String()
	}
	for range 3000 {
		pattern := join(pieces, 4)
		re, err := compileRegexp(pattern, false)
		if re == nil {
			t.Fatalf("%s does not compile: %v", pattern, err)
		}
		for range 20 {
			text := join(letters, 12)
			want := re.linear.FindStringSubmatchIndex(text)
			if got := re.first(new(Context), text); !slices.Equal(got, want) || re.matches(new(Context), text) != (want != nil) {
				t.Fatalf("%s in %q is at %v, not %v", pattern, text, got, want)
			}
			if got, all := matchesAsGo(re, text), re.linear.FindAllStringSubmatchIndex(text, -1); !slices.EqualFunc(got, all, slices.Equal) {
				t.Fatalf("all of %s in %q are at %v, not %v", pattern, text, got, all)
			}
			if from, _ := re.landmark.skip(text); from > 0 && want != nil {
				skipped++
			}
		}
	}
	if skipped < 1000 {
		t.Errorf("only %d matches came after skipped text", skipped)
	}
}

// matchesAsGo leaves out each empty match that comes right after another.
func matchesAsGo(re *regex, text string) (found [][]int) {
	end := -1
	for match := range re.all(new(Context), text) {
		if match[1] != end {
			found = append(found, match)
		}
		end = match[1]
	}
	return found
}
