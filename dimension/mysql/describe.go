package mysql

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// maxUnaskedRows is the largest table that is copied whole unless 'lookup.cache' says so.
const maxUnaskedRows = 5_000_000

func (t *table) Describe(ctx context.Context) (row.Schema, error) {
	conn, err := t.server.connect(ctx)
	if err != nil {
		return row.Schema{}, t.explain(ctx, err, problem.BadSQL)
	}
	defer func() { _ = conn.Close() }()
	schema, err := t.describe(ctx, conn)
	if err != nil {
		return row.Schema{}, t.explain(ctx, t.suggestTable(ctx, conn, err), problem.BadSQL)
	}
	return schema, nil
}

// layout is a table's definition, as the server gives it.
type layout struct {
	columns []sourceColumn
	key     []string
}

func (t *table) describe(ctx context.Context, conn *sql.Conn) (row.Schema, error) {
	shards, err := t.shards(ctx, conn)
	if err != nil {
		return row.Schema{}, err
	}
	sharded := shards[0] != t
	if sharded && t.byKey {
		return row.Schema{}, problem.New(problem.BadSQL, "'table-name' is a pattern, and shards can only be copied whole; "+
			"set 'lookup.cache' = 'FULL', or name one table")
	}
	found, err := shards[0].readLayout(ctx, conn)
	if err != nil {
		return row.Schema{}, err
	}
	stored, err := storageOf(ctx, conn, shards)
	if err != nil {
		return row.Schema{}, err
	}
	if stored.rows > maxUnaskedRows && !t.anySize {
		return row.Schema{}, t.tooLarge()
	}
	if sharded {
		found.key = t.shardedKey(found.key)
	}
	kept, err := shards[0].keptColumns(found, shards)
	if err == nil && !t.monitored {
		err = shards[0].checkExcludesSome(found, kept)
	}
	if err != nil {
		return row.Schema{}, err
	}
	schema, err := shards[0].schemaOf(ctx, conn, kept, found.key)
	if err == nil && sharded {
		err = checkShapes(ctx, conn, shards, &schema, problem.BadSQL)
	}
	if err == nil && t.polling != nil {
		_, err = t.polling.source(shards[0], found.columns, &schema, problem.BadSQL)
	}
	t.clustered = !sharded && stored.innoDB && isKeyedBy(&schema, found.key)
	return schema, err
}

func isKeyedBy(schema *row.Schema, names []string) bool {
	return schema.Keyed() && slices.EqualFunc(schema.Key, names,
		func(i int, name string) bool { return strings.EqualFold(schema.Columns[i].Name, name) })
}

func (t *table) readLayout(ctx context.Context, conn *sql.Conn) (found layout, err error) {
	if found.columns, err = t.sourceColumns(ctx, conn); err == nil && t.name != "" {
		found.key, err = t.primaryKey(ctx, conn)
	}
	return found, err
}

// schemaOf needs conn only for a collation that it meets for the first time.
func (t *table) schemaOf(ctx context.Context, conn *sql.Conn, kept []sourceColumn, key []string) (row.Schema, error) {
	kept, err := t.withMetadata(kept)
	if err != nil {
		return row.Schema{}, err
	}
	schema, sources, err := t.matchColumns(kept)
	if err != nil {
		return row.Schema{}, err
	}
	if !schema.Keyed() {
		schema.Key = keyAmong(sourceNames(sources), key)
	}
	for i, source := range sources {
		typ := &schema.Columns[i].Type
		// A zero date reads as NULL even in a key.
		if t.infers() && slices.Contains(schema.Key, i) && !source.isDate() {
			typ.NotNull = true
		}
		if name := source.collationFor(typ); name != "" {
			if typ.Collation, err = t.server.collations.get(ctx, conn, name); err != nil {
				return row.Schema{}, err
			}
		}
	}
	return schema, nil
}

// matchColumns returns the declared or else the inferred schema, and the source of each of its columns.
// found starts with the metadata columns.
func (t *table) matchColumns(found []sourceColumn) (row.Schema, []sourceColumn, error) {
	schema := row.Schema{Columns: slices.Clone(t.declared.Columns), Key: slices.Clone(t.declared.Key)}
	if t.infers() {
		for _, source := range found[len(schema.Columns):] {
			schema.Columns = append(schema.Columns, row.Column{Name: source.name, Type: source.inferType()})
		}
		return schema, found, nil
	}
	names, sources := sourceNames(found), make([]sourceColumn, len(schema.Columns))
	for i, column := range schema.Columns {
		at := row.Match(names, column.Name)
		if at < 0 {
			hint := problem.Suggest(column.Name, names).Or("; it has " + strings.Join(names, ", "))
			return schema, nil, problem.New(problem.BadSQL, "%s has no column %s%s", t.label, row.QuoteName(column.Name), hint)
		}
		sources[i] = found[at]
		if !sources[i].readableAs(column.Type) {
			return schema, nil, t.mismatch(problem.BadSQL, sources[i], column)
		}
	}
	return schema, sources, nil
}

func (t *table) mismatch(code problem.Code, source sourceColumn, column row.Column) error {
	return problem.New(code, "column %s of %s is %s, which cannot be read as %s; declare it as %s",
		row.QuoteName(column.Name), t.label, source.typeName, column.Type, source.inferType())
}

func sourceNames(columns []sourceColumn) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.name
	}
	return names
}

func (t *table) sourceColumns(ctx context.Context, conn *sql.Conn) ([]sourceColumn, error) {
	if t.name == "" {
		return t.queryColumns(ctx, conn)
	}
	// Unlike SELECT *, this lists invisible columns, and works with grants on only some.
	records, err := queryText(ctx, conn, "SHOW FULL COLUMNS FROM "+t.from)
	if err != nil {
		return nil, err
	}
	columns := make([]sourceColumn, len(records))
	for i, record := range records {
		columns[i] = tableColumn(record[0], record[1], record[2])
	}
	return columns, nil
}

func tableColumn(name, typ, collation string) sourceColumn {
	column := parseColumnType(typ)
	column.name, column.collation = name, collation
	return column
}

func resultTypes(ctx context.Context, conn *sql.Conn, query string) ([]*sql.ColumnType, error) {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return rows.ColumnTypes()
}

// queryColumns describes a query without running it.
func (t *table) queryColumns(ctx context.Context, conn *sql.Conn) ([]sourceColumn, error) {
	types, err := resultTypes(ctx, conn, "SELECT * FROM "+t.from+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	columns, asked := make([]sourceColumn, len(types)), make([]string, len(types))
	for i, typ := range types {
		precision, scale, _ := typ.DecimalSize()
		columns[i] = resultColumn(typ.Name(), typ.DatabaseTypeName(), precision, scale)
		asked[i] = "COLLATION(q." + row.QuoteName(typ.Name()) + ")"
	}
	// The outer join yields one row of NULLs that still have the columns' collations.
	records, err := queryText(ctx, conn, "SELECT "+strings.Join(asked, ", ")+
		" FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM "+t.from+" LIMIT 0) AS q ON FALSE")
	if err != nil {
		return nil, err
	}
	for i := range columns {
		switch column := &columns[i]; {
		case column.family == familyText && len(records) > 0:
			column.collation = records[0][i]
		case column.family == familyBit:
			if column.precision, err = t.bitWidth(ctx, conn, column.name); err != nil {
				return nil, err
			}
		}
	}
	return columns, nil
}

// bitWidth finds the n of a query's BIT(n). The driver hides it, but the precision of a product shows it.
func (t *table) bitWidth(ctx context.Context, conn *sql.Conn, name string) (int, error) {
	types, err := resultTypes(ctx, conn, "SELECT "+row.QuoteName(name)+" * 1.0 FROM "+t.from+" LIMIT 0")
	if err != nil {
		return 0, err
	}
	const literalDigits, mostDigits = 2, 65
	if precision, _, _ := types[0].DecimalSize(); precision < mostDigits {
		return int(precision) - literalDigits, nil
	}
	return 64, nil
}

func (t *table) primaryKey(ctx context.Context, conn *sql.Conn) (names []string, err error) {
	records, err := queryText(ctx, conn, "SHOW KEYS FROM "+t.from+" WHERE Key_name = 'PRIMARY'")
	if serverError(err).Number == errTableDenied {
		return nil, nil // the account may read only some columns
	}
	for _, record := range records {
		const columnName = 4
		names = append(names, record[columnName])
	}
	return names, err
}

// keyAmong returns where a key's columns are among those read, or nil unless all of them are.
func keyAmong(read, key []string) (indexes []int) {
	for _, name := range key {
		at := slices.Index(read, name)
		if at < 0 {
			return nil
		}
		indexes = append(indexes, at)
	}
	return indexes
}

// storage is what the server says of how some tables are kept.
type storage struct {
	rows   uint64 // an estimate
	innoDB bool   // so one snapshot holds for several statements
}

func storageOf(ctx context.Context, conn *sql.Conn, tables []*table) (storage, error) {
	all := storage{innoDB: true}
	for _, t := range tables {
		if t.name == "" {
			return storage{}, nil
		}
		records, err := queryText(ctx, conn,
			"SELECT TABLE_ROWS, ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", t.database, t.name)
		if err != nil || len(records) == 0 {
			return storage{}, err
		}
		rows, _ := strconv.ParseUint(records[0][0], 10, 64) // a view has none
		all = storage{all.rows + rows, all.innoDB && records[0][1] == "InnoDB"}
	}
	return all, nil
}

func isLarge(estimate string) bool {
	rows, _ := strconv.ParseUint(estimate, 10, 64)
	return rows > maxUnaskedRows
}

// tooLarge leaves out the estimate, which would change a monitor's report at every listing.
func (t *table) tooLarge() error {
	return problem.New(problem.BadSQL, "%s is estimated at over %d rows, and so is not copied unasked; "+
		"set 'lookup.cache' = 'FULL' to copy it all the same", t.label, maxUnaskedRows)
}

// suggestTable improves the error for a table that is not there. The server reports that as a denial
// to an account with grants on single tables.
func (t *table) suggestTable(ctx context.Context, conn *sql.Conn, cause error) error {
	if number := serverError(cause).Number; t.name == "" || number != errUnknownTable && number != errTableDenied {
		return cause
	}
	records, _ := queryText(ctx, conn, "SHOW TABLES FROM "+row.QuoteName(t.database))
	return problem.New(problem.BadSQL, "%s does not exist, or the account has no SELECT grant on it%s",
		t.label, problem.Suggest(t.name, slices.Concat(records...)))
}
