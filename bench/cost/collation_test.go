package cost

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"
	"unicode"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/row"
)

// accounts is a dimension of so many rows, whose two text columns are unique.
type accounts struct {
	schema    row.Schema
	size      int
	collation *row.Collation
}

func (a *accounts) Schedule() connector.Schedule { return connector.Schedule{} }
func (a *accounts) Close() error                 { return nil }

func (a *accounts) Describe(context.Context) (row.Schema, error) {
	schema := a.schema
	schema.Columns = slices.Clone(schema.Columns)
	for i := range schema.Columns {
		schema.Columns[i].Type.Collation = a.collation
	}
	return schema, nil
}

func (a *accounts) Scan(_ context.Context, _ connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	for first := 0; first < a.size; first += 1000 {
		batch := row.Batch{Width: 2}
		for i := first; i < first+1000; i++ {
			batch.Append([]row.Value{row.String(fmt.Sprintf("user%d@example.com", i)), row.String(fmt.Sprintf("team%d", i))}, 1)
		}
		if err := emit(&batch); err != nil {
			return connector.Version{}, err
		}
	}
	return connector.Version{AsOf: time.Now()}, nil
}

// caseless has two bytes of weight for each character, as utf8mb4_general_ci does.
func caseless(b *testing.B) *row.Collation {
	collation, err := row.NewCollation("caseless", true, []row.CollationLevel{{Weight: func(dst []byte, r rune) ([]byte, bool) {
		r = unicode.ToUpper(r)
		return append(dst, byte(r>>8), byte(r)), r <= 0xFFFF
	}}})
	if err != nil {
		b.Fatal(err)
	}
	return collation
}

// loadAccounts returns an engine that has loaded them, and the CPU that this took.
func loadAccounts(b *testing.B, size int, memory int64, collation *row.Collation) (*engine, time.Duration) {
	factory := connector.Factory{
		Declare: func(connector.Definition) connector.Traits { return connector.Traits{Dimension: true} },
		Open: func(def connector.Definition) (connector.Table, error) {
			return connector.Table{Dimension: &accounts{def.Schema, size, collation}}, nil
		},
	}
	e := openWith(b, enrich.Config{Memory: memory, Connectors: map[string]connector.Factory{"accounts": factory}})
	before := cpuTime(b)
	e.sql("CREATE TABLE accounts (email STRING PRIMARY KEY, team STRING) WITH ('connector' = 'accounts')")
	return e, cpuTime(b) - before
}

// selectMicros returns the mean CPU of a SELECT by a random key.
func (e *engine) selectMicros(query string, size, wantRows int) float64 {
	const reads = 2000
	runtime.GC() // one collection of so much state would outweigh all the reads
	before := cpuTime(e.b)
	for range reads {
		if rows := e.sql(fmt.Sprintf(query, rand.IntN(size)))[0].Rows; len(rows) != wantRows {
			e.b.Fatalf("%s gives %d rows", query, len(rows))
		}
	}
	return float64((cpuTime(e.b) - before).Microseconds()) / reads
}

// BenchmarkCollatedKey reads one key of a million rows under a collation, and compares that with a tenth of them.
// It also compares loading the table with loading one whose key is exact, and so needs no index.
func BenchmarkCollatedKey(b *testing.B) {
	const size = 1_000_000
	for _, place := range places(size) {
		b.Run(place.label, func(b *testing.B) {
			for b.Loop() {
				exact, exactLoad := loadAccounts(b, size, place.memory, nil)
				exact.must(exact.Close())
				large, load := loadAccounts(b, size, place.memory, caseless(b))
				b.ReportMetric(float64(load)/float64(exactLoad), "×load-CPU")
				small, _ := loadAccounts(b, size/10, place.memory/10, caseless(b))
				for _, e := range []*engine{small, large} {
					e.sql("CREATE VIEW teams AS SELECT team, COUNT(*) AS n FROM accounts GROUP BY team")
				}
				awaitQuiet(b)
				for _, read := range []struct {
					label, query string
					rows         int
				}{
					{"table", "SELECT * FROM accounts WHERE email = 'User%d@Example.com'", 1},
					{"miss", "SELECT * FROM accounts WHERE email = 'User%d@Example.org'", 0},
					{"GROUP_BY", "SELECT * FROM teams WHERE team = 'TEAM%d'", 1},
				} {
					tenth, whole := small.selectMicros(read.query, size/10, read.rows), large.selectMicros(read.query, size, read.rows)
					b.ReportMetric(whole, read.label+"-µs-CPU")
					b.ReportMetric(whole/tenth, read.label+"-×CPU")
				}
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
