package build

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/change"
)

// planRows decides what the commit logs for each relation that is built, and for each sink that loses its INSERT.
func (d *Draft) planRows() error {
	for _, name := range d.Names() {
		if r := d.Relations[name]; r.Kind == catalog.Sink && r.Query == nil && r != d.Base.ByID[r.ID] {
			d.saveLeftRows(r)
		}
	}
	for _, b := range d.builds {
		switch r := b.relation; {
		case b.continues:
		case r.Kind == catalog.Sink:
			if err := d.resend(b); err != nil {
				return err
			}
		case b.rows != nil:
			d.sinks.first = append(d.sinks.first, firstRows{r, r.ID, b.rows})
		}
	}
	return nil
}

// resend takes a sink from the rows of its last INSERT to those of its new one.
func (d *Draft) resend(b *build) (err error) {
	sink, idle, old := b.relation, d.Base.ByName[b.relation.Name], d.lastInsert(b)
	retracts := false
	switch {
	case idle != nil && d.knowsLeftRows(idle, sink) && idle.Link.Traits.SinkMode != changelog.Append:
		retracts = true
		left := d.newHolding(idle)
		err = d.readLeftRows(idle, sink, left.add)
		d.retract(left, b)
	case old == nil:
	case old.ID == sink.ID && !old.IsLogged() && !sink.IsLogged():
		d.sendNet(old, b)
		return nil
	case old.ID == sink.ID && sink.Link.Traits.SinkMode != changelog.Append && sink.KeepsRowsInLog():
		d.sendDifference(old, b)
		return nil
	case old.ID != sink.ID && old.Link.Traits.SinkMode != changelog.Append:
		retracts = true
		d.retract(d.newHolding(old), b)
	}
	log := func(tx *commit.Tx, rows *change.Set) { tx.LogChanges(sink, rows) }
	switch {
	case b.rows != nil && retracts:
		d.addHandover(&handover{write: func(tx *commit.Tx) { log(tx, b.rows) }})
	case b.rows != nil:
		d.sinks.first = append(d.sinks.first, firstRows{sink, sink.ID, b.rows})
	case sink.Query == nil:
	case retracts:
		d.refill(source{sink: sink, build: b}, log)
	default:
		d.fillNew(b)
	}
	return err
}

// lastInsert returns the published INSERT whose rows a build takes the place of at their destination, or nil.
func (d *Draft) lastInsert(b *build) *catalog.Relation {
	sink := b.relation
	switch old := d.Base.ByName[sink.Name]; {
	case old == nil || old.Query == nil || !slices.Contains(sink.Channels(), old.ID) || !catalog.SameDestination(old, sink):
		return nil
	case old.IsLogged() && sink.IsLogged() && !b.replaces:
		return nil
	case old.IsStopped() && !old.IsLogged(): // its rows can no longer be listed
		return nil
	default:
		return old
	}
}

// Undelivered lists a sink's definitions, its present one included, whose channels may still have changes for it.
func (d *Draft) Undelivered(sink *catalog.Relation) []catalog.Definition {
	latest := sink.Definition
	latest.Statement, latest.Earlier = nil, nil
	return slices.DeleteFunc(append(slices.Clone(sink.Earlier), latest), func(def catalog.Definition) bool {
		getsValues := d.DefersRowsFor(func(target *catalog.Relation) bool { return target.ID == def.ID })
		return d.Base.ByID[def.ID] == nil && !getsValues && d.db.IsDelivered(def.ID)
	})
}

// Reopen gives a sink a new channel.
func (d *Draft) Reopen(sink *catalog.Relation) {
	var err error
	sink.Earlier, sink.ID = d.Undelivered(sink), d.db.NewID()
	if sink.Link, _, err = d.opener.Connect(&sink.Definition); err != nil {
		sink.Link = d.opener.BrokenLink(&sink.Definition, err)
	}
	d.Links = append(d.Links, sink.Link)
}
