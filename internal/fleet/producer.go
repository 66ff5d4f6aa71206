package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// transactionTimeout is how long a dead replica's open transaction holds up its partitions' readers, at least.
	transactionTimeout = 10 * time.Second
	// maxRecordBytes leaves room for framing within a broker's default limit.
	maxRecordBytes = 999_000
	// A transaction holds about this much, or else one larger post.
	transactionBytes = 16 << 20
	retryPause       = 2 * time.Millisecond
)

// producer writes transactions until one fails, after which it must be closed. Opening one ends any other with its id.
//
// Kafka cannot be asked whether a transaction committed, so the producer numbers its transactions and keeps a counter
// as the one offset of a consumer group. That offset commits with the records, and a producer never goes on past a
// failure. So a transaction has committed exactly if the counter has reached its number. A ticket names the group and
// a number, which lets any replica ask.
type producer struct {
	broker           *broker
	client           *kgo.Client
	id, counterGroup string
	number           atomic.Int64
}

func (b *broker) openProducer(ctx context.Context, id string) (p *producer, err error) {
	p = &producer{broker: b, id: id, counterGroup: "joinery." + b.fleet + ".tally." + rand.Text()}
	p.client, err = b.cluster.NewClient(
		kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout), kgo.ConcurrentTransactionsBackoff(retryPause),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(p.partitioner)), kgo.ProducerLinger(time.Second),
		kgo.MaxBufferedRecords(1<<30), kgo.RequestRetries(20), kgo.UnknownTopicRetries(20),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(retryPause<<min(tries, 10), 500*time.Millisecond) }),
	)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, p.client.Close)()
	if _, _, err = p.client.ProducerID(ctx); err != nil {
		p.close()
		return nil, b.failure(err)
	}
	return p, nil
}

func (p *producer) close() { p.client.Close() }

// partitioner keeps a transaction's events together, and so in order. The next goes to the next partition,
// unless the job needs the order between them too.
func (p *producer) partitioner(topic string) func(*kgo.Record, int) int {
	byKey, first := kgo.StickyKeyPartitioner(nil).ForTopic(topic), int(rand.Text()[0])
	ordered := p.broker.topics[topic] != nil && p.broker.topics[topic].Ordered
	return func(record *kgo.Record, partitions int) int {
		if record.Key != nil {
			return byKey.Partition(record, partitions)
		}
		if ordered {
			return 0
		}
		return (first + int(p.number.Load())) % partitions
	}
}

// commit writes records, and calls last, if it is set, before they count.
func (p *producer) commit(ctx context.Context, records []*kgo.Record, last func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	// A request that may have reached the broker cannot be given up in any other way.
	defer context.AfterFunc(ctx, p.client.Close)()
	p.number.Add(1)
	if err := p.client.BeginTransaction(); err != nil {
		return p.broker.failure(err)
	}
	var failure atomic.Pointer[error]
	note := func(record *kgo.Record, err error) {
		if err != nil {
			failure.CompareAndSwap(nil, new(fmt.Errorf("topic '%s': %w", record.Topic, err)))
		}
	}
	for _, record := range records {
		p.client.Produce(context.Background(), record, note)
	}
	err := p.client.Flush(ctx)
	if failed := failure.Load(); err == nil && failed != nil {
		err = *failed
	}
	if err != nil {
		err = p.broker.failure(err)
	} else if last != nil {
		err = last(ctx)
	}
	if err != nil {
		_ = p.client.EndTransaction(ctx, kgo.TryAbort) // or else it times out
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("the write may or may not have been taken: %w", p.broker.failure(err))
	}
	return nil
}

// ticket moves the counter in the open transaction, and returns what broker.committed takes.
func (p *producer) ticket(ctx context.Context) (string, error) {
	number := p.number.Load()
	err := p.addOffsets(ctx, &replica.GroupOffsets{Group: p.counterGroup, Generation: -1, Next: map[string]map[int32]int64{p.broker.jobTopic: {0: number}}})
	return fmt.Sprintf("%s %d", p.counterGroup, number), err
}

// addOffsets makes a group's offsets a part of the open transaction. The broker refuses a member that has been replaced.
func (p *producer) addOffsets(ctx context.Context, position *replica.GroupOffsets) error {
	id, epoch, err := p.client.ProducerID(ctx)
	add, commit := kmsg.NewPtrAddOffsetsToTxnRequest(), kmsg.NewPtrTxnOffsetCommitRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = p.id, id, epoch, position.Group
	commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group = p.id, id, epoch, position.Group
	commit.MemberID, commit.Generation = position.Member, position.Generation
	for topic, offsets := range position.Next {
		told := kmsg.TxnOffsetCommitRequestTopic{Topic: topic}
		for partition, offset := range offsets {
			told.Partitions = append(told.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, LeaderEpoch: -1, Metadata: &position.Mark})
		}
		commit.Topics = append(commit.Topics, told)
	}
	for again := err == nil; again; again = kerr.IsRetriable(err) && retry.Sleep(ctx, retryPause) == nil {
		err = p.sendOffsets(ctx, add, commit)
	}
	if err != nil {
		return p.broker.failure(fmt.Errorf("group '%s': %w", position.Group, err))
	}
	return nil
}

func (p *producer) sendOffsets(ctx context.Context, add *kmsg.AddOffsetsToTxnRequest, commit *kmsg.TxnOffsetCommitRequest) error {
	added, err := add.RequestWith(ctx, p.client)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return err
	}
	reply, err := commit.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		for _, answer := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode))
		}
	}
	return err
}
