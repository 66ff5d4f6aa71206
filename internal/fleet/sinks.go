package fleet

// The job writes the script's own Kafka sinks, but Flink neither creates a topic nor empties one.

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/kafkaadmin"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/secret"
)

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
	_, faults, err := b.describe(ctx, topic.Topic)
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
