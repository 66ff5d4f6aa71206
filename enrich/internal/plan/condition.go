package plan

import (
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// StoredCondition binds a condition on a table's columns, as a query would, and returns it over the table's stored rows.
func StoredCondition(table sql.ObjectName, written sql.Expr, clause string, catalog Catalog, functions *Functions) (*expr.Expr, error) {
	p := &planner{catalog: catalog, functions: functions}
	r, source, err := p.table(&sql.TableRef{Pos: table.Pos, Name: table})
	if err != nil {
		return nil, err
	}
	condition, err := bindCondition(written, "WHERE", func(e sql.Expr) (*expr.Expr, error) { return p.bind(r, e, clause) })
	if err != nil {
		return nil, err
	}
	return condition.Substitute(func(i int, _ row.Type) *expr.Expr { return source.Columns[i].Expr }), nil
}
