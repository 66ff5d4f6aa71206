package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/replica"
)

// prepareGroup returns the group that the table is to join, once that has offsets.
func (m member) prepareGroup(ctx context.Context, shared bool, last *replica.GroupOffsets, emit func(connector.Events) error) (none replica.Membership, _ error) {
	client, err := m.cluster.NewClient()
	if err != nil {
		return none, err
	}
	defer client.Close()
	named := m.inspect(client, m.group)
	found, missing, err := named.describe(ctx)
	if err != nil || missing != nil {
		return none, errors.Join(err, missing)
	}
	for _, p := range found {
		named.partitions[p.partitionID] = p
	}
	// Asked before the offsets, since a replica remembers a group only after it has given it some.
	before, redisErr := m.lastMembership(ctx)
	g, err := m.chooseGroup(ctx, named, shared, found)
	if err != nil {
		return none, err
	}
	if len(found) == 0 {
		return replica.Membership{Group: g.group}, nil
	}
	if err := g.checkOwner(g.marks); err != nil {
		return none, err
	}
	if before.Group == "" && (last.Group == g.group || len(g.next) == 0) {
		before = replica.Membership{Group: last.Group, Topics: slices.Collect(maps.Keys(last.Next))}
	} else if before.Group == last.Group {
		before.Topics = slices.AppendSeq(before.Topics, maps.Keys(last.Next))
	}
	if before.Group == "" && len(g.next) == 0 && redisErr != nil {
		return none, fmt.Errorf("the group '%s' has no offsets, and only Redis can tell whether the fleet has read this table before: %w", g.group, redisErr)
	}
	if before.Group == "" && len(g.next) == 0 {
		before.Group = m.group // which has the offsets if the table has only now come to share it
	}
	moved, err := g.takeOver(ctx, before, last.Mark)
	if err == nil {
		err = g.ensureOffsets(ctx, moved, emit)
	}
	if err != nil {
		return none, err
	}
	if moved || len(g.rejected) > 0 {
		*last = replica.GroupOffsets{}
	}
	return replica.Membership{Group: g.group, Topics: slices.Sorted(maps.Keys(g.position().Topics))}, nil
}

// tableOffsets is what a group has for a table's partitions.
type tableOffsets struct {
	*reading
	found []*partition
	next  map[*partition]int64
	marks marks
}

// offsetsIn asks another group about the same partitions.
func (r *reading) offsetsIn(ctx context.Context, group string, found []*partition) (g *tableOffsets, err error) {
	g = &tableOffsets{reading: r.inspect(r.client, group), found: found}
	g.partitions = r.partitions
	g.next, g.marks, err = g.committedWithMarks(ctx, found)
	return g, err
}

// chooseGroup gives each of the tables that share a group id the group GROUP.TABLE, since Kafka gives a partition to
// one member of a group. A table stays there when the others have gone, since that is where its offsets are.
func (m member) chooseGroup(ctx context.Context, named *reading, shared bool, found []*partition) (*tableOffsets, error) {
	own, err := named.offsetsIn(ctx, m.group+"."+m.table, found)
	if !shared && len(own.next) == 0 && (err == nil || errors.Is(err, kerr.GroupAuthorizationFailed)) {
		return named.offsetsIn(ctx, m.group, found)
	}
	return own, err
}

// inspect returns a reading that only asks about offsets.
func (s *source) inspect(client *kgo.Client, group string) *reading {
	return &reading{session: &session{source: s.inGroup(group), client: client}, partitions: map[partitionID]*partition{}}
}

// takeOver goes on from the offsets of the group in which the table was read before, and reports whether that changed any.
// oldMark is the one that this replica last used, which differs if its fleet has been renamed.
func (g *tableOffsets) takeOver(ctx context.Context, before replica.Membership, oldMark string) (moved bool, err error) {
	if before.Group == g.group {
		return false, g.checkKept(before, g.next)
	}
	if before.Group == "" {
		return false, nil
	}
	// Asked before the offsets, since a member commits as it leaves.
	busy, err := g.hasReaders(ctx, before.Group)
	if err != nil {
		return false, err
	}
	old, err := g.offsetsIn(ctx, before.Group, g.found)
	if err != nil {
		return false, err
	}
	if _, rival := old.marks.rivalOf(g.mark); rival != "" && rival != oldMark {
		old.next = nil // they say how far another fleet has got
	}
	if err := g.checkKept(before, old.next); err != nil {
		return false, err
	}
	if busy && len(old.next) > 0 {
		return false, fmt.Errorf("the table moves to the group '%s', since its group id has changed or another table has it too; "+
			"it waits for the replicas that still read its topic in '%s' to stop", g.group, before.Group)
	}
	for p, offset := range old.next {
		// An offset of the fleet's that is no earlier shows that another replica has made the move.
		if g.marks[p.partitionID] != g.mark || g.next[p] < offset {
			g.next[p], moved = offset, true
		}
	}
	return moved, nil
}

// ensureOffsets gives the group the offsets from which to read, unless it has them.
func (g *tableOffsets) ensureOffsets(ctx context.Context, moved bool, emit func(connector.Events) error) (err error) {
	isNew := len(g.next) == 0
	if isNew {
		start := &g.start
		if len(g.rejected) > 0 {
			start = &bound{mode: groupOffsets} // which has none, so the reset option decides
		}
		g.next, err = g.locate(ctx, start, g.found, g.resetTime())
	} else {
		err = g.checkInRange(ctx)
	}
	if err == nil {
		err = g.emitGaps(emit)
	}
	if err != nil {
		return err
	}
	if !isNew && !moved {
		g.claim(ctx)
		return nil
	}
	if err = g.commit(ctx, g.position()); errors.Is(err, kerr.UnknownMemberID) {
		return fmt.Errorf("the group '%s' has members but not this table's offsets; it waits for them to start it or to leave", g.group)
	}
	return err
}

func (g *tableOffsets) position() *position {
	at := &position{Topics: map[string]topicPosition{}}
	for p, offset := range g.next {
		if at.Topics[p.topic].Next == nil {
			at.Topics[p.topic] = topicPosition{Next: map[int32]int64{}}
		}
		at.Topics[p.topic].Next[p.number] = offset
	}
	return at
}

// checkInRange keeps a table that cannot pass a gap out of its group. As a member it would read its other partitions,
// and look healthy until it next met the gap.
func (g *tableOffsets) checkInRange(ctx context.Context) error {
	if g.resetTime() != 0 {
		return nil
	}
	first, err := g.listOffsets(ctx, g.found, earliestTime)
	if err != nil {
		return err
	}
	last, err := g.listOffsets(ctx, g.found, latestTime)
	if err != nil {
		return err
	}
	for _, p := range g.found {
		if next, ok := g.next[p]; ok && (next < first[p] || next > last[p]) {
			p.fetched = next
			if err := g.skipGap(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasReaders reports whether a member of a group may be reading one of the table's topics.
func (r *reading) hasReaders(ctx context.Context, name string) (bool, error) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{name}
	reply, err := request.RequestWith(ctx, r.client)
	if err != nil {
		return false, r.unreachable(err)
	}
	isRead := func(topic string) bool { return r.partitions[partitionID{topic, 0}] != nil }
	for _, group := range reply.Groups {
		if err := kerr.ErrorForCode(group.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return false, fmt.Errorf("describing the group '%s': %w", name, err)
		}
		for _, m := range group.Members {
			// During a rebalance the broker does not say what a member reads.
			var subscription kmsg.ConsumerMemberMetadata
			if subscription.ReadFrom(m.ProtocolMetadata) != nil || slices.ContainsFunc(subscription.Topics, isRead) {
				return true, nil
			}
		}
	}
	return false, nil
}

// checkKept notes a gap if a group has no offsets for a topic that the fleet has read in it.
// Kafka drops them when the topic or the group is deleted, and when the group has had no member for a week.
func (g *tableOffsets) checkKept(before replica.Membership, known map[*partition]int64) error {
	hasOffset := func(p *partition) bool {
		_, ok := known[p]
		return ok
	}
	for topic, partitions := range byTopic(g.found) {
		if !slices.Contains(before.Topics, topic) || slices.ContainsFunc(partitions, hasOffset) {
			continue
		}
		gap := fmt.Sprintf("the group '%s' no longer has its offsets in the topic '%s', so records may be lost or repeated", before.Group, topic)
		if len(known) == 0 && g.resetTime() == 0 {
			return fmt.Errorf("%s; to go on, %s '%s' to 'earliest' or 'latest'", gap, g.howToSet(), resetOption)
		}
		g.noteGap(gap)
	}
	return nil
}

func (r *reading) emitGaps(emit func(connector.Events) error) error {
	if len(r.rejected) == 0 {
		return nil
	}
	return emit(connector.Events{Rejected: r.rejected})
}

// skipGaps applies 'properties.auto.offset.reset' to the partitions whose next offset the broker does not have.
// The gaps are noted before the group moves past them.
func (m member) skipGaps(ctx context.Context, client *kgo.Client, faults []kgo.FetchError, emit func(connector.Events) error) error {
	r := m.inspect(client, m.group)
	var lost []*partition
	for _, fault := range faults {
		if errors.Is(fault.Err, kerr.OffsetOutOfRange) {
			p := &partition{partitionID: partitionID{fault.Topic, fault.Partition}, end: noEnd}
			r.partitions[p.partitionID], lost = p, append(lost, p)
		}
	}
	next, err := r.committed(ctx, lost)
	if err != nil {
		return err
	}
	var skipped []*kgo.Record
	for _, p := range lost {
		p.fetched = next[p]
		if err := r.skipGap(ctx, p); err != nil {
			return err
		}
		skipped = append(skipped, &kgo.Record{Topic: p.topic, Partition: p.number, Offset: p.fetched - 1, LeaderEpoch: -1})
	}
	if err := r.emitGaps(emit); err != nil {
		return err
	}
	if err := client.CommitRecords(m.marking(ctx), skipped...); err != nil {
		return fmt.Errorf("committing the offsets of the group '%s': %w", m.group, err)
	}
	return errRejoin // the client reads no more of those partitions
}
