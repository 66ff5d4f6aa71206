package decode

import (
	"encoding/binary"
	"math/bits"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// unknownSlots is how many fields of an object that match no column have their successors remembered.
const unknownSlots = 16

// slot remembers the text that last led from one field's value to the next's, such as `, "price": `. The events
// of a body are mostly written alike, so one comparison usually stands for reading the punctuation and the name,
// and looking that up. Each record has a slot for its opening brace, and one for what follows each field.
type slot struct {
	words, masks [maxQuickGap / 8]uint64 // the gap's first bytes
	gap          []byte
	index        int
	exact        bool
	// quick is what quickMembers may read after the gap: quickText, an integer up to this, or with 0 nothing.
	quick int64
}

const (
	maxQuickGap = 32
	quickText   = -1
)

func (s *slot) matches(rest []byte) bool {
	if len(rest) < 16 {
		return false
	}
	differs := (binary.LittleEndian.Uint64(rest)^s.words[0])&s.masks[0] |
		(binary.LittleEndian.Uint64(rest[8:])^s.words[1])&s.masks[1]
	n := len(s.gap)
	return differs == 0 && (uint(n-1) < 16 || n > 16 && n <= len(rest) && string(rest[:n]) == string(s.gap))
}

// learn reads the gap at data[at] into s. If the object closes there instead, it returns the position after that.
func (r *Reader) learn(s *slot, rec *record, at int, first bool) (end int, closed bool) {
	name, end, closed := r.member(at, first)
	if closed || end == Failed {
		return end, closed
	}
	s.index, s.exact = r.match(rec, view(name))
	if s.index == NoColumn {
		r.ignore(rec.path, view(name))
	}
	s.gap = r.Data[at:end]
	var head [maxQuickGap]byte
	n := copy(head[:], s.gap)
	for i := range s.words {
		s.words[i], s.masks[i] = binary.LittleEndian.Uint64(head[8*i:]), 1<<(8*max(n-8*i, 0))-1
	}
	// A name that is not exact yields to another spelling of it, which takes the general path to see.
	s.quick = 0
	if s.index != NoColumn && s.exact && n == len(s.gap) && !rec.fields[s.index].unread {
		if f := &rec.fields[s.index]; f.kind == row.KindVarchar {
			s.quick = quickText
		} else {
			s.quick = f.max
		}
	}
	return end, false
}

// JSONEvent adds a row for the event at Data[start], and returns where the event ends, or Failed.
func (r *Reader) JSONEvent(start int) int {
	values := r.AddRow()
	if r.Data[start] != '{' {
		return r.Fail(`an event must be a JSON object, such as {"id": 1}`)
	}
	end, known := r.object(r.record, values, start, 1)
	switch {
	case end == Failed:
		return Failed
	case !known && !r.Settings.Sparse:
		return r.Fail("the event has none of the table's fields, which are %s", r.ColumnNames())
	case !r.complete(r.record, values), r.Settings.RequireFields && !r.hasEveryField(start):
		return Failed
	}
	return end
}

// hasEveryField reports whether the sound object at data[start] names every column, and sets the fault if not.
func (r *Reader) hasEveryField(start int) bool {
	seen := make([]bool, len(r.record.fields))
	for at, first := start+1, true; ; first = false {
		name, value, closed := r.member(at, first)
		if closed {
			break
		}
		if i := r.Column(view(name)); i != NoColumn {
			seen[i] = true
		}
		at = r.skipValue(value, 1)
	}
	for i, f := range r.record.fields {
		if !seen[i] && !f.unread {
			r.FailColumn(i, "it is missing, which %s forbids", r.Spell(RequireFields, "true"))
			return false
		}
	}
	return true
}

// object reads the object at data[at] into values, which start as NULLs, and says with known whether any is a column.
func (r *Reader) object(rec *record, values []row.Value, at, depth int) (end int, known bool) {
	data, start := r.Data, at
	slots, fields := r.slots[rec.firstSlot:], rec.fields
	var current, unknowns int
	var nulled uint64 // a bit, modulo 64, for each field that its exact name has left NULL
	for at++; ByteAt(data, at) != '}'; {
		s := &slots[current]
		if s.quick != 0 {
			from := at
			at, current = quickMembers(data, at, slots, current, values)
			if at > from {
				known = true
				s = &slots[current]
				if ByteAt(data, at) == '}' {
					break
				}
			}
		}
		if s.matches(data[at:]) {
			at += len(s.gap)
		} else {
			var closed bool
			at, closed = r.learn(s, rec, at, current == 0)
			if closed || at == Failed {
				return at, known
			}
		}
		i := s.index
		if i == NoColumn {
			current, unknowns = 1+len(fields)+unknowns%unknownSlots, unknowns+1
			at = r.skipValue(at, depth)
			if at == Failed {
				return Failed, known
			}
			continue
		}
		f := &fields[i]
		current, known = 1+i, true
		bit := uint64(1) << (i % 64)
		if f.unread || !s.exact && (!values[i].IsNull() || nulled&bit != 0 && r.namesExactly(f.name, start, depth)) {
			at = r.skipValue(at, depth)
		} else {
			from := at
			values[i], at = r.quickValue(f, data, at, depth)
			if at == Failed && r.mayPassOver() && (r.Settings.NullBad || !s.exact && r.namesExactly(f.name, start, depth)) {
				at = r.skipValue(from, depth)
			}
			if s.exact && values[i].IsNull() {
				nulled |= bit
			}
		}
		if at == Failed {
			return r.inside("." + f.name), known
		}
	}
	return at + 1, known
}

// quickValue reads plain text, numbers and timestamps itself, and leaves everything else to value.
func (r *Reader) quickValue(f *field, data []byte, at, depth int) (row.Value, int) {
	if at+16 >= len(data) {
		return r.value(f, at, depth)
	}
	switch c := data[at]; {
	case c == '"' && f.kind == row.KindVarchar:
		for i := at + 1; i+8 <= len(data); i += 8 {
			if marks := codec.Special(binary.LittleEndian.Uint64(data[i:])); marks != 0 {
				i += bits.TrailingZeros64(marks) / 8
				if data[i] == '"' {
					return row.Bytes(data[at+1 : i]), i + 1
				}
				break
			}
		}
	case c == '"' && f.kind.IsTimestamp() && f.typ.Precision >= 3:
		end := nextSpecial(data, at+1)
		if micros, ok := codec.PlainTimestamp(view(data[at+1 : end])); ok && ByteAt(data, end) == '"' {
			return row.Int(micros), end + 1
		}
	case c-'0' <= 9:
		n, count := leadingDigits(binary.LittleEndian.Uint64(data[at:]))
		if count == 8 {
			low, more := leadingDigits(binary.LittleEndian.Uint64(data[at+8:]))
			n, count = n*powersOfTen[more]+low, 8+more
		}
		if c == '0' && count > 1 {
			break
		}
		end := at + count
		if next := data[end]; endsNumber(next) && n <= f.max && f.max != 0 {
			return row.Int(n), end
		} else if v, end := r.quickNumber(f, data, n, count, end); end != Failed {
			return v, end
		}
	}
	return r.value(f, at, depth)
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// endsNumber reports whether c is one of the bytes that commonly follow a number, none of which can continue it.
func endsNumber(c byte) bool { return c == ',' || c|0x20 == '}' || c <= ' ' }

// leadingDigits returns the number that a little-endian word starts with, and how many digits it has.
func leadingDigits(word uint64) (n int64, count int) {
	word ^= 0x3030303030303030
	count = bits.TrailingZeros64((word|(word+0x7676767676767676))&0x8080808080808080) / 8
	word <<= uint(64 - 8*count)
	word = word * (10<<8 + 1) >> 8 & 0x00FF00FF00FF00FF
	word = word * (100<<16 + 1) >> 16 & 0x0000FFFF0000FFFF
	return int64(word * (10_000<<32 + 1) >> 32), count
}

// quickNumber finishes a short unsigned number whose count digits, worth n, end at data[at].
// It returns Failed, with no fault, for those that it leaves to the general reader.
func (r *Reader) quickNumber(f *field, data []byte, n int64, count, at int) (row.Value, int) {
	const exactDigits = 15 // a float64 holds these exactly, so that one division rounds rightly
	places := 0
	if data[at] == '.' && at+9 < len(data) {
		var fraction int64
		fraction, places = leadingDigits(binary.LittleEndian.Uint64(data[at+1:]))
		if places > 0 {
			n, at = n*powersOfTen[places]+fraction, at+1+places
		}
	}
	if !endsNumber(data[at]) || count+places > exactDigits {
		return row.Null, Failed
	}
	switch t := f.typ; {
	case f.kind == row.KindDouble:
		return row.Float(float64(n) / float64(powersOfTen[places])), at
	case f.kind == row.KindDecimal && places <= t.Scale && count+t.Scale <= min(t.Precision, exactDigits):
		return row.Int(n * powersOfTen[t.Scale-places]), at
	case f.kind.IsTimestamp() && places == 0 && r.Settings.EpochUnit == codec.AnyUnit:
		if micros, ok := codec.PlausibleMicros(n, t.Precision); ok {
			return row.Int(micros), at
		}
	}
	return row.Null, Failed
}
