package expr

import (
	"math"

	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

var arithmeticFamily = family{
	title: "Arithmetic",
	notes: "Two integers give the wider of their types, and a float makes the result a float. A DECIMAL result is rounded half up; " +
		"where it would need over 38 digits it gives up scale, down to 6. " +
		"An exact result that does not fit its type fails the row, as does an exact division by zero.",
	functions: []*function{
		def("+(a, b)", "Adds numbers or intervals, or an interval to a date or time. A DECIMAL has the greater scale.", arithmetic).
			written("a + b"),
		def("-(a, b)", "Subtracts, likewise.", arithmetic).written("a - b"),
		def("*(a, b)", "Multiplies numbers, or an interval by a number. A DECIMAL has the sum of the scales.", arithmetic).
			written("a * b"),
		def("/(a, b)", "Divides; integers toward zero. A DECIMAL has a's scale plus b's precision plus 1, and at least 6.", arithmetic).
			written("a / b"),
		def("%(a NUMBER, b NUMBER)", "The remainder, with the sign of a.", arithmetic).
			written("a % b").also("MOD"),
		def("NEG(a)", "Negates a number or an interval.", negate).written("-a"),
	},
}

func arithmetic(k *call) (*Expr, error) {
	if isInterval(k.kind(0)) || isInterval(k.kind(1)) {
		return intervalArithmetic(k)
	}
	t, ok := Common(k.args[0].typ, k.args[1].typ)
	switch {
	case !ok || !t.Kind.IsNumeric() && t.Kind != row.KindNull:
		return nil, k.mismatch()
	case k.kind(0) == row.KindNull || k.kind(1) == row.KindNull:
		return Constant(row.Null, t), nil
	case t.Kind.IsFloating():
		k.args[0], k.args[1] = widen(k.args[0], t), widen(k.args[1], t)
		return k.binary(t, safe, floatArithmetic(k.name, t.Kind)), nil
	case t.Kind == row.KindDecimal:
		return decimalArithmetic(k), nil
	case k.name == "%":
		t = k.args[1].typ
	}
	return integerArithmetic(k, t), nil
}

func floatArithmetic(op string, kind row.Kind) binaryBody {
	switch op {
	case "+":
		return func(_ *Context, a, b row.Value) row.Value { return floatOf(kind, a.Float()+b.Float()) }
	case "-":
		return func(_ *Context, a, b row.Value) row.Value { return floatOf(kind, a.Float()-b.Float()) }
	case "*":
		return func(_ *Context, a, b row.Value) row.Value { return floatOf(kind, a.Float()*b.Float()) }
	case "/":
		return func(_ *Context, a, b row.Value) row.Value { return floatOf(kind, a.Float()/b.Float()) }
	default:
		return func(_ *Context, a, b row.Value) row.Value { return floatOf(kind, math.Mod(a.Float(), b.Float())) }
	}
}

// exactFailure explains why a binary operator has no result of type t.
func (k *call) exactFailure(t row.Type) binaryBody {
	op, left, right := k.name, k.typeOf(0), k.typeOf(1)
	return func(c *Context, a, b row.Value) row.Value {
		if (op == "/" || op == "%") && decimal.Sign(b) == 0 {
			return c.fail("division by zero in %s %s %s", show(left, a), op, show(right, b))
		}
		return c.fail("numeric overflow: %s %s %s does not fit in %s", show(left, a), op, show(right, b), t)
	}
}

func integerArithmetic(k *call, t row.Type) *Expr {
	operate := map[string]func(a, b row.Value) row.Value{
		"+": decimal.Add, "-": decimal.Sub, "*": decimal.Mul, "/": quotient, "%": decimal.Mod,
	}[k.name]
	bits, divides, failure := integerBits(t.Kind), k.name == "/" || k.name == "%", k.exactFailure(t)
	divisor, _ := k.args[1].AsConstant()
	return k.binary(t, !divides || divisor.Int() <= 0, func(c *Context, a, b row.Value) row.Value {
		if !divides || b.Int() != 0 {
			if v := operate(a, b); v.IsNumber() && fitsBits(v.Int(), bits) {
				return v
			}
		}
		return failure(c, a, b)
	})
}

func quotient(a, b row.Value) row.Value {
	if b.Int() == -1 {
		return decimal.Neg(a)
	}
	return row.Int(a.Int() / b.Int())
}

// minReducedScale is how many fractional digits a result keeps when it has too many in all.
const minReducedScale = 6

func decimalResult(op string, a, b *row.Type) row.Type {
	p1, s1 := digits(a)
	p2, s2 := digits(b)
	var whole, scale int
	switch op {
	case "+", "-":
		whole, scale = max(p1-s1, p2-s2)+1, max(s1, s2)
	case "*":
		whole, scale = p1-s1+p2-s2+1, s1+s2
	case "/":
		whole, scale = p1-s1+s2, max(minReducedScale, s1+p2+1)
	default:
		whole, scale = min(p1-s1, p2-s2), max(s1, s2)
	}
	if whole+scale <= row.MaxDecimalPrecision {
		return row.DecimalType(whole+scale, scale)
	}
	return row.DecimalType(row.MaxDecimalPrecision, max(row.MaxDecimalPrecision-whole, min(scale, minReducedScale)))
}

func decimalArithmetic(k *call) *Expr {
	t, s1, s2 := decimalResult(k.name, k.typeOf(0), k.typeOf(1)), k.typeOf(0).Scale, k.typeOf(1).Scale
	var operate func(a, b row.Value) row.Value
	switch k.name {
	case "*":
		operate = func(a, b row.Value) row.Value { return decimal.Rescale(decimal.Mul(a, b), s1+s2, t.Scale) }
	case "/":
		operate = func(a, b row.Value) row.Value { return decimal.Div(a, b, t.Scale+s2-s1) }
	default:
		aligned := map[string]func(a, b row.Value) row.Value{"+": decimal.Add, "-": decimal.Sub, "%": decimal.Mod}[k.name]
		scale := max(s1, s2)
		operate = func(a, b row.Value) row.Value {
			return decimal.Rescale(aligned(decimal.Rescale(a, s1, scale), decimal.Rescale(b, s2, scale)), scale, t.Scale)
		}
	}
	divides, failure := k.name == "/" || k.name == "%", k.exactFailure(t)
	return k.binary(t, divides || t.Precision == row.MaxDecimalPrecision, func(c *Context, a, b row.Value) row.Value {
		if !divides || decimal.Sign(b) != 0 {
			if v := operate(a, b); decimal.Fits(v, t.Precision) {
				return v
			}
		}
		return failure(c, a, b)
	})
}

// fitsExact reports whether an unscaled number is a value of an exact or interval type.
func fitsExact(t *row.Type, v row.Value) bool {
	if t.Kind == row.KindDecimal {
		return decimal.Fits(v, t.Precision)
	}
	return v.IsNumber() && fitsBits(v.Int(), integerBits(t.Kind))
}

// sameType is a function from a number or interval to one of its type.
func (k *call) sameType(exact func(row.Value) row.Value, float func(float64) float64) (*Expr, error) {
	t, name := k.typeOf(0), k.name
	switch {
	case t.Kind.IsFloating():
		return k.unary(*t, safe, func(_ *Context, v row.Value) row.Value { return row.Float(float(v.Float())) }), nil
	case !isExact(t.Kind) && !isInterval(t.Kind) && t.Kind != row.KindNull:
		return nil, k.mismatch()
	}
	return k.unary(*t, fallible, func(c *Context, v row.Value) row.Value {
		if result := exact(v); fitsExact(t, result) {
			return result
		}
		return c.fail("numeric overflow: %s(%s) does not fit in %s", name, show(t, v), t)
	}), nil
}

func negate(k *call) (*Expr, error) {
	return k.sameType(decimal.Neg, func(f float64) float64 { return -f })
}
