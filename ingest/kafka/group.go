package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	// sessionTimeout is how long a dead member keeps its partitions.
	sessionTimeout = 10 * time.Second
	// pollTimeout is how long a member waits for records before it checks that the broker is there.
	pollTimeout = 2 * time.Second
)

// member is a source on a replica. It joins the table's consumer group, and reads the partitions that it is given.
// The group keeps the offsets, which move on once emit has returned.
type member struct {
	*source
	table string
	// sharesGroup reports whether another table has the same group id.
	sharesGroup func() bool
	groups      replica.Groups // nil if no fleet keeps a record of them
}

// ForTable implements replica.GroupMember.
func (m member) ForTable(name string, sharesGroup func() bool, groups replica.Groups) connector.Source {
	return member{m.source, name, sharesGroup, groups}
}

// errRejoin ends a membership so that another can start from the group's offsets.
var errRejoin = errors.New("the group must be joined again")

func (m member) Run(ctx context.Context, schema *row.Schema, stored []byte, emit func(connector.Events) error) error {
	decoder, bad := m.layout.newDecoder(schema)
	if bad != nil {
		return bad
	}
	var last replica.GroupOffsets
	_ = json.Unmarshal(stored, &last) // a new table has none
	for {
		if err := m.join(ctx, &last, decoder, emit); !errors.Is(err, errRejoin) {
			return err
		}
	}
}

// join reads as a member until an error. last is what this replica read before, if anything.
func (m member) join(ctx context.Context, last *replica.GroupOffsets, decoder *decoder, emit func(connector.Events) error) error {
	shared := m.sharesGroup()
	membership, err := m.prepareGroup(ctx, shared, last, emit)
	if err != nil {
		return err
	}
	defer m.recordMembership(ctx, membership)()
	m.source = m.inGroup(membership.Group)
	client, err := m.cluster.NewClient(m.groupOptions()...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	watch := ownerWatch{reading: m.inspect(client, m.group)}
	for err = emit(connector.Events{}); err == nil; client.AllowRebalance() {
		if m.sharesGroup() != shared {
			return errRejoin
		}
		err = m.poll(ctx, client, &watch, decoder, emit)
	}
	return err
}

// lastMembership returns the group in which the fleet last read the table.
func (m member) lastMembership(ctx context.Context) (replica.Membership, error) {
	if m.groups == nil {
		return replica.Membership{}, nil
	}
	return m.groups.Last(ctx, m.table)
}

// recordMembership tells the fleet of the table's group. Reading does not wait for Redis, so it keeps trying until stop is called.
func (m member) recordMembership(ctx context.Context, membership replica.Membership) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var trying sync.WaitGroup
	if m.groups != nil && len(membership.Topics) > 0 {
		trying.Go(func() {
			for m.groups.Remember(ctx, m.table, membership) != nil {
				if retry.Sleep(ctx, groupInterval) != nil {
					return
				}
			}
		})
	}
	return func() {
		cancel()
		trying.Wait()
	}
}

func (s *source) inGroup(group string) *source {
	moved := *s
	moved.group = group
	return &moved
}

func (m member) groupOptions() []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumerGroup(m.group), kgo.ConsumeTopics(m.topics...), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), // the client would pass over a gap without a word
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(time.Second), kgo.FetchMaxBytes(bufferBytes), kgo.FetchMaxWait(loneWait),
	}
	if m.pattern != nil {
		options = append(options, kgo.ConsumeRegex(), kgo.ConsumeTopics(m.pattern.String()), kgo.ConsumeExcludeTopics(internalTopics.String()))
	}
	if m.discovery > 0 {
		options = append(options, kgo.MetadataMaxAge(min(max(m.discovery, time.Second), time.Hour)))
	}
	if m.readCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return options
}

var internalTopics = regexp.MustCompile(`^__`)

func (m member) poll(ctx context.Context, client *kgo.Client, watch *ownerWatch, decoder *decoder, emit func(connector.Events) error) error {
	waiting, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	fetches := client.PollRecords(waiting, maxEvents)
	for _, fault := range fetches.Errors() {
		if errors.Is(fault.Err, kerr.OffsetOutOfRange) {
			return m.skipGaps(ctx, client, fetches.Errors(), emit)
		}
		if !errors.Is(fault.Err, context.DeadlineExceeded) {
			return fmt.Errorf("reading as a member of the group '%s': %w", m.group, fault.Err)
		}
	}
	if err := watch.check(ctx); err != nil {
		return err
	}
	if fetches.NumRecords() == 0 {
		if err := client.Ping(ctx); err != nil {
			return m.unreachable(err)
		}
		return nil
	}
	share := replica.GroupOffsets{Group: m.group, Mark: m.mark, Servers: m.cluster.Servers, Next: map[string]map[int32]int64{}}
	share.Member, share.Generation = client.GroupMetadata()
	events := connector.Events{Rows: &row.Batch{Width: len(decoder.known)}}
	var decoded row.Batch
	for record := range fetches.RecordsAll() {
		if err := decoder.decode(record, &decoded); err != nil {
			events.Rejected = append(events.Rejected, rejection(record, err))
		}
		events.Rows.Values, events.Rows.Weights = append(events.Rows.Values, decoded.Values...), append(events.Rows.Weights, decoded.Weights...)
		if share.Next[record.Topic] == nil {
			share.Next[record.Topic] = map[int32]int64{}
		}
		share.Next[record.Topic][record.Partition] = record.Offset + 1
	}
	var err error
	if events.Position, err = json.Marshal(share); err == nil {
		err = emit(events)
	}
	if err != nil {
		return err
	}
	// A replica that is stopping still says how far it got, or the next would read those records again.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), sessionTimeout)
	defer cancel()
	if err := client.CommitUncommittedOffsets(m.marking(last)); err != nil {
		return fmt.Errorf("committing the offsets of the group '%s': %w", m.group, err)
	}
	return nil
}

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
