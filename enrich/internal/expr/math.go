package expr

import (
	"math"
	"math/rand/v2"

	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

var mathFamily = family{
	title: "Mathematics",
	notes: "A DOUBLE parameter takes any number. Angles are in radians. Outside its domain a function gives NaN or an infinity.",
	functions: []*function{
		def("ABS(x)", "A number or an interval without its sign.", absolute),
		def("SIGN(x NUMBER)", "-1, 0 or 1, in the type of x.", sign),
		def("FLOOR(x, [unit KEYWORD])", "Rounds a number down, or a time down to a unit. Weeks start on Sunday.", toWhole(-1, math.Floor)).
			written("FLOOR(x [TO unit])"),
		def("CEIL(x, [unit KEYWORD])", "Rounds up, likewise.", toWhole(1, math.Ceil)).written("CEIL(x [TO unit])").also("CEILING"),
		def("ROUND(x NUMBER, [places INT])", "Rounds half away from zero, by default to 0 places.", toPlaces(decimal.Rescale)),
		def("TRUNCATE(x NUMBER, [places INT])", "Rounds toward zero.", toPlaces(decimal.Truncate)),
		def("POWER(x DOUBLE, y DOUBLE)", "x to the power y.", ofTwoDoubles(math.Pow)),
		def("SQRT(x DOUBLE)", "The square root.", ofDouble(math.Sqrt)),
		def("EXP(x DOUBLE)", "e to the power x.", ofDouble(math.Exp)),
		def("LN(x DOUBLE)", "The natural logarithm.", ofDouble(math.Log)),
		def("LOG10(x DOUBLE)", "The logarithm to base 10.", ofDouble(log10)),
		def("LOG2(x DOUBLE)", "The logarithm to base 2.", ofDouble(func(x float64) float64 { return logTo(2, x) })),
		def("LOG(a DOUBLE, [b DOUBLE])", "The logarithm to a base, by default e.", logarithm).written("LOG([base DOUBLE], x DOUBLE)"),
		def("SIN(x DOUBLE)", "The sine.", ofDouble(math.Sin)),
		def("COS(x DOUBLE)", "The cosine.", ofDouble(math.Cos)),
		def("TAN(x DOUBLE)", "The tangent.", ofDouble(math.Tan)),
		def("COT(x DOUBLE)", "The cotangent.", ofDouble(func(x float64) float64 { return 1 / math.Tan(x) })),
		def("ASIN(x DOUBLE)", "The arc sine.", ofDouble(math.Asin)),
		def("ACOS(x DOUBLE)", "The arc cosine.", ofDouble(math.Acos)),
		def("ATAN(x DOUBLE)", "The arc tangent.", ofDouble(math.Atan)),
		def("ATAN2(y DOUBLE, x DOUBLE)", "The angle of the point (x, y).", ofTwoDoubles(math.Atan2)),
		def("SINH(x DOUBLE)", "The hyperbolic sine.", ofDouble(math.Sinh)),
		def("COSH(x DOUBLE)", "The hyperbolic cosine.", ofDouble(math.Cosh)),
		def("TANH(x DOUBLE)", "The hyperbolic tangent.", ofDouble(math.Tanh)),
		def("DEGREES(x DOUBLE)", "Radians as degrees.", ofDouble(func(x float64) float64 { return x * (180 / math.Pi) })),
		def("RADIANS(x DOUBLE)", "Degrees as radians.", ofDouble(func(x float64) float64 { return x * (math.Pi / 180) })),
		def("PI()", "π.", fixed(math.Pi)),
		def("E()", "The base of the natural logarithm.", fixed(math.E)),
		def("RAND([seed INT])", "A random DOUBLE from 0 up to 1. The seed is not used.", random),
		def("RAND_INTEGER(a INT, [b INT])", "A random INT from 0 up to the bound. The seed is not used.", randomInteger).
			written("RAND_INTEGER([seed INT], bound INT)"),
	},
}

func fixed(x float64) rule {
	return func(*call) (*Expr, error) { return Constant(row.Float(x), row.DoubleType), nil }
}

func ofDouble(f func(float64) float64) rule {
	return func(k *call) (*Expr, error) {
		return k.unary(row.DoubleType, safe, func(_ *Context, v row.Value) row.Value { return row.Float(f(v.Float())) }), nil
	}
}

func ofTwoDoubles(f func(x, y float64) float64) rule {
	return func(k *call) (*Expr, error) {
		return k.binary(row.DoubleType, safe, func(_ *Context, a, b row.Value) row.Value { return row.Float(f(a.Float(), b.Float())) }), nil
	}
}

// log10 is exact at the powers of ten, which math.Log10 is not.
func log10(x float64) float64 {
	result := math.Log10(x)
	if whole := math.Round(result); math.Abs(whole) <= 308 && math.Pow10(int(whole)) == x {
		return whole
	}
	return result
}

func logTo(base, x float64) float64 { return math.Log(x) / math.Log(base) }

func logarithm(k *call) (*Expr, error) {
	if len(k.args) == 1 {
		return ofDouble(math.Log)(k)
	}
	return ofTwoDoubles(logTo)(k)
}

func absolute(k *call) (*Expr, error) {
	return k.sameType(func(v row.Value) row.Value { return decimal.Mul(v, row.Int(int64(decimal.Sign(v)))) }, math.Abs)
}

func sign(k *call) (*Expr, error) {
	scale := k.typeOf(0).Scale
	return k.sameType(
		func(v row.Value) row.Value { return decimal.Rescale(row.Int(int64(decimal.Sign(v))), 0, scale) },
		func(f float64) float64 {
			if f == 0 || math.IsNaN(f) {
				return f
			}
			return math.Copysign(1, f)
		})
}

// toWhole is FLOOR for direction -1 and CEIL for 1.
func toWhole(direction int, float func(float64) float64) rule {
	return func(k *call) (*Expr, error) {
		if len(k.args) == 2 {
			return roundTime(k, direction > 0)
		}
		t := k.typeOf(0)
		if t.Kind != row.KindDecimal {
			return k.sameType(func(v row.Value) row.Value { return v }, float)
		}
		return k.unary(row.DecimalType(t.Precision, 0), safe, func(_ *Context, v row.Value) row.Value {
			whole := decimal.Truncate(v, t.Scale, 0)
			if decimal.Compare(v, decimal.Rescale(whole, 0, t.Scale)) == direction {
				return decimal.Add(whole, row.Int(int64(direction)))
			}
			return whole
		}), nil
	}
}

// maxPlaces is past the digits of any number, so that more places change no result.
const maxPlaces = 400

func toPlaces(reduce func(v row.Value, from, to int) row.Value) rule {
	return func(k *call) (*Expr, error) {
		if len(k.args) == 1 {
			k.args = append(k.args, Constant(row.Int(0), row.IntType))
		}
		name, from, t := k.name, k.typeOf(0), *k.typeOf(0)
		clamp := func(places row.Value) int { return int(max(min(places.Int(), maxPlaces), -maxPlaces)) }
		if t.Kind.IsFloating() {
			return k.binary(t, safe, func(_ *Context, v, places row.Value) row.Value {
				if unscaled, scale, ok := decimal.Shortest(v.Float()); ok && clamp(places) < scale {
					return floatOf(t.Kind, decimal.ToFloat(reduce(unscaled, scale, clamp(places)), clamp(places)))
				}
				return v
			}), nil
		}
		if places, known := k.args[1].AsConstant(); known && t.Kind == row.KindDecimal && clamp(places) < t.Scale {
			scale := max(clamp(places), 0)
			t = row.DecimalType(min(t.Precision-t.Scale+scale+1, row.MaxDecimalPrecision), scale)
		}
		return k.binary(t, fallible, func(c *Context, v, places row.Value) row.Value {
			scale := min(clamp(places), from.Scale)
			if result := decimal.Rescale(reduce(v, from.Scale, scale), scale, t.Scale); fitsExact(&t, result) {
				return result
			}
			return c.fail("numeric overflow: %s(%s, %d) does not fit in %s", name, show(from, v), places.Int(), t)
		}), nil
	}
}

func random(k *call) (*Expr, error) {
	return k.volatile(row.DoubleType, safe, func(*Context, []row.Value) row.Value { return row.Float(rand.Float64()) }), nil
}

func randomInteger(k *call) (*Expr, error) {
	return k.volatile(row.IntType, fallible, func(c *Context, args []row.Value) row.Value {
		bound := args[len(args)-1].Int()
		if bound < 1 || bound > math.MaxInt32 {
			return c.fail("RAND_INTEGER needs a positive INT as its bound, not %d", bound)
		}
		return row.Int(rand.Int64N(bound))
	}), nil
}
