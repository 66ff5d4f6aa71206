package table

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// MaxUnaskedRows is the largest table that is copied whole unless 'lookup.cache' says so.
const MaxUnaskedRows = 5_000_000

// SystemVersioned is the TABLE_TYPE of a MariaDB table that keeps its past rows.
const SystemVersioned = "SYSTEM VERSIONED"

// Layout is a table's definition, as the server gives it.
type Layout struct {
	Columns sqltype.Columns
	Key     []string
}

// Description is what the server says of a Source. Its Layout is that of the first shard.
type Description struct {
	Layout
	Shards []*Source
	Rows   uint64 // an estimate
	InnoDB bool
}

// Describe completes the declared schema. accept may refuse the source first, by what the server says of it.
func (t *Source) Describe(ctx context.Context, client *mysqlconn.Client, accept func(*Description) error) (schema row.Schema, d Description, err error) {
	err = client.Use(ctx, func(conn *mysqlconn.Conn) (err error) {
		if d, err = t.inspect(ctx, conn); err != nil {
			return t.suggestTable(ctx, conn, err)
		}
		if err := accept(&d); err != nil {
			return err
		}
		schema, err = d.Shards[0].Schema(ctx, conn, d.Layout, d.Shards)
		if err == nil && d.Shards[0].isShard {
			err = CheckShapes(ctx, conn, d.Shards, &schema, problem.BadSQL)
		}
		return err
	})
	return schema, d, client.Explain(ctx, err, problem.BadSQL)
}

func (t *Source) inspect(ctx context.Context, conn *mysqlconn.Conn) (d Description, err error) {
	if d.Shards, err = t.Shards(ctx, conn); err != nil {
		return d, err
	}
	if d.Layout, err = d.Shards[0].ReadLayout(ctx, conn); err != nil {
		return d, err
	}
	d.Key = d.Shards[0].KeyAmongShards(d.Key)
	d.Rows, d.InnoDB, err = StorageOf(ctx, conn, d.Shards)
	return d, err
}

// TooLarge is the refusal to copy a table of over MaxUnaskedRows. It leaves out the estimate, which would change a
// monitor's report at every listing.
func (t *Source) TooLarge() error {
	return problem.New(problem.BadSQL, "%s is estimated at over %d rows, and so is not copied unasked; "+
		"set 'lookup.cache' = 'FULL' to copy it all the same", t.Label, MaxUnaskedRows)
}

// ReadLayout asks for the columns and the primary key.
func (t *Source) ReadLayout(ctx context.Context, conn *mysqlconn.Conn) (found Layout, err error) {
	if found.Columns, err = t.Columns(ctx, conn); err == nil && t.Name != "" {
		found.Key, err = t.PrimaryKey(ctx, conn)
	}
	return found, err
}

// Schema completes the declared schema from the layout that the shards have. It uses conn only for a collation that is new.
func (t *Source) Schema(ctx context.Context, conn *mysqlconn.Conn, found Layout, shards []*Source) (row.Schema, error) {
	kept, err := t.keptColumns(found, shards)
	if err == nil {
		err = t.checkExcludesSome(found, kept)
	}
	if err == nil {
		kept, err = t.withMetadata(kept)
	}
	if err != nil {
		return row.Schema{}, err
	}
	schema, sources, err := t.matchColumns(kept)
	if err != nil {
		return row.Schema{}, err
	}
	if !schema.Keyed() {
		schema.Key = KeyAmong(sources.Names(), found.Key)
	}
	for i, source := range sources {
		typ := &schema.Columns[i].Type
		// A zero date reads as NULL even in a key.
		if t.infers() && slices.Contains(schema.Key, i) && !source.IsDate() {
			typ.NotNull = true
		}
		if name := source.CollationFor(typ); name != "" {
			if typ.Collation, err = t.collation(ctx, conn, name); err != nil {
				return row.Schema{}, err
			}
		}
	}
	return schema, nil
}

// collation prefers one that the table has already, since learning it again would hold up every start.
func (t *Source) collation(ctx context.Context, conn *mysqlconn.Conn, name string) (*row.Collation, error) {
	for _, column := range t.stored.Columns {
		if known := column.Type.Collation; known != nil && known.Name == name && known.Refusal == "" {
			return known, nil
		}
	}
	return conn.Collation(ctx, name)
}

// matchColumns returns the declared or else the inferred schema, and the source of each of its columns.
// found starts with the metadata columns.
func (t *Source) matchColumns(found sqltype.Columns) (row.Schema, sqltype.Columns, error) {
	schema := row.Schema{Columns: slices.Clone(t.declared.Columns), Key: slices.Clone(t.declared.Key)}
	if t.infers() {
		for _, source := range found[len(schema.Columns):] {
			schema.Columns = append(schema.Columns, row.Column{Name: source.Name, Type: source.InferType()})
		}
		return schema, found, nil
	}
	names, sources := found.Names(), make(sqltype.Columns, len(schema.Columns))
	for i, column := range schema.Columns {
		at := row.Match(names, column.Name)
		if at < 0 {
			hint := problem.Suggest(column.Name, names).Or("; it has " + strings.Join(names, ", "))
			return schema, nil, problem.New(problem.BadSQL, "%s has no column %s%s", t.Label, row.QuoteName(column.Name), hint)
		}
		sources[i] = found[at]
		if !sources[i].ReadableAs(column.Type) {
			return schema, nil, sources[i].Mismatch(problem.BadSQL, t.Label, column)
		}
	}
	return schema, sources, nil
}

// Columns asks for the columns.
func (t *Source) Columns(ctx context.Context, conn *mysqlconn.Conn) (sqltype.Columns, error) {
	if t.Name == "" {
		return t.queryColumns(ctx, conn)
	}
	// Unlike SELECT *, this lists invisible columns, and works with grants on only some.
	records, err := conn.Query(ctx, "SHOW FULL COLUMNS FROM "+t.From)
	if err != nil {
		return nil, err
	}
	columns := make(sqltype.Columns, len(records))
	for i, record := range records {
		columns[i] = sqltype.Parse(record[0], record[1], record[2])
	}
	return columns, nil
}

// queryColumns describes a query without running it.
func (t *Source) queryColumns(ctx context.Context, conn *mysqlconn.Conn) (sqltype.Columns, error) {
	columns, err := conn.ResultColumns(ctx, "SELECT * FROM "+t.From+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	asked := make([]string, len(columns))
	for i, column := range columns {
		asked[i] = "COLLATION(q." + row.QuoteName(column.Name) + ")"
	}
	// The outer join yields one row of NULLs that still have the columns' collations.
	records, err := conn.Query(ctx, "SELECT "+strings.Join(asked, ", ")+
		" FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM "+t.From+" LIMIT 0) AS q ON FALSE")
	if err != nil {
		return nil, err
	}
	for i := range columns {
		switch column := &columns[i]; {
		case column.Family == sqltype.Text && len(records) > 0:
			column.Collation = records[0][i]
		case column.Family == sqltype.Bit:
			if column.Precision, err = t.bitWidth(ctx, conn, column.Name); err != nil {
				return nil, err
			}
		}
	}
	return columns, nil
}

// bitWidth finds the n of a query's BIT(n). The driver hides it, but the precision of a product shows it.
func (t *Source) bitWidth(ctx context.Context, conn *mysqlconn.Conn, name string) (int, error) {
	product, err := conn.ResultColumns(ctx, "SELECT "+row.QuoteName(name)+" * 1.0 FROM "+t.From+" LIMIT 0")
	if err != nil {
		return 0, err
	}
	const literalDigits, mostDigits = 2, 65
	if precision := product[0].Precision; precision < mostDigits {
		return precision - literalDigits, nil
	}
	return 64, nil
}

// PrimaryKey asks for the names of the primary key's columns.
func (t *Source) PrimaryKey(ctx context.Context, conn *mysqlconn.Conn) (names []string, err error) {
	records, err := conn.Query(ctx, "SHOW KEYS FROM "+t.From+" WHERE Key_name = 'PRIMARY'")
	if mysqlconn.Code(err) == mysqlconn.CodeTableDenied {
		return nil, nil // the account may read only some columns
	}
	for _, record := range records {
		const columnName = 4
		names = append(names, record[columnName])
	}
	return names, err
}

// KeyAmong returns where a key's columns are among those read, or nil unless all of them are.
func KeyAmong(read, key []string) (indexes []int) {
	for _, name := range key {
		at := slices.Index(read, name)
		if at < 0 {
			return nil
		}
		indexes = append(indexes, at)
	}
	return indexes
}

// Status is what information_schema says of a table. It is empty if the account cannot see the table.
type Status struct {
	Type, Engine string
	Rows         uint64 // an estimate
}

// ReadStatus asks for one table's.
func ReadStatus(ctx context.Context, conn *mysqlconn.Conn, database, name string) (Status, error) {
	records, err := conn.Query(ctx,
		"SELECT TABLE_TYPE, ENGINE, TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", database, name)
	if len(records) == 0 {
		return Status{}, err
	}
	rows, _ := strconv.ParseUint(records[0][2], 10, 64) // a view has none
	return Status{records[0][0], records[0][1], rows}, err
}

// StorageOf estimates the rows of some tables. If they are all of InnoDB, one snapshot holds for several statements.
func StorageOf(ctx context.Context, conn *mysqlconn.Conn, tables []*Source) (rows uint64, innoDB bool, err error) {
	innoDB = true
	for _, t := range tables {
		if t.Name == "" {
			return 0, false, nil
		}
		status, err := ReadStatus(ctx, conn, t.Database, t.Name)
		if err != nil || status.Type == "" {
			return 0, false, err
		}
		rows += status.Rows
		innoDB = innoDB && status.Engine == "InnoDB"
	}
	return rows, innoDB, nil
}

// suggestTable improves the error for a table that is not there. The server reports that as a denial
// to an account with grants on single tables.
func (t *Source) suggestTable(ctx context.Context, conn *mysqlconn.Conn, cause error) error {
	if number := mysqlconn.Code(cause); t.Name == "" || number != mysqlconn.CodeUnknownTable && number != mysqlconn.CodeTableDenied {
		return cause
	}
	records, _ := conn.Query(ctx, "SHOW TABLES FROM "+row.QuoteName(t.Database))
	return problem.New(problem.BadSQL, "%s does not exist, or the account has no SELECT grant on it%s",
		t.Label, problem.Suggest(t.Name, slices.Concat(records...)))
}

// ReadsText reports whether a column is text that comes from the source, and so may have a collation.
func (t *Source) ReadsText(column row.Column) bool {
	return column.Type.Kind.IsText() && t.metadata[column.Name] == ""
}

// CheckCollations returns a *connector.Recollated if the columns found have other collations than the schema's.
func (t *Source) CheckCollations(ctx context.Context, conn *mysqlconn.Conn, found sqltype.Columns, schema *row.Schema) (err error) {
	now := row.Schema{Columns: slices.Clone(schema.Columns), Key: schema.Key}
	var changes []string
	for i, column := range schema.Columns {
		source, ok := found.Find(column.Name)
		if !ok || !t.ReadsText(column) {
			continue
		}
		typ := &now.Columns[i].Type
		was, is := cmp.Or(typ.Collation, &row.Collation{}).Name, source.CollationFor(typ)
		if was == is {
			continue
		}
		typ.Collation = nil
		if is != "" {
			if typ.Collation, err = conn.Collation(ctx, is); err != nil {
				return err
			}
		}
		changes = append(changes, fmt.Sprintf("of %s from %s to %s", row.QuoteName(column.Name), cmp.Or(was, "binary"), cmp.Or(is, "binary")))
	}
	if changes == nil {
		return nil
	}
	return &connector.Recollated{Schema: now, Detail: t.Label + " has changed the collation " + strings.Join(changes, ", and ")}
}
