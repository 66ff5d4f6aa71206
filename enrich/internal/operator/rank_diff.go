package operator

import "bytes"

// A rankDiff finds the leaders of a large partition that are in only one of its versions, before and after some changes.
// It walks the version that the tree holds, and jumps over each stretch of rows that cannot differ.
type rankDiff struct {
	*Rank
	env     *Env
	key     []byte
	changes []rankChange
	out     *rankOutput
	// outranked lists, if rows can expire, the items that have copies which no longer lead.
	outranked [][]byte

	// sign is the weight of what is emitted: -1 while the tree holds the old version, and 1 once it holds the new.
	sign int64
	// next is the first change that is not below the present item, and passed the first that is not below its peers.
	next, passed int
	// shift is the present item's number in the other version, less its number in this one.
	shift int64
}

// An itemRun is the copies of an item in one version, and the number of the first.
type itemRun struct{ first, copies int64 }

// leading returns how many copies are within the limit.
func (r *Rank) leading(s itemRun) int64 {
	switch {
	case s.first > r.Limit:
		return 0
	case r.Numbering == RowNumber:
		return min(s.copies, r.Limit-s.first+1)
	}
	return s.copies
}

func (d *rankDiff) emit(sign int64) {
	if len(d.changes) == 0 {
		return
	}
	d.sign, d.next, d.passed, d.shift = sign, 0, 0, 0
	for from := d.changes[0].item; from != nil; {
		from = d.emitFrom(from)
	}
}

// emitFrom walks for as long as rows may differ. It returns where that is next so, or nil.
func (d *rankDiff) emitFrom(from []byte) (resume []byte) {
	tree, numbers := d.tree(), d.numbererAt(d.env, d.key, from)
	root := tree.root(d.env, d.key)
	tree.walkFrom(d.env, root, from, func(item []byte, copies int64) bool {
		own := itemRun{numbers.next(item, copies), copies}
		if own.first > d.Limit {
			return false
		}
		change := d.advance(item)
		switch {
		case change != 0 || (d.Numbered && d.shift != 0):
		case d.shift <= 0: // with no numbers to show, a leader that moves up is the same row
			resume = d.nextAffected(item)
			return false
		case numbers.rows <= d.Limit-d.shift: // and so is one that moves down, short of the limit
			resume = lowerPlace(d.nextAffected(item), tree.itemAt(d.env, root, d.Limit-d.shift))
			return false
		}
		d.emitItem(item, own, itemRun{own.first + d.shift, copies + change})
		return true
	})
	return resume
}

// advance moves on to an item, and returns how many more copies it has in the other version.
func (d *rankDiff) advance(item []byte) (change int64) {
	for d.passed < len(d.changes) && bytes.Compare(d.peersOf(d.changes[d.passed].item), d.peersOf(item)) < 0 {
		d.shift -= d.sign * d.changes[d.passed].step
		d.passed++
	}
	for d.next < len(d.changes) && bytes.Compare(d.changes[d.next].item, item) < 0 {
		d.next++
	}
	if d.next < len(d.changes) && bytes.Equal(d.changes[d.next].item, item) {
		return -d.sign * d.changes[d.next].weight
	}
	return 0
}

// nextAffected returns the first place after an unchanged item at which the copies or the shift may change, or nil.
func (d *rankDiff) nextAffected(item []byte) (place []byte) {
	if d.next < len(d.changes) {
		place = d.changes[d.next].item
	}
	if d.passed < len(d.changes) && bytes.Equal(d.peersOf(d.changes[d.passed].item), d.peersOf(item)) {
		return lowerPlace(place, prefixEnd(sortKeyOf(item)))
	}
	return place
}

// lowerPlace returns the lower of two places, where nil is the end.
func lowerPlace(a, b []byte) []byte {
	if a == nil || (b != nil && bytes.Compare(b, a) < 0) {
		return b
	}
	return a
}

// emitItem emits the leading copies of an item that the other version lacks.
func (d *rankDiff) emitItem(item []byte, own, other itemRun) {
	own.copies, other.copies = d.leading(own), d.leading(other)
	if d.Expired != nil && d.sign < 0 && other.copies < own.copies {
		d.outranked = append(d.outranked, d.env.Arena.Copy(item).Bytes())
	}
	switch {
	case d.Numbered && d.Numbering == RowNumber:
		end, otherEnd := own.first+own.copies, other.first+other.copies
		d.out.addRun(item, itemRun{own.first, min(end, other.first) - own.first}, d.sign)
		first := max(own.first, otherEnd)
		d.out.addRun(item, itemRun{first, end - first}, d.sign)
	case d.Numbered && own.first != other.first:
		d.out.addRun(item, own, d.sign)
	default:
		d.out.addRun(item, itemRun{own.first, own.copies - other.copies}, d.sign)
	}
}
