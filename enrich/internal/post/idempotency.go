package post

import (
	"context"
	"slices"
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

// An erasedReply is the error by which Claim says that a request was applied, but that ERASE has removed its reply.
type erasedReply struct{ commit.Reply }

func (erasedReply) Error() string { return "the request was applied, and its reply has been erased" }

// storedReply returns what the Log stores with the events that it answers, which start in transaction first.
func (w *Write) storedReply(first uint64) []byte {
	r := commit.Reply{
		Time: w.Time, Digest: w.Digest, Table: w.Target.ID, First: first, Seq: w.Outcome.Seq,
		Duplicates: uint64(w.Outcome.Duplicates), Body: w.render(),
	}
	show := func(shown *catalog.Relation) {
		if shown != nil && !slices.Contains(r.Shows, shown.ID) {
			r.Shows, r.Stateful = append(r.Shows, shown.ID), r.Stateful || !shown.Source.Streamed
		}
	}
	show(w.Returned)
	for _, failure := range w.Outcome.Failures {
		show(w.Catalog.ByName[failure.View])
	}
	return r.Encode()
}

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
	if stored == nil || k.db.IsExpired(stored) {
		return storedClaim(free), nil, nil
	}
	first := commit.DecodeReply(stored)
	switch {
	case first.Digest != digest:
		return nil, nil, problem.New(problem.KeyReused, "this Idempotency-Key was used in the last 24 hours for a different request; give each request a key of its own")
	case first.Erased:
		return nil, nil, erasedReply{first}
	}
	return nil, first.Body, nil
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
