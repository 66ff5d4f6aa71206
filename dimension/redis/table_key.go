package redis

import (
	"slices"
	"strconv"
	"strings"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// keyLayout says how a primary key is spelled in Redis.
type keyLayout struct{ prefix, separator string }

// appendName appends the Redis key of a row. It fails if a part is not a value that its column can hold.
func (k keyLayout) appendName(dst []byte, schema *row.Schema, parts []row.Value) ([]byte, bool) {
	dst = append(dst, k.prefix...)
	for i, part := range parts {
		if i > 0 {
			dst = append(dst, k.separator...)
		}
		start := len(dst)
		switch t := &schema.Columns[schema.Key[i]].Type; {
		case t.Kind.IsText(), t.Kind.IsBinary():
			dst = append(dst, part.Text()...)
		case t.Kind == row.KindBoolean:
			dst = strconv.AppendBool(dst, part.Bool())
		default:
			dst = codec.AppendText(dst, t, part)
			if again, err := codec.Parse(t, row.Bytes(dst[start:]).Text()); err != nil || !again.Same(part) {
				return dst, false
			}
		}
		if len(parts) > 1 {
			dst = k.escape(dst, start)
		}
	}
	return dst, true
}

// escape puts a backslash before each separator and backslash from name[start], so that no two keys share a name.
func (k keyLayout) escape(name []byte, start int) []byte {
	for i := start; i < len(name); i++ {
		if name[i] == '\\' || strings.HasPrefix(row.Bytes(name[i:]).Text(), k.separator) {
			name = slices.Insert(name, i, '\\')
			i++
		}
	}
	return name
}
