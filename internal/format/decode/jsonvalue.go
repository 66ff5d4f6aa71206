package decode

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// value reads the JSON at data[at], which lies inside depth objects and arrays, as a value of f.
func (r *Reader) value(f *field, at, depth int) (row.Value, int) {
	at = SkipSpace(r.Data, at)
	c := ByteAt(r.Data, at)
	switch {
	case c == 'n':
		return row.Null, r.skipWord(at, "null")
	case f.kind.IsNested():
		return r.nested(f, at, depth+1)
	case c == '"':
		text, end := r.text(at)
		if end == Failed || f.kind.IsText() {
			return row.Bytes(text), end
		}
		return r.parseString(f, view(text), end)
	}
	end := r.skipValue(at, depth)
	switch {
	case end == Failed:
		return row.Null, Failed
	case f.kind.IsText():
		return row.Bytes(r.mended(r.Data[at:end])), end
	case f.kind == row.KindBoolean && (c == 't' || c == 'f'):
		return row.Bool(c == 't'), end
	case c == '{' || c == '[' || f.kind.IsBinary():
		return row.Null, r.mismatch(f, c)
	default:
		return r.parse(f, view(r.Data[at:end]), end)
	}
}

// parseString also takes a date in the spellings of CSV.
func (r *Reader) parseString(f *field, text string, end int) (row.Value, int) {
	if f.kind != row.KindDate && !f.kind.IsTimestamp() {
		return r.parse(f, text, end)
	}
	if v, ok := r.dateCell(f, text); ok {
		return v, end
	}
	return row.Null, Failed
}

func (r *Reader) parse(f *field, text string, end int) (row.Value, int) {
	v, err := r.Settings.Parse(f.typ, text)
	if err != nil {
		r.Fail("%v", err)
		r.Fault.ambiguous = errors.Is(err, codec.ErrUnknownUnit)
		return row.Null, Failed
	}
	return v, end
}

// jsonSorts names the sorts of JSON value, other than a number, by their first byte.
var jsonSorts = map[byte]string{'{': "an object", '[': "an array", '"': "a string", 't': "a boolean", 'f': "a boolean"}

// mismatch fails for a JSON value, which starts with c, of the wrong sort.
func (r *Reader) mismatch(f *field, c byte) int {
	return r.Fail("%s cannot be read as %s", cmp.Or(jsonSorts[c], "a number"), f.typ)
}

// nested reads an ARRAY, ROW, MAP or MULTISET, whose parts wait on the stack until they are encoded.
func (r *Reader) nested(f *field, at, depth int) (row.Value, int) {
	base := len(r.stack)
	switch c := ByteAt(r.Data, at); {
	case depth > maxDepth:
		at = r.tooDeep(at)
	case c == '[' && f.kind == row.KindArray:
		at = r.elements(f.elem, at, depth)
	case c == '{' && f.kind == row.KindRow:
		at = r.rowFields(f.record, at, depth)
	case c == '{' && f.key != nil:
		at = r.entries(f, at, depth)
	default:
		at = r.emptyOfOtherSort(f, at)
	}
	if at == Failed {
		r.stack = r.stack[:base]
		return row.Null, Failed
	}
	return r.popList(base), at
}

// emptyOfOtherSort reads [] as {}, as PHP writes it, and {} as [], as Lua does. Anything else is a mismatch.
func (r *Reader) emptyOfOtherSort(f *field, at int) int {
	opening, end := ByteAt(r.Data, at), SkipSpace(r.Data, at+1)
	if closing := ByteAt(r.Data, end); (opening != '[' || closing != ']') && (opening != '{' || closing != '}') {
		return r.mismatch(f, opening)
	}
	if f.kind == row.KindRow && !r.complete(f.record, r.pushNulls(len(f.record.fields))) {
		return Failed
	}
	return end + 1
}

// pushNulls makes room on the stack for the fields of a ROW.
func (r *Reader) pushNulls(count int) []row.Value {
	base := len(r.stack)
	r.stack = slices.Grow(r.stack, count)[:base+count]
	r.budget -= count
	clear(r.stack[base:])
	return r.stack[base:]
}

// mayPassOver reports whether the fault is in a value alone, so that reading can go on after it.
func (r *Reader) mayPassOver() bool { return !r.Fault.Syntax && !r.Fault.encoding && r.budget >= 0 }

// takesAsNull reports whether the value that has just failed is to be read as NULL.
func (r *Reader) takesAsNull() bool { return r.Settings.NullBad && r.mayPassOver() }

// part reads an ARRAY's element or a MAP's value.
func (r *Reader) part(f *field, at, depth int) (row.Value, int) {
	v, end := r.quickValue(f, r.Data, at, depth)
	if end == Failed && r.takesAsNull() {
		return row.Null, r.skipValue(at, depth)
	}
	return v, end
}

// popList makes a list of the stack from base up.
func (r *Reader) popList(base int) row.Value {
	parts := r.stack[base:]
	r.stack = r.stack[:base]
	return r.arena.Keep(row.AppendValues(r.arena.Buffer(), parts))
}

// push puts a part of a nested value on the stack, and reports whether it may be there.
func (r *Reader) push(f *field, v row.Value) bool {
	if v.IsNull() && f.typ.NotNull {
		r.Fail("a value is required, since it is NOT NULL")
		return false
	}
	r.stack = append(r.stack, v)
	r.budget--
	return r.budget >= 0
}

// subscript names an array's element as SQL does, counting from 1.
func subscript(position int) string { return "[" + strconv.Itoa(position) + "]" }

func (r *Reader) elements(elem *field, at, depth int) int {
	at++
	for position := 1; ; position++ {
		var v row.Value
		var closed bool
		at, closed = r.element(at, position == 1)
		if closed || at == Failed {
			return at
		}
		v, at = r.part(elem, at, depth)
		if at == Failed || !r.push(elem, v) {
			return r.inside(subscript(position))
		}
	}
}

func (r *Reader) rowFields(rec *record, at, depth int) int {
	base := len(r.stack)
	values := r.pushNulls(len(rec.fields))
	at, _ = r.object(rec, values, at, depth)
	if at == Failed || !r.complete(rec, values) {
		return Failed
	}
	copy(r.stack[base:], values) // the stack may have moved
	return at
}

func (r *Reader) entries(f *field, at, depth int) int {
	base := len(r.stack)
	at++
	for first := true; ; first = false {
		name, start, closed := r.member(at, first)
		if start == Failed {
			return Failed
		}
		if closed {
			r.sortEntries(f, base)
			return start
		}
		at = r.entry(f, name, start, depth)
		if at == Failed {
			return r.inside("." + clip(view(name)))
		}
	}
}

func (r *Reader) entry(f *field, name []byte, at, depth int) int {
	var key, v row.Value
	if f.key.kind.IsNested() {
		key, at = r.embeddedJSON(f.key, name, at, depth)
	} else {
		key, at = r.parse(f.key, view(name), at)
	}
	if at == Failed || !r.push(f.key, key) {
		return Failed
	}
	v, at = r.part(f.elem, at, depth)
	if at == Failed || !r.push(f.elem, v) {
		return Failed
	}
	if f.kind == row.KindMultiset && v.Int() < 1 {
		return r.Fail("a MULTISET's count must be at least 1")
	}
	return at
}

// embeddedJSON reads a nested value from text that holds its JSON, and returns end if it can.
func (r *Reader) embeddedJSON(f *field, text []byte, end, depth int) (row.Value, int) {
	outer := r.Data
	r.Data = text
	v, at := r.value(f, 0, depth)
	if at != Failed && SkipSpace(text, at) < len(text) {
		at = r.Expected(at, "nothing more")
	}
	r.Data, r.Fault.Syntax = outer, false
	if at == Failed {
		return row.Null, Failed
	}
	return v, end
}

// sortEntries orders the pairs on the stack from base up by key, keeping the last of each key.
func (r *Reader) sortEntries(f *field, base int) {
	parts, sorted := r.stack[base:], true
	for i := 2; i < len(parts) && sorted; i += 2 {
		sorted = row.Compare(f.key.typ, parts[i-2], parts[i]) < 0
	}
	if sorted {
		return
	}
	var few [16][2]row.Value
	pairs := few[:0]
	for i := len(parts) - 2; i >= 0; i -= 2 {
		pairs = append(pairs, [2]row.Value(parts[i:]))
	}
	order := func(a, b [2]row.Value) int { return row.Compare(f.key.typ, a[0], b[0]) }
	slices.SortStableFunc(pairs, order)
	r.stack = r.stack[:base]
	for i, pair := range pairs {
		if i == 0 || order(pairs[i-1], pair) != 0 {
			r.stack = append(r.stack, pair[0], pair[1])
		}
	}
}
