package commit

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/row"
)

// foldSinks gives an erasure, whose sinks have been sent their deletes, the patches that leave its Folds with only the
// rows that those sinks still have. They are stored before they are applied, since half of them would fold differently.
func (db *DB) foldSinks(ctx context.Context, e *Erasure) error {
	if len(e.Folds) == 0 {
		return nil
	}
	patches := journal.Patches{}
	for _, channel := range e.Folds {
		if sink := db.Catalog().ByID[channel]; sink != nil {
			if err := db.fold(ctx, sink, e.Seq, patches); err != nil {
				return err
			}
		}
	}
	e.Patches, e.Folds, e.Purged = e.Patches.With(patches), nil, false // the fold's own state may have spilled to disk
	db.Journal.Await(db.Write(func(tx *WriteTx) {
		list := slices.Clone(db.unfinished())
		list[slices.IndexFunc(list, func(other Erasure) bool { return other.Seq == e.Seq })] = *e
		tx.setErasures(list)
	}))
	return nil
}

// fold adds the patches that remove from a sink's channel, up to a transaction, every change but the inserts that stand.
func (db *DB) fold(ctx context.Context, sink *catalog.Relation, through uint64, patches journal.Patches) error {
	scratch, expiry, upserts := db.NewGroup(), db.Expiry(sink), sink.Link.Traits.SinkMode == changelog.Upsert
	defer scratch.Discard()
	// counts holds, for each key or row, its inserts, and how many of the last ones stand.
	counts, values := scratch.NewMap(), make([]row.Value, len(sink.Stored.Columns))
	pass := func(update func(op changelog.Op, inserts, standing *uint64) (stays bool)) error {
		cursor := db.Journal.Read(sink.ID, 0)
		cursor.SkipTrimmed = true
		defer cursor.Close()
		for {
			record, ok, err := cursor.Next()
			if err = cmp.Or(err, ctx.Err()); err != nil || !ok || record.Seq > through {
				return err
			}
			patch := journal.Patch{Length: len(record.Payload)}
			for rest := change.Block(record.Payload); len(rest) > 0; {
				op, key, after := rest.Next()
				if upserts {
					row.DecodeRow(values, key)
					key = row.AppendKey(nil, values, sink.Stored.Key)
				}
				var stored [16]byte
				copy(stored[:], counts.Get(key))
				inserts, standing := binary.BigEndian.Uint64(stored[:]), binary.BigEndian.Uint64(stored[8:])
				if !update(op, &inserts, &standing) || record.Time < expiry {
					patch.Splice(patch.Length-len(rest), patch.Length-len(after))
				}
				counts.Put(key, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(stored[:0], inserts), standing))
				rest = after
			}
			if len(patch.Splices) > 0 {
				patches[cursor.Place()] = []journal.Patch{patch}
			}
		}
	}
	defer db.Journal.HoldTrimming()() // both passes must see the same records
	err := pass(func(op changelog.Op, inserts, standing *uint64) bool {
		if upserts {
			*standing = 0
		}
		if op.Retracts() {
			*standing -= min(*standing, 1)
		} else {
			*inserts, *standing = *inserts+1, *standing+1
		}
		return true
	})
	if err != nil {
		return err
	}
	return pass(func(op changelog.Op, inserts, standing *uint64) bool {
		if op.Retracts() {
			return false
		}
		*inserts--
		return *inserts < *standing
	})
}
