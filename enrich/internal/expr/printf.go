package expr

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

// Widths and precisions have at most four digits, which bounds what one specifier writes.
var specifierSyntax = regexp.MustCompile(`%(?:(\d{1,4})\$)?([-+ 0,(#<]*)(\d{0,4})(?:\.(\d{1,4}))?(.?)`)

// specifier is one % of a format, with the text before it.
type specifier struct {
	before, flags, verb        string
	argument, width, precision int // precision is -1 when absent
}

func compileFormat(format string) (*[]specifier, error) {
	var specifiers []specifier
	done, next, previous := 0, 1, 0
	for _, at := range specifierSyntax.FindAllStringSubmatchIndex(format, -1) {
		number := func(n int64, absent int) int {
			if value, err := strconv.Atoi(group(format, at, n).Text()); err == nil {
				return value
			}
			return absent
		}
		s := specifier{
			before: format[done:at[0]], flags: group(format, at, 2).Text(), verb: group(format, at, 5).Text(),
			argument: number(1, next), width: number(3, 0), precision: number(4, -1),
		}
		if s.verb == "%" || s.verb == "n" {
			s.before, s.verb = s.before+strings.Replace(s.verb, "n", "\n", 1), "none"
		} else if s.has("<") {
			s.argument = previous
		} else {
			previous = s.argument
			if at[2] < 0 {
				next++
			}
		}
		specifiers, done = append(specifiers, s), at[1]
	}
	specifiers = append(specifiers, specifier{before: format[done:], verb: "none"})
	return &specifiers, nil
}

func printf(k *call) (*Expr, error) {
	format, err := prepare(k, 0, compileFormat)
	if err != nil {
		return nil, err
	}
	return k.lenient(row.StringType, fallible, func(c *Context, args []row.Value) row.Value {
		specifiers := format(c, args[0])
		if specifiers == nil || args[0].IsNull() {
			return row.Null
		}
		out := c.Arena.Buffer()
		for _, s := range *specifiers {
			out = append(out, s.before...)
			if s.verb == "none" || len(out) > MaxResultBytes {
				continue
			}
			if s.argument < 1 || s.argument >= len(args) {
				return row.Null
			}
			text, ok := s.format(k.typeOf(s.argument), args[s.argument])
			if !ok {
				return row.Null
			}
			out = append(out, s.pad(text)...)
		}
		return c.keep(out)
	}), nil
}

func (s *specifier) has(flag string) bool { return strings.Contains(s.flags, flag) }

func (s *specifier) format(t *row.Type, v row.Value) (text string, ok bool) {
	switch verb := strings.ToLower(s.verb); {
	case verb == "b":
		text = strconv.FormatBool(!v.IsNull() && (t.Kind != row.KindBoolean || v.Bool()))
	case v.IsNull() && verb != "":
		text = "null"
	case verb == "s":
		text = string(codec.AppendText(nil, t, v))
		if t.Kind == row.KindBoolean {
			text = strings.ToLower(text)
		}
		if s.precision >= 0 {
			text = text[:runeOffset(text, int64(s.precision))]
		}
	case verb == "d" && t.Kind.IsInteger():
		text = s.decorate(strconv.FormatInt(v.Int(), 10))
	case verb == "c" && t.Kind.IsInteger():
		text = string(rune(v.Int()))
	case (verb == "x" || verb == "o") && t.Kind.IsInteger():
		unused := 64 - integerBits(t.Kind)
		text = fmt.Sprintf("%"+strings.Trim(s.flags, "-+ 0,(<")+verb, uint64(v.Int())<<unused>>unused)
	case (verb == "f" || verb == "e" || verb == "g") && t.Kind.IsNumeric() && !t.Kind.IsInteger():
		text = s.decorate(s.fraction(t, v))
	default:
		return "", false
	}
	if s.verb != strings.ToLower(s.verb) {
		text = strings.ToUpper(text)
	}
	return text, true
}

func (s *specifier) fraction(t *row.Type, v row.Value) string {
	places, scale, f := s.precision, t.Scale, v.Float()
	if places < 0 {
		places = 6
	}
	switch {
	case t.Kind == row.KindDecimal:
		f = decimal.ToFloat(v, scale)
	case math.IsNaN(f) || math.IsInf(f, 0):
		return string(codec.AppendText(nil, t, v))
	default:
		v, scale, _ = decimal.Shortest(f)
	}
	plain := s.verb == "f"
	if strings.EqualFold(s.verb, "g") { // the precision counts significant figures
		places = max(places, 1) - 1
		_, written, _ := strings.Cut(strconv.FormatFloat(f, 'e', places, 64), "e")
		if exponent, _ := strconv.Atoi(written); exponent >= -4 && exponent <= places {
			plain, places = true, places-exponent
		}
	}
	if !plain {
		return strconv.FormatFloat(f, 'e', places, 64)
	}
	text := decimal.Rescale(v, scale, places).BigInt(new(big.Int)).String()
	figures := strings.TrimPrefix(text, "-")
	minus := text[:len(text)-len(figures)]
	figures = strings.Repeat("0", max(places+1-len(figures), 0)) + figures
	return strings.TrimSuffix(minus+figures[:len(figures)-places]+"."+figures[len(figures)-places:], ".")
}

// decorate adds the grouping and the sign that the flags ask for.
func (s *specifier) decorate(number string) string {
	number, negative := strings.CutPrefix(number, "-")
	for at := len(number) - len(strings.TrimLeft(number, "0123456789")) - 3; at > 0 && s.has(","); at -= 3 {
		number = number[:at] + "," + number[at:]
	}
	switch {
	case negative && s.has("("):
		return "(" + number + ")"
	case negative:
		return "-" + number
	case s.has("+"):
		return "+" + number
	case s.has(" "):
		return " " + number
	default:
		return number
	}
}

func (s *specifier) pad(text string) string {
	lacking := max(s.width-int(runeCount(text)), 0)
	switch {
	case s.has("-"):
		return text + strings.Repeat(" ", lacking)
	case s.has("0"):
		figures := strings.TrimLeft(text, "-+( ")
		return text[:len(text)-len(figures)] + strings.Repeat("0", lacking) + figures
	default:
		return strings.Repeat(" ", lacking) + text
	}
}
