package file

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/joinery/joinery/ingest"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// formulaStarts make a spreadsheet run a cell. Some take the full-width forms too.
const formulaStarts = "=+-@\t\r＝＋－＠"

type csvFormat struct {
	delimiter, null string
	quote, escape   string // empty for none
	// breaking holds the characters that a bare cell cannot. risky adds those at which another reader might split.
	breaking, risky      string
	header, decimalComma bool
	style                codec.Style
}

func newCSVFormat(reading *ingest.Options, extension string, style codec.Style) *csvFormat {
	f := &csvFormat{
		delimiter: reading.Setting("delimiter"), null: reading.Setting("null"),
		quote: cmp.Or(reading.Setting("quote"), `"`), escape: reading.Setting("escape"),
		header: reading.Setting("header") != "none", decimalComma: reading.Setting("decimal") == "comma", style: style,
	}
	if extension == ".tsv" {
		f.delimiter = cmp.Or(f.delimiter, "\t")
	}
	f.delimiter = cmp.Or(f.delimiter, ",")
	if f.quote == "none" {
		f.quote = ""
	}
	f.breaking = "\r\n" + f.delimiter + f.quote + f.escape
	f.risky = f.breaking + ",;\t|#"
	return f
}

// headerRow returns the columns' names as a row of text.
func headerRow(columns []row.Column) (headings []row.Column, names []row.Value) {
	for _, c := range columns {
		headings, names = append(headings, row.Column{Name: c.Name, Type: row.StringType}), append(names, row.String(c.Name))
	}
	return headings, names
}

func (f *csvFormat) encoder(columns []row.Column) lineEncoder {
	var cell []byte
	return func(dst []byte, values []row.Value) ([]byte, error) {
		for i := range columns {
			if i > 0 {
				dst = append(dst, f.delimiter...)
			}
			cell = f.appendCell(cell[:0], &columns[i].Type, values[i])
			switch text := row.Bytes(cell).Text(); {
			case f.quote != "" && (strings.ContainsAny(text, f.risky) || text == "" && len(columns) == 1):
				dst = f.appendQuoted(dst, cell)
			case f.quote == "" && strings.ContainsAny(text, f.breaking):
				return dst, fmt.Errorf("%s in column %s cannot be written without quotes; remove 'csv.disable-quote-character'",
					codec.Quote(text), row.QuoteName(columns[i].Name))
			default:
				dst = append(dst, cell...)
			}
		}
		return dst, nil
	}
}

// appendCell fills an empty slice with a value's text.
func (f *csvFormat) appendCell(cell []byte, t *row.Type, v row.Value) []byte {
	switch {
	case v.IsNull():
		return append(cell, f.null...)
	case t.Kind.IsNumeric():
		cell = codec.AppendText(cell, t, v)
		if point := bytes.IndexByte(cell, '.'); point >= 0 && f.decimalComma {
			cell[point] = ','
		}
		return cell
	case t.Kind.IsText():
		cell = append(cell, v.Text()...)
	default:
		// The other scalars need no escapes in JSON, and a nested value is JSON in its cell.
		cell = codec.AppendJSON(cell, t, v, f.style)
		if cell[0] != '"' {
			return cell
		}
		cell = append(cell[:0], cell[1:len(cell)-1]...)
	}
	if wouldRun(row.Bytes(cell).Text()) {
		return slices.Insert(cell, 0, '\'')
	}
	return cell
}

func wouldRun(text string) bool {
	for _, r := range text {
		if strings.ContainsRune(formulaStarts, r) {
			return true
		}
		if !unicode.IsSpace(r) && !unicode.IsControl(r) && r != '\uFEFF' {
			break
		}
	}
	return false
}

func (f *csvFormat) appendQuoted(dst, cell []byte) []byte {
	dst = append(dst, f.quote...)
	for _, c := range cell {
		if c == f.quote[0] || f.escape != "" && c == f.escape[0] {
			dst = append(dst, c)
		}
		dst = append(dst, c)
	}
	return append(dst, f.quote...)
}
