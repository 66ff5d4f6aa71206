package enrich

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
)

// A reply is stored with the events that it answers, as: time (8 bytes), the request's digest (32), the reply.
const (
	replyLifetime = 24 * time.Hour
	replyHeader   = 8 + 32
)

// repeats makes concurrent posts with one idempotency key take turns.
type repeats struct {
	mu      sync.Mutex
	running map[string]chan struct{}
}

func (r *repeats) take(ctx context.Context, key string) (release func(), err error) {
	for {
		r.mu.Lock()
		earlier := r.running[key]
		if earlier == nil {
			break
		}
		r.mu.Unlock()
		select {
		case <-earlier:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer r.mu.Unlock()
	if r.running == nil {
		r.running = map[string]chan struct{}{}
	}
	done := make(chan struct{})
	r.running[key] = done
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.running, key)
		close(done)
	}, nil
}

// claim returns the reply to an earlier post with the same key, or else holds the key until done is called.
// That earlier post was durable before it let go of the key.
func (e *Engine) claim(ctx context.Context, p *Post) (reply []byte, isRepeat bool, done func(), err error) {
	if done, err = e.repeats.take(ctx, p.IdempotencyKey); err != nil {
		return nil, false, nil, err
	}
	var stored []byte
	e.commit(func() { stored = slices.Clone(e.store.Live.Map(idReplies).Get([]byte(p.IdempotencyKey))) })
	if stored == nil || e.isDayOld(stored) {
		return nil, false, done, nil
	}
	done()
	if !bytes.Equal(stored[8:replyHeader], p.Digest[:]) {
		return nil, false, nil, problem.New(problem.KeyReused, "this Idempotency-Key was used in the last 24 hours for a different request; give each request a key of its own")
	}
	return stored[replyHeader:], true, nil, nil
}

// isDayOld reports whether a stored value that starts with its time has expired.
func (e *Engine) isDayOld(stored []byte) bool {
	return e.now()-int64(binary.BigEndian.Uint64(stored)) > replyLifetime.Microseconds()
}

func (e *Engine) saveReply(p *Post, time int64, reply []byte) {
	e.store.Live.Map(idReplies).Put([]byte(p.IdempotencyKey), slices.Concat(idKey(uint64(time)), p.Digest[:], reply))
}

// sweepBatch bounds the keys that one commit of a sweep deletes.
const sweepBatch = 4096

// sweep deletes the entries of one of the engine's own maps that have expired, reading it aside.
func (e *Engine) sweep(ctx context.Context, id uint64, expired func(value []byte) bool) {
	var view *store.View
	e.commit(func() { view = e.store.Live.Map(id).View() })
	defer view.Close()
	var keys [][]byte
	remove := func() {
		m := e.store.Live.Map(id)
		for _, key := range keys {
			if entry := m.Entry(key); entry.Value() != nil && expired(entry.Value()) {
				entry.Delete()
			}
		}
		keys = keys[:0]
	}
	view.Scan(nil, func(key, value []byte) bool {
		if expired(value) {
			keys = append(keys, slices.Clone(key))
			if len(keys) == sweepBatch {
				e.commit(remove)
			}
		}
		return ctx.Err() == nil
	})
	e.commit(remove)
}
