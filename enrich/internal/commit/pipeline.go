package commit

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/store"
)

// A pipeline is the locks and the live state of a catalog.Pipeline. It lasts until a script changes any of its members.
type pipeline struct {
	*catalog.Pipeline
	// number orders the locks.
	number uint64
	// gate pins its members, and the rows of its tables for those who look them up.
	gate *gate
	// state has its maps. Its lock is held for each transaction and for the taking of each snapshot.
	state *store.Group
	// busySince is when its open transaction began, in nanoseconds since the epoch, or 0.
	busySince atomic.Int64
	// replacing is set while a script waits to change it.
	replacing atomic.Pointer[replacement]
	Queue
}

// A Queue is what a pipeline knows of the posts on their way to it.
type Queue struct {
	// Bytes is the size of those posts.
	Bytes atomic.Int64
	// Turns holds a token for each bulk post that is at work, and Waiting counts those that want one.
	Turns   chan struct{}
	Waiting atomic.Int64
}

// A replacement is a script that is about to publish a catalog.
type replacement struct {
	next *catalog.Catalog
	done chan struct{}
}

// published is a catalog with its pipelines. It never changes.
type published struct {
	catalog *catalog.Catalog
	all     []*entry // in the order of their numbers
	byID    map[uint64]*entry
}

// An entry is a pipeline, and the gates that a transaction on it takes. Only one that writes a keyed table needs its own to itself.
type entry struct {
	*pipeline
	shared, exclusive claims
}

// QueueOf returns the queue of a relation's pipeline, or nil if there is no such relation.
func (db *DB) QueueOf(id uint64) *Queue {
	if e := db.published.Load().byID[id]; e != nil {
		return &e.Queue
	}
	return nil
}

// PipelineOf returns a relation's pipeline, or nil. It is the same one until a script changes any of its members.
func (db *DB) PipelineOf(id uint64) *catalog.Pipeline {
	if e := db.published.Load().byID[id]; e != nil {
		return e.Pipeline
	}
	return nil
}

// failures returns the pipeline of joinery_errors.
func (p *published) failures() *pipeline { return p.byID[catalog.FailuresMap].pipeline }

// compare divides the pipelines into those that another catalog keeps and those that it does not, and lists its new ones.
func (p *published) compare(next *catalog.Catalog) (kept, gone []*pipeline, added []*catalog.Pipeline) {
	isKept := map[*pipeline]bool{}
	for _, wanted := range next.Pipelines {
		if e := p.byID[wanted.Members[0].ID]; e != nil && sameMembers(e.Members, wanted.Members) {
			isKept[e.pipeline] = true
		} else {
			added = append(added, wanted)
		}
	}
	for _, e := range p.all {
		if isKept[e.pipeline] {
			kept = append(kept, e.pipeline)
		} else {
			gone = append(gone, e.pipeline)
		}
	}
	return kept, gone, added
}

// sameMembers ignores their order, which a query of another pipeline can change.
func sameMembers(a, b []*catalog.Relation) bool {
	byID := func(x, y *catalog.Relation) int { return cmp.Compare(x.ID, y.ID) }
	return len(a) == len(b) && slices.Equal(slices.SortedFunc(slices.Values(a), byID), slices.SortedFunc(slices.Values(b), byID))
}

// regroup gives the state of the pipelines that a catalog lacks, and that of built, to its new ones. Whatever they do
// not use is dropped. The new ones stay locked until the commit has ended.
func (tx *WriteTx) regroup(next *catalog.Catalog, built *store.Group) *published {
	db := tx.db
	kept, gone, added := db.published.Load().compare(next)
	old := []*store.Group{built}
	for _, p := range gone {
		old = append(old, p.state)
	}
	sets := make([][]*store.Map, len(added))
	for i, p := range added {
		for _, r := range p.Members {
			sets[i] = append(sets[i], r.Maps()...)
			if r.ID == catalog.FailuresMap {
				sets[i] = append(sets[i], db.failureIndex, db.failureRing)
			}
		}
	}
	var own []*store.Map
	for id := catalog.DefinitionsMap; id <= catalog.LastFixedID; id++ {
		own = append(own, tx.Map(id))
	}
	made := db.store.Live.Regroup(old, sets, own)
	for i, state := range made {
		db.lastPipeline++
		p := &pipeline{Pipeline: added[i], number: db.lastPipeline, gate: newGate(), state: state}
		p.Turns = make(chan struct{}, runtime.GOMAXPROCS(0))
		kept = append(kept, p)
	}
	tx.locked = append(tx.locked, made...)
	return newPublished(next, kept)
}

func newPublished(c *catalog.Catalog, pipelines []*pipeline) *published {
	p := &published{catalog: c, byID: map[uint64]*entry{}}
	for _, line := range pipelines {
		e := &entry{pipeline: line}
		p.all = append(p.all, e)
		for _, r := range line.Members {
			p.byID[r.ID] = e
		}
	}
	for _, e := range p.all {
		e.shared = p.claimsOf(map[*pipeline]int64{e.pipeline: shared}, e.LooksUp)
		e.exclusive = p.claimsOf(map[*pipeline]int64{e.pipeline: exclusive}, e.LooksUp)
	}
	return p
}

// claimsOf orders the claims on some pipelines, with a shared one for each other that has a table which is looked up.
func (p *published) claimsOf(weights map[*pipeline]int64, lookedUp []uint64) (list claims) {
	for _, id := range lookedUp {
		if e := p.byID[id]; e != nil {
			weights[e.pipeline] = max(weights[e.pipeline], shared)
		}
	}
	for _, line := range slices.SortedFunc(maps.Keys(weights), byNumber) {
		list = append(list, claim{line.gate, weights[line]})
	}
	return list
}

func byNumber(a, b *pipeline) int { return cmp.Compare(a.number, b.number) }
