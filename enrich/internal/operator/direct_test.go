package operator

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/row"
)

func TestASplicedRowHasTheBytesOfAnEncodedOne(t *testing.T) {
	value := rapid.SampledFrom([]row.Value{row.Null, row.Null, row.Null, row.Int(0), row.Int(256), row.Int(-1 << 40), row.Micros(5, 7),
		row.String(""), row.String("a\x00"), row.String(strings.Repeat("x", 127)), row.String(strings.Repeat("x", 300))})
	rapid.Check(t, func(t *rapid.T) {
		left, right := rapid.SliceOfN(value, 0, 4).Draw(t, "left"), rapid.SliceOfN(value, 1, 4).Draw(t, "right")
		joined := slices.Concat(left, right)
		var columns []copiedColumn
		var want []row.Value
		for to, from := range rapid.SliceOfN(rapid.IntRange(0, len(joined)-1), 0, 6).Draw(t, "columns") {
			columns, want = append(columns, copiedColumn{from, to}), append(want, joined[from])
		}
		j := Join{Sides: [2]JoinSide{{In: Shape{Width: len(left)}}, {In: Shape{Width: len(right)}}}}
		j.prepareSplicer(columns)
		out := new(change.Scratch).NewSet()
		j.splicer.write(out, &[2][]byte{row.AppendRow(nil, left), row.AppendRow(nil, right)}, 2)
		out.Each(func(op changelog.Op, got []byte) {
			if op != changelog.Insert || !bytes.Equal(got, row.AppendRow(nil, want)) {
				t.Fatalf("got %v %x, want %x", op, got, row.AppendRow(nil, want))
			}
		})
		if out.Len() != 2 {
			t.Fatalf("got %d copies", out.Len())
		}
	})
}
