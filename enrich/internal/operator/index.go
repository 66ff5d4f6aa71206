package operator

import (
	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// PrimaryIndex finds rows by a table's key, in the table's own map.
type PrimaryIndex struct{ Rows *store.Map }

// Find implements Finder.
func (x PrimaryIndex) Find(tx *ApplyContext, p *Probe) {
	if pinned := tx.Pinned[x.Rows]; pinned != nil {
		for i := range p.Len() {
			p.foundOne(pinned.Get(p.Key(i)))
		}
		return
	}
	x.Rows.ReadShared(func(rows store.Shared) {
		var hashes [store.PrefetchKeys]uint32
		for start := 0; start < p.Len(); start += len(hashes) {
			group := p.hashes(start, hashes[:])
			rows.Prefetch(group)
			for i, hash := range group {
				p.foundOne(rows.GetHashed(hash, p.Key(start+i)))
			}
		}
	})
}

// hashes fills into with the hashes of the keys from start on, as far as there are any.
func (p *Probe) hashes(start int, into []uint32) []uint32 {
	into = into[:min(len(into), p.Len()-start)]
	for i := range into {
		into[i] = keyhash.Of(p.Key(start + i))
	}
	return into
}

func (p *Probe) foundOne(encoded []byte) {
	if encoded != nil {
		p.Found(encoded)
	}
	p.Done()
}

// A TableIndex is a Finder that holds a table's rows for one query.
type TableIndex interface {
	Finder
	// Relation returns the table's ID.
	Relation() uint64
	// Update takes in the table's changes. It runs before the view's lookups.
	Update(tx *ApplyContext)
}

// Index finds a table's rows by any other key, or by a collation.
//
// State: the table's rows by that key, in shared maps, kept in step with the table.
type Index struct {
	Table Scan
	In    Shape
	Key   Key
	Rows  *Bag

	key, encoded []byte
}

// Relation implements TableIndex.
func (x *Index) Relation() uint64 { return x.Table.Relation }

// Update implements TableIndex.
func (x *Index) Update(tx *ApplyContext) {
	x.Table.Apply(tx, func(in *row.Batch) {
		for i, weight := range in.Weights {
			var matchable bool
			x.key, matchable = x.Key.append(&tx.Env, x.key[:0], in.Row(i))
			if tx.Err != nil {
				x.In.fail(&tx.Env, in.Row(i), weight)
			} else if matchable {
				x.encoded = row.AppendRow(x.encoded[:0], in.Row(i))
				x.Rows.Add(x.key, x.encoded, weight)
			}
		}
	})
}

// Find implements Finder.
func (x *Index) Find(tx *ApplyContext, p *Probe) {
	x.Rows.Heads.ReadShared(func(heads store.Shared) {
		var hashes [store.PrefetchKeys]uint32
		for i := range p.Len() {
			if i%len(hashes) == 0 {
				heads.Prefetch(p.hashes(i, hashes[:]))
			}
			pages, count, inHead := parseHead(heads.GetHashed(hashes[i%len(hashes)], p.Key(i)))
			tx.Visit(int(count))
			for page := range pages {
				tx.pageKey = appendPageKey(tx.pageKey[:0], p.Key(i), page)
				x.Rows.Pages.ReadShared(func(stored store.Shared) { foundAll(p, stored.Get(tx.pageKey)) })
			}
			foundAll(p, inHead)
			p.Done()
		}
	})
}

func foundAll(p *Probe, entries []byte) {
	for len(entries) > 0 {
		encoded, weight, rest := nextEntry(entries)
		for range weight {
			p.Found(encoded)
		}
		entries = rest
	}
}
