package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A commonTable is an entry of WITH. It is planned anew at each use, seeing only the entries before it.
type commonTable struct {
	sql.CommonTable
	earlier []commonTable
}

// query plans a query whose order does not matter. Its scope lists the node's columns, in order.
func (p *planner) query(q *sql.Query) (relation, error) {
	r, order, err := p.ordered(q)
	if err != nil {
		return r, err
	}
	r.node = limit(r.node, order, q)
	if len(r.node.columns()) > len(r.scope) {
		r.node = pick(r.node, sequence(0, len(r.scope)))
	}
	return r, p.inlineErr
}

// ordered plans a query and its ORDER BY, which may add columns to the node after those in scope.
func (p *planner) ordered(q *sql.Query) (relation, operator.Order, error) {
	outer := p.common
	defer func() { p.common = outer }()
	for _, entry := range q.With {
		p.common = append(slices.Clip(p.common), commonTable{entry, p.common})
	}
	if s, ok := q.Body.(*sql.Select); ok {
		r, order, err := p.selection(s, q.OrderBy)
		return r, order, cmp.Or(err, p.inlineErr)
	}
	r, err := p.body(q.Body)
	if err != nil {
		return r, nil, err
	}
	out := pick(r.node, unmoved(r.node))
	order, err := orderBy(q.OrderBy, r.scope, out, func(e sql.Expr) (*expr.Expr, error) { return p.bind(r, e, "ORDER BY") })
	return relation{node: out, scope: r.scope}, order, err
}

func (p *planner) body(body sql.QueryBody) (relation, error) {
	switch body := body.(type) {
	case *sql.Query:
		return p.query(body)
	case *sql.Values:
		return p.values(body, nil)
	case *sql.SetOp:
		return p.setOperation(body)
	default:
		return p.query(&sql.Query{Pos: body.Position(), Body: body})
	}
}

func sortKey(item sql.OrderItem, column int, t row.Type) operator.SortKey {
	// NULL is the smallest value unless the query says otherwise.
	return operator.SortKey{Column: column, Type: t, Descending: item.Descending, NullsLast: item.NullsLast || (item.Descending && !item.NullsFirst)}
}

// orderBy resolves each key to an output by position or name, or else adds it to out.
func orderBy(items []sql.OrderItem, outputs []scopeColumn, out *project, bind func(sql.Expr) (*expr.Expr, error)) (operator.Order, error) {
	var order operator.Order
	for _, item := range items {
		column := -1
		if name, ok := item.Expr.(*sql.Name); ok && len(name.Parts) == 1 {
			if found := (relation{scope: outputs}).find(nil, name.Parts[0]); len(found) > 0 {
				column = found[0].index
			}
		}
		if column < 0 {
			e, err := bind(item.Expr)
			if err != nil {
				return nil, err
			}
			if literal, ok := item.Expr.(*sql.Literal); ok && literal.Kind == sql.LiteralInteger {
				position, _ := e.AsConstant()
				column = int(position.Int()) - 1
				if !position.IsNumber() || column < 0 || column >= len(outputs) {
					return nil, item.Errorf(problem.BadSQL, "ORDER BY %s is out of range: there are %d columns", literal.Text, len(outputs))
				}
			} else {
				column = out.place(e)
			}
		}
		order = append(order, sortKey(item, column, out.out[column].Type))
	}
	return order, nil
}

// values plans VALUES. Where the target's types are given, each value is converted straight to its own.
func (p *planner) values(v *sql.Values, target []row.Column) (relation, error) {
	n, width := &values{}, len(v.Rows[0])
	if target != nil {
		width = len(target)
	}
	for _, written := range v.Rows {
		if len(written) != width {
			return relation{}, written[0].Position().Errorf(problem.BadSQL, "this row has %d values, but %d are needed", len(written), width)
		}
		exprs := make([]*expr.Expr, width)
		for i, e := range written {
			var err error
			if exprs[i], err = p.bind(relation{}, e, "VALUES"); err != nil {
				return relation{}, err
			}
		}
		n.rows = append(n.rows, exprs)
	}
	r := relation{node: n}
	for i := range width {
		column := row.Column{Name: fmt.Sprintf("EXPR$%d", i), Type: n.rows[0][i].Type()}
		if target != nil {
			column.Name, column.Type = target[i].Name, target[i].Type.Nullable()
		}
		if err := n.unify(p.functions.Scalar, i, &column, target == nil, v); err != nil {
			return r, err
		}
		n.out, r.scope = append(n.out, column), append(r.scope, scopeColumn{name: column.Name, index: i})
	}
	return r, nil
}

// unify converts column i of every row to one type, which it first widens to fit them all if asked to.
func (v *values) unify(scalar *expr.Registry, i int, column *row.Column, widen bool, written *sql.Values) (err error) {
	for r := 0; widen && r < len(v.rows); r++ {
		wider, ok := expr.Common(column.Type, v.rows[r][i].Type())
		if !ok {
			return written.Rows[r][i].Position().Errorf(problem.BadSQL, "this value is %s, but the rows above have %s", v.rows[r][i].Type(), column.Type)
		}
		column.Type = wider
	}
	for r, exprs := range v.rows {
		if exprs[i], err = scalar.Assign(exprs[i], column.Type); err != nil {
			return written.Rows[r][i].Position().Place(fmt.Errorf("column %s: %s", column.Name, problem.From(err, problem.BadSQL).Detail))
		}
		if c := new(expr.Context); exprs[i].CanFail() && !exprs[i].Volatile() {
			exprs[i].Compile()(c, nil)
			if c.Err != nil {
				return written.Rows[r][i].Position().Errorf(problem.QueryFailed, "column %s: %s", column.Name, c.Err)
			}
		}
	}
	return nil
}

func (p *planner) commonTable(ref *sql.TableRef) (relation, bool, error) {
	for _, entry := range slices.Backward(p.common) {
		if !strings.EqualFold(entry.Name, ref.Name.String()) {
			continue
		}
		visible := p.common
		p.common = entry.earlier
		r, err := p.query(entry.Query)
		p.common = visible
		if err == nil {
			err = r.rename(entry.Pos, entry.Columns)
		}
		return r, true, err
	}
	return relation{}, false, nil
}
