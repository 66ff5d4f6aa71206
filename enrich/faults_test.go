package enrich

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/row"
)

// An I/O error may refuse calls, and may stop the engine. No call may hang or panic, and the folder must then open with
// all that was acknowledged, and with every other post and script either whole or absent.
func TestAnIOErrorLosesNothingAndAppliesNothingByHalves(t *testing.T) {
	for name, kinds := range map[string][]errorfs.OpKind{
		"write":  {errorfs.OpFileWrite, errorfs.OpFileWriteAt},
		"sync":   {errorfs.OpFileSync, errorfs.OpFileSyncData},
		"rename": {errorfs.OpRename, errorfs.OpLink, errorfs.OpRemove, errorfs.OpRemoveAll},
		"create": {errorfs.OpCreate, errorfs.OpMkdirAll},
		"read":   {errorfs.OpOpen, errorfs.OpFileRead, errorfs.OpFileReadAt},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			operations, random := runWithFault(t, kinds, 0), rand.New(rand.NewPCG(1, 2))
			for range seeds(12) {
				nth := 1 + random.Int64N(operations)
				t.Run(fmt.Sprint(nth), func(t *testing.T) { runWithFault(t, kinds, nth) })
			}
		})
	}
}

// A faultyRun goes through all its calls, whichever of them fail.
type faultyRun struct {
	*harness
	fatals atomic.Int64
	// acknowledged has the size of each batch whose post succeeded, and attempted that of every batch.
	acknowledged, attempted map[int]int
	scriptAcknowledged      bool
	errs                    []error
}

// runWithFault fails the nth operation of some kinds, or none if that is 0. It returns how many there were.
func runWithFault(t *testing.T, kinds []errorfs.OpKind, nth int64) int64 {
	f := &faultyRun{acknowledged: map[int]int{}, attempted: map[int]int{}}
	f.harness = newHarness(t, func(h *harness) { h.config.Memory = 32 << 10 })
	f.setSource("users", `{"id": 0, "city": "Oslo"} {"id": 1, "city": "Rome"}`)
	f.setSource("clicks", lines(5, func(i int) string { return fmt.Sprintf(`{"id": %d}`, i) }))
	f.sql(`CREATE TABLE events (batch INT, id INT, filler STRING);
		CREATE TABLE users (id INT PRIMARY KEY, city STRING) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
		CREATE VIEW joined AS SELECT e.batch, e.id, e.filler, u.city FROM events e JOIN users u ON e.id % 2 = u.id;
		CREATE VIEW sizes AS SELECT batch, COUNT(*) AS n FROM joined GROUP BY batch;
		CREATE TABLE out (batch INT PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic'); INSERT INTO out SELECT * FROM sizes`)
	f.post(40)
	f.must(f.Close())

	var seen atomic.Int64
	healthy := f.config
	f.config.Logger, f.config.OnFatal = slog.New(slog.DiscardHandler), func(error) { f.fatals.Add(1) }
	f.faults = errorfs.InjectorFunc(func(op errorfs.Op) error {
		if slices.Contains(kinds, op.Kind) && seen.Add(1) == nth {
			return fmt.Errorf("%s: %w", op.Path, errorfs.ErrInjected)
		}
		return nil
	})
	engine, err := f.tryOpen()
	if f.succeeded(err) {
		f.Engine = engine
		f.work()
	}
	f.checkErrors(nth > 0)

	f.config, f.faults = healthy, nil
	if nth%2 == 1 { // the machine goes down too
		f.files = f.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(uint64(nth), 0))})
	}
	f.open()
	f.checkRecovered()
	return seen.Load()
}

func (f *faultyRun) succeeded(err error) bool {
	if err != nil {
		f.errs = append(f.errs, err)
	}
	return err == nil
}

func (f *faultyRun) post(size int) {
	batch, stopped := len(f.attempted), f.fatals.Load() > 0
	f.attempted[batch] = size
	events := lines(size, func(i int) string { return fmt.Sprintf(`{"batch": %d, "id": %d, "filler": "%0100d"}`, batch, i, i) })
	if f.succeeded(f.harness.post(Post{Table: "events", IdempotencyKey: fmt.Sprint(batch)}, events)) {
		f.acknowledged[batch] = size
		if stopped {
			f.t.Error("a post was acknowledged after OnFatal")
		}
	}
}

// subscribe follows a view until an error, or until the engine closes.
func subscribe(reader Reader) error {
	seq, err := reader.Snapshot(context.Background(), func(*changelog.Part) error { return nil })
	if err != nil {
		return err
	}
	stream := reader.Changes(seq)
	defer stream.Close()
	for {
		changed := reader.Changed()
		if part, err := stream.Next(); err != nil {
			return err
		} else if part == nil {
			<-changed
		}
	}
}

func (f *faultyRun) work() {
	ctx, reader := f.t.Context(), f.reader("joined")
	var subscriber sync.WaitGroup
	subscriber.Go(func() { _ = subscribe(reader) }) // it ends with an error even when all goes well

	f.post(3)
	f.post(250) // more than fits in memory
	_, err := f.Exec(ctx, Script{SQL: `CREATE TABLE clicks (id INT) WITH ('connector' = 'feed');
		CREATE VIEW cities AS SELECT city, COUNT(*) AS n, MAX(filler) AS longest FROM joined GROUP BY city`})
	f.scriptAcknowledged = f.succeeded(err)
	f.setSource("users", `{"id": 0, "city": "Oslo"} {"id": 1, "city": "Bern"}`)
	_, err = f.Refresh(ctx, "users", false)
	f.succeeded(err)
	f.post(20)
	f.succeeded(f.tryUpkeep())
	_, err = reader.Page(ctx, "", 1000, nil)
	f.succeeded(err)
	_, err = f.Exec(ctx, Script{SQL: "SELECT COUNT(*) FROM joined"})
	f.succeeded(err)
	f.post(3)
	f.List(KindSink)
	f.Stats()

	if f.fatals.Load() > 0 {
		subscriber.Wait() // the failure alone must release it
		if _, err := f.Exec(ctx, Script{SQL: "SHOW TABLES"}); !errors.Is(err, disk.ErrFailed) {
			f.t.Errorf("after the failure, a call gave %v", err)
		}
	}
	f.succeeded(f.Close())
	subscriber.Wait()
}

func (f *faultyRun) checkErrors(injected bool) {
	for _, err := range f.errs {
		if !injected || !strings.Contains(err.Error(), errorfs.ErrInjected.Error()) {
			f.t.Errorf("an error that does not name the fault: %v", err)
		}
	}
	failed := errors.Is(errors.Join(f.errs...), disk.ErrFailed)
	if fatals := f.fatals.Load(); fatals > 1 || (failed && fatals == 0) {
		f.t.Errorf("OnFatal was called %d times, with the errors %v", fatals, f.errs)
	}
}

func (h *harness) selected(query string) (rows []string) {
	result := h.sql(query)[0]
	for _, values := range result.Rows {
		rows = append(rows, printRow(result.Columns, values))
	}
	slices.Sort(rows)
	return rows
}

func (f *faultyRun) checkRecovered() {
	sizes := f.selected("SELECT batch, COUNT(*) FROM events GROUP BY batch")
	var want []string
	for batch, size := range f.attempted {
		if whole := fmt.Sprint(batch, " | ", size); f.acknowledged[batch] > 0 || slices.Contains(sizes, whole) {
			want = append(want, whole)
		}
	}
	slices.Sort(want)
	f.equal("the posts", sizes, want)
	f.equal("the join", f.rows("joined", 1000), f.selected("SELECT e.*, u.city FROM events e JOIN users u ON e.id % 2 = u.id"))
	f.equal("the aggregate", f.rows("sizes", 1000), want)
	f.equal("the topic", slices.Sorted(maps.Values(f.delivered("out").latest)), want)

	_, noTable := f.Info(KindTable, "clicks")
	_, noView := f.Info(KindView, "cities")
	if (noTable == nil) != (noView == nil) || (f.scriptAcknowledged && noView != nil) {
		f.t.Fatalf("of the script, the table gives %v and the view %v", noTable, noView)
	}
	if noView == nil {
		f.equal("the later view", f.rows("cities", 10), f.selected("SELECT city, COUNT(*), MAX(filler) FROM joined GROUP BY city"))
		f.drainSources()
		f.equal("the source", f.rows("clicks", 10), []string{"0", "1", "2", "3", "4"})
	}
}

func TestAnInterruptedCallSaysWhy(t *testing.T) {
	for want, interrupt := range map[string]func(*harness){
		"the disk is gone":            func(h *harness) { h.db().Latch.Trip(errors.New("the disk is gone")) },
		"the server is shutting down": func(h *harness) { _ = h.Close() },
	} {
		t.Run(want, func(t *testing.T) {
			var other sync.WaitGroup
			h := newHarness(t, withSlowScan(func(ctx context.Context, h *harness) error {
				other.Go(func() { interrupt(h) })
				<-ctx.Done()
				return ctx.Err()
			}), func(h *harness) { h.config.Logger = slog.New(slog.DiscardHandler) })
			_, err := h.Exec(t.Context(), Script{SQL: "CREATE TABLE events (n INT)" + slowTable})
			other.Wait()
			_ = h.Close() // it repeats a failure
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("the script gave %v", err)
			}
		})
	}
}

func TestAPanicInATransactionStopsOnlyItsEngine(t *testing.T) {
	var fatals []error
	h := newHarness(t, func(h *harness) {
		h.config.Logger, h.config.OnFatal = slog.New(slog.DiscardHandler), func(err error) { fatals = append(fatals, err) }
	})
	h.sql("CREATE TABLE s (n INT); CREATE VIEW total AS SELECT SUM(n) AS n FROM s")
	h.must(h.post(Post{Table: "s"}, `{"n": 1}`))
	// A reply that is stored under a key is made within the transaction.
	failed := h.post(Post{Table: "s", IdempotencyKey: "k", Reply: func(*Outcome) []byte { panic("a bug") }}, `{"n": 10}`)
	_, later := h.Post(t.Context(), Post{Table: "s", Decode: func(*row.Schema, *row.Batch) error { return nil }})
	closed := h.Close()
	for _, err := range append(fatals, failed, later, closed) {
		if len(fatals) != 1 || !errors.Is(err, disk.ErrFailed) || !strings.Contains(err.Error(), "a bug") {
			t.Fatalf("after %d calls of OnFatal, got %v", len(fatals), err)
		}
	}
	h.open()
	h.equal("the total", h.rows("total", 10), []string{"1"})
}
