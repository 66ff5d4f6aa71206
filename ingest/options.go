package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Format is how events are written.
type Format uint8

// The formats.
const (
	JSON  Format = iota // objects, one after another or in arrays
	CSV                 // rows of cells
	Lines               // a value per line, for a table of one column
)

// Options says how to read a body. The zero Options reads JSON and stops at the first bad event.
//
// What cannot be told from the text is settled with Set. A post takes these settings as query parameters:
//
//	charset     an encoding's name, such as windows-1252
//	delimiter   a character, or comma, semicolon, tab, pipe or space
//	decimal     point or comma
//	date_order  dmy or mdy
//	epoch_unit  s, ms, us, ns or d: what a number counts where it stands for a time
//	null        the text of a CSV cell that stands for NULL
//	header      auto; none (cells go by position); or skip (so too, after the first row)
//
// The other settings mirror Flink's format options:
//
//	quote            a character, or none
//	escape           the character that makes the next one plain
//	array_delimiter  what separates the parts of an ARRAY or ROW in a cell
//	comments         true to pass over CSV lines that start with #
//	require_fields   true to refuse a JSON event that lacks a column
type Options struct {
	Format Format
	// SkipBad lists bad events in the Report and takes the others.
	SkipBad bool
	// NullBad takes a value that cannot be read as NULL, as Flink's ignore-parse-errors does, and fills up a short CSV row.
	// Broken syntax or encoding, and a NULL where none may be, still make the event bad.
	NullBad bool
	// EpochUnit is the setting epoch_unit.
	EpochUnit codec.EpochUnit
	// KeysOnly reads and checks only the key columns, and leaves the others NULL.
	KeysOnly bool
	// Sparse takes a JSON object that names no column as a row of NULLs, rather than as a bad event.
	Sparse bool
	// NullZeroDates takes a date that MySQL allows and the calendar lacks, such as 0000-00-00, as NULL.
	NullZeroDates bool
	// Spell words a setting for the errors that recommend it. If nil, it is worded as a query parameter.
	Spell func(setting, value string) string

	charset, delimiter, decimal, dateOrder, header string
	null, quote, escape, arrayDelimiter            string
	hasNull, comments, requireFields               bool
}

// The values of settings.
const (
	decimalPoint, decimalComma         = "point", "comma"
	dayFirst, monthFirst               = "dmy", "mdy"
	headerAuto, headerNone, headerSkip = "auto", "none", "skip"
	noQuote                            = "none"
)

var characterNames = map[string]string{
	"comma": ",", "semicolon": ";", "tab": "\t", `\t`: "\t", "pipe": "|", "space": " ", `\\`: `\`,
}

// Set gives a value to one of the settings that Options lists. Its error is a *problem.Error.
func (o *Options) Set(setting, value string) error {
	var need string
	switch setting {
	case "charset":
		o.charset = value
		if !knownCharset(value) {
			need = "an encoding's name, such as utf-8, utf-16le, windows-1252 or shift_jis"
		}
	case "delimiter":
		o.delimiter, need = character(value)
	case "decimal":
		o.decimal, need = choice(strings.NewReplacer(".", decimalPoint, ",", decimalComma).Replace(value), decimalPoint, decimalComma)
	case "date_order":
		o.dateOrder, need = choice(value, dayFirst, monthFirst)
	case "epoch_unit":
		var known bool
		o.EpochUnit, known = codec.ParseEpochUnit(value)
		if !known {
			need = "one of s, ms, us, ns, d, auto"
		}
	case "header":
		o.header, need = choice(value, headerAuto, headerNone, headerSkip)
	case "null":
		o.null, o.hasNull = value, true
	case "quote":
		o.quote = value
		if value != noQuote {
			o.quote, need = asciiCharacter(value)
		}
	case "escape":
		o.escape, need = asciiCharacter(value)
	case "array_delimiter":
		o.arrayDelimiter = value
		if value == "" {
			need = "at least one character"
		}
	case "comments":
		o.comments, need = truth(value)
	case "require_fields":
		o.requireFields, need = truth(value)
	default:
		return problem.New(problem.BadRequest, "there is no setting %s", codec.Quote(setting))
	}
	if need != "" {
		return &problem.Error{Code: problem.BadRequest, Field: setting,
			Detail: fmt.Sprintf("%s is %s, but must be %s", setting, codec.Quote(value), need)}
	}
	return nil
}

// Setting returns the value that Set gave to delimiter, decimal, header, null, quote or escape, in
// its plain form, so that a writer can match the reader. It is empty for one that is not set.
func (o *Options) Setting(setting string) string {
	return map[string]string{
		"delimiter": o.delimiter, "decimal": o.decimal, "header": o.header,
		"null": o.null, "quote": o.quote, "escape": o.escape,
	}[setting]
}

func choice(value string, choices ...string) (chosen, need string) {
	value = strings.ToLower(value)
	if slices.Contains(choices, value) {
		return value, ""
	}
	return "", "one of " + strings.Join(choices, ", ")
}

func truth(value string) (bool, string) {
	chosen, need := choice(value, "true", "false")
	return chosen == "true", need
}

func character(value string) (chosen, need string) {
	if named, ok := characterNames[strings.ToLower(value)]; ok {
		return named, ""
	}
	if utf8.RuneCountInString(value) != 1 || !utf8.ValidString(value) || value == "\n" || value == "\r" {
		return "", "one character, or comma, semicolon, tab, pipe or space"
	}
	return value, ""
}

func asciiCharacter(value string) (chosen, need string) {
	chosen, _ = character(value)
	if len(chosen) != 1 {
		return "", "one ASCII character"
	}
	return chosen, ""
}

func (o *Options) spell(setting, value string) string {
	if o.Spell != nil {
		return o.Spell(setting, value)
	}
	return "?" + setting + "=" + value
}

// Parse reads a scalar as codec.Parse does, under the settings.
func (o *Options) Parse(t *row.Type, text string) (row.Value, error) {
	v, err := codec.ParseIn(t, text, o.EpochUnit)
	if err != nil && errors.Is(err, codec.ErrUnknownUnit) {
		err = fmt.Errorf("%w; give the epoch-unit, which is s, ms, us, ns or d, as in %s", err, o.spell("epoch_unit", "ms"))
	}
	return v, err
}

// DetectFormat returns the Options that a post's Content-Type implies. Where that says little, as curl's
// default does, the start of the body decides. Its error is a *problem.Error.
func DetectFormat(contentType string, body []byte, schema *row.Schema) (Options, error) {
	var o Options
	media, _, hasParameters := strings.Cut(contentType, ";")
	if hasParameters {
		if _, parameters, _ := mime.ParseMediaType(contentType); parameters["charset"] != "" {
			if err := o.Set("charset", parameters["charset"]); err != nil {
				return o, err
			}
		}
	}
	switch media = strings.ToLower(strings.TrimSpace(media)); {
	case strings.Contains(media, "json"):
	case strings.HasSuffix(media, "csv"), strings.HasSuffix(media, "-separated-values"), media == "application/vnd.ms-excel":
		o.Format = CSV
	case media == "text/plain" && len(schema.Columns) == 1:
		o.Format = Lines
	case media == "", media == "text/plain", media == "application/x-www-form-urlencoded", media == "application/octet-stream":
		return o, o.sniffFormat(body)
	default:
		return o, problem.New(problem.BadRequest,
			"events cannot be read from %s; send application/json, application/x-ndjson, text/csv or text/plain", codec.Quote(media))
	}
	return o, nil
}

func (o *Options) sniffFormat(body []byte) error {
	for _, c := range body {
		switch c {
		case ' ', '\t', '\r', '\n', 0, 0xEF, 0xBB, 0xBF, 0xFE, 0xFF: // space, or part of a BOM or a wide character
			continue
		case '{', '[':
			return nil
		}
		if !bytes.ContainsAny(body, "\r\n") && binaryKind(body) == "" {
			return &problem.Error{Code: problem.BadEvent, Line: 1, Detail: `the body is neither JSON, such as {"id": 1}, ` +
				"nor CSV with a header line; note that curl -d drops a file's line breaks, which --data-binary keeps"}
		}
		o.Format = CSV
		break
	}
	return nil
}
