package commit

import (
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
)

// A Hold is the gates that a transaction needs. While it lasts, no script changes the pipelines that it is for, and
// nobody else changes a table that they look up. It must be released.
type Hold struct {
	// Catalog is one that has those pipelines as they are.
	Catalog *catalog.Catalog

	db     *DB
	claims claims
	began  time.Time
	// written lists the pipelines that its transactions may change, and locked those whose state it has locked meanwhile.
	written, locked []*pipeline
	script          *replacement
}

// Access says what a Hold is for.
type Access bool

// Posts to a stream prepare in parallel, but nobody may look a table up while its rows change.
const (
	Appending Access = false
	Updating  Access = true
)

// Enter takes the gates for a transaction on a relation's pipeline. It returns ErrRedefined if there is no such relation.
func (db *DB) Enter(ctx context.Context, id uint64, access Access) (*Hold, error) {
	claimsIn := func(p *published) claims {
		switch e := p.byID[id]; {
		case e == nil:
			return nil
		case access == Updating:
			return e.exclusive
		default:
			return e.shared
		}
	}
	for began := time.Now(); ; {
		list := claimsIn(db.published.Load())
		if list == nil {
			return nil, ErrRedefined
		}
		if err := list.acquire(ctx); err != nil {
			return nil, err
		}
		if now := db.published.Load(); slices.Equal(claimsIn(now), list) {
			return &Hold{Catalog: now.catalog, db: db, claims: list, began: began, written: []*pipeline{now.byID[id].pipeline}}, nil
		}
		list.release(0)
	}
}

// EnterToLookUp keeps the published tables that a script's query looks up from changing.
func (db *DB) EnterToLookUp(ctx context.Context, query *catalog.Relation) (*Hold, error) {
	var tables []uint64
	for _, input := range query.Inputs {
		if input.Rows != nil && query.LooksUp(input) {
			tables = append(tables, input.ID)
		}
	}
	for began := time.Now(); ; {
		before := db.published.Load()
		list := before.claimsOf(map[*pipeline]int64{}, tables)
		if err := list.acquire(ctx); err != nil {
			return nil, err
		}
		// Another script may have replaced those pipelines meanwhile.
		if now := db.published.Load(); now == before || slices.Equal(now.claimsOf(map[*pipeline]int64{}, tables), list) {
			return &Hold{Catalog: now.catalog, db: db, began: began, claims: list}, nil
		}
		list.release(0)
	}
}

// EnterToPublish takes the gates of the pipelines that the next catalog changes, and of those with a relation in
// written. A transaction that has long been in a query which that catalog lacks gives way. The caller has the Turn.
func (db *DB) EnterToPublish(ctx context.Context, next *catalog.Catalog, written []uint64) (*Hold, error) {
	now := db.published.Load()
	_, changed, added := now.compare(next)
	for _, id := range written {
		if e := now.byID[id]; e != nil && !slices.Contains(changed, e.pipeline) {
			changed, added = append(changed, e.pipeline), append(added, e.Pipeline)
		}
	}
	h := &Hold{Catalog: now.catalog, db: db, written: changed, script: &replacement{next, make(chan struct{})}}
	weights, lookedUp := map[*pipeline]int64{}, []uint64(nil)
	for _, p := range changed {
		weights[p], lookedUp = exclusive, append(lookedUp, p.LooksUp...)
		p.replacing.Store(h.script)
	}
	for _, p := range added {
		lookedUp = append(lookedUp, p.LooksUp...)
	}
	list := now.claimsOf(weights, lookedUp)
	err := list.acquire(ctx)
	h.began = time.Now()
	if err == nil {
		h.claims = list
	}
	// Other pipelines write to joinery_errors without its gate.
	if failures := now.failures(); err == nil && weights[failures] == exclusive {
		if err = failures.state.Lock(ctx); err == nil {
			h.locked = []*pipeline{failures}
		}
	}
	if err != nil {
		h.Release()
		return nil, err
	}
	return h, nil
}

// Release ends the hold.
func (h *Hold) Release() {
	unlockAll(h.locked)
	if h.script == nil {
		h.claims.release(time.Since(h.began))
		return
	}
	h.claims.release(0)
	for _, p := range h.written {
		p.replacing.Store(nil)
	}
	close(h.script.done)
}
