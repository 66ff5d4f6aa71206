package connector

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/joinery/joinery/internal/problem"
)

// Options is a WITH clause, with its ${NAME}s expanded. The getters do not
// return errors: the first bad value is kept for Check, which the engine calls.
type Options struct {
	// ResolvePath turns a path into one that this statement may open. If nil, paths are used as written.
	ResolvePath func(path string) (string, error)

	values   map[string]string
	known    map[string]bool
	failure  *OptionError
	warnings []Warning
}

// NewOptions wraps the values of a WITH clause.
func NewOptions(values map[string]string) *Options {
	return &Options{values: values, known: map[string]bool{}}
}

// Fail records a fault in an option.
func (o *Options) Fail(key, format string, args ...any) { o.fail(InvalidOption, key, format, args...) }

// Unsupported records that an option asks for what Flink has and Joinery lacks.
func (o *Options) Unsupported(key, format string, args ...any) {
	o.fail(UnsupportedOption, key, format, args...)
}

func (o *Options) fail(kind OptionFault, key, format string, args ...any) {
	if o.failure == nil {
		o.failure = &OptionError{kind, key, fmt.Sprintf("option '%s' ", key) + fmt.Sprintf(format, args...)}
	}
}

// Lookup returns an option and whether it is set.
func (o *Options) Lookup(key string) (string, bool) {
	o.known[key] = true
	value, ok := o.values[key]
	return value, ok
}

// Given returns those of the keys that are set.
func (o *Options) Given(keys ...string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		_, set := o.Lookup(key)
		return !set
	})
}

// String returns an option, or fallback if it is not set.
func (o *Options) String(key, fallback string) string {
	if value, ok := o.Lookup(key); ok {
		return value
	}
	return fallback
}

// Required returns an option that must be set.
func (o *Options) Required(key string) string {
	value, _ := o.Lookup(key)
	if value == "" {
		o.Fail(key, "is required")
	}
	return value
}

// Choice returns the one of choices that an option names, in any letter case.
func (o *Options) Choice(key, fallback string, choices ...string) string {
	value, ok := o.Lookup(key)
	if !ok {
		return fallback
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, value) {
			return choice
		}
	}
	o.fail(UnknownChoice, key, "is '%s', but must be one of %s%s", value, strings.Join(choices, ", "), problem.Suggest(value, choices))
	return fallback
}

// Bool returns an option that is true or false.
func (o *Options) Bool(key string, fallback bool) bool {
	return o.Choice(key, strconv.FormatBool(fallback), "true", "false") == "true"
}

// Int returns an option that is a whole number from low to high.
func (o *Options) Int(key string, fallback, low, high int64) int64 {
	value, ok := o.Lookup(key)
	if !ok {
		return fallback
	}
	n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	if err != nil || n < low || n > high {
		o.Fail(key, "is '%s', but must be a whole number from %d to %d", value, low, high)
		return fallback
	}
	return n
}

// Duration returns an option written as in Flink: '5 s', '10min', '7 d', or bare milliseconds.
func (o *Options) Duration(key string, fallback time.Duration) time.Duration {
	value, ok := o.Lookup(key)
	if !ok {
		return fallback
	}
	d, ok := parseDuration(value)
	if !ok {
		o.Fail(key, "is '%s', but must be a duration such as '500 ms', '5 s', '10 min', '1 h' or '7 d'", value)
		return fallback
	}
	o.warnOfBareNumber(key, value, d)
	return d
}

func (o *Options) warnOfBareNumber(key, value string, d time.Duration) {
	value = strings.TrimSpace(value)
	if d > 0 && !strings.ContainsFunc(value, unicode.IsLetter) {
		o.Advise(key, "has no unit, so it is read as '%s ms'; write that, or another unit as in '%[1]s s'", value)
	}
}

// Schedule reads 'refresh-interval' and 'max-staleness'.
func (o *Options) Schedule() Schedule {
	const key = "refresh-interval"
	schedule := Schedule{MaxStaleness: o.Duration("max-staleness", 0)}
	switch value := o.String(key, "5 s"); strings.ToLower(value) {
	case "never":
		schedule.Never = true
	case "manual":
	default:
		schedule.Interval, _ = parseDuration(value)
		if schedule.Interval == 0 {
			o.Fail(key, "is '%s', but must be 'manual', 'never' or a duration above zero such as '5 s'", value)
		}
		o.warnOfBareNumber(key, value, schedule.Interval)
	}
	return schedule
}

// CheckStaleness warns of a schedule under which a healthy table would refuse posts between its scans.
func (o *Options) CheckStaleness(schedule Schedule) {
	if schedule.MaxStaleness > 0 && schedule.MaxStaleness <= schedule.Interval {
		o.Advise("max-staleness", "is %s, but refreshes are %s apart, so posts will be refused between them; make it longer than that",
			schedule.MaxStaleness, schedule.Interval)
	}
}

// Path reads a required option that names a file. The function that it returns gives the path to open; call it
// before each use, since a link may come to point where the statement has no right to go.
func (o *Options) Path(key string) func() (string, error) {
	written := strings.TrimPrefix(o.Required(key), "file://")
	if scheme, _, isURL := strings.Cut(written, "://"); isURL { // it would pass for the name of a folder
		o.Unsupported(key, "is on the file system '%s', which is not supported; use a local file", scheme)
	}
	return func() (string, error) {
		if o.ResolvePath == nil {
			return written, nil
		}
		return o.ResolvePath(written)
	}
}

// Keys lists the options that are set and start with prefix, without reading them.
func (o *Options) Keys(prefix string) []string {
	keys := slices.Sorted(maps.Keys(o.values))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// Ignore accepts Flink tuning options that cannot change a result, with a warning for each that is set.
func (o *Options) Ignore(keys ...string) {
	for _, key := range o.Given(keys...) {
		o.NoEffect(key, "in Joinery")
	}
}

// NoEffect warns that an option is ignored. The circumstances complete the sentence, as "without 'topic'" does.
func (o *Options) NoEffect(key, circumstances string) {
	o.Warn(Warning{Code: NoEffect, Key: key, Text: "option '" + key + "' has no effect " + circumstances})
}

// Advise warns that an option may not do what was meant.
func (o *Options) Advise(key, format string, args ...any) {
	o.Warn(Warning{Code: Advice, Key: key, Text: "option '" + key + "' " + fmt.Sprintf(format, args...)})
}

// Warn adds a warning to the statement's result, once.
func (o *Options) Warn(warning Warning) {
	if !slices.Contains(o.warnings, warning) {
		o.warnings = append(o.warnings, warning)
	}
}

// Check returns the warnings, and an *OptionError for an option that nothing read or else the first bad value.
// An unknown option comes first because a misspelling also makes a required one missing.
func (o *Options) Check() ([]Warning, error) {
	for _, key := range o.Keys("") {
		if o.known[key] {
			continue
		}
		hint := problem.Suggest(key, slices.Sorted(maps.Keys(o.known)))
		if hint == "" && o.abbreviatesMissing(key) {
			hint = problem.DidYouMean(o.failure.Key)
		}
		if hint != "" || o.failure == nil {
			return nil, &OptionError{UnknownOption, key, fmt.Sprintf("unknown option '%s'%s", key, hint)}
		}
	}
	if o.failure != nil {
		return nil, o.failure
	}
	return o.warnings, nil
}

// abbreviatesMissing reports whether key is to the option that is missing as 'user' is to 'username'.
func (o *Options) abbreviatesMissing(key string) bool {
	if o.failure == nil || key == "" {
		return false
	}
	_, set := o.values[o.failure.Key]
	return !set && strings.HasPrefix(o.failure.Key, key)
}

var durationUnits = map[string]time.Duration{
	"": time.Millisecond, "ns": time.Nanosecond, "nano": time.Nanosecond, "nanosecond": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "micro": time.Microsecond, "microsecond": time.Microsecond,
	"ms": time.Millisecond, "milli": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hour": time.Hour, "d": 24 * time.Hour, "day": 24 * time.Hour,
}

func parseDuration(text string) (time.Duration, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	unit, ok := durationUnits[text[len(digits):]]
	if !ok {
		unit, ok = durationUnits[strings.TrimSuffix(text[len(digits):], "s")]
	}
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 63)
	if !ok || err != nil || n > uint64(math.MaxInt64/unit) {
		return 0, false
	}
	return time.Duration(n) * unit, true
}
