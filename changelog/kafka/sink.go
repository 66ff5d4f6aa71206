package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/joinery/joinery/changelog"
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
	cluster     cluster
	compression kafkago.Compression
	logger      *slog.Logger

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
			return 0, fmt.Errorf("option '%s' %s", bad.option, bad.detail)
		}
		s.encoder, s.ahead = encoder, nil
	}
	written, start := 0, time.Now()
	for pause := firstPause; ; pause *= 2 {
		n, err := s.attempt(ctx, changes[written:])
		if written += n; err == nil {
			return written, nil
		}
		// Abandoned requests may still read the producer's buffers, and its metadata may be stale.
		s.disconnect()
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

func (s *sink) attempt(ctx context.Context, changes []changelog.Change) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if s.producer == nil {
		link, err := s.cluster.connect(s.topic)
		if err != nil {
			return 0, err
		}
		s.producer = &producer{sink: s, link: link}
	}
	if err := s.producer.prepare(ctx); err != nil {
		return 0, err
	}
	written := 0
	for written < len(changes) {
		n, err := s.sendRound(ctx, changes[written:])
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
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

func (s *sink) disconnect() {
	if s.producer != nil {
		s.producer.link.close()
		s.producer = nil
	}
}

func (s *sink) Close() error {
	s.disconnect()
	return nil
}
