package operator

import "github.com/joinery/joinery/row"

// SemiJoin gives each left row with a last column that says whether any right row matches it.
// Unless the left side is Outer, it gives only the rows that have a match.
//
// Delta rule: a left row passes with its weight. A right row that is the first match of a left row, or was
// its last, retracts that row and inserts it with the opposite mark. A row whose last match is forgotten is forgotten too.
//
// State: each side's rows once, by key. Where the output is append-only, a left row that matches on arrival is not stored.
type SemiJoin struct {
	Join
	// Exhaustive tries every pair, so that a failure of the condition is retracted with either of its rows.
	Exhaustive bool

	encoded []byte // the row being absorbed
}

// Apply implements Operator.
func (s *SemiJoin) Apply(tx *ApplyContext, emit Emit) {
	out, scratch := tx.Batch(s.Sides[0].In.Width+1), tx.Batch(s.Out.Width)
	pair := scratch.Add(1)
	absorb := func(side int) Emit {
		return func(in *row.Batch) {
			s.eachKeyed(tx, side, in, func(i int) {
				r, hash := s.group.rows[i], s.group.hashes[i]
				key := s.group.keys[r.keyStart:r.keyEnd]
				copy(s.columns(pair, side), in.Row(r.index))
				s.encoded = s.group.encoded[r.rowStart:r.rowEnd]
				if partners := s.partnersOf(&tx.Env, side, i); side == 0 {
					s.absorbLeft(&tx.Env, hash, key, partners, pair, in.Weights[r.index], out)
					flushIfFull(out, emit)
				} else {
					s.absorbRight(tx, hash, key, partners, pair, in.Weights[r.index], out, emit)
				}
			})
			flush(out, emit)
		}
	}
	s.Sides[1].Input.Apply(tx, absorb(1))
	s.Sides[0].Input.Apply(tx, absorb(0))
	// A left row must go before its match does, or an append-only output would give it again at the next.
	for side := 0; side < 2 && tx.Expiring && (side == 0 || !tx.backlog); side++ {
		s.expire(tx, side, absorb(side))
	}
	for side := range s.Sides {
		s.Sides[side].Ranges.flush()
	}
	tx.Release(out)
	tx.Release(scratch)
}

func (s *SemiJoin) absorbLeft(env *Env, hash uint32, key []byte, partners *cursor, pair []row.Value, weight int64, out *row.Batch) {
	matched := s.matchesOver(env, partners, pair, 0, weight)
	if weight < 0 {
		if padded := s.Sides[0].remove(env, hash, key, s.encoded, weight); !matched {
			weight = padded
		}
	} else if !matched || !s.AppendOnly {
		s.Sides[0].store(env, hash, key, s.encoded, weight)
	}
	s.mark(out, pair, matched, weight)
}

func (s *SemiJoin) absorbRight(tx *ApplyContext, hash uint32, key []byte, rows *cursor, pair []row.Value, weight int64, out *row.Batch, emit Emit) {
	left, right, own := &s.Sides[0], &s.Sides[1], max(weight, 0)
	if _, copies := right.store(&tx.Env, hash, key, s.encoded, weight); copies > own && !s.Exhaustive {
		return // it has other copies
	}
	if left.Rows.heads().GetHashed(hash, key) == nil {
		return
	}
	right.Rows.flush()
	hasOtherMatch := func() bool {
		right.open(&tx.Env, key, s.columns(pair, 0), &s.recheck)
		return s.matchesOver(&tx.Env, &s.recheck, pair, own, 0)
	}
	if s.Condition == nil && hasOtherMatch() {
		return
	}
	for ; rows.next(); flushIfFull(out, emit) {
		row.DecodeRow(s.columns(pair, 0), rows.row)
		if s.Condition != nil {
			row.DecodeRow(s.columns(pair, 1), s.encoded)
			if !s.Out.holds(&tx.Env, s.Condition, pair, weight*rows.weight) || hasOtherMatch() {
				continue
			}
		}
		if unmatched := s.Sides[0].repadded(tx, rows); weight > 0 {
			s.mark(out, pair, false, -unmatched)
			s.mark(out, pair, true, rows.weight)
		} else {
			s.mark(out, pair, true, -rows.weight)
			s.mark(out, pair, false, unmatched)
		}
	}
}

// matchesOver reports whether the left part of pair matches more than so many right rows of a cursor. It overwrites the right part.
// Failures are recorded with the given weight, unless that is 0.
func (s *SemiJoin) matchesOver(env *Env, rows *cursor, pair []row.Value, most, weight int64) bool {
	matches := int64(0)
	for (matches <= most || (s.Exhaustive && weight != 0)) && rows.next() {
		passes := true
		if s.Condition != nil {
			row.DecodeRow(s.columns(pair, 1), rows.row)
			passes = s.Condition(&env.Context, pair).Bool() && env.Err == nil
		}
		if passes {
			matches += rows.weight
		} else if env.Err != nil && weight != 0 {
			s.Out.fail(env, pair, weight*rows.weight)
		}
		env.Err = nil
	}
	return matches > most
}

func (s *SemiJoin) mark(out *row.Batch, pair []row.Value, matched bool, weight int64) {
	if weight != 0 && (matched || s.Sides[0].Outer) {
		values := out.Add(weight)
		values[copy(values, s.columns(pair, 0))] = row.Bool(matched)
	}
}

// Rows implements Lister. A position is a place in the left side's rows.
func (s *SemiJoin) Rows(rd *ReadContext, emit Emit) {
	out, pair := rd.Batch(s.Sides[0].In.Width+1), make([]row.Value, s.Out.Width)
	at := func(place []byte) {
		flush(out, emit)
		rd.Position = append(rd.Position[:0], place...)
	}
	var partners cursor
	s.Sides[0].Rows.walk(rd, rd.From, at, func(key, encoded []byte, weight int64, link uint64) {
		row.DecodeRow(s.columns(pair, 0), encoded)
		s.Sides[1].open(&rd.Env, key, s.columns(pair, 0), &partners)
		matched := s.matchesOver(&rd.Env, &partners, pair, 0, 0)
		if !matched {
			weight = s.Sides[0].padded(&rd.Env, link, encoded, weight)
		}
		s.mark(out, pair, matched, weight)
	})
	rd.Release(out)
}
