package enrich

import (
	"fmt"
	"testing"
)

// A cost is the work that the engine counts, which is the same on any machine.
type cost struct{ rowsVisited, bytesLogged int64 }

func (h *harness) costOf(work func()) cost {
	before := h.Stats()
	work()
	after := h.Stats()
	return cost{after.RowsVisited - before.RowsVisited, after.BytesLogged - before.BytesLogged}
}

// checkFlatCost fails if a change costs over twice as much at ten times the size. prepare fills a new engine to a
// size, and returns the change.
func checkFlatCost(t *testing.T, size int, prepare func(h *harness, size int) (change func())) {
	t.Helper()
	at := func(size int) cost {
		h := newHarness(t, func(h *harness) { h.segmentSize = 4 << 20 })
		return h.costOf(prepare(h, size))
	}
	small, large := at(size), at(10*size)
	if small == (cost{}) {
		t.Fatal("no work was counted")
	}
	if large.rowsVisited > 2*small.rowsVisited || large.bytesLogged > 2*small.bytesLogged {
		t.Fatalf("the cost is %+v at a size of %d, and %+v at ten times that", small, size, large)
	}
}

func TestAJoinOnAKeyVisitsOnlyItsMatches(t *testing.T) {
	checkFlatCost(t, 200, func(h *harness, size int) func() {
		h.sql(`CREATE TABLE users (id INT PRIMARY KEY); CREATE TABLE orders (user_id INT);
			CREATE VIEW placed AS SELECT * FROM orders JOIN users ON user_id = id`)
		h.must(h.post(Post{Table: "users"}, lines(size, func(i int) string { return fmt.Sprintf(`{"id": %d}`, i) })))
		return func() { h.must(h.post(Post{Table: "orders"}, `{"user_id": 7}`)) }
	})
}
