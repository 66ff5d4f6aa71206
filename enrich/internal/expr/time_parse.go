package expr

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// timeReader gathers the fields of a time from text.
type timeReader struct {
	rest  string
	style dialect

	year, month, day, yearDay   int
	hour, minute, second, nanos int
	twelveHour, afternoon       bool
	offset                      time.Duration
}

// parse returns the time as written, as if in UTC, and the offset written with it.
func (f timeFormat) parse(text string, style dialect) (wall time.Time, offset time.Duration, ok bool) {
	r := timeReader{rest: text, style: style, year: 1970, month: 1, day: 1}
	if !r.fields(f) || style == modern && !r.normalize() {
		return wall, 0, false
	}
	if r.twelveHour && r.afternoon {
		r.hour += 12
	}
	wall = time.Date(r.year, time.Month(r.month), r.day+max(r.yearDay-1, 0), r.hour, r.minute, r.second, r.nanos, time.UTC)
	return wall, r.offset, inCalendar(wall)
}

// normalize checks the ranges, and takes a day past the end of its month for the last.
func (r *timeReader) normalize() bool {
	ok := r.rest == "" && r.month >= 1 && r.month <= 12 && r.day >= 1 && r.day <= 31 && r.yearDay <= 366 &&
		(r.hour < 24 || r.hour == 24 && r.minute+r.second == 0) && r.minute < 60 && r.second < 60
	r.day = min(r.day, daysIn(r.year, time.Month(r.month)))
	return ok
}

func (r *timeReader) fields(format timeFormat) bool {
	var beforeOptional timeReader
	inOptional := false
	for i := 0; i < len(format); i++ {
		field := format[i]
		if field.letter == '[' || field.letter == ']' {
			beforeOptional, inOptional = *r, field.letter == '['
			continue
		}
		if r.field(field, i+1 < len(format) && format[i+1].isNumber) {
			continue
		}
		end := slices.IndexFunc(format[i:], func(f timeField) bool { return f.letter == ']' })
		if !inOptional || end < 0 {
			return false
		}
		*r, i, inOptional = beforeOptional, i+end, false
	}
	return true
}

func (r *timeReader) field(f timeField, numberFollows bool) (ok bool) {
	switch {
	case f.isNumber:
		return r.number(f, numberFollows)
	case f.letter == 'M' || f.letter == 'L':
		for r.month = 1; r.month <= 12; r.month++ {
			if r.name(time.Month(r.month).String()) {
				return true
			}
		}
	case f.letter == 'E' || f.letter == 'e':
		for day := range time.Weekday(7) {
			if r.name(day.String()) {
				return true
			}
		}
	case f.letter == 'a':
		r.afternoon = r.word("PM")
		return r.afternoon || r.word("AM")
	case f.letter == 'G':
		return r.word("AD")
	case f.isZone():
		return r.zone()
	case f.letter == 0:
		r.rest, ok = strings.CutPrefix(r.rest, f.literal)
	}
	return ok
}

func (r *timeReader) word(word string) bool {
	if len(r.rest) < len(word) || !strings.EqualFold(r.rest[:len(word)], word) {
		return false
	}
	r.rest = r.rest[len(word):]
	return true
}

func (r *timeReader) name(full string) bool { return r.word(full) || r.word(full[:3]) }

func (r *timeReader) figures(most int) (n, count int) {
	for count < min(most, len(r.rest)) && r.rest[count]-'0' < 10 {
		count++
	}
	if count > 0 {
		n, _ = strconv.Atoi(r.rest[:count])
	}
	r.rest = r.rest[count:]
	return n, count
}

func (r *timeReader) number(f timeField, numberFollows bool) bool {
	most := 9
	if numberFollows || r.style == modern && (f.width > 1 || f.letter == 'S') {
		most = min(f.width, most)
	}
	if r.style == legacy {
		r.rest = strings.TrimLeft(r.rest, " \t")
	}
	n, count := r.figures(most)
	switch f.letter {
	case 'y', 'u', 'Y':
		r.year = n
		if f.width == 2 && count == 2 {
			r.year = r.century(n) + n
		}
	case 'M', 'L':
		r.month = n
	case 'd':
		r.day = n
	case 'D':
		r.yearDay = n
	case 'H':
		r.hour = n
	case 'k':
		r.hour = n % 24
	case 'h', 'K':
		r.hour, r.twelveHour = n, true
		if n == 12 {
			r.hour = 0
		}
	case 'm':
		r.minute = n
	case 's':
		r.second = n
	case 'n':
		r.nanos = n
	case 'S':
		r.nanos = n * 1e6
		if r.style == modern {
			r.nanos = n * int(nanosPerDigit[count])
		}
	case 'w', 'W', 'F', 'A', 'N':
		return false // these are only written
	}
	return count > 0 && (r.style == legacy || count >= f.width)
}

// legacyPivot is the first two-digit year of the 1900s. Java slides it with the clock; a view's answers must not move.
const legacyPivot = 50

func (r *timeReader) century(year int) int {
	if r.style == legacy && year >= legacyPivot {
		return 1900
	}
	return 2000
}

// americanZones gives the hours west of UTC of the abbreviations that Java reads in English.
var americanZones = map[string]int{"EDT": 4, "EST": 5, "CDT": 5, "CST": 6, "MDT": 6, "MST": 7, "PDT": 7, "PST": 8}

func (r *timeReader) zone() bool {
	if hours, known := americanZones[r.rest[:min(3, len(r.rest))]]; known {
		r.rest, r.offset = r.rest[3:], -time.Duration(hours)*time.Hour
		return true
	}
	named := r.word("UTC") || r.word("GMT") || r.word("Z")
	west := r.word("-")
	if !west && !r.word("+") {
		return named
	}
	hours, count := r.figures(2)
	r.word(":")
	minutes, _ := r.figures(2)
	r.offset = time.Duration(hours*60+minutes) * time.Minute
	if west {
		r.offset = -r.offset
	}
	return count > 0 && hours < 24 && minutes < 60
}
