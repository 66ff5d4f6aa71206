package expr

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/problem"
)

// dialect tells apart the two readings of a format. Flink uses one or the other, depending on the function.
type dialect bool

const (
	modern dialect = false // DateTimeFormatter: exact widths, fields within their ranges
	legacy dialect = true  // SimpleDateFormat: any width, fields roll over, trailing text is ignored
)

const formatLetters = "GyuYQqMLwWDdFEecaHkKhmsSAnNXxZz"

// timeFormat is a compiled Java date pattern.
type timeFormat []timeField

// timeField is a run of one pattern letter, or else literal text.
type timeField struct {
	letter   byte
	width    int
	literal  string
	isNumber bool
}

var quotedFormatText = regexp.MustCompile(`^'(?:[^']|'')*'`)

func compileTimeFormat(pattern string) (*timeFormat, error) {
	var format timeFormat
	for rest := pattern; rest != ""; {
		field, size := timeField{literal: rest[:1]}, 1
		switch first := rest[0]; {
		case strings.HasPrefix(rest, "''"):
			size = 2
		case first == '\'':
			size = len(quotedFormatText.FindString(rest))
			if size == 0 {
				return nil, badSQL("the time format %s has an unclosed quote", showText(pattern))
			}
			field.literal = strings.ReplaceAll(rest[1:size-1], "''", "'")
		case strings.IndexByte(formatLetters, first) >= 0:
			size = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			field = timeField{letter: first, width: size, isNumber: isNumberField(first, size)}
		case first == '[' || first == ']':
			field = timeField{letter: first}
		case (first|caseBit)-'a' < 26:
			return nil, problem.New(problem.Unsupported, "the letter %c in the time format %s is not supported; put plain text in quotes",
				first, showText(pattern))
		}
		format, rest = append(format, field), rest[size:]
	}
	return &format, nil
}

func isNumberField(letter byte, width int) bool {
	return strings.IndexByte("yuYwWDdFHkKhmsSAnN", letter) >= 0 || width <= 2 && strings.IndexByte("MLQqec", letter) >= 0
}

func (f timeFormat) append(out []byte, at time.Time, style dialect) []byte {
	for _, field := range f {
		switch {
		case field.isNumber:
			out = field.appendNumber(out, at, style)
		case len(field.literal) == 1:
			out = append(out, field.literal[0])
		default:
			out = field.appendText(out, at, style)
		}
	}
	return out
}

func appendPadded(out []byte, n, width int) []byte {
	switch {
	case width == 2 && uint(n) < 100:
		return append(out, byte('0'+n/10), byte('0'+n%10))
	case width == 4 && uint(n) < 10_000:
		return appendPadded(appendPadded(out, n/100, 2), n%100, 2)
	}
	for rest := n; width > 1; width-- {
		rest /= 10
		if rest == 0 {
			out = append(out, '0')
		}
	}
	return strconv.AppendInt(out, int64(n), 10)
}

func (f timeField) appendNumber(out []byte, at time.Time, style dialect) []byte {
	n := f.number(at, style)
	switch {
	case f.letter == 'S' && style == modern:
		places := min(f.width, 9)
		return appendPadded(out, at.Nanosecond()/int(nanosPerDigit[places]), places)
	case f.width == 2 && (f.letter == 'y' || f.letter == 'u' || f.letter == 'Y'):
		n %= 100
	}
	return appendPadded(out, n, f.width)
}

func (f timeField) number(at time.Time, style dialect) int {
	// American weeks run from Sunday, and belong to the year of their Saturday.
	saturday := func() time.Time { return at.AddDate(0, 0, int(time.Saturday-at.Weekday())) }
	switch f.letter {
	case 'Y':
		return saturday().Year()
	case 'w':
		return (saturday().YearDay() + 6) / 7
	case 'W':
		return (at.Day() + int(time.Saturday-at.Weekday()) + 6) / 7
	case 'F':
		if style == modern { // as Java 17 has it
			return (at.Day()-1)%7 + 1
		}
		return (at.Day() + 6) / 7
	case 'A':
		return int(floorMod(at.UnixMilli(), millisPerDay))
	case 'N':
		return int(floorMod(at.Unix(), secondsPerDay))*1e9 + at.Nanosecond()
	case 'Q', 'q':
		return quarter(at)
	case 'M', 'L':
		return int(at.Month())
	case 'D':
		return at.YearDay()
	case 'd':
		return at.Day()
	case 'e', 'c':
		return int(at.Weekday()) + 1
	case 'H':
		return at.Hour()
	case 'k':
		return (at.Hour()+23)%24 + 1
	case 'K':
		return at.Hour() % 12
	case 'h':
		return (at.Hour()+11)%12 + 1
	case 'm':
		return at.Minute()
	case 's':
		return at.Second()
	case 'S':
		return at.Nanosecond() / 1e6
	case 'n':
		return at.Nanosecond()
	}
	if f.letter == 'u' && style == legacy {
		return isoWeekday(at)
	}
	return at.Year()
}

func (f timeField) appendText(out []byte, at time.Time, style dialect) []byte {
	var name string
	switch f.letter {
	case 'M', 'L':
		name = at.Month().String()
	case 'E', 'e', 'c':
		name = at.Weekday().String()
	case 'a':
		return at.AppendFormat(out, "PM")
	case 'G':
		if style == modern && f.width > 3 {
			return append(out, [...]string{"Anno Domini", "A"}[min(f.width, 5)-4]...)
		}
		return append(out, "AD"...)
	case 'Q', 'q':
		if f.width == 4 {
			return append(out, [...]string{"1st", "2nd", "3rd", "4th"}[quarter(at)-1]+" quarter"...)
		} else if f.width > 4 {
			return append(out, byte('0'+quarter(at)))
		}
		return append(out, 'Q', byte('0'+quarter(at)))
	case 'z', 'X', 'x', 'Z':
		return at.AppendFormat(out, f.zoneLayout())
	default:
		return append(out, f.literal...)
	}
	if f.width < 4 {
		name = name[:3]
	} else if f.width == 5 && style == modern {
		name = name[:1]
	}
	return append(out, name...)
}

func (f timeField) isZone() bool { return f.letter != 0 && strings.IndexByte("XxZz", f.letter) >= 0 }

func (f timeField) zoneLayout() string {
	digits := [...]string{"07", "0700", "07:00"}[min(f.width, 3)-1]
	switch f.letter {
	case 'z':
		return "MST"
	case 'X':
		return "Z" + digits
	case 'x':
		return "-" + digits
	default:
		return "-0700"
	}
}
