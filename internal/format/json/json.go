// Package json is the format 'json': an object for each row. The formats that put such an object in an envelope build on it.
package json

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// Format is 'json'.
var Format = &format.Format{
	Name:       "json",
	MediaTypes: []string{"application/json", "application/x-ndjson", "*json*"},
	Extensions: []string{".json", ".ndjson", ".jsonl"},
	Settings:   []*decode.Setting{decode.RequireFields},
	NewParser:  NewParser,
	Input: func(o format.Options) format.Input {
		AcceptForReading(o)
		return format.Input{}
	},
	Output: func(o format.Options) format.Output {
		return Output(o, codec.FlinkSQL, func(appendRow AppendRow, dst []byte, _ changelog.Op, _, values []row.Value) []byte {
			return appendRow(dst, values)
		})
	},
}

const (
	timestampsOption   = "timestamp-format.standard"
	plainDecimalOption = "encode.decimal-as-plain-number"
	omitNullsOption    = "encode.ignore-null-fields"
	parserOption       = "decode.json-parser.enabled"
)

// AcceptForReading accepts the options that shape only writing, or choose among spellings that are all read.
func AcceptForReading(o format.Options) {
	o.Choice(o.Prefix+timestampsOption, "SQL", "SQL", "ISO-8601")
	o.Bool(o.Prefix+plainDecimalOption, false)
	if o.Place == format.InText {
		o.Ignore(o.Prefix + parserOption)
		return
	}
	for _, option := range []string{omitNullsOption, "map-null-key.mode", "map-null-key.literal", parserOption} {
		o.Lookup(o.Prefix + option)
	}
}

// AppendRow appends a row as an object.
type AppendRow func(dst []byte, values []row.Value) []byte

// Envelope is a format.Encoder that is given the means to write its rows.
type Envelope func(appendRow AppendRow, dst []byte, op changelog.Op, before, values []row.Value) []byte

// Output reads the options that say how rows are written. timestamps is the default style.
func Output(o format.Options, timestamps codec.TimestampStyle, envelope Envelope) format.Output {
	switch o.Choice(o.Prefix+timestampsOption, "", "SQL", "ISO-8601") {
	case "SQL":
		timestamps = codec.FlinkSQL
	case "ISO-8601":
		timestamps = codec.FlinkISO8601
	}
	o.Ignore(o.Prefix + parserOption)
	inRecords := o.Place != format.InText
	if inRecords && o.Bool(o.Prefix+omitNullsOption, false) {
		o.Unsupported(o.Prefix+omitNullsOption, "is not supported: Joinery writes every field; remove it")
	}
	scientific := !o.Bool(o.Prefix+plainDecimalOption, o.Place != format.InKey) && inRecords
	return format.Output{NewEncoder: func(columns []row.Column) (format.Encoder, error) {
		appendRow := newAppendRow(columns, codec.Style{Timestamps: timestamps}, scientific)
		return func(dst []byte, op changelog.Op, before, values []row.Value) ([]byte, error) {
			return envelope(appendRow, dst, op, before, values), nil
		}, nil
	}}
}

func newAppendRow(columns []row.Column, style codec.Style, scientific bool) AppendRow {
	if !scientific || !slices.ContainsFunc(columns, func(c row.Column) bool { return c.Type.Kind == row.KindDecimal }) {
		return codec.NewRowWriter(columns, style).Append
	}
	names, lead := make([][]byte, len(columns)), byte('{')
	for i, c := range columns {
		names[i] = append(codec.AppendJSON([]byte{lead}, &row.StringType, row.String(c.Name), style), ':')
		lead = ','
	}
	return func(dst []byte, values []row.Value) []byte {
		for i := range columns {
			dst = append(dst, names[i]...)
			if t := &columns[i].Type; t.Kind == row.KindDecimal && !values[i].IsNull() {
				dst = codec.AppendScientific(dst, t, values[i])
			} else {
				dst = codec.AppendJSON(dst, t, values[i], style)
			}
		}
		return append(dst, '}')
	}
}
