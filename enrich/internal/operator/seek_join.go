package operator

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/joinery/joinery/row"
)

// A join is sought through one of its sides: by the join's own key, or else by whatever that side's input can be sought
// by, such as a table's primary key. Either way it is then listed as usual, from a part of its stores.

// A pick is a key of a RowStore and, unless they are all wanted, some of the encoded rows under it, in order.
type pick struct {
	key  []byte
	rows [][]byte
}

// A picker returns picks in order of key, or false if they would be too many.
type picker func(rd *ReadContext) ([]pick, bool)

func picksOf(keys [][]byte) []pick {
	picks := make([]pick, len(keys))
	for i, key := range keys {
		picks[i].key = key
	}
	return picks
}

// picker returns nil if the side's matching rows cannot be found without a scan.
func (s *JoinSide) picker(match Match, inputs InputSeeker) picker {
	if len(match) == 0 {
		return nil
	}
	find := match.finder(s.Key)
	settled := find != nil && len(s.Key) > 0
	// Any further condition may tell apart the many rows of one key.
	if _, updates := s.Rows.(*Bag); updates && (!settled || len(match) > len(s.Key)) {
		if input := Seek(s.Input, match, inputs); input != nil {
			return func(rd *ReadContext) ([]pick, bool) { return s.pickRows(rd, input) }
		}
	}
	if !settled {
		return nil
	}
	return func(rd *ReadContext) ([]pick, bool) {
		keys, few := find(&rd.Env)
		return picksOf(keys), few
	}
}

func (s *JoinSide) pickRows(rd *ReadContext, input Listing) (picks []pick, few bool) {
	byKey := map[string][][]byte{}
	few = rd.gather(input, func(values []row.Value) {
		if key, _ := s.Key.append(&rd.Env, nil, values); rd.Err == nil {
			byKey[string(key)] = append(byKey[string(key)], row.AppendRow(nil, values))
		}
		rd.Err = nil
	})
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		picks = append(picks, pick{[]byte(key), sortedDistinct(byKey[key])})
	}
	return picks, few
}

// narrowed returns the sides as they are listed for the picks of one. The other side's unmatched rows are left out,
// since they have NULLs where the match wants values.
func narrowed(sides [2]JoinSide, side int, picks []pick) [2]JoinSide {
	keys := make([]pick, len(picks))
	for i := range picks {
		keys[i].key = picks[i].key
	}
	own, other := &sides[side], &sides[1-side]
	own.Rows, other.Rows, other.Outer = partOf(own.Rows, picks), partOf(other.Rows, keys), false
	return sides
}

// seekSide lists a join, which listing makes from its sides, through one of them.
func (j *Join) seekSide(side int, match Match, inputs InputSeeker, listing func(sides [2]JoinSide) Listing) Listing {
	find := j.Sides[side].picker(match, inputs)
	if find == nil {
		return nil
	}
	return func(rd *ReadContext, emit Emit) {
		sides := j.Sides
		if picks, few := find(rd); few {
			sides = narrowed(sides, side, picks)
		}
		listing(sides)(rd, emit)
	}
}

func (j *Join) seek(match Match, inputs InputSeeker) Listing {
	listing := func(sides [2]JoinSide) Listing { return (&Join{Sides: sides, Condition: j.Condition, Out: j.Out}).Rows }
	leftWidth := j.Sides[0].In.Width
	if left := j.seekSide(0, match.within(0, leftWidth), inputs, listing); left != nil || len(j.Sides[1].Key) == 0 {
		return left // with no key, a right row may match any left one
	}
	return j.seekSide(1, match.within(leftWidth, j.Sides[1].In.Width), inputs, listing)
}

func (s *SemiJoin) seek(match Match, inputs InputSeeker) Listing {
	return s.seekSide(0, match.within(0, s.Sides[0].In.Width), inputs, func(sides [2]JoinSide) Listing {
		return (&SemiJoin{Join: Join{Sides: sides, Condition: s.Condition, Out: s.Out}}).Rows
	})
}

// partOf returns a store that is only read, and that walks only some picks.
func partOf(rows RowStore, picks []pick) RowStore {
	if chain, ok := rows.(*Chain); ok {
		return chainPart{chain, picks}
	}
	return bagPart{rows.(*Bag), picks}
}

func findPick(picks []pick, key []byte) (int, bool) {
	return slices.BinarySearchFunc(picks, key, func(p pick, key []byte) int { return bytes.Compare(p.key, key) })
}

type bagPart struct {
	*Bag
	picks []pick
}

// eachPage visits the picked entries of each page that may have some, from a page on, for as long as visit returns true.
func (b bagPart) eachPage(env *Env, p pick, head []byte, from uint32, visit func(page uint32, entries []byte) bool) {
	pages, _, inHead := parseHead(head)
	read := func(page uint32) bool {
		if pages == 0 {
			return visit(page, p.among(inHead))
		}
		return visit(page, p.among(env.get(b.Pages, appendPageKey(nil, p.key, page))))
	}
	if p.rows == nil {
		for page := from; page < max(pages, 1) && read(page); {
			page++
		}
		return
	}
	wanted := make([]uint32, len(p.rows))
	for i, encoded := range p.rows {
		wanted[i] = pageOf(encoded, max(pages, 1))
	}
	slices.Sort(wanted)
	for _, page := range slices.Compact(wanted) {
		if page >= from && !read(page) {
			return
		}
	}
}

// among returns those of some entries that are picked.
func (p pick) among(entries []byte) (picked []byte) {
	if p.rows == nil {
		return entries
	}
	for len(entries) > 0 {
		encoded, weight, rest := nextEntry(entries)
		if _, found := slices.BinarySearchFunc(p.rows, encoded, bytes.Compare); found {
			picked = appendEntry(picked, encoded, weight)
		}
		entries = rest
	}
	return picked
}

func (b bagPart) open(env *Env, key, head []byte, into *cursor) {
	b.Bag.open(env, key, head, into)
	if i, found := findPick(b.picks, key); found && b.picks[i].rows != nil {
		into.pageCount, into.entries = 0, nil
		b.eachPage(env, b.picks[i], head, 0, func(_ uint32, entries []byte) bool {
			into.entries = append(into.entries, entries...)
			return true
		})
	}
}

func (b bagPart) walk(rd *ReadContext, from []byte, at func(place []byte), visit rowVisitor) {
	first, fromPage := 0, uint32(0)
	if len(from) >= 4 {
		var found bool
		first, found = findPick(b.picks, from[4:])
		if found {
			fromPage = binary.BigEndian.Uint32(from)
		}
	}
	for _, p := range b.picks[first:] {
		if rd.Stopped {
			return
		}
		b.eachPage(&rd.Env, p, rd.get(b.Heads, p.key), fromPage, func(page uint32, entries []byte) bool {
			at(append(binary.BigEndian.AppendUint32(nil, page), p.key...))
			for len(entries) > 0 && !rd.Stopped {
				encoded, weight, rest := nextEntry(entries)
				rd.Visit(1)
				visit(p.key, encoded, weight, 0)
				entries = rest
			}
			at(nil)
			return !rd.Stopped
		})
		fromPage = 0
	}
}

type chainPart struct {
	*Chain
	picks []pick
}

// Links lead from the newest row back, so a page cannot start before they have all been followed. Once keys have
// manyLinks rows, with one in every denseBlocks blocks, it is cheaper to read the blocks in order.
const (
	manyLinks   = 4096
	denseBlocks = 4
)

// links returns those of the picked rows from a link on, in order, or false if the blocks are dense with them.
func (c chainPart) links(env *Env, from uint64) (links []uint64, sparse bool) {
	var rows cursor
	oldest, newest := ^uint64(0), uint64(0)
	for _, p := range c.picks {
		for c.open(env, p.key, env.get(c.Latest, p.key), &rows); rows.next() && rows.at >= from; {
			links, oldest, newest = append(links, rows.at), min(oldest, rows.at), max(newest, rows.at)
			if len(links) >= manyLinks && (newest-oldest)>>offsetBits <= denseBlocks*uint64(len(links)) {
				return nil, false
			}
		}
	}
	slices.Sort(links)
	return links, true
}

func (c chainPart) walk(rd *ReadContext, from []byte, at func(place []byte), visit rowVisitor) {
	var start uint64
	if len(from) == 8 {
		start = binary.BigEndian.Uint64(from) << offsetBits
	}
	links, sparse := c.links(&rd.Env, start)
	if !sparse {
		rd.requireSnapshot()
		c.Chain.walk(rd, from, at, func(key, encoded []byte, weight int64, link uint64) {
			if _, picked := findPick(c.picks, key); picked {
				visit(key, encoded, weight, link)
			}
		})
		return
	}
	for len(links) > 0 && !rd.Stopped {
		number, place := links[0]>>offsetBits, appendBlockKey(nil, links[0])
		block := rd.get(c.Blocks, place)
		at(place)
		for ; len(links) > 0 && links[0]>>offsetBits == number && !rd.Stopped; links = links[1:] {
			_, key, encoded, weight, _ := nextLinked(block[links[0]%(1<<offsetBits):])
			visit(key, encoded, weight, links[0])
		}
		at(nil)
	}
}
