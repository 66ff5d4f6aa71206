package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/joinery/joinery/internal/kafkaadmin"
)

const earliestTime, latestTime = kafkaadmin.Earliest, kafkaadmin.Latest

func groupBy[K comparable](partitions []*partition, key func(*partition) K) map[K][]*partition {
	groups := map[K][]*partition{}
	for _, p := range partitions {
		groups[key(p)] = append(groups[key(p)], p)
	}
	return groups
}

func byTopic(partitions []*partition) map[string][]*partition {
	return groupBy(partitions, func(p *partition) string { return p.topic })
}

func numbers(partitions []*partition) kafkaadmin.Partitions {
	topics := kafkaadmin.Partitions{}
	for _, p := range partitions {
		topics[p.topic] = append(topics[p.topic], p.number)
	}
	return topics
}

func (r *reading) byPartition(found kafkaadmin.Offsets) map[*partition]int64 {
	offsets := map[*partition]int64{}
	for p, offset := range found {
		offsets[r.partitions[partitionID{p.Topic, p.Number}]] = offset
	}
	return offsets
}

// listOffsets finds the first record at or after a time. It leaves out the partitions that have none.
func (r *reading) listOffsets(ctx context.Context, partitions []*partition, millis int64) (map[*partition]int64, error) {
	found, err := kafkaadmin.ListOffsets(ctx, r.client, numbers(partitions), millis, r.readCommitted)
	if _, answered := errors.AsType[*kerr.Error](err); err != nil && !answered {
		err = r.unreachable(err)
	}
	return r.byPartition(found), err
}

// committed returns the offsets that the table's group has, if it has a group.
func (r *reading) committed(ctx context.Context, partitions []*partition) (map[*partition]int64, error) {
	offsets, _, err := r.committedWithMarks(ctx, partitions)
	return offsets, err
}

// committedWithMarks also returns the metadata of those offsets that a fleet has marked.
func (r *reading) committedWithMarks(ctx context.Context, partitions []*partition) (map[*partition]int64, marks, error) {
	if r.group == "" {
		partitions = nil
	}
	found, metadata, err := kafkaadmin.FetchOffsets(ctx, r.client, r.group, numbers(partitions), false)
	marked := marks{}
	for p, text := range metadata {
		if strings.HasPrefix(text, markPrefix) {
			marked[partitionID{p.Topic, p.Number}] = text
		}
	}
	return r.byPartition(found), marked, err
}

// commit gives the group a position. It does not join the group, which therefore must have no members.
func (s *session) commit(ctx context.Context, at *position) error {
	offsets := kafkaadmin.Offsets{}
	for topic, read := range at.Topics {
		for number, offset := range read.Next {
			offsets[kafkaadmin.Partition{Topic: topic, Number: number}] = offset
		}
	}
	return kafkaadmin.CommitOffsets(ctx, s.client, s.group, offsets, s.mark)
}

func (s *source) unreachable(err error) error {
	return fmt.Errorf("waiting for Kafka at %s: %w", s.cluster.Servers[0], err)
}
