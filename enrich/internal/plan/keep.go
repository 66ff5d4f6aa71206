package plan

import (
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// An edit keeps the state that it does not touch. A subtree of the plan that computes the same as one of the old plan
// inherits its state, and an aggregate may gain calls. The other parts are built as ever from the rows that the inputs
// hold, and from the rows of the subtrees that are kept.

// Past is a query as it was before an edit.
type Past struct {
	Query   *Query
	Program *Program
	// State has a view of each of the program's maps.
	State store.Snapshot
	// Lineages is by the ID of each input that replaces one of the old query's and goes on from its rows.
	Lineages map[uint64]Lineage
	// Lost lists the inputs that no longer have all the rows which the old query took in.
	Lost []uint64
	// Late is that of the Keeping which made the query, if any did.
	Late []LateCall
}

// A LateCall is an aggregate call that was added after events had expired, and so covers fewer than the others.
type LateCall struct {
	// Part and Call give its place in the plan. Edit numbers the edit that added it.
	Part int `json:"part"`
	Call int `json:"call"`
	Edit int `json:"edit"`
}

// A Keeping says which state an edited query inherits.
type Keeping struct {
	// InPlace says that only a TTL differs, so that it inherits everything and has the same rows.
	InPlace bool
	// Whole says that the result loses nothing that the old one had from rows which are lost.
	Whole bool
	// LosesOrder says that something which goes by the order of arrival is made from kept rows, which have no such order.
	LosesOrder bool
	// Partial names the new columns that cover only the rows which remain.
	Partial []string
	// Late lists the calls behind those, and behind the ones of earlier edits.
	Late []LateCall
	// Dropped names the old columns whose totals are not kept, and could not be made again.
	Dropped []string

	query, old *Query
	heirs      []*heir
}

func (k *Keeping) inherits(old *part) bool {
	return slices.ContainsFunc(k.heirs, func(h *heir) bool { return h.old == old })
}

// Lingering is the TTL of a query whose own is removed after rows were forgotten. It frees nothing more, but keeps
// what the operators know about those rows.
const Lingering time.Duration = never

// SamePlan reports whether two queries differ at most in their TTLs.
func (q *Query) SamePlan(other *Query) bool {
	return fingerprintOf(q.root) == fingerprintOf(other.root)
}

// ShortensTTL reports whether groups or partitions go idle sooner than in a program with the same layout.
func (q *Query) ShortensTTL(old *Program) bool {
	return !slices.EqualFunc(q.dryBuild().idleTTLs(), old.idleTTLs(), func(ttl, was int64) bool { return ttl >= was })
}

func (p *Program) idleTTLs() (ttls []int64) {
	for _, built := range p.parts {
		if groups, ok := built.op.(*operator.Aggregate); ok && groups.Idle != nil {
			ttls = append(ttls, groups.Idle.TTL)
		} else if rank, ok := built.op.(*operator.Rank); ok && rank.Idle != nil {
			ttls = append(ttls, rank.Idle.TTL)
		}
	}
	return ttls
}

// Forgetting says whether the query can forget rows, and whether its key can come again.
func (q *Query) Forgetting() (forgets, keyRepeats bool) {
	b := q.dryBuild()
	return b.Forgets, b.KeyLife > 0
}

// FollowsLog reports whether two programs of the query that take in the same changes give the same rows.
func (q *Query) FollowsLog() bool { return !anyNode(q.root, isVolatile) && !q.dryBuild().Ticks }

// KeepAll is for a query with the SamePlan and the same inputs. It returns nil if some state cannot be converted.
func (q *Query) KeepAll(past Past) *Keeping {
	q = q.withoutSharing()
	m, k := matcher{Past: past}, &Keeping{InPlace: true, Whole: true, Late: past.Late, query: q}
	for i, p := range q.dryBuild().parts {
		h := m.heirOf(p, past.Program.parts[i])
		if h == nil || h.hasNewCalls() {
			return nil
		}
		k.heirs = append(k.heirs, h)
	}
	return k
}

// Keep finds the state that stands for lost rows. It returns nil if there is none that the query can inherit.
func (q *Query) Keep(past Past) *Keeping {
	return q.keep(past, func(p, _ *part) bool { return p.remembers() })
}

func (q *Query) keep(past Past, mayPair func(p, old *part) bool) *Keeping {
	q = q.withoutSharing()
	s := search{matcher: matcher{Past: past}, Keeping: Keeping{query: q, old: past.Query}, mayPair: mayPair, parts: q.dryBuild().parts}
	s.now.lineages = past.Lineages
	s.Whole = s.visit(s.parts[0].inputs[0])
	// Clocks are shared by all that waits for time, so those parts are kept together or not at all.
	waits := func(p *part) bool { return p.node.traits().timing != untimed && s.heirAt(p) == nil }
	if len(s.heirs) == 0 || slices.ContainsFunc(s.parts[1:], waits) {
		return nil
	}
	s.Whole = s.findPartial() && s.Whole && !s.dropsForgotten()
	s.LosesOrder = slices.ContainsFunc(s.parts[1:], s.losesOrder)
	s.findDropped()
	return &s.Keeping
}

// A search goes down a plan for the largest subtrees to keep.
type search struct {
	matcher
	Keeping
	mayPair func(p, old *part) bool
	parts   []*part
}

func (s *search) heirAt(p *part) *heir {
	if i := slices.IndexFunc(s.heirs, func(h *heir) bool { return h.place == p.place }); i >= 0 {
		return s.heirs[i]
	}
	return nil
}

func (s *search) scansLost(p *part) bool {
	scanned, ok := p.node.(*scan)
	return ok && slices.Contains(s.Lost, scanned.source.ID)
}

// visit reports whether the parts above p can be given all its rows.
func (s *search) visit(p *part) bool {
	if !p.has(s.scansLost) {
		return true
	}
	var best []*heir
	for _, old := range s.Program.parts[1:] {
		if !s.mayPair(p, old) {
			continue
		}
		if heirs := s.pair(p, old); heirs != nil && (best == nil || newCalls(heirs) < newCalls(best)) {
			best = heirs
		}
	}
	if best != nil {
		s.heirs = append(s.heirs, best...)
		return s.expose(p)
	}
	whole := !s.scansLost(p)
	for _, input := range p.inputs {
		whole = s.visit(input) && whole
	}
	// A lookup that is made again for a row of long ago could not see its table as it was.
	l, looksUp := p.node.(*lookup)
	return whole && (!looksUp || l.table.Static)
}

func newCalls(heirs []*heir) (count int) {
	for _, h := range heirs {
		for i := 0; h.groups != nil && i < len(h.groups.Calls); i++ {
			count += int(row.Bool(h.groups.Calls[i] == nil).Int())
		}
	}
	return count
}

// expose has a part of a kept subtree give its rows to those above it, and reports whether that is all it ever gave.
func (s *search) expose(p *part) bool {
	h := s.heirAt(p)
	if h != nil && p.remembers() {
		s.feedNewCalls(p)
		h.muted = listable(p)
		return h.muted || !p.has(s.scansLost)
	}
	whole := !s.scansLost(p)
	for _, input := range p.inputs {
		whole = s.expose(input) && whole
	}
	return whole
}

// listable reports whether a part that remembers can list its rows. A union stores only some of its branches for a TTL.
func listable(p *part) bool {
	if u, ok := p.op.(*operator.Union); ok {
		for i, branch := range p.node.inputs() {
			if appendOnly(branch) && materialized(u.Branches[i]) == nil {
				return false
			}
		}
	}
	return !appendOnly(p.node)
}

// feedNewCalls exposes the input of each aggregate, from p down, that has new calls.
func (s *search) feedNewCalls(p *part) {
	h, whole := s.heirAt(p), true
	if h != nil && h.hasNewCalls() {
		whole = s.expose(p.inputs[0]) && !s.oldForgets(h.old.inputs[0])
	} else {
		for _, input := range p.inputs {
			s.feedNewCalls(input)
		}
	}
	if h == nil || h.groups == nil {
		return
	}
	edit := 0
	for _, late := range s.Past.Late {
		edit = max(edit, late.Edit+1)
	}
	for i, call := range h.groups.Calls {
		if call == nil && !whole {
			s.Late = append(s.Late, LateCall{p.place, i, edit})
		}
		for _, late := range s.Past.Late {
			if call != nil && late.Part == h.old.place && late.Call == call.From {
				s.Late = append(s.Late, LateCall{p.place, i, late.Edit})
			}
		}
	}
}

// coverages gives the span of each call of each aggregate that is kept, in the new plan and in the old.
func (s *search) coverages() (now, before map[node][]coverage) {
	spans := func(p *part, late []LateCall) []coverage {
		_, groups := groupsOf(p)
		covers := slices.Repeat([]coverage{allEvents}, len(groups.Calls))
		for _, call := range late {
			if call.Part == p.place && call.Call < len(covers) {
				covers[call.Call] = retainedAt(call.Edit)
			}
		}
		return covers
	}
	now, before = map[node][]coverage{}, map[node][]coverage{}
	for _, h := range s.heirs {
		if p := s.parts[h.place]; h.groups != nil {
			now[p.node], before[h.old.node] = spans(p, s.Late), spans(h.old, s.Past.Late)
		}
	}
	return now, before
}

func (s *search) oldForgets(old *part) bool { return s.Query.scratchBuilder().forgets(old.node) }

// dropsForgotten reports whether an old part with no heir may hold rows that a kept part has forgotten, which no replay brings back.
func (s *search) dropsForgotten() bool {
	return slices.ContainsFunc(s.Program.parts, func(old *part) bool {
		if s.inherits(old) || !old.has(func(p *part) bool { return s.inherits(p) && s.oldForgets(p) }) {
			return false
		}
		switch old.node.(type) {
		case *aggregate, *latest:
			return true
		}
		return slices.ContainsFunc(old.state, func(m ownMap) bool { return strings.HasPrefix(m.form, expiredPrefix) && !s.isEmpty(m.Map) })
	})
}

// losesOrder reports whether something new in p goes by the order of arrival, and would get rows that a kept part
// lists in the order of its keys.
func (s *search) losesOrder(p *part) bool {
	isListed := func(below *part) bool { return below != p && s.heirAt(below) != nil && s.heirAt(below).muted }
	return s.newlyNeedsOrder(p) && p.has(isListed)
}

func (s *search) newlyNeedsOrder(p *part) bool {
	h := s.heirAt(p)
	if h == nil {
		return p.node.traits().needsOrder()
	}
	if h.groups == nil {
		return false
	}
	groups, _ := groupsOf(p)
	for i, inherited := range h.groups.Calls {
		if inherited == nil && groups.calls[i].needsOrder() {
			return true
		}
	}
	return false
}

// findPartial names the columns that new calls give. It reports false if such a call would decide which rows there are,
// be mixed with a total of all events, or take the place of a column that the query had.
func (s *search) findPartial() bool {
	now, before := s.coverages()
	in, formerly := interpreter{covers: now}, interpreter{covers: before}
	result, old := in.of(s.query.root), formerly.of(s.Query.root)
	for i, column := range s.query.Schema.Columns {
		covers, was := result.columns[i].covers, row.Match(row.Names(s.Query.Schema.Columns), column.Name)
		if covers&^allEvents == 0 || (was >= 0 && old.columns[was].covers == covers) {
			continue
		}
		if bits.OnesCount64(uint64(covers)) > 1 || s.Query.fills(column.Name) {
			return false
		}
		s.Partial = append(s.Partial, column.Name)
	}
	return result.rows.covers&^allEvents == 0
}

// findDropped names the old columns that come from a call, over events, which an aggregate that is kept no longer has.
func (s *search) findDropped() {
	formerly := interpreter{covers: map[node][]coverage{}}
	for _, h := range s.heirs {
		old, aggregates := h.old.node.(*aggregate)
		if !aggregates || !appendOnly(old.input) || !s.parts[h.place].has(s.scansLost) {
			continue
		}
		// Only the dropped calls are given a coverage, so that the columns which have one are theirs.
		formerly.covers[old] = slices.Repeat([]coverage{allEvents}, len(old.calls))
		for _, call := range h.groups.Calls {
			if call != nil {
				formerly.covers[old][call.From] = 0
			}
		}
	}
	for i, column := range formerly.of(s.Query.root).columns {
		if column.covers != 0 {
			s.Dropped = append(s.Dropped, s.Query.Schema.Columns[i].Name)
		}
	}
}

// fills reports whether the query has a column of some name that is not always NULL, as one is that an INSERT leaves out.
func (q *Query) fills(name string) bool {
	i := row.Match(row.Names(q.Schema.Columns), name)
	n := q.root
	if l, ok := n.(*latest); ok {
		n = l.input
	}
	if p, ok := n.(*project); ok && i >= 0 {
		v, constant := p.exprs[i].AsConstant()
		return !constant || !v.IsNull()
	}
	return i >= 0
}

// A Replayer runs programs of an edited query for a Keeping.
type Replayer struct {
	// NewMap makes a map that is dropped afterwards.
	NewMap func() *store.Map
	// Backfill takes a program through the rows that the inputs hold. BackfillAside records no failures.
	// BackfillOld is that for a program of the old query, and includes the events that are being erased.
	Backfill, BackfillAside, BackfillOld func(*Program) error
	// Step runs a program once, with no input.
	Step func(*Program) error
}

// Fill gives a new program of the query, built without sharing, its state.
// The context reads the inputs, and the State of the Past.
func (k *Keeping) Fill(program *Program, rd *operator.ReadContext, run Replayer) error {
	if k.InPlace {
		for _, h := range k.heirs {
			if err := h.inherit(rd, program.parts[h.place], nil, true); err != nil {
				return err
			}
		}
		return nil
	}
	replay, mutes := k.replayProgram(program, run.NewMap)
	if err := run.Backfill(replay); err != nil {
		return err
	}
	if err := k.replayErased(rd, run); err != nil {
		return err
	}
	for _, h := range k.heirs {
		p, replayed := program.parts[h.place], replay.parts[h.place]
		replayed.snapshot(rd)
		if h.hasNewCalls() && appendOnly(p.inputs[0].node) {
			var err error
			if replayed, err = k.withoutSurplus(h, replayed, rd, run); err != nil {
				return err
			}
		}
		if err := h.inherit(rd, p, replayed, false); err != nil {
			return err
		}
		p.snapshot(rd)
		if h.muted {
			mutes[h.place].List(rd, p.op.(operator.Lister))
			if err := run.Step(replay); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *part) snapshot(rd *operator.ReadContext) {
	for _, own := range p.state {
		rd.Snapshot.Add(own.Map)
	}
}

// replayProgram shares the maps of a program, but has others for the heirs.
func (k *Keeping) replayProgram(program *Program, newMap func() *store.Map) (*Program, map[int]*operator.Mute) {
	state, mutes := slices.Clone(program.State), map[int]*operator.Mute{}
	for _, h := range k.heirs {
		for _, own := range program.parts[h.place].state {
			if !own.isIndex() {
				state[own.place] = newMap()
			}
		}
		if h.muted {
			mutes[h.place] = &operator.Mute{}
		}
	}
	var b *builder
	b = k.query.builder(func() *store.Map { return state[len(b.State)] })
	b.mutes = mutes
	b.query(k.query)
	return &b.Program, mutes
}

// withoutSurplus replays an aggregate again if a TTL has let some of its groups start afresh, so that a new call
// covers no event which the others have forgotten.
func (k *Keeping) withoutSurplus(h *heir, replayed *part, rd *operator.ReadContext, run Replayer) (*part, error) {
	counts := run.NewMap()
	_, groups := groupsOf(replayed)
	if !h.groups.Surplus(rd, groups, counts) {
		return replayed, nil
	}
	again := k.query.Build(run.NewMap)
	replayed = again.parts[h.place]
	_, groups = groupsOf(replayed)
	groups.Input = &operator.SkipFirst{Input: groups.Input, Key: groups.Key, Counts: counts}
	err := run.BackfillAside(again)
	replayed.snapshot(rd)
	return replayed, err
}
