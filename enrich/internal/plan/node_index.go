package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// indexNode is what the plans of all indexes share. They have no columns, and give no rows.
type indexNode struct {
	input *scan
	// by lists stored columns.
	by []int
}

func (x *indexNode) columns() []row.Column { return nil }
func (x *indexNode) inputs() []node        { return []node{x.input} }
func (x *indexNode) keys() [][]int         { return nil }
func (x *indexNode) traits() traits        { return traits{flow: holdsState, timing: untimed} }
func (x *indexNode) updates() Updates      { return UpdatedBy("an index") }

func (x *indexNode) describe() string {
	return "Index " + columnNames(row.Names(x.input.columns()), x.by)
}

// read takes the input with no Retain, since an index must lose the rows that a view forgets.
func (x *indexNode) read(b *builder) operator.Scan {
	source := x.input.source
	b.read(source.ID, false)
	if source.Forgets {
		b.Forgetful = append(b.Forgetful, source.ID)
	}
	return operator.Scan{Relation: source.ID}
}

// secondaryIndex is the whole plan of CREATE INDEX.
type secondaryIndex struct{ indexNode }

// Index plans an index, which is stored as the query SELECT columns FROM relation.
func Index(query *sql.Query, catalog Catalog) (*Query, error) {
	written := query.Body.(*sql.Select)
	table := written.From.(*sql.TableRef).Name
	source, err := catalog(table)
	if err != nil {
		return nil, err
	}
	if source.Remote != nil {
		return nil, table.Errorf(problem.BadSQL, "Joinery does not hold the rows of %s, so it cannot index them", source.Name)
	}
	x := &secondaryIndex{indexNode{input: &scan{source: source}}}
	for _, item := range written.Items {
		if err := x.add(item.Expr.(*sql.Name)); err != nil {
			return nil, err
		}
	}
	return &Query{Sources: []*Source{source}, Updates: x.updates(), root: x}, nil
}

func (x *secondaryIndex) add(written *sql.Name) error {
	source, name := x.input.source, written.Parts[0]
	var names []string
	for _, column := range source.Columns {
		names = append(names, column.Name)
	}
	i := row.Match(names, name)
	if i < 0 {
		return written.Errorf(problem.BadSQL, "%s has no column %s%s", source.Name, name, problem.Suggest(name, names))
	}
	column, isStored := source.Columns[i].Expr.AsColumn()
	switch t := source.Columns[i].Expr.Type(); {
	case !isStored:
		return written.Errorf(problem.Unsupported, "the computed column %s cannot be indexed; select it in a view, and index that", name)
	case t.Kind.IsNested():
		return written.Errorf(problem.Unsupported, "%s is %s, and cannot be indexed; select the part you want in a view, and index that", name, t)
	case slices.Contains(x.by, column):
		return written.Errorf(problem.BadSQL, "the index names %s twice", name)
	}
	x.by = append(x.by, column)
	return nil
}

func (x *secondaryIndex) prune([]bool) (node, moves) { return x, nil }

// key follows a column's collation, and so serves exact comparisons as well as those under it.
func (x *secondaryIndex) key() (parts []*expr.Expr) {
	for _, column := range x.by {
		part := columnOf(x.input, column)
		if collation := part.Type().Collation; !collation.IsExact() {
			part = expr.Collate(part, collation)
		}
		parts = append(parts, part)
	}
	return parts
}

func (x *secondaryIndex) build(b *builder) built {
	source := x.input.source
	op := &operator.SecondaryIndex{Input: x.read(b), Width: len(source.Stored.Columns), Columns: x.by, Key: operator.NewKey(x.key())}
	b.Index = op
	if source.Logged {
		ttl := source.Retention.Microseconds()
		if ttl > 0 {
			ttl++ // a chain drops a row at the end of its TTL, whereas the log still has it at the end of its retention
		}
		op.Events = b.chain("indexed events", ttl)
		return built{op: op}
	}
	op.Members = b.bag("indexed rows")
	if source.Stored.Keyed() && source.KeyLife == 0 {
		op.RowKey = source.Stored.Key
	}
	if op.RowKey != nil && source.Primary == nil {
		op.Copies = b.bag("indexed copies")
	}
	return built{op: op}
}
