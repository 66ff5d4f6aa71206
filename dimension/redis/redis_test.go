package redis

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestMain(m *testing.M) { testservices.Main(m) }

var (
	schema  = row.Schema{Columns: []row.Column{{Name: "name", Type: row.StringType}}}
	errDown = dimension.Unreachable(errors.New("down"))
)

// source emits its names, with "" as NULL, and then fails with err if that is set.
type source struct {
	names []string
	asOf  int64
	err   error
}

func (s *source) Describe(context.Context) (row.Schema, error) { return schema, s.err }
func (s *source) Schedule() connector.Schedule                 { return connector.Schedule{} }
func (s *source) Close() error                                 { return nil }

func (s *source) Scan(_ context.Context, _ connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	for _, name := range s.names {
		batch := row.Batch{Width: 1}
		if values := batch.Add(1); name != "" {
			values[0] = row.String(name)
		}
		if err := emit(&batch); err != nil {
			return connector.Version{}, err
		}
	}
	return connector.Version{AsOf: time.Unix(s.asOf, 0), Tier: "test"}, s.err
}

func openCache(t *testing.T, url string) *Cache {
	cache, err := Open(url)
	if err != nil {
		t.Fatal(err)
	}
	cache.upkeep = 20 * time.Millisecond
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

func wrap(t *testing.T, cache *Cache, s *source) *table {
	d := cache.Wrap(s, dimension.Identity{Definition: "users", Secret: "hunter2"}, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { _ = d.Close() })
	return d.(*table)
}

func scan(t *testing.T, d connector.Dimension, reason connector.Reason) (names []string, version connector.Version, err error) {
	request := connector.Scan{Schema: &schema, Reason: reason, Restart: func() { names = nil }}
	version, err = d.Scan(t.Context(), request, func(batch *row.Batch) error {
		for _, v := range batch.Values {
			names = append(names, strings.Clone(v.Text()))
		}
		return nil
	})
	return names, version, err
}

func commit(t *testing.T, d connector.Dimension, committed bool) {
	t.Helper()
	_, version, err := scan(t, d, connector.Manual)
	if err != nil {
		t.Fatal(err)
	}
	version.Settle(committed)
}

// awaitCopy waits until a new server, whose source is cut in mid-scan, would load this copy.
func awaitCopy(t *testing.T, cache *Cache, asOf int64, want ...string) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		d := wrap(t, cache, &source{names: []string{"partial"}, err: errDown})
		names, version, err := scan(t, d, connector.FirstLoad)
		_ = d.Close()
		if err == nil && slices.Equal(names, want) && version.AsOf.Unix() == asOf && version.Tier == "redis" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("Redis holds %d rows as of %d, %v; want %d as of %d", len(names), version.AsOf.Unix(), err, len(want), asOf)
		}
	}
}

func TestOnlyAFirstLoadOfAnUnreachableSourceUsesTheCopy(t *testing.T) {
	cache := openCache(t, testservices.Redis(t).URL)
	commit(t, wrap(t, cache, &source{names: []string{"Ann", "", "Ann"}, asOf: 1}), true)
	awaitCopy(t, cache, 1, "Ann", "", "Ann")

	down := wrap(t, cache, &source{err: errDown})
	if got, err := down.Describe(t.Context()); err != nil || got.Columns[0].Name != "name" || got.Keyed() {
		t.Errorf("Describe = %v, %v", got, err)
	}
	for _, reason := range []connector.Reason{connector.Periodic, connector.Manual} {
		if _, _, err := scan(t, down, reason); err == nil {
			t.Errorf("a scan for reason %d used the copy", reason)
		}
	}
	if _, _, err := scan(t, wrap(t, cache, &source{err: errors.New("denied")}), connector.FirstLoad); err == nil {
		t.Error("a refusal used the copy")
	}
	other := connector.Scan{Schema: &row.Schema{Columns: []row.Column{{Name: "name", Type: row.IntType}}}}
	if _, err := down.Scan(t.Context(), other, func(*row.Batch) error { return nil }); err == nil {
		t.Error("a copy with other columns was used")
	}
}

func TestNeitherAnOlderNorAnUncommittedScanIsPublished(t *testing.T) {
	cache := openCache(t, testservices.Redis(t).URL)
	for _, step := range []struct {
		source
		committed bool
		wantAsOf  int64
		want      []string
	}{
		{source{names: []string{"b"}, asOf: 20}, true, 20, []string{"b"}},
		{source{names: []string{"a"}, asOf: 3}, true, 20, []string{"b"}},
		{source{names: []string{"c"}, asOf: 30}, false, 20, []string{"b"}},
		{source{names: []string{"b"}, asOf: 40}, true, 40, []string{"b"}},
		{source{asOf: 50}, true, 50, nil},
	} {
		d := wrap(t, cache, &step.source)
		commit(t, d, step.committed)
		_ = d.Close()
		awaitCopy(t, cache, step.wantAsOf, step.want...)
	}
	// The script must hold the line too, for a server that read the pointer before another moved it.
	late := wrap(t, cache, &source{})
	if err := late.store.swap(t.Context(), newRecorder(nil).finish(&row.Schema{}, time.Unix(45, 0))); err != nil {
		t.Fatal(err)
	}
	awaitCopy(t, cache, 50)
}

func manyNames(n int, salt string) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, salt, i)))
	}
	return names
}

func TestALargeCopyIsSpooledPatchedAndRepaired(t *testing.T) {
	cache := openCache(t, testservices.Redis(t).URL)
	s := &source{names: manyNames(60_000, ""), asOf: 1}
	d := wrap(t, cache, s)
	keys := func() []string { return cache.client.Keys(t.Context(), "*").Val() }
	commit(t, d, true)
	awaitCopy(t, cache, 1, s.names...)
	before := len(keys())

	s.names, s.asOf = slices.Insert(s.names, 10, "new"), 2
	commit(t, d, true)
	awaitCopy(t, cache, 2, s.names...)
	if after := len(keys()); before < 8 || after > before+3 {
		t.Errorf("one new row took the keys from %d to %d", before, after)
	}
	for _, key := range keys() {
		if ttl := cache.client.PTTL(t.Context(), key).Val(); ttl <= 0 || strings.Contains(key, "hunter2") {
			t.Errorf("key %s has TTL %v", key, ttl)
		}
	}

	cache.client.FlushAll(t.Context())
	awaitCopy(t, cache, 2, s.names...)
	cache.client.Set(t.Context(), d.store.blobKey(d.publisher.latest.Load().blobs[3].id), "\x01\x00x", time.Hour)
	awaitCopy(t, cache, 2, s.names...)

	for s.asOf = 3; s.asOf < 8; s.asOf++ {
		s.names = manyNames(60_000, fmt.Sprint(s.asOf, " "))
		commit(t, d, true)
		latest, inMemory := d.publisher.latest.Load(), 0
		for _, b := range latest.blobs {
			inMemory += len(b.data)
		}
		if spooled := latest.spool.size.Load(); inMemory > memoryBytes+4096 || spooled > 3*latest.bytes {
			t.Errorf("a copy of %d bytes takes %d in memory and %d on disk", latest.bytes, inMemory, spooled)
		}
	}
	awaitCopy(t, cache, 7, s.names...)
}

func TestARestartedServerRenewsTheCopy(t *testing.T) {
	cache := openCache(t, testservices.Redis(t).URL)
	first := wrap(t, cache, &source{names: []string{"Ann"}, asOf: 1})
	commit(t, first, true)
	_ = first.Close()
	awaitCopy(t, cache, 1, "Ann")
	keys := cache.client.Keys(t.Context(), "*").Val()
	for _, key := range keys {
		cache.client.Expire(t.Context(), key, time.Minute)
	}
	if err := first.store.maintain(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		if ttl := cache.client.TTL(t.Context(), key).Val(); ttl < time.Hour {
			t.Errorf("%s has TTL %v", key, ttl)
		}
	}
}

func TestScansDoNotNeedRedis(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	// With these timeouts, a scan that waited for Redis would hang the test.
	stuck := wrap(t, openCache(t, "redis://"+silent.Addr().String()+"?read_timeout=1h"), &source{names: []string{"Ann"}})
	for range 3 {
		commit(t, stuck, true)
	}

	relay := testservices.NewRelay(t, testservices.Redis(t).Addr)
	cache := openCache(t, "redis://"+relay.Addr)
	relay.Cut()
	commit(t, wrap(t, cache, &source{names: []string{"Ann"}, asOf: 1}), true)
	if _, _, err := scan(t, wrap(t, cache, &source{err: errDown}), connector.FirstLoad); !errors.Is(err, errDown) {
		t.Errorf("with both down, the error is %v", err)
	}
	relay.Restore()
	awaitCopy(t, cache, 1, "Ann")
}

func TestBadURLsAreRefusedWithoutThePassword(t *testing.T) {
	for _, url := range []string{"", "localhost:6379", "http://:hunter2@h", "redis://:hunter2%zz@h", "redis://h/hunter2", "redis://h?hunter2=1"} {
		if _, err := Open(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q) = %v", url, err)
		}
	}
}
