package read

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A request is one read of the current rows of a table or view.
type request struct {
	// filter says which rows are wanted. emit may be given others too.
	filter Filter
	// start is nil for a read from the first row.
	start *pageStart
	emit  func(*attempt, *row.Batch)
	// restart is set if emit never blocks, and so may run under the lock. It takes back all that emit was given.
	restart func()
}

// largeUnsorted is the size of unflushed state from which a later page asks for a checkpoint, to make the next one quick.
const largeUnsorted = 4 << 20

// read carries out a request, and returns the transaction that the rows are as of.
func (r Reader) read(ctx context.Context, req request) (seq uint64, err error) {
	err = r.db.UseUntilClosed(ctx, func(ctx context.Context) error {
		rd, err := r.startAdmitted(ctx, req)
		if err != nil {
			return err
		}
		defer rd.Scan.End()
		defer rd.Close()
		r.db.Journal.Await(rd.Seq)
		seq = rd.Seq
		if rd.done {
			return nil
		}
		for _, view := range rd.Snapshot {
			if req.start != nil && view.Unsorted() > largeUnsorted {
				r.db.RequestCheckpoint()
			}
		}
		err = rd.Read(rd.relation, func(b *row.Batch) { req.emit(rd, b) })
		if err == nil && rd.relation.IsLogged() && r.output.Retired.Load() { // its channel may have been trimmed meanwhile
			return ErrReset
		}
		return err
	})
	return seq, err
}

// startReading returns ErrReset if the build is retired. A scan of the log needs no snapshot, and so no lock.
func (r Reader) startReading(ctx context.Context, req request) (rd *attempt, err error) {
	current := r.Relation()
	if current.IsLogged() && !r.output.Retired.Load() {
		if path, err := r.pathFor(current, req); path == nil && err == nil {
			return r.newAttempt(ctx, r.Head(), current, nil, req.start), nil
		}
	}
	lockErr := r.db.ReadState(ctx, current.ID, func(tx *commit.StateTx) { rd, err = r.startAt(ctx, tx, req) })
	if errors.Is(lockErr, commit.ErrRedefined) {
		return nil, ErrReset
	}
	return rd, cmp.Or(lockErr, err)
}

// startAt reads a few rows at once, if it can find them by key. Otherwise it takes a snapshot.
func (r Reader) startAt(ctx context.Context, tx *commit.StateTx, req request) (*attempt, error) {
	if r.output.Retired.Load() {
		return nil, ErrReset
	}
	current := r.Relation()
	path, err := r.pathFor(current, req)
	switch {
	case err != nil:
		return nil, err
	case path == nil:
	case req.restart != nil:
		rd := r.newAttempt(ctx, tx.Seq(), current, path, req.start)
		rd.done = path.listLive(tx, rd.Reading, func(b *row.Batch) { req.emit(rd, b) })
		if rd.done {
			return rd, nil
		}
		req.restart()
	default:
		path = cmp.Or(path.Fetch(r.db, tx), path)
	}
	rd := r.newAttempt(ctx, tx.Seq(), current, path, req.start)
	for _, relation := range path.Relations(current) {
		rd.relations[relation.ID] = relation
		if !relation.IsLogged() {
			tx.Snapshot(rd.Snapshot, relation)
		}
	}
	return rd, nil
}

// An attempt is a reading for a request.
type attempt struct {
	*Reading
	relation *catalog.Relation
	// path is nil for a scan.
	path *Path
	// done says that the rows have been emitted already.
	done bool
}

func (r Reader) newAttempt(ctx context.Context, seq uint64, current *catalog.Relation, path *Path, start *pageStart) *attempt {
	rd := &attempt{Reading: newReading(ctx, r.db, seq, store.Snapshot{}), relation: current, path: path}
	rd.paths = map[uint64]*Path{current.ID: path}
	if start != nil {
		rd.From = start.position
	}
	return rd
}

// pathFor returns nil if a request takes a scan.
func (r Reader) pathFor(current *catalog.Relation, req request) (*Path, error) {
	indexesOn := r.db.Catalog().IndexesOn
	if req.start == nil {
		return FindPath(r.db, current, req.filter.match(current), indexesOn), nil
	}
	isNew := func(index *catalog.Relation) bool { return !slices.Contains(req.start.indexes, index.ID) }
	path := FindPath(r.db, current, req.filter.match(current), func(on *catalog.Relation) []*catalog.Relation {
		return slices.DeleteFunc(slices.Clone(indexesOn(on)), isNew)
	})
	if !slices.Equal(path.indexIDs(), req.start.indexes) {
		return nil, r.errNotNext()
	}
	return path, nil
}

func (p *Path) indexIDs() (ids []uint64) {
	if p == nil {
		return nil
	}
	for _, index := range p.Indexes {
		ids = append(ids, index.ID)
	}
	return ids
}
