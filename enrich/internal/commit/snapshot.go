package commit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/store"
)

// A SnapshotRequest asks for the state of every pipeline as of one transaction.
type SnapshotRequest struct {
	// NoState asks only for the catalog and for Also.
	NoState bool
	// Needed lists relations whose pipelines are waited for. Any other that is in a long transaction is left out.
	Needed []uint64
	// OnMissing is called with a relation that was left out, if one of its views is read. It must unwind.
	OnMissing func(id uint64)
	// FiresTimers has the timers fired up to the snapshot's time.
	FiresTimers bool
	// Also is called as of the same transaction.
	Also func(*ReadTx)
}

// A Snapshot is the answer to a SnapshotRequest. Its views must be closed.
type Snapshot struct {
	Catalog *catalog.Catalog
	Seq     uint64
	Time    int64
	Views   store.Snapshot
	// Missing has the relations that were left out.
	Missing map[uint64]bool
}

// TakeSnapshot answers a request.
func (db *DB) TakeSnapshot(ctx context.Context, request SnapshotRequest) (*Snapshot, error) {
	if request.NoState {
		s := &Snapshot{Time: db.Now(), Views: store.Snapshot{}}
		s.Seq = db.Read(func(tx *ReadTx) {
			s.Catalog = db.Catalog()
			request.Also(tx)
		})
		return s, nil
	}
	for limit := patience; ; limit *= 2 {
		if s, err := db.trySnapshot(ctx, request, limit); s != nil || err != nil {
			return s, err
		}
	}
}

// trySnapshot returns neither a snapshot nor an error if it must start again. Once it holds one pipeline, it waits no
// longer than limit for the others that are needed, and only briefly for the rest.
func (db *DB) trySnapshot(ctx context.Context, request SnapshotRequest, limit time.Duration) (*Snapshot, error) {
	before, needed := db.published.Load(), map[*pipeline]bool{}
	for _, id := range request.Needed {
		if e := before.byID[id]; e != nil {
			needed[e.pipeline] = true
		}
	}
	s := &Snapshot{Catalog: before.catalog, Views: store.Snapshot{}, Missing: map[uint64]bool{}}
	held := map[*pipeline]bool{}
	defer func() {
		for p := range held {
			p.state.Unlock()
		}
	}()
	var deadline time.Time
	for _, e := range snapshotOrder(before, needed, request.FiresTimers) {
		if !needed[e.pipeline] && deadline.IsZero() {
			deadline = time.Now().Add(patience)
		}
		wait, cancel := ctx, func() {}
		switch {
		case !needed[e.pipeline] && e.isInLongTransaction():
			continue
		case !needed[e.pipeline]:
			wait, cancel = context.WithDeadline(ctx, deadline)
		case len(held) > 0:
			wait, cancel = context.WithTimeout(ctx, limit)
		}
		err := db.lockForSnapshot(wait, e, s, held, request.FiresTimers)
		cancel()
		if err != nil && needed[e.pipeline] {
			if errors.Is(err, context.DeadlineExceeded) {
				err = ctx.Err()
			}
			return nil, err
		}
		if err != nil && held[e.pipeline] {
			e.state.Unlock()
			delete(held, e.pipeline)
		}
	}
	if s.Time == 0 {
		s.Time = db.Now()
	}
	isCurrent := false
	s.Seq = db.Read(func(tx *ReadTx) {
		isCurrent = db.published.Load() == before
		if isCurrent {
			request.Also(tx)
		}
	})
	if !isCurrent {
		return nil, ctx.Err()
	}
	for _, e := range before.all {
		s.add(e.Members, held[e.pipeline], request.OnMissing)
	}
	return s, nil
}

func (p *pipeline) isInLongTransaction() bool {
	since := p.busySince.Load()
	return since > 0 && time.Since(time.Unix(0, since)) > patience
}

// snapshotOrder puts first the pipelines that may take long, so that few others are held meanwhile. That of
// joinery_errors comes as late as it can, since a transaction on any other may wait for it.
func snapshotOrder(p *published, needed map[*pipeline]bool, firesTimers bool) []*entry {
	rank := func(e *entry) int {
		switch {
		case needed[e.pipeline]:
			return 0
		case e.pipeline == p.failures():
			return 3
		case firesTimers && e.ticks():
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(p.all), func(a, b *entry) int { return rank(a) - rank(b) })
}

// lockForSnapshot locks a pipeline's state, adds it to held, and takes its timers to the snapshot's time if that is wanted.
func (db *DB) lockForSnapshot(ctx context.Context, e *entry, s *Snapshot, held map[*pipeline]bool, firesTimers bool) error {
	firesTimers = firesTimers && e.ticks()
	if firesTimers {
		if err := e.shared.acquire(ctx); err != nil {
			return err
		}
		defer e.shared.release(0)
	}
	if err := e.state.Lock(ctx); err != nil {
		return err
	}
	held[e.pipeline] = true
	if !firesTimers || db.Catalog() != s.Catalog { // under a new catalog, the snapshot starts again
		return nil
	}
	if s.Time == 0 {
		s.Time = db.Now()
	}
	own := []*pipeline{e.pipeline}
	if failures := db.published.Load().failures(); held[failures] && failures != e.pipeline {
		own = append(own, failures)
	}
	return (&Hold{Catalog: s.Catalog, db: db, written: own, locked: own}).FireTimersAt(s.Time)
}

func (s *Snapshot) add(members []*catalog.Relation, isHeld bool, onMissing func(id uint64)) {
	for _, r := range members {
		if isHeld {
			s.Views.Add(r.Maps()...)
			continue
		}
		s.Missing[r.ID] = true
		for _, m := range r.Maps() {
			s.Views[m] = store.MissingView(func() { onMissing(r.ID) })
		}
	}
}
