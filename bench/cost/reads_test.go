package cost

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/row"
)

const readsScript = `
	CREATE TABLE users (id INT PRIMARY KEY, country INT, serial INT);
	CREATE TABLE countries (country INT PRIMARY KEY);
	CREATE TABLE clicks (id INT, country INT, serial INT);
	CREATE VIEW totals AS SELECT id, COUNT(*) AS n FROM clicks GROUP BY id;
	CREATE VIEW latest AS SELECT id, serial FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY PROCTIME() DESC) AS r FROM clicks) WHERE r = 1;
	CREATE VIEW located AS SELECT id, country FROM users JOIN countries USING (country);
	CREATE INDEX ON users (serial);
	CREATE INDEX ON clicks (serial)`

// A target is a relation and the column that is asked for, whose values run from 0 up to the size.
type target struct {
	label  string
	kind   enrich.Kind
	name   string
	column string
	table  string // that its rows come from
}

var targets = []target{
	{"table", enrich.KindTable, "users", "id", "users"},
	{"GROUP_BY", enrich.KindView, "totals", "id", "clicks"},
	{"deduplication", enrich.KindView, "latest", "id", "clicks"},
	{"join", enrich.KindView, "located", "id", "users"},
	{"index_on_table", enrich.KindTable, "users", "serial", "users"},
	{"index_on_stream", enrich.KindTable, "clicks", "serial", "clicks"},
}

// A way reads a key, and returns how many rows it got.
type way func(e *engine, t target, key int) int

func (e *engine) filtered(t target, key int) (enrich.Reader, enrich.Filter) {
	reader, err := e.Reader(t.kind, t.name)
	e.must(err)
	columns := reader.Schema().Columns
	column := slices.Index(row.Names(columns), t.column)
	return reader, enrich.Filter{{Column: column, Type: &columns[column].Type, Values: []row.Value{row.Int(int64(key))}}}
}

func byPage(e *engine, t target, key int) int {
	reader, filter := e.filtered(t, key)
	page, err := reader.PageWhere(e.b.Context(), filter, "", 1000)
	e.must(err)
	return len(page.Rows)
}

func bySnapshot(e *engine, t target, key int) (rows int) {
	reader, filter := e.filtered(t, key)
	_, err := reader.SnapshotWhere(e.b.Context(), filter, func(part *changelog.Part) error {
		rows += len(part.Changes)
		return nil
	})
	e.must(err)
	return rows
}

func bySelect(e *engine, t target, key int) int {
	return len(e.sql(fmt.Sprintf("SELECT * FROM %s WHERE %s = %d", t.name, t.column, key))[0].Rows)
}

func byLimit(e *engine, t target, _ int) int {
	return len(e.sql("SELECT * FROM " + t.name + " LIMIT 10")[0].Rows)
}

// A readable is an engine with so many users and clicks.
type readable struct {
	*engine
	size int
	// written counts the rows that were added later, whose keys are never asked for.
	written int
}

func userEvent(id int) string {
	return fmt.Sprintf(`{"id": %d, "country": %d, "serial": %[1]d}`, id, id%200)
}

func newReadable(b *testing.B, size int, memory int64) *readable {
	r := &readable{engine: openWith(b, enrich.Config{Memory: memory}), size: size}
	r.sql(readsScript)
	r.fill("countries", 200, userEvent)
	r.fill("users", size, userEvent)
	r.fill("clicks", size, userEvent)
	return r
}

// awaitQuiet waits until checkpoints and compactions have ended, which would otherwise count as the cost of reads.
func awaitQuiet(b *testing.B) {
	for busy := true; busy; {
		before := cpuTime(b)
		time.Sleep(time.Second)
		busy = cpuTime(b)-before > 20*time.Millisecond
	}
	runtime.GC()
}

// micros returns the mean CPU of reading a random key. Each run of reads comes straight after a post to their table.
func (r *readable) micros(read way, t target) float64 {
	const runs, reads = 40, 50
	var total time.Duration
	for range runs {
		r.written++
		r.post(t.table, userEvent(r.size+r.written))
		before := cpuTime(r.b)
		for range reads {
			if read(r.engine, t, rand.IntN(r.size)) == 0 {
				r.b.Fatalf("a read of %s found no row", t.name)
			}
		}
		total += cpuTime(r.b) - before
	}
	return float64(total.Microseconds()) / (runs * reads)
}

// A place is where the state is, under so much memory.
type place struct {
	label  string
	memory int64
}

// places gives memory in proportion to the rows. On disk it leaves the state 32 bytes for each id, where it takes several hundred.
func places(size int64) []place { return []place{{"in_memory", 2000 * size}, {"on_disk", 64 * size}} }

// BenchmarkReads reads one key of a million rows, and compares that with a tenth of them.
func BenchmarkReads(b *testing.B) {
	const size = 1_000_000
	ways := []struct {
		label string
		read  way
	}{{"page", byPage}, {"snapshot", bySnapshot}, {"SELECT", bySelect}, {"LIMIT", byLimit}}
	for _, place := range places(size) {
		b.Run(place.label, func(b *testing.B) {
			small, large := newReadable(b, size/10, place.memory/10), newReadable(b, size, place.memory)
			awaitQuiet(b)
			for _, w := range ways {
				for _, t := range targets {
					b.Run(w.label+"/"+t.label, func(b *testing.B) {
						small.b, large.b = b, b
						for b.Loop() {
							tenth, whole := small.micros(w.read, t), large.micros(w.read, t)
							b.ReportMetric(whole, "µs-CPU")
							b.ReportMetric(whole/tenth, "×CPU")
						}
						b.ReportMetric(0, "ns/op")
					})
				}
			}
			small.b, large.b = b, b
		})
	}
}
