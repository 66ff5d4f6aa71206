package catalog

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/row"
)

// IndexesOn lists the indexes of a table or view that readers can use, those with the most columns first.
func (c *Catalog) IndexesOn(r *Relation) []*Relation { return c.indexes[r.ID] }

func (c *Catalog) addIndex(index *Relation) {
	if index.IsStopped() {
		return
	}
	on := index.Inputs[0].ID
	c.indexes[on] = append(c.indexes[on], index)
	slices.SortStableFunc(c.indexes[on], func(a, b *Relation) int {
		return cmp.Compare(len(b.Indexed.Columns), len(a.Indexed.Columns))
	})
}

// IndexesOf lists the indexes that the next catalog has on the relation of a name, in order of their own names.
func (e *Edit) IndexesOf(name string) (indexes []*Relation) {
	for _, r := range e.Relations {
		if r.Kind == Index && r.Indexed.On == name {
			indexes = append(indexes, r)
		}
	}
	slices.SortFunc(indexes, func(a, b *Relation) int { return cmp.Compare(a.Name, b.Name) })
	return indexes
}

// IndexDefinition says what an index is on.
type IndexDefinition struct {
	On      string   `json:"on"`
	Columns []string `json:"columns"`
	// OfKey marks a key index, which has no Columns.
	OfKey bool `json:"of_key,omitempty"`
}

// Query returns the query that stands for the index, by which it is planned, built and restored like a view.
func (x IndexDefinition) Query() string {
	return "SELECT " + cmp.Or(QuoteAll(x.Columns), "*") + " FROM " + row.QuoteName(x.On)
}
