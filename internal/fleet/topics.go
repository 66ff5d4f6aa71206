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
)

const (
	// tombstoneLifetime is how long a replica may be away and still hear of every deleted row.
	tombstoneLifetime = 7 * 24 * time.Hour
	// brokerDefault leaves a new topic's partitions or replicas to the broker.
	brokerDefault = -1
)

// describe returns the partitions of some topics, or of all if none is named, and the error of each that has one.
func (b *broker) describe(ctx context.Context, names ...string) (kafkaadmin.Partitions, map[string]error, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, b.admin)
	if err != nil {
		return nil, nil, err
	}
	partitions, faults := kafkaadmin.Partitions{}, map[string]error{}
	for _, topic := range reply.Topics {
		name := *topic.Topic
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			faults[name] = fmt.Errorf("topic '%s': %w", name, err)
		}
		for _, p := range topic.Partitions {
			partitions[name] = append(partitions[name], p.Partition)
		}
	}
	return partitions, faults, nil
}

// countPastZero counts the partitions of a topic whose earliest or latest offset is not 0. A missing topic has none.
func (b *broker) countPastZero(ctx context.Context, name string, end int64) (count int, err error) {
	partitions, _, err := b.describe(ctx, name)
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
	_, faults, err := b.describe(ctx, slices.Collect(maps.Keys(b.topics))...)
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
