package redis

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// copyTTL is how long a copy outlives the last server that uses it.
	copyTTL = 24 * time.Hour
	// stagedTTL is how long blobs wait for the pointer, and retiredTTL how long readers have to finish old ones.
	stagedTTL  = 10 * time.Minute
	retiredTTL = time.Minute
	// closeGrace is how long closing a table waits for its last scan to be published.
	closeGrace = time.Second
)

// swapPointer sets the pointer unless it names a later scan, and returns what it held before.
var swapPointer = redis.NewScript(`
local held = redis.call('GET', KEYS[1]) or ''
if not string.match(held, '^%d+ %x+$') or held <= ARGV[1] then
	redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return held`)

// touchCopy renews a copy and its time if the pointer, KEYS[1], names the same manifest and no blob is missing.
var touchCopy = redis.NewScript(`
local held = redis.call('GET', KEYS[1]) or ''
if string.match(held, '^%d+ (%x+)$') ~= string.match(ARGV[1], '%x+$') then
	return 0
end
for i = 2, #KEYS do
	if redis.call('PEXPIRE', KEYS[i], ARGV[2]) == 0 then
		return 0
	end
end
redis.call('SET', KEYS[1], held < ARGV[1] and ARGV[1] or held, 'PX', ARGV[2])
return 1`)

// publisher keeps Redis supplied with a table's last committed scan, from a goroutine of its own.
type publisher struct {
	store  *store
	logger *slog.Logger
	latest atomic.Pointer[snapshot]
	wake   chan struct{}
	stop   func()
	// failing keeps an outage to one log line, and a dead Redis from delaying stop.
	failing atomic.Bool
}

func startPublisher(store *store, upkeep time.Duration, logger *slog.Logger) *publisher {
	p := &publisher{store: store, logger: logger, wake: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(context.Background())
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		p.run(ctx, upkeep, stopping)
	}()
	p.stop = sync.OnceFunc(func() {
		defer cancel()
		close(stopping)
		if !p.failing.Load() {
			select {
			case <-stopped:
			case <-time.After(closeGrace):
			}
		}
	})
	return p
}

// offer replaces the snapshot to publish. Closing the old spool may fail an upload from it, which is obsolete anyway.
func (p *publisher) offer(next *snapshot) {
	if old := p.latest.Swap(next); old != nil && old.spool != next.spool {
		old.spool.close()
	}
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *publisher) run(ctx context.Context, upkeep time.Duration, stopping <-chan struct{}) {
	defer p.offer(&snapshot{})
	timer := time.NewTimer(upkeep)
	defer timer.Stop()
	for {
		select {
		case <-p.wake:
		case <-timer.C:
		case <-stopping:
			if len(p.wake) > 0 {
				p.attempt(ctx)
			}
			return
		}
		p.attempt(ctx)
		timer.Reset(upkeep)
	}
}

func (p *publisher) attempt(ctx context.Context) {
	latest := p.latest.Load()
	err := p.store.maintain(ctx, latest)
	switch {
	case ctx.Err() != nil || err != nil && latest != nil && latest.spool != p.latest.Load().spool:
	case err != nil && !p.failing.Swap(true):
		p.logger.Warn("cannot cache the table in Redis; serving goes on without", "error", err)
	case err == nil && p.failing.Swap(false):
		p.logger.Info("caching the table in Redis again")
	}
}

// maintain makes Redis hold latest, unless it holds a later scan, and renews whichever it holds.
func (s *store) maintain(ctx context.Context, latest *snapshot) error {
	if latest != nil && latest.err != nil {
		return latest.err
	}
	if whole, err := s.touch(ctx, latest); whole || err != nil {
		return err
	}
	current, err := s.current(ctx)
	if err != nil {
		return err
	}
	if latest == nil || current.asOf.After(latest.asOf) && current.manifest != latest.manifest() {
		ids, err := s.listed(ctx, current)
		if err != nil {
			return unlessAbsent(err)
		}
		return s.renew(ctx, append(ids, current.manifest))
	}
	if err := s.upload(ctx, latest); err != nil {
		return err
	}
	return s.swap(ctx, latest)
}

// touch does in one round trip all that an unchanged table needs, and reports whether that was enough.
func (s *store) touch(ctx context.Context, latest *snapshot) (bool, error) {
	if _, err := s.prefix(); err != nil || latest == nil {
		return false, err
	}
	keys := []string{s.pointerKey()}
	for _, b := range latest.blobs {
		keys = append(keys, s.blobKey(b.id))
	}
	return touchCopy.Run(ctx, s.client, keys, pointer{latest.asOf, latest.manifest()}.String(), copyTTL.Milliseconds()).Bool()
}

func unlessAbsent(err error) error {
	if errors.Is(err, errNoCopy) || errors.Is(err, errDamaged) {
		return nil
	}
	return err
}

// upload writes the blobs that Redis lacks.
func (s *store) upload(ctx context.Context, latest *snapshot) error {
	pipeline := s.client.Pipeline()
	present := make([]*redis.IntCmd, len(latest.blobs))
	for i, b := range latest.blobs {
		present[i] = pipeline.Exists(ctx, s.blobKey(b.id))
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	for i, b := range latest.blobs {
		if present[i].Val() == 1 {
			continue
		}
		content, err := latest.content(b)
		if err != nil {
			return err
		}
		if err := s.client.Set(ctx, s.blobKey(b.id), content, stagedTTL).Err(); err != nil {
			return err
		}
	}
	return nil
}

// swap points to latest and retires what only the old copy used. If two servers race and one retires a blob
// of the other's, the next upkeep renews it.
func (s *store) swap(ctx context.Context, latest *snapshot) error {
	next := pointer{latest.asOf, latest.manifest()}
	before, err := swapPointer.Run(ctx, s.client, []string{s.pointerKey()}, next.String(), copyTTL.Milliseconds()).Text()
	old := parsePointer(before)
	if err != nil || old.asOf.After(next.asOf) && old.manifest != next.manifest {
		return err
	}
	live := make([]blobID, len(latest.blobs))
	for i, b := range latest.blobs {
		live[i] = b.id
	}
	if err := s.renew(ctx, live); err != nil || old.manifest == next.manifest {
		return err
	}
	listed, err := s.listed(ctx, old)
	if err != nil {
		return unlessAbsent(err)
	}
	retired := map[blobID]bool{old.manifest: true}
	for _, id := range listed {
		retired[id] = true
	}
	for _, id := range live {
		delete(retired, id)
	}
	return s.expire(ctx, slices.Collect(maps.Keys(retired)), retiredTTL)
}

func (s *store) renew(ctx context.Context, ids []blobID) error {
	if err := s.expire(ctx, ids, copyTTL); err != nil {
		return err
	}
	return s.client.PExpire(ctx, s.pointerKey(), copyTTL).Err()
}

func (s *store) expire(ctx context.Context, ids []blobID, ttl time.Duration) error {
	pipeline := s.client.Pipeline()
	for _, id := range ids {
		pipeline.PExpire(ctx, s.blobKey(id), ttl)
	}
	_, err := pipeline.Exec(ctx)
	return err
}
