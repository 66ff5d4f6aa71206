package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/internal/testservices"
)

const (
	// topicPartitions gives each of Flink's two readers one.
	topicPartitions = 2
	// inputBatchBytes is the default of Kafka's Java producer.
	inputBatchBytes = 16 << 10
	// stallPatience is how long a topic may stay as it is while records are awaited. Flink needs some of it to start.
	stallPatience = 3 * time.Minute
	// These bound the pause between two looks at a topic.
	shortestPause, longestPause = 5 * time.Millisecond, 100 * time.Millisecond
)

// A broker is Apache Kafka, and a client that fills and checks its topics.
type broker struct {
	*kgo.Client
	address string
	pid     int
}

func startBroker() (*broker, error) {
	address, pid, err := testservices.StockKafka()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.TransactionalID("bench"), kgo.TransactionTimeout(10*time.Minute),
		kgo.ProducerBatchMaxBytes(inputBatchBytes), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.MetadataMinAge(50*time.Millisecond))
	return &broker{client, address, pid}, err
}

// create returns once the new topics have leaders.
func (k *broker) create(ctx context.Context, topics ...string) error {
	for _, topic := range topics {
		if _, err := kadm.NewClient(k.Client).CreateTopic(ctx, topicPartitions, 1, nil, topic); err != nil {
			return err
		}
		_, err := k.ends(ctx, topic)
		for kerr.IsRetriable(err) && retry.Sleep(ctx, 100*time.Millisecond) == nil {
			_, err = k.ends(ctx, topic)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stage writes lines to a topic in a transaction, which hides them from the engines until reveal.
func (k *broker) stage(ctx context.Context, topic string, lines [][]byte) error {
	if err := k.BeginTransaction(); err != nil {
		return err
	}
	produced := kgo.AbortingFirstErrPromise(k.Client)
	for _, line := range lines {
		k.Produce(ctx, &kgo.Record{Topic: topic, Value: bytes.TrimSpace(line)}, produced.Promise())
	}
	return cmp.Or(k.Flush(ctx), produced.Err())
}

func (k *broker) reveal(ctx context.Context) error { return k.EndTransaction(ctx, kgo.TryCommit) }

// ends returns the end of each partition.
func (k *broker) ends(ctx context.Context, topic string) (map[int32]int64, error) {
	listed, err := kadm.NewClient(k.Client).ListEndOffsets(ctx, topic)
	ends := map[int32]int64{}
	for partition, end := range listed[topic] {
		ends[partition] = end.Offset
	}
	return ends, cmp.Or(err, listed.Error())
}

func sum(offsets map[int32]int64) (total int64) {
	for _, offset := range offsets {
		total += offset
	}
	return total
}

// await returns once a topic that had so many records has so many more. Each look costs the broker
// some CPU, so they come often only near the end.
func (k *broker) await(ctx context.Context, topic string, had, more int64) error {
	began := time.Now()
	for grew, arrived := began, int64(0); time.Since(grew) < stallPatience; {
		ends, err := k.ends(ctx, topic)
		if err != nil || sum(ends) >= had+more {
			return err
		}
		if sum(ends) > had+arrived {
			grew, arrived = time.Now(), sum(ends)-had
		}
		left := time.Since(began) / time.Duration(arrived+1) * time.Duration(min(more-arrived, arrived+1))
		time.Sleep(min(max(left/2, shortestPause), longestPause))
	}
	return fmt.Errorf("the topic has had no record for %s, and lacks some of its %d", stallPatience, more)
}

// fold sums up the rows that a topic has from the given offsets on.
func (k *broker) fold(ctx context.Context, topic string, from map[int32]int64) (total result, err error) {
	ends, err := k.ends(ctx, topic)
	if err != nil {
		return total, err
	}
	starts := map[int32]kgo.Offset{}
	for partition, offset := range from {
		starts[partition] = kgo.NewOffset().At(offset)
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(k.address), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}))
	if err != nil {
		return total, err
	}
	defer reader.Close()
	for total.Rows < sum(ends)-sum(from) {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return total, err
		}
		for record := range fetches.RecordsAll() {
			total.Rows++
			total.Checksum += hashRow(gjson.ParseBytes(record.Value), 1)
		}
	}
	return total, nil
}
