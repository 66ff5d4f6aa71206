package post

import (
	"bytes"
	"context"
	"sync"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
)

// Keys remembers the replies to posts that have an idempotency key.
type Keys interface {
	// Claim returns the reply to an earlier request with the key, or else a Claim on it. It waits for one in progress.
	Claim(ctx context.Context, key string, digest [32]byte) (claim Claim, reply []byte, err error)
}

// A Claim keeps other requests from a key until one of its methods is called.
type Claim interface {
	// Finish keeps the reply of a request that was applied.
	Finish(reply []byte)
	// Release frees the key of one that failed.
	Release()
}

// The Log stores a reply with the events that it answers, as: the time (8 bytes), the request's digest (32), the reply.
const replyHeader = 8 + 32

// storedKeys finds the replies that the Log has stored.
type storedKeys struct {
	db *commit.DB
	// running holds, for each key that is claimed, a channel that is closed when it is free again.
	running sync.Map
}

// A storedClaim has nothing to keep, since the commit has stored the reply. Either method frees the key.
type storedClaim func()

func (free storedClaim) Finish([]byte) { free() }
func (free storedClaim) Release()      { free() }

// Claim relies on an earlier post being durable before it frees the key.
func (k *storedKeys) Claim(ctx context.Context, key string, digest [32]byte) (claim Claim, reply []byte, err error) {
	free, err := k.lock(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if claim == nil {
			free()
		}
	}()
	stored := k.db.Get(catalog.RepliesMap, []byte(key))
	switch {
	case stored == nil || k.db.IsExpired(stored):
		return storedClaim(free), nil, nil
	case !bytes.Equal(stored[8:replyHeader], digest[:]):
		return nil, nil, problem.New(problem.KeyReused, "this Idempotency-Key was used in the last 24 hours for a different request; give each request a key of its own")
	}
	return nil, stored[replyHeader:], nil
}

func (k *storedKeys) lock(ctx context.Context, key string) (unlock func(), err error) {
	for freed := make(chan struct{}); ; {
		earlier, isTaken := k.running.LoadOrStore(key, freed)
		if !isTaken {
			return func() {
				k.running.Delete(key)
				close(freed)
			}, nil
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
