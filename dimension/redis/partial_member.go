package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/redisurl"
)

// The servers that share a PARTIAL table keep a list of members in Redis, and each sends it a heartbeat five times a
// second. The list also holds two times, by Redis's clock. Answers in Redis that were loaded up to the floor are void.
// Answers in any server's memory that were loaded up to the drop are void too.
//
// A server that cannot reach Redis keeps its invalidation until a heartbeat succeeds, and loses it if it crashes first.
// So when a member's heartbeats stop without its having left, the floor is raised. For the same reason, a server that has
// just connected uses no answer from before that moment until every other member has sent a heartbeat since.
const (
	heartbeatInterval = 200 * time.Millisecond
	heartbeatTimeout  = 500 * time.Millisecond
	// memberTimeout is how long a server may be silent before it is removed from the list.
	memberTimeout = 3 * time.Second
	// dropTimeout is how long an invalidation waits for the other servers to apply it, asking every dropPoll.
	dropTimeout = time.Second
	dropPoll    = 20 * time.Millisecond
)

// heartbeatScript takes the member, the floor and drop that it has applied, the ages of those that it brings (-1 for none),
// the lapse, the TTL, and 1 if it leaves. It returns the time, floor and drop, and of the other members the
// oldest heartbeat and the oldest drop applied. Times are in microseconds.
var heartbeatScript = redis.NewScript(`
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local floor = math.max(tonumber(redis.call('HGET', KEYS[1], 'floor')) or now, tonumber(ARGV[2]))
local drop = math.max(tonumber(redis.call('HGET', KEYS[1], 'drop')) or 0, tonumber(ARGV[3]))
if tonumber(ARGV[4]) >= 0 then floor = math.max(floor, now - ARGV[4]) end
if tonumber(ARGV[5]) >= 0 then drop = math.max(drop + 1, now - ARGV[5]) end
local signed, applied, lapsed = now, drop, {}
local fields = redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
	local at, seen = string.match(fields[i + 1], '^(%d+) (%d+)$')
	if at and fields[i] ~= ARGV[1] then
		if now - at > tonumber(ARGV[6]) then
			floor, lapsed[#lapsed + 1] = math.max(floor, now), fields[i]
		else
			signed, applied = math.min(signed, tonumber(at)), math.min(applied, tonumber(seen))
		end
	end
end
floor = math.max(floor, drop)
redis.call('HSET', KEYS[1], 'floor', string.format('%.0f', floor), 'drop', string.format('%.0f', drop),
	ARGV[1], string.format('%.0f %s', now, ARGV[3]))
if ARGV[8] == '1' then lapsed[#lapsed + 1] = ARGV[1] end
for _, member in ipairs(lapsed) do redis.call('HDEL', KEYS[1], member) end
redis.call('PEXPIRE', KEYS[1], ARGV[7])
return {now, floor, drop, signed, applied}`)

var errNoHeartbeat = errors.New("the last heartbeat failed")

// heartbeatReply is what the last heartbeat learnt. Redis's clock read stamp at some moment from sent to received,
// which converts times both ways without the servers' clocks having to agree.
type heartbeatReply struct {
	table          string
	sent, received time.Time
	stamp, floor   int64
	// applied says that every other server has applied the drop.
	applied bool
}

func (v *heartbeatReply) slow() bool { return v.received.Sub(v.sent) > answerTimeout }

func (v *heartbeatReply) earliestStamp(t time.Time) int64 {
	return v.stamp + t.Sub(v.received).Microseconds() - 1
}

func (v *heartbeatReply) latestStamp(t time.Time) int64 {
	return v.stamp + t.Sub(v.sent).Microseconds() + 1
}

func (v *heartbeatReply) earliestLocal(stamp int64) time.Time {
	return v.sent.Add(time.Duration(stamp-v.stamp) * time.Microsecond)
}

func (v *heartbeatReply) latestLocal(stamp int64) time.Time {
	return v.received.Add(time.Duration(min(stamp-v.stamp, 0)) * time.Microsecond)
}

// member is this server as one of a table's members.
type member struct {
	client  redis.UniversalClient
	table   func() (string, error)
	notes   notes
	dropped func(before time.Time)
	logger  *slog.Logger

	// lastReply is nil while Redis cannot be written.
	lastReply      atomic.Pointer[heartbeatReply]
	firstHeartbeat chan struct{}
	// voided and invalidated are when this server last asked for a higher floor, and for a drop.
	voided, invalidated atomic.Pointer[time.Time]
	// forgets says that this server writes tombstones for single keys, which an outage may lose.
	forgets atomic.Bool

	sending                     sync.Mutex
	floor, drop, arrived        int64
	sentVoided, sentInvalidated *time.Time
	name                        string
	failing, notedClean         bool
}

func (a *member) sendHeartbeats(ctx context.Context) {
	a.heartbeat(false)
	close(a.firstHeartbeat)
	for ticks := time.Tick(heartbeatInterval); ; {
		select {
		case <-ticks:
			// A second heartbeat tells the server that waits for a drop that it has been applied.
			if a.heartbeat(false) {
				a.heartbeat(false)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (a *member) awaitFirstHeartbeat(ctx context.Context) bool {
	select {
	case <-a.firstHeartbeat:
		return true
	default:
	}
	select {
	case <-a.firstHeartbeat:
		return true
	case <-ctx.Done():
	case <-time.After(answerTimeout):
	}
	return false
}

func ageIfUnsent(asked, sent *time.Time) int64 {
	if asked == sent {
		return -1
	}
	return time.Since(*asked).Microseconds()
}

// heartbeat sends a heartbeat, and reports whether it learnt of a drop.
func (a *member) heartbeat(leaving bool) bool {
	a.sending.Lock()
	defer a.sending.Unlock()
	table, err := a.table()
	if err != nil {
		a.fail(err)
		return false
	}
	if a.name == "" {
		var dirty bool
		a.name, dirty = a.notes.resume(table)
		if dirty {
			a.invalidate()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), heartbeatTimeout)
	defer cancel()
	voided, invalidated, sent := a.voided.Load(), a.invalidated.Load(), time.Now()
	reply, err := heartbeatScript.Run(ctx, a.client, []string{answerFormat + ":{" + table + "}:roll"}, a.name, a.floor, a.drop,
		ageIfUnsent(voided, a.sentVoided), ageIfUnsent(invalidated, a.sentInvalidated),
		memberTimeout.Microseconds(), maxAnswerTTL.Milliseconds(), leaving).Int64Slice()
	if err != nil {
		a.fail(err)
		return false
	}
	now, floor, drop := reply[0], reply[1], reply[2]
	oldestHeartbeat, othersApplied := reply[3], reply[4]
	v := &heartbeatReply{table: table, sent: sent, received: time.Now(), stamp: now, floor: floor, applied: othersApplied >= drop}
	if a.lastReply.Load() == nil {
		a.arrived = now
	}
	if oldestHeartbeat < a.arrived {
		v.floor = max(floor, a.arrived)
	}
	a.lastReply.Store(v)
	learnt := drop != a.drop
	if learnt {
		a.dropped(v.latestLocal(drop))
	}
	if a.failing {
		a.logger.Info("sharing lookups through Redis again")
	}
	if !a.notedClean && invalidated == a.invalidated.Load() {
		a.notes.markClean(table, a.name)
		a.notedClean = true
	}
	a.floor, a.drop = floor, drop
	a.sentVoided, a.sentInvalidated = voided, invalidated
	a.failing = false
	return learnt
}

func (a *member) fail(err error) {
	a.lastReply.Store(nil)
	if a.forgets.Load() {
		a.voidShared()
	}
	if !a.failing {
		a.logger.Warn("cannot share lookups through Redis; serving goes on without", "error", redisurl.Explain(err))
	}
	a.failing = true
}

// voidShared voids what Redis holds: for this server at once, and for the others from the next heartbeat that succeeds.
func (a *member) voidShared() { advance(&a.voided) }

func (a *member) invalidate() {
	a.voidShared()
	advance(&a.invalidated)
}

// advance sets a time to now, and never back.
func advance(moment *atomic.Pointer[time.Time]) {
	for {
		if held := moment.Load(); moment.CompareAndSwap(held, new(time.Now())) {
			return
		}
	}
}

func (a *member) trusts(loaded time.Time) bool {
	voided := a.voided.Load()
	return voided == nil || loaded.After(*voided)
}

// Invalidate waits for the other servers only while Redis is well.
func (a *member) Invalidate(ctx context.Context) error {
	a.invalidate()
	a.awaitFirstHeartbeat(ctx)
	for deadline := time.Now().Add(dropTimeout); a.lastReply.Load() != nil && ctx.Err() == nil; time.Sleep(dropPoll) {
		a.heartbeat(false)
		if v := a.lastReply.Load(); v == nil || v.applied || time.Now().After(deadline) {
			break
		}
	}
	a.sending.Lock()
	defer a.sending.Unlock()
	if a.sentInvalidated == a.invalidated.Load() {
		return nil
	}
	a.notedClean = false
	table, err := a.table()
	if err == nil {
		err = a.notes.markDirty(table)
	}
	if err != nil {
		return fmt.Errorf("cannot reach Redis, nor note the refresh on disk for when it returns: %w", err)
	}
	return nil
}

// WithNotes returns the cache for a server that has a folder of its own, where it notes each invalidation that Redis
// has yet to get. Without one, a crash may have lost an invalidation, and so voids the answers in Redis.
func (c *Cache) WithNotes(dir string) dimension.Cache { return notedCache{c, notes(dir)} }

type notedCache struct {
	*Cache
	notes notes
}

// notes is a folder with a file for each table, which holds the server's name among that table's members. The file
// exists only while Redis has had every invalidation, so a server that finds it may carry on under that name.
type notes string

func (n notes) path(table string) string { return filepath.Join(string(n), "roll-"+table) }

// resume returns the name to send heartbeats under, and whether an invalidation may have been lost.
func (n notes) resume(table string) (name string, dirty bool) {
	if n == "" {
		return rand.Text(), false
	}
	if held, err := os.ReadFile(n.path(table)); err == nil && len(held) > 0 {
		return string(held), false
	}
	_, err := os.Stat(n.path(table) + ".owing")
	return rand.Text(), err == nil
}

// markDirty records that Redis lacks an invalidation.
func (n notes) markDirty(table string) error {
	if n == "" {
		return nil
	}
	err := os.Rename(n.path(table), n.path(table)+".owing")
	if errors.Is(err, fs.ErrNotExist) {
		err = n.write(n.path(table)+".owing", "")
	}
	if err != nil {
		return err
	}
	return disk.SyncDir(vfs.Default, string(n))
}

// markClean records that Redis lacks nothing. If that is lost, the next start only voids more than it had to.
func (n notes) markClean(table, name string) {
	if n != "" && n.write(n.path(table), name) == nil {
		_ = os.Remove(n.path(table) + ".owing")
	}
}

func (n notes) write(path, content string) error {
	if err := os.MkdirAll(string(n), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}
