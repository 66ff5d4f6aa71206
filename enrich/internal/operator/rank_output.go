package operator

import (
	"bytes"

	"github.com/joinery/joinery/row"
)

// A numberer numbers items that come in order.
type numberer struct {
	Numbering
	rows, number int64
	previous     []byte
}

func (n *numberer) next(item []byte) int64 {
	n.rows++
	switch {
	case n.Numbering != RowNumber && n.rows > 1 && bytes.Equal(sortKeyOf(item), n.previous):
	case n.Numbering == DenseRank:
		n.number++
	default:
		n.number = n.rows
	}
	n.previous = sortKeyOf(item)
	return n.number
}

func (r *Rank) appendLeaders(env *Env, list, root []byte) []byte {
	numbers := numberer{Numbering: r.Numbering}
	r.Sorted.walk(env, root, func(item []byte, count int64) bool {
		for range count {
			if numbers.next(item) > r.Limit {
				return false
			}
			list = appendEntry(list, item, 1)
		}
		return true
	})
	return list
}

// number splits a list. Unless the numbers are wanted, they are all 0.
func (r *Rank) number(dst []ranked, list []byte) []ranked {
	for numbers := (numberer{Numbering: r.Numbering}); len(list) > 0; {
		var next ranked
		next.item, _, list = nextEntry(list)
		if r.Numbered {
			next.number = numbers.next(next.item)
		}
		dst = append(dst, next)
	}
	return dst
}

func (r *Rank) emitRanked(env *Env, rows []ranked, weight int64, out *row.Batch, emit Emit) {
	for _, next := range rows {
		if next.item == nil {
			continue
		}
		values := out.Add(weight)
		row.DecodeRow(values[:r.Width], env.Arena.Copy(rowOf(next.item)).Bytes())
		if r.Numbered {
			values[r.Width] = row.Int(next.number)
		}
		flushIfFull(out, emit)
	}
}

func (r *Rank) emitDifference(env *Env, state *ranking, out *row.Batch, emit Emit) {
	r.earlier, r.latest = r.number(r.earlier[:0], state.before), r.number(r.latest[:0], state.now)
	for gone, come := r.earlier, r.latest; len(gone) > 0 && len(come) > 0; {
		switch a, b := &gone[0], &come[0]; {
		case a.number == b.number && bytes.Equal(a.item, b.item):
			a.item, b.item = nil, nil // the row is unchanged, so neither is emitted
			gone, come = gone[1:], come[1:]
		case a.number < b.number || (a.number == b.number && bytes.Compare(a.item, b.item) < 0):
			gone = gone[1:]
		default:
			come = come[1:]
		}
	}
	r.emitRanked(env, r.earlier, -1, out, emit)
	r.emitRanked(env, r.latest, 1, out, emit)
}

// Rows implements Lister.
func (r *Rank) Rows(rd *ReadContext, emit Emit) {
	out, partitions := rd.Batch(r.outWidth()), r.Leaders
	if r.Sorted != nil {
		partitions = r.Sorted.Roots
	}
	var rows []ranked
	rd.scan(partitions, func(_, stored []byte) {
		_, list := r.parse(stored)
		if r.Sorted != nil {
			list = r.appendLeaders(&rd.Env, nil, stored)
		}
		rows = r.number(rows[:0], list)
		r.emitRanked(&rd.Env, rows, 1, out, emit)
		flush(out, emit)
	})
	rd.Release(out)
}
