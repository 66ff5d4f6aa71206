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

// next returns the number of the first of some copies of an item.
func (n *numberer) next(item []byte, copies int64) int64 {
	switch {
	case n.Numbering != RowNumber && n.rows > 0 && bytes.Equal(sortKeyOf(item), n.previous):
	case n.Numbering == DenseRank:
		n.number++
	default:
		n.number = n.rows + 1
	}
	n.rows += copies
	n.previous = sortKeyOf(item)
	return n.number
}

// walkLeaders visits the items of a tree that are within the limit.
func (r *Rank) walkLeaders(env *Env, tree *Trees, root []byte, visit func(item []byte, leading itemRun)) {
	numbers := numberer{Numbering: r.Numbering}
	tree.walk(env, root, func(item []byte, copies int64) bool {
		leading := itemRun{numbers.next(item, copies), copies}
		leading.copies = r.leading(leading)
		if leading.copies > 0 {
			visit(item, leading)
		}
		return leading.copies == copies
	})
}

// appendLeaders lists the leaders of a partition of Sorted.
func (r *Rank) appendLeaders(env *Env, list, key []byte) []byte {
	r.walkLeaders(env, r.Sorted, r.Sorted.root(env, key), func(item []byte, leading itemRun) {
		for range leading.copies {
			list = appendEntry(list, item, 1)
		}
	})
	return list
}

// number splits a list. Unless the numbers are wanted, they are all 0.
func (r *Rank) number(dst []ranked, list []byte) []ranked {
	for numbers := (numberer{Numbering: r.Numbering}); len(list) > 0; {
		var next ranked
		next.item, _, list = nextEntry(list)
		if r.Numbered {
			next.number = numbers.next(next.item, 1)
		}
		dst = append(dst, next)
	}
	return dst
}

// A rankOutput emits items as rows.
type rankOutput struct {
	*Rank
	env   *Env
	batch *row.Batch
	emit  Emit
}

func (r *Rank) output(env *Env, emit Emit) rankOutput {
	return rankOutput{r, env, env.Batch(r.Width + int(row.Bool(r.Numbered).Int())), emit}
}

func (o *rankOutput) finish() { o.env.finish(o.batch, o.emit) }

func (o *rankOutput) add(item []byte, number, weight int64) {
	values := o.batch.Add(weight)
	row.DecodeRow(values[:o.Width], o.env.Arena.Copy(rowOf(item)).Bytes())
	if o.Numbered {
		values[o.Width] = row.Int(number)
	}
	flushIfFull(o.batch, o.emit)
}

func (o *rankOutput) addRun(item []byte, s itemRun, weight int64) {
	for i := range s.copies {
		if o.Numbering == RowNumber {
			o.add(item, s.first+i, weight)
		} else {
			o.add(item, s.first, weight)
		}
	}
}

func (o *rankOutput) addRanked(rows []ranked, weight int64) {
	for _, next := range rows {
		if next.item != nil {
			o.add(next.item, next.number, weight)
		}
	}
}

func (o *rankOutput) addSorted(root []byte, weight int64) {
	o.walkLeaders(o.env, o.Sorted, root, func(item []byte, leading itemRun) { o.addRun(item, leading, weight) })
}

// eachListed visits the leaders of a partition of append-only rows, in order.
func (r *Rank) eachListed(env *Env, key, list []byte, visit func(item []byte)) {
	if hasOverflowed(list) {
		r.walkLeaders(env, r.Overflow, r.Overflow.root(env, key), func(item []byte, _ itemRun) { visit(item) })
		return
	}
	for len(list) > 0 {
		var item []byte
		item, _, list = nextEntry(list)
		visit(item)
	}
}

func (o *rankOutput) addList(key, list []byte, weight int64) {
	var number int64
	o.eachListed(o.env, key, list, func(item []byte) {
		number++
		o.add(item, number, weight)
	})
}

func (r *Rank) emitDifference(state *ranking, out *rankOutput) {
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
	out.addRanked(r.earlier, -1)
	out.addRanked(r.latest, 1)
}

// Rows implements Lister.
func (r *Rank) Rows(rd *ReadContext, emit Emit) {
	out, partitions := r.output(&rd.Env, emit), r.Leaders
	if r.Sorted != nil {
		partitions = r.Sorted.Roots
	}
	rd.scan(partitions, func(key, stored []byte) {
		if r.Sorted != nil {
			out.addSorted(stored, 1)
		} else {
			_, list := r.parse(stored)
			out.addList(key, list, 1)
		}
		flush(out.batch, emit)
	})
	out.finish()
}
