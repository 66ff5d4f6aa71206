package change

import (
	"crypto/rand"
	"encoding/binary"
	"iter"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Scratch is where changes go that do not fit in memory.
type Scratch struct {
	FS    vfs.FS
	Dir   string
	Store *store.Store
	Latch *disk.Latch
	// OnGrowth, if set, is told of each block that a set fills, and each run that a netter spills. It may unwind.
	OnGrowth func(bytes int)
}

func (s *Scratch) grow(bytes int) {
	if s.OnGrowth != nil {
		s.OnGrowth(bytes)
	}
}

const (
	blockSize     = 256 << 10
	maxHeldBlocks = 8
)

// fullBlocks holds the memory of blocks that were filled. A block ends with the row that passes blockSize.
var fullBlocks = sync.Pool{New: func() any { return new(make(Block, 0, blockSize+blockSize/8)) }}

// Set collects changes in order, in memory and then in a file.
type Set struct {
	scratch *Scratch
	open    Block
	time    int64
	origin  uint64
	closed  []closedBlock
	count   int
	bytes   int64 // of the closed blocks
	file    vfs.File
	spooled int64
}

type closedBlock struct {
	held   Block // nil once in the file
	offset int64
	size   int
	time   int64
	origin uint64
}

// NewSet returns an empty set.
func (s *Scratch) NewSet() *Set { return &Set{scratch: s} }

// Len returns the number of changes.
func (s *Set) Len() int { return s.count }

// Bytes returns their size.
func (s *Set) Bytes() int64 { return s.bytes + int64(len(s.open)) }

// At dates the changes that follow, in microseconds since the epoch.
func (s *Set) At(time int64) {
	if time != s.time {
		s.closeBlock()
		s.time = time
	}
}

// From says which transaction the changes that follow stand for, in a set that is logged later than that.
func (s *Set) From(origin uint64) {
	if origin != s.origin {
		s.closeBlock()
		s.origin = origin
	}
}

// Origins gives the origin and the time of each block, in order.
func (s *Set) Origins() iter.Seq2[uint64, int64] {
	return func(yield func(uint64, int64) bool) {
		for _, block := range s.closed {
			if !yield(block.origin, block.time) {
				return
			}
		}
		if len(s.open) > 0 {
			yield(s.origin, s.time)
		}
	}
}

// AddWeighted appends an insert or a delete for each copy of each row of a batch.
func (s *Set) AddWeighted(b *row.Batch) {
	for i, weight := range b.Weights {
		for range weight {
			s.Add(changelog.Insert, b.Row(i))
		}
		for range -weight {
			s.Add(changelog.Delete, b.Row(i))
		}
	}
}

// Add appends a change.
func (s *Set) Add(op changelog.Op, values []row.Value) { s.End(row.AppendRow(s.Begin(op), values)) }

// Begin starts a change. Append its row to the result, and pass that to End.
func (s *Set) Begin(op changelog.Op) []byte { return append(s.open, byte(op), 0) }

// End completes the change that Begin started.
func (s *Set) End(b []byte) {
	start := len(s.open) + headSize
	op := changelog.Op(b[start-headSize])
	if size := len(b) - start; size < 0x80 {
		b[start-1], s.open = byte(size), b
	} else {
		s.open = widenLength(b, start)
	}
	s.added(op)
}

// AddEncoded appends a change whose row is already encoded.
func (s *Set) AddEncoded(op changelog.Op, encoded []byte) {
	s.open = append(binary.AppendUvarint(append(s.open, byte(op)), uint64(len(encoded))), encoded...)
	s.added(op)
}

// Insert appends the rows of a batch that has no retractions.
func (s *Set) Insert(b *row.Batch) {
	open, values := s.open, b.Values
	for _, weight := range b.Weights {
		kept := values[:b.Width]
		values = values[b.Width:]
		for len(kept) > 0 && kept[len(kept)-1].IsNull() { // drops trailing NULLs as AppendRow does, to save a call for each row
			kept = kept[:len(kept)-1]
		}
		s.count += int(weight)
		for range weight {
			start := len(open) + headSize
			open = row.AppendValues(append(open, byte(changelog.Insert), 0), kept)
			if len(open)-start < 0x80 {
				open[start-1] = byte(len(open) - start)
			} else {
				open = widenLength(open, start)
			}
			if len(open) >= blockSize {
				s.open = open
				s.closeBlock()
				open = s.open
			}
		}
	}
	s.open = open
}

func (s *Set) added(op changelog.Op) {
	s.count++
	if len(s.open) >= blockSize && op != changelog.UpdateBefore {
		s.closeBlock()
	}
}

func (s *Set) closeBlock() {
	if len(s.open) == 0 {
		return
	}
	s.scratch.grow(len(s.open))
	block := closedBlock{size: len(s.open), time: s.time, origin: s.origin, offset: s.spooled}
	switch {
	case len(s.closed) >= maxHeldBlocks && s.spool(s.open):
	case len(s.open) >= blockSize:
		block.held, s.open = s.open, *fullBlocks.Get().(*Block)
	default:
		block.held = append(Block(nil), s.open...)
	}
	s.bytes += int64(block.size)
	s.closed, s.open = append(s.closed, block), s.open[:0]
}

// spool reports false if the disk is full. The work that fills the set is then refused at its next check of the space.
func (s *Set) spool(b Block) bool {
	var err error
	if s.file == nil {
		files := s.scratch.FS
		path := files.PathJoin(s.scratch.Dir, "changes-"+rand.Text())
		if s.file, err = files.Create(path, disk.Scratch); err == nil {
			err = files.Remove(path)
		}
	}
	if err == nil {
		_, err = s.file.WriteAt(b, s.spooled)
	}
	if disk.IsFull(err) {
		return false
	}
	s.scratch.Latch.Must(err)
	s.spooled += int64(len(b))
	return true
}

// Blocks visits the blocks in order until visit returns false. They stay valid until Reset.
func (s *Set) Blocks(visit func(b Block, time int64, last bool) bool) { s.BlocksFrom(0, visit) }

// BlocksFrom is Blocks without so many of the first.
func (s *Set) BlocksFrom(first int, visit func(b Block, time int64, last bool) bool) {
	for i, block := range s.closed[first:] {
		b := block.held
		if b == nil {
			b = make(Block, block.size)
			_, err := s.file.ReadAt(b, block.offset)
			s.scratch.Latch.Must(err)
		}
		if !visit(b, block.time, first+i == len(s.closed)-1 && len(s.open) == 0) {
			return
		}
	}
	if len(s.open) > 0 {
		visit(s.open, s.time, true)
	}
}

// Each visits every change.
func (s *Set) Each(visit func(op changelog.Op, encoded []byte)) {
	s.Blocks(func(b Block, _ int64, _ bool) bool {
		for len(b) > 0 {
			op, encoded, rest := b.Next()
			visit(op, encoded)
			b = rest
		}
		return true
	})
}

// Reset empties the set and frees its file.
func (s *Set) Reset() {
	if s.file != nil {
		_ = s.file.Close() // it has no name, and its content is no longer needed
	}
	for _, block := range s.closed {
		if len(block.held) >= blockSize && cap(block.held) <= 2*blockSize {
			fullBlocks.Put(new(block.held[:0]))
		}
	}
	if cap(s.open) > 2*blockSize {
		s.open = nil
	}
	*s = Set{scratch: s.scratch, open: s.open[:0]}
}
