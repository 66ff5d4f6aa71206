package decode

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// maxDateBytes is longer than any spelling of a date and time.
const maxDateBytes = 80

var (
	// writtenDate is an optional weekday, three parts in any order, and whatever follows them.
	writtenDate = regexp.MustCompile(`^(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?` +
		`(\d{1,4}|[A-Za-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,2}|[A-Za-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})(?:[T, ]+(.+))?$`)
	compactDate = regexp.MustCompile(`^((?:19|20)\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)(\D.*)?)?$`)
	mysqlDate   = regexp.MustCompile(`^(\d{4}-(?:0\d|1[0-2])-(?:[0-2]\d|3[01]))(?:[ T]\d\d:\d\d:\d\d(?:\.\d+)?Z?)?$`)
	twelveHours = regexp.MustCompile(`^(0?[1-9]|1[0-2])(:[\d:.]+)?[ \x{A0}\x{202F}]?([AaPp])\.?[Mm]\.?(.*)$`)
)

// dateParts is a date as written. If unordered, its day and month may be the other way round.
type dateParts struct {
	year, month, day int
	clock            string
	unordered        bool
}

func splitDate(text string) (d dateParts, ok bool) {
	if len(text) > maxDateBytes {
		return d, false
	}
	if m := compactDate.FindStringSubmatch(text); m != nil {
		d = dateParts{year: number(m[1]), month: number(m[2]), day: number(m[3])}
		if m[4] != "" {
			d.clock = m[4] + ":" + m[5] + ":" + m[6] + m[7]
		}
		return d, true
	}
	m := writtenDate.FindStringSubmatch(text)
	if m == nil {
		return d, false
	}
	day, month, year := m[1], m[2], m[3]
	switch {
	case len(day) == 4 && allDigits(day):
		day, year = year, day
	case !allDigits(day):
		day, month = month, day
	default:
		d.unordered = allDigits(month)
	}
	d.year, d.month, d.day = number(year), monthNumber(month), number(day)
	d.clock = twentyFourHours(m[4])
	return d, len(year) == 4
}

// number returns the value of a few digits, and 0 for anything else.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func monthNumber(text string) int {
	for month := time.January; month <= time.December && !allDigits(text); month++ {
		if name := month.String(); len(text) <= len(name) && strings.EqualFold(name[:len(text)], text) {
			return int(month)
		}
	}
	return number(text)
}

// twentyFourHours rewrites a time that has AM or PM, and returns any other text as it is.
func twentyFourHours(text string) string {
	if len(text) > maxDateBytes || !strings.ContainsAny(text, "mM") {
		return text
	}
	m := twelveHours.FindStringSubmatch(text)
	if m == nil {
		return text
	}
	hour := number(m[1]) % 12
	if strings.EqualFold(m[3], "p") {
		hour += 12
	}
	return strconv.Itoa(hour) + cmp.Or(m[2], ":00") + m[4]
}

func (d dateParts) String() string {
	return strings.TrimSpace(fmt.Sprintf("%04d-%02d-%02d %s", d.year, d.month, d.day, d.clock))
}

// compactMinute reads a time such as 202401310830, whose digits are as many as those of milliseconds in the 1970s.
func compactMinute(text string) (time.Time, bool) {
	const layout = "200601021504"
	text = strings.TrimSpace(text)
	if len(text) != len(layout) || !allDigits(text) {
		return time.Time{}, false
	}
	at, err := time.Parse(layout, text)
	return at, err == nil && at.Year() >= 1900 && at.Year() < 2200
}

func isZeroDate(text string) bool {
	m := mysqlDate.FindStringSubmatch(text)
	if m == nil {
		return false
	}
	_, err := codec.ParseDate(m[1])
	return err != nil
}

// dateCell reads a DATE or a timestamp.
func (r *Reader) dateCell(f *field, text string) (row.Value, bool) {
	if len(text) <= len("1.73569E+12") && strings.Contains(text, "E+") {
		r.Fail("%s is a number that a spreadsheet has rounded; export the column with all its digits", codec.Quote(text))
		return row.Null, false
	}
	if at, ok := compactMinute(text); ok && r.Settings.EpochUnit == codec.AnyUnit {
		r.Fail("%s may mean %s or milliseconds since 1970; write the first in that way, or give the epoch-unit for the second, as in %s",
			codec.Quote(text), at.Format("2006-01-02 15:04"), r.Spell(EpochUnit, "ms"))
		r.Fault.ambiguous = true
		return row.Null, false
	}
	v, err := r.Settings.Parse(f.typ, text)
	if err != nil && r.Settings.NullZeroDates && isZeroDate(text) {
		return row.Null, true
	}
	compact := (len(text) == len("20240131") || len(text) == len("20240131083000")) && allDigits(text)
	if err == nil && !compact {
		return v, true
	}
	if d, ok := splitDate(text); ok {
		if d.unordered && d.day != d.month {
			swapped := d
			swapped.day, swapped.month = d.month, d.day
			switch r.dateOrder(d) {
			case 0:
				return r.failAmbiguous(text, d.String(), swapped.String(), DateOrder, "dmy", "mdy")
			case MonthFirst:
				d = swapped
			}
		}
		if v, err := codec.Parse(f.typ, d.String()); err == nil {
			return v, true
		}
	}
	if err == nil {
		return v, true
	}
	withPoint, point := plainNumber(text, '.')
	withComma, comma := plainNumber(text, ',')
	if point != comma || point && withPoint == withComma {
		return r.parseCell(f, cmp.Or(withPoint, withComma))
	}
	r.Fail("%v", err)
	return row.Null, false
}

// dateOrder returns the order of an unordered date, or 0 if nothing shows it.
func (r *Reader) dateOrder(d dateParts) Order {
	if r.Settings.DateOrder != 0 {
		return r.Settings.DateOrder
	}
	switch c := r.conventions(); {
	case d.day > 12:
		return DayFirst
	case d.month > 12:
		return MonthFirst
	case c.dayFirst == c.monthFirst:
		return 0
	case c.dayFirst:
		return DayFirst
	default:
		return MonthFirst
	}
}
