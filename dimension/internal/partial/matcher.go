package partial

import (
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/row"
)

// Matcher is the one definition of when keys are equal, for every tier.
type Matcher struct {
	Schema  *row.Schema
	Columns []int
	// literal says that equal keys have equal bytes as they are.
	literal bool
}

// NewMatcher matches by some columns of a schema.
func NewMatcher(schema *row.Schema, columns []int) *Matcher {
	return &Matcher{Schema: schema, Columns: slices.Clone(columns), literal: !slices.ContainsFunc(columns, func(c int) bool {
		t := &schema.Columns[c].Type
		return t.Collation != nil || t.Kind.IsFloating()
	})}
}

// Append appends bytes that are equal for two keys exactly when they match. A key is as row.AppendValues encodes it.
func (m *Matcher) Append(dst, key []byte) []byte {
	if m.literal {
		return append(dst, key...)
	}
	for _, c := range m.Columns {
		value, size := row.DecodeValue(key)
		switch t := &m.Schema.Columns[c].Type; {
		case t.Collation != nil && !value.IsNull():
			const header = 5 // a mark that no NULL has, and the length
			start := len(dst)
			dst = t.Collation.AppendKey(append(dst, 1, 0, 0, 0, 0), value.Text())
			binary.BigEndian.PutUint32(dst[start+1:], uint32(len(dst)-start-header))
		case t.Kind.IsFloating() && !value.IsNull() && value.Float() == 0:
			dst = row.AppendValue(dst, row.Float(0))
		default:
			dst = append(dst, key[:size]...)
		}
		key = key[size:]
	}
	return dst
}
