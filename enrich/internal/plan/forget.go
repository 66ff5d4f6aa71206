package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
)

// A Target says what takes a query's rows, and so which of those that expire the query must still hold.
type Target uint8

// The targets.
const (
	// ToView lists its rows, which include those that a view upstream has forgotten.
	ToView Target = iota
	// ToSink keeps what it was sent, and can take a new row for a key without being told the old one.
	ToSink
	// ToKeyedChangelog is a sink that must be told which row a key had before.
	ToKeyedChangelog
	// ToFile is a sink that is given all its rows at every change.
	ToFile
)

// A consumer is what the nearest operator with state, above the node being built, does with that node's rows.
type consumer uint8

const (
	// noConsumer means that they go to the query's Target.
	noConsumer consumer = iota
	storesRows
	foldsRows
)

// An expiry says whether state that is made from a node's rows has a TTL.
type expiry func(n node) bool

func (b *builder) hasTTL(n node) bool        { return b.ttlOf(n) > 0 }
func (b *builder) forgets(n node) bool       { return expiry(b.hasTTL).forgets(n) }
func (b *builder) forgetsStored(n node) bool { return expiry(b.hasTTL).forgetsStored(n) }

// forgets reports whether a node can emit a row as forgotten.
func (expires expiry) forgets(n node) bool {
	if appendOnly(n) {
		return false
	}
	switch n := n.(type) {
	case *scan:
		return n.source.Forgets
	case *aggregate:
		return len(n.key) > 0 && expires(n.input)
	case *rank:
		return len(n.partition) > 0 && (expires.forgets(n.input) || (n.keepsLeadersOnly() && expires(n.input)))
	case *join, *semiJoin, *union:
		return slices.ContainsFunc(n.inputs(), expires.forgetsStored)
	}
	return slices.ContainsFunc(n.inputs(), expires.forgets)
}

// forgetsStored reports whether an operator that stores a node's rows can forget some.
func (expires expiry) forgetsStored(n node) bool {
	if appendOnly(n) {
		return expires(n)
	}
	return expires.forgets(n)
}

// retainScanned keeps a query from losing the rows that a view forgets. An aggregate has them in its totals, and
// a sink has them already, so only the other consumers need them held.
func (b *builder) retainScanned(s *scan, op operator.Operator) operator.Operator {
	id := s.source.ID
	b.Forgetful = append(b.Forgetful, id)
	switch {
	case b.consumer == foldsRows:
		b.Absorbed = append(b.Absorbed, id)
		return op
	case b.consumer == noConsumer && b.target == ToSink:
		return op
	}
	retain := &operator.Retain{Input: op, Width: len(s.columns()), Held: b.state(RowState, expiredPrefix+"rows")}
	if s.source.KeyLife == 0 {
		retain.Key = s.source.Stored.Key
	}
	// The setting bounds the state of operators, not the rows of a view that has none. Only a hint bounds those.
	if ttl := b.ttlOf(s); ttl > 0 && (b.consumer == storesRows || s.source.HintedTTL != nil) {
		retain.Queue = b.chain(expiredPrefix+"rows", ttl)
		b.Absorbed = append(b.Absorbed, id)
	}
	if b.Retained[id] == nil {
		b.Retained[id] = retain
	}
	return retain
}

// retainOutput holds what a query forgets, if its sink needs that.
func (b *builder) retainOutput(q *Query) {
	if b.Forgets && (q.Target == ToKeyedChangelog || q.Target == ToFile) {
		retain := &operator.Retain{Input: b.root, Width: len(q.root.columns()), Held: b.state(RowState, expiredPrefix+"output"), Last: true}
		if b.KeyLife == 0 || q.Target == ToKeyedChangelog {
			retain.Key = q.Schema.Key
		}
		b.root, b.Forgets, b.emission = retain, false, operator.AnyChanges
	}
}

// rememberMatches keeps a join from padding an outer row whose matches are forgotten.
func (b *builder) rememberMatches(op *operator.Join, sides [2]node) {
	for side := range sides {
		if op.Sides[side].Outer && b.forgetsStored(sides[1-side]) {
			op.Sides[side].Matched = b.state(JoinState, expiredPrefix+"matches")
		}
	}
}

// expiredLeaders returns what keeps a rank from promoting a row in the place of one that is forgotten, or nil if none can be.
func (b *builder) expiredLeaders(r *rank) *operator.ExpiredLeaders {
	if !b.forgets(r.input) {
		return nil
	}
	leaders := &operator.ExpiredLeaders{Items: b.bag(expiredPrefix + "leaders"), Keys: r.input.keys(), ByKey: b.state(RankState, expiredPrefix+"leaders by key")}
	if ttl := b.ttlOf(r.input); ttl > 0 && len(r.partition) > 0 {
		leaders.Queue = b.chain(expiredPrefix+"partitions", ttl)
	}
	return leaders
}
