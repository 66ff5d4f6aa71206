package operator

import (
	"fmt"
	"math"
	"math/big"

	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

func bump(slot *row.Value, by int64) { *slot = row.Int(slot.Int() + by) }

// Count counts the rows that have no NULL argument. Slot: the count.
type Count struct{}

// Slots implements Fold.
func (Count) Slots() int { return 1 }

// Add implements Fold.
func (Count) Add(_ *Env, _ Group, slots, args []row.Value, weight int64) {
	for _, arg := range args {
		if arg.IsNull() {
			return
		}
	}
	bump(&slots[0], weight)
}

func (Count) addAll(_ *Env, r foldRows) {
rows:
	for i, g := range r.groups {
		if r.weights[i] == 0 {
			continue
		}
		for _, arg := range r.args {
			if r.in.Values[(r.start+i)*r.in.Width+arg].IsNull() {
				continue rows
			}
		}
		bump(&r.slots[int(g)*r.width], r.weights[i])
	}
}

// Result implements Fold.
func (Count) Result(slots []row.Value) (row.Value, error) { return row.Int(slots[0].Int()), nil }

// ExactSum is SUM or AVG of integers or decimals. Slots: the count, and the
// total with no bound, so that a group which overflowed recovers by retraction.
type ExactSum struct {
	In, Out row.Type
	Average bool
}

// Slots implements Fold.
func (*ExactSum) Slots() int { return 2 }

// Add implements Fold.
func (*ExactSum) Add(_ *Env, _ Group, slots, args []row.Value, weight int64) {
	v, total := args[0], slots[1]
	if v.IsNull() {
		return
	}
	bump(&slots[0], weight)
	if total.IsNull() {
		total = row.Int(0)
	}
	if weight != 1 {
		v = decimal.Mul(v, row.Int(weight))
	}
	slots[1] = decimal.Add(total, v)
}

func (s *ExactSum) addAll(env *Env, r foldRows) {
	for i, g := range r.groups {
		arg, slots, weight := r.in.Values[(r.start+i)*r.in.Width+r.args[0]:][:1], r.slots[int(g)*r.width:][:2], r.weights[i]
		v, total := arg[0].Int(), slots[1].Int()
		if sum := total + v; weight == 1 && arg[0].IsNumber() && slots[1].IsNumber() && (sum > total) == (v > 0) {
			slots[0], slots[1] = row.Int(slots[0].Int()+1), row.Int(sum)
		} else if weight != 0 {
			s.Add(env, Group{}, slots, arg, weight)
		}
	}
}

// Result implements Fold.
func (s *ExactSum) Result(slots []row.Value) (row.Value, error) {
	count, total, name := slots[0], slots[1], "SUM"
	switch {
	case count.Int() == 0:
		return row.Null, nil
	case !s.Average && s.Out.Kind == row.KindBigInt && total.IsNumber():
		return total, nil
	case s.Average && s.Out.Kind == row.KindDecimal:
		total, name = decimal.Div(total, count, s.Out.Scale-s.In.Scale), "AVG"
	case s.Average && total.IsNumber():
		return row.Int(total.Int() / count.Int()), nil
	case s.Average:
		n := total.BigInt(new(big.Int))
		return row.BigInt(n.Quo(n, big.NewInt(count.Int()))), nil
	}
	if isDecimal := s.Out.Kind == row.KindDecimal; (isDecimal && !decimal.Fits(total, s.Out.Precision)) || (!isDecimal && !total.IsNumber()) {
		return row.Null, fmt.Errorf("%s overflows %s", name, s.Out)
	}
	return total, nil
}

// FloatSum is SUM or AVG of floats. The total is exact and is rounded only in
// the result, so it depends neither on order nor on what has been retracted.
// Slots: the count; the total, as an odd integer and a power of two; and the
// counts of NaN, +Inf and -Inf.
type FloatSum struct {
	Out     row.Type
	Average bool

	adder binaryAdder
}

// Slots implements Fold.
func (*FloatSum) Slots() int { return 6 }

// Add implements Fold.
func (s *FloatSum) Add(env *Env, _ Group, slots, args []row.Value, weight int64) {
	if args[0].IsNull() {
		return
	}
	bump(&slots[0], weight)
	switch f := args[0].Float(); {
	case math.IsNaN(f):
		bump(&slots[3], weight)
	case math.IsInf(f, 1):
		bump(&slots[4], weight)
	case math.IsInf(f, -1):
		bump(&slots[5], weight)
	case f != 0:
		mantissa, exponent := splitFloat(f)
		s.adder.add(env, slots[1:3], exponent, mantissa, weight)
	}
}

func splitFloat(f float64) (mantissa int64, exponent int) {
	fraction, exponent := math.Frexp(f)
	return int64(fraction * (1 << 53)), exponent - 53
}

// binaryAdder is scratch memory for adding to a total that is kept as an odd integer and a power of two, both NULL for 0.
type binaryAdder struct{ total, term, factor big.Int }

// add adds the product of the factors and 2^exponent.
func (s *binaryAdder) add(env *Env, sum []row.Value, exponent int, factors ...int64) {
	s.term.SetInt64(factors[0])
	for _, factor := range factors[1:] {
		if factor != 1 {
			s.term.Mul(&s.term, s.factor.SetInt64(factor))
		}
	}
	s.total.SetInt64(0)
	if !sum[0].IsNull() {
		sum[0].BigInt(&s.total)
		if gap := int(sum[1].Int()) - exponent; gap > 0 {
			s.total.Lsh(&s.total, uint(gap))
		} else {
			s.term.Lsh(&s.term, uint(-gap))
			exponent += gap
		}
	}
	if s.total.Add(&s.total, &s.term).Sign() == 0 {
		sum[0], sum[1] = row.Null, row.Null
		return
	}
	zeros := s.total.TrailingZeroBits()
	sum[0], sum[1] = env.Arena.BigInt(s.total.Rsh(&s.total, zeros)), row.Int(int64(exponent)+int64(zeros))
}

// Result implements Fold.
func (s *FloatSum) Result(slots []row.Value) (row.Value, error) {
	count, nan, above, below := slots[0].Int(), slots[3].Int() > 0, slots[4].Int() > 0, slots[5].Int() > 0
	switch {
	case count == 0:
		return row.Null, nil
	case nan || (above && below):
		return row.Float(math.NaN()), nil
	case above:
		return row.Float(math.Inf(1)), nil
	case below:
		return row.Float(math.Inf(-1)), nil
	case slots[1].IsNull():
		return row.Float(0), nil
	}
	exact := binaryTotal(slots[1:3])
	if s.Average {
		exact = new(big.Float).SetPrec(128).Quo(exact, new(big.Float).SetInt64(count))
	}
	return roundedTo(s.Out, exact, "SUM")
}

func binaryTotal(sum []row.Value) *big.Float {
	if sum[0].IsNull() {
		return big.NewFloat(0)
	}
	exact := new(big.Float).SetInt(sum[0].BigInt(new(big.Int)))
	return exact.SetMantExp(exact, int(sum[1].Int()))
}

func roundedTo(t row.Type, exact *big.Float, name string) (row.Value, error) {
	f, _ := exact.Float64()
	if t.Kind == row.KindFloat {
		single, _ := exact.Float32()
		f = float64(single)
	}
	if math.IsInf(f, 0) {
		return row.Null, fmt.Errorf("%s overflows %s", name, t)
	}
	return row.Float(f), nil
}
