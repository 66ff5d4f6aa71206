package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// A topicReader reads every partition for one subscriber. Its cursor is, for each topic: a checksum of the topic's name and
// id and of the columns, the count of its partitions, and the next offset of each. So it means the same to any server.
type topicReader struct {
	*reading
	columns   string
	ends      map[*partition]int64
	resumed   bool
	described time.Time
}

// OpenReader implements replica.TopicSource.
func (m member) OpenReader(ctx context.Context, schema *row.Schema, from replica.Start) (replica.TopicReader, error) {
	decoder, bad := m.layout.newDecoder(schema)
	if bad != nil {
		return nil, bad
	}
	own := *m.source
	own.reset, own.eventTime = "none", nil // a gap must end the stream, so that the client gets a reset
	own.readCommitted = true
	client, err := own.cluster.NewClient()
	if err != nil {
		return nil, err
	}
	run := &session{source: &own, client: client, decoder: decoder}
	t := &topicReader{reading: &reading{session: run, partitions: map[partitionID]*partition{}, rows: row.Batch{Width: len(schema.Columns)}}}
	for _, column := range schema.Columns {
		t.columns += fmt.Sprintf("%q %s;", column.Name, column.Type)
	}
	if err = withRetries(ctx, func() error { return t.open(ctx, from) }); err != nil {
		client.Close()
		return nil, err
	}
	return t, nil
}

// withRetries calls try again, a few times, while the broker's error is retriable.
func withRetries(ctx context.Context, try func() error) error {
	for failures := 0; ; failures++ {
		if err := try(); !kerr.IsRetriable(err) || failures >= quietRetries || retry.Sleep(ctx, retryPause) != nil {
			return err
		}
	}
}

func (t *topicReader) open(ctx context.Context, from replica.Start) (err error) {
	clear(t.partitions)
	if err = t.discover(ctx); err != nil {
		return err
	}
	if t.ends, err = t.listOffsets(ctx, t.ordered, latestTime); err != nil {
		return err
	}
	var cursor map[*partition]int64
	cursor, t.resumed = t.parse(from.Cursor)
	if from.Now {
		cursor, t.resumed = t.ends, true
	}
	for p, offset := range cursor {
		t.resumed = t.resumed && offset >= p.fetched && offset <= t.ends[p]
	}
	for p, end := range t.ends {
		if offset, known := cursor[p]; t.resumed && known {
			p.fetched = offset
		} else if !t.resumed && from.Recent > 0 {
			p.fetched = max(p.fetched, end-from.Recent)
		}
	}
	return nil
}

// discover notes who leads each partition, and puts those that are new at their start.
func (t *topicReader) discover(ctx context.Context) error {
	found, missing, err := t.describe(ctx)
	if err != nil || missing != nil {
		return errors.Join(err, missing)
	}
	var fresh []*partition
	for _, p := range found {
		switch known := t.partitions[p.partitionID]; {
		case known == nil:
			t.partitions[p.partitionID] = p
			fresh = append(fresh, p)
		case known.topicID != p.topicID:
			return fmt.Errorf("the topic '%s' was deleted and created again", p.topic)
		default:
			known.leader = p.leader
		}
	}
	t.described = time.Now()
	t.sortPartitions()
	return t.moveTo(ctx, &bound{mode: earliestOffset}, fresh)
}

func (t *topicReader) Next(ctx context.Context, limit int) ([][]row.Value, error) {
	// Records are given in the order of their timestamps, for which each partition's first must be at hand.
	if len(t.queue) == 0 || slices.ContainsFunc(t.ordered, t.isBehind) {
		if err := withRetries(ctx, func() error { return t.refill(ctx) }); err != nil {
			return nil, err
		}
	}
	t.rows.Truncate(0)
	for len(t.queue) > 0 && t.rows.Len() < limit {
		p := t.takeEarliest()
		if t.isBehind(p) {
			break
		}
	}
	t.rejected = nil // the replica that consumes a bad record reports it
	rows := make([][]row.Value, t.rows.Len())
	for i := range rows {
		rows[i] = t.rows.Row(i)
	}
	return rows, nil
}

func (t *topicReader) isBehind(p *partition) bool { return p.needsFetch() && p.hasBacklog() }

func (t *topicReader) refill(ctx context.Context) error {
	if time.Since(t.described) >= cmp.Or(t.discovery, defaultDiscovery) {
		if err := t.discover(ctx); err != nil {
			return err
		}
	}
	err := t.fetch(ctx)
	if err != nil {
		t.described = time.Time{}
	}
	return err
}

func (t *topicReader) Resumed() bool { return t.resumed }
func (t *topicReader) Close()        { t.client.Close() }

func (t *topicReader) CaughtUp() bool {
	return !slices.ContainsFunc(t.ordered, func(p *partition) bool { return p.next() < t.ends[p] })
}

func (t *topicReader) Seq() (sum uint64) {
	for _, p := range t.ordered {
		sum += uint64(p.next())
	}
	return sum
}

// byChecksum groups the partitions of each topic, in order.
func (t *topicReader) byChecksum() map[uint64][]*partition {
	topics := map[uint64][]*partition{}
	for topic, members := range byTopic(t.ordered) {
		topics[uint64(crc32.ChecksumIEEE([]byte(topic+" "+members[0].topicID.String()+t.columns)))] = members
	}
	return topics
}

func (t *topicReader) Cursor() string {
	topics := t.byChecksum()
	data := binary.AppendUvarint(nil, uint64(len(topics)))
	for _, checksum := range slices.Sorted(maps.Keys(topics)) {
		data = binary.AppendUvarint(binary.AppendUvarint(data, checksum), uint64(len(topics[checksum])))
		for _, p := range topics[checksum] {
			data = binary.AppendUvarint(data, uint64(p.next()))
		}
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

// parse leaves out the partitions and topics that are newer than the cursor.
func (t *topicReader) parse(cursor string) (offsets map[*partition]int64, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	ok = err == nil
	next := func() uint64 {
		n, size := binary.Uvarint(data)
		data, ok = data[max(size, 0):], ok && size > 0
		return n
	}
	offsets, topics := map[*partition]int64{}, t.byChecksum()
	for left := next(); ok && left > 0; left-- {
		members := topics[next()]
		count := next()
		if count == 0 || count > uint64(len(members)) {
			return nil, false
		}
		for _, p := range members[:count] {
			offsets[p] = int64(next())
		}
	}
	return offsets, ok && len(data) == 0
}
