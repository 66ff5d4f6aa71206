package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	// roundBytes bounds the encoded records that are sent together, give or take one. Two rounds are held at once.
	roundBytes = 2 << 20
	// A broker's "not yet", as after a topic's creation or a change of leader, is retried
	// for retryWindow before it is reported.
	retryWindow = 5 * time.Second
	firstPause  = 20 * time.Millisecond
	// A write first makes sure that the topic is still the same one, unless that was done within checkInterval.
	checkInterval = 50 * time.Millisecond
)

type sink struct {
	layout       layout
	origin       string
	topic        string
	cluster      kafkatable.Cluster
	compression  kafkago.Compression
	createsTopic bool
	idempotent   bool
	logger       *slog.Logger

	// state is what belongs in the data folder, and saved what is there.
	state, saved state
	save         func([]byte) error
	wake         chan struct{}

	// checked is when the topic was last found, and is zero after a failure.
	checked time.Time
	// delivered says that the topic has been written to, and wasMissing that it did not exist at some time since it was last found.
	delivered, wasMissing bool
	// formerID is the id of the topic that this one was found to have replaced, at replacedAt.
	formerID   string
	replacedAt time.Time

	pools     *connector.Pools
	pool      *pool // nil until needed
	leavePool func() error
	encoder   *encoder
	producer  *producer // nil until needed
	next      round     // the one after the producer's
	// ahead holds, after a failure, the last record of each partition that got past it. Without this,
	// every attempt at a stuck change would repeat its followers in the other partitions.
	ahead []*position
}

var _ interface {
	connector.StatefulSink
	connector.Waker
} = (*sink)(nil)

func (s *sink) Write(ctx context.Context, schema *row.Schema, changes []changelog.Change) (int, error) {
	if s.encoder == nil || !s.encoder.fits(schema) {
		encoder, bad := s.layout.newEncoder(schema)
		if bad != nil {
			return 0, bad
		}
		s.encoder, s.ahead = encoder, nil
	}
	written, start := 0, time.Now()
	backoff := retry.Backoff{First: firstPause, Max: retryWindow}
	for {
		n, err := s.attempt(ctx, changes[written:])
		written += n
		if err == nil {
			return written, nil
		}
		s.checked = time.Time{}
		if ctx.Err() != nil {
			return written, ctx.Err()
		}
		pause := backoff.Next()
		if !isTransient(err) || time.Since(start)+pause > retryWindow {
			return written, fmt.Errorf("topic '%s': %w", s.topic, err)
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return written, err
		}
	}
}

func isTransient(err error) bool {
	code, _ := errors.AsType[kafkago.Error](err)
	isUnrouted := errors.Is(err, protocol.ErrNoTopic) || errors.Is(err, protocol.ErrNoPartition) || errors.Is(err, protocol.ErrNoLeader)
	return (code.Temporary() && !isRefusal(err)) || isUnrouted || needsRenewal(err)
}

func (s *sink) attempt(ctx context.Context, changes []changelog.Change) (written int, err error) {
	if s.pool == nil {
		id, err := s.cluster.Identify()
		if err != nil {
			return 0, err
		}
		if s.pool, s.leavePool, err = connector.Share(s.pools, id, newPool); err != nil {
			return 0, err
		}
	}
	if err := s.pool.writers.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.pool.writers.Release(1)
	if s.producer == nil {
		s.producer = newProducer(s)
	}
	link, err := s.prepare(ctx, len(changes) == 0 || time.Since(s.checked) > checkInterval)
	if err != nil {
		return 0, err
	}
	s.producer.link = link
	defer func() { s.pool.giveBack(link, link.isSuspect(err)) }()
	return s.sendRounds(ctx, changes)
}

// prepare borrows a link, with which it checks the topic if asked to. An older link may be tied to a broker that is gone,
// so its failure is not believed.
func (s *sink) prepare(ctx context.Context, check bool) (*link, error) {
	for start := time.Now(); ; {
		link, err := s.pool.borrow(&s.cluster)
		if err != nil || !check {
			return link, err
		}
		topic, err := s.findTopic(ctx, link)
		suspect := link.isSuspect(err)
		if err == nil {
			err = s.adopt(topic)
		}
		if err == nil {
			s.checked = time.Now()
			return link, nil
		}
		s.pool.giveBack(link, suspect)
		if !suspect || !link.made.Before(start) || ctx.Err() != nil {
			return nil, err
		}
	}
}

// sendRounds returns how many changes from the start arrived. It encodes each round while the broker takes the one before.
func (s *sink) sendRounds(ctx context.Context, changes []changelog.Change) (written int, _ error) {
	taken, unencodable := s.encoder.fill(&s.next, changes)
	for written < len(changes) {
		if err := cmp.Or(s.producer.renew(ctx), unencodable); err != nil {
			return written, err
		}
		s.producer.round, s.next = s.next, s.producer.round
		end := written + taken
		var encoding sync.WaitGroup
		if end < len(changes) {
			encoding.Go(func() { taken, unencodable = s.encoder.fill(&s.next, changes[end:]) })
		}
		s.delivered = true
		failed, err := s.producer.send(ctx, s.ahead)
		encoding.Wait()
		if err != nil {
			s.ahead = s.producer.aheadOf(failed)
			return written + failed, err
		}
		s.ahead, written = nil, end
	}
	return written, nil
}

func (s *sink) Close() error {
	if s.pool == nil {
		return nil
	}
	s.pool.unwatch(s)
	s.pool, s.producer = nil, nil
	return s.leavePool()
}

// state is what a sink keeps in the data folder.
type state struct {
	Topic    string   `json:"topic"`
	TopicID  string   `json:"topic_id,omitempty"`
	Producer identity `json:"producer"`
}

// Restore implements connector.StatefulSink. What was saved for another topic is of no use.
func (s *sink) Restore(kept connector.SinkState) {
	s.save, s.delivered = kept.Destination.Save, kept.Delivered
	var saved state
	if json.Unmarshal(kept.Destination.Saved, &saved) == nil && saved.Topic == s.topic {
		s.state, s.saved = saved, saved
	}
}

func (s *sink) saveState() error {
	if s.state == s.saved || s.save == nil {
		return nil
	}
	encoded, err := json.Marshal(s.state)
	if err != nil {
		return err
	}
	if err := s.save(encoded); err != nil {
		return err
	}
	s.saved = s.state
	return nil
}
