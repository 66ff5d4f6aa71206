package operator

import (
	"bytes"
	"slices"

	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// maxExpired is how many rows or groups an operator lets go of in one transaction.
const maxExpired = 4096

// timeSize is the bytes of a stored time.
const timeSize = 8

func (c *Chain) timeSize() int { return timeSize * int(min(c.TTL, 1)) }

// oldest returns the link of the oldest entry left, which is that of the next if there is none.
func (c *Chain) oldest(env *Env) uint64 {
	if c.TTL > 0 {
		if stored := env.get(c.Latest, oldestKey); stored != nil {
			return le.Uint64(stored)
		}
	}
	return 1 << offsetBits
}

// A timedEntry is an entry of a Chain with a TTL.
type timedEntry struct {
	key, encoded []byte
	weight, time int64
	next         uint64
}

func (c *Chain) entryAt(link uint64) (e timedEntry, exists bool) {
	c.scratch = appendBlockKey(c.scratch[:0], link)
	block, offset := c.Blocks.Get(c.scratch), int(link%(1<<offsetBits))
	if offset >= len(block) {
		return e, false
	}
	var rest []byte
	_, e.key, e.encoded, e.weight, rest = nextLinked(block[offset:])
	e.time, e.next = int64(le.Uint64(rest)), link>>offsetBits<<offsetBits
	if end := len(block) - len(rest) + 8; end < blockBytes {
		e.next += uint64(end)
	} else {
		e.next += 1 << offsetBits
	}
	return e, true
}

// expired visits the oldest rows that have outlived the TTL. They stay until each is dropped.
func (c *Chain) expired(tx *ApplyContext, visit func(e timedEntry)) {
	for link, count := c.oldest(&tx.Env), 0; c.TTL > 0; count++ {
		e, exists := c.entryAt(link)
		if !exists || e.time > tx.Now.Int()-c.TTL {
			return
		}
		if count == maxExpired {
			tx.backlog = true
			return
		}
		visit(e)
		link = e.next
	}
}

// takeExpired drops the entries that expired visits, and returns copies of them without their keys.
func (c *Chain) takeExpired(tx *ApplyContext) (due []timedEntry) {
	c.expired(tx, func(e timedEntry) {
		due = append(due, timedEntry{encoded: slices.Clone(e.encoded), weight: e.weight, time: e.time})
	})
	for range due {
		c.dropOldest(&tx.Env)
	}
	return due
}

func (c *Chain) dropOldest(env *Env) {
	link := c.oldest(env)
	e, _ := c.entryAt(link)
	if latest := c.Latest.Entry(e.key); le.Uint64(latest.Value()) == link {
		latest.Delete()
	} else if count := chainedRows(latest.Value()); count > 0 {
		latest.Put(c.head(le.Uint64(latest.Value()), count-1))
	}
	if e.next>>offsetBits != link>>offsetBits {
		c.Blocks.Delete(appendBlockKey(c.scratch[:0], link))
	}
	c.Latest.Put(oldestKey, le.AppendUint64(c.scratch[:0], e.next))
}

// With a TTL, a group ends with two more slots: when it was last put in Idle, and whether it has rows that have expired.
const (
	slotQueued = 2
	slotKept   = 1
)

// requeueSteps is how many times in one TTL a busy group is put in Idle. It may live that fraction longer.
const requeueSteps = 8

// noteActive runs on each group that has changed.
func (a *Aggregate) noteActive(env *Env, key []byte, slots []row.Value) {
	queued := &slots[len(slots)-slotQueued]
	if len(a.Key) > 0 && (queued.IsNull() || env.Now.Int()-queued.Int() > a.Idle.TTL/(requeueSteps+1)) {
		*queued = env.Now
		a.Idle.add(env, keyhash.Of(nil), nil, key, 1)
	}
}

// IdleFor returns the TTL for an Aggregate's Idle: a group may have changed for one step after it was last put there.
func IdleFor(ttl int64) int64 { return ttl + ttl/requeueSteps }

// forget takes an expired row out of a group's count, but not out of its results.
func (a *Aggregate) forget(g Group, slots, values []row.Value, weight int64) {
	slots[len(slots)-slotKept] = row.Bool(true)
	for c, call := range a.Calls {
		extreme, ok := call.Fold.(*Extreme)
		if ok && extreme.Values != nil && call.Seen == nil && !values[call.Args[0]].IsNull() && (call.Filter < 0 || values[call.Filter].Bool()) {
			extreme.forget(g, a.slotsOf(c, slots), values[call.Args[0]], weight)
		}
	}
}

// foldForgotten is fold for rows that are forgotten. It does nothing for groups that have no TTL.
func (a *Aggregate) foldForgotten(in *row.Batch, width int) {
	if a.Idle == nil {
		return
	}
	for i, weight := range in.Weights {
		known := a.touched.Len()
		a.key = row.AppendKey(a.key[:0], in.Row(i), a.Key)
		g, _ := a.touched.Add(a.key)
		a.load(known, width)
		bump(&a.slots[g*width], weight)
		a.forget(Group{&a.touched, g}, a.slots[g*width:][:width], in.Row(i), weight)
	}
}

// expire forgets the groups that have been idle for the TTL, and have no row that could still be retracted.
func (a *Aggregate) expire(tx *ApplyContext, width int, emit Emit) {
	out, slots, grouping := tx.Batch(len(a.Key)+len(a.Calls)), make([]row.Value, width), make([]row.Value, len(a.Key))
	seen := store.Snapshot{}
	defer seen.Close()
	for _, e := range a.Idle.takeExpired(tx) {
		row.DecodeRow(slots, slices.Clone(a.Groups.Get(e.encoded)))
		if slots[0].IsNull() || slots[width-slotQueued].Int() != e.time || (slots[0].Int() > 0 && !a.AppendOnly) {
			continue
		}
		row.DecodeRow(grouping, e.encoded)
		a.result(&tx.Env, grouping, slots, -1, out)
		a.Groups.Delete(e.encoded)
		a.dropDetails(&tx.Env, e.encoded, seen)
		flushIfFull(out, emit)
	}
	tx.finish(out, emit)
}

// dropDetails deletes what the calls keep about a group outside its slots. With no snapshot, DISTINCT values stay.
func (a *Aggregate) dropDetails(env *Env, key []byte, seen store.Snapshot) {
	for _, call := range a.Calls {
		if extreme, ok := call.Fold.(*Extreme); ok && extreme.Values != nil {
			extreme.Values.clear(key)
			if a.Idle != nil {
				extreme.Values.Heads.Delete(forgottenKey(key))
			}
		}
		if tree := call.tree(); tree != nil {
			tree.clear(env, key)
		}
		if call.Seen == nil || call.Place > 0 || seen == nil {
			continue
		}
		seen.Add(call.Seen.Counts)
		seen[call.Seen.Counts].Scan(key, func(args, _ []byte) bool {
			ours := bytes.HasPrefix(args, key)
			if ours {
				call.Seen.Counts.Delete(args)
			}
			return ours
		})
	}
}

func (b *Bag) clear(key []byte) {
	pages, _, _ := parseHead(b.Heads.Get(key))
	for page := range pages {
		b.Pages.Delete(b.page(key, page))
	}
	b.Heads.Delete(key)
}
