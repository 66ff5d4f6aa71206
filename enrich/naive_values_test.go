package enrich

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
)

// A naiveRow holds nil, an int, a string, a naiveDecimal, a naiveArray or a naiveRecord in each column.
type naiveRow []any

// A naiveDecimal is written out with two digits after the point.
type naiveDecimal string

// A naiveArray holds ints and nils.
type naiveArray struct {
	length   int
	elements [3]any
}

// A naiveRecord is a ROW<n INT, s STRING>.
type naiveRecord struct{ n, s any }

// A naiveKind is a column's type.
type naiveKind int

const (
	intKind naiveKind = iota
	textKind
	// A collatedKind compares without regard to case, the dots on an ö, or trailing spaces. Only a dimension declares one.
	collatedKind
	decimalKind
	arrayKind
	recordKind
)

// longText needs a second byte for its length.
var longText = strings.Repeat("long", 40)

var texts = []any{"a", "A", "a ", "", "ö", "O", "b", longText}

// naiveKinds gives each kind's type in a table and in a sink, and its values, which are few so that rows often meet.
var naiveKinds = map[naiveKind]struct {
	declared, widest string
	values           []any
}{
	intKind:      {"INT", "BIGINT", []any{0, 1, 2, 3, 7, -200, 300}},
	textKind:     {"STRING", "STRING", texts},
	collatedKind: {"STRING", "STRING", texts},
	decimalKind: {"DECIMAL(30, 2)", "DECIMAL(38, 2)", []any{
		naiveDecimal("0.00"), naiveDecimal("1.00"), naiveDecimal("2.00"), naiveDecimal("0.50"), naiveDecimal("-0.50"),
		naiveDecimal("92233720368547758.07"), naiveDecimal("-1000000000000000000000.01"), // the most that 64 bits hold, and far more
	}},
	arrayKind: {"ARRAY<INT>", "ARRAY<INT>", []any{
		naiveArray{}, naiveArray{1, [3]any{1}}, naiveArray{2, [3]any{1, 2}}, naiveArray{2, [3]any{1, nil}}, naiveArray{3, [3]any{nil, 2, 300}},
	}},
	recordKind: {"ROW<n INT, s STRING>", "ROW<n INT, s STRING>", []any{
		naiveRecord{1, "a"}, naiveRecord{1, "A"}, naiveRecord{2, longText}, naiveRecord{1, nil}, naiveRecord{nil, nil},
	}},
}

func (k naiveKind) isNumber() bool { return k == intKind || k == decimalKind }
func (k naiveKind) isText() bool   { return k == textKind || k == collatedKind }
func (k naiveKind) isNested() bool { return k == arrayKind || k == recordKind }

func (k naiveKind) comparesWith(other naiveKind) bool {
	return k == other || (k.isNumber() && other.isNumber()) || (k.isText() && other.isText())
}

// computed returns the kind of a function's result, which has no collation.
func (k naiveKind) computed() naiveKind {
	if k == collatedKind {
		return textKind
	}
	return k
}

func asRat(number any) *big.Rat {
	r, _ := new(big.Rat).SetString(fmt.Sprint(number))
	return r
}

func addNaive(x, y any) any {
	a, xIsInt := x.(int)
	b, yIsInt := y.(int)
	if xIsInt && yIsInt {
		return a + b
	}
	return naiveDecimal(new(big.Rat).Add(asRat(x), asRat(y)).FloatString(2))
}

// compareNaive orders two values that are not nil. Of nested ones it says only whether they are equal.
func compareNaive(x, y any, collated bool) int {
	switch a := x.(type) {
	case int:
		if b, isInt := y.(int); isInt {
			return cmp.Compare(a, b)
		}
	case string:
		if collated {
			return strings.Compare(foldText(a), foldText(y.(string)))
		}
		return strings.Compare(a, y.(string))
	case naiveArray, naiveRecord:
		return strings.Compare(printValue(x), printValue(y))
	}
	return asRat(x).Cmp(asRat(y))
}

func foldText(text string) string {
	return strings.TrimRight(strings.ReplaceAll(strings.ToUpper(text), "Ö", "O"), " ")
}

func (d naiveDecimal) MarshalJSON() ([]byte, error) { return []byte(d), nil }
func (a naiveArray) MarshalJSON() ([]byte, error)   { return json.Marshal(a.elements[:a.length]) }
func (r naiveRecord) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"n": r.n, "s": r.s})
}

func jsonOf(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// printValue agrees with printRow.
func printValue(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case naiveArray:
		return strings.ReplaceAll(strings.ReplaceAll(jsonOf(v), ",", ", "), "null", "NULL")
	case naiveRecord:
		return "(" + printValue(v.n) + ", " + printValue(v.s) + ")"
	}
	return fmt.Sprint(value)
}
