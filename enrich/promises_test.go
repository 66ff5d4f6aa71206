package enrich

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

func (h *harness) refused(err error, code problem.Code, mention string) {
	h.t.Helper()
	if err == nil || problem.From(err, "").Code != code || !strings.Contains(err.Error(), mention) {
		h.t.Fatalf("got %v, want %s with %q", err, code, mention)
	}
}

func TestAnIdempotencyKeyAppliesOnceUntilItExpires(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE s (n INT)")
	send := func(digest byte) (string, error) {
		reply, err := h.Post(context.Background(), Post{
			Table: "s", Decode: decodeJSON(`{"n": 1}`, false), IdempotencyKey: "k", Digest: [32]byte{digest},
			Reply: func(o *Outcome) []byte { return fmt.Append(nil, o.Seq) },
		})
		return string(reply), err
	}
	replies := make([]string, 9)
	var senders sync.WaitGroup
	for i := range 8 {
		senders.Go(func() { replies[i], _ = send(1) })
	}
	senders.Wait()
	h.crash(0, 0)
	replies[8], _ = send(1)
	if replies[0] == "" || len(slices.Compact(replies)) != 1 || len(h.rows("s", 10)) != 1 {
		t.Fatalf("the replies are %q, and the rows %v", replies, h.rows("s", 10))
	}
	_, err := send(2)
	h.refused(err, problem.KeyReused, "different request")
	h.pass(25 * time.Hour)
	h.sweepKeys()
	if h.storedKeys() > 0 {
		t.Error("the expired reply is still stored")
	}
	if _, err = send(2); err != nil || len(h.rows("s", 10)) != 2 {
		t.Fatalf("after expiry the key gave %v", err)
	}
}

func TestAMassDeleteIsHeldUntilForced(t *testing.T) {
	h := newHarness(t)
	rows := func(count int) string {
		return lines(count, func(i int) string { return fmt.Sprintf(`{"id": %d}`, i) })
	}
	h.setSource("d", rows(1000))
	h.sql("CREATE TABLE d (id INT PRIMARY KEY) WITH ('connector' = 'memory', 'refresh-interval' = 'manual')")
	h.restart()
	h.setSource("d", rows(499))
	_, err := h.Refresh(context.Background(), "d", false)
	h.refused(err, problem.RefreshHeld, "501 of its 1000 rows")
	if info, _ := h.Info(KindTable, "d"); len(h.rows("d", 1000)) != 1000 || !strings.Contains(info.Status.LastError, "force=true") {
		t.Fatalf("after the held scan the status is %+v", info.Status)
	}
	_, err = h.Refresh(context.Background(), "d", true)
	h.must(err)
	if len(h.rows("d", 1000)) != 499 {
		t.Fatal("the forced scan was not applied")
	}
}

func TestAtTheDiskCapHistoryGoesFirstAndASinksBacklogNever(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.config.MaxDisk, h.segmentSize = 1<<20, 64<<10 })
	h.sql(`CREATE TABLE t (id INT PRIMARY KEY, filler STRING);
		CREATE TABLE topic (id INT PRIMARY KEY, filler STRING) WITH ('connector' = 'topic');
		INSERT INTO topic SELECT * FROM t`)
	h.follow("t")
	accepted := 0
	write := func() error {
		return h.post(Post{Table: "t"}, fmt.Sprintf(`{"id": %d, "filler": "%d%s"}`, accepted%3, accepted, strings.Repeat("x", 4000)))
	}
	tidy := func() {
		h.checkpoint()
		h.trim(true)
		h.measureSpace()
	}
	h.silence(func() {
		for ; accepted < 1000; accepted++ {
			if write() != nil {
				tidy()
				if write() != nil {
					break
				}
			}
		}
		h.refused(write(), problem.DiskFull, "sink topic")
		if f := h.follow("t"); !slices.Equal(f.seen, []string{"reset"}) || len(f.rows()) != 3 {
			t.Fatalf("a subscriber from before the trim saw %d changes, not a reset", len(f.seen))
		}
	})
	topic := h.delivered("topic")
	h.equal("the topic", slices.Sorted(maps.Values(topic.latest)), h.rows("t", 10))
	if want := 2*accepted - 3; len(topic.records) != want {
		t.Fatalf("the sink got %d changes, not %d", len(topic.records), want)
	}
	tidy()
	h.must(write())
}

func TestAFolderIsRefusedToASecondProcessAndToAnOlderRelease(t *testing.T) {
	h := newHarness(t)
	if _, err := h.tryOpen(); err == nil || !strings.Contains(err.Error(), "another Joinery") {
		t.Fatalf("opening twice gave %v", err)
	}
	h.must(h.Close())
	h.stampFormat(currentFormat + 1)
	if _, err := h.tryOpen(); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Fatalf("opening a newer format gave %v", err)
	}
}

// partialDimension answers each scan as its test tells it to.
type partialDimension struct {
	*memoryDimension
	scans chan func(connector.Scan, func(*row.Batch) error) connector.Version
}

func (d partialDimension) Scan(_ context.Context, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	return (<-d.scans)(scan, emit), nil
}

func TestAPartialScanChangesOnlyWhatItNamesAndResumesFromItsPosition(t *testing.T) {
	scans := make(chan func(connector.Scan, func(*row.Batch) error) connector.Version, 1)
	h := newHarness(t, func(h *harness) {
		h.config.Connectors["partial"] = connector.Factory{Declare: declaring(connector.Traits{Dimension: true}), Open: func(def connector.Definition) (connector.Table, error) {
			return connector.Table{Dimension: partialDimension{&memoryDimension{def: def}, scans}}, nil
		}}
	})
	rows := func(scan connector.Scan, text string) *row.Batch {
		batch := &row.Batch{Width: 2}
		h.must(decodeJSON(text, false)(scan.Schema, batch))
		return batch
	}
	scans <- func(scan connector.Scan, emit func(*row.Batch) error) connector.Version {
		h.must(emit(rows(scan, `{"id": 1} {"id": 2} {"id": 3} {"id": 4} {"id": 5}`)))
		return connector.Version{Position: []byte("first")}
	}
	h.sql("CREATE TABLE d (id INT PRIMARY KEY, n INT) WITH ('connector' = 'partial')")
	h.follow("d")
	h.crash(0, 0)
	scans <- func(scan connector.Scan, emit func(*row.Batch) error) connector.Version {
		h.equal("the position", []string{string(scan.Position)}, []string{"first"})
		h.must(emit(rows(scan, `{"id": 4, "n": 7}`)))
		scan.Delete(rows(scan, `{"id": 1}`).Row(0))
		scan.Delete(rows(scan, `{"id": 9}`).Row(0))
		return connector.Version{Partial: true, Gone: func(values []row.Value) bool { return values[0].Int() >= 4 }}
	}
	h.refreshed("d")
	h.equal("the changes", h.follow("d").seen, []string{"-U 4 | NULL", "+U 4 | 7", "-D 1 | NULL", "-D 5 | NULL"})
}

func TestOnlyAChangeThatCanNeverBeDeliveredCanBeSkipped(t *testing.T) {
	ctx, h := context.Background(), newHarness(t)
	h.sql(`CREATE TABLE t (id INT PRIMARY KEY, note STRING); INSERT INTO t VALUES (2, 'fine');
		CREATE TABLE topic (id INT PRIMARY KEY, note STRING) WITH ('connector' = 'topic'); INSERT INTO topic SELECT * FROM t`)
	h.delivered("topic")
	_, err := h.Skip(ctx, "topic")
	h.refused(err, problem.BadRequest, "not stuck")
	h.must(h.post(Post{Table: "t"}, `{"id": 1, "note": "before"} {"id": 2, "note": "too large"} {"id": 3, "note": "after"}`))
	h.eventually("the sink is stuck", func() bool { return h.info(KindSink, "topic").Status.Stuck })
	_, err = h.Skip(ctx, "topic")
	h.must(err)
	h.crash(0, 0)
	h.equal("the records", h.delivered("topic").records, []string{"+I 2 | fine", "+I 1 | before", "+I 3 | after"})
	if failures := h.rows(errorsTable, 10); len(failures) != 1 || !strings.Contains(failures[0], "skipped: the record is too large") {
		t.Fatalf("%s has %q", errorsTable, failures)
	}
}
