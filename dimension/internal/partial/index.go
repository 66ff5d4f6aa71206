package partial

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/row"
)

const (
	// A key is refreshed ahead if a use finds it in the last quarter of its life, and hotHits have gone before.
	hotHits = 2
	// maxRefreshKeys bounds the keys that wait to be refreshed. The others expire as usual.
	maxRefreshKeys = 50_000
	// maxKeptNames keeps one large request from pinning its memory.
	maxKeptNames = 1 << 20
	// refreshQueued takes the place of an entry's hits.
	refreshQueued = -1
)

// index is the lookups by one list of columns.
type index struct {
	*Cache
	by *Matcher
	// prefix starts each of its keys, and stands for the schema and the columns.
	prefix string
	// missedChanges is the last change from before the index was made, which its keys in the shared tier have not had.
	missedChanges time.Duration

	// Guarded by the Cache's lock.
	due        [][]byte
	refreshing bool
}

func (x *index) appendKey(dst, key []byte) []byte { return x.by.Append(append(dst, x.prefix...), key) }

// search is the working memory of one Find.
type search struct {
	connector.Request
	found func(key int, encoded []byte)

	// names holds the cache keys of the request's keys back to back.
	names  []byte
	ends   []int // after a leading 0
	hashes []uint32

	missed, due []int
	waits       []wait
}

type wait struct {
	key int
	flightKey
}

var searches = sync.Pool{New: func() any { return new(search) }}

func (s *search) name(i int) []byte { return s.names[s.ends[i]:s.ends[i+1]] }

func (s *search) nameKeys(x *index) {
	s.names, s.ends, s.hashes = s.names[:0], append(s.ends[:0], 0), s.hashes[:0]
	for _, key := range s.Keys {
		s.names = x.appendKey(s.names, key)
		s.ends = append(s.ends, len(s.names))
	}
	for i := range s.Keys {
		s.hashes = append(s.hashes, keyhash.Of(s.name(i)))
	}
}

func (s *search) deliver(key int, rows []byte) {
	for len(rows) > 0 {
		var first []byte
		first, rows = nextRow(rows)
		s.found(key, first)
	}
}

func (x *index) Find(ctx context.Context, request connector.Request, found func(key int, encoded []byte)) (err error) {
	s := x.searchMemory(request, found)
	for len(s.missed) > 0 && err == nil {
		err = x.resolve(ctx, s)
	}
	x.endSearch(s)
	return err
}

// FindCached implements connector.CachingIndex.
func (x *index) FindCached(request connector.Request, found func(key int, encoded []byte), missed []int) []int {
	s := x.searchMemory(request, found)
	defer x.endSearch(s)
	return append(missed, s.missed...)
}

// searchMemory answers the keys that memory holds, and leaves the others in the search's missed.
func (x *index) searchMemory(request connector.Request, found func(key int, encoded []byte)) *search {
	s := searches.Get().(*search)
	s.Request, s.found = request, found
	s.missed, s.due = s.missed[:0], s.due[:0]
	s.nameKeys(x)
	x.mu.RLock()
	now := x.now()
	for i := range request.Keys {
		if i%prefetchKeys == 0 {
			x.memory.prefetch(s.hashes[i:min(i+prefetchKeys, len(s.hashes))])
		}
		if !x.findInMemory(s, i, now) {
			s.missed = append(s.missed, i)
		}
	}
	x.mu.RUnlock()
	x.answered[tierMemory].Add(int64(len(request.Keys) - len(s.missed)))
	return s
}

func (x *index) endSearch(s *search) {
	if len(s.due) > 0 {
		x.refreshAhead(s)
	}
	s.Request, s.found = (connector.Request{}), nil
	if cap(s.names) <= maxKeptNames {
		searches.Put(s)
	}
}

// findInMemory answers a key if memory holds it.
func (x *index) findInMemory(s *search, i int, now time.Duration) bool {
	e := x.memory.get(s.hashes[i], s.name(i), now)
	if e == nil || s.Retry && e.rowSize == 0 {
		return false
	}
	x.memory.use(e, now)
	switch hits := e.hits.Load(); {
	case hits == refreshQueued:
	case hits < hotHits:
		e.hits.CompareAndSwap(hits, hits+1)
	case now-e.loaded > x.policy.AfterWrite/4*3 && e.hits.CompareAndSwap(hits, refreshQueued):
		s.due = append(s.due, i)
	}
	s.deliver(i, e.answer())
	return true
}

// resolve loads the missed keys that nobody is loading, and waits for the others.
// It leaves in s.missed those whose loader gave up.
func (x *index) resolve(ctx context.Context, s *search) error {
	own := x.joinFlights(s)
	defer clear(s.waits)
	x.load(ctx, own)
	if own.err != nil {
		return own.err
	}
	var answered [tierSource + 1]int64
	for _, w := range s.waits {
		if w.flight != own {
			select {
			case <-w.flight.done:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		switch from := w.flight.tiers[w.at]; {
		case from != unanswered:
			answered[from]++
			s.deliver(w.key, w.flight.entries[w.at].Rows)
		case w.flight.abandoned:
			s.missed = append(s.missed, w.key)
		default:
			return w.flight.err
		}
	}
	x.answered[tierShared].Add(answered[tierShared])
	x.answered[tierSource].Add(answered[tierSource])
	return nil
}

// joinFlights has each missed key wait for a flight that is already loading it. It returns a new flight for the other keys.
func (x *index) joinFlights(s *search) *flight {
	x.mu.Lock()
	defer x.mu.Unlock()
	own := x.newFlight(len(s.missed))
	own.retry, s.waits = s.Retry, s.waits[:0]
	for _, i := range s.missed {
		if x.findInMemory(s, i, own.started) {
			x.answered[tierMemory].Add(1)
			continue
		}
		place, inFlight := x.flights[string(s.name(i))]
		if !inFlight || place.flight != own && (s.Retry || !x.joinable(place, own.started)) {
			place = x.addToFlight(own, string(s.name(i)), s.Keys[i])
		}
		s.waits = append(s.waits, wait{i, place})
	}
	s.missed = s.missed[:0]
	return own
}

// joinable reports whether a flight's answer would be as good as one from memory.
func (x *index) joinable(place flightKey, now time.Duration) bool {
	f := place.flight
	return x.policy.caches() && now-f.started < x.policy.AfterWrite && x.unchangedSince(f.started, hashString(f.entries[place.at].Key))
}

func (c *Cache) unchangedSince(moment time.Duration, hash uint32) bool {
	return moment > c.droppedAt && moment > c.changedAt[hash%changeStripes]
}

func (x *index) refreshAhead(s *search) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, i := range s.due[:min(len(s.due), maxRefreshKeys-len(x.due))] {
		x.due = append(x.due, slices.Clone(s.Keys[i]))
	}
	if !x.refreshing && x.background.Err() == nil {
		x.refreshing = true
		x.refreshers.Go(func() {
			for f := x.nextRefresh(); f != nil; f = x.nextRefresh() {
				x.load(x.background, f) // if it fails, the keys expire, and a request then meets the error
			}
		})
	}
}

func (x *index) nextRefresh() *flight {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refreshing = len(x.due) > 0
	if !x.refreshing {
		return nil
	}
	f := x.newFlight(len(x.due))
	f.refresh = true
	for _, key := range x.due {
		name := string(x.appendKey(nil, key))
		if _, inFlight := x.flights[name]; !inFlight {
			x.addToFlight(f, name, key)
		}
	}
	x.due = nil
	return f
}

// Matcher is the one definition of when keys are equal, for every tier.
type Matcher struct {
	Schema  *row.Schema
	Columns []int
	// literal says that equal keys have equal bytes as they are.
	literal bool
}

// NewMatcher matches by some columns of a schema.
func NewMatcher(schema *row.Schema, columns []int) *Matcher {
	return &Matcher{Schema: schema, Columns: slices.Clone(columns), literal: !slices.ContainsFunc(columns, func(c int) bool {
		t := &schema.Columns[c].Type
		return t.Collation != nil || t.Kind.IsFloating()
	})}
}

// Append appends bytes that are equal for two keys exactly when they match. A key is as row.AppendValues encodes it.
func (m *Matcher) Append(dst, key []byte) []byte {
	if m.literal {
		return append(dst, key...)
	}
	for _, c := range m.Columns {
		value, size := row.DecodeValue(key)
		switch t := &m.Schema.Columns[c].Type; {
		case t.Collation != nil && !value.IsNull():
			const header = 5 // a mark that no NULL has, and the length
			start := len(dst)
			dst = t.Collation.AppendKey(append(dst, 1, 0, 0, 0, 0), value.Text())
			binary.BigEndian.PutUint32(dst[start+1:], uint32(len(dst)-start-header))
		case t.Kind.IsFloating() && !value.IsNull() && value.Float() == 0:
			dst = row.AppendValue(dst, row.Float(0))
		default:
			dst = append(dst, key[:size]...)
		}
		key = key[size:]
	}
	return dst
}
