package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
)

// selectingQualify adds the condition of QUALIFY to the select list, so that its calls with OVER are planned with the others.
func selectingQualify(s *sql.Select) *sql.Select {
	if s.Qualify == nil {
		return s
	}
	extended := *s
	extended.Items = append(slices.Clip(s.Items), sql.SelectItem{Pos: s.Qualify.Position(), Expr: s.Qualify})
	return &extended
}

// qualify applies QUALIFY to n, which has the columns of a stage.
func (p *planner) qualify(s *sql.Select, rows stage, n node) (_ node, err error) {
	if s.Qualify == nil {
		return n, nil
	}
	if u, ok := rows.(ungrouped); ok { // groups know the selected aliases already
		if rows, err = u.withAliases(s); err != nil {
			return nil, err
		}
	}
	condition, err := bindCondition(s.Qualify, "QUALIFY", rows.bind)
	if err != nil {
		return nil, err
	}
	// It is a projection that turns a bound on a row's number into a Top-N.
	return where(pick(n, unmoved(n)), condition), nil
}

// withAliases resolves the selected aliases that QUALIFY names.
func (u ungrouped) withAliases(s *sql.Select) (_ ungrouped, err error) {
	names := &grouped{planner: u.planner, from: u.from, items: s.Items}
	sql.Walk(s.Qualify, func(e sql.Expr) bool {
		if _, isName := e.(*sql.Name); isName && err == nil && names.unaliased(e) != e {
			bound, bindErr := u.bind(names.unaliased(e))
			if err = bindErr; err == nil {
				u.from.compute(e, bound)
			}
		}
		return true
	})
	return u, err
}
