package operator

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A partition with many leaders is never read whole. Its rows are in a counted tree, and a transaction's changes are
// collected, sorted, and compared with that tree twice: before they are applied for the retractions, and after for
// the insertions. So the cost follows the rows that come, go or change their number.
//
// Over append-only input, such a partition's list of leaders is overflowMark and the count of its arrivals.
// Each of its sort keys ends with a number of arrival, which settles ties.

// MaxListedLeaders is the most leaders that are handled as one list.
const MaxListedLeaders = 128

const (
	// maxChangeBytes bounds the changes that are collected before they are applied.
	maxChangeBytes = 32 << 20
	changeOverhead = 40
)

// A rankChange is the net change of one item.
type rankChange struct {
	item   []byte
	weight int64
	// step is what it adds to the numbers of the rows after it, other than its peers.
	step int64
}

// tree returns where the large partitions are, or nil if there can be none.
func (r *Rank) tree() *Trees {
	if r.Sorted != nil && r.Sorted.Counted {
		return r.Sorted
	}
	return r.Overflow
}

// peersOf returns what an item shares with all those that have its number.
func (r *Rank) peersOf(item []byte) []byte {
	if r.Numbering == RowNumber {
		return item
	}
	return sortKeyOf(item)
}

// reloadOutgrown finishes with the lists of the partitions that have become large, and loads them as such.
func (r *Rank) reloadOutgrown(tx *ApplyContext, out *rankOutput) {
	for _, p := range r.outgrown {
		if !r.states[p].large {
			r.emitListed(tx, p, out)
			r.loadPartition(&tx.Env, p)
		}
	}
	r.outgrown = r.outgrown[:0]
}

// prepareSorted reports whether a partition of Sorted is large, and gives it the counts and the Peers that it then needs.
func (r *Rank) prepareSorted(env *Env, key []byte) (large bool) {
	if !r.Sorted.Counted || isLeaf(r.Sorted.root(env, key)) {
		return false
	}
	r.Sorted.ensureCounted(key)
	if r.Peers == nil || len(r.Peers.root(env, key)) > 0 {
		return true
	}
	var previous []byte
	r.Sorted.walk(env, r.Sorted.root(env, key), func(item []byte, _ int64) bool {
		if !bytes.Equal(sortKeyOf(item), previous) {
			previous = sortKeyOf(item)
			r.Peers.stage(key, previous, 1)
		}
		return true
	})
	return true
}

// prepareOverflow readies a large partition of append-only rows, and first moves its leaders to Overflow if they are a list.
func (r *Rank) prepareOverflow(env *Env, key []byte, state *ranking, list []byte) {
	state.large = true
	if hasOverflowed(list) {
		state.arrivals = int64(le.Uint64(list[1:]))
	} else {
		r.overflow(key, state, list)
	}
	if last := r.Overflow.itemAt(env, r.Overflow.root(env, key), r.Limit-1); last != nil {
		state.cutoff = slices.Clone(sortKeyOf(last))
	}
}

func (r *Rank) overflow(key []byte, state *ranking, list []byte) {
	leaders := r.number(nil, list)
	if r.LastWins {
		slices.Reverse(leaders)
	}
	for _, leader := range leaders {
		r.stored = r.appendArrival(append(r.stored[:0], sortKeyOf(leader.item)...), state)
		keySize := len(r.stored)
		r.stored = le.AppendUint32(append(r.stored, rowOf(leader.item)...), uint32(keySize))
		r.Overflow.stage(key, r.stored, 1)
	}
}

// appendArrival completes the sort key of a partition's next row.
func (r *Rank) appendArrival(sortKey []byte, state *ranking) []byte {
	state.arrivals++
	if r.LastWins {
		return binary.BigEndian.AppendUint64(sortKey, ^uint64(state.arrivals))
	}
	return binary.BigEndian.AppendUint64(sortKey, uint64(state.arrivals))
}

func (r *Rank) collect(env *Env, state *ranking, item []byte, weight int64) {
	state.changes = append(state.changes, rankChange{item: env.Arena.Copy(item).Bytes(), weight: weight})
	r.collected += len(item) + changeOverhead
}

// emitLarge applies the changes of a large partition, and emits what they do to its leaders.
func (r *Rank) emitLarge(tx *ApplyContext, p int, out *rankOutput) {
	env, key, state := &tx.Env, r.touched.Key(p), &r.states[p]
	d := rankDiff{Rank: r, env: env, key: key, changes: netChanges(state.changes), out: out}
	r.setSteps(env, key, d.changes)
	if r.Timers == nil {
		d.emit(-1)
	}
	r.applyChanges(key, d.changes)
	if r.Timers == nil {
		d.emit(1)
	}
	if r.Expired != nil {
		r.dropExpiredOfLarge(tx, key, append(state.forgotten, d.outranked...), out)
	}
	if r.Sorted == nil && (len(d.changes) > 0 || !state.overflowed) {
		r.trimOverflow(env, key)
		state.now = le.AppendUint64(append(state.now[:0], overflowMark), uint64(state.arrivals))
		r.save(env, p, len(d.changes) > 0)
	}
	state.changes, state.forgotten = nil, nil
}

// netChanges sorts changes, and leaves one for each item whose count differs.
func netChanges(changes []rankChange) []rankChange {
	slices.SortFunc(changes, func(a, b rankChange) int { return bytes.Compare(a.item, b.item) })
	net := changes[:0]
	for _, c := range changes {
		if last := len(net) - 1; last >= 0 && bytes.Equal(net[last].item, c.item) {
			net[last].weight += c.weight
		} else {
			net = append(net, c)
		}
	}
	return slices.DeleteFunc(net, func(c rankChange) bool { return c.weight == 0 })
}

// setSteps must come before the changes are applied. A dense rank moves only where a sort key comes or goes.
func (r *Rank) setSteps(env *Env, key []byte, changes []rankChange) {
	var peers int64
	for i := range changes {
		c := &changes[i]
		if r.Numbering != DenseRank {
			c.step = c.weight
			continue
		}
		if sortKey := sortKeyOf(c.item); i == 0 || !bytes.Equal(sortKey, sortKeyOf(changes[i-1].item)) {
			root := r.Sorted.root(env, key)
			first, _ := r.Sorted.position(env, root, sortKey)
			end, _ := r.Sorted.position(env, root, prefixEnd(sortKey))
			peers = end - first
		}
		c.step = min(peers+c.weight, 1) - min(peers, 1)
		peers += c.weight
	}
}

// prefixEnd returns the lowest bytes that are above all which start with a sort key. No such key starts with 0xFF.
func prefixEnd(sortKey []byte) []byte {
	last := len(sortKey) - 1
	for sortKey[last] == 0xFF {
		last--
	}
	return append(slices.Clone(sortKey[:last]), sortKey[last]+1)
}

func (r *Rank) applyChanges(key []byte, changes []rankChange) {
	for _, c := range changes {
		r.tree().stage(key, c.item, c.weight)
		if r.Peers != nil && c.step != 0 {
			r.Peers.stage(key, sortKeyOf(c.item), c.step)
		}
	}
}

// trimOverflow frees the append-only rows that are past the limit.
func (r *Rank) trimOverflow(env *Env, key []byte) {
	for {
		item := r.Overflow.itemAt(env, r.Overflow.root(env, key), r.Limit)
		if item == nil {
			return
		}
		r.stored = append(r.stored[:0], item...)
		r.Overflow.stage(key, r.stored, -1)
	}
}

// numbererAt returns a numberer of a large partition whose next item is the first that is not below a given one.
func (r *Rank) numbererAt(env *Env, key, from []byte) numberer {
	tree := r.tree()
	root, n := tree.root(env, key), numberer{Numbering: r.Numbering}
	n.rows, _ = tree.position(env, root, from)
	if r.Numbering == RowNumber || n.rows == 0 {
		return n
	}
	n.previous = sortKeyOf(tree.itemAt(env, root, n.rows-1))
	if r.Numbering == DenseRank {
		n.number, _ = r.Peers.position(env, r.Peers.root(env, key), n.previous)
	} else {
		n.number, _ = tree.position(env, root, n.previous)
	}
	n.number++
	return n
}
