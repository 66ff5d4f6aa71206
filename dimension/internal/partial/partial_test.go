package partial

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/row"
)

var users = &row.Schema{Columns: []row.Column{{Name: "id", Type: row.IntType}, {Name: "name", Type: row.StringType}}, Key: []int{0}}

// shop is a cache over a source whose queries read at once, and answer after delay.
type shop struct {
	*Cache
	t     *testing.T
	index connector.Index

	mu             sync.Mutex
	names          map[int64]string
	delay          time.Duration
	failures       int
	queries, asked int
}

var errDown = errors.New("down")

func inShop(t *testing.T, adjust func(*Policy), test func(s *shop)) {
	synctest.Test(t, func(t *testing.T) { test(newShop(t, adjust)) })
}

func newShop(t *testing.T, adjust func(*Policy)) *shop {
	policy := Policy{MaxRows: 1000, MaxBytes: 1 << 20, AfterWrite: time.Minute, AfterAccess: Forever, Absence: true, RetryWithin: time.Minute}
	if adjust != nil {
		adjust(&policy)
	}
	s := &shop{t: t, names: map[int64]string{1: "Ann", 2: "Bo"}, delay: time.Microsecond}
	s.Cache = New(Source{"source", s.fetch}, policy, nil, dimension.Identity{}, nil)
	t.Cleanup(s.Close)
	s.index, _ = s.Index(users, users.Key)
	return s
}

func (s *shop) fetch(ctx context.Context, _ *Matcher, keys [][]byte, found func(int, []row.Value) error) error {
	s.mu.Lock()
	s.queries, s.asked, s.failures = s.queries+1, s.asked+len(keys), s.failures-1
	delay, failed := s.delay, s.failures >= 0
	for i, key := range keys {
		if id, _ := row.DecodeValue(key); s.names[id.Int()] != "" {
			_ = found(i, []row.Value{id, row.String(s.names[id.Int()])})
		}
	}
	s.mu.Unlock()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
	}
	if failed {
		return errDown
	}
	return nil
}

func (s *shop) set(change func()) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func request(ids ...int64) (r connector.Request) {
	for _, id := range ids {
		r.Keys = append(r.Keys, row.AppendValue(nil, row.Int(id)))
	}
	return r
}

func (s *shop) find(ctx context.Context, r connector.Request) string {
	names := make([]string, len(r.Keys))
	err := s.index.Find(ctx, r, func(key int, encoded []byte) {
		var values [2]row.Value
		row.DecodeRow(values[:], encoded)
		names[key] += values[1].Text()
	})
	if err != nil {
		return err.Error()
	}
	return strings.Join(names, ",")
}

func (s *shop) want(want string, ids ...int64) {
	s.t.Helper()
	if got := s.find(s.t.Context(), request(ids...)); got != want {
		s.t.Errorf("keys %v gave %q, want %q", ids, got, want)
	}
}

func (s *shop) wantAsked(queries, keys int) {
	s.t.Helper()
	s.set(func() {})
	if s.queries != queries || s.asked != keys {
		s.t.Errorf("the source had %d queries for %d keys, want %d for %d", s.queries, s.asked, queries, keys)
	}
}

func TestRowsAndAbsenceAreKeptUntilTheyExpire(t *testing.T) {
	inShop(t, nil, func(s *shop) {
		s.want("Ann,Bo,", 1, 2, 3)
		s.set(func() { s.names = map[int64]string{1: "Al", 3: "Cy"} })
		time.Sleep(59 * time.Second)
		s.want("Ann,Bo,", 1, 2, 3)
		time.Sleep(time.Second)
		s.want("Al,,Cy", 1, 2, 3)
		s.wantAsked(2, 6)
		if tiers := s.Tiers(); tiers["memory"] != 3 || tiers["source"] != 6 {
			t.Errorf("tiers = %v", tiers)
		}
	})
}

func TestAbsenceDoesNotCountForARetryOrWhenTurnedOff(t *testing.T) {
	inShop(t, nil, func(s *shop) {
		s.want("Ann,", 1, 3)
		s.set(func() { s.names[3] = "Cy" })
		if got := s.find(s.t.Context(), connector.Request{Keys: request(1, 3).Keys, Retry: true}); got != "Ann,Cy" {
			t.Errorf("a retry gave %q", got)
		}
		s.want("Cy", 3)
		s.wantAsked(2, 3)
	})
	inShop(t, func(p *Policy) { p.Absence = false }, func(s *shop) {
		s.want("Ann,", 1, 3)
		s.want("Ann,", 1, 3)
		s.wantAsked(2, 3)
	})
}

func TestWithNoCacheEveryRequestAsks(t *testing.T) {
	inShop(t, func(p *Policy) { *p = Policy{} }, func(s *shop) {
		var requests sync.WaitGroup
		for range 3 {
			requests.Go(func() { s.want("Ann,", 1, 3) })
		}
		requests.Wait()
		s.want("Ann,", 1, 3)
		s.wantAsked(4, 8)
	})
}

func TestConcurrentMissesShareAFetchThatOutlivesItsFirstRequest(t *testing.T) {
	inShop(t, nil, func(s *shop) {
		s.delay = time.Second
		impatient, cancel := context.WithTimeout(s.t.Context(), time.Second/2)
		defer cancel()
		var requests sync.WaitGroup
		requests.Go(func() { s.find(impatient, request(1, 3)) })
		synctest.Wait()
		for range 20 {
			requests.Go(func() { s.want("Ann,", 1, 3) })
		}
		requests.Wait()
		s.wantAsked(2, 4)
	})
}

func TestASlowLoadIsNeitherJoinedNorKeptOnceOvertaken(t *testing.T) {
	image := &row.Batch{Width: 2}
	image.Append([]row.Value{row.Int(1), row.Null}, 1)
	for name, overtake := range map[string]func(*shop){
		"invalidate": func(s *shop) { _ = s.Invalidate(s.t.Context()) },
		"change":     func(s *shop) { s.Changed(users, image) },
		"retry":      func(s *shop) { s.find(s.t.Context(), connector.Request{Keys: request(1).Keys, Retry: true}) },
	} {
		for _, askMeanwhile := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				inShop(t, nil, func(s *shop) {
					s.delay = time.Second
					go s.want("Ann", 1)
					s.set(func() { s.names[1], s.delay = "Al", time.Microsecond })
					overtake(s)
					time.Sleep(time.Millisecond)
					if askMeanwhile {
						s.want("Al", 1)
					}
					time.Sleep(2 * time.Second)
					s.want("Al", 1)
					s.wantAsked(2, 2)
				})
			})
		}
	}
}

func TestAHotKeyIsRefreshedAheadButNeverServedLate(t *testing.T) {
	inShop(t, nil, func(s *shop) {
		s.want("Ann,Bo", 1, 2)
		s.set(func() { s.names[1] = "Al" })
		for range 3 {
			time.Sleep(16 * time.Second)
			s.want("Ann", 1)
		}
		s.wantAsked(2, 3)
		s.set(func() { s.failures = 1000 })
		for range 3 {
			s.want("Al", 1)
			time.Sleep(19 * time.Second)
		}
		s.want("Al", 1)
		time.Sleep(3 * time.Second)
		s.want("down", 1)
	})
}

func TestAnUnusedRowExpiresAfterAccess(t *testing.T) {
	inShop(t, func(p *Policy) { p.AfterWrite, p.AfterAccess = Forever, time.Minute }, func(s *shop) {
		s.want("Ann,Bo", 1, 2)
		s.set(func() { clear(s.names) })
		for range 5 {
			time.Sleep(50 * time.Second)
			s.want("Ann", 1)
		}
		s.want("Ann,", 1, 2)
	})
}

func TestFailuresAreRetriedAndNeverCached(t *testing.T) {
	inShop(t, func(p *Policy) { p.Retries = 2 }, func(s *shop) {
		s.failures = 5
		s.want("down", 1, 3)
		s.wantAsked(3, 6)
		s.want("Ann,", 1, 3)
		s.wantAsked(6, 12)
	})
}

func TestMemoryIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	for _, bound := range []func(*Policy){func(p *Policy) { p.MaxRows = 50 }, func(p *Policy) { p.MaxBytes = 10 << 10 }} {
		inShop(t, bound, func(s *shop) {
			s.want("Ann", 1)
			for id := int64(10); id < 1000; id++ {
				s.set(func() { s.names[id] = strings.Repeat("x", int(id%200)) })
				s.want(s.names[id], id)
				s.set(func() {})
				s.want("Ann", 1)
				if m := &s.memory; m.rows > s.policy.MaxRows || m.bytes > s.policy.MaxBytes || m.held != int(m.rows) {
					t.Fatalf("memory has %d rows, %d bytes and %d places", m.rows, m.bytes, m.held)
				}
			}
			s.wantAsked(991, 991)
		})
	}
}

func TestAHitAllocatesNothing(t *testing.T) {
	s, r := newShop(t, nil), request(1, 2, 3)
	var sizes []int
	found := func(_ int, encoded []byte) { sizes = append(sizes[:0], len(encoded)) }
	find := func() { _ = s.index.Find(t.Context(), r, found) }
	allocations := testing.AllocsPerRun(100, find)
	for range 50 { // under the race detector, sync.Pool drops entries at random
		allocations = min(allocations, testing.AllocsPerRun(1, find))
	}
	if allocations != 0 || !slices.Equal(sizes, []int{4}) {
		t.Errorf("%v allocations, and rows of %v bytes", allocations, sizes)
	}
}
