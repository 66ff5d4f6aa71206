package kafka

import (
	"container/heap"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/problem"
)

// The merge always takes the earliest of the partitions' first records. So their watermarks move together, and a backlog
// is read without one partition running far ahead and filling the state with open windows. That needs every partition's
// first record, so the merge stops for a fetch whenever a partition that may have more runs out.

// maxEvents bounds the rows of one commit, give or take a record's, and maxRejected its bad records.
const maxEvents, maxRejected = 8192, 1000

// queue is a heap of the partitions that have records waiting, earliest first.
type queue []*partition

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].time < q[j].time }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(p any)        { *q = append(*q, p.(*partition)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// decodeHead goes by event time if the table has one. A record without any cannot move the watermark, and goes first.
func (r *reading) decodeHead(p *partition) {
	record := p.waiting[0]
	p.fault = r.decoder.decode(record, &p.head)
	p.change = r.decoder.change
	if r.eventTime == nil {
		p.time = record.Timestamp.UnixMicro()
		return
	}
	p.time = math.MinInt64
	for i := range p.head.Len() {
		if at := r.eventTime(p.head.Row(i)); !at.IsNull() {
			p.time = max(p.time, at.Int())
		}
	}
}

// mayHaveMore reports whether a partition with nothing waiting must be fetched before the merge goes on.
func (r *reading) mayHaveMore(p *partition) bool {
	return p.needsFetch() && (p.hasBacklog() || p.round != r.round)
}

// merge takes waiting records for as long as their order is certain.
func (r *reading) merge() error {
	if slices.ContainsFunc(r.ordered, r.mayHaveMore) {
		return nil
	}
	for len(r.queue) > 0 {
		p := r.takeEarliest()
		r.noteRows(p)
		if r.mayHaveMore(p) || r.pendingTruncate() != nil {
			return nil
		}
		if r.rows.Len() >= maxEvents || len(r.rejected) >= maxRejected {
			if err := r.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeEarliest takes the next record of the merge, and returns its partition.
func (r *reading) takeEarliest() *partition {
	p := r.queue[0]
	r.take(p)
	if len(p.waiting) > 0 {
		r.decodeHead(p)
		heap.Fix(&r.queue, 0)
	} else {
		heap.Pop(&r.queue)
		p.releaseFetch()
	}
	return p
}

func (r *reading) take(p *partition) {
	record := p.waiting[0]
	p.waiting = p.waiting[1:]
	if p.fault == nil && r.layout.value.Changelog {
		p.fault = r.followChange(p, record)
	}
	if p.fault != nil {
		r.rejected = append(r.rejected, rejection(record, p.fault))
		return
	}
	for i, part := range p.change.Parts {
		if part.Fault != nil {
			detail := fmt.Sprintf("%s, row %d: %s", placeOf(record), i+1, problem.From(part.Fault, problem.BadEvent).Detail)
			r.rejected = append(r.rejected, connector.Rejection{Detail: detail, Input: decode.Excerpt([]byte(part.Input))})
		}
	}
	r.rows.Values, r.rows.Weights = append(r.rows.Values, p.head.Values...), append(r.rows.Weights, p.head.Weights...)
	if len(p.change.Unchanged) > 0 && p.head.Len() > 0 {
		// A change of key has two rows, of which the first names the old key.
		r.unchanged = append(r.unchanged, connector.Unchanged{
			Row: r.rows.Len() - 1, From: r.rows.Len() - p.head.Len(), Columns: p.change.Unchanged, Place: placeOf(record), Input: decode.Excerpt(record.Value),
		})
	}
}

func rejection(record *kgo.Record, fault error) connector.Rejection {
	return connector.Rejection{Detail: placeOf(record) + ": " + problem.From(fault, problem.BadEvent).Detail, Input: decode.Excerpt(record.Value)}
}

func placeOf(record *kgo.Record) string {
	return fmt.Sprintf("%s, offset %d", partitionID{record.Topic, record.Partition}, record.Offset)
}
