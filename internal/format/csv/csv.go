// Package csv is the format 'csv'. It has the product's only reader and writer of CSV.
package csv

import (
	"cmp"

	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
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
