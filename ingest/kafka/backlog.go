package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// findBacklog notes where each partition ends now.
func (r *reading) findBacklog(ctx context.Context, stored *position, found []*partition) error {
	ends, err := r.listOffsets(ctx, found, latestTime)
	for p, end := range ends {
		p.backlogEnd = min(end, p.end)
		if stored == nil || stored.Topics[p.topic].Next[p.number] == 0 {
			p.firstEnd = end
		}
	}
	return err
}

func (r *reading) hasReadBacklog() bool {
	return !slices.ContainsFunc(r.ordered, func(p *partition) bool { return !p.hasReached(p.backlogEnd) })
}

// emptyFetchesToCheck is how many fetches in a row may return none of a partition's backlog before it is fetched alone.
const emptyFetchesToCheck = 3

// findEmptyTails finds the partitions whose last records compaction has removed, so that no fetch will reach their end.
// An empty fetch does not prove that: a reply shared with other partitions may have been full, and a topic that is not
// compacted may be in slow, remote storage.
func (r *reading) findEmptyTails(ctx context.Context) error {
	for _, p := range r.partitions {
		if p.emptyFetches < emptyFetchesToCheck {
			continue
		}
		p.emptyFetches = 0
		_, next, available, err := r.fetchAlone(ctx, p)
		if err != nil {
			return err
		}
		if next > p.fetched || available == noEnd {
			continue
		}
		compacted, err := r.isCompacted(ctx, p.topic)
		if err != nil {
			return err
		}
		if !compacted {
			continue
		}
		p.emptyTo = available
		if available > p.firstEnd {
			r.noteHoles(p, available)
		}
	}
	return nil
}

// fetchAlone fetches from one partition without moving it. If the broker did not answer for it, available is noEnd.
func (r *reading) fetchAlone(ctx context.Context, p *partition) (records []*kgo.Record, next, available int64, err error) {
	reply, err := r.prepareFetch([]*partition{p}, 0)(ctx)
	if err != nil || reply[p.partitionID] == nil {
		return nil, p.fetched, noEnd, err
	}
	return r.unpack(p, reply[p.partitionID])
}

func (r *reading) isCompacted(ctx context.Context, topic string) (bool, error) {
	policy, err := r.cleanupPolicy(ctx, topic)
	return strings.Contains(policy, "compact"), err
}

// cleanupPolicy is empty if the account may not see the topic's settings.
func (r *reading) cleanupPolicy(ctx context.Context, topic string) (string, error) {
	const policy = "cleanup.policy"
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policy}},
	}
	reply, err := request.RequestWith(ctx, r.client)
	if err != nil {
		return "", r.unreachable(err)
	}
	for _, resource := range reply.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); kerr.IsRetriable(err) {
			return "", fmt.Errorf("reading the settings of the topic '%s': %w", topic, err)
		}
		for _, setting := range resource.Configs {
			if setting.Name == policy && setting.Value != nil {
				return *setting.Value, nil
			}
		}
	}
	return "", nil
}
