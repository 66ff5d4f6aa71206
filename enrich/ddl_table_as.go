package enrich

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// createTableAs defines a sink with the columns of a query, and inserts that query into it.
func (d *draft) createTableAs(s *sql.CreateTable, c tableChange) error {
	if s.MustExist && c.previous == nil {
		return s.Name.Errorf(problem.BadSQL, "there is no table named %s to replace; use CREATE OR REPLACE TABLE", s.Name)
	}
	if cmp.Or(c.Options.get("connector"), httpConnector) == httpConnector {
		return s.Name.Errorf(problem.BadSQL, "CREATE TABLE … AS needs the 'connector' of a sink; use CREATE VIEW to name a query")
	}
	query, err := plan.View(s.Query, nil, new(relation).sources(nil, d.scope().finding(d.input)), d.engine.functionsIn(d.zone))
	if err != nil {
		return err
	}
	selected := declaration(query.Schema).Columns
	columns, err := columnsOfQuery(s, selected)
	if err == nil {
		err = c.addColumns(columns)
	}
	if err != nil {
		return err
	}
	insert := &sql.Insert{Text: sql.Text{Pos: s.Pos}, Table: s.Name, Columns: identifiers(row.Names(selected)), Query: s.Query, QuerySource: s.QuerySource}
	c.insertFollows = true
	if err := d.defineCreated(s, c); err != nil {
		return err
	}
	if c.Kind != KindSink {
		return s.Name.Errorf(problem.BadSQL, "CREATE TABLE … AS needs a sink, and this '%s' table cannot be written to", c.link.connector)
	}
	delete(d.inserted, c.Name)
	return d.insert(insert, &Result{})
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
		} else if fromQuery[i] = written; written.Expr != nil {
			return nil, written.Errorf(problem.BadSQL, "the query gives the column %s, so it cannot be computed too", written.Name)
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
		return nil, s.ColumnOrder[0].Errorf(problem.BadSQL, "a list of names must have each of the query's columns once: %s", listed(names))
	}
	return columns, nil
}
