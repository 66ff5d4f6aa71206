package operator

import (
	"encoding/binary"
	"slices"
)

// Progress is what a transaction says about the partitions of a table's source. It is logged beside the table's
// rows, so that a query which replays them moves its watermark as one that was running did.
type Progress struct {
	Relation uint64
	// Count is the number of partitions. If they have changed, Moved gives the former place of each, or -1.
	Count int
	Moved []int32
	// Heard lists the partitions that were not silent, and Ended those that have no more. Both are sorted.
	Heard, Ended []int32
	// Listened is how long the others were silent, in microseconds.
	Listened int64
	// OfRow gives the partition of each event of a stream. It is empty if there is only one.
	OfRow []int32
	// Newest stands in for OfRow in a keyed table, whose log has only net changes.
	Newest []NewestRow

	// Continued marks a later batch of a transaction that is being replayed. Only OfRow and Arrival count in it.
	Continued bool
	// Erased, in a replay, is what EventTime.AppendTimes gave for an event that has since been erased. It is not logged.
	Erased []byte
	// Arrival, if not 0, is when the rows count as having come, in microseconds. It is not logged.
	Arrival int64
}

// NewestRow is the row that has taken a partition's watermark furthest.
type NewestRow struct {
	Partition int32
	Encoded   []byte
}

// Append encodes p for the log.
func (p *Progress) Append(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, int64(p.Count)), p.Listened)
	for _, list := range [...][]int32{p.Moved, p.Heard, p.Ended, p.OfRow} {
		dst = binary.AppendVarint(dst, int64(len(list)))
		for _, n := range list {
			dst = binary.AppendVarint(dst, int64(n))
		}
	}
	for _, newest := range p.Newest {
		dst = appendEntry(dst, newest.Encoded, int64(newest.Partition))
	}
	return dst
}

// DecodeProgress reads what Append wrote.
func DecodeProgress(relation uint64, encoded []byte) *Progress {
	in := varints(encoded)
	p := &Progress{Relation: relation, Count: int(in.next()), Listened: in.next()}
	for _, list := range [...]*[]int32{&p.Moved, &p.Heard, &p.Ended, &p.OfRow} {
		for range in.next() {
			*list = append(*list, int32(in.next()))
		}
	}
	for rest := slices.Clone([]byte(in)); len(rest) > 0; {
		row, partition, after := nextEntry(rest)
		p.Newest, rest = append(p.Newest, NewestRow{int32(partition), row}), after
	}
	return p
}

type varints []byte

func (v *varints) next() int64 {
	n, size := binary.Varint(*v)
	*v = (*v)[size:]
	return n
}

// A partitionClock is the watermark of one partition, and how long that has been silent, in microseconds.
type partitionClock struct {
	mark, silence int64
	ended         bool
}

// holdsBack reports whether the table's watermark waits for the partition.
func (p *partitionClock) holdsBack(idle int64) bool {
	return !p.ended && (idle == 0 || p.silence < idle)
}

// after returns the partition in the given place once a transaction's silence is counted.
// One that ends is let go only by a later transaction, since this one may have rows of it.
func (p partitionClock) after(progress *Progress, place int) partitionClock {
	if _, heard := slices.BinarySearch(progress.Heard, int32(place)); heard {
		return partitionClock{mark: p.mark}
	}
	_, ended := slices.BinarySearch(progress.Ended, int32(place))
	return partitionClock{p.mark, p.silence + progress.Listened, ended}
}

// partitionClocks is a clock for each partition of a table.
type partitionClocks []partitionClock

// after returns the clocks as they are before a transaction's first event. It reuses their memory.
func (clocks partitionClocks) after(progress *Progress) partitionClocks {
	if len(progress.Moved) > 0 || len(clocks) != progress.Count {
		former := clocks
		clocks = make(partitionClocks, progress.Count)
		for i := range clocks {
			if len(progress.Moved) > 0 && progress.Moved[i] >= 0 && int(progress.Moved[i]) < len(former) {
				clocks[i] = former[progress.Moved[i]]
			} else {
				clocks[i] = partitionClock{mark: BeginningOfTime, silence: -progress.Listened} // its silence starts now
			}
		}
	}
	for i := range clocks {
		clocks[i] = clocks[i].after(progress, i)
	}
	return clocks
}

// slowest returns the lowest watermark of the partitions that hold the table back, if any does.
func (clocks partitionClocks) slowest(idle int64) (mark int64, found bool) {
	mark = EndOfTime
	for i := range clocks {
		if clocks[i].holdsBack(idle) {
			mark, found = min(mark, clocks[i].mark), true
		}
	}
	return mark, found
}

func (clocks partitionClocks) appendTo(dst []byte) []byte {
	for _, p := range clocks {
		ended := byte(0)
		if p.ended {
			ended = 1
		}
		dst = append(binary.AppendVarint(binary.AppendVarint(dst, p.mark), p.silence), ended)
	}
	return dst
}

func decodePartitionClocks(in varints) (clocks partitionClocks) {
	for len(in) > 0 {
		clocks = append(clocks, partitionClock{mark: in.next(), silence: in.next(), ended: in.next() != 0})
	}
	return clocks
}
