package envelope

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/inputformat"
	"github.com/joinery/joinery/row"
)

type jsonOptions struct {
	style      codec.Style
	scientific bool
}

func readJSON(options *connector.Options, prefix string, timestamps codec.TimestampStyle, scientific bool) jsonOptions {
	switch options.Choice(prefix+"timestamp-format.standard", "", "SQL", "ISO-8601") {
	case "SQL":
		timestamps = codec.FlinkSQL
	case "ISO-8601":
		timestamps = codec.FlinkISO8601
	}
	options.Ignore(prefix + "decode.json-parser.enabled")
	acceptReading(options, prefix, "fail-on-missing-field")
	if options.Bool(prefix+"encode.ignore-null-fields", false) {
		options.Unsupported(prefix+"encode.ignore-null-fields", "is not supported: Joinery writes every field; remove it")
	}
	return jsonOptions{codec.Style{Timestamps: timestamps}, !options.Bool(prefix+"encode.decimal-as-plain-number", !scientific)}
}

// acceptReading checks the options that take effect once a query reads the table. flag is the format's own.
func acceptReading(options *connector.Options, prefix, flag string) {
	options.Bool(prefix+flag, false)
	options.Bool(prefix+"ignore-parse-errors", false)
	inputformat.EpochUnit(options, prefix)
}

func (o jsonOptions) format(mode changelog.Mode, pairsUpdates bool, wrap wrapper) Format {
	return Format{Mode: mode, PairsUpdates: pairsUpdates, NewEncoder: func(columns []row.Column) (Encoder, error) {
		return wrap(o.rowEncoder(columns)), nil
	}}
}

func (o jsonOptions) rowEncoder(columns []row.Column) rowEncoder {
	if !o.scientific || !slices.ContainsFunc(columns, func(c row.Column) bool { return c.Type.Kind == row.KindDecimal }) {
		return codec.NewRowWriter(columns, o.style).Append
	}
	names, lead := make([][]byte, len(columns)), byte('{')
	for i, c := range columns {
		names[i] = append(codec.AppendJSON([]byte{lead}, &row.StringType, row.String(c.Name), o.style), ':')
		lead = ','
	}
	return func(dst []byte, values []row.Value) []byte {
		for i := range columns {
			dst = append(dst, names[i]...)
			if t := &columns[i].Type; t.Kind == row.KindDecimal && !values[i].IsNull() {
				dst = appendScientific(dst, t, values[i])
			} else {
				dst = codec.AppendJSON(dst, t, values[i], o.style)
			}
		}
		return append(dst, '}')
	}
}

// leastPlainExponent is the smallest power of ten that Java writes out in full.
const leastPlainExponent = -6

// appendScientific writes a decimal as Java's stripTrailingZeros().toString() does.
func appendScientific(dst []byte, t *row.Type, v row.Value) []byte {
	start := len(dst)
	dst = codec.AppendText(dst, t, v)
	if dst[start] == '-' {
		start++
	}
	var buffer [row.MaxDecimalPrecision + 1]byte
	whole, fraction, _ := bytes.Cut(dst[start:], []byte{'.'})
	digits := bytes.TrimLeft(append(append(buffer[:0], whole...), fraction...), "0")
	exponent := len(digits) - len(fraction) - 1
	digits = bytes.TrimRight(digits, "0")
	switch {
	case len(digits) == 0:
		return append(dst[:start], '0')
	case exponent == len(digits)-1:
		return dst[:start+len(whole)]
	case exponent >= leastPlainExponent && exponent < len(digits):
		return bytes.TrimRight(dst, "0")
	}
	dst = append(dst[:start], digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'E')
	if exponent > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(exponent), 10)
}
