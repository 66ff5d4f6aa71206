package statement

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/deliver"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (s *Session) insert(stmt *sql.Insert, result *Result) error {
	target, err := s.insertTarget(stmt)
	if err != nil {
		return err
	}
	result.Statement, result.Name = "INSERT", target.Name
	if IsValues(stmt) {
		return s.insertValues(stmt, target)
	}
	if target.Kind != catalog.Sink {
		return stmt.Table.Errorf(problem.Unsupported, "INSERT INTO … SELECT needs a sink, and %s is an 'http' table; use CREATE VIEW to name a query", target.Name)
	}
	if drops, has := s.inserted[target.Name]; has && !slices.Contains(s.Draft.Dropped[drops:], target.Name) {
		return stmt.Table.Errorf(problem.Unsupported, "a sink takes one INSERT, and %s has one above; put both in one STATEMENT SET, or combine them with UNION ALL", target.Name)
	}
	if stmt, err = s.united(stmt, target); err != nil {
		return err
	}
	s.inserted[target.Name] = len(s.Draft.Dropped)
	result.kept = s.keepsQuery(target, s.newQuery(stmt.QuerySource, stmt.Columns))
	if result.kept {
		return nil
	}
	return s.defineInsert(stmt, target)
}

func (s *Session) defineInsert(stmt *sql.Insert, target *catalog.Relation) error {
	previous, sink := target, *target
	if published := s.Draft.Base.ByName[target.Name]; target.Query == nil && published != nil && slices.Contains(target.Channels(), published.ID) {
		previous = published
	}
	// Within one channel only the rows that differ are sent, which would miss a NULL in a column that is newly named.
	updates := previous.Query != nil && previous.ID == sink.ID && !previous.IsLogged()
	if updates && sink.Link.Traits.WritesColumns && !slices.Equal(previous.QueryColumns(), sink.NamedColumns(stmt.Columns)) {
		s.Draft.Reopen(&sink)
	}
	return s.DefineQuery(&sink, previous, stmt.Query, stmt.Columns, s.newQuery(stmt.QuerySource, stmt.Columns))
}

func (s *Session) insertTarget(stmt *sql.Insert) (*catalog.Relation, error) {
	target, err := s.find(stmt.Table)
	switch {
	case err != nil:
		return nil, err
	case target.Kind == catalog.View || target.Kind == catalog.Monitor:
		return nil, stmt.Table.Errorf(problem.BadSQL, "%s is a %s, and cannot be written to", target.Name, target.Kind)
	case target.Monitor != "":
		return nil, errMonitored(stmt.Table, target)
	case stmt.Overwrite && !target.Link.Traits.Rewrites:
		return nil, unsupported(stmt.Pos, "INSERT OVERWRITE on anything but a file")
	case target.Kind == catalog.Sink:
		return target, nil
	case target.Link.Sink != nil || target.Consumed:
		def := target.AsWritten()
		if infersColumns(&def) {
			def.Declared = catalog.Declaration(target.Schema)
		}
		change := tableChange{Relation: &catalog.Relation{Definition: def}, previous: target, result: &Result{}}
		return change.Relation, s.defineTable(change)
	}
	if err := target.CheckWritable(); err != nil {
		return nil, stmt.Table.Errorf(problem.BadSQL, "%s", err)
	}
	return target, nil
}

// valuesColumns names the columns that a VALUES with no list fills. It may leave out those that an ALTER adds below it.
func (s *Session) valuesColumns(stmt *sql.Insert, target *catalog.Relation) []string {
	all := target.StoredInDeclaredOrder()
	soFar, isAddedTo := s.columnsSoFar()[target.Name]
	if !isAddedTo || len(stmt.Query.Body.(*sql.Values).Rows[0]) == len(all) {
		return all
	}
	return slices.DeleteFunc(all, func(name string) bool { return !slices.Contains(soFar, name) })
}

func (s *Session) insertValues(stmt *sql.Insert, target *catalog.Relation) error {
	names := stmt.Columns
	if len(names) == 0 {
		names = catalog.Identifiers(s.valuesColumns(stmt, target))
	}
	noTables := func(name sql.ObjectName) (*plan.Source, error) {
		return nil, name.Errorf(problem.Unsupported, "INSERT … VALUES cannot read a table such as %s; write INSERT … SELECT", name)
	}
	query, err := plan.Insert(stmt.Query, names, target.Stored, noTables, s.Executor.FunctionsIn(s.zone))
	if err == nil {
		err = target.CheckFilled(names, stmt.Query.Pos)
	}
	if err == nil && target.Kind == catalog.Sink {
		err = deliver.CheckColumnLists(s.db, target)
	}
	if err != nil {
		return err
	}
	count := "1 row"
	if n := len(stmt.Query.Body.(*sql.Values).Rows); n > 1 {
		count = fmt.Sprint(n, " rows")
	}
	s.written = append(s.written, build.Effect{Kind: target.Kind.Class(), Name: target.Name, Change: "is written to, with the " + count + " of a VALUES"})
	var rows read.Collector
	rows.Batch.Reset(len(target.Stored.Columns))
	addRow := func(values []row.Value, copies int64) {
		for range copies {
			rows.Add(values, 1)
		}
	}
	// Even a check works the rows out, since that reads nothing and they may be at fault.
	isDry := s.Draft.Dry
	s.Draft.Dry = false
	err = s.Draft.Evaluate(&catalog.Relation{Query: query}, s.selectTimeout(), commit.EachRow(addRow), func() bool { return false })
	s.Draft.Dry = isDry
	if err != nil {
		return err
	}
	named := target.NamedColumns(names)
	for i := range rows.Batch.Len() {
		for _, c := range named {
			if column := target.Stored.Columns[c]; column.Type.NotNull && rows.Batch.Row(i)[c].IsNull() {
				return problem.New(problem.QueryFailed, "row %d has a NULL in the NOT NULL column %s", i+1, column.Name)
			}
		}
	}
	s.Draft.Insert(target, &rows.Batch, named)
	return nil
}
