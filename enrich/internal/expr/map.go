package expr

import (
	"sort"
	"strconv"

	"github.com/joinery/joinery/row"
)

var mapFamily = family{
	title: "Maps and rows",
	notes: "A map keeps its entries in the order of their keys. Of two entries with one key, the later stays. " +
		"A field of a row is written `r.name`.",
	functions: []*function{
		def("ROW(a...)", "A row; also written `(a, b)`. Its fields are named `EXPR$0` and so on.", makeRow),
		def("MAP(parts...)", "A map.", makeMap).written("MAP[key, value, ...]"),
		def("MAP_KEYS(m MAP)", "The keys, as an array.", mapSide(0)),
		def("MAP_VALUES(m MAP)", "The values, as an array.", mapSide(1)),
		def("MAP_ENTRIES(m MAP)", "An array of rows with the fields `key` and `value`.", mapEntries),
		def("MAP_FROM_ARRAYS(keys ARRAY, values ARRAY)", "Pairs two arrays of one length.", mapFromArrays),
		def("MAP_UNION(m MAP...)", "The entries of all the maps.", ofCommonType(mapUnion)),
		def("STR_TO_MAP(s STRING, [between STRING], [within STRING])",
			"Splits s into entries and each into key and value, by regular expressions that default to `,` and `=`.", textToMap),
		def("MAPTOSTRING(m)", "A multiset's elements, or the keys of a map of counts, as text: sorted as text, "+
			"each repeated by its count, and joined by commas.", mapToString).written("mapToString(m)"),
	},
}

// entries sorts alternating keys and values by key.
type entries struct {
	key   *row.Type
	parts []row.Value
}

func (e entries) Len() int           { return len(e.parts) / 2 }
func (e entries) Less(i, j int) bool { return row.Compare(e.key, e.parts[2*i], e.parts[2*j]) < 0 }
func (e entries) Swap(i, j int) {
	e.parts[2*i], e.parts[2*j] = e.parts[2*j], e.parts[2*i]
	e.parts[2*i+1], e.parts[2*j+1] = e.parts[2*j+1], e.parts[2*i+1]
}

// sortEntries puts the parts of a map or multiset in their stored form, in place.
func sortEntries(t *row.Type, parts []row.Value) []row.Value {
	sort.Stable(entries{t.Part(0), parts})
	kept := parts[:0]
	for i := 0; i < len(parts); i += 2 {
		last := len(kept) - 1
		switch {
		case i == 0 || row.Compare(t.Part(0), kept[last-1], parts[i]) != 0:
			kept = append(kept, parts[i], parts[i+1])
		case t.Kind == row.KindMultiset:
			kept[last] = row.Int(kept[last].Int() + parts[i+1].Int())
		default:
			kept[last] = parts[i+1]
		}
	}
	return kept
}

func makeRow(k *call) (*Expr, error) {
	t := row.Type{Kind: row.KindRow}
	for i, arg := range k.args {
		t.Fields = append(t.Fields, row.Column{Name: "EXPR$" + strconv.Itoa(i), Type: *arrayOf(arg.typ).Elem})
	}
	return k.lenient(t, fallible, (*Context).pack), nil
}

func makeMap(k *call) (*Expr, error) {
	if len(k.args)%2 != 0 {
		return nil, badSQL("MAP needs a value for every key")
	}
	var sides [2]row.Type
	for side := range sides {
		var places []int
		for i := side; i < len(k.args); i += 2 {
			places = append(places, i)
		}
		var err error
		if sides[side], err = k.harmonise(places...); err != nil {
			return nil, err
		}
	}
	t := mapOf(sides[0], sides[1])
	return k.lenient(t, fallible, func(c *Context, parts []row.Value) row.Value { return c.pack(sortEntries(&t, parts)) }), nil
}

func mapSide(side int) rule {
	return func(k *call) (*Expr, error) {
		return k.strict(arrayOf(*k.typeOf(0).Part(side)), safe, func(c *Context, args []row.Value) row.Value {
			parts, out := c.unpack(args[0]), c.Arena.Buffer()
			for i := side; i < len(parts); i += 2 {
				out = row.AppendValue(out, parts[i])
			}
			return c.Arena.Keep(out)
		}), nil
	}
}

func mapEntries(k *call) (*Expr, error) {
	m := k.typeOf(0)
	entry := row.Type{Kind: row.KindRow, Fields: []row.Column{{Name: "key", Type: *m.Key}, {Name: "value", Type: *m.Elem}}}
	return k.strict(arrayOf(entry), fallible, func(c *Context, args []row.Value) row.Value {
		parts := c.unpack(args[0])
		for i := range len(parts) / 2 {
			parts[i] = c.pack(parts[2*i : 2*i+2])
		}
		return c.pack(parts[:len(parts)/2])
	}), nil
}

func mapFromArrays(k *call) (*Expr, error) {
	t := mapOf(*k.typeOf(0).Elem, *k.typeOf(1).Elem)
	return k.strict(t, fallible, func(c *Context, args []row.Value) row.Value {
		keys, values := c.unpack(args[0]), c.unpack(args[1])
		if len(keys) != len(values) {
			return c.fail("MAP_FROM_ARRAYS got %d keys and %d values", len(keys), len(values))
		}
		base := len(c.stack)
		for i, key := range keys {
			c.stack = append(c.stack, key, values[i])
		}
		return c.pack(sortEntries(&t, c.stack[base:]))
	}), nil
}

func mapUnion(k *call, t row.Type) *Expr {
	return k.strict(t, fallible, func(c *Context, args []row.Value) row.Value {
		return c.pack(sortEntries(&t, c.unpack(args...)))
	})
}

func textToMap(k *call) (*Expr, error) {
	for _, separator := range []string{",", "="}[len(k.args)-1:] {
		k.args = append(k.args, Constant(row.String(separator), row.StringType))
	}
	between, err := k.regexpArg(1)
	if err != nil {
		return nil, err
	}
	within, err := k.regexpArg(2)
	if err != nil {
		return nil, err
	}
	t := mapOf(row.StringType, row.StringType)
	return k.strict(t, fallible, func(c *Context, args []row.Value) row.Value {
		outer, inner := between(c, args[1]), within(c, args[2])
		if outer == nil || inner == nil {
			return c.fail("STR_TO_MAP needs regular expressions, not %s and %s", showText(args[1].Text()), showText(args[2].Text()))
		}
		base := len(c.stack)
		for _, pair := range outer.split(c, args[0].Text()) {
			key, value := pair, row.Null
			if at := inner.first(c, pair); at != nil {
				key, value = pair[:at[0]], row.String(pair[at[1]:])
			}
			c.stack = append(c.stack, row.String(key), value)
		}
		return c.pack(sortEntries(&t, c.stack[base:]))
	}), nil
}

func mapToString(k *call) (*Expr, error) {
	t := k.typeOf(0)
	if t.Kind != row.KindMultiset && (t.Kind != row.KindMap || !t.Elem.Kind.IsInteger()) {
		return nil, badSQL("mapToString needs a MULTISET, such as COLLECT gives, or a MAP of counts, not %s", t)
	}
	return k.strict(row.StringType, fallible, func(c *Context, args []row.Value) row.Value {
		parts := c.unpack(args[0])
		for i := 0; i < len(parts); i += 2 {
			if !parts[i].IsNull() {
				parts[i] = c.asText(t.Part(0), parts[i])
			}
		}
		sort.Stable(entries{&row.StringType, parts})
		out := c.Arena.Buffer()
		for i := 0; i < len(parts); i += 2 {
			for n := parts[i+1].Int(); n > 0 && !parts[i].IsNull() && len(out) <= MaxResultBytes+1; n-- {
				out = append(append(out, parts[i].Text()...), ',')
			}
		}
		return c.keep(out[:max(len(out)-1, 0)])
	}), nil
}
