package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Insert plans the query of an INSERT, so that it gives rows of the target's schema.
// The query fills the named columns or, if there are none, all of them. Any others are NULL, whatever their type.
func Insert(query *sql.Query, names []sql.Ident, target *row.Schema, catalog Catalog, functions *Functions) (*Query, error) {
	p := &planner{catalog: catalog, functions: functions}
	filled, err := filledColumns(names, target)
	if err != nil {
		return nil, err
	}
	var r relation
	if written, ok := query.Body.(*sql.Values); ok && query.Limit == nil && query.Offset == 0 {
		r, err = p.values(written, pick(&scan{source: &Source{Stored: target}}, filled).out)
	} else {
		r, err = p.query(query)
	}
	if err != nil {
		return nil, err
	}
	if len(r.scope) != len(filled) {
		return nil, query.Errorf(problem.BadSQL, "the query gives %d columns, but %d are to be filled: %s", len(r.scope), len(filled), columnNames(row.Names(target.Columns), filled))
	}
	out := &project{input: r.node}
	for i, column := range target.Columns {
		e, err := assign(functions.Scalar, r.node, slices.Index(filled, i), column)
		if err != nil {
			return nil, query.Errorf(problem.BadSQL, "column %s: %s", column.Name, problem.From(err, problem.BadSQL).Detail)
		}
		out.add(column.Name, e)
	}
	result := relation{node: out}
	if target.Keyed() && !appendOnly(out) && !covers(target.Key, out.keys()) {
		result.node = &latest{out, target.Key}
	}
	q := p.finish(result)
	q.Schema.Columns = target.Columns
	if target.Keyed() {
		q.Schema.Key = target.Key
	}
	return q, nil
}

func filledColumns(names []sql.Ident, target *row.Schema) ([]int, error) {
	if len(names) == 0 {
		return sequence(0, len(target.Columns)), nil
	}
	var filled []int
	for _, name := range names {
		i := row.Match(row.Names(target.Columns), name.Name)
		if i < 0 {
			return nil, name.Errorf(problem.BadSQL, "unknown column %s%s", name.Name, problem.Suggest(name.Name, row.Names(target.Columns)))
		}
		if slices.Contains(filled, i) {
			return nil, name.Errorf(problem.BadSQL, "column %s is listed twice", name.Name)
		}
		filled = append(filled, i)
	}
	return filled, nil
}

// assign converts an input column, or NULL if from is -1, to a target column.
func assign(scalar *expr.Registry, input node, from int, to row.Column) (*expr.Expr, error) {
	if from >= 0 {
		e, err := scalar.Assign(columnOf(input, from), to.Type.Nullable())
		if widened := expr.Widened(columnOf(input, from), to.Type); err != nil && widened != nil { // the target has gained a nested field
			return widened, nil
		}
		return e, err
	}
	return expr.Constant(row.Null, to.Type.Nullable()), nil
}

// latest keeps one row for each key of an upsert sink.
type latest struct {
	input node
	key   []int
}

func (l *latest) columns() []row.Column { return l.input.columns() }
func (l *latest) inputs() []node        { return []node{l.input} }
func (l *latest) traits() traits        { return traits{flow: holdsState, timing: untimed} }
func (l *latest) keys() [][]int         { return [][]int{l.key} }
func (l *latest) updates() Updates      { return l.input.updates() }
func (l *latest) describe() string {
	return "Latest key=[" + columnNames(row.Names(l.columns()), l.key) + "]"
}

func (l *latest) prune([]bool) (node, moves) {
	input, moved := narrow(l.input, everything(l.input))
	return &latest{input, l.key}, moved
}

func (l *latest) build(b *builder) built {
	width := len(l.columns())
	input := b.inputOf(noConsumer, l.input) // it stands in for the sink, which keeps what is forgotten
	return built{op: &operator.Latest{Input: input, Key: l.key, Width: width, State: b.state(RowState, "latest %d by %v", width, l.key)}}
}
