package redis

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/redisurl"
)

// The servers that share a PARTIAL table keep a roll in Redis, and each signs it at every beat. The roll holds two
// times, by Redis's clock: answers in Redis loaded up to its floor are void, and so are those in any server's
// memory loaded up to its drop.
//
// A server that cannot reach Redis keeps its invalidation for the next beat that can. It may not live that long,
// so one that stops signing without having left raises the floor, and a server that has just come to Redis
// believes nothing older than its arrival until all the others have signed since.
const (
	beatInterval = 200 * time.Millisecond
	beatPatience = 500 * time.Millisecond
	// beatLapse is how long a server may be silent before it is struck off.
	beatLapse = 3 * time.Second
	// dropPatience is how long an invalidation waits for the other servers to apply it, asking every dropPoll.
	dropPatience = time.Second
	dropPoll     = 20 * time.Millisecond
)

// signRoll takes the member, the floor and drop that it has applied, the ages of those that it brings (-1 for none),
// the lapse, the TTL, and 1 if it leaves. It returns the time, floor and drop, and of the other members the
// oldest signature and the oldest drop applied. Times are in microseconds.
var signRoll = redis.NewScript(`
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

var errNotAttending = errors.New("the last beat failed")

// standing is what the last beat learnt. Redis's clock read stamp at some moment from sent to received,
// which converts times both ways without the servers' clocks having to agree.
type standing struct {
	table          string
	sent, received time.Time
	stamp, floor   int64
	// applied says that every other server has applied the drop.
	applied bool
}

func (v *standing) slow() bool { return v.received.Sub(v.sent) > answerPatience }

func (v *standing) earliestStamp(t time.Time) int64 {
	return v.stamp + t.Sub(v.received).Microseconds() - 1
}

func (v *standing) latestStamp(t time.Time) int64 { return v.stamp + t.Sub(v.sent).Microseconds() + 1 }

func (v *standing) earliestLocal(stamp int64) time.Time {
	return v.sent.Add(time.Duration(stamp-v.stamp) * time.Microsecond)
}

func (v *standing) latestLocal(stamp int64) time.Time {
	return v.received.Add(time.Duration(min(stamp-v.stamp, 0)) * time.Microsecond)
}

// attendance is one server's place on a table's roll.
type attendance struct {
	client  redis.UniversalClient
	table   func() (string, error)
	notes   notes
	dropped func(before time.Time)
	logger  *slog.Logger

	// standing is nil while Redis cannot be written.
	standing  atomic.Pointer[standing]
	firstBeat chan struct{}
	// voided and invalidated are when this server last asked for a higher floor, and for a drop.
	voided, invalidated atomic.Pointer[time.Time]
	// forgets says that this server marks keys, and an outage may lose marks.
	forgets atomic.Bool

	beating                     sync.Mutex
	floor, drop, arrived        int64
	sentVoided, sentInvalidated *time.Time
	name                        string
	failing, settled            bool
}

func newAttendance(client redis.UniversalClient, id dimension.Identity, notes notes, dropped func(time.Time), logger *slog.Logger) *attendance {
	return &attendance{
		client: client, notes: notes, dropped: dropped, logger: logger, firstBeat: make(chan struct{}),
		table: sync.OnceValues(func() (string, error) {
			key, err := accountKey(id)
			hash := hmac.New(sha256.New, key)
			hash.Write([]byte(id.Definition))
			return hex.EncodeToString(hash.Sum(nil)[:12]), err
		}),
	}
}

func (a *attendance) attend(ctx context.Context) {
	a.beat(false)
	close(a.firstBeat)
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			// A second beat tells the server that waits for a drop that it has been applied.
			if a.beat(false) {
				a.beat(false)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (a *attendance) awaitFirstBeat(ctx context.Context) bool {
	select {
	case <-a.firstBeat:
		return true
	default:
	}
	select {
	case <-a.firstBeat:
		return true
	case <-ctx.Done():
	case <-time.After(answerPatience):
	}
	return false
}

func (a *attendance) leave() { a.beat(true) }

func ageIfUnsent(asked, sent *time.Time) int64 {
	if asked == sent {
		return -1
	}
	return time.Since(*asked).Microseconds()
}

// beat signs the roll, and reports whether it learnt of a drop.
func (a *attendance) beat(leaving bool) bool {
	a.beating.Lock()
	defer a.beating.Unlock()
	table, err := a.table()
	if err != nil {
		a.fail(err)
		return false
	}
	if a.name == "" {
		var owing bool
		a.name, owing = a.notes.resume(table)
		if owing {
			a.invalidate()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), beatPatience)
	defer cancel()
	voided, invalidated, sent := a.voided.Load(), a.invalidated.Load(), time.Now()
	reply, err := signRoll.Run(ctx, a.client, []string{answerFormat + ":{" + table + "}:roll"}, a.name, a.floor, a.drop,
		ageIfUnsent(voided, a.sentVoided), ageIfUnsent(invalidated, a.sentInvalidated),
		beatLapse.Microseconds(), maxAnswerTTL.Milliseconds(), leaving).Int64Slice()
	if err != nil {
		a.fail(err)
		return false
	}
	now, floor, drop, othersSigned, othersApplied := reply[0], reply[1], reply[2], reply[3], reply[4]
	v := &standing{table: table, sent: sent, received: time.Now(), stamp: now, floor: floor, applied: othersApplied >= drop}
	if a.standing.Load() == nil {
		a.arrived = now
	}
	if othersSigned < a.arrived {
		v.floor = max(floor, a.arrived)
	}
	a.standing.Store(v)
	learnt := drop != a.drop
	if learnt {
		a.dropped(v.latestLocal(drop))
	}
	if a.failing {
		a.logger.Info("sharing lookups through Redis again")
	}
	if !a.settled && invalidated == a.invalidated.Load() {
		a.notes.settle(table, a.name)
		a.settled = true
	}
	a.floor, a.drop, a.sentVoided, a.sentInvalidated, a.failing = floor, drop, voided, invalidated, false
	return learnt
}

func (a *attendance) fail(err error) {
	a.standing.Store(nil)
	if a.forgets.Load() {
		a.distrust()
	}
	if !a.failing {
		a.logger.Warn("cannot share lookups through Redis; serving goes on without", "error", redisurl.Explain(err))
	}
	a.failing = true
}

// distrust voids what Redis holds: for this server at once, and for the others from the next beat that succeeds.
func (a *attendance) distrust() { advance(&a.voided) }

func (a *attendance) invalidate() {
	a.distrust()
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

func (a *attendance) trusts(loaded time.Time) bool {
	voided := a.voided.Load()
	return voided == nil || loaded.After(*voided)
}

// Invalidate waits for the other servers only while Redis is well.
func (a *attendance) Invalidate(ctx context.Context) error {
	a.invalidate()
	a.awaitFirstBeat(ctx)
	for deadline := time.Now().Add(dropPatience); a.standing.Load() != nil && ctx.Err() == nil; time.Sleep(dropPoll) {
		a.beat(false)
		if v := a.standing.Load(); v == nil || v.applied || time.Now().After(deadline) {
			break
		}
	}
	a.beating.Lock()
	defer a.beating.Unlock()
	if a.sentInvalidated == a.invalidated.Load() {
		return nil
	}
	a.settled = false
	table, err := a.table()
	if err == nil {
		err = a.notes.owe(table)
	}
	if err != nil {
		return fmt.Errorf("cannot reach Redis, nor note the refresh on disk for when it returns: %w", err)
	}
	return nil
}
