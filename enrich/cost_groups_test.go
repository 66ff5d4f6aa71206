package enrich

import (
	"fmt"
	"testing"
)

// shuffledValue gives each of so many rows its own multiple of 10, in no order.
func shuffledValue(i, size int) int { return i * 7919 % size * 10 }

// checkGroupCost fills a table t (id, v) under a view, and bounds the cost of each of some changes.
func checkGroupCost(t *testing.T, table, view string, changes func(h *harness, size int)) {
	t.Run(view, func(t *testing.T) {
		t.Parallel()
		checkFlatCost(t, 500, func(h *harness, size int) func() {
			h.sql(table + "; CREATE VIEW v AS " + view)
			h.must(h.post(Post{Table: "t"}, lines(size, func(i int) string {
				return fmt.Sprintf(`{"id": %d, "v": %d}`, shuffledValue(i, size)/10, shuffledValue(i, size))
			})))
			return func() { changes(h, size) }
		})
	})
}

const keyedValues, streamedValues = "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE t (id INT, v INT)"

func (h *harness) postValue(id, v int) {
	h.must(h.post(Post{Table: "t"}, fmt.Sprintf(`{"id": %d, "v": %d}`, id, v)))
}

func (h *harness) deleteValue(id int) {
	h.must(h.post(Post{Table: "t", Delete: true}, fmt.Sprintf(`{"id": %d}`, id)))
}

func TestOneChangeToALargeGroupHasAFlatCost(t *testing.T) {
	for _, calls := range []string{"MIN(v), MAX(v)", "PERCENTILE(v, 0.99)", "FIRST_VALUE(v), LAST_VALUE(v)"} {
		checkGroupCost(t, keyedValues, "SELECT "+calls+" FROM t", func(h *harness, size int) {
			h.deleteValue(0)
			h.deleteValue(size - 1)
			h.deleteValue(size / 2)
			h.postValue(size/3, 5*size+1)
			h.postValue(size, 3*size+1)
		})
	}
	checkGroupCost(t, streamedValues, "SELECT PERCENTILE(v, 0.5), MIN(v), LAST_VALUE(v) FROM t", func(h *harness, size int) { h.postValue(0, 5*size+1) })
}

func TestARankingCostsOnlyTheRowsWhoseNumbersChange(t *testing.T) {
	for _, function := range []string{"ROW_NUMBER", "RANK", "DENSE_RANK"} {
		view := "SELECT id, " + function + "() OVER (ORDER BY v) FROM t"
		checkGroupCost(t, keyedValues, view, func(h *harness, size int) {
			h.postValue(size/2, 5*size+35) // it moves past three rows
			h.postValue(size, 10*size-25)
			h.deleteValue(size - 5)
		})
		checkGroupCost(t, streamedValues, view, func(h *harness, size int) { h.postValue(size, 10*size-25) })
	}
	checkGroupCost(t, keyedValues, "SELECT id, DENSE_RANK() OVER (ORDER BY v / 1000) FROM t", func(h *harness, _ int) { h.deleteValue(0) })
	checkGroupCost(t, keyedValues, "SELECT id, RANK() OVER (ORDER BY v > 0) FROM t", func(h *harness, size int) { h.deleteValue(size / 2) })
	checkGroupCost(t, keyedValues, "SELECT id FROM t ORDER BY v LIMIT 2000", func(h *harness, _ int) { h.deleteValue(0) })
}

func TestAnEventInALargeOpenWindowHasAFlatCost(t *testing.T) {
	const lists = "SELECT PERCENTILE(v, 0.99), ARRAY_AGG(v), LISTAGG(CAST(v AS STRING)), COLLECT(v), JSON_ARRAYAGG(v) FROM TABLE(%s) GROUP BY window_start, window_end"
	const table = "CREATE TABLE t (id INT, v INT, ts AS TO_TIMESTAMP_LTZ(v, 3), WATERMARK FOR ts AS ts - INTERVAL '%d' MINUTE)"
	someEvents := func(h *harness, size int) {
		h.must(h.post(Post{Table: "t"}, lines(200, func(i int) string { return fmt.Sprintf(`{"v": %d}`, 10*size+i-i%2*3000) })))
		h.postValue(0, 5*size)
	}
	for _, window := range []string{
		"TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)",
		"HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '30' MINUTE, INTERVAL '1' HOUR)",
		"SESSION(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)",
	} {
		checkGroupCost(t, fmt.Sprintf(table, 0), fmt.Sprintf(lists, window), someEvents)
	}
	// Here each event has a session of its own, and the last change closes the first few.
	checkGroupCost(t, fmt.Sprintf(table, 10), fmt.Sprintf(lists, "SESSION(TABLE t, DESCRIPTOR(ts), INTERVAL '0.004' SECOND)"), func(h *harness, size int) {
		h.postValue(0, 5*size+2)
		h.postValue(0, 600_050)
	})
	checkGroupCost(t, fmt.Sprintf(table, 0), `SELECT id, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY id DESC)
		FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR))`, func(h *harness, size int) { h.postValue(size/2, 5*size) })
}
