package statement

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
)

func (s *Session) explain(stmt *sql.Explain, result *Result) error {
	var lines []string
	for _, statement := range flatten(stmt.Statement) {
		query, err := s.planOnly(statement)
		if err != nil {
			return err
		}
		summary := "append-only"
		if query.Updates.Possible {
			summary = "updating, because of " + query.Updates.Cause
		}
		if key := catalog.KeyNames(&query.Schema); key != nil && len(query.Order) == 0 {
			summary += "; key " + catalog.Listed(key)
		}
		lines = append(append(lines, "Result: "+summary), query.Explain()...)
	}
	result.Statement = "EXPLAIN"
	result.setLines("plan", lines)
	return nil
}

func (s *Session) planOnly(statement sql.Statement) (*plan.Query, error) {
	insert, ok := statement.(*sql.Insert)
	if !ok {
		r, err := s.planOneOff(statement.(*sql.QueryStatement).Query)
		return r.Query, err
	}
	target, err := s.find(insert.Table)
	if err != nil {
		return nil, err
	}
	if insert, err = s.united(insert, target); err != nil {
		return nil, err
	}
	return s.planInsert(insert, target)
}
