package operator

import (
	"bytes"
	"encoding/binary"

	"github.com/joinery/joinery/internal/store"
)

// Chain holds rows that are never retracted, by key. They go into blocks in
// order of arrival, each pointing back to the last with its key. So adding one
// writes to the end of one block and a few bytes under its key, and a
// checkpoint writes each row once, in order.
//
// An entry is the distance back as a uvarint (0 for none), the key after its
// uvarint length, a bag entry and, with a TTL, its time in 8 bytes. A link is a block's number above 16 bits of
// offset. Latest has the link of each key's last row and then, if they are Counted, how many it has as a uvarint.
// It also holds the number of the open block and, with a TTL, the link of the oldest entry left.
type Chain struct {
	Latest, Blocks *store.Map
	// TTL is how long a row is kept, in microseconds; 0 is for ever.
	TTL int64
	// Counted is set under a RangeIndex. The count leaves out any few rows that a key had before that.
	Counted bool

	// next is the link of the next entry, or 0 until it is read. pending is entries not yet in their block.
	next    uint64
	pending []byte
	fresh   bool // pending starts a new block
	scratch []byte
}

const (
	blockBytes = 4 << 10
	offsetBits = 16
)

// These keys of Latest cannot be a row's, since no value starts with such a byte.
var openBlockKey, oldestKey = []byte{0x7f}, []byte{0x7e}

func isChainKey(key []byte) bool {
	return bytes.Equal(key, openBlockKey) || bytes.Equal(key, oldestKey)
}

func appendBlockKey(dst []byte, link uint64) []byte {
	return binary.BigEndian.AppendUint64(dst, link>>offsetBits)
}

func (c *Chain) heads() *store.Map { return c.Latest }

// head returns a value for Latest.
func (c *Chain) head(link uint64, count int) []byte {
	c.scratch = le.AppendUint64(c.scratch[:0], link)
	if c.Counted {
		c.scratch = binary.AppendUvarint(c.scratch, uint64(count))
	}
	return c.scratch
}

// chainedRows returns the count in a head, which may be nil.
func chainedRows(head []byte) int {
	if len(head) <= 8 {
		return 0
	}
	count, _ := binary.Uvarint(head[8:])
	return int(count)
}

// add takes a retraction to be of the oldest row, which is the only one that can be retracted: by expiry.
func (c *Chain) add(env *Env, hash uint32, key, encoded []byte, weight int64) {
	if weight < 0 {
		c.dropOldest(env)
		return
	}
	if c.next == 0 {
		open, _ := binary.Uvarint(c.Latest.Get(openBlockKey))
		c.next = max(open, 1) << offsetBits
		c.next += uint64(len(c.Blocks.Get(appendBlockKey(nil, c.next))))
	}
	var latest store.Entry
	c.Latest.Seek(&latest, hash, key)
	back := uint64(0)
	if previous := latest.Value(); previous != nil {
		back = c.next - le.Uint64(previous)
	}
	latest.Put(c.head(c.next, chainedRows(latest.Value())+1))
	start := len(c.pending)
	c.pending = append(binary.AppendUvarint(binary.AppendUvarint(c.pending, back), uint64(len(key))), key...)
	c.pending = appendEntry(c.pending, encoded, weight)
	if c.TTL > 0 {
		c.pending = le.AppendUint64(c.pending, uint64(env.Now.Int()))
	}
	if end := int(c.next%(1<<offsetBits)) + len(c.pending) - start; end < blockBytes {
		c.next += uint64(len(c.pending) - start)
		return
	}
	c.flush()
	c.next, c.fresh = (c.next>>offsetBits+1)<<offsetBits, true
	c.scratch = binary.AppendUvarint(c.scratch[:0], c.next>>offsetBits)
	c.Latest.Put(openBlockKey, c.scratch)
}

// flush writes the pending entries to their block.
func (c *Chain) flush() {
	if len(c.pending) == 0 {
		return
	}
	c.scratch = appendBlockKey(c.scratch[:0], c.next)
	if c.fresh { // there is nothing to read first
		c.Blocks.Put(c.scratch, c.pending)
	} else {
		block := c.Blocks.Entry(c.scratch)
		block.Append(c.pending)
	}
	c.pending, c.fresh = c.pending[:0], false
}

// nextLinked splits off a block's first entry.
func nextLinked(entries []byte) (back uint64, key, encoded []byte, weight int64, rest []byte) {
	back, a := binary.Uvarint(entries)
	size, b := binary.Uvarint(entries[a:])
	key = entries[a+b:][:size]
	encoded, weight, rest = nextEntry(entries[a+b+int(size):])
	return back, key, encoded, weight, rest
}

// open starts at a key's newest row.
func (c *Chain) open(env *Env, _, head []byte, into *cursor) {
	into.env, into.pages, into.linked = env, c.Blocks, true
	into.link, into.block = 0, 0
	if head != nil {
		into.link, into.oldest = le.Uint64(head), c.oldest(env)
	}
}

func (c *cursor) nextInChain() bool {
	if c.link == 0 || c.link < c.oldest {
		return false
	}
	if block := c.link >> offsetBits; block != c.block {
		c.env.pageKey = appendBlockKey(c.env.pageKey[:0], c.link)
		c.block, c.entries = block, c.env.get(c.pages, c.env.pageKey)
	}
	var back uint64
	back, _, c.row, c.weight, _ = nextLinked(c.entries[c.link%(1<<offsetBits):])
	if back == 0 {
		back = c.link
	}
	c.at, c.link = c.link, c.link-back
	return true
}

// walk visits the rows in order of arrival. A place is a block's key.
func (c *Chain) walk(rd *ReadContext, from []byte, at func(place []byte), visit rowVisitor) {
	oldest := c.oldest(&rd.Env)
	rd.Snapshot[c.Blocks].Scan(from, func(place, block []byte) bool {
		start, entries := binary.BigEndian.Uint64(place)<<offsetBits, block
		if start>>offsetBits == oldest>>offsetBits {
			entries = entries[oldest%(1<<offsetBits):]
		}
		for at(place); len(entries) > 0 && !rd.Stopped; {
			_, key, encoded, weight, rest := nextLinked(entries)
			rd.Visit(1)
			visit(key, encoded, weight, start+uint64(len(block)-len(entries)))
			entries = rest[c.timeSize():]
		}
		at(nil)
		return !rd.Stopped
	})
}
