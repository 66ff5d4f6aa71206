package build

import (
	"cmp"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

// advance takes the changes in the draft's transaction through every build.
func (d *Draft) advance() {
	flow := d.flow
	for _, b := range d.builds {
		q := b.relation
		if q.Program == nil || !slices.ContainsFunc(q.Program.Reads, flow.HasChanges) || d.IsStale(q) {
			continue
		}
		flow.Failures = b.failures
		if b.continues {
			d.pinLookups(q, func() { flow.ApplyQuery(q, func(*row.Batch) {}) })
		} else {
			d.pinLookups(q, func() { flow.RunQuery(q) })
			b.collect(flow.ChangesOf(q.ID).Set, flow.Time)
		}
		b.failures, flow.Failures = flow.Failures, commit.FailureList{}
	}
	flow.Clear()
}

func (b *build) collect(changes *change.Set, time int64) {
	if b.rows != nil && b.relation.IsLogged() {
		b.rows.At(time)
		changes.Each(func(op changelog.Op, encoded []byte) { b.rows.AddEncoded(op, encoded) })
	}
}

// catchUp takes the builds through what was committed since they last looked, and returns how many bytes that was.
func (d *Draft) catchUp(to uint64) (size int, err error) {
	var tables, timed, others []*catalog.Relation
	for _, b := range d.builds {
		for _, input := range b.relation.Inputs {
			switch {
			case !d.IsPublished(input) || !slices.Contains(b.relation.Program.Reads, input.ID):
			case slices.Contains(tables, input) || slices.Contains(timed, input) || slices.Contains(others, input):
			case input.Watermark != nil:
				timed = append(timed, input)
			case input.Rows != nil:
				tables = append(tables, input)
			default:
				others = append(others, input)
			}
		}
	}
	for _, input := range append(tables, others...) {
		if err := d.follow(d.loggedChanges(input, to, &size)); err != nil {
			return size, err
		}
	}
	var merged []replay
	for _, table := range timed {
		merged = append(merged, d.withProgress(table, d.seq, to, d.loggedChanges(table, to, &size)))
	}
	if err := d.follow(merged...); err != nil {
		return size, err
	}
	d.seq = to
	return size, d.Refusal
}

// follow takes the builds through some replays, merged in commit order.
func (d *Draft) follow(replays ...replay) error {
	err := inCommitOrder(replays, func(past replayed) bool {
		d.flow.At(past.time)
		d.flow.Feed(past.table, past.rows)
		d.flow.Progress = past.progress
		d.advance()
		d.flow.Progress = nil
		return d.Context.Err() == nil
	})
	return cmp.Or(err, d.Context.Err())
}

// loggedChanges replays what a table has committed since the builds last looked, and adds its bytes to size.
func (d *Draft) loggedChanges(table *catalog.Relation, to uint64, size *int) replay {
	return func(visit func(replayed) bool) error {
		cursor := d.db.Journal.Read(table.ID, d.seq)
		defer cursor.Close()
		batch := &row.Batch{Width: len(table.Stored.Columns)}
		for more := true; more; {
			record, ok, err := cursor.Next()
			if !ok || record.Seq > to {
				return err
			}
			if err := d.checkNotAwaiting(table); err != nil {
				return err
			}
			*size += len(record.Payload)
			commit.EmitBlock(record.Payload, batch, func(rows *row.Batch) {
				more = more && visit(replayed{table: table, seq: record.Seq, time: record.Time, rows: rows})
			})
		}
		return nil
	}
}
