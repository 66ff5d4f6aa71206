package fleet

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/internal/redisurl"
	"github.com/joinery/joinery/internal/retry"
)

// leaseTerm is how long the fleet goes without a leader after one dies.
const leaseTerm = 5 * time.Second

// leaseScript takes or renews the lease if it can, and notes that a replica has this version of the job.
// It returns the leader, its version and its faults, and then every version that a live replica has.
const leaseScript = `
local lease, versions, me, version, faults, term = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
if (redis.call('HGET', lease, 'owner') or me) == me then
	redis.call('HSET', lease, 'owner', me, 'version', version, 'faults', faults)
	redis.call('PEXPIRE', lease, term)
end
local now = redis.call('TIME')[1] * 1000
redis.call('ZADD', versions, now + term, version)
redis.call('ZREMRANGEBYSCORE', versions, 0, now)
redis.call('PEXPIRE', versions, 2 * term)
local reply = redis.call('HMGET', lease, 'owner', 'version', 'faults')
for _, live in ipairs(redis.call('ZRANGE', versions, 0, -1)) do table.insert(reply, live) end
return reply`

const resignScript = `if redis.call('HGET', KEYS[1], 'owner') == ARGV[1] then redis.call('DEL', KEYS[1]) end return 0`

// jobTask names the leader's task of supervising the job.
const jobTask = "the Flink job"

// lease elects the leader. Safety does not rest on it, since Kafka fences a leader that has been replaced.
type lease struct {
	redis       redis.UniversalClient
	keys        []string
	me, version string
	hasJob      bool

	mu        sync.Mutex
	leading   bool
	confirmed time.Time
	live      []string
	// faults has the error of each failing task while this replica leads. Otherwise leaderFaults has the leader's.
	faults       map[string]string
	leaderFaults string
}

func newLease(client redis.UniversalClient, fleet string, j *job) *lease {
	prefix := "joinery:fleet:{" + fleet + "}:"
	l := &lease{redis: client, keys: []string{prefix + "leader", prefix + "versions"}, me: rand.Text(), version: j.version, hasJob: j.gateway != nil}
	l.leaderFaults = "this replica has not yet heard from the fleet's leader"
	l.resetFaults()
	return l
}

func (l *lease) resetFaults() {
	l.faults = map[string]string{}
	if l.hasJob {
		l.faults[jobTask] = "it has not been looked at yet"
	}
}

// run calls lead whenever this replica has the lease, and ends its context once another has.
func (l *lease) run(ctx context.Context, logger *slog.Logger, lead func(context.Context)) {
	for err := ctx.Err(); err == nil; err = retry.Sleep(ctx, checkInterval) {
		if !l.renew(ctx) {
			continue
		}
		logger.Info("this replica now leads the fleet")
		term, end := context.WithCancel(ctx)
		var work sync.WaitGroup
		work.Go(func() { lead(term) })
		for retry.Sleep(ctx, checkInterval) == nil && l.renew(ctx) {
		}
		end()
		work.Wait()
		l.mu.Lock()
		l.resetFaults()
		l.mu.Unlock()
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	l.redis.Eval(last, resignScript, l.keys[:1], l.me)
}

// renew reports whether this replica leads. With Redis down nobody else can take over, so a leader goes on.
func (l *lease) renew(ctx context.Context) bool {
	l.mu.Lock()
	faults, asked := l.ownFaults(), time.Now()
	l.mu.Unlock()
	reply, err := l.redis.Eval(ctx, leaseScript, l.keys, l.me, l.version, faults, leaseTerm.Milliseconds()).StringSlice()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.leaderFaults = "this replica cannot hear how the job is doing, because Redis cannot be used: " + redisurl.Explain(err).Error()
		return l.leading
	}
	l.leading = reply[0] == l.me
	l.leaderFaults, l.live = reply[2], reply[3:]
	if l.leading {
		l.confirmed = asked
	}
	if reply[1] != l.version {
		l.leaderFaults = "the fleet's leader has another version of the script; the job is upgraded once all replicas have the same"
	}
	return l.leading
}

func (l *lease) isConfirmed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leading && time.Since(l.confirmed) < leaseTerm
}

// isLive reports whether a replica has a version of the job, or may have.
func (l *lease) isLive(version string) bool {
	confirmed := l.isConfirmed()
	l.mu.Lock()
	defer l.mu.Unlock()
	return !confirmed || slices.Contains(l.live, version)
}

// report notes how one of the leader's tasks is doing, and logs a change.
func (l *lease) report(task string, fault error, logger *slog.Logger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch before, failed := l.faults[task]; {
	case fault == nil && failed:
		delete(l.faults, task)
		logger.Info(task + " is running")
	case fault != nil && fault.Error() != before:
		l.faults[task] = fault.Error()
		logger.Warn(task+" is not running as it should", "cause", fault)
	}
}

func (l *lease) ownFaults() string {
	var lines []string
	for _, task := range slices.Sorted(maps.Keys(l.faults)) {
		lines = append(lines, task+": "+l.faults[task])
	}
	return strings.Join(lines, "; ")
}

func (l *lease) fault() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leading {
		return l.ownFaults()
	}
	return l.leaderFaults
}
