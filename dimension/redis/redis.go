// Package redis keeps copies of dimension tables in Redis, so that a new server can start with their source down.
//
// A copy is a set of immutable blobs, each named by the hash of its content: chunks of rows, the schema, and a
// manifest that lists them. One pointer names the current manifest, and only ever moves to a later scan.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
)

const (
	dialTimeout    = time.Second
	commandTimeout = 3 * time.Second
	poolSize       = 8
)

// Cache is the Redis tier. A nil Cache caches nothing.
type Cache struct {
	client redis.UniversalClient
	// upkeep is the pause between checks that a copy is still whole.
	upkeep time.Duration
}

var routeClientLog = sync.OnceFunc(func() { redis.SetLogger(clientLog{}) })

type clientLog struct{}

func (clientLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "redis client", "detail", fmt.Sprintf(format, args...))
}

// Open prepares to use the server at a redis:// or rediss:// URL. It does no I/O.
func Open(address string) (*Cache, error) {
	// Neither parser's error is passed on, since it may quote the password.
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" || u.Fragment != "" {
		return nil, errors.New("the Redis URL must have the form redis://[USER:PASSWORD@]HOST[:PORT][/DB], " +
			"or rediss:// for TLS, with any special character percent-encoded")
	}
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, errors.New("the Redis URL has a database that is not a number, or an unknown or bad parameter")
	}
	options.ContextTimeoutEnabled, options.DialerRetries = true, 1
	options.MaxRetries = cmp.Or(options.MaxRetries, 1)
	options.PoolSize = cmp.Or(options.PoolSize, poolSize)
	options.DialTimeout = cmp.Or(options.DialTimeout, dialTimeout)
	options.ReadTimeout = cmp.Or(options.ReadTimeout, commandTimeout)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, commandTimeout)
	routeClientLog()
	return &Cache{client: redis.NewClient(options), upkeep: 5 * time.Second}, nil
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
	store := newStore(c.client, id)
	logger = cmp.Or(logger, slog.Default())
	return &table{Dimension: source, store: store, logger: logger, publisher: startPublisher(store, c.upkeep, logger)}
}
