package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/kafkaadmin"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/internal/secret"
)

const (
	// tombstoneLifetime is how long a replica may be away and still hear of every deleted row.
	tombstoneLifetime = 7 * 24 * time.Hour
	// brokerDefault leaves a new topic's partitions or replicas to the broker.
	brokerDefault = -1
)

// countPastZero counts the partitions of a topic whose earliest or latest offset is not 0. A missing topic has none.
func (b *broker) countPastZero(ctx context.Context, name string, end int64) (count int, err error) {
	partitions, _, err := kafkaadmin.Describe(ctx, b.admin, name)
	if err != nil {
		return 0, err
	}
	offsets, err := kafkaadmin.ListOffsets(ctx, b.admin, partitions, end, false)
	for _, offset := range offsets {
		if offset > 0 {
			count++
		}
	}
	return count, err
}

// createMissing creates those of the fleet's topics that do not exist, and waits until the brokers know of them.
func (b *broker) createMissing(ctx context.Context) error {
	_, faults, err := kafkaadmin.Describe(ctx, b.admin, slices.Collect(maps.Keys(b.topics))...)
	if err != nil {
		return err
	}
	var missing []kmsg.CreateTopicsRequestTopic
	for name, err := range faults {
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			missing = append(missing, b.creation(b.topics[name]))
		} else if !kerr.IsRetriable(err) {
			return err
		}
	}
	if len(missing) == 0 {
		b.mayStartLate.Store(true) // a topic that goes missing from now on was deleted
		return nil
	}
	if err := b.checkNewViews(ctx, missing); err != nil {
		return err
	}
	if err := b.create(ctx, missing...); err != nil {
		return err
	}
	if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	return b.createMissing(ctx)
}

func (b *broker) create(ctx context.Context, topics ...kmsg.CreateTopicsRequestTopic) error {
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = topics
	created, err := create.RequestWith(ctx, b.admin)
	if err != nil {
		return err
	}
	for _, topic := range created.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("the topic '%s' is missing and could not be created: %w", topic.Topic, err)
		}
	}
	return nil
}

func (b *broker) creation(topic *replica.Topic) kmsg.CreateTopicsRequestTopic {
	request := kmsg.CreateTopicsRequestTopic{Topic: topic.Name, NumPartitions: brokerDefault, ReplicationFactor: brokerDefault}
	set := func(name, value string) {
		request.Configs = append(request.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	switch {
	case topic.Schema.Keyed():
		set("cleanup.policy", "compact")
		set("delete.retention.ms", fmt.Sprint(tombstoneLifetime.Milliseconds()))
	case topic.Retention > 0:
		set("retention.ms", fmt.Sprint(topic.Retention.Milliseconds()))
	default:
		set("retention.ms", "-1")
	}
	// With few posts, several partitions would take turns at holding the watermark back.
	if topic.EventTime != "" || topic.Ordered || topic.Name == b.jobTopic {
		request.NumPartitions = 1
	}
	if topic.Name == b.jobTopic {
		set("segment.ms", fmt.Sprint(time.Hour.Milliseconds())) // the open segment is never compacted
	}
	return request
}

func (b *broker) deleteTopics(ctx context.Context, names ...string) error {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames = names // for brokers before Kafka 2.8
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, b.admin)
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("deleting the topic '%s': %w", *topic.Topic, err)
		}
	}
	return nil
}

// empty deletes an upsert topic's keys, so that replicas retract them. Any other is made anew, so that cursors get a reset.
func (b *broker) empty(ctx context.Context, topic *replica.Topic) error {
	if topic.Schema.Keyed() {
		return b.deleteKeys(ctx, topic.Name)
	}
	if err := b.deleteTopics(ctx, topic.Name); err != nil {
		return err
	}
	if err := retry.Sleep(ctx, checkInterval); err != nil { // for the brokers to hear of it
		return err
	}
	return b.createMissing(ctx)
}

func (b *broker) deleteKeys(ctx context.Context, topic string) error {
	writer, err := b.takeOver(ctx, topic)
	if err != nil {
		return err
	}
	defer writer.close()
	return writer.deleteRest(ctx)
}

// The job writes the script's own Kafka sinks, but Flink neither creates a topic nor empties one.

// topicOf expands the name of a sink's topic. That cannot fail, since newJob has expanded it once.
func topicOf(sink replica.Sink) string {
	topic, _ := new(secret.Set).Expand("topic", sink.Topic, true)
	return topic
}

// destination identifies a sink's topic in the job record. It is a digest, so that the record does not reveal the
// value of a ${NAME}. It leaves out the brokers, since many lists of them lead to one cluster.
func destination(sink replica.Sink) string { return digest(topicOf(sink)) }

// createSinks creates the missing topics of some sinks, as one server's INSERT would.
func (j *job) createSinks(ctx context.Context, sinks []replica.Sink) error {
	for _, sink := range sinks {
		if !sink.Creates {
			continue
		}
		if err := j.broker.onCluster(sink.Cluster, func(b *broker) error { return b.createSink(ctx, sink) }); err != nil {
			return fmt.Errorf("creating the topic of %s: %w", sink.Name, err)
		}
	}
	return nil
}

// createSink looks first, since an account that may write to a topic need not be allowed to create it.
func (b *broker) createSink(ctx context.Context, sink replica.Sink) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	topic := kmsg.CreateTopicsRequestTopic{Topic: topicOf(sink), NumPartitions: brokerDefault, ReplicationFactor: brokerDefault}
	_, faults, err := kafkaadmin.Describe(ctx, b.admin, topic.Topic)
	if !errors.Is(faults[topic.Topic], kerr.UnknownTopicOrPartition) {
		return err
	}
	if sink.Upsert {
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}
	}
	return b.create(ctx, topic)
}

// emptySinks deletes every key of each upsert sink that would keep stale ones. checkRebuild has seen that the script allows it.
func (s *supervisor) emptySinks(ctx context.Context) error {
	for _, sink := range s.spoiledSinks() {
		if !sink.Upsert {
			continue
		}
		err := s.broker.onCluster(sink.Cluster, func(b *broker) error {
			if used, err := b.countPastZero(ctx, topicOf(sink), kafkaadmin.Latest); err != nil || used == 0 {
				return err
			}
			return b.deleteKeys(ctx, topicOf(sink))
		})
		if err != nil {
			return fmt.Errorf("emptying the sink %s: %w", sink.Name, err)
		}
	}
	return nil
}
