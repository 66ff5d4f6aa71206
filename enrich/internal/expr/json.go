package expr

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/joinery/joinery/row"
)

var jsonFamily = family{
	title: "JSON",
	notes: "A path is `$` followed by `.name`, `['name']`, `[0]`, `[0,2]`, `[1:3]`, `[*]`, `..name`, a function (`.length()`, `.sum()`, `.min()`, `.max()`, `.avg()`, `.stddev()`, `.first()`, `.last()`, `.keys()`) or a filter such as " +
		"`[?(@.price > 5)]`. Finding nothing, or the wrong shape, is an error unless the path starts with `lax`, when it is empty; " +
		"either gives NULL by default. Objects are written with their keys in order.",
	functions: []*function{
		def("IS JSON(s STRING, kind KEYWORD)", "Whether s is JSON of that kind; FALSE for NULL.", isJSON).
			written("s IS [NOT] JSON [VALUE|SCALAR|ARRAY|OBJECT]"),
		def("JSON_EXISTS(s STRING, path STRING, onError KEYWORD)", "Whether the path finds a value.", jsonExists).
			written("JSON_EXISTS(s, path [TRUE|FALSE|UNKNOWN|ERROR ON ERROR])"),
		def("JSON_VALUE(s STRING, path STRING, returning, onEmpty KEYWORD, a, onError KEYWORD, b)", "The scalar at the path.", jsonValue).
			written("JSON_VALUE(s, path [RETURNING type] [NULL|ERROR|DEFAULT a ON EMPTY|ERROR])"),
		def("JSON_QUERY(s STRING, path STRING, returning, wrapper KEYWORD, onEmpty KEYWORD, onError KEYWORD)",
			"The array or object at the path.", jsonQuery).
			written("JSON_QUERY(s, path [RETURNING ARRAY<STRING>] [WITH [UN]CONDITIONAL ARRAY WRAPPER] [NULL|ERROR|EMPTY ARRAY|EMPTY OBJECT ON EMPTY|ERROR])"),
		def("JSON_OBJECT(onNull KEYWORD, [parts]...)", "Writes an object.", jsonObject).
			written("JSON_OBJECT(key VALUE a, ... [NULL|ABSENT ON NULL])"),
		def("JSON_ARRAY(onNull KEYWORD, [a]...)", "Writes an array, by default without its NULLs.", jsonArray).
			written("JSON_ARRAY(a, ... [NULL|ABSENT ON NULL])"),
		def("JSON(s STRING)", "Marks text as JSON, for `JSON_OBJECT` or `JSON_ARRAY` to nest.", returns(row.StringType, fallible, jsonText)),
		def("JSON_STRING(a)", "Any value as JSON.", jsonString),
		def("JSON_QUOTE(s STRING)", "Text as a JSON string, in ASCII.", returns(row.StringType, fallible, jsonQuote)),
		def("JSON_UNQUOTE(s STRING)", "The text in a JSON string; anything else as it is.", returns(row.StringType, safe, jsonUnquote)),
	},
}

func isJSON(k *call) (*Expr, error) {
	kind := k.args[1].op
	return k.lenient(row.BooleanType, safe, func(_ *Context, args []row.Value) row.Value {
		if !json.Valid(args[0].Bytes()) {
			return row.Bool(false)
		}
		shape := "SCALAR"
		switch strings.TrimSpace(args[0].Text())[0] {
		case '{':
			shape = "OBJECT"
		case '[':
			shape = "ARRAY"
		}
		return row.Bool(kind == "VALUE" || kind == shape)
	}), nil
}

// searchingJSON makes a call that looks up a path. The function run sees no difference between a JSON null and a missing value.
func (k *call) searchingJSON(t row.Type, run func(c *Context, found gjson.Result, lax bool, args []row.Value) row.Value) (*Expr, error) {
	compiled, err := prepare(k, 1, compilePath)
	if err != nil {
		return nil, err
	}
	return k.lenient(t, fallible, func(c *Context, args []row.Value) row.Value {
		if args[0].IsNull() || args[1].IsNull() {
			return row.Null
		}
		if path := compiled(c, args[1]); path != nil {
			return run(c, path.find(c, args[0]), path.lax, args)
		}
		return row.Null
	}), nil
}

func (c *Context) notInJSON(what string, args []row.Value) row.Value {
	return c.fail("the JSON path %s finds no %s in %s", showText(args[1].Text()), what, showText(args[0].Text()))
}

func jsonExists(k *call) (*Expr, error) {
	onError := k.args[2].op
	return k.searchingJSON(row.BooleanType, func(c *Context, found gjson.Result, lax bool, args []row.Value) row.Value {
		switch {
		case found.Type != gjson.Null || lax:
			return row.Bool(found.Type != gjson.Null)
		case onError == "ERROR":
			return c.notInJSON("value", args)
		case onError == "UNKNOWN":
			return row.Null
		default:
			return row.Bool(onError == "TRUE")
		}
	})
}

func jsonValue(k *call) (*Expr, error) {
	const onEmpty, onError = 3, 5 // each is followed by its default
	t := k.args[2].typ
	parse := parser(&t)
	if parse == nil && !t.Kind.IsText() {
		return nil, badSQL("JSON_VALUE cannot return %s; use JSON_QUERY for arrays and objects", t)
	}
	for _, behaviour := range []int{onEmpty, onError} {
		var err error
		if k.args[behaviour+1], err = Cast(k.args[behaviour+1], t); err != nil {
			return nil, err
		}
	}
	return k.searchingJSON(t, func(c *Context, found gjson.Result, lax bool, args []row.Value) row.Value {
		behaviour := onError
		text := found.Raw
		if found.Type == gjson.String {
			text = found.Str
		} else if found.Type == gjson.Number && parse == nil {
			text = c.Arena.Keep(appendJavaNumber(c.Arena.Buffer(), text)).Text()
		}
		if scalar := found.Type != gjson.Null && found.Type != gjson.JSON; !scalar && lax {
			behaviour = onEmpty
		} else if scalar && parse == nil {
			return validText(text)
		} else if scalar {
			if v, ok := parse(text); ok {
				return v
			}
		}
		if args[behaviour].Text() == "ERROR" {
			return c.notInJSON(t.String(), args)
		}
		return args[behaviour+1]
	})
}

func jsonQuery(k *call) (*Expr, error) {
	t, wrapper := k.args[2].typ, k.args[3].op
	asArray := t.Kind == row.KindArray && t.Elem.Kind.IsText()
	if !asArray && !t.Kind.IsText() {
		return nil, badSQL("JSON_QUERY returns STRING or ARRAY<STRING>, not %s", t)
	}
	onEmpty, onError := k.args[4].op, k.args[5].op
	return k.searchingJSON(t, func(c *Context, found gjson.Result, lax bool, args []row.Value) row.Value {
		if found.Type != gjson.Null && (wrapper == "UNCONDITIONAL" || wrapper == "CONDITIONAL" && !found.IsArray()) {
			found = gjson.Parse("[" + found.Raw + "]")
		}
		behaviour := onError
		if lax && found.Type != gjson.JSON {
			behaviour = onEmpty
		}
		switch {
		case asArray && found.IsArray():
			return c.jsonElements(found)
		case !asArray && found.Type == gjson.JSON:
			return c.keep(appendDocument(c.Arena.Buffer(), found))
		case behaviour == "ERROR":
			return c.notInJSON("array or object", args)
		case behaviour == "EMPTY ARRAY" && asArray:
			return row.List()
		case behaviour == "EMPTY ARRAY":
			return row.String("[]")
		case behaviour == "EMPTY OBJECT" && !asArray:
			return row.String("{}")
		default:
			return row.Null
		}
	})
}

func (c *Context) jsonElements(array gjson.Result) row.Value {
	base := len(c.stack)
	array.ForEach(func(_, value gjson.Result) bool {
		text := row.Null
		if value.Type == gjson.String {
			text = validText(value.Str)
		} else if value.Type != gjson.Null {
			text = c.Arena.Keep(appendDocument(c.Arena.Buffer(), value))
		}
		c.stack = append(c.stack, text)
		return true
	})
	return c.pack(c.stack[base:])
}

func jsonUnquote(_ *Context, args []row.Value) row.Value {
	if s := args[0].Text(); strings.HasPrefix(s, `"`) && strings.HasSuffix(s, `"`) && json.Valid(args[0].Bytes()) {
		return validText(gjson.Parse(s).Str)
	}
	return args[0]
}
