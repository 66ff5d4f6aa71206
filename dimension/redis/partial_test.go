package redis

import (
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/internal/testservices"
)

// sharer is one server's use of a PARTIAL table in Redis.
type sharer struct {
	*sharedKeys
	t     *testing.T
	cache *Cache
	drops atomic.Int64
}

func newSharer(t *testing.T, address, dir string) *sharer {
	cache, err := Open("redis://" + address)
	if err != nil {
		t.Fatal(err)
	}
	s := &sharer{t: t, cache: cache}
	s.sharedKeys = cache.WithNotes(dir).(partial.Sharer).Share(dimension.Identity{Definition: "users"}, time.Hour,
		func(time.Time) { s.drops.Add(1) }, slog.New(slog.DiscardHandler)).(*sharedKeys)
	t.Cleanup(func() {
		s.Close()
		_ = cache.Close()
	})
	<-s.firstHeartbeat
	return s
}

// crash stops a server without its leaving the list of members.
func (s *sharer) crash() {
	_ = s.cache.Close()
	s.Close()
}

func (s *sharer) get(key string) partial.Entry {
	entries := []partial.Entry{{Key: key}}
	s.Get(s.t.Context(), entries)
	return entries[0]
}

func (s *sharer) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("gave up waiting for " + what)
		}
	}
}

// put returns once Redis serves the rows.
func (s *sharer) put(key, rows string) {
	s.t.Helper()
	s.await("a write", func() bool {
		s.Put([]partial.Entry{{Key: key, Rows: []byte(rows), Loaded: time.Now()}})
		return string(s.get(key).Rows) == rows
	})
}

// drain returns once Redis has had all that was put before. The marker may share a batch with that; the probe cannot.
func (s *sharer) drain() {
	s.t.Helper()
	s.put("marker", time.Now().String())
	s.put("probe", time.Now().String())
}

// want checks a key while Redis is known to be answering.
func (s *sharer) want(key, rows string) {
	s.t.Helper()
	var got partial.Entry
	s.await("an answer", func() bool {
		s.drain()
		entries := []partial.Entry{{Key: key}, {Key: "probe"}}
		s.Get(s.t.Context(), entries)
		got = entries[0]
		return !entries[1].Loaded.IsZero()
	})
	if string(got.Rows) != rows || got.Loaded.IsZero() != (rows == "") {
		s.t.Errorf("%s = %q from %v, want %q", key, got.Rows, got.Loaded, rows)
	}
}

func (s *sharer) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestASharedAnswerKeepsItsAgeAndIsNeverReplacedByAnOlderOne(t *testing.T) {
	t.Parallel()
	address := testservices.Redis(t).Addr
	a, b := newSharer(t, address, ""), newSharer(t, address, "")
	a.put("slow", "loader")
	early := time.Now().Add(-time.Millisecond)
	a.put("1", "new")
	a.put("2", "changed")
	written := time.Now()
	a.Forget([]string{"2"})
	b.Put([]partial.Entry{{Key: "1", Rows: []byte("old"), Loaded: early}, {Key: "2", Rows: []byte("old"), Loaded: early}})
	b.want("1", "new")
	b.want("2", "")
	if loaded := b.get("1").Loaded; loaded.After(written) {
		t.Errorf("reading made the answer %s younger", loaded.Sub(written))
	}
	b.put("2", "reloaded")
}

func TestAnInvalidationReachesEveryServer(t *testing.T) {
	t.Parallel()
	address := testservices.Redis(t).Addr
	a, b := newSharer(t, address, ""), newSharer(t, address, "")
	b.put("1", "old")
	early := time.Now()
	a.must(a.Invalidate(t.Context()))
	b.await("the drop", func() bool { return b.drops.Load() == 1 })
	b.Put([]partial.Entry{{Key: "2", Rows: []byte("slow"), Loaded: early}})
	b.want("1", "")
	b.want("2", "")
}

func TestWhatRedisHeldThroughAMissedInvalidationIsNotServed(t *testing.T) {
	for name, c := range map[string]struct{ notes, restartBefore, restartAfter bool }{
		"by the same process":              {},
		"after a crash":                    {restartAfter: true},
		"after a crash, with notes":        {notes: true, restartAfter: true},
		"if Redis was down from the start": {notes: true, restartBefore: true, restartAfter: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			relay, dir := testservices.NewRelay(t, testservices.Redis(t).Addr), ""
			if c.notes {
				dir = t.TempDir()
			}
			a := newSharer(t, relay.Addr, dir)
			a.put("1", "old")
			if c.restartBefore {
				a.Close()
			}
			relay.Cut()
			if c.restartBefore {
				a = newSharer(t, relay.Addr, dir)
			}
			a.must(a.Invalidate(t.Context()))
			if c.restartAfter {
				a.crash()
			}
			relay.Restore()
			if c.restartAfter {
				a = newSharer(t, relay.Addr, dir)
			}
			a.want("1", "")
			a.await("every member to apply the drop", func() bool { v := a.lastReply.Load(); return v != nil && v.applied })
			a.Close()
			newSharer(t, relay.Addr, "").want("1", "")
		})
	}
}

func TestARestartThatOwesNothingIsWarm(t *testing.T) {
	t.Parallel()
	address, dir := testservices.Redis(t).Addr, t.TempDir()
	a := newSharer(t, address, dir)
	a.must(a.Invalidate(t.Context()))
	a.put("1", "kept")
	a.crash()
	a = newSharer(t, address, dir)
	a.want("1", "kept")
	a.Close()
	newSharer(t, address, "").want("1", "kept")
}

func TestADamagedFullOrFlushedRedisGivesNothingWrongAndHeals(t *testing.T) {
	t.Parallel()
	a := newSharer(t, testservices.Redis(t).Addr, "")
	ctx, client := t.Context(), a.cache.client
	a.put("damaged", "Ann")
	a.drain() // a repeat that put left queued would mend the damage
	names, err := client.Keys(ctx, "*damaged").Result()
	a.must(err)
	a.must(client.Append(ctx, names[0], "x").Err())
	a.want("damaged", "")

	a.put("1", "old")
	a.must(client.ConfigSet(ctx, "maxmemory", "1").Err())
	a.Forget([]string{"1"})
	if got := a.get("1"); !got.Loaded.IsZero() {
		t.Errorf("a full Redis gave %q", got.Rows)
	}
	a.must(client.ConfigSet(ctx, "maxmemory", "0").Err())
	a.want("1", "")
	a.must(client.FlushAll(ctx).Err())
	a.put("1", "new")
}

func TestASilentRedisIsLeftOut(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	a := newSharer(t, silent.Addr().String(), "")
	for range 1000 { // each would take answerTimeout if it asked
		a.Put([]partial.Entry{{Key: "1", Rows: make([]byte, 64<<10), Loaded: time.Now()}})
		if got := a.get("1"); !got.Loaded.IsZero() || a.lastReply.Load() != nil {
			t.Fatalf("got %v", got)
		}
	}
	a.must(a.Invalidate(t.Context()))
}
