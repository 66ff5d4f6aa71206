package plan

// Flink expires each entry of an operator's state by itself, whatever still depends on it. That comes to the same
// as forgetting only where the state is made straight from events, and has one entry for each group or event.

import (
	"slices"
	"time"

	"github.com/joinery/joinery/row"
)

// oneEntryAggregates are those that Flink keeps within their group's entry, as long as no row is retracted.
var oneEntryAggregates = []string{
	"COUNT", "SUM", "AVG", "MIN", "MAX", "FIRST_VALUE", "LAST_VALUE",
	"VAR_POP", "VAR_SAMP", "VARIANCE", "STDDEV_POP", "STDDEV_SAMP", "STDDEV",
}

// ExpiredTooSoon names what Flink would forget under the query's TTL or its hints, and one server would not. It is empty if there is none.
func (q *Query) ExpiredTooSoon() (what string) {
	if name := lasting(q.root); name != "" && q.TTL > 0 {
		return "the rows of " + name + ", which are not events"
	}
	for _, n := range all[node](q.root) {
		for side, input := range n.inputs() {
			if what == "" && q.expires(input) {
				what = expiredTooSoon(n, side)
			}
		}
	}
	return what
}

// expires reports whether Flink would have a TTL for state that is made from a node's rows.
func (q *Query) expires(n node) bool { return q.lifeOf(n) > 0 }

func (q *Query) lifeOf(n node) time.Duration {
	if ttl := streamHint(n); ttl != nil {
		return *ttl
	}
	return q.TTL
}

// LosesRows reports whether some of the query's rows would go from a view of it as their state expires.
func (q *Query) LosesRows() bool { return expiry(q.expires).forgets(q.root) }

// Lifetimes lists the TTLs that Flink would have for the query's state.
func (q *Query) Lifetimes() (ttls []time.Duration) {
	for _, n := range all[node](q.root) {
		switch n.(type) {
		case *aggregate, *join, *rank:
			for _, input := range n.inputs() {
				if q.expires(input) {
					ttls = append(ttls, q.lifeOf(input))
				}
			}
		}
	}
	return ttls
}

// ExpiringKeys is a source of rows whose key can expire and come back. Flink then takes that key for unique
// all the same, and sends its new row with no word of the old one.
type ExpiringKeys struct {
	// Clause is a GROUP BY or the like.
	Clause string
	// Last says that only filters and projections come after it.
	Last bool
}

// ExpiringKeys finds those of the query, and prefers any that are not Last.
func (q *Query) ExpiringKeys() (keys *ExpiringKeys) {
	last := below(q.root, projects, filters)
	for _, n := range all[node](q.root) {
		found := ExpiringKeys{Last: n == last}
		switch n := n.(type) {
		case *aggregate:
			if q.expires(n.input) {
				found.Clause = n.clause
			}
		case *rank:
			if n.end < 0 && !appendOnly(n) && q.expires(n.input) {
				found.Clause = n.clause
			}
		}
		if found.Clause != "" {
			keys = &found // the walk comes to the last step before any beneath it
		}
	}
	return keys
}

// expiredTooSoon is for the state that a node makes from one of its inputs.
func expiredTooSoon(n node, side int) string {
	input := n.inputs()[side]
	switch n := n.(type) {
	case *aggregate:
		if len(n.key) == 0 {
			return "the total of an aggregate with no GROUP BY"
		}
		for _, call := range n.calls {
			if call.distinct || !slices.Contains(oneEntryAggregates, call.name) {
				return "the older values of " + call.describe(row.Names(input.columns())) + " in a group that is still in use"
			}
		}
	case *join:
		if n.outer[1-side] && !appendOnly(n.sides[1-side]) {
			return "that a row of its " + joinKind(n.outer) + " JOIN had a match"
		}
	case *rank:
		if n.end >= 0 {
			return ""
		}
		if n.limit != 1 || len(n.partition) == 0 {
			return "the leaders of its " + n.clause
		}
	case *semiJoin:
		if n.byWindow {
			return ""
		}
		return "which rows its subquery has matched"
	case *over:
		return "the frames of its OVER"
	case *temporalJoin:
		return "the versions of its temporal join"
	case *latest: // Flink's sinks do its work
		return ""
	default:
		if t := n.traits(); t.flow == holdsState && t.timing == untimed {
			return "the state of its " + n.describe()
		}
		return "" // it has no state, or the watermark frees that
	}
	if u := input.updates(); u.Possible {
		return "rows that " + u.Cause + " can still retract"
	}
	return ""
}

// lasting names something other than events from which a node's rows are made. It is empty if there is none.
func lasting(n node) (name string) {
	for _, n := range all[node](n) {
		if s, ok := n.(*scan); ok && !s.source.Endless {
			name = s.source.Name
		} else if _, ok := n.(*values); ok {
			name = "its VALUES"
		}
	}
	return name
}

// A deduplication that keeps the first row of each key is append-only, so it cannot take that row back when
// its state expires. The key may then come again, so it is unique only for a reader that forgets rows at least as soon.

// dropRepeatingKeys stops a node from claiming a key that can repeat while its rows are kept. They are kept for
// keptFor microseconds, or for ever if that is 0. It returns the shortest life of such a key, or 0.
func (b *builder) dropRepeatingKeys(n node, keptFor int64) (life int64) {
	repeats := func(life int64) bool { return life > 0 && (keptFor == 0 || keptFor > life) }
	switch n := n.(type) {
	case *aggregate, *windowAggregate:
		return 0
	case *scan:
		if repeats(n.source.KeyLife) {
			n.keyRepeats = true
			return n.source.KeyLife
		}
	case *rank:
		if appendOnly(n) && n.end < 0 && len(n.partition) > 0 && repeats(b.ttlOf(n.input)) {
			n.keyRepeats, life = true, b.ttlOf(n.input)
		}
	}
	for _, input := range n.inputs() {
		if below := b.dropRepeatingKeys(input, b.keeps(n, input, keptFor)); life == 0 || (below > 0 && below < life) {
			life = below
		}
	}
	return life
}

// keeps returns how long the rows of an input count in a node's output, given how long those of the output are kept.
func (b *builder) keeps(n, input node, keptFor int64) int64 {
	switch n.(type) {
	case *project, *filter, *lookup, *skipUnchanged:
		return keptFor
	case *join, *semiJoin:
		if !appendOnly(n) && appendOnly(input) {
			return b.ttlOf(input)
		}
	}
	return 0 // for ever is the safe answer
}
