package redis

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestMain(m *testing.M) { testservices.Main(m) }

var (
	nameSchema = row.Schema{Key: []int{0}, Columns: []row.Column{{Name: "id", Type: row.IntType}, {Name: "name", Type: row.StringType}}}
	errDown    = dimension.Unreachable(errors.New("down"))
)

func openCache(t *testing.T, url string) *Cache {
	cache, err := Open(url)
	noError(t, err)
	cache.upkeep = 50 * time.Millisecond
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// ledger is a source table that remembers the order of its writes, so that it can be read in part.
type ledger struct {
	rows    map[int64]string
	written []int64
}

// set writes a row, or deletes it if name is empty.
func (l *ledger) set(id int64, name string) {
	if l.rows == nil {
		l.rows = map[int64]string{}
	}
	l.rows[id], l.written = name, append(l.written, id)
	if name == "" {
		delete(l.rows, id)
	}
}

// ledgerSource reads a ledger. Its Position is the number of writes that it has seen.
type ledgerSource struct {
	*ledger
	schedule connector.Schedule
	// wholeOnly gives no Position, and byGone reports deletions through Gone.
	wholeOnly, byGone bool
	err               error
	scans, sent       int
}

func (s *ledgerSource) Describe(context.Context) (row.Schema, error) { return nameSchema, s.err }
func (s *ledgerSource) Schedule() connector.Schedule                 { return s.schedule }
func (s *ledgerSource) Close() error                                 { return nil }

func (s *ledgerSource) Scan(_ context.Context, request connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	s.scans++
	if s.err != nil {
		return connector.Version{}, s.err
	}
	version, send := connector.Version{AsOf: time.Now(), Tier: "ledger", Partial: request.Position != nil}, s.rows
	if !s.wholeOnly {
		version.Position = binary.AppendUvarint(nil, uint64(len(s.written)))
	}
	if version.Partial {
		from, _ := binary.Uvarint(request.Position)
		if int(from) == len(s.written) && request.Reason == connector.Periodic {
			return connector.Version{AsOf: version.AsOf, Tier: version.Tier}, connector.ErrUnchanged
		}
		send = map[int64]string{}
		for _, id := range s.written[from:] {
			if name, exists := s.rows[id]; exists {
				send[id] = name
			} else if !s.byGone {
				request.Delete([]row.Value{row.Int(id), row.Null})
			}
		}
		if s.byGone {
			version.Gone = func(values []row.Value) bool { return s.rows[values[0].Int()] == "" }
		}
	}
	s.sent += len(send)
	return version, emitNames(send, emit)
}

func emitNames(names map[int64]string, emit func(*row.Batch) error) error {
	batch := row.Batch{Width: 2}
	for id, name := range names {
		batch.Append([]row.Value{row.Int(id), row.String(name)}, 1)
	}
	return emit(&batch)
}

// keeper does the engine's part for one server, a scan at a time.
type keeper struct {
	t        *testing.T
	source   *ledgerSource
	table    *table
	position []byte
	version  connector.Version
	// received counts the rows that the last scan emitted, and refuses makes the next ones go uncommitted.
	received int
	refuses  bool

	mu   sync.Mutex
	rows map[int64]string
}

func newKeeper(t *testing.T, cache *Cache, source ledgerSource) *keeper {
	k := &keeper{t: t, source: &source}
	k.start(cache)
	t.Cleanup(func() { _ = k.table.Close() })
	return k
}

// start begins a new run on the same rows.
func (k *keeper) start(cache *Cache) {
	k.table = cache.Wrap(k.source, dimension.Identity{Definition: "names", Secret: "hunter2"}, slog.New(slog.DiscardHandler)).(*table)
}

func (k *keeper) held() map[int64]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.rows
}

func (k *keeper) try(reason connector.Reason) error {
	got := map[int64]string{}
	request := connector.Scan{
		Schema: &nameSchema, Reason: reason, Position: k.position, Restart: func() { clear(got) },
		Held: func(_ context.Context, emit func(*row.Batch) error) error { return emitNames(k.held(), emit) },
	}
	if reason != connector.FirstLoad {
		request.Delete = func(values []row.Value) { got[values[0].Int()] = "" }
	}
	version, err := k.table.Scan(k.t.Context(), request, func(batch *row.Batch) error {
		for i := range batch.Len() {
			id := batch.Row(i)[0].Int()
			if _, repeated := got[id]; repeated {
				k.t.Errorf("row %d came twice", id)
			}
			got[id] = strings.Clone(batch.Row(i)[1].Text())
		}
		return nil
	})
	k.received = len(got)
	if errors.Is(err, connector.ErrUnchanged) {
		k.position, k.version = version.Position, version
		return nil
	} else if err != nil {
		return err
	}
	if !k.refuses {
		k.commit(version, got)
	}
	version.Settle(!k.refuses)
	return nil
}

func (k *keeper) commit(version connector.Version, got map[int64]string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for id, name := range k.rows {
		_, mentioned := got[id]
		if version.Partial && !mentioned && (version.Gone == nil || !version.Gone([]row.Value{row.Int(id), row.String(name)})) {
			got[id] = name
		}
	}
	maps.DeleteFunc(got, func(_ int64, name string) bool { return name == "" })
	k.rows, k.position, k.version = got, version.Position, version
}

func (k *keeper) scan(reason connector.Reason) *keeper {
	k.t.Helper()
	noError(k.t, k.try(reason))
	return k
}

// published waits until Redis has this server's last read, and returns the pointer.
func (k *keeper) published() (p *pointer) {
	k.t.Helper()
	waitUntil(k.t, "the read is published", func() bool {
		p = parsePointer(k.table.store.client.Get(k.t.Context(), k.table.store.key(pointerKey)).Val())
		return p != nil && p.Stamp == k.table.current().stamp && !p.needsCompaction()
	})
	return p
}

func (k *keeper) wantCurrent() *keeper {
	k.t.Helper()
	if got := k.held(); !maps.Equal(got, k.source.rows) {
		k.t.Fatalf("the server has %d rows, %.20q first; the source has %d, %.20q first", len(got), got[1], len(k.source.rows), k.source.rows[1])
	}
	return k
}
