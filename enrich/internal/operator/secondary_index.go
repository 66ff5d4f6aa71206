package operator

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// SecondaryIndex is CREATE INDEX. It lets readers find the rows of a table or view by some of their columns.
//
// Delta rule: it takes in the changes, and the rows that are forgotten, and emits nothing.
//
// State: the rows that have no NULL in those columns. Rows that the log holds are copied to Events, each after the time
// of its arrival, until their retention ends. Any others are in Members: as their own keys or, if they have none, whole.
type SecondaryIndex struct {
	Input Scan
	Width int
	// Key is made from Columns.
	Columns []int
	Key     Key

	// Either Events or Members is set.
	Events  *Chain
	Members *Bag
	// RowKey is nil if Members has whole rows. A table's own map has the rows under it, and Copies has a view's, under
	// Key and RowKey. That is a bag, since a view's key is only as unique as a source says that its own is.
	RowKey []int
	Copies *Bag

	key, encoded []byte
}

// Apply implements Operator.
func (x *SecondaryIndex) Apply(tx *ApplyContext, _ Emit) {
	if x.Events == nil {
		x.Input.Apply(tx, func(in *row.Batch) { x.update(&tx.Env, in) })
		return
	}
	x.Input.Apply(tx, func(in *row.Batch) { x.append(&tx.Env, in) })
	if tx.Expiring {
		x.Events.takeExpired(tx)
	}
}

// Rows implements Lister. An index has no output of its own.
func (x *SecondaryIndex) Rows(*ReadContext, Emit) {}

func (x *SecondaryIndex) append(env *Env, in *row.Batch) {
	for i, weight := range in.Weights {
		var indexed bool
		x.key, indexed = x.Key.append(env, x.key[:0], in.Row(i))
		if indexed {
			x.encoded = row.AppendRow(le.AppendUint64(x.encoded[:0], uint64(env.Now.Int())), in.Row(i))
			x.Events.add(env, keyhash.Of(x.key), x.key, x.encoded, weight)
		}
	}
	x.Events.flush()
}

func (x *SecondaryIndex) update(env *Env, in *row.Batch) {
	for i, weight := range in.Weights {
		var indexed bool
		x.key, indexed = x.Key.append(env, x.key[:0], in.Row(i))
		if !indexed {
			continue
		}
		x.encoded = row.AppendRow(x.encoded[:0], in.Row(i))
		if x.RowKey == nil {
			x.Members.Add(x.key, x.encoded, weight)
			continue
		}
		keySize := len(x.key)
		x.key = row.AppendKey(x.key, in.Row(i), x.RowKey)
		if !x.staysInPlace(in, i) && !x.staysInPlace(in, i-1) {
			x.Members.Add(x.key[:keySize], x.key[keySize:], weight)
		}
		if x.Copies != nil {
			x.Copies.Add(x.key, x.encoded, weight)
		}
	}
}

// staysInPlace reports whether row i and the next are an update that changes neither their key nor the indexed columns.
func (x *SecondaryIndex) staysInPlace(in *row.Batch, i int) bool {
	if i < 0 || i+1 == in.Len() || in.Weights[i] != -1 || in.Weights[i+1] != 1 {
		return false
	}
	changes := func(column int) bool { return !in.Row(i)[column].Same(in.Row(i + 1)[column]) }
	return !slices.ContainsFunc(x.RowKey, changes) && !slices.ContainsFunc(x.Columns, changes)
}

// Seek lists the rows of a match, or returns nil if the match does not settle the indexed columns. table is the map of
// the indexed relation, if it has one. The positions are the index's own.
func (x *SecondaryIndex) Seek(match Match, table *store.Map) Listing {
	keys, settled := match.keys(x.Key)
	switch {
	case !settled:
		return nil
	case x.Events != nil:
		return func(rd *ReadContext, emit Emit) { x.listEvents(rd, keys, emit) }
	}
	return func(rd *ReadContext, emit Emit) { x.listMembers(rd, keys, table, emit) }
}

// listEvents gives rows in order of arrival, and sets rd.Time to that. A position is a link, which stays as it is
// when the rows before it expire.
func (x *SecondaryIndex) listEvents(rd *ReadContext, keys [][]byte, emit Emit) {
	out := rd.Batch(x.Width)
	var from uint64
	if len(rd.From) == 8 {
		from = binary.BigEndian.Uint64(rd.From)
	}
	chainPart{x.Events, picksOf(keys)}.walk(rd, appendBlockKey(nil, from), func([]byte) {}, func(_, encoded []byte, weight int64, link uint64) {
		if link < from {
			return
		}
		rd.Position = binary.BigEndian.AppendUint64(rd.Position[:0], link)
		rd.Time = int64(le.Uint64(encoded))
		row.DecodeRow(out.Add(weight), encoded[timeSize:])
		flush(out, emit)
	})
	rd.Release(out)
}

// listMembers gives rows in the order of their places.
func (x *SecondaryIndex) listMembers(rd *ReadContext, keys [][]byte, table *store.Map, emit Emit) {
	var cursors []*memberCursor // in the order of their next members
	requeue := func(c *memberCursor) {
		if c.fill(&rd.Env, rd.From) {
			i, _ := slices.BinarySearchFunc(cursors, c, func(a, b *memberCursor) int { return bytes.Compare(a.members[0].place, b.members[0].place) })
			cursors = slices.Insert(cursors, i, c)
		}
	}
	for _, key := range keys {
		requeue(newMemberCursor(&rd.Env, x.Members, key, rd.From))
	}
	out := rd.Batch(x.Width)
	for len(cursors) > 0 && !rd.Stopped {
		c := cursors[0]
		next := c.members[0]
		cursors, c.members = slices.Delete(cursors, 0, 1), c.members[1:]
		x.addRows(&rd.Env, c.key, next, table, out)
		rd.Position = append(rd.Position[:0], next.place...)
		flush(out, emit)
		requeue(c)
	}
	rd.Release(out)
}

func (x *SecondaryIndex) addRows(env *Env, key []byte, m member, table *store.Map, out *row.Batch) {
	switch entry := m.place[rankSize:]; {
	case x.RowKey == nil:
		row.DecodeRow(out.Add(m.weight), entry)
	case x.Copies == nil:
		row.DecodeRow(out.Add(1), env.get(table, entry))
	default:
		for rows := rowsUnder(env, x.Copies, slices.Concat(key, entry)); rows.next(); {
			row.DecodeRow(out.Add(rows.weight), rows.row)
		}
	}
}

// A member is an entry of a Bag. Its place is its hash with the bits reversed, and then its bytes. Each page holds one
// range of places, however the pages are split and merged, so a reader that pages meets a row once even while others
// come and go.
type member struct {
	place  []byte
	weight int64
}

const rankSize = 4

// A memberCursor walks the members under one key in the order of their places.
type memberCursor struct {
	bag       *Bag
	key, head []byte
	members   []member
	// unread is the reversed hash at which the next page starts.
	unread uint64
}

func newMemberCursor(env *Env, bag *Bag, key, from []byte) *memberCursor {
	c := &memberCursor{bag: bag, key: key, head: env.get(bag.Heads, key)}
	if len(from) >= rankSize {
		c.unread = uint64(binary.BigEndian.Uint32(from))
	}
	return c
}

// fill reads on until it has a member at or after a place, and reports false if there is none.
func (c *memberCursor) fill(env *Env, from []byte) bool {
	for len(c.members) == 0 && c.unread <= math.MaxUint32 {
		pages, _, entries := parseHead(c.head)
		page, depth := pageOfHash(bits.Reverse32(uint32(c.unread)), max(pages, 1))
		if pages > 0 {
			entries = env.get(c.bag.Pages, appendPageKey(nil, c.key, page))
		}
		c.unread = (c.unread | math.MaxUint32>>depth) + 1
		for len(entries) > 0 {
			encoded, weight, rest := nextEntry(entries)
			env.Visit(1)
			place := append(binary.BigEndian.AppendUint32(make([]byte, 0, rankSize+len(encoded)), bits.Reverse32(entryHash(encoded))), encoded...)
			if bytes.Compare(place, from) >= 0 {
				c.members = append(c.members, member{place, weight})
			}
			entries = rest
		}
		slices.SortFunc(c.members, func(a, b member) int { return bytes.Compare(a.place, b.place) })
	}
	return len(c.members) > 0
}
