package envelope

import (
	"fmt"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

const (
	// longestUnquoted is the length, in UTF-16 units, past which Flink quotes a cell without looking at it.
	longestUnquoted = 24
	noCharacter     = -1
)

type csvOptions struct {
	delimiter, quote, escape rune
	elementDelimiter, null   string
	scientific               bool
}

func readCSV(options *connector.Options, prefix string, scientific bool) csvOptions {
	acceptReading(options, prefix, "allow-comments")
	o := csvOptions{
		delimiter:        readCharacter(options, prefix+"field-delimiter", ','),
		quote:            readCharacter(options, prefix+"quote-character", '"'),
		escape:           readCharacter(options, prefix+"escape-character", noCharacter),
		elementDelimiter: string(readCharacter(options, prefix+"array-element-delimiter", ';')),
		null:             options.String(prefix+"null-literal", ""),
		scientific:       options.Bool(prefix+"write-bigdecimal-in-scientific-notation", scientific),
	}
	if options.Bool(prefix+"disable-quote-character", false) {
		options.Unsupported(prefix+"disable-quote-character", "is not supported: a delimiter within a text would shift the columns; remove it")
	}
	if o.delimiter == o.quote || o.delimiter == o.escape {
		options.Fail(prefix+"field-delimiter", "must differ from the quote and escape characters")
	}
	return o
}

// readCharacter reads one character, which may be written like \t or \u0001.
func readCharacter(options *connector.Options, key string, fallback rune) rune {
	text, ok := options.Lookup(key)
	if !ok {
		return fallback
	}
	if runes := []rune(text); len(runes) == 1 {
		return runes[0]
	}
	r, _, rest, err := strconv.UnquoteChar(text, 0)
	if err != nil || rest != "" {
		options.Fail(key, `is '%s', but must be one character, such as '|' or '\t'`, text)
		return fallback
	}
	return r
}

func (o csvOptions) newEncoder(columns []row.Column) (Encoder, error) {
	for _, c := range columns {
		if !fitsCell(&c.Type) {
			return nil, fmt.Errorf("csv cannot hold column %s of type %s; use json", row.QuoteName(c.Name), c.Type)
		}
	}
	var cell []byte
	return bare(func(dst []byte, values []row.Value) []byte {
		for i := range columns {
			if i > 0 {
				dst = utf8.AppendRune(dst, o.delimiter)
			}
			t := &columns[i].Type
			cell = o.appendText(cell[:0], t, values[i])
			if !values[i].IsNull() && o.needsQuotes(t, row.Bytes(cell).Text()) {
				dst = o.appendQuoted(dst, row.Bytes(cell).Text())
			} else {
				dst = append(dst, cell...)
			}
		}
		return dst
	}), nil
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

func (o *csvOptions) appendText(dst []byte, t *row.Type, v row.Value) []byte {
	switch {
	case v.IsNull():
		return append(dst, o.null...)
	case t.Kind.IsText():
		return append(dst, v.Text()...)
	case t.Kind == row.KindDecimal && o.scientific:
		return appendScientific(dst, t, v)
	case t.Kind.IsNested():
		for i, rest := 0, v.Bytes(); len(rest) > 0; i++ {
			if i > 0 {
				dst = append(dst, o.elementDelimiter...)
			}
			part, size := row.DecodeValue(rest)
			dst, rest = o.appendText(dst, t.Part(i), part), rest[size:]
		}
		return dst
	}
	// Every other type is spelled as in JSON, where it needs no escapes.
	start := len(dst)
	dst = codec.AppendJSON(dst, t, v, codec.Style{Timestamps: codec.FlinkSQL})
	if dst[start] == '"' {
		dst = append(dst[:start], dst[start+1:len(dst)-1]...)
	}
	return dst
}

// needsQuotes follows Flink, which quotes more than it must, so that keys have the same bytes.
func (o *csvOptions) needsQuotes(t *row.Type, cell string) bool {
	bareType := t.Kind.IsNumeric() || t.Kind == row.KindBoolean
	highestUnsafe, length := max(o.delimiter, o.quote, '\r'), 0
	for _, r := range cell {
		length += utf16.RuneLen(r)
		if r == o.delimiter || !bareType && (r <= highestUnsafe || r == o.escape || r == '\\' || length > longestUnquoted) {
			return true
		}
	}
	return false
}

func (o *csvOptions) appendQuoted(dst []byte, cell string) []byte {
	dst = utf8.AppendRune(dst, o.quote)
	for _, r := range cell {
		if r == o.quote || r == o.escape {
			dst = utf8.AppendRune(dst, r)
		}
		dst = utf8.AppendRune(dst, r)
	}
	return utf8.AppendRune(dst, o.quote)
}
