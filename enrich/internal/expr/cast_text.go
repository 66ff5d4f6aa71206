package expr

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// toString converts to text or bytes, cut to the type's length and, if that is fixed, padded to it.
func toString(from, to *row.Type) unaryBody {
	text, fixed := to.Kind.IsText(), to.Kind == row.KindChar || to.Kind == row.KindBinary
	unchanged := from.Kind.IsText() || !text
	if unchanged && !fixed && to.Precision == 0 {
		return nil
	}
	return func(c *Context, v row.Value) row.Value {
		if !unchanged {
			v = c.asText(from, v)
		}
		if !fixed && to.Precision == 0 {
			return v
		}
		s, filler := v.Text(), byte(0)
		length := len(s)
		if text {
			s, length, filler = s[:runeOffset(s, int64(to.Precision))], utf8.RuneCountInString(s), ' '
		} else {
			s = s[:min(length, to.Precision)]
		}
		if !fixed || length >= to.Precision {
			return row.String(s)
		}
		out := append(c.Arena.Buffer(), s...)
		for range min(to.Precision, MaxResultBytes) - length {
			out = append(out, filler)
		}
		return c.Arena.Keep(out)
	}
}

// runeOffset returns where character n of s starts, counting from 0, or len(s) if there is none.
func runeOffset(s string, n int64) int {
	if n >= int64(len(s)) {
		return len(s)
	}
	for offset := range s {
		if n <= 0 {
			return offset
		}
		n--
	}
	return len(s)
}

// textForms tell in an error how a value is written.
var textForms = map[row.Kind]string{
	row.KindDate:         "; write it like '2024-01-31'",
	row.KindTime:         "; write it like '08:30:00'",
	row.KindTimestamp:    "; write it like '2024-01-31 08:30:00'",
	row.KindTimestampLTZ: "; write it like '2024-01-31 08:30:00'",
}

func fromText(to *row.Type) (conversion, bool) {
	parse := parser(to)
	return conversion{canFail: true, run: func(c *Context, v row.Value) row.Value {
		if result, ok := parse(strings.TrimSpace(v.Text())); ok {
			return result
		}
		return c.fail("cannot cast %s to %s%s", showText(v.Text()), to, textForms[to.Kind])
	}}, parse != nil
}

// parser returns what reads text as a value of type t, or nil if nothing does.
func parser(t *row.Type) func(string) (row.Value, bool) {
	switch kind := t.Kind; {
	case kind == row.KindBoolean:
		return parseBoolean
	case kind.IsInteger():
		return func(s string) (row.Value, bool) { return parseInteger(s, integerBits(kind)) }
	case kind.IsFloating():
		return func(s string) (row.Value, bool) { return parseFloat(s, kind) }
	case kind == row.KindDecimal:
		return func(s string) (row.Value, bool) {
			v, err := codec.ParseDecimal(s, t.Precision, t.Scale)
			return v, err == nil
		}
	case isTemporal(kind):
		return func(s string) (row.Value, bool) { return parseTemporal(s, t) }
	default:
		return nil
	}
}

func parseBoolean(s string) (row.Value, bool) {
	for i, word := range [...]string{"false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"} {
		if strings.EqualFold(s, word) {
			return row.Bool(i%2 == 1), true
		}
	}
	return row.Null, false
}

func allDigits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return true
}

// parseInteger drops a fraction.
func parseInteger(s string, bits uint) (row.Value, bool) {
	whole, fraction, _ := strings.Cut(s, ".")
	if fraction != "" && (whole == "" || whole == "-" || whole == "+") {
		whole = "0"
	}
	n, err := strconv.ParseInt(whole, 10, int(bits))
	return row.Int(n), err == nil && allDigits(fraction)
}

// parseFloat reads what Java does: Go's "inf" and underscores are out, a trailing f or d is in.
func parseFloat(s string, kind row.Kind) (row.Value, bool) {
	if word := strings.TrimLeft(s, "+-"); word != "NaN" && word != "Infinity" {
		if strings.ContainsAny(s, "_nN") {
			return row.Null, false
		}
		if last := len(s) - 1; last > 0 && strings.IndexByte("fFdD", s[last]) >= 0 {
			s = s[:last]
		}
	}
	bits := 64
	if kind == row.KindFloat {
		bits = 32
	}
	f, err := strconv.ParseFloat(s, bits)
	return row.Float(f), err == nil
}

func parseTemporal(s string, t *row.Type) (v row.Value, ok bool) {
	var err error
	switch t.Kind {
	case row.KindDate:
		if len(s) == len("2024") || strings.Count(s, "-") == 1 {
			s += "-01-01"[3*strings.Count(s, "-"):]
		}
		day, _, _ := strings.Cut(s, " ") // Flink does not look at what follows
		v, err = codec.ParseDate(day)
	case row.KindTime:
		if len(s) <= 2 {
			s += ":00"
		}
		v, err = codec.ParseTime(s, t.Precision)
	default:
		if v, err = codec.ParseTimestamp(s, t.Precision); err != nil {
			return parseOverrun(s, t)
		}
	}
	return v, err == nil
}

var overrunFormat, _ = compileTimeFormat("yyyy-M-d[ H:m:s]")

// parseOverrun reads, as Flink does, a day past the end of a short month as its last, and 24:00:00 as the next midnight.
func parseOverrun(s string, t *row.Type) (row.Value, bool) {
	whole, fraction, _ := strings.Cut(s, ".")
	wall, _, ok := overrunFormat.parse(whole, modern)
	if !ok || len(fraction) > 9 || !allDigits(fraction) {
		return row.Null, false
	}
	nanos, _ := strconv.Atoi((fraction + "000000000")[:9])
	return fromInstant(t, wall.Add(time.Duration(nanos))), true
}
