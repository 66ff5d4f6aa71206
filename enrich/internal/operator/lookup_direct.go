package operator

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/tag"
	"github.com/joinery/joinery/row"
)

// prepareDirect takes a lookup whose output is a run of the input's columns and then a run of the table's.
func (l *Lookup) prepareDirect() { l.direct = l.Carried.isRun() && l.Columns.isRun() }

func (o *Outputs) isRun() bool {
	return o.width > 0 && len(o.computed) == 0 &&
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
