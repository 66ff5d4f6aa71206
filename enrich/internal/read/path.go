package read

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// A Path is a way to the rows of a match that needs no scan. It may give other rows of its relation too.
type Path struct {
	list operator.Listing
	// Indexes lists those that it reads. With none, it goes by keys alone.
	Indexes []*catalog.Relation
	// Fetched says that it holds its rows, and reads no state.
	Fetched bool
}

// FindPath returns nil if a relation must be scanned for a match. indexesOn lists the indexes that may be used.
func FindPath(db *commit.DB, r *catalog.Relation, match operator.Match, indexesOn func(*catalog.Relation) []*catalog.Relation) *Path {
	if len(match) == 0 {
		return nil
	}
	f := pathFinder{db: db, indexesOn: indexesOn}
	list := f.seek(r, match)
	if list == nil {
		return nil
	}
	return &Path{list: list, Indexes: f.used}
}

type pathFinder struct {
	db        *commit.DB
	indexesOn func(*catalog.Relation) []*catalog.Relation
	used      []*catalog.Relation
}

// seek prefers a table's key, then an index, and then whatever a view's own state or its inputs offer.
func (f *pathFinder) seek(r *catalog.Relation, match operator.Match) operator.Listing {
	if r.IsStopped() {
		return nil
	}
	match = f.withSpellings(r, match)
	if r.Rows != nil && r.Stored.Keyed() {
		if list := operator.SeekTable(r.Rows, r.Stored, match); list != nil {
			return list
		}
	}
	if list := f.seekIndex(r, match); list != nil || r.Rows != nil || r.IsLogged() {
		return list
	}
	return r.Program.Seek(match, func(id uint64, match operator.Match) operator.Listing {
		// The operators above an append-only input hold its rows themselves, for longer than it may.
		if input := r.InputByID(id); input.Updates().Possible {
			return f.seek(input, match)
		}
		return nil
	})
}

// withSpellings lets the conditions under a collation use the relation's key index.
func (f *pathFinder) withSpellings(r *catalog.Relation, match operator.Match) operator.Match {
	indexes := f.indexesOn(r)
	i := slices.IndexFunc(indexes, (*catalog.Relation).IsKeyIndex)
	if i < 0 {
		return match
	}
	match, attached := indexes[i].Program.KeyIndex.Attach(match)
	if attached {
		f.use(indexes[i])
	}
	return match
}

func (f *pathFinder) use(index *catalog.Relation) {
	if !slices.Contains(f.used, index) {
		f.used = append(f.used, index)
	}
}

func (f *pathFinder) seekIndex(r *catalog.Relation, match operator.Match) operator.Listing {
	for _, index := range f.indexesOn(r) {
		if index.IsKeyIndex() {
			continue
		}
		list := index.Program.Index.Seek(match, r.Rows)
		if list == nil {
			continue
		}
		f.use(index)
		if r.IsLogged() {
			return f.retained(r, list)
		}
		return list
	}
	return nil
}

// retained leaves out the rows that have expired, which an index lets go of only a little later.
func (f *pathFinder) retained(r *catalog.Relation, list operator.Listing) operator.Listing {
	db := f.db
	return func(rd *operator.ReadContext, emit operator.Emit) {
		expiry := db.Expiry(r)
		list(rd, func(b *row.Batch) {
			if rd.Time >= expiry {
				emit(b)
			}
		})
	}
}

// listLive emits the path's rows from the live state, and reports false if it gave up because they are too many.
func (p *Path) listLive(_ *commit.StateTx, rd *Reading, emit operator.Emit) bool {
	defer rd.Close()
	return rd.ListLive(p.list, func(b *row.Batch) {
		if !rd.Stopped {
			emit(b)
		}
	})
}

// maxFetchedBytes bounds the rows that a path holds.
const maxFetchedBytes = 1 << 20

// Fetch returns a path that holds the rows as they are now, or nil if they are too many. It needs no snapshot.
func (p *Path) Fetch(db *commit.DB, tx *commit.StateTx) *Path {
	var (
		rows  Collector
		times []int64
		size  int
	)
	rd := newReading(db.Context(), db, tx.Seq(), nil)
	whole := p.listLive(tx, rd, func(b *row.Batch) {
		rows.Batch.Width = b.Width
		for i := 0; i < b.Len() && !rd.Stopped; i++ {
			rows.Add(b.Row(i), b.Weights[i])
			times, size = append(times, rd.Time), size+RowBytes(b.Row(i))
			rd.Stopped = size > maxFetchedBytes
		}
	})
	if !whole || rd.Stopped {
		return nil
	}
	return &Path{Fetched: true, list: func(rd *operator.ReadContext, emit operator.Emit) {
		one := row.Batch{Width: rows.Batch.Width}
		for i := 0; i < len(times) && !rd.Stopped; i++ {
			one.Values, one.Weights, rd.Time = rows.Batch.Row(i), rows.Batch.Weights[i:i+1], times[i]
			emit(&one)
		}
	}}
}

// Relations lists those whose state a path to r may read. For a nil path, they are those that a scan reads.
func (p *Path) Relations(r *catalog.Relation) (relations []*catalog.Relation) {
	if p != nil && p.Fetched {
		return nil
	}
	var add func(r *catalog.Relation)
	add = func(r *catalog.Relation) {
		if slices.Contains(relations, r) {
			return
		}
		relations = append(relations, r)
		if !r.IsLogged() {
			for _, input := range r.ChangingInputs() {
				add(input)
			}
		}
	}
	add(r)
	if p != nil {
		relations = append(relations, p.Indexes...)
	}
	return relations
}
