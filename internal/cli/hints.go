package cli

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/api"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

const errorsTable = "joinery_errors"

// printHints prints the console's address and two curl lines: one follows a view, an updating one if it can, and one posts to its stream.
func printHints(out io.Writer, engine api.Backend, base string, needsToken bool) {
	var chosen, stream *enrich.Info
	tables, views := engine.List(enrich.KindTable), engine.List(enrich.KindView)
	all := slices.Concat(tables, views)
	for _, view := range views {
		if source := streamBehind(view, all); source != nil && (chosen == nil || chosen.AppendOnly && !view.AppendOnly) {
			chosen, stream = &view, source
		}
	}
	fmt.Fprintf(out, "\nThe console is at %s/ and the API reference at %[1]s/docs\n", base)
	if !slices.ContainsFunc(all, func(info enrich.Info) bool { return info.Name != errorsTable }) {
		fmt.Fprintln(out, "There are no tables yet. Create some there, or start with --sql FILE; joinery demo serves an example.")
	}
	if chosen == nil {
		fmt.Fprintln(out)
		return
	}
	header := ""
	if needsToken {
		header = ` -H "Authorization: Bearer $TOKEN"`
	}
	fmt.Fprintf(out, "\nFollow a view in one terminal, and post an event in another:\n\n  curl -N %s%s\n  curl %s%s -d %s\n\n",
		shellWord(base+"/v1/views/"+url.PathEscape(chosen.Name)+"/changes"), header,
		shellWord(base+"/v1/tables/"+url.PathEscape(stream.Name)+"/events"), header,
		shellWord(sampleObject(stream.Schema.Columns)))
}

// streamBehind returns an event stream that feeds reader, directly or through views.
func streamBehind(reader enrich.Info, all []enrich.Info) *enrich.Info {
	for _, input := range all {
		if !slices.Contains(reader.Inputs, input.Name) {
			continue
		}
		if input.Connector == "http" && !input.Schema.Keyed() {
			return &input
		}
		if stream := streamBehind(input, all); stream != nil {
			return stream
		}
	}
	return nil
}

func sampleObject(columns []row.Column) string {
	var fields []string
	for _, column := range columns {
		fields = append(fields, string(codec.AppendString(nil, column.Name))+": "+sampleValue(column.Type))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// sampleValue uses 1 for an integer, as that is the likeliest key of a row to join with.
func sampleValue(t row.Type) string {
	switch kind := t.Kind; {
	case kind == row.KindBoolean:
		return "true"
	case kind == row.KindDecimal && t.Precision == t.Scale:
		return "0.5"
	case kind.IsFloating(), kind == row.KindDecimal && t.Scale >= 2 && t.Precision-t.Scale >= 2:
		return "12.50"
	case kind.IsText():
		return `"a"`
	case kind.IsBinary():
		return `"YQ=="`
	case kind == row.KindDate:
		return time.Now().UTC().Format(`"2006-01-02"`)
	case kind == row.KindTime:
		return `"08:00:00"`
	case kind.IsTimestamp():
		return time.Now().UTC().Format(`"2006-01-02T15:04:05Z"`)
	case kind == row.KindArray:
		return "[" + sampleValue(*t.Elem) + "]"
	case kind == row.KindRow:
		return sampleObject(t.Fields)
	case kind.IsNested():
		return "{}"
	default:
		return "1"
	}
}

func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%-./:_"
	if strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
