package debezium

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/row"
)

const day = 24 * time.Hour

// A timeForm says what a number counts: units since midnight for a TIME, and otherwise since 1970.
type timeForm struct {
	kind row.Kind
	unit time.Duration
}

var timeForms = map[string]timeForm{
	"io.debezium.time.Date":                   {row.KindDate, day},
	"io.debezium.time.Time":                   {row.KindTime, time.Millisecond},
	"io.debezium.time.MicroTime":              {row.KindTime, time.Microsecond},
	"io.debezium.time.NanoTime":               {row.KindTime, time.Nanosecond},
	"io.debezium.time.Timestamp":              {row.KindTimestamp, time.Millisecond},
	"io.debezium.time.MicroTimestamp":         {row.KindTimestamp, time.Microsecond},
	"io.debezium.time.NanoTimestamp":          {row.KindTimestamp, time.Nanosecond},
	"org.apache.kafka.connect.data.Date":      {row.KindDate, day},
	"org.apache.kafka.connect.data.Time":      {row.KindTime, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {row.KindTimestamp, time.Millisecond},
}

const timeLayout = "15:04:05.999999999"

func (f timeForm) spell(n int64) (string, error) {
	if f.kind == row.KindTime {
		if n < 0 || n >= int64(day/f.unit) {
			return "", fmt.Errorf("%d, in units of %s, is not a time of day", n, f.unit)
		}
		return sinceEpoch(n, f.unit).Format(timeLayout), nil
	}
	at := sinceEpoch(n, f.unit)
	if !isInCalendar(at) {
		return "", fmt.Errorf("%d, in units of %s since 1970, is outside the years 0 to 9999", n, f.unit)
	}
	if f.kind == row.KindDate {
		return at.Format(time.DateOnly), nil
	}
	return at.Format(time.DateOnly + " " + timeLayout), nil
}

func sinceEpoch(n int64, unit time.Duration) time.Time {
	if unit >= time.Second {
		const farOutside = 1 << 40 // keeps the product from overflowing
		return time.Unix(min(max(n, -farOutside), farOutside)*int64(unit/time.Second), 0).UTC()
	}
	perSecond := int64(time.Second / unit)
	return time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
}

func isInCalendar(at time.Time) bool { return at.Year() >= 0 && at.Year() <= 9999 }

func (c *converter) plainTime(value gjson.Result, t *row.Type, schema *connectSchema) (string, error) {
	if value.Type == gjson.String && t.Kind == row.KindTime {
		return timeInUTC(value.Str), nil
	}
	n, err := strconv.ParseInt(value.Raw, 10, 64)
	if err != nil {
		return "", nil
	}
	if schema != nil {
		if form, ok := timeForms[schema.name]; ok {
			return form.spell(n)
		}
	}
	switch {
	case t.Kind == row.KindDate && isInCalendar(sinceEpoch(n, day)):
		return timeForm{row.KindDate, day}.spell(n)
	case t.Kind == row.KindTime:
		return c.timeByType(n, t.Precision)
	case t.Kind.IsTimestamp() && schema == nil && !c.hasEpochUnit:
		return c.timestampByType(n, t.Precision)
	}
	return "", nil
}

// timeInUTC is empty unless text is a time of day with a zone.
func timeInUTC(text string) string {
	at, err := time.Parse(timeLayout+"Z07:00", text)
	if err != nil {
		return ""
	}
	return at.UTC().Format(timeLayout)
}

// unitFor returns the unit in which Debezium writes a column with so many digits after the second.
func unitFor(precision int) time.Duration {
	switch {
	case precision <= 3:
		return time.Millisecond
	case precision <= 6:
		return time.Microsecond
	}
	return time.Nanosecond
}

func (c *converter) timeByType(n int64, precision int) (string, error) {
	unit := unitFor(precision)
	switch {
	case c.connector == "mysql", c.connector == "mariadb": // whose every TIME is in microseconds
		unit = time.Microsecond
	case unit == time.Millisecond && n >= int64(day/unit):
		unit = time.Microsecond
	case precision == 0 && n > 0 && n%1e6 == 0: // TIME is often declared with no thought of the database's precision
		return "", fmt.Errorf("%d is %s in milliseconds, but %s in microseconds; declare the column TIME(3) for the first, or TIME(6) for the second%s",
			n, sinceEpoch(n, time.Millisecond).Format(timeLayout), sinceEpoch(n, time.Microsecond).Format(timeLayout), rereadAdvice)
	}
	return timeForm{row.KindTime, unit}.spell(n)
}

// timestampByType goes by the declared precision only where the number's size does not show its unit, because
// TIMESTAMP and TIMESTAMP(3) are declared for columns of any precision.
func (c *converter) timestampByType(n int64, precision int) (string, error) {
	declared := unitFor(precision)
	if declared == time.Millisecond && !isInCalendar(sinceEpoch(n, declared)) {
		declared = time.Microsecond
	}
	asDeclared := sinceEpoch(n, declared)
	if isDatabaseLimit(asDeclared) {
		return timeForm{row.KindTimestamp, declared}.spell(n)
	}
	var usual, rival time.Duration
	for _, unit := range []time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond} {
		at := sinceEpoch(n, unit)
		isNearEpoch := at.Sub(time.Unix(0, 0)).Abs() < 100*day
		switch {
		case unit == declared:
		case unit == time.Second: // Debezium writes no timestamp so, but an integer column may hold one
			if isUsual(at) {
				rival = unit
			}
		case isUsual(at):
			usual = unit
		case isDatabaseLimit(at), !isNearEpoch && at.Year() >= 1800 && at.Year() < 1974:
			rival = unit
		}
	}
	if rival != 0 {
		return "", fmt.Errorf("%d is %s in units of %s, but %s in units of %s; set '%sepoch-unit', or have the records include their schema%s", n,
			asDeclared.Format(time.DateOnly), declared, sinceEpoch(n, rival).Format(time.DateOnly), rival, c.prefix, rereadAdvice)
	}
	return timeForm{row.KindTimestamp, cmp.Or(usual, declared)}.spell(n)
}

// isUsual is true of a number in at most one unit.
func isUsual(at time.Time) bool { return at.Year() >= 1974 && at.Year() < 2200 }

// isDatabaseLimit reports whether a time is on one of the days that stand for "always" and "never".
func isDatabaseLimit(at time.Time) bool {
	year, month, date := at.Date()
	return (year == 9999 && month == time.December && date == 31) || ((year == 1 || year == 1000) && at.YearDay() == 1)
}
