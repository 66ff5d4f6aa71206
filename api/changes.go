package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
)

// resetPause keeps a subscriber from spinning while a view is being replaced.
const resetPause = 10 * time.Millisecond

// errEnded means that a stream is over for an ordinary reason: the client left, or the server is stopping.
var errEnded = errors.New("the stream has ended")

func (s *server) StreamTableChanges(w http.ResponseWriter, r *http.Request, name string, params spec.StreamTableChangesParams) {
	s.failIf(w, r, s.stream(w, r, enrich.KindTable, name, spec.StreamViewChangesParams(params)))
}

func (s *server) StreamViewChanges(w http.ResponseWriter, r *http.Request, name string, params spec.StreamViewChangesParams) {
	s.failIf(w, r, s.stream(w, r, enrich.KindView, name, params))
}

// subscriber is one open stream of changes.
type subscriber struct {
	server *server
	w      http.ResponseWriter
	ctx    context.Context
	kind   enrich.Kind
	name   string
	params spec.StreamViewChangesParams
	caller *grant

	encoder *encoder
	at      position // everything up to here has been sent
	lastID  position
}

// stream returns an error only before it has begun to reply.
func (s *server) stream(w http.ResponseWriter, r *http.Request, kind enrich.Kind, name string, params spec.StreamViewChangesParams) error {
	name = s.spelling(s.caller(r), name) // a stream looks its name up again after a rebuild
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.caller(r).valid, cancel)()
	sub := &subscriber{caller: s.caller(r), server: s, w: w, ctx: ctx, kind: kind, name: name, params: params}
	if err := cmp.Or(changesQuery.check(r), checkStream(&params)); err != nil {
		return err
	}
	readable, encoder, err := sub.find()
	if err != nil {
		return err
	}
	defer s.subscribers.Add(-1)
	if s.subscribers.Add(1) > s.limits.subscribers {
		return sub.refuse(problem.New(problem.Overloaded, "the server has its limit of %d subscribers; close some, or try again", s.limits.subscribers))
	}
	// The start is fixed before the client sees the headers, so that it misses nothing posted after them.
	cursor := cmp.Or(params.LastEventID, params.From)
	subscription, err := readable.Subscribe(sub.ctx, enrich.Start{Cursor: cursor, Now: cursor == "now", Tail: params.Tail})
	if err != nil {
		return sub.refuse(err)
	}
	sub.writeHeader()
	err = sub.serve(encoder, subscription)
	for errors.Is(err, enrich.ErrReset) {
		err = sub.restart()
	}
	if _, refused := errors.AsType[*problem.Error](err); !refused && !errors.Is(err, errEnded) && sub.ctx.Err() == nil {
		s.logger.Error("stream failed", "name", name, "error", err)
	}
	// net/http has yet to write the end of the body.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.limits.writeTimeout))
	return nil
}

func checkStream(params *spec.StreamViewChangesParams) error {
	return cmp.Or(
		oneOf("mode", params.Mode, spec.ModeRetract, spec.ModeUpsert, spec.ModeAppend),
		oneOf("format", params.Format, spec.FormatJSON, spec.FormatPrint),
		checkNumbers(params.Numbers),
		within("tail", params.Tail, 0, maxTailRows),
	)
}

// find returns the current build of the table or view, and an encoder for its changes.
func (sub *subscriber) find() (enrich.Readable, *encoder, error) {
	readable, err := sub.server.engine.Readable(sub.kind, sub.name)
	if err != nil {
		return nil, nil, err
	}
	encoder, err := sub.server.newEncoder(sub.caller.censorInfo(readable.Info()), &sub.params)
	return readable, encoder, err
}

// refuse refuses a subscriber for a reason that may pass. An EventSource never retries after an error status, so
// one that is reconnecting is told to wait instead.
func (sub *subscriber) refuse(cause error) error {
	if sub.params.LastEventID == "" {
		return cause
	}
	message := ": the changes cannot be read\nretry: 2000\n\n"
	if problem.From(cause, "").Code == problem.Overloaded {
		message = ": too many subscribers\nretry: 5000\n\n"
	}
	sub.writeHeader()
	_ = sub.send([]byte(message))
	return nil
}

func (sub *subscriber) writeHeader() {
	header := sub.w.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
	sub.w.WriteHeader(http.StatusOK)
}

func (sub *subscriber) send(data []byte) error {
	if sub.server.send(sub.w, data) != nil {
		return errEnded
	}
	return nil
}

// serve sends a subscription's changes, after a snapshot if it needs one, until an error.
func (sub *subscriber) serve(encoder *encoder, subscription enrich.Subscription) error {
	defer subscription.Unsubscribe()
	encoder.log = subscription.Changelog
	sub.encoder = encoder
	if err := sub.begin(subscription); err != nil {
		return err
	}
	return sub.follow()
}

func (sub *subscriber) begin(subscription enrich.Subscription) error {
	if !subscription.Resumed {
		sub.at = after(0)
		return sub.sendSnapshot()
	}
	sub.at = after(subscription.Seq)
	sub.lastID = sub.at
	if subscription.NewCursor {
		// Without an id, a client that reconnects would ask for "now" again and miss what came between.
		return sub.send(sub.encoder.appendCursor(nil, sub.at.seq))
	}
	return sub.send(nil)
}

// restart serves the table or view again from a snapshot, after it was rebuilt or its history was trimmed.
// If that fails the stream ends, and the client learns why when it reconnects.
func (sub *subscriber) restart() error {
	if !sub.at.whole() {
		return errEnded // only a new connection makes a client discard half a transaction
	}
	select {
	case <-sub.ctx.Done():
		return errEnded
	case <-sub.server.streaming.Done():
		return errEnded
	case <-time.After(resetPause):
	}
	readable, encoder, err := sub.find()
	if err != nil {
		return err
	}
	subscription, err := readable.Subscribe(sub.ctx, enrich.Start{Tail: sub.params.Tail})
	if err != nil {
		return err
	}
	return sub.serve(encoder, subscription)
}

// follow sends changes as they are committed, until an error.
func (sub *subscriber) follow() error {
	source := &source{all: &sub.server.feeds, shared: sub.server.feeds.join(sub.encoder, sub.at)}
	defer source.close()
	heartbeat := time.NewTicker(sub.server.limits.heartbeat)
	defer heartbeat.Stop()
	for {
		// Both are taken before the read, so that it covers all that was committed until then.
		changed, ending := sub.encoder.log.Changed(), sub.server.streaming.Err() != nil
		caughtUp, err := sub.sendNext(source)
		switch {
		case err != nil:
			return err
		case caughtUp && ending:
			return errEnded
		case !caughtUp:
			changed = alreadyClosed
		}
		select {
		case <-changed:
		case <-sub.server.streaming.Done():
		case <-sub.ctx.Done():
			return errEnded
		case <-heartbeat.C:
			if err := sub.sendHeartbeat(source); err != nil {
				return err
			}
		}
	}
}

var alreadyClosed = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (sub *subscriber) sendNext(source *source) (caughtUp bool, err error) {
	next, err := source.next(sub.encoder, sub.at)
	if err != nil {
		return false, err
	}
	sub.at = next.at
	if next.block != nil {
		defer next.block.unpin()
		sub.lastID = next.at
		err = sub.send(next.data)
	}
	return next.caughtUp, err
}

// sendHeartbeat also moves a quiet subscriber's cursor on, so that it does not age out of the history.
func (sub *subscriber) sendHeartbeat(source *source) error {
	if _, err := sub.sendNext(source); err != nil { // passes the transactions that changed other tables
		return err
	}
	message := []byte(": heartbeat\n\n")
	if sub.at.whole() && sub.at != sub.lastID {
		message = sub.encoder.appendCursor(message, sub.at.seq)
		sub.lastID = sub.at
	}
	return sub.send(message)
}

// source gives a subscriber its messages from the shared feed or, while it is behind that, from a private one.
type source struct {
	all             *feeds
	shared, private *feed
}

func (s *source) next(e *encoder, at position) (delivery, error) {
	if s.private != nil && s.shared.reaches(at) {
		s.private.close()
		s.private = nil
	}
	if s.private == nil {
		if next, err := s.shared.next(at); !errors.Is(err, errNotInRing) {
			return next, err
		}
		s.private = s.all.private(e, at)
	}
	return s.private.next(at)
}

func (s *source) close() {
	if s.private != nil {
		s.private.close()
	}
	s.all.leave(s.shared)
}
