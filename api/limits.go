package api

import "time"

const (
	defaultPageRows   = 1000
	maxPageRows       = 100_000
	maxTailRows       = 100_000
	maxBackups        = 2 // at once, since each keeps files on disk that would otherwise be deleted
	maxFilters        = 100
	maxIdempotencyKey = 255      // bytes
	maxPooledBuffer   = 2 << 20  // a larger buffer is left to the garbage collector
	maxCacheEntries   = 1024     // compiled decoders, and likewise row writers
	blockBytes        = 64 << 10 // messages are gathered into writes of about this size
	largeBlockBytes   = 256 << 10
	writePieceBytes   = 1 << 20 // the most that is written under one deadline
)

// limits holds the bounds that tests lower.
type limits struct {
	eventsBytes  int   // a post's body, as sent and again once inflated; past it, 413
	scriptBytes  int   // likewise for SQL
	bodiesBytes  int64 // all the bodies in memory together; past it, 503
	subscribers  int64 // past it, 503
	tailBytes    int   // past it, tail keeps fewer rows than were asked for
	feedBytes    int   // the messages kept for a feed's subscribers; one that is further behind reads the log itself
	feedsBytes   int64 // the same for all feeds together, each of which may still keep two blocks
	operations   int   // in a typed document, which has one for each pair of a table and a view that it feeds; past it, 413
	heartbeat    time.Duration
	writeTimeout time.Duration // a client that takes nothing for this long is cut off
}

var defaultLimits = limits{
	eventsBytes:  64 << 20,
	scriptBytes:  8 << 20,
	bodiesBytes:  256 << 20,
	subscribers:  10_000,
	tailBytes:    32 << 20,
	feedBytes:    4 << 20,
	feedsBytes:   32 << 20,
	operations:   10_000,
	heartbeat:    15 * time.Second,
	writeTimeout: 30 * time.Second,
}
