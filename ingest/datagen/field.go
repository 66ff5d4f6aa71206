package datagen

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// scalarBytes is what a value counts for in the size of a row, besides its text.
const scalarBytes = 16

// field is a column, or a part of one, with the prefix of its options.
type field struct {
	options *connector.Options
	prefix  string
	typ     *row.Type
}

func (f field) part(name string, t *row.Type) field {
	return field{options: f.options, prefix: f.prefix + name + ".", typ: t}
}

// value reads an option that is a value of the field's type.
func (f field) value(name string, fallback row.Value) row.Value {
	text, ok := f.options.Lookup(f.prefix + name)
	if !ok {
		return fallback
	}
	v, err := codec.Parse(f.typ, text)
	if err != nil {
		f.options.Fail(f.prefix+name, "does not fit the column: %v", err)
		return fallback
	}
	return v
}

// sequence returns a generator that counts from start to end, and how many values that makes.
func (f field) sequence() (generator, int64) {
	o, t := f.options, f.typ
	if !t.Kind.IsNumeric() && !t.Kind.IsText() && !t.Kind.IsBinary() {
		o.Fail(f.prefix+"kind", "is 'sequence', which needs a column of numbers, text or bytes, not %s", t)
	}
	bound := func(name string) int64 {
		o.Required(f.prefix + name)
		if t.Kind.IsNumeric() {
			f.value(name, row.Null)
		}
		return o.Int(f.prefix+name, 0, math.MinInt64, math.MaxInt64)
	}
	start, end := bound("start"), bound("end")
	if start > end {
		o.Fail(f.prefix+"end", "is %d, but must not be below the start, %d", end, start)
	}
	return func(s *state, n int64) row.Value {
		switch {
		case t.Kind.IsInteger():
			return row.Int(start + n)
		case t.Kind.IsBinary():
			return s.arena.Keep(binary.BigEndian.AppendUint64(s.arena.Buffer(), uint64(start+n)))
		}
		// Both ends fit the type, so all between them do.
		v, _ := codec.Parse(t, s.arena.Keep(strconv.AppendInt(s.arena.Buffer(), start+n, 10)).Text())
		return v
	}, int64(min(uint64(end-start), unbounded-2) + 1)
}

// random returns a generator of random values, and about how many bytes the largest takes.
func (f field) random() (generator, float64) {
	generate, size := f.randomValue()
	rate := f.nullRate()
	if rate == 0 {
		return generate, size
	}
	return func(s *state, n int64) row.Value {
		if rand.Float64() < rate {
			return row.Null
		}
		return generate(s, n)
	}, size
}

func (f field) nullRate() float64 {
	key := f.prefix + "null-rate"
	text := f.options.String(key, "0")
	rate, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	switch {
	case err != nil || math.IsNaN(rate) || rate < 0 || rate > 1:
		f.options.Fail(key, "is '%s', but must be a number from 0 to 1", text)
	case rate > 0 && f.typ.NotNull:
		f.options.Fail(key, "must be 0 for a key or a value that is NOT NULL")
	}
	return rate
}
