package soak

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

func TestKillsLoseAndDoubleNothing(t *testing.T) {
	const batch = 5 * shopCount
	broker := testservices.FakeKafka(t)
	s := newServer(t, "--memory", "4MB") // so little that the state spills to disk between kills
	s.createShop()
	s.api().SQL("CREATE VIEW totals AS " + fmt.Sprintf(cityTotals, 0))
	s.api().SQL("CREATE VIEW doubled AS SELECT id FROM orders GROUP BY id HAVING COUNT(*) > 1")
	s.publish(broker, "totals", "city STRING PRIMARY KEY, n BIGINT, ids BIGINT")
	first := s.follow("views/totals")

	var orders ledger
	stopWriters := s.repeat(8, func() bool {
		body, key := orders.next(batch)
		_, ok := s.insist("/v1/tables/orders/events", body, key)
		return ok
	})
	edition := 0
	stopRefreshes := s.repeat(1, func() bool {
		time.Sleep(2 * pause)
		edition++
		return s.refreshShops(edition)
	})
	random := rand.New(rand.NewPCG(1, 2))
	rounds := sized(6, 200)
	var slowest time.Duration
	checkpoints := 0.0
	for range rounds {
		// Waiting for progress rather than for a time keeps the load the same on a slow machine.
		target := orders.issued.Load() + random.Int64N(80)*batch
		await(t, func() error {
			if issued := orders.issued.Load(); issued < target {
				return fmt.Errorf("the writers are stuck at event %d", issued)
			}
			return nil
		})
		checkpoints += s.metric("checkpoints_total")
		s.kill()
		slowest = max(slowest, s.start())
	}
	late := s.follow("views/totals")
	stopWriters()
	stopRefreshes()

	want := orders.totals(edition)
	s.expect("views/totals", want, first, late)
	s.expectTopic(broker, want)
	s.expect("views/doubled", bag{})
	if first.snapshots() != 1 {
		t.Errorf("a subscriber got %d snapshots, though its cursor should survive restarts", first.snapshots())
	}
	t.Logf("%d kills, %d events, %d refreshes, %v checkpoints", rounds, orders.issued.Load(), edition, checkpoints)
	bound(t, "slowest recovery in seconds", slowest.Seconds(), 5)
}

func TestStateTenTimesMemorySurvivesAKill(t *testing.T) {
	const batch = 1024 // rows in a MB
	memory := sized(4, 128)
	s := newServer(t, "--memory", fmt.Sprint(memory, "MB"))
	s.api().SQL(`CREATE TABLE notes (id INT PRIMARY KEY, edition INT, note STRING);
		CREATE VIEW editions AS SELECT edition, COUNT(*) AS n, SUM(id) AS ids FROM notes GROUP BY edition`)
	f, source := s.follow("views/editions"), newNotes()
	write := func(edition, first, stride int) {
		var body []byte
		for i := range batch {
			body = fmt.Appendf(body, `{"id":%d,"edition":%d,"note":"%s"}`, first+i*stride, edition, source.text())
		}
		if _, ok := s.insist("/v1/tables/notes/events", string(body), ""); !ok {
			t.FailNow()
		}
	}
	batches := 10 * memory
	for i := range batches {
		write(1, i*batch, 1)
	}
	t.Logf("%d MB of rows with --memory %dMB", batches, memory)
	bound(t, "peak RSS in MB", s.memory("VmHWM"), 256)
	s.kill()
	bound(t, "recovery in seconds", s.start().Seconds(), 5)

	write(2, 0, batches) // these replace rows from all over the table
	rows, movedIDs := batches*batch, batches*batch*(batch-1)/2
	s.expect("views/editions", bag{
		fmt.Sprintf(`{"edition":1,"n":%d,"ids":%d}`, rows-batch, rows*(rows-1)/2-movedIDs): 1,
		fmt.Sprintf(`{"edition":2,"n":%d,"ids":%d}`, batch, movedIDs):                      1,
	}, f)
	s.api().SQL("SELECT COUNT(*) AS n FROM notes WHERE CHAR_LENGTH(note) = 1024").Is(200, fmt.Sprintf(`{"n":%d}`, rows))
}
