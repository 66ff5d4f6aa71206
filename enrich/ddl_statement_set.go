package enrich

import (
	"fmt"
	"slices"
	"strings"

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
		if first := firsts[name]; first != nil && !isValues(insert) {
			first.Also = append(first.Also, insert)
			continue
		}
		flat = append(flat, insert)
		if !isValues(insert) {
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

func (d *draft) planInsert(s *sql.Insert, target *relation) (*plan.Query, error) {
	sources := new(relation).sources(nil, d.scope().finding(d.input))
	query, err := plan.Insert(s.Query, target.filledColumns(s.Columns), target.schema, sources, d.engine.functionsIn(d.zone))
	if err != nil {
		return nil, err
	}
	return query, target.checkFilled(s.Columns, s.Query.Pos)
}

// united returns one INSERT for all that a statement set makes into a sink: their UNION ALL.
func (d *draft) united(s *sql.Insert, target *relation) (*sql.Insert, error) {
	if len(s.Also) == 0 {
		return s, nil
	}
	var branches []string
	columns := target.schema.Columns
	for _, part := range append([]*sql.Insert{s}, s.Also...) {
		// Planning each as it was written puts an error at its place in the script.
		if _, err := d.planInsert(part, target); err != nil {
			return nil, err
		}
		if target.link.traits.WritesColumns {
			named := target.namedColumns(part.Columns)
			if !slices.Equal(named, target.namedColumns(s.Columns)) {
				return nil, part.Table.Errorf(problem.Unsupported, "the INSERTs of a statement set into %s must name the same columns, "+
					"since it writes only those named; for another list, CREATE TABLE another LIKE %[1]s and insert into that", target.Name)
			}
			columns = nil
			for _, c := range named {
				columns = append(columns, target.schema.Columns[c])
			}
		}
		branches = append(branches, unionBranch(part.QuerySource, target.filledColumns(part.Columns), columns))
	}
	union := &sql.Insert{Table: s.Table, Columns: identifiers(row.Names(columns)), QuerySource: strings.Join(branches, "\nUNION ALL\n")}
	var err error
	if union.Query, err = sql.ParseQuery(union.QuerySource); err != nil {
		return nil, s.Errorf(problem.BadSQL, "%s", problem.From(err, problem.BadSQL).Detail)
	}
	union.Query.Pos = s.Pos
	return union, nil
}

// unionBranch spells an INSERT's query so that it gives the sink's columns, in their order and types.
func unionBranch(query string, names []sql.Ident, columns []row.Column) string {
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
	return fmt.Sprintf("SELECT %s FROM (%s) AS inserted (%s)", listed(items), query, quoteAll(filled))
}
