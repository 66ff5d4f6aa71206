package codec

import (
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/joinery/joinery/row"
)

const (
	// smallDigits is how many digits always fit an int64.
	smallDigits = 18
	// maxExponent is where an exponent stops growing: beyond what any text's own digits can cancel.
	maxExponent = 1 << 40
)

// MaxInteger returns the largest value of an integer kind. The smallest is its complement.
func MaxInteger(kind row.Kind) int64 {
	return math.MaxInt64 >> (64 - 8<<(kind-row.KindTinyInt))
}

// numeral is a number as written: the digits of whole and fraction, times ten to the exponent.
type numeral struct {
	negative        bool
	whole, fraction string
	exponent        int64
}

func cutSign(text string) (rest string, negative bool) {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func cutDigits(text string) (digits, rest string) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

func (n *numeral) scan(text string) bool {
	text, n.negative = cutSign(text)
	n.whole, text = cutDigits(text)
	if text != "" && text[0] == '.' {
		n.fraction, text = cutDigits(text[1:])
	}
	if n.whole == "" && n.fraction == "" {
		return false
	}
	if text == "" {
		return true
	}
	signed, negative := cutSign(text[1:])
	digits, rest := cutDigits(signed)
	for _, c := range digits {
		n.exponent = min(n.exponent*10+int64(c-'0'), maxExponent)
	}
	if negative {
		n.exponent = -n.exponent
	}
	return text[0]|0x20 == 'e' && digits != "" && rest == ""
}

// digit returns digit i, counted from the first written; those not written are 0.
func (n *numeral) digit(i int64) byte {
	switch whole := int64(len(n.whole)); {
	case i < 0 || i >= whole+int64(len(n.fraction)):
		return 0
	case i < whole:
		return n.whole[i] - '0'
	default:
		return n.fraction[i-whole] - '0'
	}
}

// firstNonZero returns the first digit from i on that is not 0, if there is one.
func (n *numeral) firstNonZero(i int64) (int64, bool) {
	for i = max(i, 0); i < int64(len(n.whole)+len(n.fraction)); i++ {
		if n.digit(i) != 0 {
			return i, true
		}
	}
	return 0, false
}

// unscaled rounds half up to scale places, and reports whether the result has at most precision digits.
func (n *numeral) unscaled(precision, scale int) (row.Value, bool) {
	start, found := n.firstNonZero(0)
	if !found {
		return row.Int(0), true
	}
	end := int64(len(n.whole)+scale) + n.exponent
	if end-start > int64(precision) {
		return row.Null, false
	}
	if end-start > smallDigits {
		return n.wide(start, end, precision)
	}
	var sum int64
	for i := start; i < end; i++ {
		sum = sum*10 + int64(n.digit(i))
	}
	if n.digit(end) >= 5 {
		sum++
	}
	fits := precision > smallDigits || uint64(sum) < powersOfTen[precision]
	if n.negative {
		sum = -sum
	}
	return row.Int(sum), fits
}

func (n *numeral) wide(start, end int64, precision int) (row.Value, bool) {
	var digits strings.Builder
	for i := start; i < end; i++ {
		digits.WriteByte('0' + n.digit(i))
	}
	sum, _ := new(big.Int).SetString(digits.String(), 10)
	if n.digit(end) >= 5 {
		if digits.Len() == precision && strings.Trim(digits.String(), "9") == "" {
			return row.Null, false
		}
		sum.Add(sum, big.NewInt(1))
	}
	if n.negative {
		sum.Neg(sum)
	}
	return row.BigInt(sum), true
}

// ParseDecimal reads a number, which may have an exponent, rounding it half up to scale places.
func ParseDecimal(text string, precision, scale int) (row.Value, error) {
	var n numeral
	if !n.scan(trim(text)) {
		return row.Null, fmt.Errorf("%s is not a number, which %s needs", Quote(text), row.DecimalType(precision, scale))
	}
	v, fits := n.unscaled(precision, scale)
	if !fits {
		return row.Null, fmt.Errorf("%s is out of range for %s, which holds %d digits before the point",
			Quote(text), row.DecimalType(precision, scale), precision-scale)
	}
	return v, nil
}

// SmallInteger reads plain digits with an optional sign, if there are few enough to be safe.
func SmallInteger(text string) (int64, bool) {
	text, negative := cutSign(text)
	if text == "" || len(text) > smallDigits {
		return 0, false
	}
	var n int64
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = n*10 + int64(digit)
	}
	if negative {
		n = -n
	}
	return n, true
}

// parseInteger takes any spelling of a whole number, such as 42.0 or 1e3.
func parseInteger(text string, kind row.Kind) (row.Value, error) {
	small, fits := SmallInteger(text)
	v := row.Int(small)
	if !fits {
		var n numeral
		if !n.scan(text) {
			return row.Null, fmt.Errorf("%s is not a number, which %s needs", Quote(text), kind)
		}
		if _, fractional := n.firstNonZero(int64(len(n.whole)) + n.exponent); fractional {
			return row.Null, fmt.Errorf("%s is not a whole number, which %s needs", Quote(text), kind)
		}
		v, fits = n.unscaled(smallDigits+1, 0)
	}
	if high := MaxInteger(kind); !fits || !v.IsNumber() || v.Int() > high || v.Int() < ^high {
		return row.Null, fmt.Errorf("%s is out of range for %s, which holds %d to %d", Quote(text), kind, ^high, high)
	}
	return v, nil
}
