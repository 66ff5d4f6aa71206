package expr

import (
	"iter"
	"slices"

	"github.com/joinery/joinery/row"
)

var arrayFamily = family{
	title: "Arrays",
	notes: "Positions count from 1. Where elements are searched for, NULL equals NULL.",
	functions: []*function{
		def("ARRAY(a...)", "An array.", ofCommonType(makeArray)).written("ARRAY[a, ...]"),
		def("ITEM(a, i)", "An element of an array or a value of a map; NULL if there is none.", item).written("a[i]"),
		def("CARDINALITY(a)", "The number of elements of an array or multiset, or of entries of a map.", cardinality),
		def("ELEMENT(a ARRAY)", "The only element; NULL if there is none, and a failure if there are more.", ofElements(onlyElement)),
		def("ARRAY_MAX(a ARRAY)", "The greatest element that is not NULL.", ofElements(extremeElement(1))),
		def("ARRAY_MIN(a ARRAY)", "The least element that is not NULL.", ofElements(extremeElement(-1))),
		def("ARRAY_CONTAINS(a ARRAY, x)", "Whether x is an element.", withElement(&row.BooleanType, arrayContains)),
		def("ARRAY_POSITION(a ARRAY, x)", "Where x first is, or 0; NULL if x is.", withElement(&row.IntType, arrayPosition)),
		def("ARRAY_APPEND(a ARRAY, x)", "Adds x at the end.", withElement(nil, arrayAppend)),
		def("ARRAY_PREPEND(a ARRAY, x)", "Adds x at the start.", withElement(nil, arrayPrepend)),
		def("ARRAY_REMOVE(a ARRAY, x)", "Removes every x.", withElement(nil, arrayRemove)),
		def("ARRAY_CONCAT(a ARRAY...)", "The arrays one after another.", ofArrays(concat)),
		def("ARRAY_DISTINCT(a ARRAY)", "Keeps the first of equal elements.", ofArrays(arrayUnion)),
		def("ARRAY_UNION(a ARRAY, b ARRAY)", "The distinct elements of both.", ofArrays(arrayUnion)),
		def("ARRAY_INTERSECT(a ARRAY, b ARRAY)", "The distinct elements of a that are in b.", ofArrays(arrayFilter(true))),
		def("ARRAY_EXCEPT(a ARRAY, b ARRAY)", "The distinct elements of a that are not in b.", ofArrays(arrayFilter(false))),
		def("ARRAY_REVERSE(a ARRAY)", "The elements in reverse order.", ofArrays(arrayReverse)),
		def("ARRAY_SORT(a ARRAY, [ascending BOOLEAN], [nullsFirst BOOLEAN])", "Sorts; by default ascending, with NULL as the least.", arraySort),
		def("ARRAY_SLICE(a ARRAY, first INT, [last INT])", "The elements from first to last; a negative position counts from the end.", arraySlice),
		def("ARRAY_JOIN(a ARRAY, separator STRING, [forNull STRING])", "Joins texts, leaving out NULLs unless given text for them.", arrayJoin),
	},
}

func makeArray(k *call, t row.Type) *Expr {
	return k.lenient(arrayOf(t), fallible, (*Context).pack)
}

func item(k *call) (*Expr, error) {
	t := k.typeOf(0)
	switch name, known := k.args[1].AsConstant(); {
	case t.Kind == row.KindArray && (k.kind(1).IsInteger() || k.kind(1) == row.KindNull):
		return k.binary(*t.Elem, safe, func(_ *Context, list, i row.Value) row.Value { return partAt(list, i.Int()-1) }), nil
	case t.Kind == row.KindRow && known && k.kind(1).IsText():
		return Field(k.args[0], name.Text())
	case t.Kind != row.KindMap && t.Kind != row.KindMultiset:
		return nil, k.mismatch()
	}
	key, ok := Common(*t.Part(0), *k.typeOf(1))
	if !ok {
		return nil, k.mismatch()
	}
	if how, _ := convert(t.Part(0), &key, false); how.run != nil && t.Kind == row.KindMap {
		k.args[0] = widen(k.args[0], mapOf(key, *t.Elem))
	}
	k.args[1] = widen(k.args[1], key)
	return k.strict(*t.Part(1), safe, func(c *Context, args []row.Value) row.Value {
		parts := c.unpack(args[0])
		for i := 0; i < len(parts); i += 2 {
			if parts[i].Same(args[1]) {
				return parts[i+1]
			}
		}
		return row.Null
	}), nil
}

func cardinality(k *call) (*Expr, error) {
	kind := k.kind(0)
	if kind != row.KindArray && kind != row.KindMap && kind != row.KindMultiset {
		return nil, k.mismatch()
	}
	return k.strict(row.IntType, safe, func(c *Context, args []row.Value) row.Value {
		var n int64
		for i, part := range c.unpack(args[0]) {
			if kind == row.KindMultiset {
				n += part.Int() * int64(i%2)
			} else if kind == row.KindArray || i%2 == 0 {
				n++
			}
		}
		return row.Int(n)
	}), nil
}

// ofElements is the rule of a function that picks one element.
func ofElements(pick func(c *Context, t *row.Type, elements []row.Value) row.Value) rule {
	return func(k *call) (*Expr, error) {
		t := k.typeOf(0).Elem
		return k.strict(*t, fallible, func(c *Context, args []row.Value) row.Value { return pick(c, t, c.unpack(args[0])) }), nil
	}
}

func onlyElement(c *Context, _ *row.Type, elements []row.Value) row.Value {
	if len(elements) > 1 {
		return c.fail("ELEMENT needs an array of one element, not of %d", len(elements))
	}
	return optional(elements, 0, row.Null)
}

func extremeElement(direction int) func(*Context, *row.Type, []row.Value) row.Value {
	return func(_ *Context, t *row.Type, elements []row.Value) row.Value { return furthest(t, elements, direction) }
}

// withElement is the rule of a function of an array and a value that may be NULL.
// The result has the array's type unless another is given.
func withElement(result *row.Type, run func(c *Context, elements []row.Value, x row.Value) row.Value) rule {
	return func(k *call) (*Expr, error) {
		elem, ok := Common(*k.typeOf(0).Elem, *k.typeOf(1))
		if !ok {
			return nil, k.mismatch()
		}
		t := arrayOf(elem)
		k.args[0], k.args[1] = widen(k.args[0], t), widen(k.args[1], elem)
		if result != nil {
			t = *result
		}
		return k.lenient(t, result == nil, func(c *Context, args []row.Value) row.Value {
			if args[0].IsNull() {
				return row.Null
			}
			return run(c, c.unpack(args[0]), args[1])
		}), nil
	}
}

func arrayContains(_ *Context, elements []row.Value, x row.Value) row.Value {
	return row.Bool(slices.ContainsFunc(elements, x.Same))
}

func arrayPosition(_ *Context, elements []row.Value, x row.Value) row.Value {
	if x.IsNull() {
		return row.Null
	}
	return row.Int(int64(slices.IndexFunc(elements, x.Same) + 1))
}

func arrayAppend(c *Context, elements []row.Value, x row.Value) row.Value {
	return c.keep(row.AppendValue(row.AppendValues(c.Arena.Buffer(), elements), x))
}

func arrayPrepend(c *Context, elements []row.Value, x row.Value) row.Value {
	return c.keep(row.AppendValues(row.AppendValue(c.Arena.Buffer(), x), elements))
}

func arrayRemove(c *Context, elements []row.Value, x row.Value) row.Value {
	return c.pack(slices.DeleteFunc(elements, x.Same))
}

// ofArrays is the rule of a function from arrays to an array of their common type.
func ofArrays(run body) rule {
	return ofCommonType(func(k *call, t row.Type) *Expr {
		return k.strict(t, fallible, run)
	})
}

// encodings yields the bytes of each element, which are equal for equal elements.
func encodings(array row.Value) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := 0; at < len(array.Text()); {
			_, size := row.DecodeValue(array.Bytes()[at:])
			if !yield(array.Text()[at : at+size]) {
				return
			}
			at += size
		}
	}
}

func (c *Context) distinct(arrays []row.Value, admit func(encoding string) bool) row.Value {
	seen, out := map[string]bool{}, c.Arena.Buffer()
	for _, array := range arrays {
		for encoding := range encodings(array) {
			if !seen[encoding] && admit(encoding) {
				seen[encoding], out = true, append(out, encoding...)
			}
		}
	}
	return c.keep(out)
}

func arrayUnion(c *Context, args []row.Value) row.Value {
	return c.distinct(args, func(string) bool { return true })
}

func arrayFilter(inOther bool) body {
	return func(c *Context, args []row.Value) row.Value {
		other := map[string]bool{}
		for encoding := range encodings(args[1]) {
			other[encoding] = true
		}
		return c.distinct(args[:1], func(encoding string) bool { return other[encoding] == inOther })
	}
}

func arrayReverse(c *Context, args []row.Value) row.Value {
	elements := c.unpack(args[0])
	slices.Reverse(elements)
	return c.pack(elements)
}

func arraySort(k *call) (*Expr, error) {
	t := k.typeOf(0)
	return k.strict(*t, fallible, func(c *Context, args []row.Value) row.Value {
		ascending := optional(args, 1, row.Bool(true))
		nullsFirst, elements := optional(args, 2, ascending), c.unpack(args[0])
		slices.SortFunc(elements, func(a, b row.Value) int {
			forward := ascending
			if a.IsNull() || b.IsNull() {
				forward = nullsFirst
			}
			if !forward.Bool() {
				a, b = b, a
			}
			return row.Compare(t.Elem, a, b)
		})
		return c.pack(elements)
	}), nil
}

func arraySlice(k *call) (*Expr, error) {
	return k.strict(*k.typeOf(0), fallible, func(c *Context, args []row.Value) row.Value {
		elements := c.unpack(args[0])
		n := int64(len(elements))
		position := func(v row.Value) int64 {
			if v.Int() < 0 {
				return v.Int() + n + 1
			}
			return max(v.Int(), 1)
		}
		first, last := max(position(args[1]), 1), min(position(optional(args, 2, row.Int(n))), n)
		if first > last {
			return row.List()
		}
		return c.pack(elements[first-1 : last])
	}), nil
}

func arrayJoin(k *call) (*Expr, error) {
	if kind := k.typeOf(0).Elem.Kind; !kind.IsText() && kind != row.KindNull {
		return nil, k.mismatch()
	}
	return k.strict(row.StringType, fallible, func(c *Context, args []row.Value) row.Value {
		elements := c.unpack(args[0])
		for i := range elements {
			if elements[i].IsNull() {
				elements[i] = optional(args, 2, row.Null)
			}
		}
		return c.join(elements, args[1].Text())
	}), nil
}
