package kafka

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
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
	// lastAvailable is available as of its last answer, however old. prefetched is set if more has been asked for.
	lastAvailable int64
	prefetched    *prefetch
	// round is the last round of fetches that asked for it.
	round uint64
	// place is its number in reports of progress. uncommitted says that an open transaction hides some of its records.
	place       int32
	uncommitted bool

	// waiting holds the records that are fetched but not yet taken. The first is decoded: head has its rows, or
	// else fault says why it has none, and time is its place in the merge.
	waiting []*kgo.Record
	memory  recordMemory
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

// releaseFetch drops all that points into the last fetch, of which no record may be waiting.
func (p *partition) releaseFetch() {
	p.waiting = nil
	p.memory.reset()
	clear(p.head.Values[:cap(p.head.Values)])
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

// progress gathers what the engine needs to keep a watermark for each partition.
type progress struct {
	report connector.Partitions
	// answered is when the last round of fetches ended.
	answered time.Time
}

// numberPartitions fixes each partition's place in the reports of this reading.
func (r *reading) numberPartitions() {
	r.sortPartitions()
	report := &r.progress.report
	for i, p := range r.ordered {
		p.place = int32(i)
		report.Names = append(report.Names, fmt.Sprintf("%s/%d/%s", p.topic, p.number, p.topicID))
	}
	// A table whose topics are yet to be made waits for them as it would for an empty partition.
	if len(r.ordered) == 0 {
		report.Names = []string{"no topic"}
	}
}

// noteRound counts a round of fetches as silence only for as long as the brokers were asked to wait. Past that, they were slow.
func (g *progress) noteRound(started time.Time, wait time.Duration) {
	now := time.Now()
	if !g.answered.IsZero() {
		g.report.Listened += started.Sub(g.answered)
	}
	g.report.Listened += min(now.Sub(started), wait)
	g.answered = now
}

// noteRows records that the rows which were last added to the commit come from p.
func (r *reading) noteRows(p *partition) {
	report := &r.progress.report
	for len(report.OfRow) < r.rows.Len() {
		report.OfRow = append(report.OfRow, p.place)
	}
}

// emitWithProgress commits events with the state of every partition.
func (r *reading) emitWithProgress(events connector.Events) error {
	report := &r.progress.report
	report.Busy, report.Ended = report.Busy[:0], report.Ended[:0]
	for _, p := range r.ordered {
		switch {
		case p.hasReached(p.end):
			report.Ended = append(report.Ended, p.place)
		case r.round == 0 || len(p.waiting) > 0 || p.hasBacklog() || p.uncommitted:
			report.Busy = append(report.Busy, p.place)
		}
	}
	events.Partitions = report
	err := r.emit(events)
	report.OfRow, report.Listened = report.OfRow[:0], 0
	return err
}

// reportSilence tells the engine that time has passed with no record, by which partitions become idle.
func (r *reading) reportSilence() error {
	if r.eventTime == nil || r.progress.answered.IsZero() {
		return nil
	}
	return r.emitWithProgress(connector.Events{})
}
