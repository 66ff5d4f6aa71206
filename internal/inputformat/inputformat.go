// Package inputformat reads the table options that say how input is written.
package inputformat

import (
	"fmt"
	"path"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/ingest"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

const epochUnitOption = "epoch-unit"

// settings pairs each of ingest's settings with its table option.
var settings = []struct{ name, option string }{
	{"charset", "charset"},
	{"delimiter", "csv.field-delimiter"},
	{"decimal", "csv.decimal-mark"},
	{"date_order", "date-order"},
	{"epoch_unit", epochUnitOption},
	{"header", "csv.header"},
	{"null", "csv.null-literal"},
	{"quote", "csv.quote-character"},
	{"escape", "csv.escape-character"},
	{"array_delimiter", "csv.array-element-delimiter"},
	{"comments", "csv.allow-comments"},
	{"require_fields", "json.fail-on-missing-field"},
}

func spell(setting, value string) string {
	for _, s := range settings {
		if s.name == setting {
			setting = s.option
			break
		}
	}
	return fmt.Sprintf("'%s' = '%s'", setting, value)
}

// Read reads the options of format, which is csv, json or raw, leaving the others' to be refused as unknown.
func Read(o *connector.Options, format string) ingest.Options {
	lenient := o.Bool(format+".ignore-parse-errors", false)
	reading := ingest.Options{Spell: spell, SkipBad: lenient, NullBad: lenient}
	set := func(setting, option, value string) {
		if err := reading.Set(setting, value); err != nil {
			o.Fail(option, "%s", strings.TrimPrefix(problem.From(err, problem.BadSQL).Detail, setting+" "))
		}
	}
	for _, s := range settings {
		if prefix, _, specific := strings.Cut(s.option, "."); specific && prefix != format {
			continue
		}
		if value, ok := o.Lookup(s.option); ok {
			set(s.name, s.option, value)
		}
	}
	reading.EpochUnit = EpochUnit(o, format+".")
	if format == "raw" {
		reading.Format = ingest.Lines
		return reading
	}
	// The options that are only looked at shape writing, or choose among spellings that are all read.
	if format == "csv" {
		reading.Format = ingest.CSV
		if option := "csv.disable-quote-character"; o.Bool(option, false) {
			set("quote", option, "none")
		}
		o.Bool("csv.write-bigdecimal-in-scientific-notation", true)
		return reading
	}
	o.Choice("json.timestamp-format.standard", "SQL", "SQL", "ISO-8601")
	o.Bool("json.encode.decimal-as-plain-number", false)
	o.Ignore("json.decode.json-parser.enabled")
	return reading
}

// EpochUnit reads the option 'epoch-unit', which may also stand after the prefix of a format's own options.
func EpochUnit(o *connector.Options, prefix string) (unit codec.EpochUnit) {
	for _, option := range []string{epochUnitOption, prefix + epochUnitOption} {
		if value, ok := o.Lookup(option); ok {
			var known bool
			unit, known = codec.ParseEpochUnit(value)
			if !known {
				o.Fail(option, "is %s, but must be one of s, ms, us, ns, d, auto", codec.Quote(value))
			}
		}
	}
	return unit
}

// Values reads the one option of values that have no format, as those in Redis.
func Values(o *connector.Options) ingest.Options {
	return ingest.Options{Spell: spell, Sparse: true, EpochUnit: EpochUnit(o, "")}
}

var formatOfExtension = map[string]string{".csv": "csv", ".tsv": "csv", ".json": "json", ".ndjson": "json", ".jsonl": "json"}

// OfFile reads 'format', which defaults from the extension of 'path'.
func OfFile(o *connector.Options) string {
	format := o.Choice("format", formatOfExtension[Extension(o.String("path", ""))], "csv", "json")
	if format == "" {
		o.Fail("format", "is required, as csv or json, since the path's extension does not tell")
	}
	return format
}

// Extension returns a file name's extension in lower case, looking past a .gz.
func Extension(name string) string { return path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz")) }
