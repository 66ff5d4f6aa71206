package kafka

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/row"
)

// position is what commits with the rows, as JSON.
type position struct {
	Topics map[string]topicPosition `json:"topics"`
	// Bound identifies the options from which the ends were found.
	Bound string `json:"bound,omitempty"`
	history
}

// history is what a table with rows must remember of the records before its offsets.
type history struct {
	// Sweep is set while the table may have rows that its topics no longer do.
	Sweep *sweep `json:"sweep,omitempty"`
	// Truncates holds the last truncate of each source table, oldest first.
	Truncates []truncate `json:"truncates,omitempty"`
	// Origins holds the first two source tables that gave rows. Unless KnowsOrigins, it may leave out earlier ones.
	Origins      []origin `json:"origins,omitempty"`
	KnowsOrigins bool     `json:"knows_origins,omitempty"`
}

type topicPosition struct {
	// ID tells a topic from an earlier one of the same name. Brokers before Kafka 2.8 give none.
	ID   string          `json:"id,omitempty"`
	Next map[int32]int64 `json:"next"`
	End  map[int32]int64 `json:"end,omitempty"`
}

type topicID [16]byte

func (id topicID) String() string {
	if id == (topicID{}) {
		return ""
	}
	return hex.EncodeToString(id[:])
}

type partitionID struct {
	topic  string
	number int32
}

func (id partitionID) String() string {
	return fmt.Sprintf("topic '%s', partition %d", id.topic, id.number)
}

func (id partitionID) compare(other partitionID) int {
	return cmp.Or(cmp.Compare(id.topic, other.topic), cmp.Compare(id.number, other.number))
}

// noEnd is the end of a partition of an unbounded source.
const noEnd = math.MaxInt64

type partition struct {
	partitionID
	topicID topicID
	leader  int32
	// fetched is where the next fetch starts, end where reading stops, and available how far the broker had records.
	fetched, end, available int64
	// backlogEnd is where its backlog ends. Below firstEnd, it had records before the table held any of its rows.
	backlogEnd, firstEnd int64
	// emptyTo is an offset up to which compaction has left nothing more to fetch, and emptyFetches counts the signs of that.
	emptyTo      int64
	emptyFetches int
	// round is the last round of fetches that asked for it.
	round uint64
	// place is its number in reports of progress. uncommitted says that an open transaction hides some of its records.
	place       int32
	uncommitted bool

	// waiting holds the records that are fetched but not yet taken. The first is decoded: head has its rows, or
	// else fault says why it has none, and time is its place in the merge.
	waiting []*kgo.Record
	head    row.Batch
	change  format.Change
	fault   error
	time    int64
}

// next is the offset before which every record has been taken.
func (p *partition) next() int64 {
	if len(p.waiting) > 0 {
		return p.waiting[0].Offset
	}
	return p.fetched
}

func (p *partition) needsFetch() bool { return len(p.waiting) == 0 && p.fetched < p.end }
func (p *partition) hasBacklog() bool { return max(p.fetched, p.emptyTo) < p.available }

// hasReached reports whether every record before an offset has been taken.
func (p *partition) hasReached(offset int64) bool {
	return p.next() >= offset || (len(p.waiting) == 0 && p.emptyTo >= offset)
}

func (r *reading) sortPartitions() {
	r.ordered = slices.SortedFunc(maps.Values(r.partitions), func(a, b *partition) int { return a.compare(b.partitionID) })
}

func (r *reading) position() *position {
	at := &position{Topics: map[string]topicPosition{}, history: r.history}
	maps.Copy(at.Topics, r.absent)
	if r.isBounded() {
		at.Bound = r.end.identity()
	}
	for _, p := range r.partitions {
		topic, ok := at.Topics[p.topic]
		if !ok {
			topic = topicPosition{ID: p.topicID.String(), Next: map[int32]int64{}, End: map[int32]int64{}}
			at.Topics[p.topic] = topic
		}
		topic.Next[p.number] = p.next()
		if p.end != noEnd {
			topic.End[p.number] = p.end
		}
	}
	return at
}
