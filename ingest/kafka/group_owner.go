package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Two fleets in one group would each get a part of a topic. So a fleet puts its name in the metadata of its offsets,
// and does not read where it finds another's.

const markPrefix = "joinery fleet "

// marks holds the metadata of the offsets that fleets have committed.
type marks map[partitionID]string

// rivalOf returns a topic that belongs to another fleet, and that fleet's mark. The first marked partition decides,
// so that two fleets which have both left marks agree on which of them stops.
func (m marks) rivalOf(own string) (topic, mark string) {
	sameTopic := func(a, b partitionID) bool { return a.topic == b.topic }
	for _, first := range slices.CompactFunc(slices.SortedFunc(maps.Keys(m), partitionID.compare), sameTopic) {
		if m[first] != own {
			return first.topic, m[first]
		}
	}
	return "", ""
}

func (s *source) checkOwner(m marks) error {
	topic, rival := m.rivalOf(s.mark)
	if rival == "" {
		return nil
	}
	return fmt.Errorf("the fleet '%s' reads the topic '%s' in the group '%s', and two fleets in one group would each get only some of the records; "+
		"give this table another '%s'", strings.TrimPrefix(rival, markPrefix), topic, s.group, groupOption)
}

// marking makes a member's commit carry its mark.
func (s *source) marking(ctx context.Context) context.Context {
	return kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].Metadata = &s.mark
			}
		}
		return nil
	})
}

// claim marks offsets that no fleet has marked. Kafka allows that only in an empty group; failing it, the first commit does.
func (g *tableOffsets) claim(ctx context.Context) {
	if len(g.marks) > 0 {
		return
	}
	if busy, err := g.hasReaders(ctx, g.group); busy || err != nil {
		return
	}
	// They are read again, since a member commits as it leaves.
	if now, err := g.offsetsIn(ctx, g.group, g.found); err == nil && len(now.marks) == 0 {
		_ = now.commit(ctx, now.position())
	}
}

// An ownerWatch stops a member whose group has become another fleet's, as when both found it unmarked.
type ownerWatch struct {
	*reading
	generation int32
	checked    time.Time
}

// check looks at the marks after each rebalance, and every pollTimeout.
func (w *ownerWatch) check(ctx context.Context) error {
	_, generation := w.client.GroupMetadata()
	if generation == w.generation && time.Since(w.checked) < pollTimeout {
		return nil
	}
	w.generation, w.checked = generation, time.Now()
	found, _, err := w.describe(ctx)
	if err != nil {
		return err
	}
	_, marked, err := w.committedWithMarks(ctx, found)
	if err != nil {
		return err
	}
	return w.checkOwner(marked)
}
