package plan

import (
	"slices"
	"sync"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// findUnused takes a column for unused if the plan is the same with NULL in its place.
func (n *Notes) findUnused(query *sql.Query) map[string][]string {
	unused := map[string][]string{}
	for _, source := range n.Sources {
		if source == nil || unused[source.Name] != nil {
			continue
		}
		unused[source.Name] = []string{}
		whole := sync.OnceValue(func() fingerprint { return n.fingerprintWith(query, source) })
		for i, column := range source.Columns {
			if !column.Expr.CanFail() || column.Role != Plain {
				continue
			}
			without := *source
			without.Columns, without.Rebind = slices.Clone(source.Columns), nil
			without.Columns[i].Expr = expr.Constant(row.Null, column.Expr.Type())
			if whole() == n.fingerprintWith(query, &without) {
				unused[source.Name] = append(unused[source.Name], column.Name)
			}
		}
	}
	return unused
}

// fingerprintWith identifies what a query computes, with a source in the place of the one that has its id.
func (n *Notes) fingerprintWith(query *sql.Query, replacement *Source) fingerprint {
	p := &planner{functions: n.planner.functions, catalog: func(name sql.ObjectName) (*Source, error) {
		source, err := n.planner.catalog(name)
		if err == nil && source.ID == replacement.ID {
			source = replacement
		}
		return source, err
	}}
	result, err := p.query(query)
	if err != nil {
		return fingerprint{}
	}
	return fingerprintOf(p.finish(result).root)
}
