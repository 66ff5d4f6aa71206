package enrich

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

const gradedPeople = `SELECT e.person, s.grade FROM events e LEFT JOIN people FOR SYSTEM_TIME AS OF e.pt p ON p.id = e.person
	LEFT JOIN scores FOR SYSTEM_TIME AS OF e.pt s ON s.email = p.email`

// A post that comes while the script runs still finds the row, and asks a remote table for a value of it.
func TestAKeyThatIsLookedUpDuringAnErasureGoesWithItsRow(t *testing.T) {
	const visited = "SELECT v.email, s.grade FROM visits v JOIN scores FOR SYSTEM_TIME AS OF v.pt s ON s.email = v.email"
	h := newHarness(t, withSlowScan(func(_ context.Context, h *harness) error {
		return errors.Join(h.post(Post{Table: "people"}, `{"id": 3, "email": "`+pushedMarker+`-later"}`),
			h.post(Post{Table: "events"}, `{"person": 1} {"person": 2} {"person": 3}`), h.post(Post{Table: "visits"}, `{"email": "cy"}`))
	}))
	h.setSource("scores", `{"email": "`+pushedMarker+`", "grade": "A"} {"email": "bo", "grade": "B"} {"email": "cy", "grade": "C"}`)
	h.sql(`CREATE TABLE events (person INT, pt AS PROCTIME()); CREATE TABLE visits (email STRING, pt AS PROCTIME());
		CREATE TABLE people (id INT PRIMARY KEY, email STRING);
		CREATE TABLE scores (email STRING PRIMARY KEY, grade STRING) WITH ('connector' = 'remote');
		CREATE VIEW graded AS ` + gradedPeople + "; CREATE VIEW visited AS " + visited)
	h.must(h.post(Post{Table: "people"}, `{"id": 1, "email": "`+pushedMarker+`"} {"id": 2, "email": "bo"}`))
	h.sql("ERASE FROM people WHERE email LIKE 'zzz%'" + slowTable)
	h.equal("the files with the marker", h.holders(pushedMarker), nil)

	h.setSource("scores", "")
	h.sql("ALTER VIEW graded REBUILD; ALTER VIEW visited REBUILD")
	h.equal("the other people's answers", h.rows("graded", 10), []string{"1 | NULL", "2 | B", "3 | NULL"})
	h.equal("another view's answers", h.rows("visited", 10), []string{"cy | C"})
}

// A waitingLookup calls a function while its request is on the way.
type waitingLookup struct {
	memoryLookup
	meanwhile func()
}

func (l waitingLookup) Index(schema *row.Schema, columns []int) (connector.Index, error) {
	return waitingLookup{memoryLookup{l.memoryDimension, schema, columns}, l.meanwhile}, nil
}

func (l waitingLookup) Find(ctx context.Context, request connector.Request, found func(int, []byte)) error {
	l.meanwhile()
	return l.memoryLookup.Find(ctx, request, found)
}

func TestAPostThatOutwaitsAnErasureStoresNoKeyOfAnErasedRow(t *testing.T) {
	h := newHarness(t, func(h *harness) {
		erase := sync.OnceFunc(func() { h.sql("ERASE FROM people WHERE id = 1") })
		h.config.Connectors["waiting"] = connector.Factory{Declare: declaring(connector.Traits{Lookup: true}), Open: func(def connector.Definition) (connector.Table, error) {
			return connector.Table{Lookup: waitingLookup{memoryLookup{memoryDimension: &memoryDimension{h: h, def: def}}, erase}}, nil
		}}
	})
	h.setSource("scores", `{"email": "`+pushedMarker+`", "grade": "A"} {"email": "bo", "grade": "B"}`)
	h.sql(`CREATE TABLE events (person INT, pt AS PROCTIME()); CREATE TABLE people (id INT PRIMARY KEY, email STRING);
		CREATE TABLE scores (email STRING PRIMARY KEY, grade STRING) WITH ('connector' = 'waiting'); CREATE VIEW graded AS ` + gradedPeople)
	h.must(h.post(Post{Table: "people"}, `{"id": 1, "email": "`+pushedMarker+`"} {"id": 2, "email": "bo"}`))
	h.must(h.post(Post{Table: "events"}, `{"person": 1} {"person": 2}`))
	h.equal("the view", h.rows("graded", 10), []string{"1 | NULL", "2 | B"})
	h.equal("the files with the marker", h.holders(pushedMarker), nil)
}

// Each order meets prices that equal its number, so one that is looked up anew shows it.
func TestAnOrderKeepsItsPriceOrTheEditIsRefused(t *testing.T) {
	const (
		skus = 6
		view = `CREATE OR REPLACE VIEW priced AS SELECT id, price FROM (SELECT * FROM orders WHERE MOD(id, %d) = 0) o
			JOIN prices FOR SYSTEM_TIME AS OF PROCTIME() p ON p.sku = o.sku;`
	)
	var compared, refused int
	for seed := range uint64(seeds(20)) {
		h, random, given := newHarness(t), rand.New(rand.NewPCG(seed, 0)), map[string]bool{}
		h.sql("CREATE TABLE orders (id INT, sku INT); CREATE TABLE prices (sku INT PRIMARY KEY, price INT) WITH ('connector' = 'remote');" + fmt.Sprintf(view, 1))
		for id := range 40 {
			h.setSource("prices", lines(skus, func(sku int) string { return fmt.Sprintf(`{"sku": %d, "price": %d}`, sku, id) }))
			h.must(h.post(Post{Table: "orders"}, fmt.Sprintf(`{"id": %d, "sku": %d}`, id, random.IntN(skus))))
			if _, err := h.Info(KindView, "priced"); err == nil && slices.Contains(h.rows("priced", 100), fmt.Sprint(id, " | ", id)) {
				given[fmt.Sprint(id)] = true
			}
			edit, erase := fmt.Sprintf(view, 1+random.IntN(4)), fmt.Sprintf("ERASE FROM orders WHERE id = %d;", random.IntN(id+1))
			script := []string{"DROP VIEW IF EXISTS priced", edit, edit + "ALTER VIEW priced REBUILD", erase, edit + erase, erase + edit}[random.IntN(6)]
			if _, err := h.Exec(t.Context(), Script{SQL: script}); err != nil && strings.Contains(err.Error(), "gone with an ERASE") {
				refused++
			} else {
				h.must(err)
			}
			if _, err := h.Info(KindView, "priced"); err != nil {
				continue
			}
			for _, text := range h.rows("priced", 100) {
				order, price, _ := strings.Cut(text, " | ")
				if given[order] && price != order {
					t.Fatalf("seed %d: order %s has the price %s after %s", seed, order, price, script)
				} else if given[order] {
					compared++
				}
			}
		}
	}
	if compared == 0 || refused == 0 {
		t.Fatalf("%d prices were compared, and %d edits refused", compared, refused)
	}
}

func TestAnAnswerFromDuringAnErasureDoesNotStandInForOneThatItTook(t *testing.T) {
	const view = "CREATE OR REPLACE VIEW %s AS SELECT id, price FROM %s o JOIN prices FOR SYSTEM_TIME AS OF PROCTIME() p ON p.sku = o.sku;"
	h := newHarness(t, withSlowScan(func(_ context.Context, h *harness) error {
		h.setSource("prices", `{"sku": 1, "price": 99}`)
		return h.post(Post{Table: "returns"}, `{"id": 3, "sku": 1}`)
	}))
	h.setSource("prices", `{"sku": 1, "price": 10}`)
	h.sql(`CREATE TABLE orders (id INT, sku INT); CREATE TABLE returns (id INT, sku INT);
		CREATE TABLE prices (sku INT PRIMARY KEY, price INT) WITH ('connector' = 'remote');` + fmt.Sprintf(view+view, "sold", "orders", "refunded", "returns"))
	h.must(h.post(Post{Table: "orders"}, `{"id": 1, "sku": 1} {"id": 2, "sku": 2}`))
	h.sql("DROP VIEW sold")
	h.sql("ERASE FROM orders WHERE id = 2" + slowTable)
	if _, err := h.Exec(t.Context(), Script{SQL: fmt.Sprintf(view, "sold", "orders")}); err == nil || !strings.Contains(err.Error(), "gone with an ERASE") {
		t.Fatalf("the view gave %v", err)
	}
	h.sql("ALTER VIEW refunded REBUILD")
	h.equal("the later answer", h.rows("refunded", 10), []string{"3 | 99"})
}
