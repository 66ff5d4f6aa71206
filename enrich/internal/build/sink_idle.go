package build

import (
	"math"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/row"
)

// A sink that loses its INSERT keeps its rows at its destination. They are noted in its history channel, so that
// the INSERT which it gets later can delete those that it does not give.

// saveLeftRows notes them, if this script has taken a sink's INSERT away.
func (d *Draft) saveLeftRows(tx *commit.Tx, idle *catalog.Relation) error {
	old := d.Base.ByName[idle.Name]
	if old == nil || old.Query == nil || idle.Query != nil || old.IsStopped() || len(d.erasure.erasers) > 0 || !canDelete(old) ||
		!catalog.SameSchema(old.Stored, idle.Stored) || !catalog.SameDestination(old, idle) || !catalog.SameKeys(old, idle) {
		return nil
	}
	left := d.db.NewSet(d.began)
	defer left.Reset()
	insert := commit.AddCopies(left, changelog.Insert)
	err := d.heldRows(tx, old)(func(values []row.Value, copies, time int64) {
		left.At(time)
		insert(values, copies)
	})
	tx.LogHistory(idle.ID, left)
	return err
}

// noteIdle records when a sink that can take no row back has lost its INSERT. It comes before the catalog is stored.
func (d *Draft) noteIdle(tx *commit.WriteTx, sink *catalog.Relation) {
	switch old := d.Base.ByName[sink.Name]; {
	case old == sink:
	case old == nil || old.Kind != catalog.Sink || sink.Query != nil || d.IsEmptied(sink) || !catalog.SameDestination(old, sink):
		sink.IdleSince = 0
	case old.Query == nil:
		sink.IdleSince = old.IdleSince
	case old.IsLogged() && !old.IsRewritten() && !canDelete(old):
		sink.IdleSince = tx.Open()
	}
}

// resumesFrom returns the transaction from which a sink needs rows, if a named script gives it back an INSERT that it
// had lost. Nobody has then asked for its old rows again. Otherwise it returns 0.
func (d *Draft) resumesFrom(sink *catalog.Relation) uint64 {
	idle := d.Base.ByName[sink.Name]
	if !d.Declarative || idle == nil || idle.IdleSince == 0 || sink.Kind != catalog.Sink || !sink.IsLogged() || d.IsEmptied(sink) || !catalog.SameDestination(idle, sink) {
		return 0
	}
	if !sink.Source.Endless {
		return math.MaxUint64 // it has had all that its tables will ever give
	}
	return idle.IdleSince
}

// canDelete reports whether a sink takes deletions, and the rows of its INSERT can be listed.
func canDelete(sink *catalog.Relation) bool {
	return sink.Link.Traits.SinkMode != changelog.Append && !sink.IsRewritten() && (!sink.IsLogged() || sink.KeepsRowsInLog())
}

// knowsLeftRows reports whether a sink that had no INSERT can be told which of its earlier rows are gone.
// That is not so if the new INSERT may lack some only because their events have expired.
func (d *Draft) knowsLeftRows(idle, sink *catalog.Relation) bool {
	if idle.Query != nil || sink.Query == nil || !slices.Contains(sink.Channels(), idle.ID) || !catalog.SameDestination(idle, sink) {
		return false
	}
	hasLost := func(r *catalog.Relation) bool {
		return d.lacksRows(r) || (sink.Program.Stateless == 0 && d.expiredStream(r) != nil)
	}
	return d.db.Journal.Extent(commit.HistoryChannel(idle.ID)).Bytes > 0 && !slices.ContainsFunc(sink.Upstream(), hasLost)
}

// leftRows gives what saveLeftRows has noted, less the rows that a sink's new INSERT has let expire.
func (d *Draft) leftRows(idle, sink *catalog.Relation) sinkRows {
	return func(visit func(values []row.Value, copies, time int64)) error {
		cursor, batch := d.db.Journal.Read(commit.HistoryChannel(idle.ID), 0), &row.Batch{Width: len(idle.Stored.Columns)}
		cursor.SkipTrimmed = true
		defer cursor.Close()
		for {
			record, ok, err := cursor.Next()
			if !ok {
				return err
			}
			if !sink.IsLogged() || record.Time >= d.db.Expiry(sink) {
				commit.EmitBlock(record.Payload, batch, commit.EachRow(func(values []row.Value, copies int64) { visit(values, copies, record.Time) }))
			}
		}
	}
}
