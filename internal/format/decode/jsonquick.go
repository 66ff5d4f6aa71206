package decode

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// quickRoom is what must be left of the data for quickMembers to look at a member: a gap, and then a number.
const quickRoom = maxQuickGap + 17

// quickMembers reads members from data[at] on, for as long as each follows the gap that slots[current] remembers and is
// a plain integer or plain text. It returns where it stopped. It calls nothing, which keeps its state in registers.
func quickMembers(data []byte, at int, slots []slot, current int, values []row.Value) (end, next int) {
	base := unsafe.Pointer(unsafe.SliceData(data))
	for at+quickRoom <= len(data) {
		s := &slots[current]
		differs := (wordAt(base, at)^s.words[0])&s.masks[0] | (wordAt(base, at+8)^s.words[1])&s.masks[1]
		start := at + len(s.gap)
		if len(s.gap) > 16 {
			differs |= (wordAt(base, at+16)^s.words[2])&s.masks[2] | (wordAt(base, at+24)^s.words[3])&s.masks[3]
		}
		switch {
		case differs != 0 || s.quick == 0:
			return at, current
		case s.quick == quickText:
			if *(*byte)(unsafe.Add(base, start)) != '"' {
				return at, current
			}
			start++
			end = start
			marks := codec.Special(wordAt(base, end))
			for ; marks == 0 && end+16 <= len(data); marks = codec.Special(wordAt(base, end)) {
				end += 8
			}
			end += bits.TrailingZeros64(marks|1<<63) / 8
			if *(*byte)(unsafe.Add(base, end)) != '"' {
				return at, current
			}
			values[s.index], at = row.Bytes(unsafe.Slice((*byte)(unsafe.Add(base, start)), uint(end-start))), end+1
		default:
			word := wordAt(base, start)
			n, count := leadingDigits(word)
			if count == 8 {
				low, more := leadingDigits(wordAt(base, start+8))
				n, count = n*powersOfTen[more&15]+low, 8+more
			}
			if count == 0 || byte(word) == '0' && count > 1 || n > s.quick || !endsNumber(*(*byte)(unsafe.Add(base, start+count))) {
				return at, current
			}
			values[s.index], at = row.Int(n), start+count
		}
		current = 1 + s.index
	}
	return at, current
}

func wordAt(base unsafe.Pointer, at int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(base, at))[:])
}

// QuickEvents reads events that are one to a line, for as long as quickMembers can read the whole of each.
// It returns where the next starts.
func (r *Reader) QuickEvents(at int) int {
	data, batch := r.Data, r.batch
	slots, width := r.slots[r.record.firstSlot:], batch.Width
	room := min(r.maxRows-batch.Len(), r.budget/max(width, 1))
	// The batch grows by the general path; here it only fills.
	room = min(room, cap(batch.Weights)-batch.Len(), (cap(batch.Values)-len(batch.Values))/max(width, 1))
	free, weights := batch.Values[len(batch.Values):cap(batch.Values)], batch.Weights[batch.Len():cap(batch.Weights)]
	count := 0
	for ; count < room && ByteAt(data, at) == '{'; count++ {
		values := free[count*width:][:width]
		for i := 0; i < len(values); i++ { // not clear, which is a call
			values[i] = row.Null
		}
		end, last := quickMembers(data, at+1, slots, 0, values)
		if last == 0 || ByteAt(data, end) != '}' {
			break
		}
		if ByteAt(data, end+1) == '\r' {
			end++
		}
		if ByteAt(data, end+1) != '\n' || len(r.record.required) > 0 && !r.complete(r.record, values) {
			break
		}
		at, weights[count] = end+2, 1
	}
	batch.Values, batch.Weights = batch.Values[:len(batch.Values)+count*width], batch.Weights[:batch.Len()+count]
	r.budget -= count * width
	return at
}
