package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/row"
)

// Union is UNION ALL.
//
// Delta rule: each branch's changes pass through. State: none.
type Union struct{ Branches []Operator }

// Apply implements Operator.
func (u *Union) Apply(tx *ApplyContext, emit Emit) {
	for _, branch := range u.Branches {
		branch.Apply(tx, emit)
	}
}

const branchNumberSize = 2

// Rows implements Lister.
func (u *Union) Rows(rd *ReadContext, emit Emit) {
	branches := make([]Listing, len(u.Branches))
	for i, branch := range u.Branches {
		branches[i] = branch.(Lister).Rows
	}
	listInTurn(rd, branches, emit)
}

// listInTurn runs one listing after another. A position is the number of a branch and a position in it.
func listInTurn(rd *ReadContext, branches []Listing, emit Emit) {
	branch, from := 0, rd.From
	defer func() { rd.From = from }()
	rd.From = nil
	if len(from) >= branchNumberSize {
		branch, rd.From = int(binary.BigEndian.Uint16(from)), from[branchNumberSize:]
	}
	var position []byte
	for ; branch < len(branches) && !rd.Stopped; branch, rd.From = branch+1, nil {
		rd.Position = rd.Position[:0]
		branches[branch](rd, func(b *row.Batch) {
			inner := rd.Position
			position = append(binary.BigEndian.AppendUint16(position[:0], uint16(branch)), inner...)
			rd.Position = position
			emit(b)
			rd.Position = inner
		})
	}
}

// Materialize stores append-only rows, so that an updating Union can list them after the log has let them go.
//
// Delta rule: rows pass through, and are forgotten when their TTL ends. State: every row, in order of arrival.
type Materialize struct {
	Input Operator
	Width int
	Kept  *Chain

	encoded []byte
}

// Apply implements Operator.
func (k *Materialize) Apply(tx *ApplyContext, emit Emit) {
	k.Input.Apply(tx, func(in *row.Batch) {
		hash := keyhash.Of(nil)
		for i, weight := range in.Weights {
			k.encoded = row.AppendRow(k.encoded[:0], in.Row(i))
			k.Kept.add(&tx.Env, hash, nil, k.encoded, weight)
		}
		k.Kept.flush()
		emit(in)
	})
	if !tx.Expiring {
		return
	}
	out := tx.Batch(k.Width)
	k.Kept.expired(tx, func(e timedEntry) { row.DecodeRow(out.Add(-e.weight), tx.Arena.Copy(e.encoded).Bytes()) })
	for range out.Len() {
		k.Kept.dropOldest(&tx.Env)
	}
	tx.finish(out, emit)
}

// Rows implements Lister.
func (k *Materialize) Rows(rd *ReadContext, emit Emit) {
	out := rd.Batch(k.Width)
	at := func(place []byte) {
		flush(out, emit)
		rd.Position = append(rd.Position[:0], place...)
	}
	k.Kept.walk(rd, rd.From, at, func(_, encoded []byte, weight int64, _ uint64) { row.DecodeRow(out.Add(weight), encoded) })
	rd.Release(out)
}
