package catalog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// TableHead prints a CREATE TABLE, or another form that verb gives, up to its COMMENT and WITH.
func TableHead(verb, name string, lines []string) string {
	if len(lines) == 0 {
		return verb + " " + row.QuoteName(name)
	}
	return fmt.Sprintf("%s %s (\n  %s\n)", verb, row.QuoteName(name), strings.Join(lines, ",\n  "))
}

// TableLines declares a table's columns, watermark and key. Given the Declared schema, it leaves out what was inferred.
func (def *Definition) TableLines(schema *row.Schema, comments map[string]string) []string {
	lines := def.ColumnLines(schema, comments)
	if w := def.Watermark; w != nil {
		lines = append(lines, "WATERMARK FOR "+row.QuoteName(w.Column)+" AS "+w.Expr)
	}
	return append(lines, KeyLines(KeyNames(schema))...)
}

// ColumnLines declares a table's computed columns, and those of its stored columns that a schema has.
func (def *Definition) ColumnLines(schema *row.Schema, comments map[string]string) (lines []string) {
	names, columns := row.Names(schema.Columns), def.Columns
	if columns == nil { // no statement declared it, as with joinery_errors
		columns = StoredDefinitions(schema.Columns)
	}
	for _, column := range columns {
		line := row.QuoteName(column.Name)
		if column.Expr != "" {
			line += " AS " + column.Expr
		} else if i := slices.Index(names, column.Name); i >= 0 {
			line += " " + column.storedAs(schema.Columns[i].Type)
		} else {
			continue
		}
		lines = append(lines, line+CommentClause(comments[column.Name]))
	}
	return lines
}

func (c ColumnDefinition) storedAs(t row.Type) string {
	text := t.String()
	if t.NotNull {
		text += " NOT NULL"
	}
	if c.Metadata != "" {
		text += " METADATA FROM " + sql.Quote(c.Metadata)
	}
	if c.IsVirtual() {
		text += " VIRTUAL"
	}
	return text
}

// KeyLines declares a primary key in one line, or in none if it has no columns.
func KeyLines(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{"PRIMARY KEY (" + QuoteAll(names) + ") NOT ENFORCED"}
}

// CommentClause prints a COMMENT, or nothing for an empty one.
func CommentClause(comment string) string {
	if comment == "" {
		return ""
	}
	return " COMMENT " + sql.Quote(comment)
}

// DurationText spells a duration in the largest unit that keeps it exact.
func DurationText(d time.Duration) string {
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	i := slices.IndexFunc(units, func(unit time.Duration) bool { return d%unit == 0 })
	return fmt.Sprintf("%d %s", d/units[i], []string{"d", "h", "min", "s", "ms", "us", "ns"}[i])
}
