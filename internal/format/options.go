package format

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

// Place is where a table keeps its rows.
type Place uint8

// The places. Flink writes the decimal 1200 as 1.2E+3 unless told otherwise. Joinery does so only InKey,
// since a key's bytes choose its partition.
const (
	InText  Place = iota // a file or a socket
	InKey                // the key of a Kafka record
	InValue              // the value of one
)

// Options is a table's WITH clause, as one of its formats sees it.
type Options struct {
	*connector.Options
	// Prefix starts the names of the format's own options, as in "value.csv.".
	Prefix string
	Place  Place
	// Settings holds the options that are a decode.Setting, which have been read already.
	Settings decode.Settings
}

// commonSettings are those that every format has.
var commonSettings = []*decode.Setting{decode.Charset, decode.DateOrder, decode.EpochUnit, decode.IgnoreErrors}

// ReadInput reads the format's options for a table that is read. prefix is "key.", "value." or empty.
// Faults are left in the options, as are the options of other formats, to be refused as unknown.
func (f *Format) ReadInput(options *connector.Options, prefix string, place Place) Input {
	reading := decode.Settings{NewParser: f.NewParser}
	if place != InText {
		// As in Flink, a record need have no known field, and has a decimal point whatever its delimiter.
		reading.Sparse, reading.DecimalMark = true, '.'
	}
	o := f.readSettings(Options{options, prefix + f.Name + ".", place, reading})
	var in Input
	if f.Input != nil {
		in = f.Input(o)
	}
	in.Format, in.Reading = f, o.Settings
	if in.NewDecoder == nil {
		in.NewDecoder = func(columns []row.Column) (Decoder, error) { return TextDecoder(columns, o.Settings), nil }
	}
	return in
}

// ReadOutput is ReadInput for a table that is written. It accepts the settings for reading too, since a query may read the table later.
func (f *Format) ReadOutput(options *connector.Options, prefix string, place Place) Output {
	o := f.readSettings(Options{options, prefix + f.Name + ".", place, decode.Settings{WriteOnly: true}})
	out := f.Output(o)
	out.Format, out.Charset = f, o.Settings.Charset
	return out
}

func (f *Format) readSettings(o Options) Options {
	keys := map[*decode.Setting]string{}
	// The unit may also stand with no prefix, for all of a table's formats.
	ReadSetting(o.Options, decode.EpochUnit.Option, decode.EpochUnit, &o.Settings)
	for _, setting := range slices.Concat(commonSettings, f.Settings) {
		if o.Place != InText && !setting.InRecords {
			continue
		}
		keys[setting] = o.Prefix + setting.Option
		if setting.Unprefixed {
			keys[setting] = setting.Option
		}
		ReadSetting(o.Options, keys[setting], setting, &o.Settings)
	}
	if o.Place == InText {
		keys[decode.EpochUnit] = decode.EpochUnit.Option
	}
	o.Settings.Spell = AsOptions(keys)
	return o
}

// ReadSetting gives a setting the value of an option, if that is set.
func ReadSetting(options *connector.Options, key string, setting *decode.Setting, into *decode.Settings) {
	if value, ok := options.Lookup(key); ok {
		if err := into.Set(setting, value); err != nil {
			options.Fail(key, "%v", err)
		}
	}
}

// AsOptions returns a decode.Settings.Spell for a table that has the given option for each of its settings.
func AsOptions(keys map[*decode.Setting]string) func(*decode.Setting, string) string {
	return func(setting *decode.Setting, value string) string {
		if keys[setting] == "" {
			return ""
		}
		return fmt.Sprintf("'%s' = '%s'", keys[setting], value)
	}
}

// ReadPattern reads an option that is a regular expression for a whole name. It is nil if the option is not set.
func ReadPattern(options *connector.Options, key string) *regexp.Regexp {
	text, ok := options.Lookup(key)
	if !ok {
		return nil
	}
	pattern, err := regexp.Compile(text) // alone first, so that it cannot close the group below
	if err == nil {
		pattern, err = regexp.Compile("^(?:" + text + ")$")
	}
	if err != nil {
		options.Fail(key, "is not a regular expression: %v", err)
	}
	return pattern
}
