package build

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// resend logs what takes a sink from the rows of its last INSERT to those of its new one.
func (d *Draft) resend(tx *commit.Tx, b *build) error {
	sink := b.relation
	old := d.Base.ByName[sink.Name]
	if old != nil && d.knowsLeftRows(old, sink) {
		if err := d.retractOld(tx, old, b, d.leftRows(old, sink)); err != nil {
			return err
		}
	}
	if old != nil && (old.Query == nil || !slices.Contains(sink.Channels(), old.ID) || !catalog.SameDestination(old, sink) || (old.IsLogged() && sink.IsLogged() && !b.replaces)) {
		old = nil
	}
	if old != nil && old.IsStopped() && !old.IsLogged() {
		old = nil // its rows can no longer be listed
	}
	out := d.flow.OutputOf(sink)
	defer d.flow.Clear()
	if old != nil && old.ID == sink.ID && !old.IsLogged() && !sink.IsLogged() {
		netter := d.flow.Netter
		netter.Begin(sink.Query.Schema.Key)
		for sign, r := range map[int64]*catalog.Relation{-1: old, 1: sink} {
			if err := d.rowsNow(tx, r, nil, func(values []row.Value, weight int64) { netter.Add(values, sign*weight) }); err != nil {
				return err
			}
		}
		netter.Finish(out)
		tx.LogChanges(sink, out)
		return nil
	}
	if old != nil && old.ID == sink.ID {
		return d.sendDifference(tx, old, b)
	}
	if old != nil {
		if err := d.retractOld(tx, old, b, d.heldRows(tx, old)); err != nil {
			return err
		}
	}
	if b.rows != nil {
		out = b.rows
	} else if sink.Query != nil {
		if err := d.rowsNow(tx, sink, nil, commit.AddCopies(out, changelog.Insert)); err != nil {
			return err
		}
	}
	tx.LogChanges(sink, out)
	return nil
}

// retractOld deletes the old INSERT's rows, but for those that an upsert is about to overwrite.
func (d *Draft) retractOld(tx *commit.Tx, old *catalog.Relation, b *build, held sinkRows) error {
	db, sink := d.db, b.relation
	if old.Link.Traits.SinkMode == changelog.Append {
		return nil
	}
	scratch, deletes := db.NewGroup(), d.db.NewSet(d.flow.Time)
	defer scratch.Discard()
	defer deletes.Reset()
	staying, remove := scratch.NewMap(), commit.AddCopies(deletes, changelog.Delete)
	if sink.Link.Traits.SinkMode == changelog.Upsert && catalog.SameKeys(old, sink) && sink.Query != nil {
		err := d.rowsNow(tx, sink, b.rows, func(values []row.Value, _ int64) { staying.Put(row.AppendKey(nil, values, sink.Stored.Key), nil) })
		if err != nil {
			return err
		}
	}
	err := held(func(values []row.Value, weight, _ int64) {
		if staying.Get(row.AppendKey(nil, values, old.Stored.Key)) == nil {
			remove(values, weight)
		}
	})
	tx.LogChanges(old, deletes)
	tx.Next()
	return err
}

// rowsNow visits a relation's rows as they are within the commit, or those in unlogged if that is set.
func (d *Draft) rowsNow(tx *commit.Tx, r *catalog.Relation, unlogged *change.Set, visit func([]row.Value, int64)) error {
	rd := read.Current(d.Context, d.db, &tx.StateTx, d.seq, r)
	defer rd.Close()
	if r != d.Base.ByName[r.Name] {
		d.hideErased(rd)
	}
	rd.Unlogged = func(*catalog.Relation) *change.Set { return unlogged }
	return rd.Read(r, commit.EachRow(visit))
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
