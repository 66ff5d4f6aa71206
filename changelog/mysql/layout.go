package mysql

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A layout is how rows of one schema are written to one table.
type layout struct {
	schema *row.Schema
	// single says which columns the server keeps as FLOAT.
	single        []bool
	maxPacket     int
	write, remove template
}

// A template is a statement around a list of tuples, each with the given columns of a row.
type template struct {
	head, tail string
	columns    []int
}

// describe checks that the table can take the schema's rows. It needs no SELECT grant.
func describe(ctx context.Context, db *sql.DB, table string, schema *row.Schema) (*layout, error) {
	l := &layout{schema: schema}
	if err := db.QueryRowContext(ctx, "SELECT @@max_allowed_packet").Scan(&l.maxPacket); err != nil {
		return nil, err
	}
	columns, err := show(ctx, db, "SHOW COLUMNS FROM "+table)
	if err != nil {
		return nil, err
	}
	for _, column := range schema.Columns {
		i := slices.IndexFunc(columns, func(c map[string]string) bool { return strings.EqualFold(c["Field"], column.Name) })
		if i < 0 {
			return nil, problem.New(problem.SourceFailed, "MySQL table %s has no column %s that the account may write", table, row.QuoteName(column.Name))
		}
		l.single = append(l.single, strings.HasPrefix(columns[i]["Type"], "float"))
	}
	if l.compose(table); schema.Keyed() {
		if err := checkUnique(ctx, db, table, schema); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// checkUnique refuses a table in which an upsert would always add a row.
func checkUnique(ctx context.Context, db *sql.DB, table string, schema *row.Schema) error {
	parts, err := show(ctx, db, "SHOW INDEX FROM "+table)
	if err != nil {
		return err
	}
	unusable := map[string]bool{}
	for _, part := range parts {
		written := slices.ContainsFunc(schema.Columns, func(c row.Column) bool { return strings.EqualFold(c.Name, part["Column_name"]) })
		unusable[part["Key_name"]] = unusable[part["Key_name"]] || part["Non_unique"] != "0" || !written
	}
	for _, bad := range unusable {
		if !bad {
			return nil
		}
	}
	return problem.New(problem.SourceFailed, "MySQL table %s has no primary or unique key to upsert by; add one on (%s)", table, quoted(schema, schema.Key))
}

func (l *layout) compose(table string) {
	all, updates := make([]int, len(l.schema.Columns)), make([]string, len(l.schema.Columns))
	for i, column := range l.schema.Columns {
		name := row.QuoteName(column.Name)
		all[i], updates[i] = i, name+" = VALUES("+name+")"
	}
	l.write = template{head: "INSERT INTO " + table + " (" + quoted(l.schema, all) + ") VALUES ", columns: all}
	if key := l.schema.Key; l.schema.Keyed() {
		l.write.tail = " ON DUPLICATE KEY UPDATE " + strings.Join(updates, ", ")
		l.remove = template{head: "DELETE FROM " + table + " WHERE (" + quoted(l.schema, key) + ") IN (", tail: ")", columns: key}
	}
}

func quoted(schema *row.Schema, columns []int) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = row.QuoteName(schema.Columns[c].Name)
	}
	return strings.Join(names, ", ")
}

// show runs a SHOW statement, and returns each row by the names of its columns.
func show(ctx context.Context, db *sql.DB, statement string) (result []map[string]string, err error) {
	rows, err := db.QueryContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells := make([]any, len(names))
	for i := range cells {
		cells[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		record := map[string]string{}
		for i, name := range names {
			record[name] = cells[i].(*sql.NullString).String
		}
		result = append(result, record)
	}
	return result, rows.Err()
}
