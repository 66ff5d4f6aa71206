package expr

import (
	"math"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

// conversion changes a value that is not NULL to another type. A nil run means that the value stays as it is.
type conversion struct {
	run     unaryBody
	canFail bool
}

// Cast is CAST(e AS to).
func Cast(e *Expr, to row.Type) (*Expr, error) {
	how, ok := convert(&e.typ, &to, true)
	switch {
	case !ok && e.typ.Kind.IsTimestamp() && to.Kind.IsNumeric():
		return nil, badSQL("cannot cast %s to %s; use EXTRACT(EPOCH FROM …)", e.typ, to)
	case !ok && e.typ.Kind.IsNumeric() && to.Kind.IsTimestamp():
		return nil, badSQL("cannot cast %s to %s; use TO_TIMESTAMP_LTZ", e.typ, to)
	case !ok:
		return nil, badSQL("cannot cast %s to %s", e.typ, to)
	case e.typ.Equal(to) && e.typ.Collation == nil:
		return e, nil
	default:
		return converted("CAST", e, to, how), nil
	}
}

// Assign converts e as INSERT INTO does for a column of the given type. It neither cuts nor pads text.
func Assign(e *Expr, to row.Type) (*Expr, error) {
	if e.typ.Equal(to) {
		return e, nil
	}
	if e.form == formConstant && e.typ.Kind.IsText() && isTemporal(to.Kind) {
		return Cast(e, to)
	}
	how, ok := convert(&e.typ, &to, false)
	if !ok {
		return nil, badSQL("%s does not convert to %s by itself; add a CAST", e.typ, to)
	}
	return converted("CAST", e, to, how), nil
}

// widen is Assign to a type that is known to take e, such as one from Common.
func widen(e *Expr, to row.Type) *Expr {
	how, _ := convert(&e.typ, &to, false)
	if how.run == nil && (e.typ.Equal(to) || e.typ.Kind.IsText()) {
		return e
	}
	return converted("CAST", e, to, how)
}

func converted(op string, e *Expr, to row.Type, how conversion) *Expr {
	k := call{name: op, args: []*Expr{e}}
	to.NotNull = e.typ.NotNull && op == "CAST"
	return k.node(to, how.canFail, buildUnary(how.run))
}

// TryCast hides a failure of the conversion, but not one of its operand.
func TryCast(e *Expr, to row.Type) (*Expr, error) {
	how, ok := convert(&e.typ, &to, true)
	if !ok || !how.canFail {
		return Cast(e, to)
	}
	return converted("TRY_CAST", e, to, conversion{run: func(c *Context, v row.Value) row.Value {
		earlier := c.Err
		c.Err = nil
		v = how.run(c, v)
		if c.Err != nil {
			v = row.Null
		}
		c.Err = earlier
		return v
	}}), nil
}

func convert(from, to *row.Type, explicit bool) (conversion, bool) {
	source, target := from.Kind, to.Kind
	switch {
	case source == row.KindNull || from.Equal(*to):
		return conversion{}, true
	case source.IsNumeric() && target.IsNumeric():
		return convertNumber(from, to), true
	case source.IsNested() && source == target:
		return convertNested(from, to, explicit)
	case hasDate(source) && hasDate(target), source == row.KindTime && target == row.KindTime:
		return convertTemporal(from, to), true
	case !explicit:
		return conversion{}, source.IsText() && target.IsText() || source.IsBinary() && target.IsBinary()
	case target.IsText() || target.IsBinary() && isString(source):
		return conversion{run: toString(from, to)}, true
	case source.IsText():
		return fromText(to)
	case source.IsTimestamp() && target == row.KindTime, source == row.KindTime && target.IsTimestamp():
		return convertTemporal(from, to), true
	case source == row.KindBoolean && target.IsNumeric(), isInterval(source) && target.IsInteger():
		return convertNumber(&row.BigIntType, to), true
	case source.IsInteger() && isInterval(target):
		return conversion{}, true
	case source.IsNumeric() && target == row.KindBoolean:
		return conversion{run: func(_ *Context, v row.Value) row.Value {
			return row.Bool(!v.Same(row.Int(0)) && (!source.IsFloating() || v.Float() != 0))
		}}, true
	default:
		return conversion{}, false
	}
}

// checked makes a conversion of a function that reports whether its result fits.
func checked(from, to *row.Type, change func(row.Value) (row.Value, bool)) conversion {
	return conversion{canFail: true, run: func(c *Context, v row.Value) row.Value {
		if result, ok := change(v); ok {
			return result
		}
		return c.fail("numeric overflow: %s does not fit in %s", show(from, v), to)
	}}
}

func convertNumber(from, to *row.Type) conversion {
	switch {
	case to.Kind.IsFloating():
		return toFloat(from, to)
	case to.Kind == row.KindDecimal:
		return toDecimal(from, to)
	case from.Kind.IsInteger() && from.Kind <= to.Kind:
		return conversion{}
	}
	bits := integerBits(to.Kind)
	if from.Kind.IsFloating() {
		return checked(from, to, func(v row.Value) (row.Value, bool) {
			f := v.Float()
			return row.Int(int64(f)), f >= -(1<<63) && f < 1<<63 && fitsBits(int64(f), bits)
		})
	}
	return checked(from, to, func(v row.Value) (row.Value, bool) {
		v = decimal.Truncate(v, from.Scale, 0)
		return v, v.IsNumber() && fitsBits(v.Int(), bits)
	})
}

func toFloat(from, to *row.Type) conversion {
	switch {
	case from.Kind == row.KindFloat:
		return conversion{}
	case from.Kind == row.KindDouble:
		return checked(from, to, func(v row.Value) (row.Value, bool) {
			f := float64(float32(v.Float()))
			return row.Float(f), !math.IsInf(f, 0) || math.IsInf(v.Float(), 0)
		})
	case from.Kind.IsInteger():
		return conversion{run: func(_ *Context, v row.Value) row.Value { return floatOf(to.Kind, float64(v.Int())) }}
	default:
		return conversion{run: func(_ *Context, v row.Value) row.Value { return floatOf(to.Kind, decimal.ToFloat(v, from.Scale)) }}
	}
}

func floatOf(kind row.Kind, f float64) row.Value {
	if kind == row.KindFloat {
		f = float64(float32(f))
	}
	return row.Float(f)
}

func toDecimal(from, to *row.Type) conversion {
	if from.Kind.IsFloating() {
		return checked(from, to, func(v row.Value) (row.Value, bool) {
			v, ok := decimal.FromFloat(v.Float(), to.Scale)
			return v, ok && decimal.Fits(v, to.Precision)
		})
	}
	precision, scale := digits(from)
	if scale <= to.Scale && precision-scale <= to.Precision-to.Scale {
		return rescaling(scale, to.Scale)
	}
	return checked(from, to, func(v row.Value) (row.Value, bool) {
		v = decimal.Rescale(v, scale, to.Scale)
		return v, decimal.Fits(v, to.Precision)
	})
}

func rescaling(from, to int) conversion {
	if from == to {
		return conversion{}
	}
	return conversion{run: func(_ *Context, v row.Value) row.Value { return decimal.Rescale(v, from, to) }}
}

func convertTemporal(from, to *row.Type) conversion {
	if from.Kind.IsTimestamp() && to.Kind.IsTimestamp() && from.Precision <= to.Precision {
		return conversion{}
	}
	return conversion{run: func(_ *Context, v row.Value) row.Value { return fromInstant(to, toInstant(from.Kind, v)) }}
}

func convertNested(from, to *row.Type, explicit bool) (conversion, bool) {
	if len(from.Fields) != len(to.Fields) {
		return conversion{}, false
	}
	steps, changes := make([]unaryBody, partCount(to)), false
	for i := range steps {
		how, ok := convert(from.Part(i), to.Part(i), explicit)
		if !ok {
			return conversion{}, false
		}
		steps[i], changes = how.run, changes || how.run != nil
	}
	if !changes {
		return conversion{}, true
	}
	return conversion{canFail: true, run: eachPart(to, steps)}, true
}

// partCount is the period with which the types of a list's parts repeat.
func partCount(t *row.Type) int {
	return map[row.Kind]int{row.KindArray: 1, row.KindMap: 2, row.KindMultiset: 2, row.KindRow: len(t.Fields)}[t.Kind]
}

// eachPart changes the parts of a list into those of type to. A nil step leaves its parts alone.
func eachPart(to *row.Type, steps []unaryBody) unaryBody {
	return func(c *Context, v row.Value) row.Value {
		base := len(c.stack)
		parts := c.unpack(v)
		for i, part := range parts {
			if step := steps[i%len(steps)]; step != nil && !part.IsNull() {
				parts[i] = step(c, part)
			}
		}
		if to.Kind == row.KindMap || to.Kind == row.KindMultiset {
			parts = sortEntries(to, parts)
		}
		v = c.pack(parts)
		c.stack = c.stack[:base]
		return v
	}
}

// asText is CAST(v AS STRING).
func (c *Context) asText(t *row.Type, v row.Value) row.Value {
	if t.Kind.IsText() {
		return v
	}
	return c.Arena.Keep(codec.AppendText(c.Arena.Buffer(), t, v))
}
