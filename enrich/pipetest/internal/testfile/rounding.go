package testfile

import (
	"math/big"
	"slices"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// Reading a value rounds it to its type, so an expected 12.504 would pass for 12.50. Such rows are read a second
// time, under types that keep every digit, and the two readings are compared.

// unrounded returns t with text for its decimals, and with nanoseconds in its times.
func unrounded(t row.Type) row.Type {
	switch {
	case t.Kind == row.KindDecimal:
		return row.StringType
	case t.Kind == row.KindTime || t.Kind.IsTimestamp():
		t.Precision = 9
	case t.Kind == row.KindArray || t.Kind == row.KindMap:
		t.Elem = new(unrounded(*t.Elem))
	case t.Kind == row.KindRow:
		t.Fields = slices.Clone(t.Fields)
		for i := range t.Fields {
			t.Fields[i].Type = unrounded(t.Fields[i].Type)
		}
	}
	return t
}

// wasRounded compares a value of type t with the same one read as unrounded(t).
func wasRounded(t *row.Type, value, written row.Value) bool {
	switch {
	case value.IsNull() || written.IsNull():
	case t.Kind == row.KindDecimal:
		held, _ := new(big.Rat).SetString(string(codec.AppendText(nil, t, value)))
		exact, isPlain := new(big.Rat).SetString(written.Text())
		return isPlain && exact.Cmp(held) != 0
	case t.Kind == row.KindTime || t.Kind.IsTimestamp():
		return !value.Same(written)
	case t.Kind == row.KindArray || t.Kind == row.KindMap || t.Kind == row.KindRow:
		parts, writtenParts := value.List(nil), written.List(nil)
		for i := range min(len(parts), len(writtenParts)) {
			isKey := t.Kind == row.KindMap && i%2 == 0
			if !isKey && wasRounded(t.Part(i), parts[i], writtenParts[i]) {
				return true
			}
		}
	}
	return false
}
