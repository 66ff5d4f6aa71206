package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/row"
)

// An outer row whose last match is forgotten has still had a match, so it must not be padded. JoinSide.Matched
// counts such copies of each row, until the row goes. A Chain's row is known there by its link, and a Bag's by its bytes.

func matchedKey(link uint64, encoded []byte) []byte {
	if link == 0 {
		return encoded
	}
	return binary.BigEndian.AppendUint64(nil, link)
}

// padded returns how many copies of a stored row are padded while it has no match.
func (s *JoinSide) padded(env *Env, link uint64, encoded []byte, copies int64) int64 {
	if s.Matched == nil {
		return copies
	}
	return copies - countOf(env.get(s.Matched, matchedKey(link, encoded)))
}

// repadded is padded for the row at a cursor, which is gaining its first match or losing its last.
func (s *JoinSide) repadded(tx *ApplyContext, rows *cursor) int64 {
	copies := s.padded(&tx.Env, rows.at, rows.row, rows.weight)
	if tx.Forgetting && s.Matched != nil && copies > 0 {
		AddCount(s.Matched, matchedKey(rows.at, rows.row), copies)
		return 0
	}
	return copies
}

// remove takes in a row of negative weight, and returns the part of that weight which is padded while it has no match.
func (s *JoinSide) remove(env *Env, hash uint32, key, encoded []byte, weight int64) int64 {
	if s.Matched == nil {
		s.Rows.add(env, hash, key, encoded, weight)
		return weight
	}
	var link uint64
	var left int64
	switch rows := s.Rows.(type) {
	case *Chain:
		link = rows.oldest(env)
		rows.dropOldest(env)
	case *Bag:
		left = rows.addHashed(hash, key, encoded, weight)
	}
	id := matchedKey(link, encoded)
	gone := max(countOf(s.Matched.Get(id))-left, 0)
	if gone > 0 {
		AddCount(s.Matched, id, -gone)
	}
	return weight + gone
}

// expire passes a side's expired rows to absorb, to be forgotten. Where the output is append-only, they just go.
func (j *Join) expire(tx *ApplyContext, side int, absorb Emit) {
	chain, ok := j.Sides[side].Rows.(*Chain)
	if !ok {
		return
	}
	rows := tx.Batch(j.Sides[side].In.Width)
	defer tx.Release(rows)
	chain.expired(tx, func(e timedEntry) { row.DecodeRow(rows.Add(-e.weight), tx.Arena.Copy(e.encoded).Bytes()) })
	if !j.AppendOnly {
		flush(rows, absorb)
	}
	for range rows.Len() {
		chain.dropOldest(&tx.Env)
	}
}
