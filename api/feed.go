package api

// A feed reads one stream of changes and encodes it once for all its subscribers. Those with filters have a router instead.
//
// It has no goroutine: whichever subscriber finds nothing ready reads on, under the feed's lock. The messages go into
// a bounded ring of blocks. A subscriber pins a block and writes from it with no lock held, so a slow one delays
// nobody; if the ring moves past it, it carries on with a feed of its own until it has caught up.
//
// Invariant: the ring holds every message after base, up to head, and bytes once in a block never change.

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/change"
)

// maxChangesPerFill bounds how long the lock is held when a filter drops nearly everything.
const maxChangesPerFill = 16 << 10

// maxFillsToCatchUp is how far a feed reads to reach a subscriber that is ahead of it, before it jumps there.
const maxFillsToCatchUp = 16

// position is a place in a changelog: after the first so many changes of a transaction.
type position struct {
	seq     uint64
	changes int
}

func after(seq uint64) position { return position{seq, math.MaxInt} }

// whole reports whether p is between transactions.
func (p position) whole() bool { return p.changes == math.MaxInt }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.seq, q.seq), cmp.Compare(p.changes, q.changes))
}

func (p position) before(q position) bool { return p.compare(q) < 0 }

// past returns where a part with so many changes ends, if it starts at p.
func (p position) past(seq uint64, changes int, more bool) position {
	switch {
	case !more:
		return after(seq)
	case p.seq == seq:
		return position{seq, p.changes + changes}
	}
	return position{seq, changes}
}

// block is a run of messages. Its bytes count until the ring and every writer have let go of it, and it is then reused.
type block struct {
	all   *feeds
	data  []byte
	marks []mark
	pins  atomic.Int32
}

// mark is where a part's messages end, in the block and in the changelog.
type mark struct {
	end int
	at  position
}

var blocks = sync.Pool{New: func() any { return new(block) }}

func (b *block) last() position { return b.marks[len(b.marks)-1].at }

func (b *block) unpin() {
	if b.pins.Add(-1) > 0 {
		return
	}
	b.all.bytes.Add(-int64(len(b.data)))
	if cap(b.data) <= maxPooledBuffer {
		b.all, b.data, b.marks = nil, b.data[:0], b.marks[:0]
		blocks.Put(b)
	}
}

// feeds holds the shared feeds.
type feeds struct {
	limits    limits
	bytes     *admission.Share
	encodings atomic.Int64

	mu     sync.Mutex
	shared map[shape]*feed
}

type feed struct {
	all         *feeds
	subscribers atomic.Int32

	mu      sync.Mutex
	encoder *encoder
	stream  enrich.Stream // nil until it is needed, and after an error
	// nextEncoded, if set, reads the stream without decoding its rows.
	nextEncoded func() (change.Part, bool, error)
	skip        int      // changes that a stream opened within a transaction must pass over
	base        position // the ring starts after here
	head        position // read through here
	open        bool     // some messages of head's transaction were sent, so it needs a last one even if that is empty
	ring        []*block
	bytes       int
}

// private returns a feed for one subscriber, who has been sent everything up to at.
func (all *feeds) private(e *encoder, at position) *feed {
	return &feed{all: all, encoder: e.fork(), base: at, head: at, open: !at.whole()}
}

// join returns the shared feed of e's shape, starting it at at if there is none.
func (all *feeds) join(e *encoder, at position) *feed {
	all.mu.Lock()
	defer all.mu.Unlock()
	f := all.shared[e.shape]
	if f == nil {
		f = all.private(e, at)
		all.shared[e.shape] = f
	}
	f.subscribers.Add(1)
	return f
}

func (all *feeds) isFull() bool {
	return all.bytes.Load() > all.limits.feedsBytes || all.bytes.IsOverdrawn()
}

func (f *feed) changed() <-chan struct{} { return f.encoder.log.Changed() }

func (f *feed) leave() {
	all := f.all
	all.mu.Lock()
	last := f.subscribers.Add(-1) == 0
	if last {
		delete(all.shared, f.encoder.shape)
	}
	all.mu.Unlock()
	if last {
		f.close()
	}
}

// close frees a feed that nobody uses any more.
func (f *feed) close() { f.restart(f.head) }

func (f *feed) reaches(at position) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return at.whole() && !at.before(f.base)
}

func (f *feed) next(at position) (delivery, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at.before(f.base) {
		return delivery{}, errBehind
	}
	if ready := f.find(at); ready.data != nil {
		return ready, nil
	}
	defer f.trim()
	caughtUp, err := f.fillPast(at)
	if ready := f.find(at); ready.data != nil {
		ready.caughtUp = caughtUp && ready.at == f.ring[len(f.ring)-1].last()
		return ready, nil // an error will come again once these are sent
	}
	if f.head.whole() && at.before(f.head) {
		at = f.head
	}
	return delivery{at: at, caughtUp: caughtUp}, err
}

// find pins the messages that follow at within one block.
func (f *feed) find(at position) delivery {
	first := len(f.ring)
	for first > 0 && at.before(f.ring[first-1].last()) {
		first--
	}
	if first == len(f.ring) {
		return delivery{}
	}
	b, start := f.ring[first], 0
	sent, exact := slices.BinarySearchFunc(b.marks, at, func(m mark, at position) int { return m.at.compare(at) })
	if exact {
		sent++
	}
	if sent > 0 {
		start = b.marks[sent-1].end
	}
	b.pins.Add(1)
	return delivery{data: [][]byte{b.data[start:]}, release: b.unpin, at: b.last()}
}

// fillPast reads on from at. A new subscriber is often a little ahead of the others, and the feed reads up to it.
// If it is far ahead, they are stalled, and the feed leaves them behind.
func (f *feed) fillPast(at position) (caughtUp bool, err error) {
	for fills := 0; f.head.before(at); fills++ {
		caughtUp, err = f.fill()
		if !f.head.before(at) || caughtUp {
			return caughtUp, err
		}
		if err != nil || fills == maxFillsToCatchUp {
			f.restart(at)
		}
	}
	return f.fill()
}

// fill reads and encodes about a block's worth of what is committed.
func (f *feed) fill() (caughtUp bool, err error) {
	if f.stream == nil {
		f.openStream()
	}
	for size, total := f.bytes, 0; f.bytes-size < f.all.blockSize() && total < maxChangesPerFill; {
		changes, found, err := f.addNext()
		if err != nil {
			f.closeStream()
			return false, err
		}
		if !found {
			if read := after(f.stream.Seq()); f.head.whole() && f.head.before(read) {
				f.head = read
			}
			return true, nil
		}
		total += 1 + changes
		f.all.encodings.Add(1)
	}
	return false, nil
}

// blockSize is larger while there is memory to spare, since fewer writes cost less.
func (all *feeds) blockSize() int {
	if all.bytes.Load()+2*largeBlockBytes < min(all.limits.feedsBytes/2, int64(all.limits.feedBytes)) {
		return largeBlockBytes
	}
	return blockBytes
}

// addNext puts the stream's next part, if there is one, in the ring.
func (f *feed) addNext() (changes int, found bool, err error) {
	if f.nextEncoded == nil {
		part, err := f.stream.Next()
		if part == nil {
			return 0, false, err
		}
		f.add(*part)
		return len(part.Changes), true, nil
	}
	part, found, err := f.nextEncoded()
	if found {
		changes = f.addEncoded(part)
	}
	return changes, found, err
}

func (f *feed) add(part changelog.Part) {
	skipped := min(f.skip, len(part.Changes))
	f.skip, part.Changes = f.skip-skipped, part.Changes[skipped:]
	f.head = f.head.past(part.Seq, len(part.Changes), part.More)
	part.Changes = f.encoder.narrow(part.Changes)
	if len(part.Changes) > 0 || !part.More && f.open {
		b := f.openBlock()
		f.keep(b, f.encoder.append(b.data, part, false), part.More)
	}
}

func (f *feed) addEncoded(part change.Part) (changes int) {
	for ; f.skip > 0 && len(part.Changes) > 0; f.skip-- {
		_, _, part.Changes = part.Changes.Next()
	}
	if len(part.Changes) == 0 && (part.More || !f.open) {
		f.head = f.head.past(part.Seq, 0, part.More)
		return 0
	}
	b := f.openBlock()
	data, changes := f.encoder.appendEncoded(b.data, part)
	f.head = f.head.past(part.Seq, changes, part.More)
	f.keep(b, data, part.More)
	return changes
}

func (f *feed) openBlock() *block {
	if len(f.ring) == 0 || len(f.ring[len(f.ring)-1].data) >= f.all.blockSize() {
		fresh := blocks.Get().(*block)
		fresh.all = f.all
		fresh.pins.Store(1)
		f.ring = append(f.ring, fresh)
	}
	return f.ring[len(f.ring)-1]
}

// keep stores a block's data, to which the messages up to head have been appended.
func (f *feed) keep(b *block, data []byte, more bool) {
	grown := len(data) - len(b.data)
	f.bytes += grown
	f.all.bytes.Add(int64(grown))
	b.data = data
	b.marks = append(b.marks, mark{len(data), f.head})
	f.open = more
}

// trim drops the oldest blocks, but never the last two, which the subscriber that filled them has yet to send.
func (f *feed) trim() {
	for len(f.ring) > 2 && (f.subscribers.Load() <= 1 || f.bytes > f.all.limits.feedBytes || f.all.isFull()) {
		f.dropOldest()
	}
}

func (f *feed) dropOldest() {
	oldest := f.ring[0]
	f.base = oldest.last()
	f.ring = slices.Delete(f.ring, 0, 1)
	f.bytes -= len(oldest.data)
	oldest.unpin()
}

func (f *feed) restart(at position) {
	f.closeStream()
	for len(f.ring) > 0 {
		f.dropOldest()
	}
	f.base, f.head = at, at
	f.open = !at.whole()
}

func (f *feed) openStream() {
	if f.head.whole() {
		f.stream, f.skip = f.encoder.log.Changes(f.head.seq), 0
	} else {
		f.stream, f.skip = f.encoder.log.Changes(f.head.seq-1), f.head.changes
	}
	if stream, ok := f.stream.(change.EncodedStream); ok && f.encoder.takesEncoded() {
		f.nextEncoded = stream.Encoded()
	}
}

func (f *feed) closeStream() {
	if f.stream != nil {
		f.stream.Close()
		f.stream, f.nextEncoded = nil, nil
	}
}
