package build

import (
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/row"
)

// Effect is what a script does to one table, view or sink.
type Effect struct {
	Kind catalog.Class
	Name string
	// Change is a phrase such as "is created" or "is rebuilt".
	Change string
}

// Note adds a clause, such as "the new column n covers only retained events", to what Effects says of a relation.
func (d *Draft) Note(name, sentence string) {
	if d.notes == nil {
		d.notes = map[string][]string{}
	}
	if !slices.Contains(d.notes[name], sentence) {
		d.notes[name] = append(d.notes[name], sentence)
	}
}

// Effects compares the next catalog with the last, and says of each difference what is kept, rebuilt, resent or lost.
func (d *Draft) Effects() (effects []Effect) {
	all := maps.Clone(d.Base.ByName)
	maps.Copy(all, d.Relations)
	maps.DeleteFunc(all, func(_ string, r *catalog.Relation) bool { return r.IsKeyIndex() })
	for _, name := range slices.Sorted(maps.Keys(all)) {
		clauses := d.notes[name]
		if effect := d.effectOn(d.Base.ByName[name], d.Relations[name]); effect != "" {
			clauses = append([]string{effect}, clauses...)
		}
		if len(clauses) > 0 {
			effects = append(effects, Effect{all[name].Kind.Class(), name, strings.Join(clauses, "; ")})
		}
	}
	return effects
}

// IsEmptied reports whether a table or sink of the next catalog lacks the rows of the published one of its name.
func (d *Draft) IsEmptied(r *catalog.Relation) bool {
	return d.Base.ByName[r.Name].Runtime != r.Runtime
}

func (d *Draft) effectOn(before, after *catalog.Relation) string {
	switch {
	case before == after:
		return ""
	case before == nil:
		return "is created"
	case after == nil && before.Kind == catalog.Sink:
		return "is dropped; what it has been sent stays at its destination"
	case after == nil && (before.Kind == catalog.Remote || before.Kind == catalog.Monitor || before.Kind == catalog.Index):
		return "is dropped"
	case after == nil:
		return "is dropped, with its rows"
	case after.Kind == catalog.Index:
		return d.effectOnIndex(after)
	case before.Kind == catalog.Sink && after.Query != nil && slices.Contains(d.Dropped, after.Name) && d.IsEmptied(after):
		return "is dropped and created again, so it is sent every row; what it has been sent stays at its destination"
	case before.HasHistory() && d.hadEvents && slices.Contains(d.Dropped, after.Name) && d.IsEmptied(after):
		return "is dropped, with its rows and their history, and created again, so old events that look it up see its new rows"
	case slices.Contains(d.Dropped, after.Name) && d.IsEmptied(after):
		return "is dropped, with its rows, and created again" + d.expiredFor(before, after)
	case after.Kind == catalog.Monitor:
		return "is changed in place"
	case after.Kind == catalog.Sink:
		return d.effectOnSink(before, after)
	case after.Kind == catalog.View:
		return d.effectOnView(before, after)
	}
	return d.effectOnTable(before, after)
}

// expiredFor says what a view that is made anew can no longer get back, if anything.
func (d *Draft) expiredFor(before, after *catalog.Relation) string {
	for _, input := range after.Inputs {
		if stream := d.expiredStream(input); stream != nil && !before.IsLogged() {
			return "; " + lostTo(stream)
		}
	}
	return ""
}

func lostTo(stream *catalog.Relation) string {
	return "it loses what it had from the events of " + stream.Name + " that have expired"
}

func (d *Draft) effectOnTable(before, after *catalog.Relation) string {
	switch {
	case before.Link == after.Link:
		return "" // it is not redefined, and a note says what has become of its rows
	case d.IsEmptied(after) && after.Kind == catalog.Dimension:
		return "is loaded again; its readers get a reset"
	case d.IsEmptied(after):
		return "is defined anew; its readers get a reset"
	}
	clauses, had := []string{"is changed in place"}, row.Names(before.DeclaredColumns())
	if after.Kind != catalog.Remote && after.Erasures == before.Erasures {
		clauses = append(clauses, "it keeps its rows")
	}
	added := slices.DeleteFunc(row.Names(after.DeclaredColumns()), func(name string) bool { return slices.Contains(had, name) })
	if len(added) > 0 {
		clauses = append(clauses, "it gains the "+listedColumns(added))
	}
	if after.Retention > 0 && (before.Retention == 0 || after.Retention < before.Retention) {
		clauses = append(clauses, "its retention is shortened, so that events older than "+catalog.DurationText(after.Retention)+" are lost")
	}
	return strings.Join(clauses, "; ")
}

func listedColumns(names []string) string {
	if len(names) == 1 {
		return "column " + names[0]
	}
	return "columns " + catalog.Listed(names)
}

func (d *Draft) effectOnView(before, after *catalog.Relation) string {
	switch {
	case d.buildOf(after) == nil && d.readsDeleted(after):
		return "is kept, and follows the deletion of the erased rows"
	case d.buildOf(after) == nil:
		return "is kept, with its rows"
	case d.buildOf(after).keepsAll() && before.ID == after.ID:
		return "is kept, with its rows, under its new state TTL"
	case d.buildOf(after).kept != nil && !after.IsLogged():
		return "keeps the state that the edit does not touch, and builds the rest; its readers get a reset"
	case d.isReplacement(after) || !before.IsLogged() || !after.IsLogged():
		return "is rebuilt from the rows that its inputs hold; its readers get a reset"
	case !catalog.SameSchema(before.Stored, after.Stored):
		return "gets the " + listedColumns(row.Names(after.Stored.Columns)) + " and keeps its rows, matched by name; its readers get a reset"
	}
	return "changes from now on, and keeps the rows that it has given"
}

func (d *Draft) effectOnSink(before, after *catalog.Relation) string {
	switch {
	case before.Query != nil && after.Query == nil:
		return "loses its INSERT, and is sent nothing more"
	case d.buildOf(after) == nil && d.readsDeleted(after):
		return "is kept, and is sent what the deletion of the erased rows changes"
	case d.buildOf(after) == nil && after.Link == before.Link:
		return "is kept, and is sent nothing again"
	case d.buildOf(after) == nil:
		return "is changed in place, and is sent nothing again"
	case d.buildOf(after).keepsAll() && before.ID == after.ID:
		return "is kept under its new state TTL, and is sent nothing again"
	case d.resumesFrom(after) > 0:
		return "gets its INSERT back, and is sent the rows that it has missed"
	case d.knowsLeftRows(before, after):
		return "is sent every row again, and a deletion of each that is gone"
	case before.Query != nil && !catalog.SameDestination(before, after):
		return "is sent every row; what it has been sent stays at its former destination"
	case before.Query == nil:
		return "is sent every row"
	case before.IsLogged() && after.IsLogged() && !d.isReplacement(after):
		return "changes from now on, and keeps the rows that it has given"
	case after.IsRewritten():
		return "is written again, with every row"
	case after.Link.Traits.SinkMode == changelog.Append || (after.IsLogged() && !after.KeepsRowsInLog()):
		return "is sent every row"
	case before.ID != after.ID:
		return "is sent every row again, and a deletion of each that is gone"
	}
	return "is sent the difference between its old rows and its new ones"
}
