package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/redisurl"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
)

// A key is a Redis hash. It starts as a claim, which lapses unless its owner renews it, and ends with the reply.
//
// With Flink there is a step between. The owner puts the request in a Kafka transaction, and adds that transaction's
// ticket (see producer) to the key before it commits.
// So if the owner dies, Kafka can tell any replica whether the request counts.
const (
	claimTerm     = 10 * time.Second
	replyLifetime = 24 * time.Hour
	// A repeat polls a request in progress at this interval, for at most this long.
	repeatPoll, repeatPatience = 25 * time.Millisecond, 30 * time.Second
	redisTimeout               = 3 * time.Second
)

// Each script takes the owner first, and may safely run twice.
const (
	claimScript = `
if redis.call('HSETNX', KEYS[1], 'owner', ARGV[1]) == 1 then
	redis.call('HSET', KEYS[1], 'digest', ARGV[2])
	redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
local fields = redis.call('HMGET', KEYS[1], 'owner', 'digest', 'ticket', 'reply')
for i = 1, 4 do fields[i] = fields[i] or '' end
return fields`
	// recordScript also takes a key that Redis has lost meanwhile.
	recordScript = `
if (redis.call('HGET', KEYS[1], 'owner') or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'owner', ARGV[1], 'digest', ARGV[2], 'ticket', ARGV[4], 'reply', ARGV[5])
return redis.call('PEXPIRE', KEYS[1], ARGV[3])`
	// expireScript sets the key's lifetime, if its ticket is the one named. A lifetime of 0 frees the key.
	expireScript = `
local owner, ticket = unpack(redis.call('HMGET', KEYS[1], 'owner', 'ticket'))
if owner == ARGV[1] and (ticket or '') == ARGV[2] then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
return 0`
	// finished stands for the ticket of a request that is known to be applied.
	finished = "finished"
)

type keys struct {
	redis  redis.UniversalClient
	prefix string
	logger *slog.Logger
	// committed reports what became of a ticket's transaction, once that is decided.
	committed func(ctx context.Context, ticket string) (committed, decided bool, err error)
}

type claim struct {
	*keys
	key, owner string
	digest     []byte
	// stopRenewing must be called once it is over.
	stopRenewing func()
}

// Claim implements replica.Keys.
func (k *keys) Claim(ctx context.Context, key string, digest [32]byte) (replica.Claim, []byte, error) {
	c := &claim{keys: k, key: k.prefix + key, owner: rand.Text(), digest: digest[:]}
	for start := time.Now(); time.Since(start) < repeatPatience; {
		fields, err := k.redis.Eval(ctx, claimScript, []string{c.key}, c.owner, c.digest, claimTerm.Milliseconds()).StringSlice()
		if err != nil {
			return nil, nil, errNoRedis(ctx, err)
		}
		owner, itsDigest, ticket, reply := fields[0], fields[1], fields[2], fields[3]
		if owner == c.owner {
			c.keepAlive()
			return c, nil, nil
		}
		committed, decided := ticket == finished, ticket == finished
		if ticket != "" && !decided && k.committed != nil {
			if committed, decided, err = k.committed(ctx, ticket); err != nil {
				return nil, nil, problem.New(problem.Unavailable, "only Kafka can tell whether a request with this Idempotency-Key was applied: %s", err)
			}
		}
		switch {
		case committed && itsDigest != string(c.digest):
			return nil, nil, problem.New(problem.KeyReused, "this Idempotency-Key was used in the last 24 hours for a different request; give each request a key of its own")
		case committed:
			return nil, []byte(reply), nil
		case decided:
			if err := k.redis.Eval(ctx, expireScript, []string{c.key}, owner, ticket, 0).Err(); err != nil {
				return nil, nil, errNoRedis(ctx, err)
			}
		case retry.Sleep(ctx, repeatPoll) != nil:
			return nil, nil, ctx.Err()
		}
	}
	return nil, nil, problem.New(problem.Overloaded, "another replica is still at work on a request with this Idempotency-Key; send it again shortly")
}

func errNoRedis(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return problem.New(problem.Unavailable, "nothing was applied, because replicas keep each Idempotency-Key in Redis, which cannot be used: %s", redisurl.Explain(err))
}

// keepAlive renews the claim until stopRenewing is called.
func (c *claim) keepAlive() {
	ctx, stop := context.WithCancel(context.Background())
	c.stopRenewing = stop
	go func() {
		for retry.Sleep(ctx, claimTerm/3) == nil {
			c.expireIn(claimTerm)
		}
	}()
}

// expireIn leaves alone a key that has a ticket. If it fails, the claim lapses.
func (c *claim) expireIn(term time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
	defer cancel()
	c.redis.Eval(ctx, expireScript, []string{c.key}, c.owner, "", term.Milliseconds())
}

func (c *claim) record(ctx context.Context, through redis.Scripter, ticket string, reply []byte) *redis.Cmd {
	return through.Eval(ctx, recordScript, []string{c.key}, c.owner, c.digest, replyLifetime.Milliseconds(), ticket, reply)
}

func (c *claim) Finish(reply []byte) {
	c.stopRenewing()
	ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
	defer cancel()
	if err := c.record(ctx, c.redis, finished, reply).Err(); err != nil && c.committed == nil {
		c.logger.Warn("a request was applied, but Redis did not take its Idempotency-Key; another replica would apply a repeat", "error", err)
	}
}

func (c *claim) Release() {
	c.stopRenewing()
	c.expireIn(0)
}

// addTicket notes, on the key of each batch that has one, the transaction that it is in.
func (k *keys) addTicket(ctx context.Context, ticket string, batches []*replica.Batch) error {
	pipeline := k.redis.Pipeline()
	var answers []*redis.Cmd
	for _, batch := range batches {
		answers = append(answers, batch.Claim.(*claim).record(ctx, pipeline, ticket, batch.Reply))
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return errNoRedis(context.Background(), err)
	}
	for _, answer := range answers {
		if kept, _ := answer.Bool(); !kept {
			return problem.New(problem.Overloaded, "nothing was applied, because this replica was held up for so long that another took over a request; send it again")
		}
	}
	return nil
}

// groups implements replica.Groups with a Redis hash, which has a field for each table.
type groups struct {
	redis redis.UniversalClient
	key   string
}

func (g groups) Last(ctx context.Context, table string) (m replica.Membership, _ error) {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	stored, err := g.redis.HGet(ctx, g.key, table).Bytes()
	if errors.Is(err, redis.Nil) {
		return m, nil
	} else if err != nil {
		return m, redisurl.Explain(err)
	}
	err = json.Unmarshal(stored, &m)
	return m, err
}

func (g groups) Remember(ctx context.Context, table string, m replica.Membership) error {
	stored, err := json.Marshal(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	return g.redis.HSet(ctx, g.key, table, stored).Err()
}
