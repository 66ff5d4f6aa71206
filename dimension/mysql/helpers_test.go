package mysql

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestMain(m *testing.M) { testservices.Main(m) }

// pools stands for those of one engine.
var pools connector.Pools

type with = map[string]string

func define(t testing.TB, factory connector.Factory, db *testservices.Database, extra with, declared row.Schema) connector.Dimension {
	t.Helper()
	values := with{"url": db.URL(), "username": db.Reader.Username, "password": db.Reader.Password}
	maps.Copy(values, extra)
	options := connector.NewOptions(values)
	table, err := factory.Open(connector.Definition{Name: "t", Schema: declared, Options: options, Pools: &pools})
	if err == nil {
		_, err = options.Check()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Dimension.Close() })
	return table.Dimension
}

func open(t testing.TB, db *testservices.Database, extra with, columns ...row.Column) connector.Dimension {
	t.Helper()
	return define(t, Factory(nil), db, extra, row.Schema{Columns: columns})
}

func describe(t testing.TB, d connector.Dimension) *row.Schema {
	t.Helper()
	schema, err := d.Describe(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &schema
}

// scanRows returns the rows, sorted, each as its values in JSON with commas between.
func scanRows(t testing.TB, d connector.Dimension, schema *row.Schema) (rows []string, err error) {
	version, err := d.Scan(t.Context(), connector.Scan{Schema: schema}, func(batch *row.Batch) error {
		for i := range batch.Len() {
			var text []byte
			for c, v := range batch.Row(i) {
				text = codec.AppendJSON(append(text, ','), &schema.Columns[c].Type, v, codec.Style{})
			}
			rows = append(rows, string(text[1:]))
		}
		return nil
	})
	if version.Settle != nil {
		version.Settle(true)
	}
	slices.Sort(rows)
	return rows, err
}

func wantRows(t testing.TB, d connector.Dimension, schema *row.Schema, want ...string) {
	t.Helper()
	if got, err := scanRows(t, d, schema); err != nil || !slices.Equal(got, want) {
		t.Errorf("rows = %v, %v\nwant   %v", got, err, want)
	}
}

func wantProblem(t testing.TB, err error, code problem.Code, parts ...string) {
	t.Helper()
	p, ok := errors.AsType[*problem.Error](err)
	if !ok || p.Code != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(p.Detail, part) }) {
		t.Errorf("error = %#v, want %s with %q", err, code, parts)
	}
}

// fill creates the table big, with 16 to the power of digits rows.
func fill(t testing.TB, db *testservices.Database, digits int) {
	db.Exec(t, `CREATE TABLE digit (d INT); INSERT INTO digit VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9),(10),(11),(12),(13),(14),(15);
		CREATE TABLE big (id INT PRIMARY KEY, name VARBINARY(400), price DECIMAL(10,2), seen DATETIME(3))`)
	id, from := "0", "(SELECT 1) one"
	for _, alias := range strings.Split("abcde"[:digits], "") {
		id, from = "("+id+") * 16 + "+alias+".d", from+", digit "+alias
	}
	db.Exec(t, "INSERT INTO big SELECT "+id+", REPEAT('x', 70), 12.5, '2024-01-31 08:00:00' FROM "+from+" ORDER BY 1")
}

func queryText(ctx context.Context, conn *sql.Conn, query string) ([][]string, error) {
	_, records, err := mysqlconn.Query(ctx, conn, query)
	return records, err
}
