package redis

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	leaseKey   = "lease"
	pointerKey = "current"
	pingsKey   = "pings"
	// maxPings bounds the pings that servers which crashed leave behind, and so the servers that can share a table.
	maxPings = 256
)

var errLeaseLost = errors.New("another server has the lease")

// claim is what a poll does about the lease.
type claim string

const (
	leaveLease claim = "leave"
	keepLease  claim = "keep"  // renew it, if it is ours
	takeLease  claim = "take"  // also take it, if it is free or its holder scans less often
	seizeLease claim = "seize" // take it in any case
)

// Each script may safely run twice, as it does when the client retries. A full Redis refuses the ping, but can still be read.
var pollScript = redis.NewScript(`
local lease, pointer, pings = KEYS[1], KEYS[2], KEYS[3]
local token, claim, pace, term, ping = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local owner, ownersPace = unpack(redis.call('HMGET', lease, 'owner', 'pace'))
if owner ~= token and (claim == 'seize' or claim == 'take' and (not owner or tonumber(pace) < tonumber(ownersPace))) then
	redis.call('HSET', lease, 'owner', token, 'pace', pace)
	owner = token
end
if owner == token and claim ~= 'leave' then
	redis.call('PEXPIRE', lease, term)
end
if ping ~= '0' and redis.pcall('HSET', pings, token, ping) == 1 and redis.call('HLEN', pings) > tonumber(ARGV[6]) then
	redis.call('DEL', pings)
end
redis.call('PEXPIRE', pings, ARGV[7])
local now = redis.call('TIME')
local reply = {owner or '', redis.call('GET', pointer) or '', now[1], now[2]}
if owner == token then
	for _, item in ipairs(redis.call('HGETALL', pings)) do
		table.insert(reply, item)
	end
end
return reply`)

var swapScript = redis.NewScript(`
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then
	return 'lost'
end
for i = 3, #KEYS do
	if redis.call('EXISTS', KEYS[i]) == 0 then
		return 'missing'
	end
end
redis.call('SET', KEYS[2], ARGV[3], 'PX', ARGV[4])
for i = 3, #KEYS do
	redis.call('PEXPIRE', KEYS[i], ARGV[4])
end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return 'done'`)

var releaseScript = redis.NewScript(`
if redis.call('HGET', KEYS[1], 'owner') == ARGV[1] then
	redis.call('DEL', KEYS[1])
end
if KEYS[2] then
	redis.call('HDEL', KEYS[2], ARGV[1])
end
return 0`)

var dropScript = redis.NewScript(`
if redis.call('GET', KEYS[1]) == ARGV[1] then
	redis.call('DEL', KEYS[1])
end
return 0`)

// candidate is a server that may hold a table's lease.
type candidate struct {
	token string
	// pace is its interval between scans; 0 means that it does not scan for others.
	pace time.Duration
	term time.Duration
}

// sharedState is what Redis held for a table at one moment.
type sharedState struct {
	leased, ours bool
	copy         *pointer          // nil for none
	pings        map[string]uint64 // only if the lease is ours
	// now is Redis's clock, in microseconds, at some moment between sent and received.
	now            int64
	sent, received time.Time
}

// asOf returns the time of the copy's read by this server's clock, and at does the reverse. Both err on the early side.
func (s *sharedState) asOf() time.Time { return s.local(s.copy.At) }

func (s *sharedState) local(at int64) time.Time {
	return s.sent.Add(-time.Duration(max(0, s.now-at)) * time.Microsecond)
}

func (s *sharedState) at(asOf time.Time) int64 { return s.now - s.received.Sub(asOf).Microseconds() }

// poll reads the pointer, makes a claim and leaves a ping, unless that is 0.
func (s *store) poll(ctx context.Context, who candidate, wanted claim, ping uint64) (*sharedState, error) {
	if _, err := s.tag(); err != nil {
		return nil, err
	}
	if who.pace == 0 {
		who.pace = math.MaxInt64
	}
	seen := &sharedState{sent: time.Now(), pings: map[string]uint64{}}
	reply, err := pollScript.Run(ctx, s.client, []string{s.key(leaseKey), s.key(pointerKey), s.key(pingsKey)},
		who.token, string(wanted), who.pace.Milliseconds(), who.term.Milliseconds(), ping, maxPings, copyTTL.Milliseconds()).StringSlice()
	if err != nil {
		return nil, err
	}
	number := func(text string) uint64 {
		n, _ := strconv.ParseUint(text, 10, 63) // a ping of 0 proves nothing
		return n
	}
	seen.leased, seen.ours = reply[0] != "", reply[0] == who.token
	seen.copy = parsePointer(reply[1])
	seen.now, seen.received = int64(number(reply[2])*1e6+number(reply[3])), time.Now()
	for rest := reply[4:]; len(rest) > 1; rest = rest[2:] {
		seen.pings[rest[0]] = number(rest[1])
	}
	return seen, nil
}

// swap sets the pointer, in one step with the checks that the lease is ours and that the added blobs are there.
func (s *store) swap(ctx context.Context, who candidate, next *pointer, added []blobID) error {
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	keys := []string{s.key(leaseKey), s.key(pointerKey)}
	for _, id := range added {
		keys = append(keys, s.key(string(id)))
	}
	outcome, err := swapScript.Run(ctx, s.client, keys, who.token, who.term.Milliseconds(), text, copyTTL.Milliseconds()).Text()
	next.text = string(text)
	switch outcome {
	case "lost":
		return errLeaseLost
	case "missing":
		return errNoCopy
	}
	return err
}

// release gives up the lease if it is ours. If that fails, the lease runs out by itself.
func (s *store) release(token string, leaving bool) {
	ctx, cancel := context.WithTimeout(context.Background(), pollTimeout)
	defer cancel()
	keys := []string{s.key(leaseKey)}
	if leaving {
		keys = append(keys, s.key(pingsKey))
	}
	_ = releaseScript.Run(ctx, s.client, keys, token).Err()
}

// drop deletes the pointer unless it has moved on. A server that has the rows then publishes them afresh.
func (s *store) drop(ctx context.Context, p *pointer) error {
	return dropScript.Run(ctx, s.client, []string{s.key(pointerKey)}, p.text).Err()
}

// dropIfBroken returns err, which came from using a copy.
func (s *store) dropIfBroken(ctx context.Context, p *pointer, err error) error {
	if errors.Is(err, errNoCopy) {
		return errors.Join(err, s.drop(ctx, p))
	}
	return err
}
