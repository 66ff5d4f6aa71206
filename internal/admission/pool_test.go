package admission

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/joinery/joinery/internal/problem"
)

// newPool has room for four scans, of which two may be of one table.
func newPool() *Pool {
	return NewPool(Limits{
		ScanBytes: 4 * scanBytes, SnapshotBytes: 4 << 20, ResultBytes: 1 << 20, LargestResult: 8 << 20,
		Cores: 1, Queued: 2, Patience: 30 * time.Second,
	})
}

func begin(ctx context.Context, t *testing.T, p *Pool, name string) *Scan {
	t.Helper()
	scan, err := p.Begin(ctx, name)
	if err != nil {
		t.Fatal(err)
	}
	return scan
}

// aside runs a call until it ends or blocks, and returns where its error will be.
func aside(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func scanOnce(ctx context.Context, p *Pool, name string) func() error {
	return func() error {
		scan, err := p.Begin(ctx, name)
		scan.End()
		return err
	}
}

func expectProblem(t *testing.T, err error, code problem.Code, says string) {
	t.Helper()
	if known, ok := errors.AsType[*problem.Error](err); !ok || known.Code != code || !strings.Contains(known.Detail, says) {
		t.Errorf("got %v, want %s that says %q", err, code, says)
	}
}

func expectFree(t *testing.T, p *Pool) {
	t.Helper()
	if stats := p.Stats(); stats.Bytes != 0 || stats.Waiting != 0 || len(p.shares) != 0 || p.largeResult.used.Load() != 0 {
		t.Errorf("the pool is still in use: %+v", stats)
	}
}

func TestScansQueueWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newPool(), t.Context()
		holder := new(Client)
		first, second := begin(WithClient(ctx, holder), t, p, "a"), begin(ctx, t, p, "a")
		if holder.BlocksOthers() {
			t.Error("a client blocks others while nobody waits")
		}
		leaving, leave := context.WithCancel(ctx)
		left, tired := aside(scanOnce(leaving, p, "a")), aside(scanOnce(ctx, p, "a"))
		patient := aside(scanOnce(WithClient(ctx, &Client{Patient: true}), p, "a"))
		expectProblem(t, scanOnce(ctx, p, "a")(), problem.Overloaded, "limit of 2 reads")
		if err := errors.Join(scanOnce(ctx, p, "b")(), scanOnce(Exempt(ctx), p, "a")()); err != nil || !holder.BlocksOthers() {
			t.Errorf("reads that need no part of the share got %v, or its holder is not in the way", err)
		}

		leave()
		if err := <-left; !errors.Is(err, context.Canceled) {
			t.Errorf("a read whose client left got %v", err)
		}
		expectProblem(t, <-tired, problem.Overloaded, "2 MB of --memory")
		time.Sleep(time.Hour)
		first.End()
		if err := <-patient; err != nil {
			t.Error(err)
		}
		second.End()
		expectFree(t, p)
	})
}

func TestScansTakeTurnsOnTheCores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newPool(), time.Now()
		var (
			scans   sync.WaitGroup
			working atomic.Int32
		)
		for name, steps := range map[string]int{"long": 1000, "longer": 2000, "short": 10} {
			scans.Go(func() {
				scan := begin(t.Context(), t, p, name)
				defer scan.End()
				for range steps {
					if err := scan.Work(t.Context()); err != nil || working.Add(1) > 1 {
						t.Errorf("two scans have one core, or %v", err)
					}
					time.Sleep(time.Millisecond)
					working.Add(-1)
				}
				if took := time.Since(began); took > time.Duration(4*steps)*time.Millisecond {
					t.Errorf("the %s scan took %s", name, took)
				}
			})
		}
		scans.Wait()
		expectFree(t, p)
	})
}

func TestOneLongStepDoesNotStopTheOtherScans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newPool(), t.Context()
		stuck, other := begin(ctx, t, p, "a"), begin(ctx, t, p, "b")
		if err := errors.Join(stuck.Work(ctx), other.Work(ctx)); err != nil || other.Waited() != overrun {
			t.Errorf("the other scan waited %s, and got %v", other.Waited(), err)
		}
		stuck.End()
		other.End()
		if !p.cores.TryAcquire(1) || !p.spareCores.TryAcquire(1) {
			t.Error("a core is still taken")
		}
	})
}

func TestASnapshotIsTakenAgainUntilItFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newPool(), t.Context()
		size, open := int64(3<<20), 0
		take := func() (int64, error) {
			open++
			return size, nil
		}
		drop := func() {
			open--
			size /= 2
		}
		first, second := begin(ctx, t, p, "a"), begin(ctx, t, p, "a")
		if err := errors.Join(first.Snapshot(ctx, take, drop), second.Snapshot(ctx, take, drop)); err != nil {
			t.Fatal(err)
		}
		if held := p.snapshots.used.Load(); open != 2 || held != 3<<20+3<<18 {
			t.Errorf("%d snapshots are open, and count for %d bytes", open, held)
		}
		first.End()
		second.End()
		expectFree(t, p)
	})
}

func TestOneResultAtATimeIsLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool()
		keep := func(c *Client, bytes int64) func() error {
			return func() error {
				scan := begin(WithClient(t.Context(), c), t, p, "a")
				defer scan.End()
				return scan.Keep(t.Context(), bytes)
			}
		}
		var large, small, next Client
		if err := errors.Join(keep(&large, 5<<20)(), keep(&small, 1<<20)()); err != nil {
			t.Fatal(err)
		}
		waiting := aside(keep(&next, 5<<20))
		if len(waiting) > 0 || !large.BlocksOthers() || small.BlocksOthers() {
			t.Error("a large result did not wait for the other, and for that alone")
		}
		expectProblem(t, keep(&large, 5<<20)(), problem.QueryFailed, "at most 8 MB")
		large.Release()
		if err := <-waiting; err != nil {
			t.Error(err)
		}
		small.Release()
		next.Release()
		expectFree(t, p)
	})
}
