package plan

import (
	"fmt"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// keyIndex is the whole plan of a key index. It has no columns, and gives no rows.
type keyIndex struct {
	input *scan
	// by lists stored columns that have a collation.
	by []int
}

// KeyIndex plans the index by which a table or view is found under the collations of some columns of its key.
func KeyIndex(source *Source, columns []int) *Query {
	x := &keyIndex{input: &scan{source: source}, by: columns}
	return &Query{Sources: []*Source{source}, Updates: x.updates(), root: x}
}

func (x *keyIndex) columns() []row.Column      { return nil }
func (x *keyIndex) inputs() []node             { return []node{x.input} }
func (x *keyIndex) keys() [][]int              { return nil }
func (x *keyIndex) traits() traits             { return traits{flow: holdsState, timing: untimed} }
func (x *keyIndex) updates() Updates           { return UpdatedBy("an index") }
func (x *keyIndex) prune([]bool) (node, moves) { return x, nil }

func (x *keyIndex) describe() string {
	return "KeyIndex " + columnNames(row.Names(x.input.columns()), x.by)
}

func (x *keyIndex) build(b *builder) built {
	source := x.input.source
	b.KeyIndex = &operator.KeyIndex{Input: b.readIndexed(source)}
	texts := b.bag(fmt.Sprint("spellings of columns ", x.by))
	for _, column := range x.by {
		collation := source.Stored.Columns[column].Type.Collation
		b.KeyIndex.Columns = append(b.KeyIndex.Columns, &operator.Spellings{Column: column, Collation: collation, Texts: texts})
	}
	return built{op: b.KeyIndex}
}
