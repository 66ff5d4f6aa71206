package codec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/row"
)

// EpochUnit is what a number counts when it stands for a time.
type EpochUnit uint8

// The units. Under AnyUnit, a number is in the one that puts it between 1974 and 2200.
const (
	AnyUnit EpochUnit = iota
	Seconds
	Milliseconds
	Microseconds
	Nanoseconds
	Days
)

var unitNames = [...][]string{
	AnyUnit: {"auto"}, Seconds: {"seconds", "s"}, Milliseconds: {"milliseconds", "ms"},
	Microseconds: {"microseconds", "us", "µs", "μs"}, Nanoseconds: {"nanoseconds", "ns"}, Days: {"days", "d"},
}

func (u EpochUnit) String() string { return unitNames[u][0] }

// ParseEpochUnit reads a unit's name or symbol.
func ParseEpochUnit(text string) (EpochUnit, bool) {
	for unit, names := range unitNames {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, text) }) {
			return EpochUnit(unit), true
		}
	}
	return AnyUnit, false
}

// The start of 1974 and of 2200. They are less than a thousandfold apart, so no number lies between them in two units.
const firstPlausibleSecond, lastPlausibleSecond = 126_230_400, 7_258_118_400

// ErrUnknownUnit is in the chain of the error for a number that can be read as a time only if its unit is given.
var ErrUnknownUnit = errors.New("its unit is unknown")

// PlausibleMicros converts a whole number of seconds or milliseconds that AnyUnit reads. It is a shortcut past ParseIn.
func PlausibleMicros(n int64, precision int) (micros int64, ok bool) {
	switch {
	case n >= firstPlausibleSecond*1000 && n <= lastPlausibleSecond*1000:
		if precision < 3 {
			n -= n % int64(powersOfTen[3-precision])
		}
		return n * 1000, true
	case n >= firstPlausibleSecond && n <= lastPlausibleSecond:
		return n * 1e6, true
	}
	return 0, false
}

// asTime reads a number of units since 1970 as a DATE or timestamp, or since midnight as a TIME.
// It drops the digits past the type's precision.
func (n *numeral) asTime(t *row.Type, text string, unit EpochUnit) (row.Value, error) {
	if unit == AnyUnit && t.Kind == row.KindTime {
		return row.Null, fmt.Errorf("%s is not a TIME such as 08:30:00, and %w", Quote(text), ErrUnknownUnit)
	}
	given := unit != AnyUnit
	if !given {
		unit = n.plausibleUnit()
		if unit == AnyUnit {
			return row.Null, fmt.Errorf("%s is not between 1974 and 2200 as seconds, milliseconds, microseconds or nanoseconds since 1970, so %w",
				Quote(text), ErrUnknownUnit)
		}
	}
	seconds, nanos, fits := n.secondsIn(unit)
	switch {
	case t.Kind == row.KindTime && (!fits || seconds < 0 || seconds >= secondsPerDay):
		return row.Null, fmt.Errorf("%s is not within a day, as %s since midnight", Quote(text), unit)
	case t.Kind == row.KindTime:
		return row.Int(seconds*nanosPerSecond + truncate(nanos, t.Precision)), nil
	case !fits || seconds < firstDay*secondsPerDay || seconds >= (lastDay+1)*secondsPerDay:
		return row.Null, fmt.Errorf("%s is outside the years 0 to 9999, as %s since 1970", Quote(text), unit)
	case t.Kind != row.KindDate:
		nanos = truncate(nanos, t.Precision)
		return row.Micros(seconds*1e6+nanos/1000, int(nanos%1000)), nil
	case given && unit != Days && n.wholeDigits() <= int64(len("20240131")) && (seconds%secondsPerDay != 0 || nanos != 0):
		// The unit may have been given for the table's timestamps.
		return row.Null, fmt.Errorf("%s looks like a count of days or a date's digits, and not like %s since 1970", Quote(text), unit)
	}
	return row.Int((seconds-firstDay*secondsPerDay)/secondsPerDay + firstDay), nil
}

// plausibleUnit returns AnyUnit if there is none.
func (n *numeral) plausibleUnit() EpochUnit {
	// The plausible seconds have 9 or 10 digits, and each finer unit adds 3.
	digits := n.wholeDigits()
	if digits < 9 || digits > 19 {
		return AnyUnit
	}
	unit := Seconds + EpochUnit((digits-9)/3)
	if seconds, _, _ := n.secondsIn(unit); seconds < firstPlausibleSecond || seconds > lastPlausibleSecond {
		return AnyUnit
	}
	return unit
}

// wholeDigits counts the digits before the point, without leading zeros.
func (n *numeral) wholeDigits() int64 {
	start, found := n.firstNonZero(0)
	if !found {
		return 0
	}
	return int64(len(n.whole)) + n.exponent - start
}

// secondsIn converts a number of units exactly, down to the nanosecond. The nanoseconds are never negative.
func (n *numeral) secondsIn(unit EpochUnit) (seconds, nanos int64, fits bool) {
	const mostDigits = 12 // of the seconds in ten thousand years
	var finer int64
	if unit != Days {
		finer = 3 * int64(unit-Seconds)
	}
	digits, point := n.wholeDigits()-finer, int64(len(n.whole))+n.exponent-finer
	if digits > mostDigits {
		return 0, 0, false
	}
	for i := point - digits; i < point; i++ {
		seconds = seconds*10 + int64(n.digit(i))
	}
	for i := range int64(9) {
		nanos = nanos*10 + int64(n.digit(point+i))
	}
	if unit == Days {
		seconds, nanos = seconds*secondsPerDay+nanos*secondsPerDay/nanosPerSecond, nanos*secondsPerDay%nanosPerSecond
	}
	switch {
	case n.negative && nanos > 0:
		return -seconds - 1, nanosPerSecond - nanos, true
	case n.negative:
		return -seconds, 0, true
	}
	return seconds, nanos, true
}

// ParseIn is Parse for input whose numbers, where they stand for a time, are in the given unit.
func ParseIn(t *row.Type, text string, unit EpochUnit) (row.Value, error) {
	if t.Kind != row.KindDate && t.Kind != row.KindTime && !t.Kind.IsTimestamp() {
		return Parse(t, text)
	}
	var n numeral
	switch text = trim(text); {
	case (len(text) < 5 || text[4] != '-') && n.scan(text):
		return n.asTime(t, text, unit)
	case t.Kind == row.KindDate:
		return ParseDate(text)
	case t.Kind == row.KindTime:
		return ParseTime(text, t.Precision)
	default:
		return ParseTimestamp(text, t.Precision)
	}
}
