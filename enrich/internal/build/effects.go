package build

import (
	"cmp"
	"maps"
	"slices"
	"strings"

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

// Effects compares the next catalog with the last.
func (d *Draft) Effects() (effects []Effect) {
	all := maps.Clone(d.Base.ByName)
	maps.Copy(all, d.Relations)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if change := d.effectOn(d.Base.ByName[name], d.Relations[name]); change != "" || len(d.notes[name]) > 0 {
			clauses := append([]string{cmp.Or(change, "is changed in place")}, d.notes[name]...)
			effects = append(effects, Effect{all[name].Kind.Class(), name, strings.Join(clauses, "; ")})
		}
	}
	return effects
}

func (d *Draft) effectOn(before, after *catalog.Relation) string {
	const rebuilt = "is rebuilt from the rows that its inputs hold; its readers get a reset"
	switch {
	case before == after:
		return ""
	case before == nil:
		return "is created"
	case after == nil:
		return "is dropped"
	case slices.Contains(d.Dropped, after.Name) && before.Runtime != after.Runtime:
		return "is dropped, with its rows, and created again"
	case before.Query != nil && after.Query == nil:
		return "loses its INSERT, and is sent nothing more"
	case d.buildOf(after) == nil && after.Link == before.Link:
		return ""
	case d.buildOf(after) == nil:
		return "is changed in place"
	case after.Kind.IsTable():
		return "is loaded again; its readers get a reset"
	case after.Kind == catalog.Sink && (before.Query == nil || !catalog.SameDestination(before, after) || (d.isReplacement(after) && after.IsLogged())):
		return "is sent every row"
	case d.isReplacement(after) && after.Kind == catalog.View:
		return rebuilt
	case before.Query != nil && before.IsLogged() && after.IsLogged() && after.Kind == catalog.View && !catalog.SameSchema(before.Stored, after.Stored):
		return "gets the columns " + catalog.Listed(row.Names(after.Stored.Columns)) + " and keeps its rows, matched by name; its readers get a reset"
	case before.Query != nil && before.IsLogged() && after.IsLogged():
		return "changes from now on, and keeps the rows that it has given"
	case after.Kind == catalog.Sink:
		return "is sent the difference between its old rows and its new ones"
	}
	return rebuilt
}
