package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/joinery/joinery/api/internal/spec"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/admission"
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
	out    outlet
	ctx    context.Context
	cancel context.CancelFunc
	kind   enrich.Kind
	name   string
	params spec.StreamViewChangesParams
	caller *grant
	client admission.Client
	bytes  int64 // what it counts for among the subscribers

	encoder *encoder
	at      position // everything up to here has been sent
	lastID  position
}

// stream returns an error only before it has begun to reply. The stream may outlive the call.
func (s *server) stream(w http.ResponseWriter, r *http.Request, kind enrich.Kind, name string, params spec.StreamViewChangesParams) error {
	if err := cmp.Or(changesQuery.check(r), checkStream(&params)); err != nil {
		return err
	}
	name = s.spelling(s.caller(r), name) // a stream looks its name up again after a rebuild
	sub := &subscriber{caller: s.caller(r), server: s, out: s.outletOf(w), kind: kind, name: name, params: params}
	readable, encoder, err := sub.find()
	if err != nil {
		return err
	}
	hijacks := s.config.HijackStreams && canHijack(r)
	sub.bytes = subscriberBytes(r, encoder.filter, hijacks)
	if err := s.subscribers.enter(sub.bytes); err != nil {
		return sub.refuse(w, err)
	}
	sub.client.Patient, sub.client.Account = true, s.account
	sub.ctx, sub.cancel = context.WithCancel(admission.WithClient(context.Background(), &sub.client))
	stopFollowingRequest := context.AfterFunc(r.Context(), sub.cancel)
	// The start is fixed before the client sees the headers, so that it misses nothing posted after them.
	cursor := cmp.Or(params.LastEventID, params.From)
	subscription, err := readable.Subscribe(sub.ctx, enrich.Start{Cursor: cursor, Now: cursor == "now", Tail: params.Tail})
	if err != nil {
		sub.leave()
		return sub.refuse(w, err)
	}
	if hijacks {
		w.Header().Set("Connection", "close")
	}
	writeStreamHeader(w)
	if hijacks {
		if out, err := hijack(w, s.limits.writeTimeout, sub.cancel); err == nil {
			stopFollowingRequest()
			sub.out = out
			s.requests.extend()
			go sub.runHijacked(encoder, subscription)
			return nil
		}
	}
	sub.run(encoder, subscription)
	return nil
}

func (sub *subscriber) runHijacked(encoder *encoder, subscription enrich.Subscription) {
	s := sub.server
	defer s.requests.leave()
	defer context.AfterFunc(s.overdue, sub.out.disconnect)() // an http.Server does not close what was hijacked
	defer func() {
		if cause := recover(); cause != nil {
			s.logger.Error("stream failed", "name", sub.name, "error", fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
			sub.out.disconnect()
		}
	}()
	sub.run(encoder, subscription)
}

func (sub *subscriber) run(encoder *encoder, subscription enrich.Subscription) {
	defer sub.leave()
	defer context.AfterFunc(sub.caller.valid, sub.cancel)()
	err := sub.serve(encoder, subscription)
	for errors.Is(err, enrich.ErrReset) {
		err = sub.restart()
	}
	if _, refused := errors.AsType[*problem.Error](err); !refused && !errors.Is(err, errEnded) && sub.ctx.Err() == nil {
		sub.server.logger.Error("stream failed", "name", sub.name, "error", err)
	}
	sub.out.end()
}

func (sub *subscriber) leave() {
	sub.cancel()
	sub.server.subscribers.leave(sub.bytes)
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
func (sub *subscriber) refuse(w http.ResponseWriter, cause error) error {
	w.Header().Set("Connection", "close") // or those that are refused would take the connections that are kept for posts
	if sub.params.LastEventID == "" {
		return cause
	}
	message := ": the changes cannot be read\nretry: 2000\n\n"
	if problem.From(cause, "").Code == problem.Overloaded {
		message = ": too many subscribers\nretry: 5000\n\n"
	}
	writeStreamHeader(w)
	_ = sub.out.write([]byte(message))
	return nil
}

func writeStreamHeader(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
}

func (sub *subscriber) send(pieces ...[]byte) error {
	sub.client.Pause()
	if sub.server.writeOrMakeWay(sub.out, sub.blocksOthers, pieces...) != nil {
		return errEnded
	}
	return nil
}

// blocksOthers reports whether there is a want of the memory that a subscriber may hold while it writes.
func (sub *subscriber) blocksOthers() bool {
	return sub.client.BlocksOthers() || sub.server.feeds.isFull() || sub.server.routers.isFull()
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
	source := newSource(sub)
	defer source.close()
	heartbeat := time.NewTicker(sub.server.limits.heartbeat)
	defer heartbeat.Stop()
	for {
		// Both are taken before the read, so that it covers all that was committed until then.
		changed, ending := source.shared.changed(), sub.server.streaming.Err() != nil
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
	next, err := source.next(sub.at)
	if err != nil {
		return false, err
	}
	sub.at = next.at
	if next.data != nil {
		defer next.release()
		sub.lastID = next.at
		err = sub.send(next.data...)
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
