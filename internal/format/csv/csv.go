// Package csv is the format 'csv'. It has the product's only reader and writer of CSV.
package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// Format is 'csv'.
var Format = &format.Format{
	Name:       "csv",
	MediaTypes: []string{"text/csv", "application/vnd.ms-excel", "*csv", "*-separated-values"},
	Extensions: []string{".csv", ".tsv"},
	Settings: []*decode.Setting{
		decode.Delimiter, decode.Decimal, decode.Header, decode.Null, decode.DisableQuote, decode.Quote, decode.Escape,
		decode.ArrayDelimiter, decode.Comments,
	},
	NewParser: newParser,
	Input: func(o format.Options) format.Input {
		o.Bool(o.Prefix+scientificOption, true) // both spellings are read
		return format.Input{}
	},
	Output: output,
}

const scientificOption = "write-bigdecimal-in-scientific-notation"

func output(o format.Options) format.Output {
	s := &o.Settings
	w := &writer{
		inFile: o.Place == format.InText, delimiter: cmp.Or(s.Delimiter, ","), quote: cmp.Or(s.Quote, `"`), escape: s.Escape,
		arrayDelimiter: cmp.Or(s.ArrayDelimiter, ";"), null: *cmp.Or(s.Null, new("")), decimalComma: s.DecimalMark == ',',
	}
	w.scientific = o.Bool(o.Prefix+scientificOption, o.Place == format.InKey) && !w.inFile
	switch {
	case w.inFile && s.Delimiter == "" && format.Extension(o.String("path", "")) == ".tsv":
		w.delimiter = "\t"
	case !w.inFile && s.NoQuotes:
		o.Unsupported(o.Prefix+decode.DisableQuote.Option, "is not supported: a delimiter within a text would shift the columns; remove it")
	case !w.inFile && (w.delimiter == w.quote || w.delimiter == w.escape):
		o.Fail(o.Prefix+decode.Delimiter.Option, "must differ from the quote and escape characters")
	}
	if s.NoQuotes {
		w.quote = ""
	}
	out := format.Output{NewEncoder: w.newEncoder}
	if s.Header != decode.HeaderNone {
		out.Header = w.header
	}
	return out
}

const (
	// longestUnquoted is the length, in UTF-16 units, past which Flink quotes a cell without looking at it.
	longestUnquoted = 24
	// formulaStarts make a spreadsheet run a cell. Some take the full-width forms too.
	formulaStarts = "=+-@\t\r＝＋－＠"
)

// writer writes rows. In a Kafka record it gives the same bytes as Flink, since a key's bytes choose its partition.
// In a file it writes what reads back as the same values, and what is safe to open in a spreadsheet.
type writer struct {
	inFile                    bool
	delimiter, arrayDelimiter string
	quote, escape             string // empty for none
	null                      string
	scientific, decimalComma  bool
}

func (w *writer) header(columns []row.Column) ([]byte, error) {
	var headings []row.Column
	var names []row.Value
	for _, c := range columns {
		headings = append(headings, row.Column{Name: c.Name, Type: row.StringType})
		names = append(names, row.String(c.Name))
	}
	return w.encoder(headings)(nil, changelog.Insert, nil, names)
}

func (w *writer) newEncoder(columns []row.Column) (format.Encoder, error) {
	for _, c := range columns {
		if !w.inFile && !fitsCell(&c.Type) {
			return nil, fmt.Errorf("csv cannot hold column %s of type %s; use json", row.QuoteName(c.Name), c.Type)
		}
	}
	return w.encoder(columns), nil
}

// fitsCell reports whether t is a scalar, or an array or row of scalars.
func fitsCell(t *row.Type) bool {
	switch t.Kind {
	case row.KindArray:
		return !t.Elem.Kind.IsNested()
	case row.KindRow:
		return !slices.ContainsFunc(t.Fields, func(f row.Column) bool { return f.Type.Kind.IsNested() })
	default:
		return !t.Kind.IsNested()
	}
}

func (w *writer) encoder(columns []row.Column) format.Encoder {
	// A bare cell cannot hold a breaking character. In a file, those at which another reader might split are quoted too.
	breaking := "\r\n" + w.delimiter + w.quote + w.escape
	risky := breaking + ",;\t|#"
	var cell []byte
	return func(dst []byte, _ changelog.Op, _, values []row.Value) ([]byte, error) {
		for i := range columns {
			if i > 0 {
				dst = append(dst, w.delimiter...)
			}
			t, v := &columns[i].Type, values[i]
			cell = w.appendText(cell[:0], t, v)
			if w.inFile && !v.IsNull() && !t.Kind.IsNumeric() && isFormula(cell) {
				cell = slices.Insert(cell, 0, '\'')
			}
			switch text := row.Bytes(cell).Text(); {
			case w.quote == "" && strings.ContainsAny(text, breaking):
				return dst, fmt.Errorf("%s in column %s cannot be written without quotes; remove 'csv.disable-quote-character'",
					codec.Quote(text), row.QuoteName(columns[i].Name))
			case w.inFile && w.quote != "" && (strings.ContainsAny(text, risky) || text == "" && len(columns) == 1),
				!w.inFile && !v.IsNull() && w.flinkQuotes(t, text):
				dst = w.appendQuoted(dst, text)
			default:
				dst = append(dst, text...)
			}
		}
		return dst, nil
	}
}

// appendText appends a value as its cell has it, before any quotes.
func (w *writer) appendText(dst []byte, t *row.Type, v row.Value) []byte {
	switch {
	case v.IsNull():
		return append(dst, w.null...)
	case t.Kind.IsText():
		return append(dst, v.Text()...)
	case t.Kind == row.KindDecimal && w.scientific:
		return codec.AppendScientific(dst, t, v)
	case t.Kind.IsNested() && !w.inFile:
		for i, rest := 0, v.Bytes(); len(rest) > 0; i++ {
			if i > 0 {
				dst = append(dst, w.arrayDelimiter...)
			}
			part, size := row.DecodeValue(rest)
			dst, rest = w.appendText(dst, t.Part(i), part), rest[size:]
		}
		return dst
	}
	// The other scalars are spelled as in JSON, where they need no escapes. In a file, a nested value is JSON too.
	start := len(dst)
	dst = codec.AppendJSON(dst, t, v, codec.Style{Timestamps: codec.FlinkSQL})
	if dst[start] == '"' {
		dst = append(dst[:start], dst[start+1:len(dst)-1]...)
	}
	if w.decimalComma && t.Kind.IsNumeric() {
		if point := bytes.IndexByte(dst[start:], '.'); point >= 0 {
			dst[start+point] = ','
		}
	}
	return dst
}

// isFormula reports whether a spreadsheet would run a cell.
func isFormula(cell []byte) bool {
	for _, r := range row.Bytes(cell).Text() {
		if strings.ContainsRune(formulaStarts, r) {
			return true
		}
		if !unicode.IsSpace(r) && !unicode.IsControl(r) && r != '\uFEFF' {
			break
		}
	}
	return false
}

// flinkQuotes reports whether Flink would quote a cell, which it does more often than it must.
func (w *writer) flinkQuotes(t *row.Type, cell string) bool {
	delimiter, escape := runeOf(w.delimiter), runeOf(w.escape)
	bareType := t.Kind.IsNumeric() || t.Kind == row.KindBoolean
	highestUnsafe, length := max(delimiter, runeOf(w.quote), '\r'), 0
	for _, r := range cell {
		length += utf16.RuneLen(r)
		if r == delimiter || !bareType && (r <= highestUnsafe || r == escape || r == '\\' || length > longestUnquoted) {
			return true
		}
	}
	return false
}

func (w *writer) appendQuoted(dst []byte, cell string) []byte {
	quote, escape := runeOf(w.quote), runeOf(w.escape)
	dst = append(dst, w.quote...)
	for _, r := range cell {
		if r == quote || r == escape {
			dst = utf8.AppendRune(dst, r)
		}
		dst = utf8.AppendRune(dst, r)
	}
	return append(dst, w.quote...)
}

// runeOf returns the character of a setting, or -1 if it has none.
func runeOf(setting string) rune {
	for _, r := range setting {
		return r
	}
	return -1
}
