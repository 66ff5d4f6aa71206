// Package partial answers lookups from memory, then from a tier that servers share, then from a table's source.
//
// Every answer carries the time at which its query of the source began, and keeps it from tier to tier. That one
// time decides when it expires, which of two answers is the newer, and whether an invalidation covers it.
package partial

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/row"
)

// Forever is the lifetime of a row that does not expire.
const Forever = time.Duration(math.MaxInt64)

// Policy says what is cached, and for how long. The zero Policy caches nothing.
type Policy struct {
	// MaxRows and MaxBytes bound memory. An absent key counts as a row.
	MaxRows, MaxBytes int64
	// AfterWrite is a row's lifetime from its loading, and AfterAccess from its last use.
	AfterWrite, AfterAccess time.Duration
	Absence                 bool
	// Retries is how often a failed query is made again, for as long as RetryWithin has not passed.
	Retries     int
	RetryWithin time.Duration
}

// sharedLifetime is short enough that the shared tier cannot revive a row that went unused for too long.
func (p Policy) sharedLifetime() time.Duration { return min(p.AfterWrite, p.AfterAccess) }

func (p Policy) caches() bool { return p.MaxRows > 0 && p.sharedLifetime() > 0 }

// Source is where the rows live.
type Source struct {
	// Name is that of its tier.
	Name string
	// Fetch calls found for every row that matches a key. No two keys match the same rows.
	Fetch func(ctx context.Context, by *Matcher, keys [][]byte, found func(key int, values []row.Value) error) error
}

// Sharer is a dimension.Cache that can also hold single keys.
type Sharer interface {
	// Share starts a table's use of the tier, without waiting for it. The tier calls dropped when a server
	// invalidates all that was loaded before some time.
	Share(id dimension.Identity, lifetime time.Duration, dropped func(before time.Time), logger *slog.Logger) Shared
}

// Shared is one table's part of the shared tier. No method waits for long: a tier in trouble holds nothing.
type Shared interface {
	// Get completes the entries whose keys it holds, and leaves Loaded zero in the others.
	Get(ctx context.Context, entries []Entry)
	// Put stores entries in the background, but never over a newer one or over a later Forget or Invalidate.
	Put(entries []Entry)
	Forget(keys []string)
	// Invalidate fails only if what the tier holds might be served again.
	Invalidate(ctx context.Context) error
	Close()
}

// Entry is the answer for one key.
type Entry struct {
	Key string
	// Rows holds each row after its length, as a uvarint. It is empty for an absent key.
	Rows   []byte
	Loaded time.Time
}

type tier uint8

const (
	unanswered tier = iota
	tierMemory
	tierShared
	tierSource
)

// changeStripes is how many groups of keys remember their last change, which stops a load that overlaps it being cached.
const changeStripes = 4096

// Cache is the tiers of one table. It is safe for concurrent use.
type Cache struct {
	source Source
	policy Policy
	// shared joins the tier on first use, and gives nil if there is none.
	shared   func() Shared
	joined   atomic.Bool
	started  time.Time
	answered [tierSource + 1]atomic.Int64

	background context.Context
	stop       context.CancelFunc
	refreshers sync.WaitGroup

	mu      sync.RWMutex
	memory  memory
	indexes []*index
	flights map[string]flightKey
	// What was loaded up to droppedAt is void. Like all moments here, it is measured from started.
	droppedAt  time.Duration
	changedAt  [changeStripes]time.Duration
	lastChange time.Duration
}

// New does no I/O. The tier is left out unless it is a Sharer.
func New(source Source, policy Policy, tier dimension.Cache, id dimension.Identity, logger *slog.Logger) *Cache {
	c := &Cache{
		source: source, policy: policy, started: time.Now(),
		memory: newMemory(policy), flights: map[string]flightKey{}, droppedAt: -Forever, lastChange: -Forever,
	}
	for i := range c.changedAt {
		c.changedAt[i] = -Forever
	}
	c.background, c.stop = context.WithCancel(context.Background())
	id.Definition += fmt.Sprint(policy.AfterWrite, policy.AfterAccess, policy.Absence)
	c.shared = sync.OnceValue(func() Shared {
		sharer, ok := tier.(Sharer)
		c.joined.Store(true)
		if !ok || !policy.caches() || c.background.Err() != nil {
			return nil
		}
		return sharer.Share(id, policy.sharedLifetime(), c.drop, logger)
	})
	return c
}

func (c *Cache) now() time.Duration { return time.Since(c.started) }

// Index implements connector.Lookup.
func (c *Cache) Index(schema *row.Schema, columns []int) (connector.Index, error) {
	described, err := json.Marshal([]any{schema, columns})
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(described)
	prefix := string(sum[:8])
	c.shared()
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.IndexFunc(c.indexes, func(x *index) bool { return x.prefix == prefix }); at >= 0 {
		return c.indexes[at], nil
	}
	x := &index{Cache: c, by: NewMatcher(schema, columns), prefix: prefix, missedChanges: c.lastChange}
	c.indexes = append(c.indexes, x)
	return x, nil
}

// Invalidate implements connector.Lookup. The shared tier goes first, or memory could be refilled from it.
func (c *Cache) Invalidate(ctx context.Context) (err error) {
	if shared := c.shared(); shared != nil {
		err = shared.Invalidate(ctx)
	}
	c.drop(time.Now())
	return err
}

func (c *Cache) drop(before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.droppedAt = max(c.droppedAt, before.Sub(c.started))
	c.memory.removeLoadedBy(c.droppedAt, c.now())
}

// Changed invalidates the keys that some rows have in every index, or everything if rows is nil.
func (c *Cache) Changed(schema *row.Schema, rows *row.Batch) {
	c.mu.Lock()
	c.lastChange = c.now()
	indexes := c.indexes
	c.mu.Unlock()
	keys, known := keysOf(indexes, schema, rows)
	if !known {
		_ = c.Invalidate(c.background) // memory is dropped even so, and the tier keeps trying
		return
	}
	if shared := c.shared(); shared != nil && len(keys) > 0 {
		shared.Forget(keys)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	for _, key := range keys {
		hash := hashString(key)
		c.changedAt[hash%changeStripes] = now
		c.memory.remove(hash, key)
	}
}

// keysOf goes by the names of columns, since an index may be of the table as it was before an ALTER.
func keysOf(indexes []*index, schema *row.Schema, rows *row.Batch) (keys []string, known bool) {
	if rows == nil {
		return nil, false
	}
	var encoded, key []byte
	for _, x := range indexes {
		columns := make([]int, len(x.by.Columns))
		for i, c := range x.by.Columns {
			columns[i] = slices.Index(row.Names(schema.Columns), x.by.Schema.Columns[c].Name)
			if columns[i] < 0 {
				return nil, false
			}
		}
		for i := range rows.Len() {
			encoded = row.AppendKey(encoded[:0], rows.Row(i), columns)
			key = x.appendKey(key[:0], encoded)
			keys = append(keys, string(key))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), true
}

// Tiers implements connector.Lookup.
func (c *Cache) Tiers() map[string]int64 {
	counts := map[string]int64{c.source.Name: c.answered[tierSource].Load()}
	if c.policy.caches() {
		counts["memory"] = c.answered[tierMemory].Load()
	}
	if c.joined.Load() && c.shared() != nil {
		counts["redis"] = c.answered[tierShared].Load()
	}
	return counts
}

// Close ends the work in the background.
func (c *Cache) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.refreshers.Wait()
	if shared := c.shared(); shared != nil {
		shared.Close()
	}
}
