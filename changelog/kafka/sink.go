package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/row"
)

const (
	// roundBytes bounds the encoded records held at once, give or take one.
	roundBytes = 4 << 20
	// A broker's "not yet", as after a topic's creation or a change of leader, is retried
	// for retryWindow before it is reported.
	retryWindow = 5 * time.Second
	firstPause  = 20 * time.Millisecond
)

type sink struct {
	layout      layout
	origin      string
	topic       string
	cluster     kafkatable.Cluster
	compression kafkago.Compression
	logger      *slog.Logger

	pool *pool // nil until needed
	// asked says that the topic has been looked for.
	asked    bool
	encoder  *encoder
	producer *producer // nil until needed, and after a failure
	// ahead holds, after a failure, the last record of each partition that got past it. Without this,
	// every attempt at a stuck change would repeat its followers in the other partitions.
	ahead []*position
}

func (s *sink) Mode() changelog.Mode { return s.layout.mode }

func (s *sink) Write(ctx context.Context, schema *row.Schema, changes []changelog.Change) (int, error) {
	if s.encoder == nil || !s.encoder.fits(schema) {
		encoder, bad := s.layout.newEncoder(schema)
		if bad != nil {
			return 0, bad
		}
		s.encoder, s.ahead = encoder, nil
	}
	written, start := 0, time.Now()
	for pause := firstPause; ; pause *= 2 {
		n, err := s.attempt(ctx, changes[written:])
		if written += n; err == nil {
			return written, nil
		}
		// Abandoned requests may still read the producer's buffers.
		s.producer = nil
		if ctx.Err() != nil {
			return written, ctx.Err()
		}
		if !isPassing(err) || time.Since(start)+pause > retryWindow {
			return written, fmt.Errorf("topic '%s': %w", s.topic, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return written, ctx.Err()
		}
	}
}

func isPassing(err error) bool {
	code, ok := errors.AsType[kafkago.Error](err)
	return ok && code.Temporary()
}

func (s *sink) attempt(ctx context.Context, changes []changelog.Change) (written int, err error) {
	if s.pool == nil {
		if s.pool, err = pools.join(&s.cluster); err != nil {
			return 0, err
		}
	}
	if err := s.pool.turns.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.pool.turns.Release(1)
	if s.producer == nil {
		s.producer = &producer{sink: s}
	}
	link, err := s.prepare(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { s.pool.giveBack(link, link.isSuspect(err)) }()
	for written < len(changes) {
		n, err := s.sendRound(ctx, changes[written:])
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// prepare borrows a link that knows the topic. A link older than the sink may not have heard of the topic yet,
// so its failure is not believed.
func (s *sink) prepare(ctx context.Context) (*link, error) {
	for start := time.Now(); ; {
		link, err := s.pool.borrow(&s.cluster)
		if err != nil {
			return nil, err
		}
		stale := !s.asked && link.made.Before(start)
		s.asked, s.producer.link = true, link
		if err = s.producer.prepare(ctx); err == nil {
			return link, nil
		}
		if s.pool.giveBack(link, stale || link.isSuspect(err)); !stale || ctx.Err() != nil {
			return nil, err
		}
	}
}

// sendRound sends the first changes, and returns how many from the start arrived.
func (s *sink) sendRound(ctx context.Context, changes []changelog.Change) (int, error) {
	taken := s.encoder.fill(&s.producer.round, changes)
	failed, err := s.producer.send(ctx, s.ahead)
	if err != nil {
		s.ahead = s.producer.aheadOf(failed)
		return failed, err
	}
	s.ahead = nil
	return taken, nil
}

func (s *sink) Close() error {
	if s.pool != nil {
		pools.leave(s.pool)
		s.pool, s.producer = nil, nil
	}
	return nil
}
