package build

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// The key of a remote table's stored answer is a value of the row that looked it up, and nothing tells which row that
// was. So an ERASE runs a copy of each query that looks such a table up, and removes the answers that no copy asks for.
//
// That may take answers which a query that has since been dropped or edited was given for other rows. The table's
// lineage then gets a gap, so that a replay which needs one is refused, and is not given today's row in its place.

// askedKeys is what the copies have found.
type askedKeys struct {
	keys *store.Map
	// exposed lists the remote tables that a post may still ask about an erased row, until the commit.
	exposed []*catalog.Relation
	// copies holds those that look an exposed table up. They catch up with the builds.
	copies []*build
	// oldestRemoved gives, by table, the first transaction that has lost an answer.
	oldestRemoved map[uint64]uint64
}

func askedKey(table uint64, columns string, key []byte) []byte {
	return slices.Concat(commit.IDKey(table), []byte(columns), key)
}

func (a *askedKeys) add(index *operator.Remote, key []byte) {
	a.keys.Put(askedKey(index.Table, index.Columns, key), nil)
}

func (a *askedKeys) has(table uint64, answer *commit.Answer) bool {
	return a.keys.Get(askedKey(table, answer.Columns, answer.Key)) != nil
}

// eraseUnusedAnswers removes those that were stored before the script began.
func (d *Draft) eraseUnusedAnswers() error {
	if len(d.erasure.erasers) == 0 || d.Dry {
		return nil
	}
	var tables []*catalog.Relation
	for _, table := range d.Relations {
		if table.Kind == catalog.Remote && d.mayHoldErasedKeys(table) {
			tables = append(tables, table)
		}
	}
	asked := &d.erasure.asked
	asked.oldestRemoved = map[uint64]uint64{}
	asked.keys, asked.exposed = d.erasure.scratch.NewMap(), slices.DeleteFunc(slices.Clone(tables), d.isUnexposed)
	for _, q := range d.Relations {
		if !q.IsStopped() && looksUp(q, tables...) {
			d.replayCopy(q)
		}
	}
	err := cmp.Or(d.Refusal, d.past.Err)
	for _, table := range tables {
		if b := d.buildOf(table); b != nil {
			return problem.New(problem.BadSQL, "this script changes the columns of %s, whose stored answers an ERASE cannot then reach; run the ERASE by itself afterwards", table.Name)
		}
		d.past.KeepFetched(table.ID, func(a *commit.Answer) bool { return asked.has(table.ID, a) })
		err = cmp.Or(err, d.eraseAnswers(table, 0, d.pinned))
	}
	return err
}

// eraseLaterAnswers removes the unused answers that posts have stored while the script ran.
func (d *Draft) eraseLaterAnswers(last uint64) (err error) {
	for _, table := range d.erasure.asked.exposed {
		err = cmp.Or(err, d.eraseAnswers(table, d.pinned, last))
	}
	return err
}

func (d *Draft) eraseAnswers(table *catalog.Relation, after, to uint64) (err error) {
	asked := &d.erasure.asked
	for _, channel := range [...]uint64{table.ID, commit.HistoryChannel(table.ID)} {
		err = cmp.Or(err, d.patchChannel(channel, after, to, func(at journal.Place, payload []byte) journal.Patch {
			patch := editAnswers(payload, func(a *commit.Answer) bool { return asked.has(table.ID, a) })
			if len(patch.Splices) > 0 {
				asked.oldestRemoved[table.ID] = min(at.Seq, cmp.Or(asked.oldestRemoved[table.ID], at.Seq))
			}
			return patch
		}))
	}
	return err
}

// mayHoldErasedKeys reports whether any query, past or present, has looked a remote table up while it read an erased table.
func (d *Draft) mayHoldErasedKeys(remote *catalog.Relation) bool {
	sources := d.keySources(remote)
	return slices.ContainsFunc(d.erasure.erasers, func(e *eraser) bool { return slices.Contains(sources, e.table.Name) })
}

// isUnexposed reports whether no published query can ask a remote table about a row that is being erased.
// Only a current row can still be found: an event is looked up once, and a past version never.
func (d *Draft) isUnexposed(remote *catalog.Relation) bool {
	return !slices.ContainsFunc(d.Base.Ordered, func(q *catalog.Relation) bool { return looksUp(q, remote) && d.readsDeleted(q) })
}

// looksUp goes by the tables' names, since a table that the script has replaced has another ID.
func looksUp(q *catalog.Relation, tables ...*catalog.Relation) bool {
	return slices.ContainsFunc(q.Inputs, func(input *catalog.Relation) bool {
		return slices.ContainsFunc(tables, func(table *catalog.Relation) bool { return table.Name == input.Name }) && q.LooksUp(input)
	})
}

// replayCopy takes a copy of a query through the past, only to see which keys it asks for.
func (d *Draft) replayCopy(q *catalog.Relation) {
	asked, flow := &d.erasure.asked, d.db.NewFlow()
	defer flow.Close()
	defer d.db.PinHistory()()
	defer d.noteAsked()()
	copied := withOwnState(q, d.erasure.scratch)
	d.runReplay(replay{flow: flow, query: copied, emit: func(*row.Batch) {}})
	if looksUp(q, asked.exposed...) {
		asked.copies = append(asked.copies, &build{relation: copied, continues: true})
	}
}

// noteAsked has remote lookups note their keys and fetch nothing, until stop is called.
func (d *Draft) noteAsked() (stop func()) {
	d.past.Asked = d.erasure.asked.add
	return func() { d.past.Asked = nil }
}
