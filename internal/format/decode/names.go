package decode

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/joinery/joinery/row"
)

// LooseName is the same for the names that may fill one another's column.
func LooseName(name string) string { return string(appendLoose(nil, name)) }

// appendLoose appends a name in lower case, without its spaces and inner underscores. It keeps leading underscores,
// since _id is not id, and the case of a lone letter, since a feed that abbreviates has both t and T.
func appendLoose(dst []byte, name string) []byte {
	name = TrimName(name)
	rest := strings.TrimLeft(name, "_")
	if _, size := utf8.DecodeRuneInString(rest); strings.Trim(rest[size:], "_") == "" {
		return append(dst, name...)
	}
	dst = append(dst, name[:len(name)-len(rest)]...)
	for _, c := range rest {
		if c != '_' && !isNameSpace(c) {
			dst = utf8.AppendRune(dst, unicode.ToLower(c))
		}
	}
	return dst
}

func isNameSpace(c rune) bool { return c == '\uFEFF' || unicode.IsSpace(c) }

// TrimName drops the spaces and any byte order mark around a name.
func TrimName(name string) string { return strings.TrimFunc(name, isNameSpace) }

// match returns the field that a name fills, and whether it is that field's exact name.
func (r *Reader) match(rec *record, name string) (index int, exact bool) {
	if i, ok := rec.exact[name]; ok {
		return i, true
	}
	r.scratch = appendLoose(r.scratch[:0], name)
	if i, ok := rec.loose[string(r.scratch)]; ok {
		return i, false
	}
	return NoColumn, false
}

// Column returns the column that a field or heading of this name fills, or NoColumn.
func (r *Reader) Column(name string) int {
	i, _ := r.match(r.record, name)
	return i
}

// Ignore lists in the Report a name that matches no column.
func (r *Reader) Ignore(name string) { r.ignore("", name) }

func (r *Reader) ignore(prefix, name string) {
	if len(r.report.Ignored) == maxIgnored {
		return
	}
	name = clip(name)
	for _, known := range r.report.Ignored {
		if rest, ok := strings.CutPrefix(known, prefix); ok && rest == name {
			return
		}
	}
	r.report.Ignored = append(r.report.Ignored, strings.Clone(prefix+name))
}

func clip(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "")
}

// FieldMatcher returns Reader.Column for the given columns. It is not safe for concurrent use.
func FieldMatcher(columns []row.Column) func(name string) int {
	r := &Reader{record: new(Decoder).compileRecord(columns, "")}
	return r.Column
}

// namesExactly reports whether the object at data[start] has a member of exactly this name, as far as its syntax is sound.
func (r *Reader) namesExactly(name string, start, depth int) bool {
	defer func(cause Fault) { r.Fault = cause }(r.Fault)
	for at, first := start+1, true; at != Failed; first = false {
		member, value, closed := r.member(at, first)
		if closed || value == Failed {
			break
		}
		if view(member) == name {
			return true
		}
		at = r.skipValue(value, depth)
	}
	return false
}
