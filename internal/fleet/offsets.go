package fleet

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type partitionID struct {
	topic  string
	number int32
}

type offsets map[partitionID]int64

// The times that stand for the two ends of a partition.
const earliest, latest = -2, -1

// listOffsets gives the offsets at a time, for those of some partitions that have one.
func listOffsets(ctx context.Context, client *kgo.Client, partitions map[string][]int32, at int64, readCommitted bool) (offsets, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	if readCommitted {
		request.IsolationLevel = 1
	}
	for topic, numbers := range partitions {
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for _, number := range numbers {
			asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: number, CurrentLeaderEpoch: -1, Timestamp: at})
		}
		request.Topics = append(request.Topics, asked)
	}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	found := offsets{}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			if p.Offset >= 0 {
				found[partitionID{topic.Topic, p.Partition}] = p.Offset
			}
		}
	}
	return found, err
}

// countPastZero counts the partitions of a topic whose earliest or latest offset is not 0. A missing topic has none.
func (b *broker) countPastZero(ctx context.Context, name string, end int64) (count int, err error) {
	describe := kmsg.NewPtrMetadataRequest()
	describe.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	described, err := describe.RequestWith(ctx, b.admin)
	if err != nil || len(described.Topics[0].Partitions) == 0 {
		return 0, err
	}
	partitions := map[string][]int32{}
	for _, p := range described.Topics[0].Partitions {
		partitions[name] = append(partitions[name], p.Partition)
	}
	found, err := listOffsets(ctx, b.admin, partitions, end, false)
	if err != nil {
		return 0, err
	}
	for _, offset := range found {
		if offset > 0 {
			count++
		}
	}
	return count, nil
}
