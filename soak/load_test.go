package soak

import (
	"bufio"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

var editionField = regexp.MustCompile(`"edition":\d+}`)

func TestRefreshesAndRebuildsUnderLoad(t *testing.T) {
	const batch = 1000
	s := newServer(t)
	s.createShop()
	s.api().SQL(`CREATE VIEW tagged AS SELECT o.id, s.edition
			FROM orders o JOIN shops FOR SYSTEM_TIME AS OF PROCTIME() AS s ON s.id = o.shop;
		CREATE VIEW seen AS SELECT COUNT(*) AS n, SUM(id) AS ids FROM tagged;
		CREATE VIEW totals AS ` + fmt.Sprintf(cityTotals, 0))
	totals, seen := s.follow("views/totals"), s.follow("views/seen")

	var orders ledger
	began, rate := time.Now(), time.Duration(sized(20_000, 105_000))
	stop := s.repeat(8, func() bool {
		body, _ := orders.next(batch)
		time.Sleep(time.Duration(orders.issued.Load())*time.Second/rate - time.Since(began))
		reply, ok := s.insist("/v1/tables/orders/events?return=tagged", body, "")
		if edition := editionField.FindString(reply); ok && strings.Count(reply, edition) != batch {
			t.Errorf("only %d of a request's %d events saw %s", strings.Count(reply, edition), batch, edition)
		}
		return ok
	})
	refreshes, rebuilds := sized(15, 100), 0
	for edition := 1; edition <= refreshes && s.refreshShops(edition); edition++ {
		time.Sleep(5 * pause)
		if edition%5 == 0 {
			rebuilds++
			s.api().SQL("CREATE OR REPLACE VIEW totals AS " + fmt.Sprintf(cityTotals, -rebuilds))
		}
	}
	stop()
	events, took := orders.issued.Load(), time.Since(began)

	s.expect("views/totals", orders.totals(refreshes), totals)
	s.expect("views/seen", bag{fmt.Sprintf(`{"n":%d,"ids":%d}`, events, events*(events+1)/2): 1}, seen)
	if totals.snapshots() < 2 {
		t.Error("the subscriber got no reset, so the view was never rebuilt")
	}
	t.Logf("%d refreshes, %d rebuilds, %d events in %s", refreshes, rebuilds, events, took)
	bound(t, "microseconds an event", float64(took.Microseconds())/float64(events), 10)
}

func TestAFanOutIsOneTransaction(t *testing.T) {
	const batch = 10_000
	rows := sized(50_000, 2_000_000)
	s := newServer(t, "--memory", "128MB")
	s.api().SQL(`CREATE TABLE orders (id BIGINT, shop INT);
		CREATE TABLE shops (id INT PRIMARY KEY, city STRING);
		INSERT INTO shops VALUES (1, 'Oslo');
		CREATE VIEW placed AS SELECT s.city, o.id FROM orders o JOIN shops s ON s.id = o.shop`)
	for first := 0; first < rows; first += batch {
		var body []byte
		for id := first; id < first+batch; id++ {
			body = fmt.Appendf(body, `{"id":%d,"shop":1}`, id)
		}
		s.api().Post("orders", string(body)).Is(http.StatusOK)
	}
	body, err := s.subscribe("views/placed", "from=now", "")
	must(t, err)
	defer body.Close()
	defer time.AfterFunc(patience, func() { _ = body.Close() }).Stop()

	began := time.Now()
	s.api().Post("shops", `{"id":1,"city":"Bern"}`).Is(http.StatusOK)
	t.Logf("%d rows changed in %s", rows, time.Since(began))

	// The first transaction that has any change must have them all.
	removed, added, changes := make([]int, rows), make([]int, rows), 0
	for stream := bufio.NewReader(body); changes == 0; {
		_, _, err := readTransaction(stream, func(c change) {
			tally, prefix := added, `{"city":"Bern","id":`
			changes++
			if c.weight < 0 {
				tally, prefix = removed, `{"city":"Oslo","id":`
			}
			id, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(c.row, prefix), "}"))
			must(t, err)
			tally[id]++
		})
		must(t, err)
	}
	for id := range rows {
		if removed[id] != 1 || added[id] != 1 {
			t.Fatalf("order %d was removed %d times and added %d times", id, removed[id], added[id])
		}
	}
	s.api().SQL("SELECT city, COUNT(*) AS n, SUM(id) AS ids FROM placed GROUP BY city").
		Is(http.StatusOK, fmt.Sprintf(`[{"city":"Bern","n":%d,"ids":%d}]`, rows, rows*(rows-1)/2))
	bound(t, "peak RSS in MB", s.memory("VmHWM"), 256)
}
