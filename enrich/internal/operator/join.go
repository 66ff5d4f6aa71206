package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Join is a live join: a change on either side corrects the result.
//
// Delta rule: a row of weight w joins each matching row of weight v that the
// other side holds, giving weight w·v, and is then stored. An outer side's row
// is padded with NULLs while it has no match, so its first match retracts the
// padded row and the loss of its last brings that back, unless that match is only forgotten.
//
// State: each side's rows once, by key, freed as they are retracted, and in a range join an index of them. The output is not stored.
type Join struct {
	Sides [2]JoinSide // left, right
	// Condition is what must hold besides equal keys; it sees both sides' columns.
	Condition expr.Func
	Out       Shape
	// AppendOnly says that it may never retract.
	AppendOnly bool

	splicer           *splicer // set if it may write to the Output directly
	group             joinGroup
	partners, recheck cursor
}

// A joinGroup is input rows that are all encoded before any is joined, so that their state can be prefetched together.
type joinGroup struct {
	rows          []keyedRow
	hashes        []uint32
	keys, encoded []byte
	// In a range join, partners has a cursor on the other side for each row.
	partners []cursor
	searches searchGroup
}

// maxGroupBytes ends a group of large rows early.
const maxGroupBytes = 64 << 10

type keyedRow struct {
	index, keyStart, keyEnd, rowStart, rowEnd int
	matchable                                 bool
}

// JoinSide is one input of a Join.
type JoinSide struct {
	Input Operator
	In    Shape
	Key   Key
	Rows  RowStore
	// Ranges is set if the condition compares the two sides by their order.
	Ranges *RangeIndex
	Outer  bool
	// Matched is set on an outer side whose partners can be forgotten.
	Matched *store.Map
}

// store changes the weight of a row. It returns the link of one that leaves a Chain, or the weight that it now has in a Bag.
func (s *JoinSide) store(env *Env, hash uint32, key, encoded []byte, weight int64) (link uint64, left int64) {
	switch rows := s.Rows.(type) {
	case *Chain:
		if weight < 0 {
			link = rows.oldest(env)
		}
		rows.add(env, hash, key, encoded, weight)
	case *Bag:
		left = rows.addHashed(hash, key, encoded, weight)
	}
	s.Ranges.update(env, hash, key, encoded, weight, link, left)
	return link, left
}

// open sets a cursor on those of a key's rows that may match a row of the other side.
func (s *JoinSide) open(env *Env, key []byte, partner []row.Value, rows *cursor) {
	rows.openMatches(env, s.Rows, s.Ranges, key, env.get(s.Rows.heads(), key), partner)
}

// sideOf returns the part of a joined row that comes from one side.
func sideOf(joined []row.Value, leftWidth, side int) []row.Value {
	if side == 0 {
		return joined[:leftWidth]
	}
	return joined[leftWidth:]
}

func (j *Join) columns(joined []row.Value, side int) []row.Value {
	return sideOf(joined, j.Sides[0].In.Width, side)
}

// Apply implements Operator.
func (j *Join) Apply(tx *ApplyContext, emit Emit) {
	out, pair := tx.Batch(j.Out.Width), tx.Batch(j.Out.Width)
	pair.Add(1)
	for side := 1; side >= 0; side-- {
		absorb := func(in *row.Batch) {
			j.eachKeyed(tx, side, in, func(i int) { j.absorb(tx, side, in, i, pair.Values, out, emit) })
			flush(out, emit)
		}
		j.Sides[side].Input.Apply(tx, absorb)
		if tx.Expiring {
			j.expire(tx, side, absorb)
		}
		j.Sides[side].Ranges.flush()
	}
	tx.Release(out)
	tx.Release(pair)
}

// eachKeyed has absorb take each of a side's rows, by its place in j.group. Insertions go first, so that an
// update does not leave a row of the other side unmatched for a moment.
func (j *Join) eachKeyed(tx *ApplyContext, side int, in *row.Batch, absorb func(i int)) {
	for _, sign := range [...]int64{1, -1} {
		for next := 0; next < in.Len(); {
			next = j.gather(&tx.Env, side, in, next, sign)
			for i := range j.group.rows {
				absorb(i)
			}
		}
	}
	j.Sides[side].Rows.flush()
}

// gather groups the next rows whose weight has the given sign, and returns where it stopped.
func (j *Join) gather(env *Env, side int, in *row.Batch, next int, sign int64) int {
	own, g := &j.Sides[side], &j.group
	g.rows, g.hashes, g.keys, g.encoded = g.rows[:0], g.hashes[:0], g.keys[:0], g.encoded[:0]
	for ; next < in.Len() && len(g.rows) < store.PrefetchKeys && len(g.encoded) < maxGroupBytes; next++ {
		if in.Weights[next]*sign < 0 {
			continue
		}
		values := in.Row(next)
		keys, matchable := own.Key.append(env, g.keys, values)
		if env.Err != nil {
			own.In.fail(env, values, in.Weights[next])
		} else if matchable || own.Outer {
			encoded := row.AppendRow(g.encoded, values)
			g.rows = append(g.rows, keyedRow{})
			r := &g.rows[len(g.rows)-1]
			r.index, r.matchable = next, matchable
			r.keyStart, r.keyEnd = len(g.keys), len(keys)
			r.rowStart, r.rowEnd = len(g.encoded), len(encoded)
			g.keys, g.encoded = keys, encoded
		}
	}
	for i := range g.rows {
		g.hashes = append(g.hashes, keyhash.Of(g.keys[g.rows[i].keyStart:g.rows[i].keyEnd]))
	}
	j.Sides[1-side].Rows.heads().Prefetch(g.hashes)
	own.Rows.heads().Prefetch(g.hashes)
	if own.Ranges != nil {
		j.startSearches(env, side, in)
	}
	return next
}

func (j *Join) startSearches(env *Env, side int, in *row.Batch) {
	other, g := &j.Sides[1-side], &j.group
	for len(g.partners) < len(g.rows) {
		g.partners = append(g.partners, cursor{})
	}
	for i := range g.rows {
		key, head := j.headOfPartners(side, i)
		rows := &g.partners[i]
		rows.openMatches(env, other.Rows, other.Ranges, key, head, in.Row(g.rows[i].index))
		if rows.searching {
			g.searches.searches = append(g.searches.searches, &rows.search)
		}
	}
	g.searches.descend(other.Ranges.Trees.Nodes)
}

// headOfPartners returns the key of row i of the group, and its entry in the other side's heads.
func (j *Join) headOfPartners(side, i int) (key, head []byte) {
	r := &j.group.rows[i]
	key = j.group.keys[r.keyStart:r.keyEnd]
	if !r.matchable {
		return key, nil
	}
	return key, j.Sides[1-side].Rows.heads().GetHashed(j.group.hashes[i], key)
}

// partnersOf returns a cursor on the other side's rows that may match row i of the group. It may be called once.
func (j *Join) partnersOf(env *Env, side, i int) *cursor {
	other := &j.Sides[1-side]
	if other.Ranges != nil {
		return &j.group.partners[i]
	}
	key, head := j.headOfPartners(side, i)
	other.Rows.open(env, key, head, &j.partners)
	return &j.partners
}

// absorb joins and stores row i of the group.
func (j *Join) absorb(tx *ApplyContext, side int, in *row.Batch, i int, pair []row.Value, out *row.Batch, emit Emit) {
	own, other, r := &j.Sides[side], &j.Sides[1-side], &j.group.rows[i]
	values, weight, key, hash := in.Row(r.index), in.Weights[r.index], j.group.keys[r.keyStart:r.keyEnd], j.group.hashes[i]
	encoded := j.group.encoded[r.rowStart:r.rowEnd]
	padded := weight
	if weight < 0 {
		padded = own.remove(&tx.Env, hash, key, encoded, weight)
	}
	matched := false
	for rows := j.partnersOf(&tx.Env, side, i); rows.next(); flushIfFull(out, emit) {
		if j.splicer != nil && weight > 0 && !other.Outer {
			flush(out, emit)
			if direct := tx.output.inserts(); direct != nil {
				var sides [2][]byte
				sides[side], sides[1-side], matched = encoded, rows.row, true
				j.splicer.write(direct, &sides, weight*rows.weight)
				continue
			}
		}
		joined := out.Add(weight * rows.weight)
		copy(j.columns(joined, side), values)
		row.DecodeRow(j.columns(joined, 1-side), rows.row)
		if !j.Out.holds(&tx.Env, j.Condition, joined, weight*rows.weight) {
			out.Truncate(out.Len() - 1)
			continue
		}
		matched = true
		if other.Outer {
			copy(pair, joined)
			if !j.hasMatch(&tx.Env, 1-side, key, pair) {
				j.pad(out, 1-side, j.columns(pair, 1-side), -min(max(weight, -1), 1)*other.repadded(tx, rows))
			}
		}
	}
	if weight > 0 {
		own.store(&tx.Env, hash, key, encoded, weight)
	}
	if own.Outer && !matched {
		j.pad(out, side, values, padded)
		flushIfFull(out, emit)
	}
}

func (j *Join) pad(out *row.Batch, side int, values []row.Value, weight int64) {
	if weight == 0 {
		return
	}
	padded := out.Add(weight)
	clear(padded)
	copy(j.columns(padded, side), values)
}

// hasMatch reports whether the given side's part of pair matches any stored row. It overwrites the other part.
func (j *Join) hasMatch(env *Env, side int, key []byte, pair []row.Value) bool {
	other, rows := &j.Sides[1-side], &j.recheck
	other.Rows.flush()
	for other.open(env, key, j.columns(pair, side), rows); rows.next(); {
		if j.Condition == nil {
			return true
		}
		row.DecodeRow(j.columns(pair, 1-side), rows.row)
		passes := j.Condition(&env.Context, pair).Bool() && env.Err == nil
		env.Err = nil
		if passes {
			return true
		}
	}
	return false
}

// Rows implements Lister. It walks the left side and then, in a right or full join, the unmatched rows
// of the right. A position is the side and a place in its rows.
func (j *Join) Rows(rd *ReadContext, emit Emit) {
	side, from := 0, []byte(nil)
	if len(rd.From) > 0 {
		side, from = int(rd.From[0]), rd.From[1:]
	}
	out, pair := rd.Batch(j.Out.Width), make([]row.Value, j.Out.Width)
	at := func(place []byte) {
		flush(out, emit)
		rd.Position = append(append(rd.Position[:0], byte(side)), place...)
	}
	var partners cursor
	for ; side < 2 && !rd.Stopped && (side == 0 || j.Sides[side].Outer); side, from = side+1, nil {
		j.Sides[side].Rows.walk(rd, from, at, func(key, encoded []byte, weight int64, link uint64) {
			row.DecodeRow(j.columns(pair, side), encoded)
			if hasNull(key) {
				partners = cursor{}
			} else {
				j.Sides[1-side].open(&rd.Env, key, j.columns(pair, side), &partners)
			}
			if own := &j.Sides[side]; !j.storedRow(rd, side, pair, weight, &partners, out, emit) && own.Outer {
				j.pad(out, side, j.columns(pair, side), own.padded(&rd.Env, link, encoded, weight))
			}
		})
	}
	rd.Release(out)
}

// storedRow reports whether one side's part of pair has a match. For the left side it emits the matches.
func (j *Join) storedRow(rd *ReadContext, side int, pair []row.Value, weight int64, partners *cursor, out *row.Batch, emit Emit) (matched bool) {
	for !rd.Stopped && (side == 0 || !matched) && partners.next() {
		row.DecodeRow(j.columns(pair, 1-side), partners.row)
		if j.Out.holds(&rd.Env, j.Condition, pair, 0) {
			matched = true
			if side == 0 {
				out.Append(pair, weight*partners.weight)
				flushIfFull(out, emit)
			}
		}
	}
	return matched
}

func hasNull(key []byte) bool {
	for len(key) > 0 {
		v, size := row.DecodeValue(key)
		key = key[size:]
		if v.IsNull() {
			return true
		}
	}
	return false
}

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
	link, left := s.store(env, hash, key, encoded, weight)
	if s.Matched == nil {
		return weight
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
	own := &j.Sides[side]
	chain, ok := own.Rows.(*Chain)
	if !ok {
		return
	}
	rows := tx.Batch(own.In.Width)
	defer tx.Release(rows)
	chain.expired(tx, func(e timedEntry) { row.DecodeRow(rows.Add(-e.weight), tx.Arena.Copy(e.encoded).Bytes()) })
	if !j.AppendOnly {
		flush(rows, absorb)
	}
	for range rows.Len() {
		own.dropOldest(&tx.Env, chain)
	}
}

func (s *JoinSide) dropOldest(env *Env, chain *Chain) {
	if s.Ranges == nil {
		chain.dropOldest(env)
		return
	}
	e, _ := chain.entryAt(chain.oldest(env))
	key, encoded := env.Arena.Copy(e.key).Bytes(), env.Arena.Copy(e.encoded).Bytes()
	s.store(env, keyhash.Of(key), key, encoded, -e.weight)
}
