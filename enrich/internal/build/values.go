package build

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/deliver"
	"github.com/joinery/joinery/row"
)

// deferredRows are those of a VALUES, which wait for the draft's commit.
type deferredRows struct {
	target *catalog.Relation
	rows   *row.Batch
	named  []int // the columns that the INSERT names
}

// Insert writes the rows of a VALUES, which fill the named columns of a table or a sink.
func (d *Draft) Insert(target *catalog.Relation, rows *row.Batch, named []int) {
	if d.Dry || d.IsPublished(target) || target.Kind == catalog.Sink {
		d.deferred = append(d.deferred, deferredRows{target, rows, named})
		return
	}
	d.dropRepeats(target, rows)
	if flow := d.flow; target.Kind == catalog.Stream {
		flow.AppendEvents(target, rows)
		d.buildOf(target).collect(flow)
	} else {
		d.upsert(d.buildOf(target), rows)
	}
	lookups := d.lookUpFrom(d.past.Now())
	defer d.endLookups(lookups)
	lookups.Seq = d.past.Now()
	d.advance()
}

// DefersRowsFor reports whether the rows of a VALUES are waiting for a table or sink that matches.
func (d *Draft) DefersRowsFor(matches func(*catalog.Relation) bool) bool {
	return slices.ContainsFunc(d.deferred, func(rows deferredRows) bool { return matches(rows.target) })
}

// limitDeferred starts the budget of the VALUES. Those of an apply keep their turn, since a start cannot try again.
func (d *Draft) limitDeferred() {
	rows := 0
	for _, values := range d.deferred {
		rows += values.rows.Len()
	}
	d.flow.Limit(rows)
	if !d.Declarative {
		d.flow.YieldTurn()
	}
}

func (d *Draft) writeDeferred(tx *commit.Tx, next *catalog.Catalog, lists deliver.ColumnListEdits) {
	flow := d.flow
	d.limitDeferred()
	for _, values := range d.deferred {
		flow.Clear()
		tx.Next()
		if values.target.Kind == catalog.Sink {
			d.writeToSink(tx, next, values, lists)
		} else if target := next.ByID[values.target.ID]; target != nil {
			rows := widen(values.rows, len(target.Stored.Columns))
			flow.DropRepeats(tx, target, rows)
			flow.WriteTable(tx, target, rows, false)
		}
	}
}

// writeToSink logs the rows of a VALUES. If the script went on to redefine the sink, they go to its earlier channel.
func (d *Draft) writeToSink(tx *commit.Tx, next *catalog.Catalog, values deferredRows, lists deliver.ColumnListEdits) {
	db, sink := d.db, values.target
	if !next.HasChannel(sink.ID) {
		return
	}
	rows := d.flow.OutputOf(sink)
	rows.Insert(values.rows)
	tx.LogChanges(sink, rows)
	tx.Numbered(func(tx *commit.WriteTx) {
		sink.Runtime.LastExtraRows.Store(tx.Open())
		lists.Set(db, tx, sink, tx.Open(), values.named)
		if current := next.ByID[sink.ID]; current != nil && current.Query != nil {
			lists.Set(db, tx, current, tx.Open()+1, current.QueryColumns())
		}
	})
}

// answerDeferred makes the remote lookups that the deferred rows will need in the commit. The posts go on while it
// waits for an answer, so it must then be called again in the next pause.
func (d *Draft) answerDeferred() error {
	flow := d.flow
	flow.At(d.db.Now())
	d.limitDeferred()
	defer flow.Unlimit()
	flow.Remote, d.answers = d.answers, flow.Remote
	defer func() { flow.Remote, d.answers = d.answers, flow.Remote }()
	prepare := func() {
		for _, values := range d.deferred {
			if target := d.next.ByID[values.target.ID]; target != nil && target.Kind == catalog.Stream && d.next.Routes[target.ID].Waits {
				flow.AppendEvents(target, widen(values.rows, len(target.Stored.Columns)))
				flow.Prepare(d.next.Routes[target.ID].Queries)
				flow.DiscardPrepared()
			}
		}
	}
	err := flow.Interruptible(d.Context, nil, func() {
		switch {
		case !flow.Remote.Converges():
			flow.Remote.Block(d.Context, prepare)
		case flow.Remote.Try(prepare):
			flow.Remote.Keep()
		default:
			d.resumePosts()
			flow.Remote.Fetch(d.Context)
		}
	})
	return cmp.Or(err, flow.Remote.Refusal)
}

// dropRepeats applies the 'dedup-key' of a table that the draft has created. The keys are stored when it is published.
func (d *Draft) dropRepeats(table *catalog.Relation, events *row.Batch) {
	if d.dedupKeys == nil {
		d.dedupKeys = map[string]bool{}
	}
	d.flow.KeepFirsts(table, events, func(key []byte) bool {
		seen := d.dedupKeys[string(key)]
		d.dedupKeys[string(key)] = true
		return !seen
	})
}

// widen pads rows for a table that has gained columns since they were made.
func widen(rows *row.Batch, width int) *row.Batch {
	wide := &row.Batch{Width: width}
	for i, weight := range rows.Weights {
		values := wide.Add(weight)
		clear(values[copy(values, rows.Row(i)):])
	}
	return wide
}
