package operator

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
)

// Bag holds a multiset of encoded rows under each key, so that one change costs
// the same however many rows the key has.
//
// A key's head is two 4-byte counts, of its pages and of its entries, and then
// entries: a varint weight, a uvarint length and a row. An append-only bag adds
// to the head and moves it to a new page when it is full. Any other must find
// the row to retract, so past a few entries it spreads them over pages by
// linear hashing, and keeps none in the head.
type Bag struct {
	Heads, Pages *store.Map
	AppendOnly   bool

	value, pageKey, split []byte // the writer's scratch
}

const (
	headSize       = 8
	fullHead       = 512
	entriesPerPage = 8
	weightOne      = 2 // as a varint
)

var le = binary.LittleEndian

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

func appendHead(dst []byte, pages, entries uint32) []byte {
	return le.AppendUint32(le.AppendUint32(dst, pages), entries)
}

func parseHead(head []byte) (pages, count uint32, entries []byte) {
	if head == nil {
		return 0, 0, nil
	}
	return le.Uint32(head), le.Uint32(head[4:]), head[headSize:]
}

func appendPageKey(dst, key []byte, page uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, key...), page)
}

func (b *Bag) page(key []byte, page uint32) []byte {
	b.pageKey = appendPageKey(b.pageKey[:0], key, page)
	return b.pageKey
}

// Add changes a row's weight under a key. It returns the new weight, unless the bag is append-only.
func (b *Bag) Add(key, encoded []byte, weight int64) int64 {
	return b.addHashed(keyhash.Of(key), key, encoded, weight)
}

func (b *Bag) addHashed(hash uint32, key, encoded []byte, weight int64) int64 {
	head := b.Heads.EntryHashed(hash, key)
	if b.AppendOnly {
		b.append(&head, key, encoded, weight)
		return 0
	}
	pages, count, inline := parseHead(head.Value())
	if pages > 0 {
		return b.addToPage(key, encoded, weight, pages, count)
	}
	b.value, weight, count = adjust(appendHead(b.value[:0], 0, 0), inline, encoded, weight, count)
	le.PutUint32(b.value[4:], count)
	switch {
	case count == 0:
		head.Delete()
	case count <= entriesPerPage:
		head.Put(b.value)
	default:
		le.PutUint32(b.value, 1)
		head.Put(b.value[:headSize])
		b.Pages.Put(b.page(key, 0), b.value[headSize:])
	}
	return weight
}

func (b *Bag) append(head *store.Entry, key, encoded []byte, weight int64) {
	pages, _, entries := parseHead(head.Value())
	switch {
	case head.Value() == nil:
		b.value = appendEntry(appendHead(b.value[:0], 0, 0), encoded, weight)
		head.Put(b.value)
	case len(entries) < fullHead:
		b.value = appendEntry(b.value[:0], encoded, weight)
		head.Append(b.value)
	default:
		b.split = append(b.split[:0], entries...)
		b.value = appendEntry(appendHead(b.value[:0], pages+1, 0), encoded, weight)
		head.Put(b.value)
		b.Pages.Put(b.page(key, pages), b.split)
	}
}

// adjust appends entries to dst with one row's weight changed, and returns that weight and the new count.
func adjust(dst, entries, encoded []byte, change int64, count uint32) ([]byte, int64, uint32) {
	for rest := entries; len(rest) > 0; {
		other, weight, after := nextEntry(rest)
		if bytes.Equal(other, encoded) {
			dst = append(dst, entries[:len(entries)-len(rest)]...)
			if weight += change; weight == 0 {
				return append(dst, after...), 0, count - 1
			}
			return append(appendEntry(dst, encoded, weight), after...), weight, count
		}
		rest = after
	}
	return appendEntry(append(dst, entries...), encoded, change), change, count + 1
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// pageOf is part of the stored format. The multiplication spreads rows that differ in few bits.
func pageOf(encoded []byte, pages uint32) uint32 {
	hash := uint32(uint64(crc32.Checksum(encoded, castagnoli)) * 0x9E3779B97F4A7C15 >> 32)
	mask := uint32(1)<<bits.Len32(pages-1) - 1
	if hash&mask < pages {
		return hash & mask
	}
	return hash & (mask >> 1)
}

// parentOf returns the page that a page is split from, and merged back into.
func parentOf(page uint32) uint32 { return page &^ (1 << (bits.Len32(page) - 1)) }

func (b *Bag) addToPage(key, encoded []byte, weight int64, pages, count uint32) int64 {
	page, before := b.Pages.Entry(b.page(key, pageOf(encoded, pages))), count
	b.value, weight, count = adjust(b.value[:0], page.Value(), encoded, weight, count)
	if len(b.value) == 0 {
		page.Delete()
	} else {
		page.Put(b.value)
	}
	switch {
	case count == before:
		return weight
	case count == 0:
		b.Heads.Delete(key)
		return weight
	case count > pages*entriesPerPage:
		b.splitPage(key, pages)
		pages++
	case pages > 1 && count < pages*entriesPerPage/4:
		pages--
		b.mergePage(key, pages)
	}
	b.value = appendHead(b.value[:0], pages, count)
	b.Heads.Put(key, b.value)
	return weight
}

func (b *Bag) splitPage(key []byte, added uint32) {
	b.value, b.split = b.value[:0], b.split[:0]
	for entries := b.Pages.Get(b.page(key, parentOf(added))); len(entries) > 0; {
		encoded, weight, rest := nextEntry(entries)
		if entries = rest; pageOf(encoded, added+1) == added {
			b.split = appendEntry(b.split, encoded, weight)
		} else {
			b.value = appendEntry(b.value, encoded, weight)
		}
	}
	b.setPage(key, parentOf(added), b.value)
	b.setPage(key, added, b.split)
}

func (b *Bag) mergePage(key []byte, removed uint32) {
	b.value = append(b.value[:0], b.Pages.Get(b.page(key, removed))...)
	b.value = append(b.value, b.Pages.Get(b.page(key, parentOf(removed)))...)
	b.setPage(key, parentOf(removed), b.value)
	b.setPage(key, removed, nil)
}

func (b *Bag) setPage(key []byte, page uint32, entries []byte) {
	if len(entries) == 0 {
		b.Pages.Delete(b.page(key, page))
	} else {
		b.Pages.Put(b.page(key, page), entries)
	}
}

// A bagCursor walks the rows under one key, which must not change meanwhile.
type bagCursor struct {
	row    []byte
	weight int64
	page   uint32 // the next to read; the head counts as the one after the last

	tx              *Tx
	bag             *Bag
	key             []byte
	pages           uint32
	entries, inHead []byte
}

func (b *Bag) open(tx *Tx, key []byte) bagCursor { return b.openHead(tx, key, tx.get(b.Heads, key)) }

func (b *Bag) openHead(tx *Tx, key, head []byte) bagCursor {
	pages, _, inHead := parseHead(head)
	return bagCursor{tx: tx, bag: b, key: key, pages: pages, inHead: inHead}
}

func (c *bagCursor) next() bool {
	for len(c.entries) == 0 {
		switch {
		case c.page > c.pages:
			return false
		case c.page == c.pages:
			c.entries = c.inHead
		default:
			c.tx.pageKey = appendPageKey(c.tx.pageKey[:0], c.key, c.page)
			c.entries = c.tx.get(c.bag.Pages, c.tx.pageKey)
		}
		c.page++
	}
	c.row, c.weight, c.entries = nextEntry(c.entries)
	return true
}
