package api

import (
	"cmp"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/fdlimit"
	"github.com/joinery/joinery/internal/problem"
)

const (
	defaultPageRows   = 1000
	maxPageRows       = 100_000
	maxTailRows       = 100_000
	maxBackups        = 2 // at once, since each keeps files on disk that would otherwise be deleted
	maxFilters        = 100
	maxIdempotencyKey = 255      // bytes
	maxPooledBuffer   = 2 << 20  // a larger buffer is left to the garbage collector
	maxCacheEntries   = 1024     // compiled decoders, and likewise row writers and the URLs of posts
	blockBytes        = 64 << 10 // messages are gathered into writes of about this size
	largeBlockBytes   = 256 << 10
	writePieceBytes   = 1 << 20 // the most that is written under one deadline

	// streamsGrace is how long a hijacked stream has to end in good order. A stalled subscriber can resume from its cursor.
	streamsGrace = 3 * time.Second
)

// MaxSubscribers is the most streams that a Handler serves at once, given the memory and the file descriptors.
const MaxSubscribers = 10_000

// limits holds the bounds that follow from the memory and the file descriptors, and those that tests lower.
type limits struct {
	eventsBytes      int           // a post's body, as sent and again once inflated; past it, 413
	scriptBytes      int           // likewise for SQL
	clientsBytes     int64         // bodies, subscribers, their messages, scans and results together; past it, 503
	subscribers      int           // past it, 503
	subscribersBytes int64         // likewise
	openFiles        int           // the process's limit, if that is what bounds the subscribers
	tailBytes        int           // past it, tail keeps fewer rows than were asked for
	feedBytes        int           // the messages kept in a feed or an inbox; a subscriber that is further behind reads the log itself
	feedsBytes       int64         // the same for all feeds together, each of which may still keep two blocks
	inboxesBytes     int64         // the same for all inboxes together
	operations       int           // in a typed document, which has one for each pair of a table and a view that it feeds; past it, 413
	rowsPatience     time.Duration // how long a post waits for memory for its rows; past it, 503
	heartbeat        time.Duration
	writeTimeout     time.Duration // a client that takes nothing for this long is cut off
	stall            time.Duration // likewise, if others need the memory that it holds
}

// limitsFor takes a memory of 0 as the default, but then allows clients enough for every subscriber.
func limitsFor(memory int64, files fdlimit.Shares) limits {
	shared := max(cmp.Or(memory, 256<<20), 64<<20)
	l := limits{
		eventsBytes:      64 << 20,
		scriptBytes:      8 << 20,
		clientsBytes:     max(shared, 96<<20),
		subscribers:      min(MaxSubscribers, files.Subscribers),
		subscribersBytes: shared / 2,
		tailBytes:        32 << 20,
		feedBytes:        4 << 20,
		feedsBytes:       shared / 8,
		inboxesBytes:     shared / 16,
		operations:       10_000,
		rowsPatience:     10 * time.Second,
		heartbeat:        15 * time.Second,
		writeTimeout:     30 * time.Second,
		stall:            3 * time.Second,
	}
	if memory == 0 {
		l.subscribersBytes, l.clientsBytes = math.MaxInt64, 1<<30
	}
	if l.subscribers < MaxSubscribers {
		l.openFiles = files.Limit
	}
	return l
}

// What an idle subscriber takes, as measured: its stacks, its connection, and its place in a router's index.
const (
	hijackedBytes    = 12 << 10
	handledBytes     = 40 << 10
	combinationBytes = 128
)

// subscriberBytes returns the memory that a subscriber counts for. It keeps several forms of its filter.
func subscriberBytes(r *http.Request, filter enrich.Filter, hijacked bool) int64 {
	_, combinations := indexedConditions(filter)
	bytes := 3*len(r.URL.RawQuery) + len(r.Header.Get("Last-Event-ID")) + combinations*combinationBytes
	if hijacked {
		return int64(hijackedBytes + bytes)
	}
	return int64(handledBytes + bytes)
}

// subscribers counts the open streams against their limits.
type subscribers struct {
	limits  *limits
	account *admission.Account

	mu   sync.Mutex
	open int
}

func (s *subscribers) enter(bytes int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch l := s.limits; {
	case s.open >= l.subscribers && l.openFiles > 0:
		return problem.New(problem.Overloaded, "the server has its limit of %d subscribers, which follows from its limit of %d open files; "+
			"close some, or raise ulimit -n", l.subscribers, l.openFiles)
	case s.open >= l.subscribers:
		return problem.New(problem.Overloaded, "the server has its limit of %d subscribers; close some, or try again", l.subscribers)
	case s.account.Subscribers.Load()+bytes > l.subscribersBytes:
		return problem.New(problem.Overloaded, "%d subscribers have taken the %d MB of --memory that is for them; close some, or raise it",
			s.open, l.subscribersBytes>>20)
	case !s.account.Subscribers.TryAdd(bytes, 0):
		return s.account.Refusal()
	}
	s.open++
	return nil
}

func (s *subscribers) leave(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	s.account.Subscribers.Add(-bytes)
}

func (s *subscribers) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}
