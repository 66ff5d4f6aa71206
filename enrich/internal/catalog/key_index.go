package catalog

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
)

// Rows are stored under the exact bytes of their keys, but = follows a MySQL column's collation. So a table or view
// with such a column in its key has a key index, which no statement creates or drops, and which no list shows.

// NewKeyIndex returns the definition of a relation's key index.
func NewKeyIndex(on *Relation) Definition {
	return Definition{Name: keyIndexName(on.Name), Kind: Index, Indexed: &IndexDefinition{On: on.Name, OfKey: true}}
}

func keyIndexName(on string) string { return on + " (key)" }

// IsKeyIndex reports whether r is one.
func (r *Relation) IsKeyIndex() bool { return r.Kind == Index && r.Indexed.OfKey }

// CollatedKey lists the columns that r's key index covers. With none, it needs no such index.
func (r *Relation) CollatedKey() (columns []int) {
	if r.Rows == nil && r.Kind != View {
		return nil
	}
	for i, column := range r.Stored.Columns {
		if collation := column.Type.Collation; !collation.IsExact() && r.needsSpellings(operator.Match{{Column: i, Collation: collation}}) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (r *Relation) needsSpellings(match operator.Match) bool {
	switch {
	case r.Rows != nil:
		return match.NeedsSpellingsOf(r.Stored.Key)
	case r.IsStopped() || r.IsLogged():
		return false
	}
	return r.Program.NeedsSpellings(match, func(id uint64, match operator.Match) bool {
		input := r.InputByID(id)
		// An input has the spellings under its own collations, but a union may compare under another.
		return input.needsSpellings(slices.DeleteFunc(slices.Clone(match), func(c operator.Condition) bool {
			return CollationName(input.Stored.Columns[c.Column].Type.Collation) == c.Collation.Name
		}))
	})
}

// KeyIndexOf returns whatever has the name of a relation's key index in the next catalog, or nil.
func (e *Edit) KeyIndexOf(r *Relation) *Relation { return e.Relations[keyIndexName(r.Name)] }

// HasMoreThan reports whether the next catalog has more than so many relations, not counting key indexes.
func (e *Edit) HasMoreThan(limit int) bool {
	count := len(e.Relations)
	if count <= limit {
		return false
	}
	for _, r := range e.Relations {
		if r.IsKeyIndex() {
			count--
		}
	}
	return count > limit
}
