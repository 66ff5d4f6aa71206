package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
)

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
