package codec

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/joinery/joinery/row"
)

// ParseDate reads a date, or the date written at the start of a timestamp.
func ParseDate(text string) (row.Value, error) {
	s := timeScanner{text: trim(text)}
	days := s.date()
	s.timeAfterDate()
	if !s.complete() {
		return row.Null, fmt.Errorf("%s is not a valid DATE; write it like 2024-01-31", Quote(text))
	}
	return row.Int(days), nil
}

// ParseTime reads a time of day, dropping the digits past precision.
func ParseTime(text string, precision int) (row.Value, error) {
	s := timeScanner{text: trim(text)}
	seconds, nanos := s.clock()
	if !s.complete() {
		return row.Null, fmt.Errorf("%s is not a valid TIME; write it like 08:30:00", Quote(text))
	}
	return row.Int(seconds*nanosPerSecond + truncate(nanos, precision)), nil
}

// ParseTimestamp reads a timestamp in SQL form or RFC 3339, dropping the digits past precision.
// One with an offset is moved to UTC.
func ParseTimestamp(text string, precision int) (row.Value, error) {
	if precision >= 3 {
		if micros, ok := PlainTimestamp(text); ok {
			return row.Int(micros), nil
		}
	}
	return scanTimestamp(text, precision)
}

// PlainTimestamp reads the commonest spellings, 2024-01-31 08:30:00 with or without T, milliseconds and Z, eight bytes at a time.
func PlainTimestamp(text string) (micros int64, ok bool) {
	const whole, withMillis = len("2024-01-31 08:30:00"), len("2024-01-31 08:30:00.000")
	text = strings.TrimSuffix(text, "Z")
	if len(text) != whole && len(text) != withMillis || text[10] != ' ' && text[10] != 'T' {
		return 0, false
	}
	date, dateFits := digitPairs(text, "0000-00-", 0xFF0000FF00000000)
	clock, clockFits := digitPairs(text[11:], "00:00:00", 0x0000FF0000FF0000)
	tens, ones := text[8]-'0', text[9]-'0'
	days, ok := civilDay(date&0xFF*100+date>>16&0xFF, date>>40&0xFF, int64(tens)*10+int64(ones))
	hour, minute, second := clock&0xFF, clock>>24&0xFF, clock>>48&0xFF
	ok = ok && dateFits && clockFits && tens <= 9 && ones <= 9 && hour < 24 && minute < 60 && second < 60
	micros = (days*secondsPerDay + hour*3600 + minute*60 + second) * 1e6
	if len(text) == whole {
		return micros, ok
	}
	fraction, fits := digitPairs(text[15:], "0:00.000", 0x000000FF0000FF00)
	return micros + (fraction>>40&0xFF*10+int64(text[22]-'0'))*1000, ok && fits
}

// digitPairs reports whether eight bytes have a pattern's punctuation, which a mask marks, and digits elsewhere.
// Each byte of the result holds the two-digit number that starts there.
func digitPairs(text, pattern string, punctuation uint64) (pairs int64, fits bool) {
	digits := binary.LittleEndian.Uint64([]byte(text[:8])) ^ binary.LittleEndian.Uint64([]byte(pattern[:8]))
	return int64(digits*10 + digits>>8), (digits|(digits+lowBits*0x76))&highBits|digits&punctuation == 0
}

func scanTimestamp(text string, precision int) (row.Value, error) {
	s := timeScanner{text: trim(text)}
	days := s.date()
	seconds, nanos := s.timeAfterDate()
	seconds += days * secondsPerDay
	if !s.complete() || seconds < firstDay*secondsPerDay || seconds >= (lastDay+1)*secondsPerDay {
		return row.Null, fmt.Errorf("%s is not a valid TIMESTAMP; write it like 2024-01-31 08:30:00 or 2024-01-31T08:30:00Z",
			Quote(text))
	}
	nanos = truncate(nanos, precision)
	return row.Micros(seconds*1e6+nanos/1000, int(nanos%1000)), nil
}

// FromMillis makes a timestamp from milliseconds since the epoch, dropping the digits past precision.
func FromMillis(millis int64, precision int) (row.Value, error) {
	if millis < firstDay*secondsPerDay*1000 || millis >= (lastDay+1)*secondsPerDay*1000 {
		return row.Null, fmt.Errorf("%d is outside the years 0 to 9999; a number is read as milliseconds since 1970", millis)
	}
	if precision < 3 {
		unit := int64(powersOfTen[3-precision])
		millis -= (millis%unit + unit) % unit
	}
	return row.Int(millis * 1000), nil
}

func truncate(nanos int64, precision int) int64 {
	return nanos - int64(uint32(nanos)%uint32(powersOfTen[9-precision]))
}

// timeScanner reads the parts of a date or time. After a fault it goes on harmlessly, and complete is false.
type timeScanner struct {
	text string
	at   int
	bad  bool
}

func (s *timeScanner) complete() bool { return !s.bad && s.at == len(s.text) }

func (s *timeScanner) skip(c byte) bool {
	if s.at < len(s.text) && s.text[s.at] == c {
		s.at++
		return true
	}
	return false
}

func (s *timeScanner) require(ok bool) { s.bad = s.bad || !ok }

// number reads from fewest to most digits.
func (s *timeScanner) number(fewest, most int) (n int64) {
	i := s.at
	for end := min(i+most, len(s.text)); i < end && s.text[i]-'0' <= 9; i++ {
		n = n*10 + int64(s.text[i]-'0')
	}
	s.bad = s.bad || i-s.at < fewest
	s.at = i
	return n
}

var daysBeforeMonth = [...]int64{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

func (s *timeScanner) date() (days int64) {
	year := s.number(4, 4)
	s.require(s.skip('-'))
	month := s.number(1, 2)
	s.require(s.skip('-'))
	days, exists := civilDay(year, month, s.number(1, 2))
	s.require(exists)
	return days
}

// civilDay returns the days since the epoch.
func civilDay(year, month, day int64) (days int64, exists bool) {
	if month < 1 || month > 12 {
		return 0, false
	}
	start, end := daysBeforeMonth[month-1], daysBeforeMonth[month]
	if year%4 == 0 && (year%100 != 0 || year%400 == 0) && month >= 2 {
		start, end = start+min(month-2, 1), end+1
	}
	earlierLeapYears := (year+3)/4 - (year+99)/100 + (year+399)/400
	return firstDay + year*365 + earlierLeapYears + start + day - 1, day >= 1 && day <= end-start
}

func (s *timeScanner) clock() (seconds, nanos int64) {
	hour := s.number(1, 2)
	s.require(s.skip(':'))
	minute := s.number(1, 2)
	if s.skip(':') {
		seconds = s.number(1, 2)
		if s.skip('.') || s.skip(',') {
			start := s.at
			nanos = s.number(1, 9)
			nanos *= int64(powersOfTen[9-(s.at-start)])
			s.number(0, len(s.text))
		}
	}
	s.require(hour < 24 && minute < 60 && seconds < 60)
	return hour*3600 + minute*60 + seconds, nanos
}

// timeAfterDate reads the time and zone, if any, as seconds from that date's midnight in UTC.
func (s *timeScanner) timeAfterDate() (seconds, nanos int64) {
	if !s.skip(' ') && !s.skip('T') && !s.skip('t') {
		return 0, 0
	}
	seconds, nanos = s.clock()
	if s.at == len(s.text) || s.skip('Z') || s.skip('z') {
		return seconds, nanos
	}
	return seconds - s.offset(), nanos
}

func (s *timeScanner) offset() (seconds int64) {
	s.skip(' ')
	if rest := s.text[s.at:]; strings.HasPrefix(rest, "UTC") || strings.HasPrefix(rest, "GMT") {
		s.at += len("UTC")
		if s.at == len(s.text) {
			return 0
		}
	}
	west := s.skip('-')
	s.require(west || s.skip('+'))
	hours, minutes := s.number(2, 2), int64(0)
	if s.skip(':') || s.at < len(s.text) {
		minutes = s.number(2, 2)
	}
	s.require(hours < 24 && minutes < 60)
	if west {
		return -hours*3600 - minutes*60
	}
	return hours*3600 + minutes*60
}

// InZone returns the first and the last instant at which a zone's clocks show a time, which differ only where they go back.
// A time that they skip is read by the earlier offset.
func InZone(wall time.Time, zone *time.Location) (first, last time.Time, skipped bool) {
	offsetAt := func(at time.Time) time.Duration {
		_, seconds := at.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(wall.AddDate(0, 0, -1)), offsetAt(wall.AddDate(0, 0, 1))
	first, last = wall.Add(-before), wall.Add(-after)
	fitsBefore, fitsAfter := offsetAt(first) == before, offsetAt(last) == after
	switch {
	case !fitsAfter:
		return first, first, !fitsBefore
	case !fitsBefore:
		return last, last, false
	}
	return first, last, false
}
