package row

import (
	"math/big"
	"slices"
)

// Batch is a run of rows of one width. A row's weight says how many copies of
// it are inserted or, if negative, retracted.
type Batch struct {
	Width   int
	Values  []Value // row after row
	Weights []int64
}

// Reset empties the batch for rows of the given width, keeping its memory.
func (b *Batch) Reset(width int) {
	b.Width, b.Values, b.Weights = width, b.Values[:0], b.Weights[:0]
}

// Len returns the number of rows.
func (b *Batch) Len() int { return len(b.Weights) }

// Row returns row i, which stays valid until the batch next grows.
func (b *Batch) Row(i int) []Value {
	start, end := i*b.Width, (i+1)*b.Width
	return b.Values[start:end:end]
}

// Add appends a row and returns it. The caller must set or clear every value.
func (b *Batch) Add(weight int64) []Value {
	start := len(b.Values)
	b.Values, b.Weights = slices.Grow(b.Values, b.Width)[:start+b.Width], append(b.Weights, weight)
	return b.Values[start : start+b.Width : start+b.Width]
}

// AddAll appends a row for each weight, and returns their values. The caller must set or clear every one.
func (b *Batch) AddAll(weights []int64) []Value {
	start, size := len(b.Values), len(weights)*b.Width
	b.Values, b.Weights = slices.Grow(b.Values, size)[:start+size], append(b.Weights, weights...)
	return b.Values[start:]
}

// Reserve makes room for so many rows in all, and no more.
func (b *Batch) Reserve(rows int) {
	if cap(b.Values) < rows*b.Width {
		b.Values = append(make([]Value, 0, rows*b.Width), b.Values...)
	}
	if cap(b.Weights) < rows {
		b.Weights = append(make([]int64, 0, rows), b.Weights...)
	}
}

// Append appends a shallow copy of a row.
func (b *Batch) Append(values []Value, weight int64) { copy(b.Add(weight), values) }

// Truncate keeps the first n rows.
func (b *Batch) Truncate(n int) { b.Values, b.Weights = b.Values[:n*b.Width], b.Weights[:n] }

// Arena gives values memory without an allocation each. What it hands out is
// never reused: the garbage collector frees a block with its last value.
type Arena struct {
	free []byte
}

const (
	arenaBlock   = 16 << 10
	arenaMinimum = 256
)

// ArenaIn returns an arena that starts in the given memory. Its values last only until the owner uses that again.
func ArenaIn(memory []byte) Arena { return Arena{memory[:0]} }

// Buffer returns an empty slice to append to and then pass to Keep. Only one may be open at a time.
func (a *Arena) Buffer() []byte {
	if cap(a.free) < arenaMinimum {
		a.free = make([]byte, 0, arenaBlock)
	}
	return a.free
}

// Keep makes a value of what was appended to Buffer's slice.
func (a *Arena) Keep(b []byte) Value {
	if len(b) > 0 && cap(a.free) > 0 && &b[0] == &a.free[:1][0] {
		a.free = b[len(b):]
	} else if len(b) > cap(a.free) && cap(a.free) < arenaBlock/4 {
		a.free = nil // or every value of this size would be allocated alone
	}
	return Bytes(b)
}

// Copy makes a value of a copy of b.
func (a *Arena) Copy(b []byte) Value { return a.Keep(append(a.Buffer(), b...)) }

// Clone returns v in the arena's memory.
func (a *Arena) Clone(v Value) Value {
	if v.IsNull() || v.IsNumber() {
		return v
	}
	return a.Copy(v.Bytes())
}

// BigInt is the function BigInt, in the arena's memory.
func (a *Arena) BigInt(n *big.Int) Value {
	if n.IsInt64() {
		return Int(n.Int64())
	}
	return a.Keep(appendBigInt(a.Buffer(), n))
}
