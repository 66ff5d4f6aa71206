package operator

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/joinery/joinery/row"
)

// A partition with many open sessions, as under a long watermark delay, has their bounds in a tree, by their ends.
// Its rows wait in buckets one Gap long. All the rows of a bucket are in one session, so that can be taken alone.
// Each starts with its number of arrival, by which a session's rows are put back in order.
//
// Such a partition's value in Bounds is when its timer is due, and the count of its arrivals.

const (
	// maxListedSessions is the most open sessions that a partition has in Bounds.
	maxListedSessions = 16
	largeBoundsSize   = 16
)

func appendSortableTime(dst []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(time)^signBit)
}

func (b session) item() []byte { return appendSortableTime(appendSortableTime(nil, b.end), b.start) }

func sessionOf(item []byte) session { return session{timeOfKey(item[8:]), timeOfKey(item)} }

func (s *Sessions) bucketKey(key []byte, bucket int64) []byte {
	return appendSortableTime(slices.Clip(key), bucket)
}

// eachBucket visits the key of each bucket of a session.
func (s *Sessions) eachBucket(key []byte, bounds session, visit func(bucketKey []byte)) {
	for bucket := floorDiv(bounds.start, s.Gap); bucket <= floorDiv(bounds.end-s.Gap, s.Gap); bucket++ {
		visit(s.bucketKey(key, bucket))
	}
}

// loadNear sets open to the sessions of a large partition that a row at some time would join.
func (s *Sessions) loadNear(env *Env, key []byte, time int64) {
	s.Sorted.walkFrom(env, s.Sorted.root(env, key), appendSortableTime(nil, time), func(item []byte, _ int64) bool {
		near := sessionOf(item).start <= time+s.Gap
		if near {
			s.open = append(s.open, sessionOf(item))
		}
		return near
	})
}

// addToLarge has a row's session take the place of those that it joins.
func (s *Sessions) addToLarge(key []byte, joined []session, merged session, time, weight int64) {
	if len(joined) != 1 || joined[0] != merged {
		for _, old := range joined {
			s.Sorted.stage(key, old.item(), -1)
		}
		s.Sorted.stage(key, merged.item(), 1)
	}
	s.addToBucket(key, s.encoded, time, weight)
	s.saveLarge(key, merged)
}

func (s *Sessions) addToBucket(key, encoded []byte, time, weight int64) {
	s.arrivals++
	s.entry = appendEntry(s.entry[:0], append(le.AppendUint64(nil, uint64(s.arrivals)), encoded...), weight)
	s.Buckets.add(s.bucketKey(key, floorDiv(time, s.Gap)), s.entry)
}

// saveLarge sees to it that the partition's timer is due by the end of a session.
func (s *Sessions) saveLarge(key []byte, open session) {
	s.wakeBy(key, open)
	s.Bounds.Put(key, le.AppendUint64(le.AppendUint64(nil, uint64(s.due)), uint64(s.arrivals)))
}

// overflow makes a large partition of the one that is loaded.
func (s *Sessions) overflow(env *Env, key []byte) {
	for _, open := range s.open {
		s.Sorted.stage(key, open.item(), 1)
	}
	values := make([]row.Value, s.Time+1)
	s.Waiting.take(env, key, func(encoded []byte, weight int64) {
		env.Visit(1)
		row.DecodeRow(values, encoded)
		s.addToBucket(key, encoded, millis(values[s.Time]), weight)
	})
	s.saveLarge(key, s.open[0])
}

// closeLarge is close for a large partition.
func (s *Sessions) closeLarge(env *Env, key []byte, values []row.Value, out *row.Batch, emit Emit) {
	s.due = EndOfTime
	for {
		item := s.Sorted.firstFrom(env, s.Sorted.root(env, key), nil)
		if item == nil {
			s.Bounds.Delete(key)
			return
		}
		first := sessionOf(item)
		if first.end-1 > s.Timers.watermark() {
			s.saveLarge(key, first)
			return
		}
		s.Sorted.stage(key, first.item(), -1)
		for _, waiting := range s.takeBuckets(env, key, first) {
			row.DecodeRow(values, waiting.item[arrivalSize:])
			s.give(values, waiting.copies, first, out, emit)
		}
	}
}

// takeBuckets removes the rows of a session, and returns them in order of arrival.
func (s *Sessions) takeBuckets(env *Env, key []byte, bounds session) (rows []countedItem) {
	s.eachBucket(key, bounds, func(bucketKey []byte) {
		s.Buckets.take(env, bucketKey, func(item []byte, weight int64) {
			env.Visit(1)
			rows = append(rows, countedItem{item, weight})
		})
	})
	slices.SortFunc(rows, func(a, b countedItem) int { return cmp.Compare(le.Uint64(a.item), le.Uint64(b.item)) })
	return rows
}
