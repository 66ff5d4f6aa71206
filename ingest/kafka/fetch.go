package kafka

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/joinery/joinery/internal/retry"
)

const (
	// bufferBytes is shared among a table's partitions, each of which gets from leastFetch to mostFetch of it.
	// A broker sends a larger batch whole.
	bufferBytes, leastFetch, mostFetch = 16 << 20, 16 << 10, 1 << 20
	// With nothing to read, a fetch waits for records. A round lasts as long as its slowest broker, so several wait less.
	loneWait, sharedWait = 500 * time.Millisecond, 50 * time.Millisecond
)

var decompressor = kgo.DefaultDecompressor()

// fetch is one round: it asks for more of every partition that has no records waiting.
func (r *reading) fetch(ctx context.Context) error {
	wanted := slices.DeleteFunc(slices.Collect(maps.Values(r.partitions)), func(p *partition) bool { return !p.needsFetch() })
	leaders, wait := groupBy(wanted, func(p *partition) int32 { return p.leader }), loneWait
	started := time.Now()
	switch {
	case len(r.partitions) == 0:
		err := retry.Sleep(ctx, loneWait)
		r.progress.noteRound(started, loneWait)
		return err
	case r.round == 0 || len(r.queue) > 0 || slices.ContainsFunc(wanted, (*partition).hasBacklog):
		wait = 0
	case len(leaders) > 1:
		wait = sharedWait
	}
	r.round++
	var requests errgroup.Group
	replies := make(chan answers, len(leaders))
	for _, led := range leaders {
		send := r.prepareFetch(led, wait)
		requests.Go(func() error {
			reply, err := send(ctx)
			replies <- reply
			return err
		})
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	close(replies)
	r.progress.noteRound(started, wait)
	all := answers{}
	for reply := range replies {
		maps.Copy(all, reply)
	}
	for _, p := range wanted {
		// A broker that throttles leaves partitions out of its reply. They count as having a backlog until it answers.
		p.round, p.available = r.round, noEnd
		if answer := all[p.partitionID]; answer != nil {
			if err := r.receive(ctx, p, answer); err != nil {
				return err
			}
		}
	}
	return nil
}

// answers is a reply to a fetch, by partition.
type answers map[partitionID]*kmsg.FetchResponseTopicPartition

// fetchByName is a request in the last version that names its topics, for a cluster whose topics have no ids.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return 12 }

// prepareFetch returns a function that asks for partitions that have one leader. That reads no partition, so any goroutine may call it.
func (r *reading) prepareFetch(led []*partition, wait time.Duration) func(context.Context) (answers, error) {
	leader := int(led[0].leader)
	if leader < 0 {
		err := fmt.Errorf("%s: %w", led[0], kerr.LeaderNotAvailable)
		return func(context.Context) (answers, error) { return nil, err }
	}
	byID := r.fetchRequest(led, wait)
	var request kmsg.Request = byID
	if slices.ContainsFunc(led, func(p *partition) bool { return p.topicID == topicID{} }) {
		request = fetchByName{byID}
	}
	return func(ctx context.Context) (answers, error) {
		response, err := r.client.Broker(leader).Request(ctx, request)
		if err != nil {
			return nil, r.unreachable(err)
		}
		reply := response.(*kmsg.FetchResponse)
		return answersIn(byID, reply), kerr.ErrorForCode(reply.ErrorCode)
	}
}

func answersIn(request *kmsg.FetchRequest, reply *kmsg.FetchResponse) answers {
	names, found := map[topicID]string{}, answers{}
	for _, topic := range request.Topics {
		names[topic.TopicID] = topic.Topic
	}
	for _, topic := range reply.Topics {
		for i, answer := range topic.Partitions {
			found[partitionID{cmp.Or(topic.Topic, names[topic.TopicID]), answer.Partition}] = &topic.Partitions[i]
		}
	}
	return found
}

func (r *reading) fetchRequest(partitions []*partition, wait time.Duration) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis = int32(wait.Milliseconds())
	request.MinBytes, request.MaxBytes = 1, bufferBytes
	request.SessionEpoch = -1
	if r.readCommitted {
		request.IsolationLevel = 1
	}
	share := int32(min(max(bufferBytes/len(r.partitions), leastFetch), mostFetch))
	for topic, members := range byTopic(partitions) {
		asked := kmsg.FetchRequestTopic{Topic: topic, TopicID: members[0].topicID}
		for _, p := range members {
			partition := kmsg.NewFetchRequestTopicPartition()
			partition.Partition, partition.FetchOffset = p.number, p.fetched
			partition.PartitionMaxBytes = share
			asked.Partitions = append(asked.Partitions, partition)
		}
		request.Topics = append(request.Topics, asked)
	}
	return request
}

// unpack returns an answer's records, the offset after them, and how far the broker has records for this reader.
func (r *reading) unpack(p *partition, answer *kmsg.FetchResponseTopicPartition, memory ...kgo.Pool) (records []*kgo.Record, next, available int64, err error) {
	how := kgo.ProcessFetchPartitionOpts{Offset: p.fetched, Topic: p.topic, Partition: p.number, IsolationLevel: kgo.ReadUncommitted(), Pools: memory}
	available = answer.HighWatermark
	if r.readCommitted {
		how.IsolationLevel, available = kgo.ReadCommitted(), answer.LastStableOffset
	}
	fetched, next := kgo.ProcessFetchPartition(how, answer, decompressor, nil)
	if fetched.Err != nil {
		err = fmt.Errorf("%s, offset %d: %w", p, p.fetched, fetched.Err)
	}
	return fetched.Records, max(next, p.fetched), available, err
}

func (r *reading) receive(ctx context.Context, p *partition, answer *kmsg.FetchResponseTopicPartition) error {
	records, next, available, err := r.unpack(p, answer, &p.memory)
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return r.skipGap(ctx, p)
	}
	if err != nil {
		return err
	}
	if next > p.fetched || available <= max(p.fetched, p.emptyTo) {
		p.emptyFetches = 0
	} else {
		p.emptyFetches++
	}
	if next-p.fetched > int64(len(records)) && hasHoles(answer.RecordBatches, max(p.fetched, p.firstEnd), min(next, p.end)) {
		r.noteHoles(p, available)
	}
	p.waiting = slices.DeleteFunc(records, func(record *kgo.Record) bool { return record.Offset >= p.end })
	p.fetched, p.available, p.lastAvailable = min(next, p.end), available, available
	p.uncommitted = available < answer.HighWatermark
	if len(p.waiting) > 0 {
		r.decodeHead(p)
		heap.Push(&r.queue, p)
	} else {
		p.releaseFetch()
	}
	return nil
}
