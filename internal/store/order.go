package store

import (
	"bytes"
	"cmp"
	"container/heap"
	"slices"
)

// A View reads its unflushed records in key order without sorting them all. It sorts a span only once it reaches that
// span's least key, and leaves the order with the chunk for later views. So a short read costs what was written since
// the last one, and not all that has been since the last checkpoint.

// A spanOrder is what views have worked out about a chunk's records from an offset on. It never changes. It may reach
// past the end of a view's own span, since sealed records stay as they are.
type spanOrder struct {
	start int
	data  []byte
	// least and greatest bound the keys of the changes in data. They are nil if it has none.
	least, greatest []byte
	// offsets lists the changes in data[:sorted] by key and then newest first, in units of recordAlign.
	offsets []uint16
	sorted  int
}

// eachChange visits the records from an offset on that Pebble lacks.
func eachChange(data []byte, offset int, visit func(r record, offset int)) {
	for offset < len(data) {
		r := record(data[offset:])
		if r.has(flagDirty) && !r.has(flagSuperseded) {
			visit(r, offset)
		}
		offset += r.size()
	}
}

// bounded returns an order whose bounds cover the span.
func (sp span) bounded() *spanOrder {
	known, start := sp.chunk.order.Load(), sp.end-len(sp.data)
	if known == nil || known.start != start {
		known = &spanOrder{start: start}
	}
	if len(known.data) >= len(sp.data) {
		return known
	}
	next := *known
	next.data = sp.data
	eachChange(sp.data, len(known.data), func(r record, _ int) {
		if next.greatest == nil || bytes.Compare(r.key(), next.greatest) > 0 {
			next.greatest = r.key()
		}
		if next.least == nil || bytes.Compare(r.key(), next.least) < 0 {
			next.least = r.key()
		}
	})
	sp.chunk.order.Store(&next)
	return &next
}

// sorted returns an order whose offsets cover the span. It sorts only the records that an earlier order lacks.
func (sp span) sorted() *spanOrder {
	known := sp.bounded()
	if known.sorted >= len(sp.data) {
		return known
	}
	var added []changeRef
	eachChange(known.data, known.sorted, func(r record, offset int) {
		added = append(added, changeRef{prefix: keyPrefix(r.key()), offset: uint32(offset)})
	})
	keyOf := func(ref changeRef) []byte { return record(known.data[ref.offset:]).key() }
	slices.SortFunc(added, func(a, b changeRef) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return cmp.Or(bytes.Compare(keyOf(a), keyOf(b)), cmp.Compare(b.offset, a.offset))
	})
	next, older := *known, known.offsets
	next.offsets, next.sorted = make([]uint16, 0, len(older)+len(added)), len(known.data)
	for _, ref := range added {
		lower := known.search(older, keyOf(ref))
		next.offsets = append(append(next.offsets, older[:lower]...), uint16(ref.offset/recordAlign))
		older = older[lower:]
	}
	next.offsets = append(next.offsets, older...)
	sp.chunk.order.Store(&next)
	return &next
}

func (o *spanOrder) record(offset uint16) record { return o.data[int(offset)*recordAlign:] }

// search returns how many of some sorted offsets have a lower key than the given one.
func (o *spanOrder) search(offsets []uint16, key []byte) int {
	lower, _ := slices.BinarySearchFunc(offsets, key, func(offset uint16, key []byte) int {
		return bytes.Compare(o.record(offset).key(), key)
	})
	return lower
}

// A spanCursor walks the changes of one span in key order.
type spanCursor struct {
	span
	// age is the span's place in its view, where the newest is last.
	age int
	// order is nil until the cursor is opened. Until then key is only a lower bound.
	order  *spanOrder
	rest   []uint16
	record record
	key    []byte
	prefix uint64
}

// open moves to the first change at or after a key, and reports whether there is one.
func (c *spanCursor) open(from []byte) bool {
	c.order = c.sorted()
	c.rest = c.order.offsets[c.order.search(c.order.offsets, from):]
	return c.next()
}

func (c *spanCursor) next() bool {
	for len(c.rest) > 0 {
		offset := c.rest[0]
		c.rest = c.rest[1:]
		if int(offset)*recordAlign < len(c.data) {
			c.record = c.order.record(offset)
			c.key, c.prefix = c.record.key(), keyPrefix(c.record.key())
			return true
		}
	}
	return false
}

// latestChange returns the newest change to a key in some spans, or nil.
func latestChange(spans []span, key []byte) record {
	for _, sp := range slices.Backward(spans) {
		o := sp.bounded()
		if o.least == nil || bytes.Compare(key, o.least) < 0 || bytes.Compare(key, o.greatest) > 0 {
			continue
		}
		if c := (spanCursor{span: sp}); c.open(key) && bytes.Equal(c.key, key) {
			return c.record
		}
	}
	return nil
}

// A changeMerger gives the newest change to each key of some spans, in key order.
type changeMerger struct {
	from    []byte
	cursors cursorHeap
	// last is the key that it gave last, and nil at first.
	last []byte
}

func mergeChanges(spans []span, from []byte) *changeMerger {
	m, cursors := &changeMerger{from: from}, make([]spanCursor, len(spans))
	for i, sp := range spans {
		if o := sp.bounded(); o.least != nil && bytes.Compare(o.greatest, from) >= 0 {
			cursors[i] = spanCursor{span: sp, age: i, key: o.least, prefix: keyPrefix(o.least)}
			m.cursors = append(m.cursors, &cursors[i])
		}
	}
	heap.Init(&m.cursors)
	return m
}

// nextThrough returns the next change, or nil if there is none up to and including limit. A nil limit is none.
func (m *changeMerger) nextThrough(limit []byte) record {
	for len(m.cursors) > 0 {
		c := m.cursors[0]
		if limit != nil && bytes.Compare(c.key, limit) > 0 {
			break
		}
		if c.order == nil {
			m.moved(c.open(m.from))
			continue
		}
		r := c.record
		m.moved(c.next())
		if m.last == nil || !bytes.Equal(r.key(), m.last) {
			m.last = r.key()
			return r
		}
	}
	return nil
}

// moved puts the first cursor back in its place, or drops it if it has no more.
func (m *changeMerger) moved(more bool) {
	if more {
		heap.Fix(&m.cursors, 0)
	} else {
		heap.Pop(&m.cursors)
	}
}

// A cursorHeap orders cursors by key, and then newest first.
type cursorHeap []*spanCursor

func (h cursorHeap) Len() int      { return len(h) }
func (h cursorHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(c any)   { *h = append(*h, c.(*spanCursor)) }

func (h cursorHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.prefix != b.prefix {
		return a.prefix < b.prefix
	}
	return cmp.Or(bytes.Compare(a.key, b.key), b.age-a.age) < 0
}

func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
