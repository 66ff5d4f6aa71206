package lookup

import (
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestMain(m *testing.M) { testservices.Main(m) }

func TestKeysAreSentInAFormThatTheIndexServes(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, `CREATE TABLE digit (d INT); INSERT INTO digit VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9),(10),(11),(12),(13),(14),(15);
			CREATE TABLE t (n BIGINT UNSIGNED, s VARCHAR(9) COLLATE latin1_swedish_ci, d DATETIME(3), other INT, KEY (n), KEY (s, n), KEY (d))
			SELECT id AS n, id AS s, TIMESTAMP'2024-01-31 08:00:00' + INTERVAL id SECOND AS d, 0 AS other
			FROM (SELECT a.d * 256 + b.d * 16 + c.d AS id FROM digit a, digit b, digit c) ids; ANALYZE TABLE t`)
		def := connector.Definition{Options: connector.NewOptions(map[string]string{
			"url": db.URL(), "username": db.Reader.Username, "password": db.Reader.Password, "table-name": "t",
		})}
		client, err := mysqlconn.Open(def, jdbc.ReadOptions(def.Options), "t")
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		schema, found, err := table.New(def, db.Name).Describe(t.Context(), client, func(*table.Description) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		values := []row.Value{row.Int(7), row.String("7"), row.Micros(1706688007_000000, 0)}
		for _, columns := range [][]int{{0}, {1}, {2}, {1, 0}} {
			var comparisons []comparison
			var sides []string
			var key []row.Value
			for _, c := range columns {
				one := compare(found.Columns[c], &schema.Columns[c], &row.Batch{}, 0)
				comparisons, sides, key = append(comparisons, one), append(sides, one.side), append(key, values[c])
			}
			tuple, _ := appendTuple(nil, comparisons, key)
			list := strings.Repeat(string(tuple)+",", 2) + string(tuple)
			var plan [][]string
			err := client.Use(t.Context(), func(conn *mysqlconn.Conn) (err error) {
				plan, err = conn.Query(t.Context(), "EXPLAIN FORMAT=TRADITIONAL SELECT * FROM t WHERE ("+strings.Join(sides, ", ")+") IN ("+list+")")
				return err
			})
			if err != nil || !slices.Contains(plan[0], "range") && !slices.Contains(plan[0], "ref") {
				t.Errorf("%v IN (%s) is planned as %v, %v", sides, tuple, plan, err)
			}
		}
	})
}
