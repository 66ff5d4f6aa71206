package expr

import (
	"slices"
	"time"

	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

const (
	secondsPerDay = 86_400
	millisPerDay  = 1000 * secondsPerDay
	maxYear       = 9999
	// maxSpanMillis is longer than the calendar, and short enough not to overflow when added to a time.
	maxSpanMillis = (maxYear + 1) * 366 * millisPerDay
)

// timeUnit is a length in months or in milliseconds, as its kind says.
type timeUnit struct {
	kind   row.Kind
	length int64
}

var timeUnits = map[string]timeUnit{
	"MILLENNIUM":  {row.KindIntervalMonths, 12_000},
	"CENTURY":     {row.KindIntervalMonths, 1200},
	"DECADE":      {row.KindIntervalMonths, 120},
	"YEAR":        {row.KindIntervalMonths, 12},
	"QUARTER":     {row.KindIntervalMonths, 3},
	"MONTH":       {row.KindIntervalMonths, 1},
	"WEEK":        {row.KindIntervalMillis, 7 * millisPerDay},
	"DAY":         {row.KindIntervalMillis, millisPerDay},
	"HOUR":        {row.KindIntervalMillis, 3_600_000},
	"MINUTE":      {row.KindIntervalMillis, 60_000},
	"SECOND":      {row.KindIntervalMillis, 1000},
	"MILLISECOND": {row.KindIntervalMillis, 1},
}

func floorMod(a, b int64) int64 { return (a%b + b) % b }

func floorDiv(a, b int64) int64 { return (a - floorMod(a, b)) / b }

// toInstant reads a date as its midnight, and a time as one on 1970-01-01.
func toInstant(kind row.Kind, v row.Value) time.Time {
	switch kind {
	case row.KindDate:
		return time.Unix(v.Int()*secondsPerDay, 0).UTC()
	case row.KindTime:
		return time.Unix(0, v.Int()).UTC()
	default:
		return v.Time()
	}
}

// nanosPerDigit is the step of a time with each precision.
var nanosPerDigit = [...]int64{1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1}

// fromInstant keeps the part of an instant that type t holds.
func fromInstant(t *row.Type, at time.Time) row.Value {
	seconds, nanos := at.Unix(), int64(at.Nanosecond())
	nanos -= nanos % nanosPerDigit[t.Precision]
	switch t.Kind {
	case row.KindDate:
		return row.Int(floorDiv(seconds, secondsPerDay))
	case row.KindTime:
		return row.Int(floorMod(seconds, secondsPerDay)*1e9 + nanos)
	default:
		return row.Micros(seconds*1e6+nanos/1000, int(nanos%1000))
	}
}

func inCalendar(at time.Time) bool { return at.Year() >= 0 && at.Year() <= maxYear }

func daysIn(year int, month time.Month) int {
	return time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

// addMonths stops at the end of a month that is too short for the day.
func addMonths(at time.Time, months int) time.Time {
	year, month, day := at.Date()
	return at.AddDate(0, months, min(day, daysIn(year, month+time.Month(months)))-day)
}

func intervalArithmetic(k *call) (*Expr, error) {
	if (k.name == "+" || k.name == "*") && isInterval(k.kind(0)) != (k.name == "*") && k.kind(0) != k.kind(1) {
		slices.Reverse(k.args)
	}
	left, right, additive := k.kind(0), k.kind(1), k.name == "+" || k.name == "-"
	switch {
	case left == row.KindNull || right == row.KindNull:
		return Constant(row.Null, k.args[0].typ), nil
	case additive && left == right:
		return integerArithmetic(k, k.args[0].typ), nil
	case additive && (hasDate(left) || left == row.KindTime && right == row.KindIntervalMillis):
		return shift(k), nil
	case !additive && right.IsInteger():
		return integerArithmetic(k, k.args[0].typ), nil
	case !additive && right.IsNumeric():
		return scaleInterval(k)
	default:
		return nil, k.mismatch()
	}
}

func scaleInterval(k *call) (*Expr, error) {
	length, err := Cast(k.args[0], row.BigIntType)
	if err == nil {
		length, err = Apply(k.name, length, k.args[1])
	}
	if err != nil {
		return nil, err
	}
	return Cast(widen(length, row.BigIntType), k.args[0].typ)
}

// shift moves a date or time by an interval. A date moves by whole days, and a time wraps at midnight.
func shift(k *call) *Expr {
	op, from, by := k.name, k.typeOf(0), k.typeOf(1)
	t := *from
	if step, known := k.args[1].AsConstant(); known && step.Int()%1000 != 0 && by.Kind == row.KindIntervalMillis && t.Kind != row.KindDate {
		t.Precision = max(t.Precision, 3)
	}
	return k.binary(t, fallible, func(c *Context, v, interval row.Value) row.Value {
		n := interval
		if op == "-" {
			n = decimal.Neg(n)
		}
		if at, ok := move(t.Kind, v, by.Kind, n); ok {
			return fromInstant(&t, at)
		}
		return c.fail("%s %s %s is outside the years 0 to %d", show(from, v), op, show(by, interval), maxYear)
	})
}

func move(kind row.Kind, v row.Value, unit row.Kind, by row.Value) (time.Time, bool) {
	at, n := toInstant(kind, v), by.Int()
	switch {
	case !by.IsNumber() || n > maxSpanMillis || n < -maxSpanMillis:
		return at, false
	case unit == row.KindIntervalMonths:
		at = addMonths(at, int(max(min(n, 24*maxYear), -24*maxYear)))
	case kind == row.KindDate:
		at = at.AddDate(0, 0, int(n/millisPerDay))
	default:
		at = time.Unix(at.Unix()+n/1000, int64(at.Nanosecond())+n%1000*1e6).UTC()
	}
	return at, inCalendar(at)
}
