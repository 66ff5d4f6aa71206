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

// saveLeftRows notes them, if this script has taken a sink's INSERT away. A folder that is nearly full keeps no such note.
func (d *Draft) saveLeftRows(idle *catalog.Relation) {
	old := d.Base.ByName[idle.Name]
	if old == nil || old.Query == nil || old.IsStopped() || len(d.erasure.erasers) > 0 || !canDelete(old) || d.db.IsTight() ||
		!catalog.SameSchema(old.Stored, idle.Stored) || !catalog.SameDestination(old, idle) || !catalog.SameKeys(old, idle) {
		return
	}
	left := d.newSinkSet()
	d.sinks.first = append(d.sinks.first, firstRows{idle, commit.HistoryChannel(idle.ID), left})
	d.addHandover(&handover{sources: []source{{sink: old, visit: addDated(left)}}})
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

// readLeftRows gives the changes that saveLeftRows has noted, less those that a sink's new INSERT has let expire.
func (d *Draft) readLeftRows(idle, sink *catalog.Relation, visit rowVisitor) error {
	return d.readChannel(idle, commit.HistoryChannel(idle.ID), 0, d.pinned, func(values []row.Value, weight, time int64) {
		if !sink.IsLogged() || time >= d.db.Expiry(sink) {
			visit(values, weight, time)
		}
	})
}
