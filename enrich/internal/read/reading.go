package read

import (
	"context"
	"encoding/binary"
	"maps"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A Reading gives the rows of tables and views as of one transaction. It holds no lock, and must be closed.
type Reading struct {
	operator.ReadContext
	db        *commit.DB
	ctx       context.Context
	Seq       uint64
	relations map[uint64]*catalog.Relation
	borrowed  store.Snapshot
	// Unlogged holds the rows of relations that are yet to be published.
	Unlogged func(*catalog.Relation) *change.Set
	// Edit and Erased, if set, hide what a script has erased from the log and from a table's map.
	Edit    func(journal.Place, []byte) []byte
	Erased  func(rows *store.Map, encoded []byte) bool
	Failure error
	// Scan is set if the reading was admitted, and so takes turns with others.
	Scan *admission.Scan

	// paths has, by relation, what stands in for a scan.
	paths map[uint64]*Path
}

func newReading(ctx context.Context, db *commit.DB, seq uint64, snapshot store.Snapshot) *Reading {
	rd := &Reading{db: db, ctx: ctx, Seq: seq, relations: map[uint64]*catalog.Relation{}}
	rd.ReadContext = operator.NewReadContext(rd, snapshot)
	return rd
}

// Current starts a reading of a relation as a transaction sees it. Its logged rows are read as far as seq, which must be durable by then.
func Current(ctx context.Context, db *commit.DB, tx *commit.StateTx, seq uint64, r *catalog.Relation) *Reading {
	rd := newReading(ctx, db, seq, store.Snapshot{})
	rd.include(r, func(r *catalog.Relation) { tx.Snapshot(rd.Snapshot, r) })
	return rd
}

// Aside starts a reading of a relation that a script may still be building. Published state is read from the snapshot,
// which was taken at seq and stays open. Any other state must be the caller's own. A relation that has a path gives only
// the rows of that.
func Aside(ctx context.Context, db *commit.DB, published store.Snapshot, seq uint64, r *catalog.Relation, paths map[uint64]*Path) *Reading {
	rd := newReading(ctx, db, seq, maps.Clone(published))
	rd.borrowed, rd.paths = published, paths
	rd.include(r, func(r *catalog.Relation) { rd.Snapshot.Add(r.Maps()...) })
	return rd
}

// include calls snapshot for r and for each relation that r's rows are derived from.
func (rd *Reading) include(r *catalog.Relation, snapshot func(*catalog.Relation)) {
	if rd.relations[r.ID] == r {
		return
	}
	rd.relations[r.ID] = r
	if r.IsLogged() || rd.paths[r.ID] != nil {
		return
	}
	snapshot(r)
	for _, input := range r.ChangingInputs() {
		rd.include(input, snapshot)
	}
}

// Close releases the views that the reading has taken.
func (rd *Reading) Close() {
	rd.db.CountVisited(rd.Visited)
	rd.Visited = 0
	for m, view := range rd.Snapshot {
		if rd.borrowed[m] == nil {
			view.Close()
		}
	}
}

// Rows implements operator.RowSource.
func (rd *Reading) Rows(id uint64, emit operator.Emit) { rd.rowsOf(rd.relations[id], emit) }

// Read emits a relation's rows, until emit sets Stopped or fails the reading.
func (rd *Reading) Read(r *catalog.Relation, emit operator.Emit) error {
	rd.Stopped, rd.Time = false, 0
	rd.Interrupt = rd.check // an operator may visit many rows and give none
	unchecked := 0
	if rd.Scan != nil {
		rd.check()
	}
	rd.rowsOf(r, func(b *row.Batch) {
		unchecked += b.Len()
		if unchecked >= checkRows {
			unchecked = 0
			rd.check()
		}
		if !rd.Stopped {
			emit(b)
		}
	})
	return rd.Failure
}

// checkRows is how many rows are read between two checks.
const checkRows = 256

// check stops a reading that is no longer wanted, and lets other scans have their turns.
func (rd *Reading) check() { rd.Abort(rd.Scan.Work(rd.ctx)) }

func (rd *Reading) Abort(err error) {
	if err != nil && rd.Failure == nil {
		rd.Failure, rd.Stopped = err, true
	}
}

func (rd *Reading) rowsOf(r *catalog.Relation, emit operator.Emit) {
	batch := rd.Batch(len(r.Stored.Columns))
	defer rd.Release(batch)
	switch {
	case rd.paths[r.ID] != nil:
		rd.paths[r.ID].list(&rd.ReadContext, emit)
	case r.Rows != nil:
		rd.Snapshot[r.Rows].Scan(rd.From, func(key, value []byte) bool {
			rd.Visit(1)
			encoded, count := catalog.StoredRow(r, key, value)
			if rd.Erased != nil && rd.Erased(r.Rows, encoded) {
				return true
			}
			batch.Truncate(0)
			row.DecodeRow(batch.Add(count), encoded)
			rd.Position = append(rd.Position[:0], key...)
			emit(batch)
			return !rd.Stopped
		})
	case r.IsStopped() && !r.IsLogged():
		rd.Abort(r.CheckRunning())
	case !r.IsLogged():
		r.Program.Rows(&rd.ReadContext, emit)
	case rd.Unlogged != nil && rd.Unlogged(r) != nil:
		rd.Unlogged(r).Blocks(func(b change.Block, time int64, _ bool) bool {
			rd.Time = time
			commit.EmitBlock(b, batch, emit)
			return !rd.Stopped
		})
	default:
		rd.Abort(rd.loggedRows(r, batch, emit))
	}
}

// loggedRows reads a channel. A position is a transaction and the number of a record in it.
func (rd *Reading) loggedRows(r *catalog.Relation, batch *row.Batch, emit operator.Emit) error {
	fromSeq, fromPart, expiry := uint64(1), uint32(0), rd.db.Expiry(r)
	if len(rd.From) == 12 {
		fromSeq, fromPart = max(binary.BigEndian.Uint64(rd.From), 1), binary.BigEndian.Uint32(rd.From[8:])
	}
	cursor := rd.db.Journal.Read(r.ID, fromSeq-1)
	cursor.SkipTrimmed, cursor.Edit = true, rd.Edit
	defer cursor.Close()
	for part := uint32(0); !rd.Stopped; {
		record, ok, err := cursor.Next()
		if !ok || record.Seq > rd.Seq {
			return err
		}
		if record.Time >= expiry && (record.Seq > fromSeq || part >= fromPart) {
			rd.Position = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(rd.Position[:0], record.Seq), part)
			rd.Time = record.Time
			commit.EmitBlock(record.Payload, batch, func(rows *row.Batch) {
				rd.Visit(rows.Len())
				r.Widen(record.Seq, rows)
				emit(rows)
			})
		}
		part++
		if !record.More {
			part = 0
		}
	}
	return nil
}

// A Collector gathers rows into batches that outlive the reading's own.
type Collector struct {
	Batch row.Batch
	arena row.Arena
}

func (c *Collector) Add(values []row.Value, weight int64) {
	kept := c.Batch.Add(weight)
	for i := range kept {
		kept[i] = c.arena.Clone(values[i])
	}
}

// RowBytes is about the memory that a row takes.
func RowBytes(values []row.Value) int { return 16*len(values) + TextBytes(values) }

func TextBytes(values []row.Value) (size int) {
	for _, v := range values {
		size += len(v.Bytes())
	}
	return size
}
