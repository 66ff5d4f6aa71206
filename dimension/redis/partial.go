package redis

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	// answerFormat changes with the layout of keys or values, so that releases do not read each other's.
	answerFormat = "joinery:lookup:1"
	// answerTimeout is the longest that a request waits for Redis, and answerRest how long Redis is then left out.
	answerTimeout = 100 * time.Millisecond
	answerRest    = time.Second
	// answerSlots is how many hash tags a table's keys have, each of which a Cluster may put on another node.
	answerSlots = 8
	// answersAtOnce bounds the keys in a round trip.
	answersAtOnce = 4096
	// A longer key is named by its hash, a larger answer is not shared, and writes beyond the queue are dropped.
	maxPlainKeyBytes = 80
	maxAnswerBytes   = 1 << 20
	maxQueuedBytes   = 16 << 20
	queuedOverhead   = 64
	// An answer older than maxWriteAge is not written, so a tombstone that lasts for tombstoneTTL outlives every write that it must stop.
	maxWriteAge  = 30 * time.Second
	tombstoneTTL = 2 * time.Minute
	maxAnswerTTL = 24 * time.Hour

	// A value is its time in digits, a checksum and the rows. The time alone is a tombstone.
	stampDigits  = 16
	answerHeader = stampDigits + 8
)

// putNewer sets each key unless it holds a later time. ARGV[1] is the TTL, and the values follow.
const putNewer = `
for i, key in ipairs(KEYS) do
	local value = ARGV[i + 1]
	if not redis.call('SET', key, value, 'NX', 'PX', ARGV[1]) then
		local held = tonumber(redis.pcall('GETRANGE', key, 0, 15)) or 0
		if held < tonumber(string.sub(value, 1, 16)) then
			redis.call('SET', key, value, 'PX', ARGV[1])
		end
	end
end
return 0`

// sharedKeys is the answers for one PARTIAL table.
type sharedKeys struct {
	*member
	ttl time.Duration
	// restUntil is a circuit breaker: reads leave Redis out until then.
	restUntil atomic.Pointer[time.Time]

	queueMu     sync.Mutex
	queue       []partial.Entry
	queuedBytes int
	wake        chan struct{}

	stop func()
}

// Share implements partial.Sharer.
func (c *Cache) Share(id dimension.Identity, lifetime time.Duration, dropped func(time.Time), logger *slog.Logger) partial.Shared {
	return notedCache{Cache: c}.Share(id, lifetime, dropped, logger)
}

func (c notedCache) Share(id dimension.Identity, lifetime time.Duration, dropped func(time.Time), logger *slog.Logger) partial.Shared {
	if c.Cache == nil {
		return nil
	}
	s := &sharedKeys{
		member: &member{
			client: c.client, table: c.tagFor(id, 12), notes: c.notes, dropped: dropped,
			logger: cmp.Or(logger, slog.Default()), firstHeartbeat: make(chan struct{}),
		},
		ttl: min(max(lifetime, time.Millisecond), maxAnswerTTL), wake: make(chan struct{}, 1),
	}
	s.restUntil.Store(new(time.Time))
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() { s.sendHeartbeats(ctx) })
	workers.Go(func() { s.writeBehind(ctx) })
	s.stop = sync.OnceFunc(func() {
		cancel()
		workers.Wait()
		s.heartbeat(true)
	})
	return s
}

func (s *sharedKeys) Close() { s.stop() }

// slotted is the keys of a round trip that share a hash tag.
type slotted struct {
	names  []string
	places []int
}

// names returns the key in Redis of each entry, and the number of its hash tag.
func (v *heartbeatReply) names(entries []partial.Entry) (names []string, tags []int) {
	var all strings.Builder
	all.Grow(len(entries) * (len(answerFormat) + len(v.table) + 32))
	names, tags = make([]string, len(entries)), make([]int, len(entries))
	for i := range entries {
		key, start := entries[i].Key, all.Len()
		tags[i] = int(xxhash.Sum64String(key) % answerSlots)
		if len(key) > maxPlainKeyBytes {
			sum := sha256.Sum256([]byte(key))
			key = string(sum[:])
		}
		for _, part := range [...]string{answerFormat + ":{", v.table, ":", strconv.Itoa(tags[i]), "}:", key} {
			all.WriteString(part)
		}
		names[i] = all.String()[start:]
	}
	return names, tags
}

func (v *heartbeatReply) slot(entries []partial.Entry) (slots [answerSlots]slotted) {
	names, tags := v.names(entries)
	for i, n := range tags {
		if slots[n].names == nil {
			room := 2*len(entries)/answerSlots + 1
			slots[n] = slotted{make([]string, 0, room), make([]int, 0, room)}
		}
		slots[n].names, slots[n].places = append(slots[n].names, names[i]), append(slots[n].places, i)
	}
	return slots
}

func (s *sharedKeys) Get(ctx context.Context, entries []partial.Entry) {
	if time.Now().Before(*s.restUntil.Load()) {
		return
	}
	if !s.awaitFirstHeartbeat(ctx) {
		s.rest()
		return
	}
	for some := range slices.Chunk(entries, answersAtOnce) {
		v := s.lastReply.Load()
		if v == nil || v.slow() {
			return
		}
		if err := s.read(ctx, v, some); err != nil {
			if ctx.Err() == nil {
				s.rest()
			}
			return
		}
	}
}

func (s *sharedKeys) rest() { s.restUntil.Store(new(time.Now().Add(answerRest))) }

func (s *sharedKeys) read(ctx context.Context, v *heartbeatReply, entries []partial.Entry) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	slots, pipeline := v.slot(entries), s.client.Pipeline()
	var replies [answerSlots]*redis.SliceCmd
	for n, slot := range slots {
		if len(slot.names) > 0 {
			replies[n] = pipeline.MGet(ctx, slot.names...)
		}
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	for n, slot := range slots {
		for i, at := range slot.places {
			if values := replies[n].Val(); i < len(values) {
				value, _ := values[i].(string)
				s.decode(v, &entries[at], value)
			}
		}
	}
	return nil
}

func answerChecksum(key, stamp string, rows []byte) uint64 {
	return xxhash.Sum64String(key)*31 + xxhash.Sum64String(stamp)*17 + xxhash.Sum64(rows)
}

func (s *sharedKeys) decode(v *heartbeatReply, e *partial.Entry, value string) {
	if len(value) < answerHeader {
		return
	}
	stamp, err := strconv.ParseInt(value[:stampDigits], 10, 64)
	body := []byte(value[stampDigits:])
	if err != nil || binary.BigEndian.Uint64(body) != answerChecksum(e.Key, value[:stampDigits], body[8:]) {
		return
	}
	if loaded := v.earliestLocal(stamp); stamp > v.floor && s.trusts(loaded) {
		e.Rows, e.Loaded = body[8:], loaded
	}
}

func appendStamp(dst []byte, stamp int64) []byte { return fmt.Appendf(dst, "%0*d", stampDigits, stamp) }

func (s *sharedKeys) Put(entries []partial.Entry) {
	s.queueMu.Lock()
	defer s.queueMu.Unlock()
	for _, e := range entries {
		if size := len(e.Key) + len(e.Rows) + queuedOverhead; size <= maxAnswerBytes && s.queuedBytes+size <= maxQueuedBytes {
			s.queue, s.queuedBytes = append(s.queue, e), s.queuedBytes+size
		}
	}
	retry.Wake(s.wake)
}

// writeBehind empties the queue whenever it is woken, and a last time when ctx ends.
func (s *sharedKeys) writeBehind(ctx context.Context) {
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(heartbeatTimeout, cancel) })
	for last := false; !last; {
		select {
		case <-s.wake:
		case <-ctx.Done():
			last = true
		}
		s.awaitFirstHeartbeat(writing)
		s.queueMu.Lock()
		queue := s.queue
		s.queue, s.queuedBytes = nil, 0
		s.queueMu.Unlock()
		// Small scripts keep Redis free for the reads that requests wait on.
		for some := range slices.Chunk(queue, answersAtOnce/8) {
			if s.store(writing, some) != nil {
				break
			}
		}
	}
}

func (s *sharedKeys) store(ctx context.Context, entries []partial.Entry) error {
	v := s.lastReply.Load()
	if v == nil {
		return errNoHeartbeat
	}
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	entries = slices.DeleteFunc(entries, func(e partial.Entry) bool { return time.Since(e.Loaded) > maxWriteAge })
	value := func(e partial.Entry) []byte {
		value := appendStamp(make([]byte, 0, answerHeader+len(e.Rows)), v.earliestStamp(e.Loaded))
		return append(binary.BigEndian.AppendUint64(value, answerChecksum(e.Key, row.Bytes(value).Text(), e.Rows)), e.Rows...)
	}
	// Most keys are new, and a plain command costs Redis a fraction of what one in a script does.
	names, _ := v.names(entries)
	pipeline, created := s.client.Pipeline(), make([]*redis.BoolCmd, len(entries))
	for i, e := range entries {
		created[i] = pipeline.SetNX(ctx, names[i], value(e), s.ttl)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	var held []partial.Entry
	for i, e := range entries {
		if !created[i].Val() {
			held = append(held, e)
		}
	}
	return s.write(ctx, v, held, s.ttl, value)
}

func (s *sharedKeys) write(ctx context.Context, v *heartbeatReply, entries []partial.Entry, ttl time.Duration, value func(partial.Entry) []byte) error {
	pipeline := s.client.Pipeline()
	for _, slot := range v.slot(entries) {
		if len(slot.names) == 0 {
			continue
		}
		args := append(make([]any, 0, 1+len(slot.places)), strconv.FormatInt(ttl.Milliseconds(), 10))
		for _, at := range slot.places {
			args = append(args, value(entries[at]))
		}
		pipeline.Eval(ctx, putNewer, slot.names, args...)
	}
	_, err := pipeline.Exec(ctx)
	return err
}

// Forget writes tombstones for the keys. If it cannot, it voids all that Redis holds of the table instead.
func (s *sharedKeys) Forget(keys []string) {
	s.forgets.Store(true)
	v := s.lastReply.Load()
	if v == nil || v.slow() || time.Now().Before(*s.restUntil.Load()) {
		s.voidShared()
		return
	}
	mark, entries := appendStamp(nil, v.latestStamp(time.Now())), make([]partial.Entry, len(keys))
	for i, key := range keys {
		entries[i].Key = key
	}
	for some := range slices.Chunk(entries, answersAtOnce) {
		ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
		err := s.write(ctx, v, some, tombstoneTTL, func(partial.Entry) []byte { return mark })
		cancel()
		if err != nil {
			s.rest()
			s.voidShared()
			return
		}
	}
}
