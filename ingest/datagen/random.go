package datagen

import (
	"cmp"
	cryptorand "crypto/rand"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// Flink's defaults for 'length'.
const defaultTextLength, defaultListLength = 100, 3

func (f field) randomValue() (generator, float64) {
	switch kind := f.typ.Kind; {
	case kind.IsText(), kind.IsBinary():
		return f.text()
	case kind == row.KindRow:
		return f.record()
	case kind == row.KindArray:
		return f.array()
	case kind.IsNested():
		return f.pairs()
	default:
		return f.scalar(), scalarBytes
	}
}

func (f field) scalar() generator {
	switch kind := f.typ.Kind; {
	case kind == row.KindBoolean:
		return between(0, 1)
	case kind.IsInteger():
		return f.integer(^codec.MaxInteger(kind), codec.MaxInteger(kind))
	case kind == row.KindIntervalMonths:
		return f.integer(0, 9999*12)
	case kind == row.KindIntervalMillis:
		return f.integer(0, 99*24*time.Hour.Milliseconds())
	case kind.IsFloating():
		return f.float()
	case kind == row.KindDecimal:
		return f.decimal()
	case kind == row.KindDate, kind == row.KindTime, kind.IsTimestamp():
		return f.clock()
	default:
		return func(*state, int64) row.Value { return row.Null }
	}
}

// bounds reads 'min' and 'max', which are both inclusive.
func (f field) bounds(lowest, highest row.Value) (low, high row.Value) {
	low, high = f.value("min", lowest), f.value("max", highest)
	if row.Compare(f.typ, low, high) > 0 {
		f.options.Fail(f.prefix+"max", "is %s, but must not be below the min, %s",
			codec.AppendText(nil, f.typ, high), codec.AppendText(nil, f.typ, low))
	}
	return low, high
}

func (f field) integer(lowest, highest int64) generator {
	low, high := f.bounds(row.Int(lowest), row.Int(highest))
	return between(low.Int(), high.Int())
}

func between(low, high int64) generator {
	count := uint64(high-low) + 1
	if count == 0 {
		return func(*state, int64) row.Value { return row.Int(int64(rand.Uint64())) }
	}
	return func(*state, int64) row.Value { return row.Int(low + int64(rand.Uint64N(count))) }
}

func (f field) float() generator {
	single, highest := f.typ.Kind == row.KindFloat, math.MaxFloat64
	if single {
		highest = math.MaxFloat32
	}
	lowValue, highValue := f.bounds(row.Float(0), row.Float(highest))
	low, high := lowValue.Float(), highValue.Float()
	if math.IsNaN(low*0 + high*0) {
		f.options.Fail(f.prefix+"max", "and the min must be finite numbers")
	}
	return func(*state, int64) row.Value {
		share := rand.Float64()
		x := min(max(low*(1-share)+high*share, low), high) // high-low could overflow
		if single {
			x = float64(float32(x))
		}
		return row.Float(x)
	}
}

func (f field) decimal() generator {
	one := big.NewInt(1)
	largest := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(f.typ.Precision)), nil)
	low, high := f.bounds(row.Int(0), row.BigInt(largest.Sub(largest, one)))
	if low.IsNumber() && high.IsNumber() {
		return between(low.Int(), high.Int())
	}
	first, count := low.BigInt(new(big.Int)), high.BigInt(new(big.Int))
	count.Add(count.Sub(count, first), one)
	return func(s *state, _ int64) row.Value {
		n, _ := cryptorand.Int(cryptorand.Reader, count) // the system's reader never fails
		return s.arena.BigInt(n.Add(n, first))
	}
}

// clock gives the present in UTC or, for a timestamp, a moment up to 'max-past' before it.
func (f field) clock() generator {
	const day = 24 * time.Hour
	kind, step := f.typ.Kind, time.Duration(math.Pow10(9-f.typ.Precision))
	var past time.Duration
	if kind.IsTimestamp() {
		past = f.options.Duration(f.prefix+"max-past", 0)
	}
	return func(s *state, _ int64) row.Value {
		switch kind {
		case row.KindDate:
			return row.Int(s.now.UnixNano() / int64(day))
		case row.KindTime:
			return row.Int(s.now.Truncate(step).UnixNano() % int64(day))
		default:
			return row.Time(s.now.Add(-time.Duration(rand.Uint64N(uint64(past) + 1))).Truncate(step))
		}
	}
}

// text makes hexadecimal digits, or any bytes.
func (f field) text() (generator, float64) {
	const digits = "0123456789abcdef"
	t, binary := f.typ, f.typ.Kind.IsBinary()
	length, varies := int64(max(t.Precision, 1)), false
	if t.Kind == row.KindVarchar || t.Kind == row.KindVarbinary {
		fallback := int64(cmp.Or(t.Precision, defaultTextLength))
		length = f.options.Int(f.prefix+"length", fallback, 0, int64(cmp.Or(t.Precision, batchBytes)))
		varies = f.options.Bool(f.prefix+"var-len", false) && length > 0
	} else {
		f.options.Int(f.prefix+"length", length, length, length)
	}
	return func(s *state, _ int64) row.Value {
		text, size := s.arena.Buffer(), length
		if varies {
			size = 1 + rand.Int64N(length)
		}
		for i, bits := int64(0), uint64(0); i < size; i, bits = i+1, bits>>8 {
			if i%8 == 0 {
				bits = rand.Uint64()
			}
			if binary {
				text = append(text, byte(bits))
			} else {
				text = append(text, digits[bits%16])
			}
		}
		return s.arena.Keep(text)
	}, float64(scalarBytes + length)
}

func (f field) record() (generator, float64) {
	parts, total := make([]generator, len(f.typ.Fields)), float64(scalarBytes)
	for i, c := range f.typ.Fields {
		generate, size := f.part(c.Name, &c.Type).random()
		parts[i], total = generate, total+size
	}
	return list(len(parts), func(i int) generator { return parts[i] }), total
}

func (f field) listLength() int {
	return int(f.options.Int(f.prefix+"length", defaultListLength, 0, batchBytes/scalarBytes))
}

func (f field) array() (generator, float64) {
	length := f.listLength()
	element, size := f.part("element", f.typ.Elem).random()
	return list(length, func(int) generator { return element }), scalarBytes + float64(length)*size
}

func list(length int, part func(i int) generator) generator {
	var encoded []byte
	return func(s *state, n int64) row.Value {
		encoded = encoded[:0]
		for i := range length {
			encoded = row.AppendValue(encoded, part(i)(s, n))
		}
		return s.arena.Copy(encoded)
	}
}

// pairs makes a MAP or a MULTISET from 'length' draws. A key that is drawn again is kept once, or counted.
func (f field) pairs() (generator, float64) {
	length, keyField := f.listLength(), f.part("element", f.typ.Elem)
	var value generator
	valueSize := float64(scalarBytes)
	if f.typ.Kind == row.KindMap {
		keyField = f.part("key", f.typ.Key)
		value, valueSize = f.part("value", f.typ.Elem).random()
	}
	key, keySize := keyField.random()
	var keys []row.Value
	var encoded []byte
	return func(s *state, n int64) row.Value {
		keys, encoded = keys[:0], encoded[:0]
		for range length {
			keys = append(keys, key(s, n))
		}
		slices.SortFunc(keys, func(a, b row.Value) int { return row.Compare(keyField.typ, a, b) })
		for first, end := 0, 0; first < len(keys); first = end {
			for end < len(keys) && keys[end].Same(keys[first]) {
				end++
			}
			paired := row.Int(int64(end - first))
			if value != nil {
				paired = value(s, n)
			}
			encoded = row.AppendValue(row.AppendValue(encoded, keys[first]), paired)
		}
		return s.arena.Copy(encoded)
	}, scalarBytes + float64(length)*(keySize+valueSize)
}
