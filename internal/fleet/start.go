package fleet

// The job begins to read a user's topic at offsets that the replicas commit to a group, which has no other use.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/replica"
)

// renewalInterval is well within the time for which a broker keeps the offsets of a group with no members.
const renewalInterval = time.Hour

// A settling says what becomes of the offsets that a group has already.
type settling int

const (
	leaveKnown settling = iota
	renewKnown
	// findAnew is for a job with no state, which starts from what the topic has now.
	findAnew
)

// settleStarts gives each start's group an offset for every partition.
func (j *job) settleStarts(ctx context.Context, how settling) (err error) {
	j.settling.Lock()
	defer j.settling.Unlock()
	for _, start := range j.Starts {
		if fault := j.settleStart(ctx, start, how); fault != nil {
			err = cmp.Or(err, fmt.Errorf("finding where to start reading %s: %w", start.Table, fault))
		}
	}
	return j.secrets.hide(err)
}

func (j *job) settleStart(ctx context.Context, start replica.StartGroup, how settling) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	b, err := newBroker(j.broker.fleet, start.Cluster, nil)
	if err != nil {
		return err
	}
	defer b.admin.Close()
	g := startGroup{client: b.admin, name: start.Group}
	if g.options, err = new(expander).options(start.Options); err != nil {
		return err
	}
	if err = g.describe(ctx); errors.Is(err, kerr.UnknownTopicOrPartition) || (err == nil && len(g.partitions) == 0) {
		j.awaited[start.Table] = true
	}
	if err != nil || len(g.partitions) == 0 {
		return err
	}
	return g.settle(ctx, how, j.awaited[start.Table])
}

type startGroup struct {
	client     *kgo.Client
	name       string
	options    map[string]string
	partitions map[string][]int32
}

// settle starts a partition from its first record if it is new since the table's start was found, as one server does.
func (g *startGroup) settle(ctx context.Context, how settling, isNew bool) error {
	known, err := g.committed(ctx)
	if err != nil {
		return err
	}
	start, err := g.list(ctx, earliest)
	if err != nil {
		return err
	}
	if len(known) == 0 && !isNew {
		if err := g.applyMode(ctx, start); err != nil {
			return err
		}
	}
	ends, err := g.list(ctx, latest)
	if err != nil {
		return err
	}
	fromFirst := strings.EqualFold(g.options["scan.startup.mode"], "earliest-offset")
	for p, offset := range known {
		if how == leaveKnown {
			delete(start, p)
		} else if how == renewKnown || (!fromFirst && offset > start[p] && offset <= ends[p]) {
			start[p] = offset
		}
	}
	return g.commit(ctx, start)
}

// applyMode moves from the first offsets to those of 'scan.startup.mode'.
func (g *startGroup) applyMode(ctx context.Context, start offsets) error {
	var times []int64
	switch mode := strings.ToLower(g.options["scan.startup.mode"]); mode {
	case "earliest-offset":
	case "latest-offset":
		times = []int64{latest}
	case "timestamp": // a partition with no record that late starts at its end
		millis, err := strconv.ParseInt(g.options["scan.startup.timestamp-millis"], 10, 64)
		if err != nil {
			return err
		}
		times = []int64{latest, millis}
	default:
		return fmt.Errorf("write the 'scan.startup.mode' '%s' in the script itself", mode)
	}
	for _, at := range times {
		found, err := g.list(ctx, at)
		if err != nil {
			return err
		}
		maps.Copy(start, found)
	}
	return nil
}

func (g *startGroup) describe(ctx context.Context) error {
	pattern, err := regexp.Compile("^(?:" + cmp.Or(g.options["topic-pattern"], ".*") + ")$")
	if err != nil {
		return err
	}
	request := kmsg.NewPtrMetadataRequest()
	for name := range strings.SplitSeq(g.options["topic"], ";") {
		name = strings.TrimSpace(name)
		if name != "" {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
	}
	reply, err := request.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	g.partitions = map[string][]int32{}
	for _, topic := range reply.Topics {
		if !pattern.MatchString(*topic.Topic) {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return fmt.Errorf("topic '%s': %w", *topic.Topic, err)
		}
		for _, p := range topic.Partitions {
			g.partitions[*topic.Topic] = append(g.partitions[*topic.Topic], p.Partition)
		}
	}
	return nil
}

func (g *startGroup) list(ctx context.Context, at int64) (offsets, error) {
	return listOffsets(ctx, g.client, g.partitions, at, strings.EqualFold(g.options["properties.isolation.level"], "read_committed"))
}

func (g *startGroup) committed(ctx context.Context) (offsets, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = g.name
	for topic, numbers := range g.partitions {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: numbers})
	}
	reply, err := request.RequestWith(ctx, g.client)
	if err != nil || reply.ErrorCode == kerr.GroupIDNotFound.Code {
		return nil, err
	}
	found, err := offsets{}, kerr.ErrorForCode(reply.ErrorCode)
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

func (g *startGroup) commit(ctx context.Context, start offsets) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = g.name
	for _, topic := range slices.Sorted(maps.Keys(g.partitions)) {
		told := kmsg.OffsetCommitRequestTopic{Topic: topic}
		for _, number := range g.partitions[topic] {
			if offset, ok := start[partitionID{topic, number}]; ok {
				told.Partitions = append(told.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: number, Offset: offset, LeaderEpoch: -1})
			}
		}
		if told.Partitions != nil {
			request.Topics = append(request.Topics, told)
		}
	}
	if request.Topics == nil {
		return nil
	}
	reply, err := request.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}
