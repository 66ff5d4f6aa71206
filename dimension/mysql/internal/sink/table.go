package sink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/row"
)

// A column is what the server says of one.
type column struct {
	name string
	// declaration is its whole type, as in decimal(10,2) unsigned. kind is the first word, and size and scale the numbers.
	declaration, kind   string
	size, scale         int
	nullable, generated bool
}

func (c *column) isText() bool {
	return strings.HasSuffix(c.kind, "char") || strings.HasSuffix(c.kind, "text")
}

func (c *column) isBinary() bool {
	return strings.HasSuffix(c.kind, "binary") || strings.HasSuffix(c.kind, "blob")
}

func (c *column) isInteger() bool {
	return slices.Contains([]string{"tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit"}, c.kind)
}

// A uniqueIndex is a primary or unique key.
type uniqueIndex struct {
	// columns has an empty name for a part that is an expression.
	columns []string
	// partial says that it has an expression, or only a prefix of a column.
	partial bool
}

// A definition is the part of a table's that decides how it is written.
type definition struct {
	columns []column
	unique  []uniqueIndex
}

func (d *definition) column(name string) *column {
	i := slices.IndexFunc(d.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
	if i < 0 {
		return nil
	}
	return &d.columns[i]
}

// describe reads the table's columns and, if asked, its unique indexes. It needs no SELECT grant.
func describe(ctx context.Context, conn *sql.Conn, target *Target, withIndexes bool) (*definition, error) {
	fields, err := show(ctx, conn, "SHOW COLUMNS FROM "+target.table())
	if isDenied(err) { // as it is to an account whose only grant is INSERT on the whole database
		if listed, _ := listColumns(ctx, conn, target); len(listed) > 0 {
			fields, err = listed, nil
		}
	}
	if err != nil {
		return nil, err
	}
	d := &definition{}
	for _, field := range fields {
		c := column{name: field["Field"], declaration: field["Type"], nullable: field["Null"] == "YES"}
		c.generated = strings.Contains(field["Extra"], "VIRTUAL GENERATED") || strings.Contains(field["Extra"], "STORED GENERATED")
		kind, numbers, _ := strings.Cut(c.declaration, "(")
		c.kind, _, _ = strings.Cut(kind, " ")
		_, _ = fmt.Sscanf(numbers, "%d,%d", &c.size, &c.scale) // most types lack one or both
		d.columns = append(d.columns, c)
	}
	if !withIndexes {
		return d, nil
	}
	parts, err := show(ctx, conn, "SHOW INDEX FROM "+target.table())
	if err != nil {
		return nil, err
	}
	places := map[string]int{}
	for _, part := range parts {
		if part["Non_unique"] != "0" {
			continue
		}
		if versions, err := d.isRowEnd(ctx, conn, target, part["Column_name"]); err != nil {
			return nil, err
		} else if versions {
			continue
		}
		if _, known := places[part["Key_name"]]; !known {
			places[part["Key_name"]] = len(d.unique)
			d.unique = append(d.unique, uniqueIndex{})
		}
		index := &d.unique[places[part["Key_name"]]]
		index.columns = append(index.columns, part["Column_name"])
		index.partial = index.partial || part["Column_name"] == "" || part["Sub_part"] != ""
	}
	return d, nil
}

func listColumns(ctx context.Context, conn *sql.Conn, target *Target) ([]map[string]string, error) {
	return show(ctx, conn, "SELECT column_name AS Field, column_type AS Type, is_nullable AS `Null`, extra AS Extra, "+
		"generation_expression AS Expression FROM information_schema.columns WHERE table_schema = ? AND table_name = ?",
		target.Database, target.Name)
}

// isRowEnd reports whether a column is the one that MariaDB adds to each unique index of a system-versioned table.
// It is the same in all current rows.
func (d *definition) isRowEnd(ctx context.Context, conn *sql.Conn, target *Target, name string) (bool, error) {
	if c := d.column(name); c == nil || !c.generated {
		return c == nil && name == "row_end", nil
	}
	fields, err := listColumns(ctx, conn, target)
	return slices.ContainsFunc(fields, func(f map[string]string) bool { return f["Field"] == name && f["Expression"] == "ROW END" }), err
}

// engineWithoutRollback names the table's storage engine if that has no transactions, as MyISAM has none.
func engineWithoutRollback(ctx context.Context, conn *sql.Conn, target *Target) (engine string, err error) {
	err = conn.QueryRowContext(ctx, "SELECT e.engine FROM information_schema.tables t JOIN information_schema.engines e USING (engine) "+
		"WHERE table_schema = ? AND table_name = ? AND transactions = 'NO'", target.Database, target.Name).Scan(&engine)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return engine, err
}

func (t *Target) table() string { return row.QuoteName(t.Database) + "." + row.QuoteName(t.Name) }

// show runs a query with a small result, and returns each row by the names of its columns.
func show(ctx context.Context, conn *sql.Conn, statement string, args ...any) (result []map[string]string, err error) {
	names, records, err := mysqlconn.Query(ctx, conn, statement, args...)
	for _, cells := range records {
		record := map[string]string{}
		for i, name := range names {
			record[name] = cells[i]
		}
		result = append(result, record)
	}
	return result, err
}

// viewSource finds the tables in a view's definition, which the server rewrites with full names and with JOIN for commas.
var viewSource = regexp.MustCompile("(?:from|join) \\(*`((?:[^`]|``)+)`\\.`((?:[^`]|``)+)`")

// tablesBehind returns the tables that a view reads, or else the target itself. It returns none if the account may not see them all.
func tablesBehind(ctx context.Context, conn *sql.Conn, target *Target, inView bool) ([]*Target, error) {
	found, err := show(ctx, conn, "SELECT table_type AS Type, (SELECT MAX(view_definition) FROM information_schema.views "+
		"WHERE table_schema = ? AND table_name = ?) AS Definition FROM information_schema.tables WHERE table_schema = ? AND table_name = ?",
		target.Database, target.Name, target.Database, target.Name)
	switch {
	case err != nil || len(found) == 0 && inView:
		return nil, err
	case len(found) == 0 || found[0]["Type"] != "VIEW":
		return []*Target{target}, nil
	}
	var tables []*Target
	for _, names := range viewSource.FindAllStringSubmatch(found[0]["Definition"], -1) {
		source := &Target{Database: strings.ReplaceAll(names[1], "``", "`"), Name: strings.ReplaceAll(names[2], "``", "`")}
		behind, err := tablesBehind(ctx, conn, source, true)
		if len(behind) == 0 {
			return nil, err
		}
		tables = append(tables, behind...)
	}
	return tables, nil
}
