package commit

import (
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/store"
)

// A StateTx is the right to read the state of some pipelines, which nothing changes meanwhile.
type StateTx struct {
	db        *DB
	pipelines []*pipeline
	seq       uint64
}

// Seq returns a transaction that the state is as of, which may not be durable yet.
func (tx *StateTx) Seq() uint64 { return tx.seq }

// Snapshot adds views of a relation's state as it is now. They outlast the StateTx.
func (tx *StateTx) Snapshot(into store.Snapshot, r *catalog.Relation) { into.Add(r.Maps()...) }

// ReadState runs work between two transactions of a relation's pipeline. It returns ErrRedefined if there is no such relation.
func (db *DB) ReadState(ctx context.Context, id uint64, work func(*StateTx)) error {
	p, _, err := db.lockState(ctx, id)
	if err != nil {
		return err
	}
	defer p.state.Unlock()
	db.Latch.Check()
	work(&StateTx{db, []*pipeline{p}, db.seq.Load()})
	return nil
}

// ReadStates is ReadState for several relations of a catalog. It does nothing, and reports false, if another has been published.
func (db *DB) ReadStates(ctx context.Context, c *catalog.Catalog, ids []uint64, work func(*StateTx)) (isCurrent bool, err error) {
	now, tx := db.published.Load(), &StateTx{db: db}
	if now.catalog != c {
		return false, nil
	}
	for _, id := range ids {
		if e := now.byID[id]; e != nil && !slices.Contains(tx.pipelines, e.pipeline) {
			tx.pipelines = append(tx.pipelines, e.pipeline)
		}
	}
	if err := lockAll(ctx, tx.pipelines); err != nil {
		return false, err
	}
	defer unlockAll(tx.pipelines)
	db.Latch.Check()
	tx.seq = db.seq.Load()
	if db.Catalog() != c {
		return false, nil
	}
	work(tx)
	return true, nil
}

// lockAll locks the state of some pipelines. It holds none for long while it waits for another, which it moves to the front.
func lockAll(ctx context.Context, pipelines []*pipeline) error {
	for limit := patience; len(pipelines) > 0; limit *= 2 {
		if err := pipelines[0].state.Lock(ctx); err != nil {
			return err
		}
		locked := 1 + lockWithin(ctx, limit, pipelines[1:])
		if locked == len(pipelines) {
			break
		}
		unlockAll(pipelines[:locked])
		pipelines[0], pipelines[locked] = pipelines[locked], pipelines[0]
	}
	return nil
}

// lockWithin returns how many of some pipelines it has locked, in order, by the end of a time.
func lockWithin(ctx context.Context, limit time.Duration, pipelines []*pipeline) (locked int) {
	if len(pipelines) == 0 {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for locked < len(pipelines) && pipelines[locked].state.Lock(ctx) == nil {
		locked++
	}
	return locked
}

func unlockAll(pipelines []*pipeline) {
	for _, p := range pipelines {
		p.state.Unlock()
	}
}

// lockState locks the state of a relation's pipeline, and returns that as it is published. It returns ErrRedefined if
// there is no such relation.
func (db *DB) lockState(ctx context.Context, id uint64) (*pipeline, *catalog.Catalog, error) {
	for {
		e := db.published.Load().byID[id]
		if e == nil {
			return nil, nil, ErrRedefined
		}
		if err := e.state.Lock(ctx); err != nil {
			return nil, nil, err
		}
		now := db.published.Load()
		if again := now.byID[id]; again != nil && again.pipeline == e.pipeline {
			return e.pipeline, now.catalog, nil
		}
		e.state.Unlock()
	}
}
