package plan

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Program is a query's operators, bound to their state.
type Program struct {
	Root operator.Operator
	// Indexes must be updated before Root is applied.
	Indexes []*operator.Index
	// Stages can be prepared ahead of the committer.
	Stages []*operator.Stage
	// Stateless is the one relation that the program reads, if all of it can run ahead of the committer; or 0.
	Stateless uint64
	// Reads lists the relations whose changes it takes in, the indexed ones first.
	Reads []uint64
	State []*store.Map
	// Paired says that, unless Tx.Repeats is set, it emits each key once: as a retraction, an insertion, or both in that order.
	Paired bool
	// Expires says that it has state with a TTL, and Forgets that it can emit a row as forgotten.
	Expires, Forgets bool
	// Forgetful lists the views that it reads which can forget rows. Retained has, by view, what holds those rows for it.
	// Absorbed lists the views whose forgotten rows can count in its result although it no longer holds them.
	Forgetful, Absorbed []uint64
	Retained            map[uint64]*operator.Retain
	// KeyLife is that of a Source made of it.
	KeyLife int64
	// Waits says that a lookup may wait, for the network or to retry, which it can do only ahead of the committer.
	Waits bool
	// Timeline is set if it has timers, and Ticks if they can come due with no event.
	Timeline *operator.Timeline
	Ticks    bool
	// LateRows counts the rows dropped for being behind the watermark.
	LateRows atomic.Int64

	// remote holds the last lookup of each chain that asks another system. Nothing below one has state.
	remote []operator.Operator
}

// Rehearse runs only the lookups in other systems, for the keys that they need. It changes nothing.
func (p *Program) Rehearse(tx *operator.Tx) {
	fail := tx.Fail
	tx.Fail = nil
	for _, lookup := range p.remote {
		lookup.Apply(tx, func(*row.Batch) {})
	}
	tx.Fail = fail
}

// Apply emits the query's changes in one transaction.
func (p *Program) Apply(tx *operator.Tx, emit operator.Emit) {
	if p.Timeline == nil || tx.Forgetting {
		p.apply(tx, emit)
	} else {
		p.Timeline.Run(tx, p.Stages, func() { p.apply(tx, emit) })
	}
}

func (p *Program) apply(tx *operator.Tx, emit operator.Emit) {
	for _, index := range p.Indexes {
		index.Update(tx)
	}
	p.Root.Apply(tx, emit)
}

// Indexed returns how many of Reads are tables that it indexes.
func (p *Program) Indexed() (count int) {
	for _, id := range p.Reads {
		if slices.ContainsFunc(p.Indexes, func(x *operator.Index) bool { return x.Table.Relation == id }) {
			count++
		}
	}
	return count
}

type builder struct {
	Program
	newMap    func() *store.Map
	layout    []string
	ttl, idle time.Duration
	// marks holds the watermark of each node that has one of its own.
	marks map[node]operator.Watermark
	// feeding counts the stateful operators above the node being built. Below one, Rows is never called.
	feeding  int
	consumer consumer
	target   Target
}

func (q *Query) builder(newMap func() *store.Map) *builder {
	b := &builder{newMap: newMap, ttl: q.TTL, idle: q.Idle, target: q.Target, marks: map[node]operator.Watermark{}}
	b.Retained = map[uint64]*operator.Retain{}
	return b
}

// built is an operator and, if it is a stateless run over one append-only relation, that relation.
type built struct {
	op        operator.Operator
	stateless uint64
	width     int
}

// Build makes the operators, calling newMap for each map of state in a fixed order.
func (q *Query) Build(newMap func() *store.Map) *Program {
	b := q.builder(newMap)
	b.query(q)
	return &b.Program
}

func (b *builder) query(q *Query) {
	if life := b.dropRepeatingKeys(q.root, 0); q.Schema.Keyed() && !covers(q.Schema.Key, q.root.keys()) {
		b.KeyLife = life
	}
	root := q.root.build(b)
	b.Root, b.Stateless, b.Forgets = root.op, root.stateless, b.forgets(q.root)
	b.Paired = isPaired(q.root) && q.Schema.Keyed() && covers(q.Schema.Key, q.root.keys()) && len(q.Schema.Key) == groupingColumns(q.root)
	b.retainOutput(q)
	operator.WriteDirect(b.Root, b.Paired)
}

// isPaired reports whether a node only filters and projects the output of an aggregate.
func isPaired(n node) bool {
	switch n := n.(type) {
	case *aggregate:
		return true
	case *filter:
		return !n.remembered() && isPaired(n.input)
	case *project:
		return !n.remembered() && isPaired(n.input)
	}
	return false
}

func groupingColumns(n node) int {
	if a, ok := n.(*aggregate); ok {
		return len(a.key)
	}
	return groupingColumns(n.inputs()[0])
}

// Layout names each map that Build asks for, and the form of what it holds. State written under one layout
// can be used only under the same, so a change to the planner that alters a layout needs a migration.
func (q *Query) Layout() []string {
	b := q.scratchBuilder()
	b.query(q)
	return b.layout
}

// scratchBuilder makes operators that are never run.
func (q *Query) scratchBuilder() *builder {
	return q.builder(func() *store.Map { return new(store.Map) })
}

func (b *builder) state(format string, args ...any) *store.Map {
	m := b.newMap()
	b.State, b.layout = append(b.State, m), append(b.layout, fmt.Sprintf(format, args...))
	return m
}

func (b *builder) bag(purpose string) *operator.Bag {
	return &operator.Bag{Heads: b.state("%s heads", purpose), Pages: b.state("%s pages", purpose)}
}

// rows returns a store for the rows of a node.
func (b *builder) rows(purpose string, n node) operator.RowStore {
	if n.updatedBy() != "" {
		return b.bag(purpose)
	}
	return b.chain(purpose, b.ttlOf(n))
}

func (b *builder) chain(purpose string, ttl int64) *operator.Chain {
	if ttl > 0 {
		purpose, b.Expires = purpose+" timed", true
	}
	return &operator.Chain{Latest: b.state("%s latest", purpose), Blocks: b.state("%s blocks", purpose), TTL: ttl}
}

// ttlOf returns the TTL, in microseconds, of state made from a node's rows. What only tables feed is bounded by them, and has none.
func (b *builder) ttlOf(n node) int64 {
	if ttl, hinted := b.hintedTTL(n); hinted {
		return ttl
	}
	if s, ok := n.(*scan); ok && s.source.Endless {
		return b.ttl.Microseconds()
	}
	ttl := int64(0)
	for _, input := range n.inputs() {
		ttl = max(ttl, b.ttlOf(input))
	}
	return ttl
}

func (b *builder) read(relation uint64, first bool) {
	b.Reads = slices.DeleteFunc(b.Reads, func(id uint64) bool { return first && id == relation })
	if first {
		b.Reads = slices.Insert(b.Reads, 0, relation)
	} else if !slices.Contains(b.Reads, relation) {
		b.Reads = append(b.Reads, relation)
	}
}

// input builds the input of a stateful operator that stores rows.
func (b *builder) input(n node) operator.Operator { return b.inputOf(storesRows, n) }

// inputOf builds the input of any stateful operator.
func (b *builder) inputOf(c consumer, n node) operator.Operator {
	above := b.consumer
	b.feeding, b.consumer = b.feeding+1, c
	defer func() { b.feeding, b.consumer = b.feeding-1, above }()
	return b.stage(n.build(b))
}

// stage lets a stateless run go ahead of the committer.
func (b *builder) stage(in built) operator.Operator {
	if _, bare := in.op.(operator.Scan); bare || in.stateless == 0 {
		return in.op
	}
	stage := &operator.Stage{Operator: in.op, Width: in.width, Relation: in.stateless}
	b.Stages = append(b.Stages, stage)
	return stage
}

// step builds n, which runs a Step over its one input.
func (b *builder) step(n node, step operator.Step, remembered bool) built {
	input, width := n.inputs()[0], len(n.columns())
	in := input.build(b)
	if remembered {
		outcomes := b.state("outcomes %d to %d", len(input.columns()), width)
		return built{op: &operator.Remember{Input: in.op, Step: step, Width: width, Outcomes: outcomes}}
	}
	return built{&operator.Pipe{Input: in.op, Step: step}, in.stateless, width}
}
