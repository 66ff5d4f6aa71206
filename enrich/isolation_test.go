package enrich

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

// Each of these would hang until the test's end if it waited for the stalled post.
func TestAStalledPipelineHoldsUpNoOther(t *testing.T) {
	const lookUp = " JOIN users FOR SYSTEM_TIME AS OF PROCTIME() u ON u.id = k"
	for name, query := range slowViews {
		t.Run(name, func(t *testing.T) {
			s := newStall(7)
			h := newHarness(t, s.with(time.Hour), func(h *harness) { h.config.Memory, h.config.MaxTransactionTime = 128<<10, time.Hour })
			defer s.release()
			h.sql(`CREATE TABLE users (id INT PRIMARY KEY); CREATE TABLE third (id INT PRIMARY KEY);
				CREATE TABLE e (id INT, k INT); CREATE VIEW slow AS ` + query + `; CREATE VIEW known AS SELECT k FROM e` + lookUp + `;
				CREATE TABLE other (k INT, t AS PROCTIME()); CREATE VIEW counts AS SELECT k, COUNT(*) FROM other GROUP BY k;
				CREATE VIEW found AS SELECT k, 1 / (k - 1) FROM other` + lookUp + `;
				CREATE VIEW minutes AS SELECT COUNT(*) FROM TUMBLE(TABLE other, DESCRIPTOR(t), INTERVAL '1' MINUTE) GROUP BY window_start, window_end;
				INSERT INTO users VALUES (1), (7); INSERT INTO e VALUES (1, 1)`)
			stalled := inBackground(func() error { return h.post(Post{Table: "e"}, `{"id": 2, "k": 7}`) })
			<-s.reached
			// These two need what the stalled post has. While they wait, the table can still be looked up.
			writer := inBackground(func() error { return h.post(Post{Table: "users"}, `{"id": 3}`) })
			script := inBackground(func() error {
				_, err := h.Exec(context.Background(), Script{SQL: "SELECT * FROM slow, e; SELECT 1"})
				return err
			})
			h.must(h.post(Post{Table: "third"}, `{"id": 1}`))
			for range 3 { // more than memory holds, with a row that fails
				h.must(h.post(Post{Table: "other", IdempotencyKey: fmt.Sprint(h.Stats().Seq)}, lines(2000, func(i int) string { return fmt.Sprintf(`{"k": %d}`, i) })))
			}
			h.clock.Add(time.Minute.Microseconds())
			h.eventually("the other pipeline's timers fire", func() bool { return len(h.rows("minutes", 1)) == 1 })
			h.sql("CREATE VIEW most AS SELECT MAX(k) FROM counts; DROP TABLE third; INSERT INTO other VALUES (2)")
			h.equal("most", h.rows("most", 1), []string{"1999"})
			if got := h.sql("SELECT COUNT(*) FROM counts, users")[0].Rows[0][0].Int(); got != 4000 {
				t.Fatalf("the SELECT counts %d rows", got)
			}
			h.checkpoint()
			h.trim(false)
			s.release()
			h.must(errors.Join(stalled(), writer(), script()))
			h.crash(50, 1)
			h.equal("known", h.rows("known", 10), []string{"1", "7"})
			if slow, counts := h.rows("slow", 10), h.rows("counts", 5000); len(slow) != 2 || len(counts) != 2000 || counts[0] != "0 | 3" {
				t.Fatalf("after a crash, slow has %v, and counts %d rows from %v", slow, len(counts), counts[0])
			}
		})
	}
}

// Scripts join the pipelines and part them again, while posts to each are committed and abandoned.
func TestPipelinesThatAreJoinedAndPartedLoseNothing(t *testing.T) {
	const tables = 3
	posts := testservices.Scale(200)
	h := newHarness(t, withAbandonedPosts(1), func(h *harness) { h.config.Memory = 64 << 10 })
	for i := range tables {
		h.sql(strings.ReplaceAll(`CREATE TABLE t# (k INT); CREATE VIEW counts# AS SELECT k, COUNT(*) AS n, MIN(1 / k) FROM t# GROUP BY k;
			CREATE VIEW total# AS SELECT SUM(n) AS n FROM counts#`, "#", fmt.Sprint(i)))
	}
	var writers sync.WaitGroup
	for i := range 2 * tables {
		writers.Go(func() {
			for n := range posts {
				events := lines(20, func(j int) string { return fmt.Sprintf(`{"k": %d}`, n*j) })
				if err := h.post(Post{Table: fmt.Sprint("t", i%tables), Each: n%7 == 0}, events); err != nil {
					t.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		writers.Wait()
		close(done)
	}()
	for round, isDone := 0, false; !isDone; round++ {
		h.sql(fmt.Sprintf(`DROP VIEW IF EXISTS joined; DROP VIEW IF EXISTS failed;
			CREATE VIEW joined AS SELECT a.n + b.n FROM total%d a, total%d b`, round%tables, (round+1)%tables))
		h.sql(fmt.Sprintf("CREATE VIEW failed AS SELECT n, (SELECT COUNT(*) > 0 FROM joinery_errors) FROM total%d", round%tables))
		select {
		case <-done:
			isDone = true
		default:
		}
	}
	want := 2 * 19 * (posts - 1) // a k of 0 fails
	for range 2 {
		for i := range tables {
			h.equal("total", h.rows(fmt.Sprint("total", i), 1), []string{fmt.Sprint(want)})
		}
		h.equal("joined", h.rows("joined", 1), []string{fmt.Sprint(2 * want)})
		h.equal("failed", h.rows("failed", 1), []string{fmt.Sprint(want, " | TRUE")})
		h.crash(50, 1)
	}
}
