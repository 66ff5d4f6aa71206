package operator

import (
	"fmt"
	"math"
	"math/big"

	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

// Spread says which measure of variation is wanted.
type Spread struct {
	Name string
	// Sample divides by one less than the count. Root gives the standard deviation.
	Sample, Root bool
}

func (s Spread) divisor(count int64) int64 {
	if s.Sample {
		return count - 1
	}
	return count
}

// ExactVariance is the variance of integers or decimals. Slots: the count, the total, and the total of the squares.
//
// It computes (Σx² - (Σx)²/n) / n and rounds where Flink does: each division of integers toward zero,
// and each step on decimals to 6 places.
type ExactVariance struct {
	Spread
	In, Out row.Type
}

const varianceScale = 6

// Slots implements Fold.
func (*ExactVariance) Slots() int { return 3 }

// Add implements Fold.
func (*ExactVariance) Add(_ *Env, _ Group, slots, args []row.Value, weight int64) {
	if args[0].IsNull() {
		return
	}
	if slots[1].IsNull() {
		slots[1], slots[2] = row.Int(0), row.Int(0)
	}
	bump(&slots[0], weight)
	term := decimal.Mul(args[0], row.Int(weight))
	slots[1], slots[2] = decimal.Add(slots[1], term), decimal.Add(slots[2], decimal.Mul(term, args[0]))
}

// Result implements Fold.
func (v *ExactVariance) Result(slots []row.Value) (row.Value, error) {
	count := slots[0].Int()
	if v.divisor(count) <= 0 {
		return row.Null, nil
	}
	compute := v.ofIntegers
	if v.Out.Kind == row.KindDecimal {
		compute = v.ofDecimals
	}
	if result, fits := compute(count, decimal.Mul(slots[1], slots[1]), slots[2]); fits {
		return result, nil
	}
	return row.Null, fmt.Errorf("%s overflows %s; CAST its argument to DOUBLE", v.Name, v.Out)
}

func (v *ExactVariance) ofIntegers(count int64, totalSquared, squares row.Value) (row.Value, bool) {
	n := totalSquared.BigInt(new(big.Int))
	n.Sub(squares.BigInt(new(big.Int)), n.Quo(n, big.NewInt(count)))
	n.Quo(n, big.NewInt(v.divisor(count)))
	if v.Root {
		n.Sqrt(n)
	}
	return row.BigInt(n), n.BitLen() < 8<<(v.Out.Kind-row.KindTinyInt)
}

func (v *ExactVariance) ofDecimals(count int64, totalSquared, squares row.Value) (row.Value, bool) {
	rounded := func(square row.Value) row.Value { return decimal.Rescale(square, 2*v.In.Scale, varianceScale) }
	variance := decimal.Sub(rounded(squares), decimal.Div(rounded(totalSquared), row.Int(count), 0))
	if decimal.Sign(variance) < 0 { // by rounding alone
		variance = row.Int(0)
	}
	variance = decimal.Div(variance, row.Int(v.divisor(count)), 0)
	result := decimal.Rescale(variance, varianceScale, v.Out.Scale)
	if v.Root {
		result, _ = decimal.FromFloat(math.Sqrt(decimal.ToFloat(variance, varianceScale)), v.Out.Scale)
	}
	return result, decimal.Fits(result, v.Out.Precision)
}

// FloatVariance is the variance of floats, exact until the result is rounded.
// Slots: the count; the total and the total of the squares, each as in FloatSum; and the count of values that are not finite.
type FloatVariance struct {
	Spread
	Out row.Type

	adder binaryAdder
}

// Slots implements Fold.
func (*FloatVariance) Slots() int { return 6 }

// Add implements Fold.
func (v *FloatVariance) Add(env *Env, _ Group, slots, args []row.Value, weight int64) {
	if args[0].IsNull() {
		return
	}
	bump(&slots[0], weight)
	if f := args[0].Float(); math.IsNaN(f) || math.IsInf(f, 0) {
		bump(&slots[5], weight)
	} else if f != 0 {
		mantissa, exponent := splitFloat(f)
		v.adder.add(env, slots[1:3], exponent, mantissa, weight)
		v.adder.add(env, slots[3:5], 2*exponent, mantissa, mantissa, weight)
	}
}

// Result implements Fold.
func (v *FloatVariance) Result(slots []row.Value) (row.Value, error) {
	count := slots[0].Int()
	if v.divisor(count) <= 0 {
		return row.Null, nil
	}
	if slots[5].Int() > 0 {
		return row.Float(math.NaN()), nil
	}
	// n·Σx² - (Σx)² is computed with enough bits to lose none.
	total, squares, n := binaryTotal(slots[1:3]), binaryTotal(slots[3:5]), new(big.Float).SetInt64(count)
	total = new(big.Float).SetPrec(2*total.Prec()).Mul(total, total)
	squares = new(big.Float).SetPrec(squares.Prec()+64).Mul(squares, n)
	variance := new(big.Float).SetPrec(128).Sub(squares, total)
	variance.Quo(variance, n).Quo(variance, n.SetInt64(v.divisor(count)))
	if v.Root {
		variance.Sqrt(variance)
	}
	return roundedTo(v.Out, variance, v.Name)
}
