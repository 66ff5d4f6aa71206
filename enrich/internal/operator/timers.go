package operator

import (
	"container/heap"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/joinery/joinery/internal/store"
)

// ListState holds bag entries under each key, in order of arrival, to be taken all at once.
//
// A key's value is a 4-byte count of its full pages, and the entries after those. No key may start with another.
type ListState struct {
	Pages *store.Map

	pageKey, value []byte
}

// add appends whole entries, and reports whether the key had none.
func (l *ListState) add(key, entries []byte) (first bool) {
	head := l.Pages.Entry(key)
	held := head.Value()
	switch {
	case held == nil:
		l.value = append(le.AppendUint32(l.value[:0], 0), entries...)
		head.Put(l.value)
	case len(held) < blockBytes:
		head.Append(entries)
	default:
		pages := le.Uint32(held)
		l.value, l.pageKey = append(l.value[:0], held[4:]...), appendPageKey(l.pageKey[:0], key, pages)
		l.Pages.Put(l.pageKey, l.value)
		l.value = append(le.AppendUint32(l.value[:0], pages+1), entries...)
		l.Pages.Put(key, l.value)
	}
	return held == nil
}

// take removes a key's entries and visits them. Their memory stays valid, and visit may add to any other key.
func (l *ListState) take(env *Env, key []byte, visit func(encoded []byte, weight int64)) {
	remove := func(key []byte) []byte {
		entry := l.Pages.Entry(key)
		if entry.Value() == nil {
			return nil
		}
		held := env.Arena.Copy(entry.Value()).Bytes()
		entry.Delete()
		return held
	}
	head := remove(key)
	if head == nil {
		return
	}
	for page, pages := uint32(0), le.Uint32(head); page <= pages; page++ {
		entries := head[4:]
		if page < pages {
			l.pageKey = appendPageKey(l.pageKey[:0], key, page)
			entries = remove(l.pageKey)
		}
		for len(entries) > 0 {
			encoded, weight, rest := nextEntry(entries)
			visit(encoded, weight)
			entries = rest
		}
	}
}

// TimerQueue holds an operator's timers. Each is an entry that is handed back once the watermark reaches its time.
//
// State: the entries of each millisecond; a bitmap of the milliseconds in use for each span of 1,024; and the
// operator's watermark. Only the numbers of the spans are always in memory.
type TimerQueue struct {
	Input   Watermark
	Entries ListState
	Spans   *store.Map

	loaded bool
	mark   int64
	spans  spanHeap
	// pending is entries for pendingTime that are not yet stored.
	pending     []byte
	pendingTime int64
	key, bitmap []byte
}

const spanBits, markSize = 10, 8

type spanHeap []int64

func (h spanHeap) Len() int           { return len(h) }
func (h spanHeap) Less(i, j int) bool { return h[i] < h[j] }
func (h spanHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *spanHeap) Push(span any)     { *h = append(*h, span.(int64)) }

func (h *spanHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// timeKey sorts as the time does.
func (q *TimerQueue) timeKey(time int64) []byte {
	q.key = binary.BigEndian.AppendUint64(q.key[:0], uint64(time)^1<<63)
	return q.key
}

func timeOfKey(key []byte) int64 { return int64(binary.BigEndian.Uint64(key) ^ 1<<63) }

func (q *TimerQueue) load() {
	if q.loaded {
		return
	}
	q.loaded, q.mark = true, BeginningOfTime
	stored := q.Spans.View()
	defer stored.Close()
	stored.Scan(nil, func(key, value []byte) bool {
		if len(key) == 0 {
			q.mark = int64(le.Uint64(value))
		} else {
			q.spans = append(q.spans, timeOfKey(key)) // sorted, so a heap
		}
		return true
	})
}

// watermark returns the operator's watermark, which never goes back.
func (q *TimerQueue) watermark() int64 {
	q.load()
	return q.mark
}

// hasFlag reports whether a flag has been set since the watermark last moved.
func (q *TimerQueue) hasFlag(flag byte) bool {
	stored := q.Spans.Get(nil)
	return len(stored) > markSize && stored[markSize]&flag != 0
}

// setFlag sets a bit that is stored after the watermark, and so lasts until that moves.
func (q *TimerQueue) setFlag(flag byte) {
	var stored [markSize + 1]byte
	copy(stored[:], q.Spans.Get(nil))
	if stored[markSize]&flag == 0 {
		le.PutUint64(stored[:], uint64(q.watermark()))
		stored[markSize] |= flag
		q.Spans.Put(nil, stored[:])
	}
}

// Output returns the watermark of the operator's rows, which may be delay older than its input's.
func (q *TimerQueue) Output(delay int64) Watermark {
	return func(tx *ApplyContext) (int64, bool) {
		mark, idle := q.Input(tx)
		return max(mark, q.watermark()) - delay, idle
	}
}

func (q *TimerQueue) add(time int64, encoded []byte, weight int64) {
	if time != q.pendingTime || len(q.pending) >= blockBytes {
		q.flush()
	}
	q.pendingTime, q.pending = time, appendEntry(q.pending, encoded, weight)
}

func (q *TimerQueue) flush() {
	q.load()
	if len(q.pending) == 0 {
		return
	}
	if q.Entries.add(q.timeKey(q.pendingTime), q.pending) {
		q.setBit(q.pendingTime, true)
	}
	q.pending = q.pending[:0]
}

// setBit marks a time as in use or not. Only the earliest is ever cleared.
func (q *TimerQueue) setBit(time int64, used bool) {
	span := q.Spans.Entry(q.timeKey(time >> spanBits))
	q.bitmap = append(q.bitmap[:0], span.Value()...)
	if len(q.bitmap) == 0 {
		q.bitmap = append(q.bitmap, make([]byte, 1<<spanBits/8)...)
		heap.Push(&q.spans, time>>spanBits)
	}
	place := time & (1<<spanBits - 1)
	q.bitmap[place/8] ^= 1 << (place % 8)
	if used || slices.Max(q.bitmap) > 0 {
		span.Put(q.bitmap)
	} else {
		span.Delete()
		heap.Pop(&q.spans)
	}
}

// next returns the earliest time that has an entry.
func (q *TimerQueue) next() (time int64, pending bool) {
	q.flush()
	if len(q.spans) == 0 {
		return 0, false
	}
	bitmap := q.Spans.Get(q.timeKey(q.spans[0]))
	i := slices.IndexFunc(bitmap, func(b byte) bool { return b != 0 })
	return q.spans[0]<<spanBits + int64(8*i+bits.TrailingZeros8(bitmap[i])), true
}

// advance moves to the input's watermark and fires what is due, in order of time and then of arrival. It calls done, if
// set, after the last entry of each time. Either may add entries for later times.
func (q *TimerQueue) advance(tx *ApplyContext, fire func(time int64, encoded []byte, weight int64), done func(time int64)) {
	if tx.Forgetting {
		return
	}
	mark, _ := q.Input(tx)
	q.flush()
	if mark <= q.mark { // as in Flink, an entry for a time already passed waits for the next move
		return
	}
	q.mark, q.bitmap = mark, le.AppendUint64(q.bitmap[:0], uint64(mark))
	q.Spans.Put(nil, q.bitmap)
	var key [8]byte
	for time, pending := q.next(); pending && time <= q.mark; time, pending = q.next() {
		q.setBit(time, false)
		copy(key[:], q.timeKey(time))
		q.Entries.take(&tx.Env, key[:], func(encoded []byte, weight int64) { fire(time, encoded, weight) })
		if done != nil {
			done(time)
		}
	}
}
