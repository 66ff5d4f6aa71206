package table

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// maxShards bounds the tables that one 'table-name' may match.
const maxShards = 4096

const (
	tableNameKey    = "table_name"
	databaseNameKey = "database_name"
)

// MetadataKeys is what METADATA FROM may name.
var MetadataKeys = []string{tableNameKey, databaseNameKey}

// namePattern takes part of a name as it was written, and returns nil unless that reads as a pattern.
func namePattern(text string) *regexp.Regexp {
	if Unquote(text) != text || !strings.ContainsAny(text, `*+?|[({\`) {
		return nil
	}
	pattern, _ := wholeNamePattern(text) // what does not compile is just an odd name
	return pattern
}

// MayBeSharded reports whether the name reads as a pattern.
func (t *Source) MayBeSharded() bool { return t.databases != nil || t.tables != nil }

// IsShard reports whether t is one of the tables that a pattern has matched.
func (t *Source) IsShard() bool { return t.isShard }

// PatternMatches reports whether the table's name is a pattern that matches name.
func (t *Source) PatternMatches(name string) bool {
	return t.tables != nil && t.tables.MatchString(name)
}

// SpansDatabases reports whether the database's name reads as a pattern.
func (t *Source) SpansDatabases() bool { return t.databases != nil }

// Matches reports whether a table is one that t's name or pattern covers.
func (t *Source) Matches(database, name string) bool {
	return (database == t.Database || t.SpansDatabases() && t.databases.MatchString(database)) &&
		(name == t.Name || t.PatternMatches(name))
}

// Shards lists the tables to read, of which there is at least one. It gives t itself unless its name is a
// pattern, which it is not if a table has exactly that name.
func (t *Source) Shards(ctx context.Context, conn *mysqlconn.Conn) ([]*Source, error) {
	if !t.MayBeSharded() {
		return []*Source{t}, nil
	}
	where, args := "TABLE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')", []any(nil)
	if !t.SpansDatabases() {
		where, args = "TABLE_SCHEMA = ?", []any{t.Database}
	}
	records, err := conn.Query(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM information_schema.TABLES WHERE "+where, args...)
	if err != nil {
		return nil, err
	}
	var shards []*Source
	for _, record := range records {
		database, name, isView := record[0], record[1], strings.Contains(record[2], "VIEW")
		if database == t.Database && name == t.Name {
			return []*Source{t}, nil
		}
		if !isView && name != CommitTable && t.Matches(database, name) {
			shard := *t
			shard.isShard = true
			shard.locate(database, name)
			shards = append(shards, &shard)
		}
	}
	switch {
	case len(shards) == 0:
		return nil, problem.New(problem.BadSQL, "%s does not exist, and as a pattern it matches no table that the account may read; "+
			"check 'table-name' and the grants", t.Label)
	case len(shards) > maxShards:
		return nil, problem.New(problem.BadSQL, "'table-name' matches %d tables, and the most is %d; narrow the pattern", len(shards), maxShards)
	}
	slices.SortFunc(shards, func(a, b *Source) int { return cmp.Compare(a.From, b.From) })
	return shards, nil
}

// KeyAmongShards extends a shard's primary key to one that is unique among shards, or returns nil if
// the columns for that are not declared. Any other table's key stays as it is.
func (t *Source) KeyAmongShards(primary []string) (key []string) {
	if !t.isShard {
		return primary
	}
	needed := []string{tableNameKey}
	if t.SpansDatabases() {
		needed = []string{databaseNameKey, tableNameKey}
	}
	for _, part := range needed {
		at := slices.IndexFunc(t.declared.Columns, func(c row.Column) bool { return t.metadata[c.Name] == part })
		if at < 0 || primary == nil {
			return nil
		}
		key = append(key, t.declared.Columns[at].Name)
	}
	return append(key, primary...)
}

// CheckShapes makes sure that the shards agree on their primary key and on every column that is read.
func CheckShapes(ctx context.Context, conn *mysqlconn.Conn, shards []*Source, schema *row.Schema, code problem.Code) error {
	var first []string
	for _, shard := range shards {
		found, err := shard.ReadLayout(ctx, conn)
		if err != nil {
			return err
		}
		shape := shard.shape(found, schema)
		if first == nil {
			first = shape
		}
		for i := range shape {
			if !strings.EqualFold(shape[i], first[i]) {
				return problem.New(code, "%s has %s, but %s has %s; give the shards one shape, or narrow 'table-name'",
					shard.Label, shape[i], shards[0].From, first[i])
			}
		}
	}
	return nil
}

// shape describes each column that is read, and then the key.
func (t *Source) shape(found Layout, schema *row.Schema) (parts []string) {
	for _, column := range schema.Columns {
		if t.metadata[column.Name] != "" {
			continue
		}
		part := "no column " + row.QuoteName(column.Name)
		if source, ok := found.Columns.Find(column.Name); ok {
			part = strings.TrimSpace(fmt.Sprintf("%s as %s %s", row.QuoteName(column.Name), source.InferType(), source.Collation))
		}
		parts = append(parts, part)
	}
	if found.Key == nil {
		return append(parts, "no primary key")
	}
	return append(parts, "the primary key ("+strings.Join(found.Key, ", ")+")")
}

// withMetadata puts the declared metadata columns before those of the source.
func (t *Source) withMetadata(found sqltype.Columns) (sqltype.Columns, error) {
	var columns sqltype.Columns
	for _, column := range t.declared.Columns {
		if t.metadata[column.Name] != "" {
			columns = append(columns, sqltype.Column{Name: column.Name, TypeName: "VARCHAR", Family: sqltype.Text})
		}
	}
	added := columns.Names()
	for _, column := range found {
		if row.Match(added, column.Name) < 0 {
			columns = append(columns, column)
		} else if t.infers() {
			return nil, problem.New(problem.BadSQL, "%s has a column %s of its own; give the METADATA column another name",
				t.Label, row.QuoteName(column.Name))
		}
	}
	return columns, nil
}

// Metadata returns the value of a METADATA column, and false for any other.
func (t *Source) Metadata(column string) (string, bool) {
	if t.metadata[column] == databaseNameKey {
		return t.Database, true
	}
	return t.Name, t.metadata[column] == tableNameKey
}

// Expression returns the SQL for one of the schema's columns.
func (t *Source) Expression(column string) string {
	if value, ok := t.Metadata(column); ok {
		return fmt.Sprintf("_utf8mb4 X'%x'", value)
	}
	return row.QuoteName(column)
}
