package api

import (
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/row"
)

// sendSnapshot sends a reset and the current rows, and leaves the subscriber just after them.
func (sub *subscriber) sendSnapshot() error {
	sub.server.metrics.snapshots.Inc()
	defer sub.client.Release()
	first := true
	emit := func(part changelog.Part) error {
		if len(part.Changes) == 0 && part.More {
			return nil
		}
		out := newBuffer() // taken only now, since a snapshot may queue for long
		defer out.free()
		out.bytes = sub.encoder.append(out.bytes, part, first)
		first = false
		sub.at = position{seq: part.Seq}
		return sub.send(out.bytes)
	}

	var latest *tail
	if sub.params.Tail != nil {
		latest = &tail{maxRows: *sub.params.Tail, maxBytes: sub.server.limits.tailBytes}
	}
	// A large or filtered snapshot may take long to yield a message, and the client waits for the headers.
	if err := sub.send(nil); err != nil {
		return err
	}
	seq, err := sub.encoder.log.SnapshotWhere(sub.ctx, sub.encoder.filter, func(part *changelog.Part) error {
		if latest != nil {
			held := latest.bytes()
			latest.add(part.Changes)
			return sub.client.Keep(sub.ctx, latest.bytes()-held)
		}
		return emit(*part)
	})
	if err == nil && latest != nil {
		err = latest.replay(seq, len(sub.encoder.columns), emit)
	}
	if err == nil {
		sub.at, sub.lastID = after(seq), after(seq)
	}
	return err
}

// tail keeps the last rows that it is given, in the binary row encoding.
type tail struct {
	maxRows, maxBytes int
	data              []byte
	sizes             []int
}

// bytes is about the tail's memory, which the rows that it has dropped share until it next grows.
func (t *tail) bytes() int64 { return 2 * int64(len(t.data)+8*len(t.sizes)) }

func (t *tail) add(changes []changelog.Change) {
	for _, change := range changes[max(len(changes)-t.maxRows, 0):] {
		size := len(t.data)
		t.data = row.AppendRow(t.data, change.Row)
		t.sizes = append(t.sizes, len(t.data)-size)
		for len(t.sizes) > t.maxRows || len(t.data) > t.maxBytes {
			t.data, t.sizes = t.data[t.sizes[0]:], t.sizes[1:]
		}
	}
}

// replay emits the rows as the parts of one transaction.
func (t *tail) replay(seq uint64, width int, emit func(changelog.Part) error) error {
	part, partBytes := changelog.Part{Seq: seq, More: true}, 0
	for _, size := range t.sizes {
		if partBytes >= blockBytes {
			if err := emit(part); err != nil {
				return err
			}
			part.Changes, partBytes = part.Changes[:0], 0
		}
		values := make([]row.Value, width)
		row.DecodeRow(values, t.data[:size])
		part.Changes = append(part.Changes, changelog.Change{Op: changelog.Insert, Row: values})
		t.data, partBytes = t.data[size:], partBytes+size
	}
	part.More = false
	return emit(part)
}
