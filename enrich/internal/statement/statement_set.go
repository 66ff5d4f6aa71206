package statement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// flatten takes a statement set apart. Its queries into one table stay together, under the first of them.
func flatten(statement sql.Statement) (flat []sql.Statement) {
	set, ok := statement.(*sql.StatementSet)
	if !ok {
		return []sql.Statement{statement}
	}
	firsts := map[string]*sql.Insert{}
	for _, insert := range set.Inserts {
		name := strings.ToLower(insert.Table.String())
		if first := firsts[name]; first != nil && !IsValues(insert) {
			first.Also = append(first.Also, insert)
			continue
		}
		flat = append(flat, insert)
		if !IsValues(insert) {
			firsts[name] = insert
		}
	}
	return flat
}

// withCompanions lists a statement and the INSERTs that go with it.
func withCompanions(statement sql.Statement) []sql.Statement {
	all := []sql.Statement{statement}
	if insert, ok := statement.(*sql.Insert); ok {
		for _, also := range insert.Also {
			all = append(all, also)
		}
	}
	return all
}

func (s *Session) planInsert(stmt *sql.Insert, target *catalog.Relation) (query *plan.Query, err error) {
	_, err = s.underVisible(target.Name, "", func(visible map[string][]string) (err error) {
		sources := new(catalog.Relation).Sources(visible, s.scope().Finding(s.Input))
		query, err = plan.Insert(stmt.Query, target.FilledColumns(stmt.Columns), target.Stored, sources, s.Executor.FunctionsIn(s.zone))
		return err
	})
	if err != nil {
		return nil, err
	}
	return query, target.CheckFilled(stmt.Columns, stmt.Query.Pos)
}

// united returns one INSERT for all that a statement set makes into a sink: their UNION ALL.
func (s *Session) united(stmt *sql.Insert, target *catalog.Relation) (*sql.Insert, error) {
	if len(stmt.Also) == 0 {
		return stmt, nil
	}
	var branches []string
	columns := target.Stored.Columns
	for _, part := range append([]*sql.Insert{stmt}, stmt.Also...) {
		// Planning each as it was written puts an error at its place in the script.
		if _, err := s.planInsert(part, target); err != nil {
			return nil, err
		}
		if target.Link.Traits.WritesColumns {
			named := target.NamedColumns(part.Columns)
			if !slices.Equal(named, target.NamedColumns(stmt.Columns)) {
				return nil, part.Table.Errorf(problem.Unsupported, "the INSERTs of a statement set into %s must name the same columns, "+
					"since it writes only those named; for another list, CREATE TABLE another LIKE %[1]s and insert into that", target.Name)
			}
			columns = nil
			for _, c := range named {
				columns = append(columns, target.Stored.Columns[c])
			}
		}
		branches = append(branches, UnionBranch(part.QuerySource, target.FilledColumns(part.Columns), columns))
	}
	union := &sql.Insert{Table: stmt.Table, Columns: catalog.Identifiers(row.Names(columns)), QuerySource: strings.Join(branches, "\nUNION ALL\n")}
	var err error
	if union.Query, err = sql.ParseQuery(union.QuerySource); err != nil {
		return nil, stmt.Errorf(problem.BadSQL, "%s", problem.From(err, problem.BadSQL).Detail)
	}
	union.Query.Pos = stmt.Pos
	return union, nil
}

// UnionBranch spells an INSERT's query so that it gives the sink's columns, in their order and types.
func UnionBranch(query string, names []sql.Ident, columns []row.Column) string {
	all := row.Names(columns)
	filled := all
	if len(names) > 0 {
		filled = nil
		for _, name := range names {
			filled = append(filled, all[row.Match(all, name.Name)])
		}
	}
	items := make([]string, len(columns))
	for i, column := range columns {
		value, t := "NULL", column.Type
		if slices.Contains(filled, column.Name) {
			value = row.QuoteName(column.Name)
		}
		// A CAST would cut or pad to the declared length.
		if t.Kind.IsText() {
			t = row.StringType
		} else if t.Kind.IsBinary() {
			t = row.BytesType
		}
		items[i] = fmt.Sprintf("CAST(%s AS %s) AS %s", value, t, row.QuoteName(column.Name))
	}
	return fmt.Sprintf("SELECT %s FROM (%s) AS inserted (%s)", catalog.Listed(items), query, catalog.QuoteAll(filled))
}
