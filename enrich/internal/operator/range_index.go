package operator

import (
	"encoding/binary"

	"github.com/joinery/joinery/row"
)

// RangeIndex finds the rows of one side of a join whose spans overlap that of a row of the other side.
//
// Most keys have few rows, or few partners, and are cheaper to scan than to index. So a key gets a tree when it has
// more than a few rows and is searched, or has as many on the other side, or else once it has many.
//
// State: a tree for each such key, which has a Bag's rows again, or a Chain's links. It follows from Rows.
type RangeIndex struct {
	Rows   RowStore
	Width  int
	Bounds *Bounds
	Trees  IntervalTrees
	Other  *RangeIndex

	span   span
	values []row.Value
	link   [8]byte
}

const fewRows, manyRows = 16, 1024

// update follows a change that Rows has just taken in. link is that of a row which has left a Chain, and left is the
// weight that a row now has in a Bag. The index may be nil.
func (x *RangeIndex) update(env *Env, hash uint32, key, encoded []byte, weight int64, link uint64, left int64) {
	if x == nil {
		return
	}
	head := x.Rows.heads().GetHashed(hash, key)
	switch count := countRows(x.Rows, head); {
	case count <= fewRows:
		if count == fewRows && weight < 0 {
			x.Trees.drop(key)
		}
	case x.Trees.has(key):
		if _, linked := x.Rows.(*Chain); linked && weight > 0 {
			link, left = le.Uint64(head), weight
		}
		x.add(env, key, encoded, link, weight, left == weight)
	case count > manyRows || countRows(x.Other.Rows, x.Other.Rows.heads().GetHashed(hash, key)) > fewRows:
		x.build(env, key, head)
	}
}

// countRows returns how many distinct rows a key has, given its head.
func countRows(rows RowStore, head []byte) int {
	if _, linked := rows.(*Chain); linked {
		return chainedRows(head)
	}
	_, count, _ := parseHead(head)
	return int(count)
}

func (x *RangeIndex) add(env *Env, key, encoded []byte, link uint64, weight int64, isNew bool) {
	if x.values == nil {
		x.values = make([]row.Value, x.Width)
	}
	row.DecodeRow(x.values, encoded)
	x.Bounds.fill(&env.Context, &x.span, x.values)
	if link != 0 {
		encoded = binary.BigEndian.AppendUint64(x.link[:0], link)
	}
	x.Trees.add(key, interval{x.span.low, x.span.high, encoded, weight, isNew})
}

// build makes a key's tree, and returns the number of its rows.
func (x *RangeIndex) build(env *Env, key, head []byte) (count int) {
	x.Rows.flush()
	var rows cursor
	for x.Rows.open(env, key, head, &rows); rows.next(); count++ {
		x.add(env, key, rows.row, rows.at, rows.weight, true)
	}
	return count
}

// flush must be called after update, before the transaction ends. The index may be nil.
func (x *RangeIndex) flush() {
	if x != nil {
		x.Trees.flush()
	}
}

// ownsState reports whether a run may write the maps that it reads, as a listing may not.
func (env *Env) ownsState() bool { return env.state == nil && env.live == nil }

// narrow has a cursor that was just opened on a key's rows skip those that cannot match a row of the other side.
// It leaves a cursor on few rows as it is. The index may be nil.
func (x *RangeIndex) narrow(env *Env, key, head []byte, partner []row.Value, rows *cursor) {
	if x == nil || countRows(x.Rows, head) <= fewRows {
		return
	}
	nodes := rows.search.reader(env, x.Trees.Nodes)
	if env.ownsState() {
		x.Trees.flush()
	}
	root := nodes.Get(key)
	if root == nil && env.ownsState() {
		x.build(env, key, head)
		x.Trees.flush()
		root = nodes.Get(key)
	}
	if root != nil {
		rows.searching = true
		x.Other.Bounds.fill(&env.Context, &rows.search.sought, partner)
		rows.search.start(env, nodes, root)
	}
}

// Fill indexes rows that were stored without the index, as by an edit or an upgrade.
func (x *RangeIndex) Fill() {
	var env Env
	heads := x.Rows.heads().View()
	defer heads.Close()
	chain, linked := x.Rows.(*Chain)
	heads.Scan(nil, func(key, head []byte) bool {
		if linked && isChainKey(key) {
			return true
		}
		if x.hasOverFew(&env, key, head) && !x.Trees.has(key) {
			count := x.build(&env, key, head)
			if linked {
				chain.Latest.Put(key, chain.head(le.Uint64(head), count))
			}
		}
		return true
	})
	x.flush()
}

// hasOverFew does not go by a Chain's count, which may have been started after its rows.
func (x *RangeIndex) hasOverFew(env *Env, key, head []byte) bool {
	var rows cursor
	count := 0
	for x.Rows.open(env, key, head, &rows); count <= fewRows && rows.next(); {
		count++
	}
	return count > fewRows
}
