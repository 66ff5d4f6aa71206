package partial

import (
	"encoding/binary"
	"sync/atomic"
	"time"
	"unsafe"
)

// An entry is the head of an answer in a chunk. Its key and then its rows follow it, and never change.
type entry struct {
	loaded time.Duration
	// used, hits and referenced are written under the read lock, so atomically.
	used       atomic.Int64
	hits       atomic.Int32
	referenced atomic.Bool // it has been used since it was written, which saves it from eviction once

	hash             uint32 // 0 once it is removed
	keySize, rowSize uint32
}

const entrySize = int(unsafe.Sizeof(entry{}))

// sizeOf returns the bytes that an entry takes in its chunk, where the next must be aligned.
func sizeOf(content int) int { return (entrySize + content + 7) &^ 7 }

func (e *entry) size() int { return sizeOf(int(e.keySize + e.rowSize)) }

func (e *entry) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(e)), e.size()) }

func (e *entry) key() []byte { return e.bytes()[entrySize:][:e.keySize] }

func (e *entry) answer() []byte { return e.bytes()[entrySize+int(e.keySize):][:e.rowSize] }

// nextRow splits the first row from an answer.
func nextRow(rows []byte) (first, rest []byte) {
	length, size := binary.Uvarint(rows)
	return rows[size : size+int(length)], rows[size+int(length):]
}

// rowsCharged is how many rows an answer counts as.
func rowsCharged(rows []byte) (count int64) {
	for ; len(rows) > 0; count++ {
		_, rows = nextRow(rows)
	}
	return max(count, 1)
}
