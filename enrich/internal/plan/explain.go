package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Explain describes the plan, one operator to a line. It marks what would be shared within the query, or with the
// programs of others, which are given by name.
func (q *Query) Explain(others map[string]*Program) []string {
	e := explainer{builder: q.dryBuild(), others: others, numbers: map[identity]int{}}
	e.walk(q.root, 0, nil)
	return e.lines
}

type explainer struct {
	*builder
	others  map[string]*Program
	numbers map[identity]int // of the repeats so far
	lines   []string
}

// walk is told which other queries share the nearest node above that any does.
func (e *explainer) walk(n node, depth int, above []string) {
	indent, line := strings.Repeat("  ", depth), n.describe()
	if id, repeated := e.repeats(n); repeated {
		if number, seen := e.numbers[id]; seen {
			e.lines = append(e.lines, fmt.Sprintf("%sReuse #%d", indent, number))
			return
		}
		e.numbers[id] = len(e.numbers) + 1
		line += fmt.Sprintf(" (shared as #%d)", e.numbers[id])
	}
	if sharers := e.sharers(n); len(sharers) > len(above) {
		line, above = line+" (shared with "+strings.Join(sharers, ", ")+")", sharers
	}
	e.lines = append(e.lines, indent+line)
	for _, input := range n.inputs() {
		e.walk(input, depth+1, above)
	}
}

func (e *explainer) sharers(n node) []string {
	key, worthSharing := e.prefixKey(n)
	if !worthSharing {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.others)), func(name string) bool { return !e.others[name].hasPrefix(key) })
}
