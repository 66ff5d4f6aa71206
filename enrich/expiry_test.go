package enrich

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

// With a TTL there is no naive answer, but rows and fold must still agree.
func TestRandomPipelinesWithATTLStayConsistent(t *testing.T) {
	for seed := range seeds(25) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			p := &pipeline{Rand: rand.New(rand.NewPCG(uint64(seed), 2)), tables: map[string][]*naiveRow{}, h: newHarness(t), settings: "SET 'table.exec.state.ttl' = '1 h';"}
			defer func() {
				if t.Failed() {
					t.Log(strings.Join(p.history, "\n"))
				}
			}()
			p.createTables()
			for range 50 {
				p.step()
				p.do("wait")
				p.h.pass(time.Duration(p.IntN(25)) * time.Minute)
				for _, v := range p.views {
					p.h.equal("the fold of "+v.name, p.h.follow(v.name).rows(), p.h.rows(v.name, 1000))
				}
			}
		})
	}
}

func TestASteadyLoadReachesAFlatSize(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.segmentSize = 64 << 10 })
	h.sql(`CREATE TABLE s (id BIGINT, user_id INT) WITH ('retention' = '6 h', 'dedup-key' = 'id');
		CREATE TABLE users (id INT PRIMARY KEY); INSERT INTO users VALUES (0), (1);
		SET 'table.exec.state.ttl' = '6 h';
		CREATE VIEW v AS SELECT s.id, COUNT(DISTINCT u.id), MAX(u.id) FROM s JOIN users u ON s.user_id = u.id GROUP BY s.id`)
	const perStep, stepsPerDay = 100, 12
	var keys, logged []int64
	for step := range 6 * stepsPerDay {
		events := lines(perStep, func(i int) string { return fmt.Sprintf(`{"id": %d, "user_id": %d}`, 100_000+step*perStep+i, i%2) })
		h.must(h.post(Post{Table: "s", IdempotencyKey: fmt.Sprint(step)}, events))
		h.pass(24 * time.Hour / stepsPerDay)
		h.sweep(context.Background(), idReplies, h.isDayOld)
		h.sweep(context.Background(), idDedupKeys, h.isDayOld)
		if (step+1)%stepsPerDay == 0 {
			h.checkpoint()
			h.trim(false)
			keys, logged = append(keys, h.storedKeys()), append(logged, h.journal.Bytes())
		}
	}
	if keys[5] > keys[2]+keys[2]/10 || logged[5] > logged[2]+logged[2]/2 {
		t.Fatalf("day by day, the state has %v keys and the log %v bytes", keys, logged)
	}
}

func (h *harness) storedKeys() (count int64) {
	h.commit(func() {
		maps := append(h.catalog.Load().byName["v"].maps(), h.store.Live.Map(idReplies), h.store.Live.Map(idDedupKeys))
		for _, m := range maps {
			scanMap(m, func(_, _ []byte) bool {
				count++
				return true
			})
		}
	})
	return count
}
