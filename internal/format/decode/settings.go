package decode

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// Settings says how an input is written, and what to do with its bad events.
type Settings struct {
	// NewParser is that of the input's format.
	NewParser func(*Reader) Parser
	// Spell words a setting for the errors that recommend it, or returns "" if it cannot be given in this place.
	// If Spell is nil, settings are worded as query parameters.
	Spell func(setting *Setting, value string) string

	// SkipBad lists bad events in the Report and takes the others.
	SkipBad bool
	// NullBad takes a value that cannot be read as NULL, as Flink's ignore-parse-errors does, and fills up a short CSV row.
	// Broken syntax or encoding, and a NULL where none may be, still make the event bad.
	NullBad bool
	// KeysOnly reads and checks only the key columns, and leaves the others NULL.
	KeysOnly bool
	// Sparse takes a JSON object that names no column as a row of NULLs, rather than as a bad event.
	Sparse bool
	// NullZeroDates takes a date that MySQL allows and the calendar lacks, such as 0000-00-00, as NULL.
	NullZeroDates bool
	// WriteOnly says that nothing will be read, which allows quote and escape characters beyond ASCII.
	WriteOnly bool
	// Room, if set, is memory in which Decode may put nested values, and which it may grow. The caller can use it
	// again once it is done with the rows, as it can the body.
	Room *[]byte
	// Reserve, if set, is asked before Decode makes its rows take so many bytes in all, if those are many. Its error ends Decode.
	Reserve func(bytes int64) error

	// Users give the rest, each through its Setting. A zero value means that none was given.

	Charset        encoding.Encoding // nil for UTF-8
	EpochUnit      codec.EpochUnit
	DateOrder      Order
	DecimalMark    byte    // '.' or ','
	Null           *string // the text of a cell that is NULL
	Header         HeaderUse
	Delimiter      string
	Quote, Escape  string
	NoQuotes       bool
	ArrayDelimiter string
	Comments       bool
	RequireFields  bool
}

// Order says which of the day and the month comes first in a date such as 03/04/2024.
type Order uint8

// The orders.
const (
	DayFirst Order = 1 + iota
	MonthFirst
)

// HeaderUse says what the first row of a CSV input is.
type HeaderUse uint8

// The uses of a header.
const (
	HeaderAuto HeaderUse = iota // a row that names columns is searched for
	HeaderNone                  // cells go by position
	HeaderSkip                  // cells go by position, after the first row
)

// A Setting ties a field of Settings to the names by which users give it.
type Setting struct {
	// Parameter is its name in a post's query and, with hyphens, as a flag. It is empty if only tables have it.
	Parameter string
	// Option is its name in a WITH clause, where it follows the format's name and a dot unless it is Unprefixed.
	Option     string
	Unprefixed bool
	// InRecords says that a Kafka table has it too, as well as files and sockets.
	InRecords bool
	// Help describes the flag, and Switch says that the flag needs no value.
	Help   string
	Switch bool

	// parse stores a value, or returns what it must be instead.
	parse func(s *Settings, value string) (need string)
}

// The settings. Those that Flink has keep its option names.
var (
	Charset = &Setting{
		Parameter: "charset", Option: "charset", Unprefixed: true, parse: parseCharset,
		Help: "the `encoding` of a file with no byte order mark, such as windows-1252",
	}
	DateOrder = &Setting{
		Parameter: "date_order", Option: "date-order", Unprefixed: true,
		Help: "the `order` of a date such as 03/04/2024: dmy or mdy",
		parse: func(s *Settings, v string) string {
			return choose(&s.DateOrder, v, map[string]Order{"dmy": DayFirst, "mdy": MonthFirst}, "dmy, mdy")
		},
	}
	EpochUnit = &Setting{
		Parameter: "epoch_unit", Option: "epoch-unit", InRecords: true, parse: parseEpochUnit,
		Help: "the `unit` of a number that stands for a time: s, ms, us, ns or d",
	}
	IgnoreErrors = &Setting{
		Option: "ignore-parse-errors", InRecords: true,
		parse: func(s *Settings, v string) string { return cmp.Or(parseBool(&s.NullBad, v), parseBool(&s.SkipBad, v)) },
	}
	Delimiter = &Setting{
		Parameter: "delimiter", Option: "field-delimiter", InRecords: true,
		Help:  "the `character` between CSV cells, or comma, semicolon, tab, pipe or space",
		parse: func(s *Settings, v string) string { return parseCharacter(&s.Delimiter, v) },
	}
	Decimal = &Setting{
		Parameter: "decimal", Option: "decimal-mark",
		Help: "the decimal `mark`: point or comma",
		parse: func(s *Settings, v string) string {
			return choose(&s.DecimalMark, v, map[string]byte{"point": '.', ".": '.', "comma": ',', ",": ','}, "point, comma")
		},
	}
	Header = &Setting{
		Parameter: "header", Option: "header",
		Help: "the `use` of a CSV header: auto; none, to go by position; or skip, to do so after the first row",
		parse: func(s *Settings, v string) string {
			return choose(&s.Header, v, map[string]HeaderUse{"auto": HeaderAuto, "none": HeaderNone, "skip": HeaderSkip}, "auto, none, skip")
		},
	}
	Null = &Setting{
		Parameter: "null", Option: "null-literal", InRecords: true, parse: parseNull,
		Help: "the `text` of a CSV cell that stands for NULL",
	}
	Quote = &Setting{
		Parameter: "quote", Option: "quote-character", InRecords: true, parse: parseQuote,
		Help: "the `character` that quotes a CSV cell, or none",
	}
	DisableQuote = &Setting{
		Option: "disable-quote-character", InRecords: true,
		parse: func(s *Settings, v string) string { return parseBool(&s.NoQuotes, v) },
	}
	Escape = &Setting{
		Parameter: "escape", Option: "escape-character", InRecords: true,
		Help:  "the `character` that makes the next one plain in CSV",
		parse: func(s *Settings, v string) string { return s.parseASCII(&s.Escape, v) },
	}
	ArrayDelimiter = &Setting{
		Parameter: "array_delimiter", Option: "array-element-delimiter", InRecords: true, parse: parseArrayDelimiter,
		Help: "the `text` between the parts of an ARRAY or ROW in a CSV cell",
	}
	Comments = &Setting{
		Parameter: "comments", Option: "allow-comments", InRecords: true, Switch: true,
		Help:  "pass over CSV lines that start with #",
		parse: func(s *Settings, v string) string { return parseBool(&s.Comments, v) },
	}
	RequireFields = &Setting{
		Parameter: "require_fields", Option: "fail-on-missing-field", InRecords: true, Switch: true,
		Help:  "refuse a JSON event that lacks a column",
		parse: func(s *Settings, v string) string { return parseBool(&s.RequireFields, v) },
	}

	// Parameters lists the settings that a post and the post command take.
	Parameters = []*Setting{Charset, Delimiter, Decimal, DateOrder, EpochUnit, Header, Null, Quote, Escape, ArrayDelimiter, Comments, RequireFields}
)

// Set gives a setting the value that a user wrote. Its error is worded to follow the setting's name.
func (s *Settings) Set(setting *Setting, value string) error {
	if need := setting.parse(s, value); need != "" {
		return fmt.Errorf("is %s, but must be %s", codec.Quote(value), need)
	}
	return nil
}

// AsParameter words a setting as a post's query gives it.
func AsParameter(setting *Setting, value string) string { return "?" + setting.Parameter + "=" + value }

func (s *Settings) spell(setting *Setting, value string) string {
	if s.Spell == nil {
		return AsParameter(setting, value)
	}
	return s.Spell(setting, value)
}

// Parse reads a scalar as codec.Parse does, under the settings.
func (s *Settings) Parse(t *row.Type, text string) (row.Value, error) {
	v, err := codec.ParseIn(t, text, s.EpochUnit)
	if err != nil && errors.Is(err, codec.ErrUnknownUnit) {
		err = fmt.Errorf("%w; give the epoch-unit, which is s, ms, us, ns or d, as in %s", err, s.spell(EpochUnit, "ms"))
	}
	return v, err
}

func choose[T any](into *T, value string, choices map[string]T, names string) (need string) {
	chosen, ok := choices[strings.ToLower(value)]
	if !ok {
		return "one of " + names
	}
	*into = chosen
	return ""
}

func parseBool(into *bool, value string) (need string) {
	return choose(into, value, map[string]bool{"true": true, "false": false}, "true, false")
}

func parseEpochUnit(s *Settings, value string) (need string) {
	unit, known := codec.ParseEpochUnit(value)
	if !known {
		return "one of s, ms, us, ns, d, auto"
	}
	s.EpochUnit = unit
	return ""
}

func parseNull(s *Settings, value string) (need string) {
	s.Null = &value
	return ""
}

func parseQuote(s *Settings, value string) (need string) {
	if value == "none" {
		s.NoQuotes = true
		return ""
	}
	return s.parseASCII(&s.Quote, value)
}

func parseArrayDelimiter(s *Settings, value string) (need string) {
	if value == "" {
		return "at least one character"
	}
	s.ArrayDelimiter = unescaped(value)
	return ""
}

var characterNames = map[string]string{"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}

func parseCharacter(into *string, value string) (need string) {
	c := cmp.Or(characterNames[strings.ToLower(value)], unescaped(value))
	if utf8.RuneCountInString(c) != 1 || !utf8.ValidString(c) || c == "\n" || c == "\r" {
		return "one character, or comma, semicolon, tab, pipe or space"
	}
	*into = c
	return ""
}

func (s *Settings) parseASCII(into *string, value string) (need string) {
	if parseCharacter(into, value) != "" || len(*into) > 1 && !s.WriteOnly {
		return "one ASCII character"
	}
	return ""
}

// unescaped reads one character that is written like \t or \u0001, and returns any other text as it is.
func unescaped(text string) string {
	if c, _, rest, err := strconv.UnquoteChar(text, 0); err == nil && rest == "" && text[0] == '\\' {
		return string(c)
	}
	return text
}
