package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// byDomain runs the subquery for each distinct combination of the outer columns that it reads.
// Its FROM is given, unless that reads them too.
func (c *correlation) byDomain(inner *relation) (*subquery, error) {
	hiding := oneRow()
	if inner != nil {
		hiding = *inner
	}
	read := outerColumns(around(c.outer, hiding), exprsOf(&sql.Query{Body: &c.body, OrderBy: c.query.OrderBy})...)
	if err := c.reuse(read); err != nil {
		return nil, err
	}
	combinations := distinct(pick(c.base, read))
	combinations.clause = "a subquery that reads the outer row other than through equalities"
	domain := relation{node: combinations}
	for _, column := range c.outer.scope {
		column.index = slices.Index(read, column.index)
		if column.index >= 0 {
			domain.scope = append(domain.scope, column)
		}
	}
	from := around(domain, hiding)
	var err error
	if inner == nil {
		from.node = combinations
		from, err = c.source(&c.body, &from)
	}
	if err == nil {
		from, err = c.restrict(from, c.body.Where)
	}
	if err != nil {
		return nil, err
	}
	s, err := c.carrying(from, unmoved(combinations))
	if err == nil && len(read) > 0 {
		// Inside a ROW, NULL matches NULL.
		s.on = equalities{{sides: [2]*expr.Expr{apply("ROW", pick(s.outer, read).exprs...), apply("ROW", pick(s.rows, s.carried).exprs...)}}}
	}
	return s, err
}

// beside plans a FROM whose tables can read the columns of a domain.
func (p *planner) beside(domain relation, item sql.FromItem) (relation, error) {
	switch written := item.(type) {
	case *sql.Join:
		if !outerSides(written)[1] {
			left, err := p.beside(domain, written.Left)
			if err != nil {
				return left, err
			}
			return p.join(written, left)
		}
	case *sql.DerivedTable:
		lateral := *written
		lateral.Lateral, item = true, &lateral
	}
	return p.join(&sql.Join{Pos: item.Position(), Kind: sql.JoinCross, Right: item}, domain)
}

// reuse readies the outer rows to be worked out a second time, with the same values in some columns.
func (c *correlation) reuse(columns []int) error {
	if err := c.countItems(c.body.Pos, countSources(c.base)); err != nil {
		return err
	}
	needed := pick(c.base.node, columns)
	pruned, _ := needed.prune(everything(needed))
	if anyNode(pruned, isVolatile) {
		return c.body.Errorf(problem.Unsupported, "this subquery cannot read outer rows that depend on the time or on chance; put those in a view of their own")
	}
	c.base.whole = c.base.whole || anyNode(pruned, variesWithColumns)
	return nil
}

// variesWithColumns reports whether a node's rows can depend on which columns are pruned: through how
// a ranking breaks ties, or which updates make a lookup anew.
func variesWithColumns(n node) bool {
	_, ranks := n.(*rank)
	l, looksUp := n.(*lookup)
	return ranks || (looksUp && l.memoized())
}

// reusable stands for rows that subqueries are joined to, and that a domain may be made from too. Pruning removes it.
type reusable struct {
	node
	// whole makes every use keep all columns, so that each gives the same rows.
	whole bool
}

func (r *reusable) inputs() []node       { return []node{r.node} }
func (r *reusable) traits() traits       { return traits{flow: reweighs, timing: untimed} }
func (r *reusable) role(column int) Role { return roleOf(r.node, column) }

func (r *reusable) absorb(condition *expr.Expr) node {
	if r.whole {
		return nil
	}
	return where(r.node, condition)
}

func (r *reusable) prune(need []bool) (node, moves) {
	if r.whole {
		return narrow(r.node, everything(r.node))
	}
	return r.node.prune(need)
}
