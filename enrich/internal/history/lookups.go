package history

import (
	"iter"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Lookups answers a replay's lookups as they would have been answered at each transaction. It implements
// operator.PastLookups, and must be closed. The gate must be held while it answers.
type Lookups struct {
	// Seq is the transaction being replayed. It must not go back.
	Seq uint64

	past *Past
	// catchUpTo, if set, is where a replay of what was committed while the script ran ends.
	catchUpTo uint64
	tables    map[uint64]lookedUp
	finders   map[operator.Finder]operator.Finder
	scratch   *store.Group
	stops     []func()
}

type lookedUp struct {
	table   *catalog.Relation
	lineage commit.Lineage
	// earliest is the transaction as of which older events see the table.
	earliest uint64
}

// NewLookups returns those of a replay of the past or, if catchUpTo is set, of what came after it up to that transaction.
func (p *Past) NewLookups(catchUpTo uint64) *Lookups {
	return &Lookups{past: p, catchUpTo: catchUpTo, tables: map[uint64]lookedUp{}, finders: map[operator.Finder]operator.Finder{}, scratch: p.DB.NewGroup()}
}

// Add has the lookups in a table go by its history. Events from before a transaction see the table as it was then.
func (l *Lookups) Add(table *catalog.Relation, earliest uint64) {
	l.tables[table.ID] = lookedUp{table, l.past.Lineage(table), earliest}
}

// last returns the last transaction of a table that the replay may come to.
func (l *Lookups) last(table *catalog.Relation) uint64 { return max(l.catchUpTo, l.past.last(table)) }

// Close frees the lookups.
func (l *Lookups) Close() {
	for _, stop := range l.stops {
		stop()
	}
	l.scratch.Discard()
}

// Finder implements operator.PastLookups.
func (l *Lookups) Finder(table uint64, live operator.Finder) operator.Finder {
	t, known := l.tables[table]
	switch {
	case !known:
		return live
	case t.earliest == t.lineage.FirstPost && t.lineage.Created <= l.Seq && l.Seq < t.lineage.FirstPost:
		return nothing{}
	case l.finders[live] != nil:
		return l.finders[live]
	}
	switch finder := live.(type) {
	case operator.PrimaryIndex:
		l.finders[live] = l.newVersion(t, finder)
	case *operator.Remote:
		l.finders[live] = &operator.Remote{Index: l.newAnswers(t, finder), Table: finder.Table, Columns: finder.Columns}
	default:
		return live // a query's own index is fed the table's past
	}
	return l.finders[live]
}

// nothing stands for a pushed table between its creation and its first post.
type nothing struct{}

func (nothing) Find(_ *operator.ApplyContext, p *operator.Probe) {
	for range p.Len() {
		p.Done()
	}
}

// A follower reads a sequence no further than it is asked to.
type follower[T any] struct {
	head T
	ok   bool
	next func() (T, bool)
}

func follow[T any](l *Lookups, items iter.Seq[T]) *follower[T] {
	next, stop := iter.Pull(items)
	l.stops = append(l.stops, stop)
	head, ok := next()
	return &follower[T]{head, ok, next}
}

// while visits the next items, for as long as they are due.
func (f *follower[T]) while(isDue func(T) bool, visit func(T)) {
	for ; f.ok && isDue(f.head); f.head, f.ok = f.next() {
		visit(f.head)
	}
}

// A version is a keyed table as it was at the transaction being replayed: the live map, under an overlay that
// holds the row, or the absence, of each key that has changed since the replay's first lookup.
type version struct {
	lookups *Lookups
	lookedUp
	live    operator.PrimaryIndex
	overlay *store.Map
	// undone is the last transaction that the overlay hides, and later gives those that it has yet to show.
	undone     uint64
	later      *follower[Step]
	key, value []byte
}

// The first byte of a value of the overlay.
const (
	absent byte = iota
	present
)

func (l *Lookups) newVersion(t lookedUp, live operator.PrimaryIndex) *version {
	start := max(l.Seq, t.earliest, l.past.KnownFrom(t.table))
	to := l.last(t.table)
	v := &version{lookups: l, lookedUp: t, live: live, overlay: l.scratch.NewMap().Share(), undone: min(start, to)}
	v.later = follow(l, l.past.netChanges(t.table, v.undone, to))
	v.undo(to)
	return v
}

// undo hides the changes up to a transaction. A key's first change tells what it had before.
func (v *version) undo(to uint64) {
	for step := range v.lookups.past.netChanges(v.table, v.undone, to) {
		for i, weight := range step.Rows.Weights {
			v.encode(step.Rows.Row(i), weight < 0)
			if entry := v.overlay.Entry(v.key); entry.Value() == nil {
				entry.Put(v.value)
			}
		}
	}
	v.undone = to
}

func (v *version) redo(step Step) {
	for i, weight := range step.Rows.Weights {
		v.encode(step.Rows.Row(i), weight > 0)
		v.overlay.Put(v.key, v.value)
	}
}

func (v *version) encode(values []row.Value, isPresent bool) {
	v.key, v.value = row.AppendKey(v.key[:0], values, v.table.Stored.Key), append(v.value[:0], absent)
	if isPresent {
		v.value = row.AppendRow(append(v.value[:0], present), values)
	}
}

// Find implements operator.Finder.
func (v *version) Find(tx *operator.ApplyContext, p *operator.Probe) {
	if last := v.table.Runtime.LastChange.Load(); last > v.undone { // the table has changed while the script runs
		v.lookups.past.DB.Journal.Await(last)
		v.undo(last)
	}
	v.later.while(func(step Step) bool { return step.Seq <= v.lookups.Seq }, v.redo)
	if v.value == nil {
		v.live.Find(tx, p)
		return
	}
	v.live.Rows.ReadShared(func(rows store.Shared) {
		for i := range p.Len() {
			if then := v.overlay.Get(p.Key(i)); then == nil {
				if now := rows.Get(p.Key(i)); now != nil {
					p.Found(now)
				}
			} else if then[0] == present {
				p.Found(then[1:])
			}
			p.Done()
		}
	})
}
