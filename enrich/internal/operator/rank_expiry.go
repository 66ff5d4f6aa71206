package operator

import (
	"bytes"
	"slices"

	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// ExpiredLeaders lists the rows that a Rank's input has forgotten but that still lead their partition. They keep
// their places, so that no row moves up, until they are outranked, their key comes back, or they are all that the partition has.
type ExpiredLeaders struct {
	// Items holds them by partition.
	Items *Bag
	// Keys lists the input's keys. ByKey holds each item under the number of each key and its value.
	Keys  [][]int
	ByKey *store.Map
	// Queue, with a TTL, holds the partitions whose last other row was retracted.
	Queue *Chain
	// Counted has ByKey hold each partition's number of expired copies too, for a Rank whose partitions can be large.
	Counted bool

	key []byte
}

func (x *ExpiredLeaders) keyOf(values []row.Value, number int) []byte {
	x.key = row.AppendKey(append(x.key[:0], byte(number)), values, x.Keys[number])
	return x.key
}

// totalKey is where ByKey has a partition's number of expired copies. No key has so high a number.
func totalKey(partition []byte) []byte { return append([]byte{0xff}, partition...) }

// total returns a partition's number of expired copies. It counts those of one that was stored without it.
func (x *ExpiredLeaders) total(env *Env, partition []byte) int64 {
	total := countOf(x.ByKey.Get(totalKey(partition)))
	if total > 0 {
		return total
	}
	for items := rowsUnder(env, x.Items, partition); items.next(); {
		total += items.weight
	}
	if total > 0 {
		AddCount(x.ByKey, totalKey(partition), total)
	}
	return total
}

// add changes how many copies of an item have expired.
func (x *ExpiredLeaders) add(env *Env, partition, item []byte, values []row.Value, copies int64) {
	if x.Counted {
		x.total(env, partition)
		AddCount(x.ByKey, totalKey(partition), copies)
	}
	left := x.Items.Add(partition, item, copies)
	for number := range x.Keys {
		if entry := x.ByKey.Entry(x.keyOf(values, number)); left > 0 {
			entry.Put(item)
		} else if bytes.Equal(entry.Value(), item) {
			entry.Delete()
		}
	}
}

// displace retracts the expired leaders that have the key of a row being inserted, which may be in another partition.
func (r *Rank) displace(tx *ApplyContext, in *row.Batch) {
	x, gone := r.Expired, tx.Batch(r.Width)
	for i, weight := range in.Weights {
		for number := 0; weight > 0 && number < len(x.Keys); number++ {
			if stored := x.ByKey.Get(x.keyOf(in.Row(i), number)); stored != nil {
				item, values := slices.Clone(stored), gone.Add(-1)
				row.DecodeRow(values, rowOf(item))
				x.add(&tx.Env, row.AppendKey(nil, values, r.Partition), item, values, -1)
			}
		}
	}
	if gone.Len() > 0 {
		r.take(tx, gone, 0, gone.Len())
	}
	tx.Release(gone)
}

type countedItem struct {
	item   []byte
	copies int64
}

// dropExpired lets go of a partition's expired rows that no longer lead it, and of the partition if it has no others.
// It returns the leaders that are left.
func (r *Rank) dropExpired(tx *ApplyContext, partition, leaders []byte) []byte {
	x := r.Expired
	var expired []countedItem
	if x.Items.Heads.Get(partition) == nil {
		return leaders
	}
	for items := rowsUnder(&tx.Env, x.Items, slices.Clone(partition)); items.next(); {
		expired = append(expired, countedItem{slices.Clone(items.row), items.weight})
	}
	leading := map[string]int64{}
	if !r.hasOnly(&tx.Env, partition, expired) || len(r.Partition) == 0 {
		countItems(leading, leaders)
	} else if tx.Forgetting {
		leaders = leaders[:0]
	} else {
		countItems(leading, leaders)
		x.enqueue(&tx.Env, partition)
	}
	values := make([]row.Value, r.Width)
	for _, e := range expired {
		if surplus := e.copies - leading[string(e.item)]; surplus > 0 {
			row.DecodeRow(values, rowOf(e.item))
			x.add(&tx.Env, partition, e.item, values, -surplus)
			r.Sorted.stage(partition, e.item, -surplus)
		}
	}
	return leaders
}

// dropExpiredOfLarge is dropExpired for a large partition, in which only the given items can have ceased to lead.
func (r *Rank) dropExpiredOfLarge(tx *ApplyContext, partition []byte, items [][]byte, out *rankOutput) {
	env, x := &tx.Env, r.Expired
	total := x.total(env, partition)
	if total == 0 {
		return
	}
	root := r.Sorted.root(env, partition)
	hasOnlyExpired := len(r.Partition) > 0 && copiesUnder(root) == total
	if hasOnlyExpired && tx.Forgetting {
		out.addSorted(root, -1)
		for item := r.Sorted.firstFrom(env, root, nil); item != nil; item = r.Sorted.firstFrom(env, r.Sorted.root(env, partition), nil) {
			r.dropCopies(env, partition, slices.Clone(item), x.Items.weightOf(partition, item))
		}
		return
	}
	if hasOnlyExpired {
		x.enqueue(env, partition)
	}
	for _, item := range items {
		if expired := x.Items.weightOf(partition, item); expired > 0 {
			numbers := r.numbererAt(env, partition, item)
			r.dropCopies(env, partition, item, expired-r.leading(itemRun{numbers.next(item, expired), expired}))
		}
	}
}

// dropCopies lets go of some expired copies of an item of a large partition.
func (r *Rank) dropCopies(env *Env, partition, item []byte, copies int64) {
	if copies == 0 {
		return
	}
	values := make([]row.Value, r.Width)
	row.DecodeRow(values, rowOf(item))
	r.Expired.add(env, partition, item, values, -copies)
	change := []rankChange{{item: item, weight: -copies}}
	r.setSteps(env, partition, change)
	r.applyChanges(partition, change)
}

func countItems(counts map[string]int64, list []byte) {
	for len(list) > 0 {
		var item []byte
		item, _, list = nextEntry(list)
		counts[string(item)]++
	}
}

// hasOnly reports whether a partition has no rows but the expired ones.
func (r *Rank) hasOnly(env *Env, partition []byte, expired []countedItem) bool {
	left := int64(0)
	for _, e := range expired {
		left += e.copies
	}
	return r.Sorted.walk(env, r.Sorted.root(env, partition), func(_ []byte, count int64) bool {
		left -= count
		return left >= 0
	})
}

func (x *ExpiredLeaders) enqueue(env *Env, partition []byte) {
	if x.Queue != nil {
		x.Queue.add(env, keyhash.Of(nil), nil, partition, 1)
		x.Queue.flush()
	}
}

// touchQueued touches the queued partitions that are due, so that dropExpired looks at them again.
func (r *Rank) touchQueued(tx *ApplyContext) {
	for _, e := range r.Expired.Queue.takeExpired(tx) {
		known := r.touched.Len()
		r.touched.Add(e.encoded)
		r.load(&tx.Env, known)
	}
}

// expire forgets the partitions that have not changed for the TTL.
func (r *Rank) expire(tx *ApplyContext, out *rankOutput) {
	for _, e := range r.Idle.takeExpired(tx) {
		if queued, _ := r.parse(r.Leaders.Get(e.encoded)); queued == e.time {
			r.remove(&tx.Env, e.encoded, row.Bool(r.AppendOnly).Int()-1, out)
		}
	}
}
