// Package redis lets servers share the work of reading dimension tables, and reads tables that live in Redis.
//
// For each FULL table, the server that holds a lease scans the source and publishes immutable blobs, each named
// by the hash of its content: a base of chunks, and deltas on top. One pointer lists them. The others follow it.
//
// Redis is not trusted to keep order, since it can be flushed or restored, and neither is any clock. Each server
// leaves a rising number, its ping, in Redis. A scanner collects the pings before it reads, and publishes them with
// what it read. So a server that finds a ping which it sent after its own rows were read knows that the copy is
// newer. Otherwise it takes only a later read by the server whose read it already holds.
package redis

import (
	"cmp"
	"crypto/sha256"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/redisurl"
)

// warningPause keeps a Redis that fails on and off, as a full one does, from filling the log.
const warningPause = time.Minute

// Cache is the Redis tier. A nil Cache caches nothing.
type Cache struct {
	client redis.UniversalClient
	// upkeep is the pause between checks that a copy is still there.
	upkeep time.Duration
	outage outage

	// accountKeys spares the many tables of one account the slow hash.
	hashing     sync.Mutex
	accountKeys map[[2][sha256.Size]byte][]byte
}

// Open prepares to use the server, Sentinels or Cluster at a URL. It makes no connection.
func Open(address string) (*Cache, error) {
	at, err := redisurl.Parse(address, nil)
	if err != nil {
		return nil, err
	}
	if _, err := at.LoadTLS(); err != nil {
		return nil, err
	}
	return &Cache{client: at.NewClient(), upkeep: 5 * time.Second}, nil
}

// Close ends the connections. Close the tables first.
func (c *Cache) Close() error {
	if c == nil {
		return nil
	}
	return c.client.Close()
}

// Wrap implements dimension.Cache.
func (c *Cache) Wrap(source connector.Dimension, id dimension.Identity, logger *slog.Logger) connector.Dimension {
	if c == nil {
		return source
	}
	return newTable(c, source, id, cmp.Or(logger, slog.Default()))
}

// outage is shared by all tables. While it is on, scans leave Redis alone, and only background work tries it.
type outage struct {
	on atomic.Bool

	mu       sync.Mutex
	warned   bool
	warnedAt time.Time
}

func (o *outage) note(logger *slog.Logger, err error) {
	if !o.on.Swap(err != nil) && err == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err != nil && !o.warned && time.Since(o.warnedAt) > warningPause:
		o.warned, o.warnedAt = true, time.Now()
		logger.Warn("cannot use Redis; all tables are read from their sources until it works", "error", redisurl.Explain(err))
	case err == nil && o.warned:
		o.warned = false
		logger.Info("Redis works again")
	}
}
