package enrich

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

const pricedSales = `
CREATE TABLE goods (id INT PRIMARY KEY, price INT);
CREATE TABLE makers (id INT PRIMARY KEY, price INT) WITH ('connector' = 'remote');
CREATE TABLE sales (n INT, good INT, pt AS PROCTIME()) WITH ('retention' = '3 d');
CREATE VIEW held AS SELECT SUM(price) AS total FROM sales JOIN goods FOR SYSTEM_TIME AS OF pt ON good = id;
CREATE VIEW asked AS SELECT SUM(price) AS total FROM sales JOIN makers FOR SYSTEM_TIME AS OF pt ON good = id;`

// sellAt sets the price in both tables, and then sells one.
func (h *harness) sellAt(price int) error {
	good := fmt.Sprintf(`{"id": 1, "price": %d}`, price)
	h.setSource("makers", good)
	return errors.Join(h.post(Post{Table: "goods"}, good), h.post(Post{Table: "sales"}, fmt.Sprintf(`{"n": %d, "good": 1}`, price)))
}

func TestHistoryLastsAsLongAsTheEventsThatCouldSeeIt(t *testing.T) {
	h := newHarness(t)
	h.sql(pricedSales)
	for price := range 100 {
		h.must(h.sellAt(price + 1))
	}
	historyAfter := func(wait time.Duration) (goods, makers int64) {
		h.pass(wait)
		h.rotateLog()
		h.checkpoint()
		h.trim(false)
		return h.info(KindTable, "goods").Status.HistoryBytes, h.info(KindTable, "makers").Status.HistoryBytes
	}
	if goods, makers := historyAfter(71 * time.Hour); goods == 0 || makers == 0 {
		t.Fatalf("within the retention, the tables have %d and %d bytes of history", goods, makers)
	}
	h.sql("ALTER VIEW held REBUILD; ALTER VIEW asked REBUILD")
	h.equal("the totals", slices.Concat(h.rows("held", 1), h.rows("asked", 1)), []string{"5050", "5050"})
	if goods, makers := historyAfter(2 * time.Hour); goods != 0 || makers != 0 {
		t.Fatalf("past the retention, the tables have %d and %d bytes of history", goods, makers)
	}
}

func TestAnOlderFolderLacksTheAnswersOfRemoteTables(t *testing.T) {
	h := newHarness(t)
	h.sql(pricedSales)
	h.must(errors.Join(h.sellAt(10), h.sellAt(99)))
	h.forgetLineages()
	h.restart()
	const edit = "CREATE OR REPLACE VIEW %s AS SELECT SUM(price * 2) AS total FROM sales JOIN %s FOR SYSTEM_TIME AS OF pt ON good = id;"
	h.sql(fmt.Sprintf(edit, "held", "goods"))
	h.equal("the total on a table whose changes the log still has", h.rows("held", 1), []string{"218"})

	refused := Script{SQL: fmt.Sprintf(edit, "asked", "makers")}
	_, err := h.Exec(t.Context(), refused)
	if err == nil || !strings.Contains(err.Error(), "REBUILD WITH CURRENT ROWS") || len(h.parts.Check(t.Context(), refused).Problems) != 1 {
		t.Fatalf("the edit and its check must be refused; got %v", err)
	}
	h.sql(refused.SQL + "ALTER VIEW asked REBUILD WITH CURRENT ROWS")
	h.equal("the total with current rows", h.rows("asked", 1), []string{"396"})
}

// Each sale is numbered with the price of its moment, so any view that is right gives the two alike.
func TestViewsThatAreBuiltWhileTablesChangeSeeEachEventsMoment(t *testing.T) {
	h := newHarness(t)
	h.sql(pricedSales)
	var selling sync.WaitGroup
	var done atomic.Bool
	selling.Go(func() {
		for price := 0; !done.Load(); price++ {
			if err := h.sellAt(price); err != nil {
				t.Error(err)
				return
			}
		}
	})
	var views []string
	for i := range testservices.Scale(10) {
		for _, join := range []string{"goods FOR SYSTEM_TIME AS OF pt ON good = id", "goods FOR SYSTEM_TIME AS OF pt ON n = price", "makers FOR SYSTEM_TIME AS OF pt ON good = id"} {
			views = append(views, fmt.Sprint("v", i, "_", len(views)))
			h.sql("CREATE VIEW " + views[len(views)-1] + " AS SELECT COUNT(*) FILTER (WHERE n IS DISTINCT FROM price) FROM sales LEFT JOIN " + join)
		}
	}
	done.Store(true)
	selling.Wait()
	for _, view := range views {
		h.equal("the sales at a wrong price in "+view, h.rows(view, 1), []string{"0"})
	}
}
