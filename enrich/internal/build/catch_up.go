package build

import (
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
	return size + read, d.Refusal
}

func (d *Draft) follow(input *catalog.Relation, to uint64) (size int, err error) {
	cursor, flow := d.db.Journal.Read(input.ID, d.seq), d.flow
	defer cursor.Close()
	batch := flow.Batch(len(input.Stored.Columns))
	defer flow.Release(batch)
	for d.Context.Err() == nil {
		record, ok, err := cursor.Next()
		if !ok || record.Seq > to {
			return size, err
		}
		if err := d.checkNotAwaiting(input); err != nil {
			return size, err
		}
		size += len(record.Payload)
		flow.At(record.Time)
		commit.EmitBlock(record.Payload, batch, func(rows *row.Batch) {
			flow.Feed(input, rows)
			d.advance()
		})
	}
	return size, d.Context.Err()
}
