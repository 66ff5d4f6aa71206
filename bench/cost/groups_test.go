package cost

import (
	"fmt"
	"strings"
	"testing"

	"github.com/joinery/joinery/enrich"
)

const keyedValues, streamedValues = "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE t (id INT, v INT)"

func valueEvent(id, v int) string { return fmt.Sprintf(`{"id": %d, "v": %d}`, id, v) }

// scatter gives each number below size for one i below size, in no order.
func scatter(i, size int) int { return i * 7919 % size }

// A groupChange is the ith change to a table whose row id has the value 10 id.
type groupChange func(e *engine, size, i int)

func insertAnywhere(e *engine, size, i int) { e.post("t", valueEvent(size+i, 10*scatter(i, size)+1)) }
func insertLast(e *engine, size, i int)     { e.post("t", valueEvent(size+i, 10*(size+i))) }

func movePastThree(e *engine, size, i int) {
	e.post("t", valueEvent(scatter(i, size), 10*scatter(i, size)+35))
}

func deleteLeast(e *engine, _, i int) {
	e.must(e.tryPost(enrich.Post{Table: "t", Delete: true}, valueEvent(i, 0)))
}

func deleteAnywhere(e *engine, size, i int) { deleteLeast(e, size, scatter(i, size)) }

// BenchmarkLargeGroup makes one change to a group or partition of a million rows.
func BenchmarkLargeGroup(b *testing.B) {
	for _, c := range []struct {
		name, table, calls string
		change             groupChange
	}{
		{"MIN/delete-least", keyedValues, "MIN(v)", deleteLeast},
		{"PERCENTILE/append", streamedValues, "PERCENTILE(v, 0.99)", insertAnywhere},
		{"PERCENTILE/update", keyedValues, "PERCENTILE(v, 0.99)", movePastThree},
		{"LAST_VALUE/insert", keyedValues, "LAST_VALUE(v)", insertAnywhere},
		{"LAST_VALUE/delete", keyedValues, "LAST_VALUE(v)", deleteAnywhere},
		{"ROW_NUMBER/append", streamedValues, "id, ROW_NUMBER() OVER (ORDER BY v)", insertLast},
		{"ROW_NUMBER/update", keyedValues, "id, ROW_NUMBER() OVER (ORDER BY v)", movePastThree},
		{"DENSE_RANK/update", keyedValues, "id, DENSE_RANK() OVER (ORDER BY v)", movePastThree},
	} {
		b.Run(c.name, func(b *testing.B) {
			tenfold(b, 1_000_000, 2000, func(e *engine, size int) func(int) {
				e.sql(c.table + "; CREATE VIEW v AS SELECT " + c.calls + " FROM t")
				e.fill("t", size, func(i int) string { return valueEvent(i, 10*i) })
				return func(i int) { c.change(e, size, i) }
			})
		})
	}
}

// postOf returns a post of so many events.
func postOf(count int, event func(i int) string) string {
	var body strings.Builder
	for i := range count {
		body.WriteString(event(i) + "\n")
	}
	return body.String()
}

// BenchmarkNumberingInBulk adds 10,000 rows to the end of a partition of a million.
func BenchmarkNumberingInBulk(b *testing.B) {
	tenfold(b, 1_000_000, 10, func(e *engine, size int) func(int) {
		e.sql(streamedValues + "; CREATE VIEW v AS SELECT id, ROW_NUMBER() OVER (ORDER BY v) FROM t")
		e.fill("t", size, func(i int) string { return valueEvent(i, i) })
		return func(post int) {
			e.post("t", postOf(10_000, func(i int) string { return valueEvent(i, size+10_000*post+scatter(i, 10_000)) }))
		}
	})
}

// BenchmarkOpenWindow posts to a window that has 200,000 events. Its watermark has no delay, and every other event is behind that.
func BenchmarkOpenWindow(b *testing.B) {
	event := func(i int) string { return valueEvent(scatter(i, 1_000_000), 5000+i-i%2*3000) }
	for _, window := range []string{"TUMBLE", "SESSION"} {
		for _, events := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%s/%d-a-post", window, events), func(b *testing.B) {
				tenfold(b, 200_000, max(2000/events, 20), func(e *engine, size int) func(int) {
					e.sql(`CREATE TABLE t (id INT, v INT, ts AS TO_TIMESTAMP_LTZ(v, 3), WATERMARK FOR ts AS ts);
						CREATE VIEW v AS SELECT PERCENTILE(id, 0.99), ARRAY_AGG(id) FROM t GROUP BY ` + window + "(ts, INTERVAL '1' HOUR)")
					e.fill("t", size, event)
					return func(post int) {
						e.post("t", postOf(events, func(i int) string { return event(size + events*post + i) }))
					}
				})
			})
		}
	}
}
