package enrich

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// pinLookups runs one step of q's build, during which the tables that are looked up cannot change.
// Its events are in the past, so there is no row to wait for, and RetryAfter is not heeded.
func (d *draft) pinLookups(q *relation, step func()) {
	t, gate := d.txn, &d.engine.gate
	t.Remote.Refusal = d.refusal
	if !d.exclusive && t.Pinned == nil {
		// A step changes state and cannot be run again, so its keys are found and fetched first.
		gate.RLock()
		for t.Remote.Converges() && !t.Remote.Try(func() { q.program.Rehearse(&t.Tx) }) {
			gate.RUnlock()
			t.Remote.Fetch(d.ctx)
			gate.RLock()
		}
		defer gate.RUnlock()
	}
	t.Remote.Block(d.ctx, step)
	d.refusal = t.Remote.Refusal
	t.Remote.Reset()
}

// backfill takes a new query through all the rows of its inputs, until stop, if set, says that it has enough.
// An event keeps the time at which it arrived.
func (d *draft) backfill(q *relation, emit operator.Emit, stop func() bool) error {
	if d.dry {
		return nil
	}
	if err := d.loadLookedUp(q, q); err != nil {
		return err
	}
	t, last := d.txn, operator.Live
	t.Phase = operator.Replaying
	if q.Kind == "" { // a one-off query
		t.Phase, last = operator.Gathering, operator.Finishing
	}
	defer func() { t.Phase = operator.Live }()
	step := func(input *relation, rows *row.Batch, time int64) {
		t.at(time)
		if input != nil {
			t.changed = append(t.changed, changed{relation: input, batch: rows})
		}
		d.pinLookups(q, func() { t.apply(q, emit) })
		t.reset()
	}
	now := d.engine.now()
	// Constant rows come after the indexes that they may be looked up in, and before anything is aggregated.
	first := func() {
		t.First = true
		step(nil, nil, now)
	}
	indexed := q.program.Indexed()
	for i, id := range q.program.Reads {
		if i == indexed {
			first()
		}
		input := q.inputs[slices.IndexFunc(q.inputs, func(r *relation) bool { return r.ID == id })]
		if err := d.replayInput(q, input, now, step, stop); err != nil {
			return err
		}
	}
	if indexed == len(q.program.Reads) {
		first()
	}
	t.Phase = last
	if q.program.Timeline != nil {
		step(nil, nil, now)
	}
	t.at(now)
	return d.refusal
}

func (d *draft) feed(input *relation, now int64, step func(*relation, *row.Batch, int64), stop func() bool) error {
	rd, done := d.reading(input)
	defer done()
	var rows collector
	rows.batch.Reset(len(input.schema.Columns))
	err := rd.read(input, func(b *row.Batch) {
		if input.isLogged() {
			step(input, b, rd.time)
		} else {
			for i, weight := range b.Weights {
				rows.add(b.Row(i), weight)
			}
		}
		if rows.batch.Len() >= operator.BatchRows {
			step(input, &rows.batch, now)
			rows.batch.Truncate(0)
		}
		rd.Stopped = d.refusal != nil || (stop != nil && stop())
	})
	if err == nil && rows.batch.Len() > 0 {
		step(input, &rows.batch, now)
	}
	return err
}

// advance takes the changes in the draft's transaction through every build.
func (d *draft) advance() {
	t := d.txn
	for _, b := range d.builds {
		q := b.relation
		if q.program == nil || !slices.ContainsFunc(q.program.Reads, t.hasChanges) || d.isStale(q) {
			continue
		}
		t.failures = b.failures
		if b.continues {
			d.pinLookups(q, func() { t.apply(q, func(*row.Batch) {}) })
		} else {
			d.pinLookups(q, func() { t.run(q) })
			b.collect(t.find(q.ID).set, t.time)
		}
		b.failures, t.failures = t.failures, failureList{}
	}
	t.reset()
}

func (b *build) collect(changes *change.Set, time int64) {
	if b.rows != nil && b.relation.isLogged() {
		b.rows.At(time)
		changes.Each(func(op changelog.Op, encoded []byte) { b.rows.AddEncoded(op, encoded) })
	}
}

// catchUp takes the builds through what was committed since they last looked, and returns how many bytes that was.
func (d *draft) catchUp(to uint64) (size int, err error) {
	var tables, timed, others []*relation
	for _, b := range d.builds {
		for _, input := range b.relation.inputs {
			switch {
			case !d.isPublished(input) || !slices.Contains(b.relation.program.Reads, input.ID):
			case slices.Contains(tables, input) || slices.Contains(timed, input) || slices.Contains(others, input):
			case input.Watermark != nil:
				timed = append(timed, input)
			case input.rows != nil:
				tables = append(tables, input)
			default:
				others = append(others, input)
			}
		}
	}
	for _, input := range append(tables, others...) {
		read, err := d.follow(input, to)
		size += read
		if err != nil {
			return size, err
		}
	}
	read, err := d.followInOrder(timed, to)
	if err != nil {
		return size, err
	}
	d.seq = to
	return size + read, d.refusal
}

func (d *draft) follow(input *relation, to uint64) (size int, err error) {
	cursor, t := d.engine.journal.Read(input.ID, d.seq), d.txn
	defer cursor.Close()
	batch := t.Batch(len(input.schema.Columns))
	defer t.Release(batch)
	for d.ctx.Err() == nil {
		record, ok, err := cursor.Next()
		if !ok || record.Seq > to {
			return size, err
		}
		if err := d.checkNotAwaiting(input); err != nil {
			return size, err
		}
		size += len(record.Payload)
		t.at(record.Time)
		emitBlock(record.Payload, batch, func(rows *row.Batch) {
			t.changed = append(t.changed, changed{relation: input, batch: rows})
			d.advance()
		})
	}
	return size, d.ctx.Err()
}
