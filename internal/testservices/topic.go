package testservices

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const readTimeout = 30 * time.Second

// Record is a Kafka record. A null key or value is nil, and an empty one is not.
type Record struct {
	Partition  int
	Offset     int64
	Key, Value []byte
	Headers    map[string]string
}

// ReadTopic returns all that a topic holds now, ordered by partition and then offset. A missing topic is empty.
// It reads with another client library than the one that Joinery writes with.
func ReadTopic(t testing.TB, addr, topic string, options ...kgo.Opt) []Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.MetadataMinAge(pollInterval), kgo.KeepControlRecords())...)
	must(t, err)
	defer client.Close()

	ends, err := endOffsets(ctx, client, topic)
	for kerr.IsRetriable(err) && ctx.Err() == nil { // a new topic has no leaders at first
		time.Sleep(pollInterval)
		ends, err = endOffsets(ctx, client, topic)
	}
	must(t, err)
	client.AddConsumeTopics(topic)
	var records []Record
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			headers := map[string]string{}
			for _, header := range r.Headers {
				headers[header.Key] = string(header.Value)
			}
			if !r.Attrs.IsControl() {
				records = append(records, Record{int(r.Partition), r.Offset, r.Key, r.Value, headers})
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return a.Partition - b.Partition })
	return records
}

// ReadCompacted returns the last value of each key in a topic, without the keys that end in a tombstone.
func ReadCompacted(t testing.TB, addr, topic string) map[string]string {
	t.Helper()
	latest := map[string]string{}
	for _, record := range ReadTopic(t, addr, topic) {
		if record.Value == nil {
			delete(latest, string(record.Key))
		} else {
			latest[string(record.Key)] = string(record.Value)
		}
	}
	return latest
}

// endOffsets returns the end of each partition that has records.
func endOffsets(ctx context.Context, client *kgo.Client, topic string) (map[int32]int64, error) {
	list := kadm.NewClient(client).ListEndOffsets
	const readCommitted int8 = 1
	if client.OptValue(kgo.FetchIsolationLevel) == readCommitted {
		list = kadm.NewClient(client).ListCommittedOffsets
	}
	listed, err := list(ctx, topic)
	if err = cmp.Or(err, listed.Error()); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, nil
	}
	ends := map[int32]int64{}
	for partition, end := range listed[topic] {
		if end.Offset > 0 {
			ends[partition] = end.Offset
		}
	}
	return ends, err
}

// CreateTopic returns once the broker lists the new topic. config holds names and values in turn.
func CreateTopic(t testing.TB, addr, topic string, partitions int32, config ...string) {
	t.Helper()
	settings := map[string]*string{}
	for i := 0; i < len(config); i += 2 {
		settings[config[i]] = &config[i+1]
	}
	admin := kafkaAdmin(t, addr)
	defer admin.Close()
	_, err := admin.CreateTopic(t.Context(), partitions, 1, settings, topic)
	must(t, err)
	awaitTopic(t, addr, topic, true)
}

// DeleteTopic returns once the broker no longer lists the topic.
func DeleteTopic(t testing.TB, addr, topic string) {
	t.Helper()
	admin := kafkaAdmin(t, addr)
	defer admin.Close()
	_, err := admin.DeleteTopic(t.Context(), topic)
	must(t, err)
	awaitTopic(t, addr, topic, false)
}

// HasTopic reports whether the broker lists a topic.
func HasTopic(t testing.TB, addr, topic string) bool {
	t.Helper()
	admin := kafkaAdmin(t, addr)
	defer admin.Close()
	topics, err := admin.ListTopics(t.Context(), topic)
	must(t, err)
	return topics.Has(topic)
}

func awaitTopic(t testing.TB, addr, topic string, exists bool) {
	t.Helper()
	for deadline := time.Now().Add(readTimeout); HasTopic(t, addr, topic) != exists; time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("the broker has not taken in the change to the topic %s", topic)
		}
	}
}

func kafkaAdmin(t testing.TB, addr string) *kadm.Client {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	must(t, err)
	return admin
}
