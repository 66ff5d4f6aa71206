package operator

import (
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/tag"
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
