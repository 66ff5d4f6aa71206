package cli

import (
	"io"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

const (
	// maxColumnWidth keeps one long cell from padding every row. A longer cell is printed whole, out of line.
	maxColumnWidth = 200
	tableChunk     = 64 << 10
)

func printTable(out io.Writer, columns []row.Column, rows [][]row.Value) error {
	cells := make([]string, len(columns))
	return drawTable(out, columns, len(rows), func(r int) []string {
		for c, value := range rows[r] {
			cells[c] = printable(string(codec.AppendText(nil, &columns[c].Type, value)))
		}
		return cells
	})
}

// drawTable draws rows of printable cells in a box. It writes whole lines, since a print sink may be using out too.
func drawTable(out io.Writer, columns []row.Column, rows int, cellsOf func(int) []string) error {
	header, widths := make([]string, len(columns)), make([]int, len(columns))
	for c, column := range columns {
		header[c] = printable(column.Name)
	}
	widen(widths, header)
	for r := range rows {
		widen(widths, cellsOf(r))
	}
	rule := "+"
	for _, width := range widths {
		rule += strings.Repeat("-", width+2) + "+"
	}
	rule += "\n"

	text := append(appendLine([]byte(rule), columns, widths, header), rule...)
	for r := range rows {
		text = appendLine(text, columns, widths, cellsOf(r))
		if len(text) >= tableChunk {
			if _, err := out.Write(text); err != nil {
				return err
			}
			text = text[:0]
		}
	}
	if rows > 0 {
		text = append(text, rule...)
	}
	_, err := out.Write(append(text, counted(rows, "row")+"\n"...))
	return err
}

func widen(widths []int, cells []string) {
	for c, cell := range cells {
		widths[c] = max(widths[c], min(uniseg.StringWidth(cell), maxColumnWidth))
	}
}

func appendLine(dst []byte, columns []row.Column, widths []int, cells []string) []byte {
	for c, cell := range cells {
		left, right := cell, strings.Repeat(" ", max(widths[c]-uniseg.StringWidth(cell), 0))
		if columns[c].Type.Kind.IsNumeric() {
			left, right = right, left
		}
		dst = append(append(append(append(dst, "| "...), left...), right...), ' ')
	}
	return append(dst, "|\n"...)
}
