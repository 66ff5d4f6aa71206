package api

import (
	"context"
	"errors"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/admission"
)

// errBehind says that what a subscriber needs next is no longer, or was never, among the messages that are shared.
var errBehind = errors.New("the subscriber is behind the shared messages")

// A localLog is a Changelog that is read from the engine's own log, and so by any number of streams at any place.
type localLog interface {
	enrich.Changelog
	Head() uint64
	AdmitStream(ctx context.Context) (*admission.Scan, error)
}

// shared is a subscriber's hold on messages that are encoded once for many: a feed, or an inbox of a router.
type shared interface {
	// next returns the messages that follow at, or errBehind. There may be none yet even though it has not caught up.
	next(at position) (delivery, error)
	// reaches reports whether a subscriber at at can switch to these messages.
	reaches(at position) bool
	// changed returns a channel to wait on once caught up. Take it before calling next.
	changed() <-chan struct{}
	leave()
}

// delivery is what a subscriber is to write next. If there is data, the subscriber must then call release.
type delivery struct {
	data     [][]byte
	release  func()
	at       position // where that leaves the subscriber
	caughtUp bool     // there was nothing more to read
}

// source gives a subscriber its messages from those that are shared or, while it is behind them, from a private feed.
// That reads the log for one subscriber alone, so it is admitted as a scan is.
type source struct {
	sub     *subscriber
	shared  shared
	private *feed
	scan    *admission.Scan
}

func newSource(sub *subscriber) *source {
	if log, ok := sub.encoder.log.(localLog); ok && sub.encoder.filter != nil {
		return &source{sub: sub, shared: sub.server.routers.join(log, sub.encoder)}
	}
	return &source{sub: sub, shared: sub.server.feeds.join(sub.encoder, sub.at)}
}

func (s *source) next(at position) (delivery, error) {
	// One that stays behind makes way for other reads between transactions, and queues again.
	if s.private != nil && (s.shared.reaches(at) || at.whole() && s.sub.client.BlocksOthers()) {
		s.closePrivate()
	}
	if s.private == nil {
		if next, err := s.shared.next(at); !errors.Is(err, errBehind) {
			return next, err
		}
		if err := s.openPrivate(at); err != nil {
			return delivery{}, err
		}
	}
	if err := s.scan.Work(s.sub.ctx); err != nil {
		return delivery{}, err
	}
	defer s.scan.Pause()
	next, err := s.private.next(at)
	next.caughtUp = false // it must not wait while it holds a scan's memory
	return next, err
}

func (s *source) openPrivate(at position) (err error) {
	if log, ok := s.sub.encoder.log.(localLog); ok {
		if s.scan, err = log.AdmitStream(s.sub.ctx); err != nil {
			return err
		}
	}
	s.private = s.sub.server.feeds.private(s.sub.encoder, at)
	return nil
}

func (s *source) closePrivate() {
	if s.private != nil {
		s.private.close()
		s.scan.End()
		s.private, s.scan = nil, nil
	}
}

func (s *source) close() {
	s.closePrivate()
	s.shared.leave()
}
