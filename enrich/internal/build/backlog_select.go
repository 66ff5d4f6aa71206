package build

import (
	"errors"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
)

// A one-off SELECT waits for a table's first backlog, or it would answer from an arbitrary part. Unlike a lookup it does
// not wait again after a restart, so the rows that a table holds can be read while its source is down.

// errUnread makes a script wait for the table that it is blocked by, and start again.
var errUnread = errors.New("a table's first backlog has not been read")

// isUnread reports whether the script sees a table as it was before its first backlog had been read.
func (d *Draft) isUnread(table *catalog.Relation) bool {
	if !table.CatchesUp() {
		return false
	}
	if !d.IsPublished(table) {
		return !d.isLoaded(table)
	}
	if !table.IsBehind() && table.Runtime.LoadedAt.Load() <= d.pinned {
		return false
	}
	cursors := d.cursors
	return cursors.Get(commit.IDKey(table.ID)) == nil || cursors.Get(commit.CursorKey(table.ID, commit.UnreadSuffix)) != nil
}

// CheckRead returns errUnread if a one-off query must wait for a source that is running. It reports whether the query
// needs one that starts only once the script is published.
func (d *Draft) CheckRead(query *catalog.Relation) (needsStart bool, err error) {
	for _, table := range d.Relations {
		if !d.isUnread(table) || !query.DependsOn(table.Name) {
			continue
		}
		if published := d.Base.ByID[table.ID]; published != nil && published.Link == table.Link {
			d.blockedBy = table
			return false, errUnread
		}
		needsStart = true
	}
	return needsStart, nil
}
