package operator

import (
	"github.com/joinery/joinery/internal/keyset"
	"github.com/joinery/joinery/row"
)

// An IntervalJoin of windows is given both sides of a window in the run that closes it, and needs them no longer than
// that run. So it joins them in memory, and logs nothing. Only windows that are too large for that go through its maps.

const (
	// maxWindowValues bounds the values of each side that are held in memory.
	maxWindowValues = 1 << 18
	// maxTriesPerRow is how many pairs may be tried for each row before a side's Ranges are worth filling.
	maxTriesPerRow = 16
)

// closedRows is what one side gives in a run. The rows of a TimeSort stay valid.
type closedRows struct {
	*row.Batch
	// keys numbers the key of each row, and is -1 where that can match nothing.
	keys    []int
	matched []bool
}

// applyWindows takes the place of absorbing each side.
func (j *IntervalJoin) applyWindows(tx *ApplyContext, out *row.Batch, emit Emit) {
	env, inMemory := &tx.Env, true
	sides := [2]closedRows{{Batch: tx.Batch(j.Sides[0].In.Width)}, {Batch: tx.Batch(j.Sides[1].In.Width)}}
	absorbHeld := func() {
		for side, held := range sides {
			j.absorbAll(env, side, held.Batch, out, emit)
			held.Truncate(0)
		}
	}
	for side, held := range sides {
		defer tx.Release(held.Batch)
		j.Sides[side].Input.Apply(tx, func(in *row.Batch) {
			copy(held.AddAll(in.Weights), in.Values)
			inMemory = inMemory && len(held.Values) <= maxWindowValues
			if !inMemory {
				absorbHeld()
			}
		})
	}
	if sides[0].Len()+sides[1].Len() == 0 {
		return
	}
	var keys keyset.Set
	for side := range sides {
		j.numberKeys(env, side, &sides[side], &keys)
	}
	partners := make([][]int, keys.Len())
	for i, key := range sides[0].keys {
		if key >= 0 {
			partners[key] = append(partners[key], i)
		}
	}
	if j.Sides[0].Ranges != nil && pairsToTry(sides[1].keys, partners) > maxTriesPerRow*(sides[0].Len()+sides[1].Len()) {
		absorbHeld()
		return
	}
	j.joinClosed(env, &sides, partners, out, emit)
	j.emitUnpaired(env, &sides, out, emit)
}

// numberKeys reports and leaves out the rows whose key fails.
func (j *IntervalJoin) numberKeys(env *Env, side int, rows *closedRows, keys *keyset.Set) {
	own := &j.Sides[side]
	for i, weight := range rows.Weights {
		var matchable bool
		j.key, matchable = own.Key.append(env, j.key[:0], rows.Row(i))
		if env.Err != nil {
			own.In.fail(env, rows.Row(i), weight)
			continue
		}
		number := -1
		if matchable {
			number, _ = keys.Add(j.key)
		}
		copy(rows.Row(len(rows.keys)), rows.Row(i))
		rows.Weights[len(rows.keys)] = weight
		rows.keys = append(rows.keys, number)
	}
	rows.Truncate(len(rows.keys))
	rows.matched = make([]bool, rows.Len())
}

func pairsToTry(keys []int, partners [][]int) (pairs int) {
	for _, key := range keys {
		if key >= 0 {
			pairs += len(partners[key])
		}
	}
	return pairs
}

// joinClosed tries each right row with the left rows that have its key.
func (j *IntervalJoin) joinClosed(env *Env, sides *[2]closedRows, partners [][]int, out *row.Batch, emit Emit) {
	left, right := &sides[0], &sides[1]
	for r, key := range right.keys {
		if key < 0 {
			continue
		}
		env.Visit(len(partners[key]))
		for _, l := range partners[key] {
			weight := left.Weights[l] * right.Weights[r]
			joined := out.Add(weight)
			copy(joined[copy(joined, left.Row(l)):], right.Row(r))
			matches := j.Out.holds(env, j.Condition, joined, weight)
			if matches {
				left.matched[l], right.matched[r] = true, true
			}
			if !matches || j.Marks != nil {
				out.Truncate(out.Len() - 1)
			}
			flushIfFull(out, emit)
		}
	}
}

// emitUnpaired gives the marks, or else the rows of the outer sides that have met none.
func (j *IntervalJoin) emitUnpaired(env *Env, sides *[2]closedRows, out *row.Batch, emit Emit) {
	if j.Marks != nil {
		left, marked := &sides[0], env.Batch(sides[0].Width+1)
		for i, matched := range left.matched {
			if matched || !j.Marks.MatchedOnly {
				values := marked.Add(left.Weights[i])
				values[copy(values, left.Row(i))] = row.Bool(matched)
				flushIfFull(marked, emit)
			}
		}
		env.finish(marked, emit)
		return
	}
	for side, rows := range sides {
		for i, matched := range rows.matched {
			if !matched && j.Sides[side].Matched != nil {
				copy(j.pad(out, side, rows.Weights[i]), rows.Row(i))
				flushIfFull(out, emit)
			}
		}
	}
	flush(out, emit)
}
