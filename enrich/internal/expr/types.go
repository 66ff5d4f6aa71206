package expr

import (
	"slices"

	"github.com/joinery/joinery/row"
)

func timestampType(precision int) row.Type {
	return row.Type{Kind: row.KindTimestamp, Precision: precision}
}

func arrayOf(elem row.Type) row.Type {
	elem.NotNull, elem.Collation = false, nil
	return row.Type{Kind: row.KindArray, Elem: &elem}
}

func mapOf(key, value row.Type) row.Type {
	return row.Type{Kind: row.KindMap, Key: arrayOf(key).Elem, Elem: arrayOf(value).Elem}
}

func isString(k row.Kind) bool { return k.IsText() || k.IsBinary() }

func isExact(k row.Kind) bool { return k.IsInteger() || k == row.KindDecimal }

func hasDate(k row.Kind) bool { return k == row.KindDate || k.IsTimestamp() }

func isTemporal(k row.Kind) bool { return k == row.KindTime || hasDate(k) }

func isInterval(k row.Kind) bool { return k == row.KindIntervalMonths || k == row.KindIntervalMillis }

// digits returns the precision and scale of a DECIMAL that holds any value of an exact type.
func digits(t *row.Type) (precision, scale int) {
	if t.Kind.IsInteger() {
		return [...]int{3, 5, 10, 19}[t.Kind-row.KindTinyInt], 0
	}
	return t.Precision, t.Scale
}

// integerBits returns the width of an integer or interval kind.
func integerBits(k row.Kind) uint {
	if k.IsInteger() {
		return 8 << (k - row.KindTinyInt)
	}
	return 64
}

func fitsBits(n int64, bits uint) bool { return n<<(64-bits)>>(64-bits) == n }

// Common returns the narrowest type to which all the given ones convert without a CAST.
func Common(types ...row.Type) (row.Type, bool) {
	var common row.Type
	notNull := len(types) > 0
	for _, t := range types {
		var ok bool
		if common, ok = commonOfTwo(common, t); !ok {
			return row.Type{}, false
		}
		notNull = notNull && t.NotNull
	}
	common.NotNull, common.Collation = notNull, nil
	return common, true
}

func commonOfTwo(a, b row.Type) (row.Type, bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a.Kind == row.KindNull:
		return b, true
	case a.Kind.IsNumeric() && b.Kind.IsNumeric():
		return commonNumber(a, b), true
	case a.Kind.IsText() && b.Kind.IsText():
		return commonString(a, b, row.KindVarchar), true
	case a.Kind.IsBinary() && b.Kind.IsBinary():
		return commonString(a, b, row.KindVarbinary), true
	case hasDate(a.Kind) && hasDate(b.Kind), a.Kind == b.Kind && !a.Kind.IsNested():
		return row.Type{Kind: b.Kind, Precision: max(a.Precision, b.Precision)}, true
	case a.Kind == b.Kind:
		return commonNested(a, b)
	default:
		return row.Type{}, false
	}
}

// commonNumber needs a.Kind <= b.Kind.
func commonNumber(a, b row.Type) row.Type {
	switch {
	case b.Kind != row.KindDecimal:
		return row.Type{Kind: b.Kind}
	case a.Kind.IsFloating():
		return row.DoubleType
	}
	precision, scale := digits(&a)
	whole := max(precision-scale, b.Precision-b.Scale)
	scale = min(max(scale, b.Scale), row.MaxDecimalPrecision-whole)
	return row.DecimalType(whole+scale, scale)
}

func commonString(a, b row.Type, varying row.Kind) row.Type {
	switch {
	case a.Equal(b):
		return a
	case a.Kind == varying && a.Precision == 0, b.Kind == varying && b.Precision == 0:
		return row.Type{Kind: varying}
	default:
		return row.Type{Kind: varying, Precision: max(a.Precision, b.Precision)}
	}
}

func commonNested(a, b row.Type) (row.Type, bool) {
	if len(a.Fields) != len(b.Fields) {
		return row.Type{}, false
	}
	all := true
	merge := func(x, y *row.Type) *row.Type {
		if x == nil {
			return nil
		}
		t, ok := Common(*x, *y)
		all = all && ok
		return &t
	}
	common := row.Type{Kind: a.Kind, Key: merge(a.Key, b.Key), Elem: merge(a.Elem, b.Elem), Fields: slices.Clone(a.Fields)}
	for i := range common.Fields {
		common.Fields[i].Type = *merge(&a.Fields[i].Type, &b.Fields[i].Type)
	}
	return common, all
}

// harmonise converts the arguments at the given places, or all of them, to their common type.
func (k *call) harmonise(places ...int) (row.Type, error) {
	if places == nil {
		for i := range k.args {
			places = append(places, i)
		}
	}
	types := make([]row.Type, len(places))
	for i, place := range places {
		types[i] = k.args[place].typ
	}
	common, ok := Common(types...)
	if !ok {
		types = slices.CompactFunc(types, func(a, b row.Type) bool { _, fit := Common(a, b); return fit })
		return common, badSQL("%s mixes %s with %s; CAST them to one type", k.name, types[0], types[len(types)-1])
	}
	for _, place := range places {
		k.args[place] = widen(k.args[place], common)
	}
	return common, nil
}
