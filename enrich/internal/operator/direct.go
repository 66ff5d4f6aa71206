package operator

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/tag"
	"github.com/joinery/joinery/row"
)

// A splicer makes a joined row of the bytes of its two sides, with no decoding.
type splicer struct {
	runs []columnRun
	// starts holds, for each side, where each of its values starts, and then where the last ends.
	starts [2][]int
}

// A columnRun is columns that are next to each other in a side and in the output.
type columnRun struct{ side, first, end int }

func (j *Join) prepareDirect() {
	columns := make([]copiedColumn, j.Out.Width)
	for c := range columns {
		columns[c] = copiedColumn{c, c}
	}
	j.prepareSplicer(columns)
}

// prepareSplicer takes the columns of the query's output, in order.
func (j *Join) prepareSplicer(columns []copiedColumn) {
	if j.Condition != nil {
		return
	}
	s, left := new(splicer), j.Sides[0].In.Width
	for _, column := range columns {
		side, c := 0, column.from
		if c >= left {
			side, c = 1, c-left
		}
		if last := len(s.runs) - 1; last >= 0 && s.runs[last].side == side && s.runs[last].end == c {
			s.runs[last].end++
		} else {
			s.runs = append(s.runs, columnRun{side, c, c + 1})
		}
	}
	s.starts = [2][]int{make([]int, left+1), make([]int, j.Sides[1].In.Width+1)}
	j.splicer = s
}

// write inserts so many copies of a joined row.
func (s *splicer) write(out *change.Set, sides *[2][]byte, copies int64) {
	counts := [2]int{measure(sides[0], s.starts[0]), measure(sides[1], s.starts[1])}
	runs := s.runs
	// A row leaves out its last NULLs.
	var last columnRun
	for last.first == last.end && len(runs) > 0 {
		last, runs = runs[len(runs)-1], runs[:len(runs)-1]
		for last.end > last.first && (last.end > counts[last.side] || sides[last.side][s.starts[last.side][last.end-1]] == tag.Null) {
			last.end--
		}
	}
	for range copies {
		b := out.Begin(changelog.Insert)
		for _, r := range runs {
			b = append(b, sides[r.side][s.starts[r.side][r.first]:s.starts[r.side][r.end]]...)
			for range r.end - max(counts[r.side], r.first) {
				b = append(b, tag.Null)
			}
		}
		out.End(append(b, sides[last.side][s.starts[last.side][last.first]:s.starts[last.side][last.end]]...))
	}
}

// measure fills starts for a row, and returns how many of those values it has.
func measure(encoded []byte, starts []int) (count int) {
	at := 0
	for ; count+1 < len(starts) && at < len(encoded); count++ {
		at += encodedSize(encoded[at:])
		starts[count+1] = at
	}
	for i := count + 1; i < len(starts); i++ {
		starts[i] = at
	}
	return count
}

// prepareDirect takes a lookup whose output is a run of the input's columns and then a run of the table's.
func (l *Lookup) prepareDirect() { l.direct = l.Carried.isRun() && l.Columns.isRun() }

func (o *Outputs) isRun() bool {
	return o.width > 0 && o.onlyCopies() &&
		!slices.ContainsFunc(o.copied, func(c copiedColumn) bool { return c.from-c.to != o.reach-o.width })
}

// writeOneEach is joinOneEach straight to the query's changes. The table's columns are copied as they are encoded.
func (l *Lookup) writeOneEach(out *change.Set, p *Probe, in *row.Batch, start int, stored, joined []row.Value) {
	for k := range p.Len() {
		carried := in.Row(start + k)[l.Carried.reach-l.Carried.width : l.Carried.reach]
		var found []byte
		if first := p.rowEnds[k]; first < p.rowEnds[k+1] {
			found = p.rows[first]
		} else if !l.Outer {
			continue
		}
		columns := encodedRun(found, l.Columns.reach-l.Columns.width, l.Columns.reach)
		if columns == nil {
			row.DecodeRow(stored, found)
			l.Columns.copy(joined[copy(joined, carried):], stored)
		}
		for range in.Weights[start+k] {
			if columns == nil {
				out.Add(changelog.Insert, joined)
			} else {
				out.End(append(row.AppendValues(out.Begin(changelog.Insert), carried), columns...))
			}
		}
	}
}

// encodedRun returns some of a row's values, or nil if the last of them is NULL, which a row would leave out.
func encodedRun(encoded []byte, first, end int) []byte {
	start, last, at := 0, 0, 0
	for c := range end {
		if at >= len(encoded) {
			return nil
		}
		last = at
		if c == first {
			start = at
		}
		at += encodedSize(encoded[at:])
	}
	if encoded[last] == tag.Null {
		return nil
	}
	return encoded[start:at]
}

// writeDirect writes a group's net change. Either of its states may be nil, for no result.
// The key is the start of both rows as it is, so it is neither decoded nor encoded again.
func (a *Aggregate) writeDirect(env *Env, out *change.Set, key []byte, before, now []row.Value) {
	old, fresh := a.results[:len(a.Calls)], a.results[len(a.Calls):]
	retracts := before != nil && a.compute(env, key, before, -1, old)
	inserts := now != nil && a.compute(env, key, now, 1, fresh)
	switch {
	case retracts && inserts:
		if !slices.EqualFunc(old, fresh, row.Value.Same) {
			a.writeResult(out, changelog.UpdateBefore, key, old)
			a.writeResult(out, changelog.UpdateAfter, key, fresh)
		}
	case retracts:
		a.writeResult(out, changelog.Delete, key, old)
	case inserts:
		a.writeResult(out, changelog.Insert, key, fresh)
	}
}

// compute fills in the result of each call, or reports the group as failed.
func (a *Aggregate) compute(env *Env, key []byte, slots []row.Value, weight int64, results []row.Value) bool {
	for c := range results {
		result, err := a.Calls[c].Fold.Result(slots[a.starts[c]:a.starts[c+1]])
		if err != nil {
			env.Err = err
			a.KeyShape.fail(env, a.decodeKey(key), weight)
			return false
		}
		results[c] = result
	}
	return true
}

func (a *Aggregate) decodeKey(key []byte) []row.Value {
	a.args = slices.Grow(a.args[:0], len(a.Key)+len(a.Calls))[:len(a.Key)]
	row.DecodeRow(a.args, key)
	return a.args
}

func (a *Aggregate) writeResult(out *change.Set, op changelog.Op, key []byte, results []row.Value) {
	if len(results) == 0 || results[len(results)-1].IsNull() { // a row leaves out its last NULLs, the key's too
		out.Add(op, append(a.decodeKey(key), results...))
		return
	}
	out.End(row.AppendValues(append(out.Begin(op), key...), results))
}

// prepareDirect works out once where each call's slots start.
func (a *Aggregate) prepareDirect() {
	a.starts, a.results = []int{1}, make([]row.Value, 2*len(a.Calls))
	for c, call := range a.Calls {
		a.starts = append(a.starts, a.starts[c]+call.Fold.Slots())
	}
}
