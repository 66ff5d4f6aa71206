package decimal

import (
	"math"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/joinery/joinery/row"
)

// number draws values on both sides of the 64-bit boundary.
func number(t *rapid.T, label string) *big.Int {
	n := big.NewInt(rapid.OneOf(rapid.Int64(), rapid.SampledFrom([]int64{math.MinInt64, math.MaxInt64, 5, -5})).Draw(t, label))
	return n.Mul(n, power(rapid.SampledFrom([]int{0, 0, 0, 1, 19}).Draw(t, label+" zeros")))
}

func TestArithmeticAgreesWithRationals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x, y, shift := number(t, "x"), number(t, "y"), rapid.IntRange(-22, 22).Draw(t, "shift")
		a, b := row.BigInt(x), row.BigInt(y)
		check := func(name string, got row.Value, want *big.Int) {
			if !got.Same(row.BigInt(want)) {
				t.Fatalf("%s is %s, want %s", name, toBig(got), want)
			}
		}
		check("sum", Add(a, b), new(big.Int).Add(x, y))
		check("difference", Sub(a, b), new(big.Int).Sub(x, y))
		check("product", Mul(a, b), new(big.Int).Mul(x, y))
		check("order", row.Int(int64(Compare(a, b))), big.NewInt(int64(x.Cmp(y))))
		check("truncation", Truncate(a, 20+shift/2, 9), new(big.Int).Quo(x, power(11+shift/2)))
		if digits := len(strings.TrimPrefix(x.String(), "-")); !Fits(a, digits) || x.Sign() != 0 && Fits(a, digits-1) {
			t.Fatalf("Fits miscounts the digits of %s", x)
		}
		if y.Sign() != 0 {
			exact := new(big.Rat).SetFrac(x, y)
			exact.Mul(exact, new(big.Rat).SetFrac(power(max(shift, 0)), power(max(-shift, 0))))
			rounded, _ := new(big.Int).SetString(exact.FloatString(0), 10)
			check("quotient", Div(a, b, shift), rounded)
			check("remainder", Mod(a, b), new(big.Int).Rem(x, y))
		}
	})
}

func TestFloatsSurviveTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.Float64().Draw(t, "f")
		if v, scale, ok := Shortest(f); !ok || ToFloat(v, scale) != f {
			t.Fatalf("%g came back as %g", f, ToFloat(v, scale))
		}
	})
}

func TestSmallNumbersAllocateNothing(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		v, _ := FromFloat(2.675, 2)
		v = Div(Mul(Add(v, row.Int(32)), row.Int(2)), row.Int(9), 2)
		if v.Int() != 6667 {
			t.Fatalf("got %d", v.Int())
		}
	})
	if allocations > 0 {
		t.Fatalf("%v allocations", allocations)
	}
}
