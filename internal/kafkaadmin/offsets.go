// Package kafkaadmin lists a topic's partitions and offsets, and fetches and commits a consumer group's, without joining the group.
package kafkaadmin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The times that stand for the two ends of a partition.
const Earliest, Latest = -2, -1

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// errorFor returns what an error code in a reply says of p, or nil.
func (p Partition) errorFor(code int16) error {
	if err := kerr.ErrorForCode(code); err != nil {
		return fmt.Errorf("topic '%s', partition %d: %w", p.Topic, p.Number, err)
	}
	return nil
}

// Partitions has partition numbers by topic.
type Partitions map[string][]int32

// Offsets has an offset for each of some partitions.
type Offsets map[Partition]int64

// Describe returns the partitions of some topics, or of all if none is named, and the error of each that has one.
func Describe(ctx context.Context, client kmsg.Requestor, names ...string) (Partitions, map[string]error, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	partitions, faults := Partitions{}, map[string]error{}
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

// ListOffsets finds each partition's first record at or after a time. It leaves out the partitions that have none.
func ListOffsets(ctx context.Context, client kmsg.Requestor, partitions Partitions, millis int64, readCommitted bool) (Offsets, error) {
	offsets := Offsets{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	request := kmsg.NewPtrListOffsetsRequest()
	if readCommitted {
		request.IsolationLevel = 1
	}
	for topic, numbers := range partitions {
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, number := range numbers {
			asked.Partitions = append(asked.Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: number, CurrentLeaderEpoch: -1, Timestamp: millis, MaxNumOffsets: 1})
		}
		request.Topics = append(request.Topics, asked)
	}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, topic := range reply.Topics {
		for _, answer := range topic.Partitions {
			p := Partition{topic.Topic, answer.Partition}
			if err := p.errorFor(answer.ErrorCode); err != nil {
				return nil, fmt.Errorf("finding the offsets of %w", err)
			}
			if answer.Offset >= 0 {
				offsets[p] = answer.Offset
			}
		}
	}
	return offsets, nil
}

// FetchOffsets returns the offsets that a group has committed, and their metadata. A group that does not exist has none.
// With stable set, it fails with a retriable error while an open transaction holds one of the offsets.
func FetchOffsets(ctx context.Context, client kmsg.Requestor, group string, partitions Partitions, stable bool) (Offsets, map[Partition]string, error) {
	offsets, metadata := Offsets{}, map[Partition]string{}
	if len(partitions) == 0 {
		return offsets, metadata, nil
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = group, stable
	for topic, numbers := range partitions {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: numbers})
	}
	reply, err := request.RequestWith(ctx, client)
	if err == nil && reply.ErrorCode != kerr.GroupIDNotFound.Code {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the offsets of the group '%s': %w", group, err)
	}
	for _, topic := range reply.Topics {
		for _, answer := range topic.Partitions {
			p := Partition{topic.Topic, answer.Partition}
			if err := p.errorFor(answer.ErrorCode); err != nil {
				return nil, nil, fmt.Errorf("reading the offset of the group '%s' in %w", group, err)
			}
			if answer.Offset >= 0 {
				offsets[p] = answer.Offset
			}
			if answer.Metadata != nil {
				metadata[p] = *answer.Metadata
			}
		}
	}
	return offsets, metadata, nil
}

// CommitOffsets gives a group offsets, all with the same metadata. The broker refuses it if the group has members.
func CommitOffsets(ctx context.Context, client kmsg.Requestor, group string, offsets Offsets, metadata string) error {
	if len(offsets) == 0 {
		return nil
	}
	byTopic := map[string][]kmsg.OffsetCommitRequestTopicPartition{}
	for p, offset := range offsets {
		told := kmsg.NewOffsetCommitRequestTopicPartition()
		told.Partition, told.Offset, told.Metadata = p.Number, offset, &metadata
		byTopic[p.Topic] = append(byTopic[p.Topic], told)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = group
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	reply, err := request.RequestWith(ctx, client)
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
