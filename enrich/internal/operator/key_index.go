package operator

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/joinery/joinery/row"
)

// KeyIndex lets readers find rows by a key with a collation. State is stored under exact texts, so it tells them
// which of those a collation takes for equal to theirs.
//
// Delta rule: it takes in the changes, and the rows that are forgotten, and emits nothing.
//
// State: under a hash of each column and collation key, the spellings that rows have, with their counts.
type KeyIndex struct {
	Input   Scan
	Columns []*Spellings

	key []byte
}

// Spellings is the part of a KeyIndex for one column.
type Spellings struct {
	Column    int
	Collation *row.Collation
	Texts     *Bag
}

// Apply implements Operator.
func (x *KeyIndex) Apply(tx *ApplyContext, _ Emit) {
	x.Input.Apply(tx, func(in *row.Batch) {
		for _, s := range x.Columns {
			x.update(s, in)
		}
	})
}

// Rows implements Lister. An index has no output of its own.
func (x *KeyIndex) Rows(*ReadContext, Emit) {}

func (x *KeyIndex) update(s *Spellings, in *row.Batch) {
	for i := 0; i < in.Len(); i++ {
		text, weight := in.Row(i)[s.Column], in.Weights[i]
		// The two halves of an update cancel out, so most changes touch no state.
		for i+1 < in.Len() && text.Same(in.Row(i + 1)[s.Column]) {
			i++
			weight += in.Weights[i]
		}
		if weight != 0 && !text.IsNull() {
			x.key = s.keyOf(x.key, text)
			s.Texts.Add(x.key, text.Bytes(), weight)
		}
	}
}

// Attach returns a match whose conditions under a collation can be turned into exact ones, and reports whether it has any.
func (x *KeyIndex) Attach(match Match) (_ Match, attached bool) {
	match = slices.Clone(match)
	for i, c := range match {
		for _, s := range x.Columns {
			if c.Column == s.Column && c.Collation != nil && c.Collation.Name == s.Collation.Name {
				match[i].spellings, attached = s, true
			}
		}
	}
	return match, attached
}

// keyOf writes over a buffer. It hashes the collation key, which can be several times as long as its text.
// A collision only gives a reader one more row to rule out.
func (s *Spellings) keyOf(buffer []byte, text row.Value) []byte {
	buffer = s.Collation.AppendKey(binary.AppendUvarint(buffer[:0], uint64(s.Column)), text.Text())
	return le.AppendUint64(buffer[:0], xxhash.Sum64(buffer))
}

// equalTo returns the spellings of some texts. It stops once they are more than MaxSeekKeys.
func (s *Spellings) equalTo(env *Env, texts []row.Value) (spellings []row.Value) {
	var keys [][]byte
	for _, text := range texts {
		keys = append(keys, s.keyOf(nil, text))
	}
	for _, key := range sortedDistinct(keys) {
		for rows := rowsUnder(env, s.Texts, key); len(spellings) <= MaxSeekKeys && rows.next(); {
			spellings = append(spellings, row.String(string(rows.row)))
		}
	}
	return spellings
}
