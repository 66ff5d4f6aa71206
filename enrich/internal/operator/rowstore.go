package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// RowStore holds one side of a join: a Bag, or a Chain where the side is append-only.
type RowStore interface {
	// heads returns the map that has an entry under each key.
	heads() *store.Map
	add(env *Env, hash uint32, key, encoded []byte, weight int64)
	// flush must be called between add and any reading.
	flush()
	// open sets a cursor on a key's rows, given its entry in heads.
	open(env *Env, key, head []byte, into *cursor)
	// walk visits every row in env.Snapshot from a place on. It calls at with the place before each run of
	// rows, and with nil after it, when their memory is about to be reused.
	walk(rd *ReadContext, from []byte, at func(place []byte), visit rowVisitor)
}

// A rowVisitor is given a stored row. Its link is 0 unless it is in a Chain.
type rowVisitor func(key, encoded []byte, weight int64, link uint64)

// A cursor walks the rows under one key, which must not change meanwhile. The zero cursor has none.
type cursor struct {
	row    []byte
	weight int64
	at     uint64 // the row's link, or 0 in a Bag

	env     *Env
	pages   *store.Map
	entries []byte
	// In a Bag, entries is what is left of a page.
	key             []byte
	page, pageCount uint32
	// In a Chain, entries is a whole block.
	linked              bool
	link, block, oldest uint64
	// While it is searching, it gives only the rows that search finds in a RangeIndex.
	searching bool
	search    intervalSearch
}

func (c *cursor) next() bool {
	var found bool
	switch {
	case c.searching:
		found = c.nextFound()
	case c.linked:
		found = c.nextInChain()
	default:
		found = c.nextInBag()
	}
	if found {
		c.env.Visit(1)
	}
	return found
}

func (c *cursor) nextFound() bool {
	if !c.search.next() {
		return false
	}
	if c.linked {
		c.link = binary.BigEndian.Uint64(c.search.row)
		return c.nextInChain()
	}
	c.row, c.weight = c.search.row, c.search.weight
	return true
}

// openMatches sets a cursor on those of a key's rows that may match a row of the other side. The index may be nil.
func (c *cursor) openMatches(env *Env, rows RowStore, index *RangeIndex, key, head []byte, partner []row.Value) {
	c.searching = false
	rows.open(env, key, head, c)
	index.narrow(env, key, head, partner, c)
}

func (c *cursor) nextInBag() bool {
	for ; len(c.entries) == 0; c.page++ {
		if c.page >= c.pageCount {
			return false
		}
		c.env.pageKey = appendPageKey(c.env.pageKey[:0], c.key, c.page)
		c.entries = c.env.get(c.pages, c.env.pageKey)
	}
	c.row, c.weight, c.entries = nextEntry(c.entries)
	return true
}

// rowsUnder returns a cursor on a key's rows.
func rowsUnder(env *Env, rows RowStore, key []byte) *cursor {
	c := new(cursor)
	rows.open(env, key, env.get(rows.heads(), key), c)
	return c
}

// An entry is a varint weight, a uvarint length and a row.

const weightOne = 2 // as a varint

func appendEntry(dst, encoded []byte, weight int64) []byte {
	return append(binary.AppendUvarint(binary.AppendVarint(dst, weight), uint64(len(encoded))), encoded...)
}

func nextEntry(entries []byte) (encoded []byte, weight int64, rest []byte) {
	if entries[0] == weightOne && entries[1] < 0x80 {
		end := 2 + int(entries[1])
		return entries[2:end], 1, entries[end:]
	}
	weight, a := binary.Varint(entries)
	size, b := binary.Uvarint(entries[a:])
	end := a + b + int(size)
	return entries[a+b : end], weight, entries[end:]
}
