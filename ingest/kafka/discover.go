package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/connector"
)

// maxPartitions bounds a table's partitions, whose offsets are all in every commit.
const maxPartitions = 10_000

// missingTopic is the error for a listed topic that does not exist.
type missingTopic string

func (name missingTopic) Error() string {
	return fmt.Sprintf("the topic '%s' does not exist; reading goes on once it is created, or left out of 'topic'", string(name))
}

// describe lists the partitions of the table's topics, and names a listed topic that does not exist.
func (r *reading) describe(ctx context.Context) (found []*partition, missing, err error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range r.topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	reply, err := request.RequestWith(ctx, r.client)
	if err != nil {
		return nil, nil, r.unreachable(err)
	}
	r.cluster.Known.Remember(reply.Brokers)
	for _, topic := range reply.Topics {
		if topic.Topic == nil || r.pattern != nil && (topic.IsInternal || !r.pattern.MatchString(*topic.Topic)) {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			missing = missingTopic(*topic.Topic)
		} else if err != nil {
			return nil, nil, fmt.Errorf("topic '%s': %w", *topic.Topic, err)
		}
		for _, p := range topic.Partitions {
			found = append(found, &partition{partitionID: partitionID{*topic.Topic, p.Partition}, topicID: topic.TopicID, leader: p.Leader, end: noEnd})
		}
	}
	if len(found) > maxPartitions {
		return nil, nil, fmt.Errorf("the topics have %d partitions, but a table may read at most %d", len(found), maxPartitions)
	}
	return found, missing, nil
}

// begin finds the partitions and where to read each, going on from stored, which is nil the first time.
func (r *reading) begin(ctx context.Context, stored *position) error {
	found, missing, err := r.describe(ctx)
	if err != nil {
		return err
	}
	// The latest offset of a topic that is yet to be made is its first, so reading can start without it.
	if missing != nil && (stored != nil || r.start.mode != latestOffset || r.isBounded()) {
		return missing
	}
	for _, p := range found {
		r.partitions[p.partitionID] = p
	}
	r.numberPartitions()
	if stored == nil {
		r.KnowsOrigins = r.layout.value.Changelog
		err = r.moveTo(ctx, &r.start, found)
	} else {
		r.history = stored.history
		err = r.resume(ctx, stored, found)
	}
	if err == nil && r.isBounded() {
		err = r.findEnds(ctx, stored, found)
	}
	if err == nil {
		err = r.findBacklog(ctx, stored, found)
	}
	if err == nil {
		err = r.flush()
	}
	return errors.Join(err, missing)
}

func (r *reading) moveTo(ctx context.Context, b *bound, partitions []*partition) error {
	offsets, err := r.locate(ctx, b, partitions, r.resetTime())
	for p, offset := range offsets {
		p.fetched = offset
	}
	return err
}

// resetTime is where to go when there is no valid offset, or zero if that is an error.
func (s *source) resetTime() int64 {
	return map[string]int64{"earliest": earliestTime, "latest": latestTime}[s.reset]
}

// resume goes on from a stored position. A partition that the position lacks is new, and is read from its start.
func (r *reading) resume(ctx context.Context, stored *position, found []*partition) error {
	var fresh []*partition
	for name, members := range byTopic(found) {
		topic, id := stored.Topics[name], members[0].topicID.String()
		if topic.ID != "" && id != "" && topic.ID != id {
			gap := fmt.Sprintf("the topic '%s' was deleted and created again, so records that were not yet read may be lost", name)
			if r.resetTime() == 0 {
				return fmt.Errorf("%s; to read the new topic from its start, %s '%s' to 'earliest'", gap, r.howToSet(), resetOption)
			}
			r.noteGap(gap + "; the new topic is read from its start")
			r.forgetTopic(name, true)
			topic = topicPosition{}
			delete(stored.Topics, name)
		}
		// A broker that has just started may know only some partitions, and the others' offsets must not be forgotten.
		if len(members) < len(topic.Next) {
			return fmt.Errorf("the topic '%s' has %d partitions, but had %d; if it was replaced, drop the table and create it again", name, len(members), len(topic.Next))
		}
		for _, p := range members {
			var known bool
			p.fetched, known = topic.Next[p.number]
			if !known {
				fresh = append(fresh, p)
			}
		}
	}
	for name := range stored.Topics {
		if !slices.Contains(r.topics, name) && (r.pattern == nil || !r.pattern.MatchString(name)) {
			r.forgetTopic(name, false)
		}
	}
	r.absent = maps.Clone(stored.Topics)
	maps.DeleteFunc(r.absent, func(name string, _ topicPosition) bool {
		return r.pattern == nil || !r.pattern.MatchString(name) || r.partitions[partitionID{name, 0}] != nil || len(stored.Topics) > maxPartitions
	})
	for name := range byTopic(fresh) {
		if _, known := stored.Topics[name]; !known && r.Sweep != nil && !slices.Contains(r.Sweep.NewTopics, name) {
			r.Sweep.NewTopics = append(r.Sweep.NewTopics, name)
		}
	}
	return r.moveTo(ctx, &bound{mode: earliestOffset}, fresh)
}

// findEnds fixes a bounded source's ends once. A partition that is added later is not read.
func (r *reading) findEnds(ctx context.Context, stored *position, found []*partition) error {
	if stored != nil && stored.Bound == r.end.identity() {
		for _, p := range found {
			p.end = stored.Topics[p.topic].End[p.number]
		}
		return nil
	}
	ends, err := r.locate(ctx, &r.end, found, latestTime)
	for p, offset := range ends {
		p.end = offset
	}
	return err
}

// hasChanged reports whether the table's partitions are no longer those that are being read.
func (r *reading) hasChanged(ctx context.Context) (bool, error) {
	found, _, err := r.describe(ctx)
	isNew := func(p *partition) bool {
		known := r.partitions[p.partitionID]
		return known == nil || known.topicID != p.topicID
	}
	return len(found) != len(r.partitions) || slices.ContainsFunc(found, isNew), err
}

// skipGap deals with a partition whose next offset the broker does not have.
func (r *reading) skipGap(ctx context.Context, p *partition) error {
	first, err := r.listOffsets(ctx, []*partition{p}, earliestTime)
	if err != nil {
		return err
	}
	last, err := r.listOffsets(ctx, []*partition{p}, latestTime)
	if err != nil {
		return err
	}
	if p.fetched < first[p] && r.layout.hasDeletes() {
		policy, err := r.cleanupPolicy(ctx, p.topic)
		if err != nil {
			return err
		}
		if policy == "compact" { // so the topic still has every row, and nothing is lost
			p.fetched = first[p]
			r.noteHoles(p, last[p])
			return nil
		}
	}
	gap := fmt.Sprintf("%s ends at offset %d, before offset %d, which was to be read next", p, last[p], p.fetched)
	if p.fetched < first[p] {
		gap = fmt.Sprintf("%s lost offsets %d to %d before they were read", p, p.fetched, first[p]-1)
	} else if p.fetched <= last[p] {
		return nil // a new leader was still catching up
	}
	switch r.resetTime() {
	case earliestTime:
		p.fetched = first[p]
	case latestTime:
		p.fetched = last[p]
	default:
		return fmt.Errorf("%s; to go on, %s '%s' to 'earliest' or 'latest'", gap, r.howToSet(), resetOption)
	}
	r.noteGap(fmt.Sprintf("%s; reading goes on from offset %d", gap, p.fetched))
	r.noteHoles(p, last[p])
	p.backlogEnd = min(p.backlogEnd, last[p])
	return nil
}

func (r *reading) noteGap(detail string) {
	r.logger.Warn("a gap in a Kafka source", "detail", detail)
	r.rejected = append(r.rejected, connector.Rejection{Detail: detail})
}
