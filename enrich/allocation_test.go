package enrich

import (
	"context"
	"fmt"
	"testing"

	"github.com/joinery/joinery/internal/format/decode"
	jsonformat "github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

// A post may allocate a little, but nothing for each event.
func TestTheHotPathDoesNotAllocatePerEvent(t *testing.T) {
	const events = 1000
	allowed := 60.0
	if testservices.Race() { // sync.Pool then drops a quarter of what is put back
		allowed = events / 4
	}
	body := []byte(lines(events, func(i int) string {
		return fmt.Sprintf(`{"id": %d, "user_id": %d, "amount": %d.25, "product": "item-%d"}`, i, i%700, i, i%300)
	}))
	for name, query := range map[string]string{
		"lookup":    "SELECT o.*, u.city FROM orders o LEFT JOIN users FOR SYSTEM_TIME AS OF PROCTIME() u ON o.user_id = u.id",
		"computing": "SELECT UPPER(product) || '!', amount * 2 FROM orders WHERE id % 2 = 0 OR product LIKE '%7'",
		"grouping":  "SELECT product, COUNT(*), SUM(amount), MAX(id) FROM orders GROUP BY product",
		"live join": "SELECT o.*, u.city FROM orders o JOIN users u ON o.user_id = u.id",
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, func(h *harness) { h.segmentSize = 64 << 20 })
			h.sql(`CREATE TABLE orders (id BIGINT, user_id INT, amount DECIMAL(10,2), product STRING);
				CREATE TABLE users (id INT PRIMARY KEY, city STRING); CREATE VIEW v AS ` + query)
			h.must(h.post(Post{Table: "users"}, lines(500, func(i int) string { return fmt.Sprintf(`{"id": %d, "city": "c%d"}`, i, i%9) })))
			decoder, stream := decode.NewDecoder(h.reader("orders").Schema()), h.reader("v").Changes(0)
			defer stream.Close()
			post := Post{Table: "orders", Decode: func(_ *row.Schema, into *row.Batch) error {
				_, err := decoder.Decode(body, decode.Settings{NewParser: jsonformat.NewParser}, into)
				return err
			}}
			allocations := testing.AllocsPerRun(50, func() {
				_, err := h.Post(context.Background(), post)
				h.must(err)
				if part, err := stream.Next(); err != nil || part == nil {
					t.Fatalf("the post changed nothing (%v)", err)
				}
			})
			if allocations > allowed {
				t.Fatalf("a post of %d events and reading its changes allocate %.0f times", events, allocations)
			}
		})
	}
}
