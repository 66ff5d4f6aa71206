package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// setOperation plans UNION, INTERSECT or EXCEPT. The columns take their names from the first query.
func (p *planner) setOperation(op *sql.SetOp) (relation, error) {
	var branches []relation
	for _, body := range operands(op) {
		if err := p.countItems(body.Position(), 1); err != nil {
			return relation{}, err
		}
		branch, err := p.body(body)
		if err != nil {
			return branch, err
		}
		branches = append(branches, branch)
	}
	all, err := p.newUnion(op, branches)
	if err != nil {
		return relation{}, err
	}
	r := relation{node: all}
	switch {
	case op.Op != "UNION":
		r.node = compareCounts(op, all)
	case !op.All:
		groups := distinct(all)
		groups.clause = op.Op
		r.node = windowed(groups)
	}
	for i, c := range branches[0].scope {
		if r.node != node(all) || slices.ContainsFunc(branches, func(other relation) bool { return other.scope[i].role != c.role }) {
			c.role = Plain
		}
		r.scope = append(r.scope, scopeColumn{name: c.name, index: i, role: c.role})
	}
	return r, nil
}

// operands lists the two sides of an operation, or all the queries of a chain of unions that can run as one.
func operands(op *sql.SetOp) []sql.QueryBody {
	bodies := []sql.QueryBody{op.Right}
	for left := op.Left; ; {
		inner, chained := left.(*sql.SetOp)
		if !chained || op.Op != "UNION" || inner.Op != "UNION" || (op.All && !inner.All) {
			bodies = append(bodies, left)
			slices.Reverse(bodies)
			return bodies
		}
		bodies, left = append(bodies, inner.Right), inner.Left
	}
}

// newUnion converts each column of the branches to the type that fits them all.
func (p *planner) newUnion(op *sql.SetOp, branches []relation) (*union, error) {
	u := &union{out: slices.Clone(branches[0].node.columns())}
	for _, branch := range branches[1:] {
		if len(branch.scope) != len(u.out) {
			return nil, op.Errorf(problem.BadSQL, "the queries of %s must give as many columns as each other, but give %d and %d", op.Op, len(u.out), len(branch.scope))
		}
		for i, c := range branch.node.columns() {
			own := &u.out[i].Type
			common, ok := expr.Common(*own, c.Type)
			if !ok {
				return nil, op.Errorf(problem.BadSQL, "column %s of %s is %s in one query and %s in another; add a CAST", branches[0].scope[i].name, op.Op, *own, c.Type)
			}
			agree := own.Collation != nil && c.Type.Collation != nil && own.Collation.Name == c.Type.Collation.Name
			if agree || !p.functions.Scalar.IsFormer() {
				common.Collation = JoinCollation(*own, c.Type)
			}
			*own = common
		}
	}
	for _, branch := range branches {
		converted := &project{input: branch.node}
		for i, c := range u.out {
			e, err := p.functions.Scalar.Assign(columnOf(branch.node, i), c.Type)
			if err != nil {
				return nil, op.Place(err)
			}
			converted.add(c.Name, e)
		}
		u.branches = append(u.branches, converted)
	}
	return u, nil
}

var (
	alwaysTrue  = expr.Constant(row.Bool(true), row.BooleanType)
	alwaysFalse = expr.Constant(row.Bool(false), row.BooleanType)
	countType   = row.Type{Kind: row.KindBigInt, NotNull: true}
)

func bigint(n int) *expr.Expr { return expr.Constant(row.Int(int64(n)), countType) }

// countRows adds a COUNT(*) of the rows in which a column is true, or of all for -1, and returns it.
func (a *aggregate) countRows(name string, filter int) *expr.Expr {
	a.calls = append(a.calls, aggregateCall{name: "COUNT", filter: filter, fold: simply(operator.Count{})})
	a.out = append(a.out, row.Column{Name: name, Type: countType})
	return columnOf(a, len(a.out)-1)
}

// compareCounts works out INTERSECT or EXCEPT from how often each side has each row.
func compareCounts(op *sql.SetOp, sides *union) node {
	width, tagged := len(sides.out), &union{}
	for side, tag := range [2]*expr.Expr{alwaysTrue, alwaysFalse} {
		branch := pick(sides.branches[side], sequence(0, width))
		branch.add("from_left", tag)
		tagged.branches, tagged.out = append(tagged.branches, branch), slices.Concat(sides.out, branch.out[width:])
	}
	counts := &aggregate{input: tagged, key: sequence(0, width), out: slices.Clone(sides.out), clause: op.Op}
	left := counts.countRows("left_rows", width)
	right := apply("-", counts.countRows("all_rows", -1), left)
	copies := apply("IF", apply("<", left, right), left, right)
	if op.Op == "EXCEPT" && op.All {
		copies = apply("-", left, right)
	} else if op.Op == "EXCEPT" {
		copies = apply("IF", apply("=", right, bigint(0)), left, bigint(0))
	}
	kept := pick(&filter{counts, apply(">", copies, bigint(0))}, counts.key)
	if !op.All {
		return kept
	}
	kept.add("copies", copies)
	return &repeat{kept}
}
