package catalog

import "slices"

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
	if r.IsStopped() || r.Rows == nil && (r.Kind != View || r.IsLogged()) {
		return nil
	}
	for i, column := range r.Stored.Columns {
		if !column.Type.Collation.IsExact() && r.isKeyedBy(i) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (r *Relation) isKeyedBy(column int) bool {
	if r.Rows != nil {
		return slices.Contains(r.Stored.Key, column)
	}
	return r.Program.IsKeyedBy(column)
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
