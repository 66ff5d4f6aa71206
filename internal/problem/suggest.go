package problem

import "strings"

// Hint is the end of a message that names other things, as "; did you mean x?" does. Not every reader may be shown it.
type Hint string

// DidYouMean offers one name.
func DidYouMean(name string) Hint { return Hint("; did you mean " + name + "?") }

// Or returns the hint, or other advice if it is empty.
func (h Hint) Or(advice string) Hint {
	if h == "" {
		return Hint(advice)
	}
	return h
}

// Suggest offers the candidate nearest to a misspelt name, or nothing if none is near.
func Suggest(name string, candidates []string) Hint {
	typed := []rune(strings.ToLower(name))
	best, bestDistance := "", max(1, min(len(typed)/3, 4))+1
	for _, candidate := range candidates {
		other := []rune(strings.ToLower(candidate))
		if max(len(typed)-len(other), len(other)-len(typed)) >= bestDistance {
			continue
		}
		if d := distance(typed, other); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return DidYouMean(best)
}

// distance counts insertions, deletions, replacements and swaps of neighbours.
func distance(a, b []rune) int {
	older, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range a {
		current[0] = i + 1
		for j := range b {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			current[j+1] = min(replace, previous[j+1]+1, current[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				current[j+1] = min(current[j+1], older[j-1]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}
