package build

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
)

// A redefined query usually goes on from the rows that it has given. It cannot if a script has changed the past of
// an input: by giving a table that is read once other rows, or by extending a source whose end had closed every window.

// replacesRows reports whether a dimension that the script has loaded has other rows than the one that was read once.
func (d *Draft) replacesRows(table *catalog.Relation) (bool, error) {
	old := d.Base.ByName[table.Name]
	if old == nil || !old.Source.Static {
		return false, nil
	}
	if d.Dry {
		return !catalog.SameRows(old, table), nil
	}
	same, err := d.haveSameRows(old, table, comparableColumns(old, table))
	return !same, err
}

// isReplacement reports whether the script is building a relation with another past than the published one of its name.
func (d *Draft) isReplacement(r *catalog.Relation) bool {
	b := d.buildOf(r)
	return b != nil && b.replaces
}

// outdatedBy says why the rows that a query has given no longer follow from its inputs, or returns "".
func (d *Draft) outdatedBy(r, previous *catalog.Relation) string {
	if d.rebuilding(r) {
		return "it is rebuilt"
	}
	if previous == nil || previous.Query == nil {
		return ""
	}
	if d.isReconnected(previous) {
		return "what it reads was dropped"
	}
	for _, input := range r.Inputs {
		// What the script has built from the input's new rows already is not outdated by them.
		if d.isReplacement(input) && slices.Contains(r.Query.Origins(), input.ID) && (d.IsPublished(previous) || !hasInput(previous, input)) {
			if old := d.Base.ByName[input.Name]; input.Kind.IsTable() && input.Link.Traits.Zoned && old.Zone != input.Zone {
				return input.Name + " is now read in another time zone, which a SET below its CREATE TABLE would avoid"
			}
			return input.Name + " now has other rows"
		}
		old := d.Base.ByID[input.ID]
		if d.IsPublished(previous) && old != nil && old.Link != nil && old.Link.Traits.Bounded && !slices.Equal(old.Options, input.Options) && d.hasEnded(previous, old) {
			return "the end of " + input.Name + " has closed all its windows, so that any further event would be late"
		}
	}
	return ""
}

// isReconnected reports whether a query is the published INSERT of a sink that a CASCADE has just cut off.
// Dropping a view and creating it again runs its events again, so for the sink that is a REBUILD.
func (d *Draft) isReconnected(previous *catalog.Relation) bool {
	return previous.Kind == catalog.Sink && previous == d.Base.ByName[previous.Name] && slices.Contains(d.Dropped, previous.Name)
}

func hasInput(query, input *catalog.Relation) bool {
	return slices.ContainsFunc(query.Inputs, func(other *catalog.Relation) bool { return other.ID == input.ID })
}

// hasEnded reports whether a query takes event time from a table, and has reached the end of time.
func (d *Draft) hasEnded(query, table *catalog.Relation) (ended bool) {
	if program := d.Base.ByID[query.ID].Program; program != nil && program.Timeline.ClockOf(table.ID) != nil {
		if err := d.db.ReadState(d.Context, query.ID, func(*commit.StateTx) { ended = program.Running().Timeline.HasEnded() }); err != nil {
			commit.Abandon(err)
		}
	}
	return ended
}

// startOver prepares an outdated append-only sink for all the rows of its query. Only a file, or a sink that
// deletes by key, can give up its old ones. After a REBUILD any other keeps them, and changes from now on.
func (d *Draft) startOver(b *build, sink, previous *catalog.Relation, cause string) error {
	canGiveUp := sink.KeepsRowsInLog() && sink.Link.Traits.SinkMode != changelog.Append
	switch published := d.Base.ByName[sink.Name]; {
	case !previous.IsLogged() || !sink.IsLogged() || !catalog.SameDestination(previous, sink):
	case published == nil || published.Query == nil: // it has been sent nothing yet
	case sink.IsRewritten() && sink.ID == previous.ID:
		d.Reopen(sink)
	case canGiveUp:
	case b.rebuilt:
		b.replaces = false
	default:
		return d.needsConsent(sink, "it keeps the rows that it was sent before too",
			"%s cannot go on from the rows that it has been sent, because %s; to send it all the rows of its query on top of those", sink.Name, cause)
	}
	return nil
}
