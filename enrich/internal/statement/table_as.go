package statement

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// createTableAs defines a sink with the columns of a query, and inserts that query into it.
func (s *Session) createTableAs(stmt *sql.CreateTable, c tableChange) error {
	if stmt.MustExist && c.previous == nil {
		return stmt.Name.Errorf(problem.BadSQL, "there is no table named %s to replace; use CREATE OR REPLACE TABLE", stmt.Name)
	}
	if cmp.Or(c.Options.Get("connector"), catalog.HTTPConnector) == catalog.HTTPConnector {
		return stmt.Name.Errorf(problem.BadSQL, "CREATE TABLE … AS needs the 'connector' of a sink; use CREATE VIEW to name a query")
	}
	if c.previous != nil && c.previous.IsStopped() && s.keepsQuery(c.previous, s.newQuery(stmt.QuerySource, catalog.Identifiers(c.previous.Statement.Names))) {
		c.result.kept = true // its query may not even plan
		return nil
	}
	var query *plan.Query
	_, err := s.underVisible(c.Name, stmt.QuerySource, func(visible map[string][]string) (err error) {
		query, err = plan.View(stmt.Query, nil, new(catalog.Relation).Sources(visible, s.scope().Finding(s.Input)), s.Executor.FunctionsIn(s.zone))
		return err
	})
	if err != nil {
		return err
	}
	selected := catalog.Declaration(query.Schema).Columns
	columns, err := columnsOfQuery(stmt, selected)
	if err == nil {
		err = c.AddColumns(columns)
	}
	if err != nil {
		return err
	}
	insert := &sql.Insert{Text: sql.Text{Pos: stmt.Pos}, Table: stmt.Name, Columns: catalog.Identifiers(row.Names(selected)), Query: stmt.Query, QuerySource: stmt.QuerySource}
	c.insertFollows = true
	if err := s.defineCreated(stmt, c); err != nil {
		return err
	}
	if table := s.Draft.Relations[c.Name]; table.Kind != catalog.Sink {
		return stmt.Name.Errorf(problem.BadSQL, "CREATE TABLE … AS needs a sink, and this '%s' table cannot be written to", table.Link.Connector)
	}
	delete(s.inserted, c.Name)
	var inserted Result
	err = s.insert(insert, &inserted)
	c.result.kept = c.result.kept && inserted.kept
	return err
}

// columnsOfQuery lists the written columns that the query lacks, and then the query's, in any type written for them.
func columnsOfQuery(s *sql.CreateTable, selected []row.Column) ([]sql.ColumnDef, error) {
	names, fromQuery := row.Names(selected), make([]sql.ColumnDef, len(selected))
	for i, column := range selected {
		fromQuery[i] = sql.ColumnDef{Pos: s.Query.Pos, Name: column.Name, Type: column.Type}
	}
	var columns []sql.ColumnDef
	for _, written := range s.Columns {
		if i := row.Match(names, written.Name); i < 0 {
			columns = append(columns, written)
		} else if written.Expr != nil {
			return nil, written.Errorf(problem.BadSQL, "the query gives the column %s, so it cannot be computed too", written.Name)
		} else {
			fromQuery[i] = written
		}
	}
	if i := slices.IndexFunc(fromQuery, func(c sql.ColumnDef) bool { return c.Type.Kind == row.KindNull }); i >= 0 {
		return nil, s.Query.Errorf(problem.BadSQL, "column %s is a NULL of no type; write CAST(NULL AS type)", names[i])
	}
	if s.ColumnOrder == nil {
		return append(columns, fromQuery...), nil
	}
	for _, name := range s.ColumnOrder {
		i := row.Match(names, name.Name)
		if i < 0 {
			return nil, name.Errorf(problem.BadSQL, "the query gives no column %s%s", name.Name, problem.Suggest(name.Name, names))
		}
		columns = append(columns, fromQuery[i])
	}
	if len(columns) != len(names) {
		return nil, s.ColumnOrder[0].Errorf(problem.BadSQL, "a list of names must have each of the query's columns once: %s", catalog.Listed(names))
	}
	return columns, nil
}
