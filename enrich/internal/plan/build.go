package plan

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Program is a query's operators, bound to their state.
type Program struct {
	// Indexes must be updated before the root is applied.
	Indexes []operator.TableIndex
	// Index is set if the program is that of CREATE INDEX, and KeyIndex if it is that of a key index.
	Index    *operator.SecondaryIndex
	KeyIndex *operator.KeyIndex
	// Stages can be prepared ahead of the transaction.
	Stages []*operator.Stage
	// Stateless is the one relation that the program reads, if all of it can run ahead of the transaction; or 0.
	Stateless uint64
	// Reads lists the relations whose changes it takes in, the indexed ones first.
	Reads []uint64
	State []*store.Map
	// Expires says that it has state with a TTL, and Forgets that it can emit a row as forgotten.
	Expires, Forgets bool
	// Forgetful lists the views that it reads which can forget rows. Retained has, by view, what holds those rows for it.
	// Absorbed lists the views whose forgotten rows can count in its result although it no longer holds them.
	Forgetful, Absorbed []uint64
	Retained            map[uint64]*operator.Retain
	// KeyLife is that of a Source made of it.
	KeyLife int64
	// Waits says that a lookup may wait, for the network or to retry, which it can do only ahead of the transaction.
	Waits bool
	// Timeline is set if it has timers, and Ticks if they can come due with no event.
	Timeline *operator.Timeline
	Ticks    bool
	// LateRows counts the rows dropped for being behind the watermark.
	LateRows atomic.Int64

	root     operator.Operator
	emission operator.Emission
	key      []int
	// remote holds the last lookup of each chain that asks another system. Nothing below one has state.
	remote []operator.Operator
	// parts lists what each node was built as, before its inputs.
	parts []*part
	// traced lists the Stages, each once for every operator that reads it in effect.
	traced []*operator.Stage
	// prefixes has the longest Prefix of each stateless run.
	prefixes []*prefixChain
	// restarted is set once a transaction has been abandoned.
	restarted atomic.Pointer[Program]
	before    counts
}

// Rehearse runs only the lookups in other systems, for the keys that they need. It changes nothing.
func (p *Program) Rehearse(tx *operator.ApplyContext) {
	fail := tx.Fail
	tx.Fail = nil
	for _, lookup := range p.remote {
		lookup.Apply(tx, func(*row.Batch) {})
	}
	tx.Fail = fail
}

// Apply emits the query's changes in one transaction.
func (p *Program) Apply(tx *operator.ApplyContext, emit operator.Emit) {
	running := p.Running()
	if p.Timeline == nil || tx.Forgetting {
		running.apply(tx, emit)
	} else {
		running.Timeline.Run(tx, p.Stages, func() { running.apply(tx, emit) })
	}
}

// Collect adds the query's net changes in one transaction to a set.
func (p *Program) Collect(tx *operator.ApplyContext, output *operator.Output, set *change.Set) {
	output.Collect(tx, set, p.key, p.emission, func(emit operator.Emit) { p.Apply(tx, emit) })
}

// Rows lists the rows of a query that can update.
func (p *Program) Rows(rd *operator.ReadContext, emit operator.Emit) {
	p.root.(operator.Lister).Rows(rd, emit)
}

func (p *Program) apply(tx *operator.ApplyContext, emit operator.Emit) {
	for _, index := range p.Indexes {
		index.Update(tx)
	}
	defer tx.EndPass()
	p.root.Apply(tx, emit)
}

// Indexed returns how many of Reads are tables that it indexes.
func (p *Program) Indexed() (count int) {
	for _, id := range p.Reads {
		if slices.ContainsFunc(p.Indexes, func(x operator.TableIndex) bool { return x.Relation() == id }) {
			count++
		}
	}
	return count
}

type builder struct {
	Program
	newMap    func() *store.Map
	specs     []StateSpec
	replaced  []replacedMap
	ttl, idle time.Duration
	// marks holds the watermark of each node that has one of its own.
	marks map[node]operator.Watermark
	// feeding counts the stateful operators above the node being built. Below one, Rows is never called.
	feeding  int
	consumer consumer
	target   Target
	// current is the part being built. mutes is by the place of the part that each is to stand over.
	current *part
	mutes   map[int]*operator.Mute
	// dry says that the operators will never run.
	dry bool

	identities map[node]identity
	uses       map[identity]int
	firsts     map[identity]*sharedPart
}

func (q *Query) builder(newMap func() *store.Map) *builder {
	b := &builder{newMap: newMap, ttl: q.TTL, idle: q.Idle, target: q.Target, marks: map[node]operator.Watermark{}}
	b.Retained = map[uint64]*operator.Retain{}
	b.identities, b.firsts = map[node]identity{}, map[identity]*sharedPart{}
	b.current = &part{}
	b.parts = []*part{b.current}
	return b
}

// built is an operator and, if it is a stateless run over one append-only relation, that relation.
type built struct {
	op        operator.Operator
	stateless uint64
	// prefix is the longest within it.
	prefix *prefixChain
	// mark is the watermark of its output, if it waits for time.
	mark operator.Watermark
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
	b.findRepeats(q)
	root := b.node(q.root)
	b.root, b.Stateless, b.Forgets = root.op, root.stateless, b.forgets(q.root)
	b.key = q.Schema.Key
	if q.Updates.AppendOnly() {
		b.emission = operator.OnlyInserts
	} else if q.isPaired() {
		b.emission = operator.Pairs
	}
	b.retainOutput(q)
	operator.WriteDirect(b.root)
}

// isPaired reports whether a query only filters and projects the groups of an aggregate, and has their key.
func (q *Query) isPaired() bool {
	n := q.root
	for ; n != below(n, projects, filters); n = n.inputs()[0] {
		if isMemoized(n) {
			return false
		}
	}
	groups, ok := n.(*aggregate)
	return ok && q.Schema.Keyed() && covers(q.Schema.Key, q.root.keys()) && len(q.Schema.Key) == len(groups.key)
}

// node builds any node.
func (b *builder) node(n node) built {
	if id, repeated := b.repeats(n); repeated {
		return b.shared(n, id)
	}
	return b.prefix(n, b.alone(n))
}

// alone makes a node's own operator, and checks that against what the node says of itself.
func (b *builder) alone(n node) built {
	above, p := b.current, &part{place: len(b.parts), node: n}
	above.inputs, b.parts, b.current = append(above.inputs, p), append(b.parts, p), p
	made, t := n.build(b), n.traits()
	p.op, b.current = made.op, above
	_, lists := made.op.(operator.Lister)
	switch {
	case t.flow == 0 || t.timing == 0:
		panic(fmt.Sprintf("plan: %T must state its flow and timing", n))
	case (t.timing == untimed) != (made.mark == nil):
		panic(fmt.Sprintf("plan: %T must give a watermark if, and only if, it waits for time", n))
	case !lists && !appendOnly(n):
		panic(fmt.Sprintf("plan: %T can update, so its operator must be a Lister", n))
	}
	b.marks[n] = made.mark
	if mute := b.mutes[p.place]; mute != nil {
		mute.Operator, made.op = made.op, mute
	}
	return made
}

func (b *builder) bag(purpose string) *operator.Bag {
	return &operator.Bag{Heads: b.state(BagState, "%s heads", purpose), Pages: b.state(BagState, "%s pages", purpose)}
}

// rows returns a store for the rows of a node.
func (b *builder) rows(purpose string, n node) operator.RowStore {
	if !appendOnly(n) {
		return b.bag(purpose)
	}
	return b.chain(purpose, b.ttlOf(n))
}

func (b *builder) chain(purpose string, ttl int64) *operator.Chain {
	if ttl > 0 {
		purpose, b.Expires = purpose+" timed", true
	}
	return &operator.Chain{Latest: b.state(ChainState, "%s latest", purpose), Blocks: b.state(ChainState, "%s blocks", purpose), TTL: ttl}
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
	return b.stage(b.node(n))
}

// stage lets a stateless run go ahead of the transaction.
func (b *builder) stage(in built) operator.Operator {
	if _, bare := in.op.(operator.Scan); bare || in.stateless == 0 {
		return in.op
	}
	stage := &operator.Stage{Operator: in.op, Relation: in.stateless}
	b.Stages, b.traced = append(b.Stages, stage), append(b.traced, stage)
	return stage
}

// step builds n, which runs a Step over its one input.
func (b *builder) step(n node, step operator.Step) built {
	return b.perRow(n, isMemoized(n), func(input operator.Operator) operator.Operator { return &operator.Pipe{Input: input, Step: step} })
}

// perRow builds n, whose operator has no state. If its result can change with time, it must be memoized for retractions.
func (b *builder) perRow(n node, memoized bool, over func(input operator.Operator) operator.Operator) built {
	input, width := n.inputs()[0], len(n.columns())
	in := b.node(input)
	if !memoized {
		return built{op: over(in.op), stateless: in.stateless, prefix: in.prefix}
	}
	op := &operator.Memo{Input: in.op, Width: width, Outcomes: b.state(RowState, "outcomes %d to %d", len(input.columns()), width)}
	op.Step = over(&op.Current)
	return built{op: op}
}
