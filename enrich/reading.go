package enrich

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A reading gives the rows of tables and views as of one transaction, holding no lock.
type reading struct {
	operator.Tx
	engine    *Engine
	ctx       context.Context
	seq       uint64
	relations map[uint64]*relation
	// unlogged holds the rows of relations that are yet to be published.
	unlogged func(*relation) *change.Set
	// time is when the rows being emitted arrived, if they come from the log.
	time int64
	err  error
}

func (e *Engine) newReading(ctx context.Context, seq uint64, snapshot store.Snapshot) *reading {
	rd := &reading{engine: e, ctx: ctx, seq: seq, relations: map[uint64]*relation{}}
	rd.Inputs, rd.Snapshot = rd, snapshot
	return rd
}

// include takes a view of the state that a relation's rows are derived from. The caller owns whatever of
// that state the snapshot lacks.
func (rd *reading) include(r *relation) {
	if rd.relations[r.ID] == r {
		return
	}
	rd.relations[r.ID] = r
	if r.isLogged() {
		return
	}
	rd.Snapshot.Add(r.maps()...)
	for _, input := range r.inputs {
		rd.include(input)
	}
}

// Changes implements operator.Inputs. A reading has none.
func (rd *reading) Changes(uint64, operator.Emit) {}

// Rows implements operator.Inputs.
func (rd *reading) Rows(id uint64, emit operator.Emit) { rd.rowsOf(rd.relations[id], emit) }

// read emits a relation's rows, until emit sets Stopped or fails the reading.
func (rd *reading) read(r *relation, emit operator.Emit) error {
	rd.Stopped, rd.time = false, 0
	calls := 0
	rd.rowsOf(r, func(b *row.Batch) {
		calls++
		if calls%64 == 0 && rd.ctx.Err() != nil {
			rd.fail(rd.ctx.Err())
		}
		if !rd.Stopped {
			emit(b)
		}
	})
	return rd.err
}

func (rd *reading) fail(err error) {
	if err != nil && rd.err == nil {
		rd.err, rd.Stopped = err, true
	}
}

func (rd *reading) rowsOf(r *relation, emit operator.Emit) {
	batch := rd.Batch(len(r.schema.Columns))
	defer rd.Release(batch)
	switch {
	case r.rows != nil:
		rd.Snapshot[r.rows].Scan(rd.From, func(key, value []byte) bool {
			encoded, count := storedRow(r, key, value)
			batch.Truncate(0)
			row.DecodeRow(batch.Add(count), encoded)
			rd.Position = append(rd.Position[:0], key...)
			emit(batch)
			return !rd.Stopped
		})
	case !r.isLogged():
		r.program.Root.Rows(&rd.Tx, emit)
	case rd.unlogged != nil && rd.unlogged(r) != nil:
		rd.unlogged(r).Blocks(func(b change.Block, time int64, _ bool) bool {
			rd.time = time
			emitBlock(b, batch, emit)
			return !rd.Stopped
		})
	default:
		rd.fail(rd.loggedRows(r, batch, emit))
	}
}

// loggedRows reads a channel. A position is a transaction and the number of a record in it.
func (rd *reading) loggedRows(r *relation, batch *row.Batch, emit operator.Emit) error {
	fromSeq, fromPart, expiry := uint64(1), uint32(0), rd.engine.expiry(r)
	if len(rd.From) == 12 {
		fromSeq, fromPart = max(binary.BigEndian.Uint64(rd.From), 1), binary.BigEndian.Uint32(rd.From[8:])
	}
	cursor := rd.engine.journal.Read(r.ID, fromSeq-1)
	cursor.SkipTrimmed = true
	defer cursor.Close()
	for part := uint32(0); !rd.Stopped; {
		record, ok, err := cursor.Next()
		if !ok || record.Seq > rd.seq {
			return err
		}
		if record.Time >= expiry && (record.Seq > fromSeq || part >= fromPart) {
			rd.Position = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(rd.Position[:0], record.Seq), part)
			rd.time = record.Time
			emitBlock(record.Payload, batch, emit)
		}
		part++
		if !record.More {
			part = 0
		}
	}
	return nil
}

// A collector gathers rows into batches that outlive the reading's own.
type collector struct {
	batch row.Batch
	arena row.Arena
}

func (c *collector) add(values []row.Value, weight int64) {
	kept := c.batch.Add(weight)
	for i := range kept {
		kept[i] = c.arena.Clone(values[i])
	}
}

// pins keeps the log after some transactions from being trimmed.
type pins struct {
	mu   sync.Mutex
	held map[uint64]int
}

func (p *pins) add(seq uint64, count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[uint64]int{}
	}
	p.held[seq] += count
	if p.held[seq] == 0 {
		delete(p.held, seq)
	}
}

// lowest returns the lowest transaction pinned, or limit if that is lower.
func (p *pins) lowest(limit uint64) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	for seq := range p.held {
		limit = min(limit, seq)
	}
	return limit
}
