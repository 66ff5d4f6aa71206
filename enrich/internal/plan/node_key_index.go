package plan

import (
	"fmt"

	"github.com/joinery/joinery/enrich/internal/operator"
)

// keyIndex is the whole plan of a key index, whose columns all have a collation.
type keyIndex struct{ indexNode }

// KeyIndex plans the index by which a table or view is found under the collations of some columns of its key.
func KeyIndex(source *Source, columns []int) *Query {
	x := &keyIndex{indexNode{input: &scan{source: source}, by: columns}}
	return &Query{Sources: []*Source{source}, Updates: x.updates(), root: x}
}

func (x *keyIndex) prune([]bool) (node, moves) { return x, nil }

func (x *keyIndex) build(b *builder) built {
	source := x.input.source
	b.KeyIndex = &operator.KeyIndex{Input: x.read(b)}
	texts := b.bag(fmt.Sprint("spellings of columns ", x.by))
	for _, column := range x.by {
		collation := source.Stored.Columns[column].Type.Collation
		b.KeyIndex.Columns = append(b.KeyIndex.Columns, &operator.Spellings{Column: column, Collation: collation, Texts: texts})
	}
	return built{op: b.KeyIndex}
}
