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
// the entries. Past a few, they are spread over pages by linear hashing, so that
// a row to retract is quickly found, and the head has none.
type Bag struct {
	Heads, Pages *store.Map

	value, pageKey, split []byte // the writer's scratch
}

const (
	headSize       = 8
	entriesPerPage = 8
)

var le = binary.LittleEndian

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

// Add changes a row's weight under a key. It returns the new weight.
func (b *Bag) Add(key, encoded []byte, weight int64) int64 {
	return b.addHashed(keyhash.Of(key), key, encoded, weight)
}

func (b *Bag) addHashed(hash uint32, key, encoded []byte, weight int64) int64 {
	weight, _ = b.addAndCount(hash, key, encoded, weight)
	return weight
}

// weightOf returns a row's weight under a key.
func (b *Bag) weightOf(key, encoded []byte) int64 {
	pages, _, entries := parseHead(b.Heads.Get(key))
	if pages > 0 {
		entries = b.Pages.Get(b.page(key, pageOf(encoded, pages)))
	}
	for len(entries) > 0 {
		other, weight, rest := nextEntry(entries)
		if bytes.Equal(other, encoded) {
			return weight
		}
		entries = rest
	}
	return 0
}

// addAndCount also returns the key's new number of distinct rows.
func (b *Bag) addAndCount(hash uint32, key, encoded []byte, weight int64) (int64, uint32) {
	var head store.Entry
	b.Heads.Seek(&head, hash, key)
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
	return weight, count
}

// adjust appends entries to dst with one row's weight changed, and returns that weight and the new count.
func adjust(dst, entries, encoded []byte, change int64, count uint32) ([]byte, int64, uint32) {
	for rest := entries; len(rest) > 0; {
		other, weight, after := nextEntry(rest)
		if bytes.Equal(other, encoded) {
			dst = append(dst, entries[:len(entries)-len(rest)]...)
			weight += change
			if weight == 0 {
				return append(dst, after...), 0, count - 1
			}
			return append(appendEntry(dst, encoded, weight), after...), weight, count
		}
		rest = after
	}
	return appendEntry(append(dst, entries...), encoded, change), change, count + 1
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// entryHash is part of the stored format. The multiplication spreads rows that differ in few bits.
func entryHash(encoded []byte) uint32 {
	return uint32(uint64(crc32.Checksum(encoded, castagnoli)) * 0x9E3779B97F4A7C15 >> 32)
}

func pageOf(encoded []byte, pages uint32) uint32 {
	page, _ := pageOfHash(entryHash(encoded), pages)
	return page
}

// pageOfHash also returns how many low bits the hashes of that page share.
func pageOfHash(hash, pages uint32) (page uint32, depth int) {
	depth = bits.Len32(pages - 1)
	mask := uint32(1)<<depth - 1
	if upperHalf := mask &^ (mask >> 1); hash&mask|upperHalf < pages {
		return hash & mask, depth
	}
	return hash & (mask >> 1), depth - 1
}

// parentOf returns the page that a page is split from, and merged back into.
func parentOf(page uint32) uint32 { return page &^ (1 << (bits.Len32(page) - 1)) }

func (b *Bag) addToPage(key, encoded []byte, weight int64, pages, count uint32) (int64, uint32) {
	page, before := b.Pages.Entry(b.page(key, pageOf(encoded, pages))), count
	b.value, weight, count = adjust(b.value[:0], page.Value(), encoded, weight, count)
	if len(b.value) == 0 {
		page.Delete()
	} else {
		page.Put(b.value)
	}
	switch {
	case count == before:
		return weight, count
	case count == 0:
		b.Heads.Delete(key)
		return weight, count
	case count > pages*entriesPerPage:
		b.splitPage(key, pages)
		pages++
	case pages > 1 && count < pages*entriesPerPage/4:
		pages--
		b.mergePage(key, pages)
	}
	b.value = appendHead(b.value[:0], pages, count)
	b.Heads.Put(key, b.value)
	return weight, count
}

func (b *Bag) splitPage(key []byte, added uint32) {
	b.value, b.split = b.value[:0], b.split[:0]
	for entries := b.Pages.Get(b.page(key, parentOf(added))); len(entries) > 0; {
		encoded, weight, rest := nextEntry(entries)
		entries = rest
		if pageOf(encoded, added+1) == added {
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

func (b *Bag) heads() *store.Map { return b.Heads }
func (b *Bag) flush()            {}

func (b *Bag) add(_ *Env, hash uint32, key, encoded []byte, weight int64) {
	b.addHashed(hash, key, encoded, weight)
}

func (b *Bag) open(env *Env, key, head []byte, into *cursor) {
	into.env, into.pages, into.linked = env, b.Pages, false
	into.key, into.page, into.at = key, 0, 0
	into.pageCount, _, into.entries = parseHead(head)
}

// walk visits the rows key by key. A place is a page's number and its key.
func (b *Bag) walk(rd *ReadContext, from []byte, at func(place []byte), visit rowVisitor) {
	var place, fromKey []byte
	if len(from) >= 4 {
		fromKey = from[4:]
	}
	rd.Snapshot[b.Heads].Scan(fromKey, func(key, head []byte) bool {
		pages, _, entries := parseHead(head)
		page := uint32(0)
		if fromKey != nil && bytes.Equal(key, fromKey) {
			page = binary.BigEndian.Uint32(from)
		}
		for ; page < max(pages, 1) && !rd.Stopped; page++ {
			if pages > 0 {
				entries = rd.get(b.Pages, appendPageKey(nil, key, page))
			}
			place = append(binary.BigEndian.AppendUint32(place[:0], page), key...)
			for at(place); len(entries) > 0 && !rd.Stopped; {
				encoded, weight, rest := nextEntry(entries)
				rd.Visit(1)
				visit(key, encoded, weight, 0)
				entries = rest
			}
			at(nil)
		}
		return !rd.Stopped
	})
}
