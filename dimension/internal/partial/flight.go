package partial

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	// maxAnswerBytes bounds the rows that one request's keys may match.
	maxAnswerBytes = 256 << 20
	// encodedRoom keeps the encoding of a small row on its fast path, which wants room to spare.
	encodedRoom    = 256
	maxSharedBytes = 4 << 10
	// retryPause is the pause before the first retry, and grows by as much with each.
	retryPause = 25 * time.Millisecond
)

var errTooManyRows = problem.New(problem.LookupUnanswered,
	"the keys of one request match over 256 MiB of rows; post fewer events at once, or join on more columns")

// flight is one load of some keys. A request that misses one of them waits for it, as with x/sync/singleflight, which
// cannot serve here because it loads one key at a time. Only the loader writes to a flight, until done is closed.
type flight struct {
	started        time.Duration
	retry, refresh bool
	keys           [][]byte
	entries        []Entry
	tiers          []tier

	done chan struct{}
	err  error
	// abandoned says that err is only the loader's own giving up.
	abandoned bool
}

// flightKey is a key's place in a flight.
type flightKey struct {
	flight *flight
	at     int
}

func (c *Cache) newFlight(room int) *flight {
	return &flight{started: c.now(), keys: make([][]byte, 0, room), entries: make([]Entry, 0, room), done: make(chan struct{})}
}

func (c *Cache) addToFlight(f *flight, name string, key []byte) flightKey {
	place := flightKey{f, len(f.keys)}
	f.keys = append(f.keys, key)
	f.entries = append(f.entries, Entry{Key: name})
	c.flights[name] = place
	return place
}

func (x *index) load(ctx context.Context, f *flight) {
	defer close(f.done)
	if len(f.keys) == 0 {
		return
	}
	f.tiers = make([]tier, len(f.keys))
	shared := x.shared()
	if shared != nil {
		x.askShared(ctx, shared, f)
	}
	f.err = x.askSource(ctx, f)
	f.abandoned = ctx.Err() != nil
	if loaded := x.finish(f); shared != nil && len(loaded) > 0 {
		shared.Put(loaded)
	}
}

func (x *index) askShared(ctx context.Context, shared Shared, f *flight) {
	shared.Get(ctx, f.entries)
	now, lifetime := x.now(), x.policy.sharedLifetime()
	if f.refresh {
		lifetime /= 2 // only another server's refresh will do
	}
	for i, e := range f.entries {
		if loaded := e.Loaded.Sub(x.started); !e.Loaded.IsZero() && now-loaded < lifetime && loaded > x.missedChanges &&
			(len(e.Rows) > 0 || x.policy.Absence && !f.retry) {
			f.tiers[i] = tierShared
		}
	}
}

func (x *index) askSource(ctx context.Context, f *flight) error {
	keys, places := make([][]byte, 0, len(f.keys)), make([]int, 0, len(f.keys))
	for i, from := range f.tiers {
		if from == unanswered {
			keys, places = append(keys, f.keys[i]), append(places, i)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	for attempt := 1; ; attempt++ {
		began := time.Now()
		answers, err := x.fetch(ctx, keys)
		if err == nil {
			for i, at := range places {
				f.entries[at].Rows, f.entries[at].Loaded = answers[i], began
				f.tiers[at] = tierSource
			}
			return nil
		}
		_, recollated := errors.AsType[*connector.Recollated](err)
		if attempt > x.policy.Retries || x.now()-f.started > x.policy.RetryWithin || recollated || errors.Is(err, errTooManyRows) {
			return err
		}
		if err := retry.Sleep(ctx, time.Duration(attempt)*retryPause); err != nil {
			return err
		}
	}
}

func (x *index) fetch(ctx context.Context, keys [][]byte) ([][]byte, error) {
	answers, total := make([][]byte, len(keys)), 0
	var encoded, free []byte
	err := x.source.Fetch(ctx, x.by, keys, func(key int, values []row.Value) error {
		encoded = row.AppendRow(slices.Grow(encoded[:0], encodedRoom), values)
		if size := binary.MaxVarintLen32 + len(encoded); answers[key] == nil { // most keys have one row, and share memory
			if len(free) < size {
				free = make([]byte, max(size, min(size*len(keys), maxSharedBytes)))
			}
			answers[key], free = free[:0:size], free[size:]
		}
		answers[key] = append(binary.AppendUvarint(answers[key], uint64(len(encoded))), encoded...)
		total += len(encoded) + 1
		if total > maxAnswerBytes {
			return errTooManyRows
		}
		return nil
	})
	return answers, err
}

// finish caches the answers that no invalidation has overtaken, and returns those of them that the shared tier lacks.
func (x *index) finish(f *flight) []Entry {
	loaded := make([]Entry, 0, len(f.entries))
	x.mu.Lock()
	defer x.mu.Unlock()
	now := x.now()
	for i, e := range f.entries {
		if x.flights[e.Key].flight == f {
			delete(x.flights, e.Key)
		}
		hash := hashString(e.Key)
		if f.tiers[i] == unanswered || !x.policy.caches() || !x.unchangedSince(f.started, hash) {
			continue
		}
		x.memory.put(hash, e.Key, e.Rows, e.Loaded.Sub(x.started), now, f.refresh)
		// Absence is shared even where it is not served, so that it replaces a row that has gone.
		if f.tiers[i] == tierSource {
			loaded = append(loaded, e)
		}
	}
	return loaded
}
