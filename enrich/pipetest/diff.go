package pipetest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/pipetest/internal/testfile"
	"github.com/joinery/joinery/row"
)

// cells are a row as a test would write it, which is also how rows are compared.
type cells []string

func (c cells) key() string { return fmt.Sprintf("%q", []string(c)) }

// A layout says which columns an expectation compares. With none, it has no rows, and all are shown.
type layout struct {
	columns  []row.Column
	compared []int
	ops      bool
}

func (l layout) line(first string, cell func(column int) string) (line cells) {
	if l.ops {
		line = append(line, first)
	}
	for c := range l.columns {
		if l.compared == nil || slices.Contains(l.compared, c) {
			line = append(line, cell(c))
		}
	}
	return line
}

func (l layout) header() cells { return l.line("op", func(c int) string { return l.columns[c].Name }) }

func (l layout) cells(op changelog.Op, values []row.Value) cells {
	return l.line(op.String(), func(c int) string { return testfile.Cell(&l.columns[c].Type, values[c]) })
}

func (l layout) transactions(changes []changelog.Change) (all [][]cells) {
	for i, change := range changes {
		if i == 0 || change.Seq != changes[i-1].Seq {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], l.cells(change.Op, change.Row))
	}
	if !l.ops && all != nil { // rows have no order of their own
		slices.SortFunc(all[0], slices.Compare)
	}
	return all
}

// A diff lists rows, each with a verdict unless it is as expected.
type diff []diffLine

type diffLine struct {
	verdict string
	cells
}

const missing, extra = "missing", "extra"

func (d diff) with(verdict string, rows ...cells) diff {
	for _, r := range rows {
		d = append(d, diffLine{verdict, r})
	}
	return d
}

func (d diff) differs() bool {
	return slices.ContainsFunc(d, func(line diffLine) bool { return line.verdict != "" })
}

// A bag counts rows.
type bag map[string]int

func bagOf(rows []cells) bag {
	b := bag{}
	for _, r := range rows {
		b[r.key()]++
	}
	return b
}

func (b bag) take(r cells) bool {
	key := r.key()
	if b[key] == 0 {
		return false
	}
	b[key]--
	return true
}

// rest takes those of the rows that are still in the bag.
func (b bag) rest(rows []cells) []cells {
	return slices.DeleteFunc(slices.Clone(rows), func(r cells) bool { return !b.take(r) })
}

// diffRows compares in any order.
func diffRows(want, got []cells) (d diff) {
	left := bagOf(got)
	for _, r := range want {
		if left.take(r) {
			d = d.with("", r)
		} else {
			d = d.with(missing, r)
		}
	}
	return d.with(extra, left.rest(got)...)
}

// diffTransactions compares transactions in order, and the changes within one in any order.
func diffTransactions(want []cells, transactions [][]cells) (d diff) {
	for i, transaction := range transactions {
		size := min(len(transaction), len(want))
		if i == len(transactions)-1 {
			size = len(want)
		}
		d, want = append(d, diffRows(want[:size], transaction)...), want[size:]
	}
	return d.with(missing, want...)
}

// A diff shows this many rows that agree, and this many of each verdict. Past widestCell, a cell is out of line.
const shownAgreeing, shownDiffering, widestCell = 10, 25, 60

func (d diff) draw(header cells) string {
	shown, counts := diff{{cells: header}}, map[string]int{}
	limits := map[string]int{"": shownAgreeing, missing: shownDiffering, extra: shownDiffering}
	for _, line := range d {
		counts[line.verdict]++
		if counts[line.verdict] <= limits[line.verdict] {
			shown = append(shown, line)
		}
	}
	widths := make([]int, len(header))
	for _, line := range shown {
		for c := range line.cells {
			line.cells[c] = printable(line.cells[c])
			widths[c] = max(widths[c], min(uniseg.StringWidth(line.cells[c]), widestCell))
		}
	}
	var lines []string
	for _, line := range shown {
		for c, cell := range line.cells {
			line.cells[c] += strings.Repeat(" ", max(widths[c]-uniseg.StringWidth(cell), 0))
		}
		lines = append(lines, fmt.Sprintf("%-9s%s", line.verdict, strings.Join(line.cells, " | ")))
	}
	if len(shown) <= len(d) {
		lines = append(lines, fmt.Sprintf("and more; in all, %d as expected, %d missing and %d extra", counts[""], counts[missing], counts[extra]))
	}
	return strings.Join(lines, "\n")
}

// printable escapes what a terminal would obey, or would not show.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return shown.String()
}
