package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

const (
	// batchBytes keeps a request under the broker's default limit of 1 MiB. A topic with a lower one gets halved batches.
	batchBytes = 900 << 10
	// recordOverhead allows for a record's framing and headers, apart from the origin.
	recordOverhead = 96
)

// producer sends rounds to one topic, over the link that it is lent. A partition has one request in flight and
// stops at its first failure, so that what it holds is always a prefix of what it is owed.
type producer struct {
	sink  *sink
	link  *link
	round round
	// partitions lists 0 to n-1, and lanes holds what each is owed.
	partitions []int
	lanes      []lane
	// renewal, if set, says why the producer needs a new epoch or id before it sends more.
	renewal error
	// inherited says that its id is one that an earlier sink saved.
	inherited bool
}

type lane struct {
	records []int // places in the round
	arrived int
	err     error
	limit   int // bytes in a batch
	numbering
}

func newProducer(s *sink) *producer {
	return &producer{sink: s, renewal: errNeedsEpoch, inherited: s.state.Producer != noProducer}
}

// grow adds lanes. A topic never loses partitions, though a broker that lags may list fewer.
func (p *producer) grow(partitions int) {
	for i := len(p.lanes); i < partitions; i++ {
		p.partitions, p.lanes = append(p.partitions, i), append(p.lanes, lane{limit: batchBytes})
	}
}

// send delivers the round, but for what each partition is known to be ahead by.
// With an error it returns the place of the first change that did not wholly arrive.
func (p *producer) send(ctx context.Context, ahead []*position) (int, error) {
	p.assignLanes()
	for partition, last := range ahead {
		if last != nil && len(ahead) == len(p.lanes) { // added partitions move keys
			lane := &p.lanes[partition]
			lane.arrived = 1 + slices.IndexFunc(lane.records, func(i int) bool { return p.round.records[i].position == *last })
		}
	}
	var sending sync.WaitGroup
	for partition := range p.lanes {
		if lane := &p.lanes[partition]; lane.arrived < len(lane.records) {
			lane.err = p.sink.pool.requests.Acquire(ctx, 1)
			if lane.err != nil {
				continue
			}
			sending.Go(func() {
				lane.err = p.drain(ctx, partition, lane)
				p.sink.pool.requests.Release(1)
			})
		}
	}
	sending.Wait()
	first, err := len(p.round.records), error(nil)
	for _, lane := range p.lanes {
		if lane.err != nil && lane.records[lane.arrived] < first {
			first, err = lane.records[lane.arrived], lane.err
		}
		if needsRenewal(lane.err) && !errors.Is(p.renewal, errNeedsID) {
			p.renewal = lane.err
		}
	}
	if err != nil {
		return p.round.records[first].change, err
	}
	return 0, nil
}

// aheadOf returns the last record to arrive in each partition, if it belongs to the given change or a later one.
func (p *producer) aheadOf(change int) []*position {
	ahead := make([]*position, len(p.lanes))
	for partition, lane := range p.lanes {
		if lane.arrived == 0 {
			continue
		}
		if last := &p.round.records[lane.records[lane.arrived-1]]; last.change >= change {
			ahead[partition] = new(last.position)
		}
	}
	return ahead
}

// assignLanes gives a record the same partition on every attempt, so that a consumer can spot repeats within each.
func (p *producer) assignLanes() {
	for i := range p.lanes {
		lane := &p.lanes[i]
		lane.records, lane.arrived, lane.err = lane.records[:0], 0, nil
	}
	partitioner, keyed := p.sink.layout.partitioner, p.sink.encoder.appendKey != nil
	partition := p.javaPartition([]byte(p.sink.origin))
	for i := range p.round.records {
		switch rec := &p.round.records[i]; {
		case partitioner == roundRobin:
			partition = int((rec.seq + uint64(rec.index)) % uint64(len(p.lanes)))
		case partitioner == byKey && keyed:
			partition = p.javaPartition(p.round.key(rec))
		}
		p.lanes[partition].records = append(p.lanes[partition].records, i)
	}
}

func (p *producer) javaPartition(key []byte) int {
	return kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, p.partitions...)
}

// drain sends a lane batch by batch. A refused batch is halved until the record at fault is alone.
func (p *producer) drain(ctx context.Context, partition int, lane *lane) error {
	for limit := lane.limit; lane.arrived < len(lane.records); {
		batch, size := p.nextBatch(lane, limit)
		switch err := p.produceOnce(ctx, partition, batch); {
		case err == nil:
			lane.arrived += len(batch)
		case !isRefusal(err):
			return fmt.Errorf("writing to partition %d: %w", partition, err)
		case len(batch) == 1:
			lane.limit = batchBytes // it was this record, and not the size of a batch, that was refused
			return p.refused(&p.round.records[batch[0]], err)
		case isTooLarge(err):
			limit, lane.limit = size/2, size/2
		default:
			limit = size / 2
		}
	}
	return nil
}

// nextBatch takes records up to a size. A batch in doubt gets no more of them than it had, nor fewer unless the limit has fallen.
func (p *producer) nextBatch(lane *lane, limit int) (batch []int, size int) {
	batch = lane.records[lane.arrived:]
	if count := lane.inDoubt.count; count > 0 {
		batch = batch[:min(count, len(batch))]
	}
	for n, i := range batch {
		rec := &p.round.records[i]
		more := rec.end - rec.start + recordOverhead + len(p.sink.origin)
		if n > 0 && size+more > limit {
			return batch[:n], size
		}
		size += more
	}
	return batch, size
}

// produce returns the offset at which the partition has the batch.
func (p *producer) produce(ctx context.Context, partition int, batch []int, stamp stamp) (int64, error) {
	writer := batchWriters.Get().(*batchWriter)
	encoded, err := writer.encode(&p.round, batch, p.sink.origin, p.sink.compression, stamp)
	if err != nil {
		return 0, err
	}
	reply, err := p.link.client.RawProduce(ctx, &kafkago.RawProduceRequest{
		Topic:        p.sink.topic,
		Partition:    partition,
		RequiredAcks: kafkago.RequireAll,
		RawRecords:   protocol.RawRecordSet{Reader: bytes.NewReader(encoded)},
	})
	if err != nil {
		return 0, err // an abandoned request may still read the writer's buffer, so that is not used again
	}
	batchWriters.Put(writer)
	return reply.BaseOffset, reply.Error
}

// isRefusal reports whether the broker objects to the records themselves, and has stored none of them.
// InvalidMessage is what older brokers say of a record with no key in a compacted topic.
func isRefusal(err error) bool {
	code, _ := errors.AsType[kafkago.Error](err)
	return isTooLarge(err) || code == kafkago.InvalidRecord || code == kafkago.InvalidMessage || code == kafkago.InvalidTimestamp
}

func isTooLarge(err error) bool {
	return errors.Is(err, kafkago.MessageSizeTooLarge) || errors.Is(err, kafkago.RecordListTooLarge)
}

// refused explains the refusal of a record that was sent alone.
func (p *producer) refused(rec *record, cause error) error {
	which := fmt.Sprintf("the record of seq %d, index %d", rec.seq, rec.index)
	if key := p.round.key(rec); len(key) > 0 {
		which += ", key " + codec.Quote(string(key))
	}
	fix := "check the topic's configuration"
	switch isTime := errors.Is(cause, kafkago.InvalidTimestamp); {
	case isTooLarge(cause):
		fix = fmt.Sprintf("it has %d bytes, so raise the topic's max.message.bytes", rec.end-rec.start)
	case isTime && !rec.hasTime:
		// The record is not at fault, so skipping it would only lose it.
		return fmt.Errorf("the broker refuses this server's time; check the clocks of both: %w", kafkago.InvalidTimestamp)
	case isTime:
		fix = fmt.Sprintf("its timestamp is %s, so raise the topic's message.timestamp.after.max.ms or message.timestamp.before.max.ms",
			time.UnixMilli(rec.millis).UTC().Format(time.RFC3339))
	case p.sink.layout.key == nil:
		fix = "it has no key, which a compacted topic needs, so set 'key.format' and 'key.fields'"
	case rec.nullKey:
		fix = "its key is NULL, which a compacted topic does not take"
	}
	return fmt.Errorf("the broker refuses %s: %s: %w", which, fix, problem.Mark(cause, connector.ErrRejected))
}
