package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/row"
)

// A sweep deletes the rows that the table's topics no longer have. One is due when records were removed before they
// were read, since those may have been deletes, and when a topic that gave rows has been replaced.
type sweep struct {
	// Replaced says that a topic is no longer read, and Recreated that another of the same name is.
	Replaced  bool `json:"replaced,omitempty"`
	Recreated bool `json:"recreated,omitempty"`
	// NewTopics lists those that were first read after the sweep became due.
	NewTopics []string `json:"new_topics,omitempty"`
}

// hasHoles reports whether the batches of a fetch leave out an offset from one up to another, as compaction does.
// The batches also hold transactions' markers and aborted records, which are not holes.
func hasHoles(batches []byte, from, to int64) bool {
	const lengthEnd = 12 // a batch's length counts the bytes after its offset and that length
	for from < to {
		var batch kmsg.RecordBatch
		if batch.ReadFrom(batches) != nil || batch.Magic != 2 {
			return true
		}
		last := batch.FirstOffset + int64(batch.LastOffsetDelta)
		if last >= from && (batch.FirstOffset > from || batch.NumRecords <= batch.LastOffsetDelta) {
			return true
		}
		from, batches = max(from, last+1), batches[min(lengthEnd+int(batch.Length), len(batches)):]
	}
	return false
}

// hasDeletes reports whether a record can delete a row.
func (l *layout) hasDeletes() bool { return l.Upsert || l.value.Changelog }

// noteHoles asks for a sweep once a partition has been read to its present end, so that one serves a whole backlog.
func (r *reading) noteHoles(p *partition, end int64) {
	if !r.layout.hasDeletes() {
		return
	}
	r.Sweep = cmp.Or(r.Sweep, &sweep{})
	if p.hasReached(p.backlogEnd) {
		p.backlogEnd = min(end, p.end)
	}
}

// forgetTopic asks for a sweep because a topic that the table has read is no longer one of its own.
func (r *reading) forgetTopic(name string, recreated bool) {
	if !r.holdsRows {
		return
	}
	r.Sweep = cmp.Or(r.Sweep, &sweep{})
	r.Sweep.Replaced, r.Sweep.Recreated = true, r.Sweep.Recreated || recreated
	r.Truncates = slices.DeleteFunc(r.Truncates, func(t truncate) bool { return t.Topic == name })
	r.Origins, r.KnowsOrigins = nil, false
}

func (r *reading) isSweepDue() bool {
	switch {
	case r.Sweep == nil:
		return false
	case r.Sweep.Replaced && !r.decoder.schema.Keyed(): // the new topic's rows would be added to the old one's
		return true
	case !r.hasReadBacklog():
		return false
	}
	return !r.Sweep.Recreated || r.isBounded() || r.refill.isOver(r.partitions, r.Sweep.NewTopics)
}

// A topic that was created again is taken to be full once it has had records and then none for refillQuiet,
// or has had them for longestRefill. A sweep before that would delete rows that are about to come back.
const refillQuiet, longestRefill = 3 * time.Second, 5 * time.Minute

type refill struct {
	taken       int64
	began, grew time.Time
}

func (f *refill) isOver(partitions map[partitionID]*partition, topics []string) bool {
	var taken int64
	for _, p := range partitions {
		if slices.Contains(topics, p.topic) {
			taken += p.next()
		}
	}
	if taken != f.taken {
		f.taken, f.grew = taken, time.Now()
	}
	if f.began.IsZero() {
		f.began = f.grew
	}
	return taken > 0 && (time.Since(f.grew) >= refillQuiet || time.Since(f.began) >= longestRefill)
}

func (r *reading) applySweep(ctx context.Context) error {
	first, err := r.listOffsets(ctx, r.ordered, earliestTime)
	if err != nil {
		return err
	}
	expired, err := r.findExpired(ctx, first, r.Sweep.NewTopics)
	if err != nil {
		return err
	}
	r.Sweep, r.refill = nil, refill{}
	if expired != "" {
		r.noteGap(fmt.Sprintf("some rows may have been deleted unseen, but the topic '%s' has dropped its oldest records and cannot say which, "+
			"so the table keeps them all", expired))
		return r.flush()
	}
	r.absent = nil // the rows of such a topic go, so it is read from its start if it comes back
	r.logger.Info("reading the topics again, to drop the rows that they no longer have")
	return r.keepOnly(func(list func(*row.Batch)) error {
		visit := visitor{rows: func(_ *kgo.Record, rows *row.Batch) { list(rows) }, keys: func(_ origin, keys *row.Batch) { list(keys) }}
		for _, p := range r.ordered {
			// A key's record may be compacted away meanwhile for a newer one, so keys are listed up to the very end.
			to := int64(noEnd)
			if !r.decoder.schema.Keyed() {
				to = p.next()
			}
			if err := r.reread(ctx, p, first[p], to, visit); err != nil {
				return err
			}
		}
		return nil
	})
}

// findExpired names a topic that may have lost the only records of rows which still exist. A compacted topic
// stands for the whole table, whereas any other holds only its recent changes.
func (r *reading) findExpired(ctx context.Context, first map[*partition]int64, except []string) (string, error) {
	for topic, members := range byTopic(r.ordered) {
		if slices.Contains(except, topic) || !slices.ContainsFunc(members, func(p *partition) bool { return first[p] > 0 }) {
			continue
		}
		if compacted, err := r.isCompacted(ctx, topic); err != nil || !compacted {
			return topic, err
		}
	}
	return "", nil
}
