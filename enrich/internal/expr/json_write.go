package expr

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// separate adds a comma unless an array or object has just been opened.
func separate(out []byte) []byte {
	if last := out[len(out)-1]; last == '[' || last == '{' {
		return out
	}
	return append(out, ',')
}

func appendObject[T any](out []byte, members map[string]T, appendValue func([]byte, T) []byte) []byte {
	out = append(out, '{')
	for _, name := range slices.Sorted(maps.Keys(members)) {
		out = appendValue(append(codec.AppendString(separate(out), name), ':'), members[name])
	}
	return append(out, '}')
}

// appendDocument writes parsed JSON without spaces and with its keys in order.
func appendDocument(out []byte, value gjson.Result) []byte {
	switch {
	case value.IsObject():
		members := map[string]gjson.Result{}
		value.ForEach(func(key, member gjson.Result) bool { members[key.Str] = member; return true })
		return appendObject(out, members, appendDocument)
	case value.IsArray():
		out = append(out, '[')
		for _, element := range value.Array() {
			out = appendDocument(separate(out), element)
		}
		return append(out, ']')
	case value.Type == gjson.String:
		return codec.AppendString(out, value.Str)
	case value.Type == gjson.Number:
		return appendJavaNumber(out, value.Raw)
	default:
		return append(out, value.Raw...)
	}
}

// typedValue is a value to be written as JSON. Without a type it is JSON text already.
type typedValue struct {
	typ   *row.Type
	value row.Value
}

func (c *Context) appendTyped(out []byte, x typedValue) []byte {
	t, v := x.typ, x.value
	switch {
	case v.IsNull():
		return append(out, "null"...)
	case t == nil:
		return append(out, v.Text()...)
	case t.Kind == row.KindArray:
		out = append(out, '[')
		for _, element := range v.List(nil) {
			out = c.appendTyped(separate(out), typedValue{t.Elem, element})
		}
		return append(out, ']')
	case t.Kind.IsNested():
		members, parts := map[string]typedValue{}, v.List(nil)
		for i, part := range parts {
			if t.Kind == row.KindRow {
				members[t.Fields[i].Name] = typedValue{t.Part(i), part}
			} else if i%2 == 1 {
				members[string(codec.AppendText(nil, t.Part(0), parts[i-1]))] = typedValue{t.Part(i), part}
			}
		}
		if t.Kind != row.KindRow && 2*len(members) < len(parts) {
			c.fail("a map has two keys that are the same in JSON, as NULL and 'NULL' are")
		}
		return appendObject(out, members, c.appendTyped)
	case t.Kind == row.KindDecimal:
		return appendJavaNumber(out, string(codec.AppendText(nil, t, v)))
	case t.Kind.IsFloating() && !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0):
		return appendJavaNumber(out, string(codec.AppendText(nil, &row.DoubleType, v)))
	case t.Kind.IsTimestamp():
		return codec.AppendJSON(out, t, v, codec.Style{Timestamps: codec.FlinkISO8601})
	default:
		return codec.AppendJSON(out, t, v, codec.Style{})
	}
}

// jsonTypes gives the type of each argument, or nil for one that is itself built as JSON.
func (k *call) jsonTypes() []*row.Type {
	types := make([]*row.Type, len(k.args))
	for i, arg := range k.args {
		if arg.op != "JSON_OBJECT" && arg.op != "JSON_ARRAY" && arg.op != "JSON" {
			types[i] = &arg.typ
		}
	}
	return types
}

func jsonObject(k *call) (*Expr, error) {
	for i := 1; i < len(k.args); i += 2 {
		if !k.kind(i).IsText() || i+1 == len(k.args) {
			return nil, k.mismatch()
		}
	}
	types, keepNull := k.jsonTypes(), k.args[0].op == "NULL"
	return k.lenient(row.StringType, fallible, func(c *Context, args []row.Value) row.Value {
		members := map[string]typedValue{}
		for i := 1; i < len(args); i += 2 {
			if args[i].IsNull() {
				return c.fail("a key of JSON_OBJECT is NULL")
			}
			if keepNull || !args[i+1].IsNull() {
				members[args[i].Text()] = typedValue{types[i+1], args[i+1]}
			}
		}
		return c.keep(appendObject(c.Arena.Buffer(), members, c.appendTyped))
	}), nil
}

func jsonArray(k *call) (*Expr, error) {
	types, keepNull := k.jsonTypes(), k.args[0].op == "NULL"
	return k.lenient(row.StringType, fallible, func(c *Context, args []row.Value) row.Value {
		out := append(c.Arena.Buffer(), '[')
		for i := 1; i < len(args); i++ {
			if keepNull || !args[i].IsNull() {
				out = c.appendTyped(separate(out), typedValue{types[i], args[i]})
			}
		}
		return c.keep(append(out, ']'))
	}), nil
}

func jsonString(k *call) (*Expr, error) {
	t := k.jsonTypes()[0]
	return k.unary(row.StringType, fallible, func(c *Context, v row.Value) row.Value {
		return c.keep(c.appendTyped(c.Arena.Buffer(), typedValue{t, v}))
	}), nil
}

func jsonText(c *Context, args []row.Value) row.Value {
	switch s := strings.TrimSpace(args[0].Text()); {
	case s == "":
		return row.Null
	case !json.Valid(args[0].Bytes()):
		return c.fail("JSON got %s, which is not JSON", showText(s))
	default:
		return c.keep(appendDocument(c.Arena.Buffer(), gjson.Parse(s)))
	}
}

func jsonQuote(c *Context, args []row.Value) row.Value {
	out := c.Arena.Buffer()
	for _, r := range string(codec.AppendString(nil, args[0].Text())) {
		switch {
		case r == '/':
			out = append(out, `\/`...)
		case r < utf8.RuneSelf:
			out = append(out, byte(r))
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
	}
	return c.keep(out)
}

// appendJavaNumber rewrites a JSON number as Java's BigDecimal prints it, which is how Flink's JSON functions give numbers.
func appendJavaNumber(out []byte, number string) []byte {
	mantissa, written, _ := strings.Cut(strings.ToUpper(number), "E")
	exponent, err := strconv.ParseInt(written, 10, 32)
	if err != nil && written != "" {
		return append(out, number...)
	}
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	figures, scale := strings.TrimLeft(whole+fraction, "0"), len(fraction)-int(exponent)
	if figures == "" {
		figures = "0"
	} else if negative {
		out = append(out, '-')
	}
	point := len(figures) - scale
	switch {
	case scale == 0:
		return append(out, figures...)
	case scale > 0 && point > 0:
		return append(out, figures[:point]+"."+figures[point:]...)
	case scale > 0 && point > -6:
		return append(out, "0."+strings.Repeat("0", -point)+figures...)
	}
	out = append(append(out, strings.TrimSuffix(figures[:1]+"."+figures[1:], ".")...), 'E')
	if point > 0 {
		out = append(out, '+')
	}
	return strconv.AppendInt(out, int64(point-1), 10)
}
