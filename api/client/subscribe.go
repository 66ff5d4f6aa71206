package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

const (
	defaultMaxBytes = 256 << 20
	maxSilence      = 45 * time.Second // three missed heartbeats
	firstPause      = 100 * time.Millisecond
	longestPause    = 5 * time.Second
)

var errSilent = fmt.Errorf("the server has sent nothing for %s", maxSilence)

// Subscription says what to follow. Set either View or Table.
type Subscription struct {
	View, Table string
	// Filter holds conditions of the form COLUMN=VALUE.
	Filter []string
	// From is the Cursor of an Update to resume after, or "now". If it is empty, the first Update has the current rows.
	From string
	// MaxBytes bounds the JSON of one Update, a snapshot included. The default is 256 MiB.
	MaxBytes int
	// OnRetry, if set, is told why each connection was lost or could not be made.
	OnRetry func(cause error)
}

// Update is one whole transaction. T is a struct with JSON tags, or Row.
type Update[T any] struct {
	Seq    Seq
	Cursor string
	// Reset says to drop the rows held so far: Changes has all of the current ones.
	Reset   bool
	Changes []RowChange[T]
}

// RowChange adds or retracts a row.
type RowChange[T any] struct {
	Op  ChangeOp
	Row T
	// text identifies the row even where T leaves columns out. A retraction repeats it exactly.
	text string
}

// Retracts reports whether the change removes its row.
func (op ChangeOp) Retracts() bool { return op == ChangeOpUpdateBefore || op == ChangeOpDelete }

// Subscribe yields the transactions of a table or view in order, with no gap or repeat. It reconnects after a network
// error, a 5xx, a 408, a 429 or 45 seconds of silence, and resumes after the last whole transaction; where the server
// cannot, the next Update is a Reset. Any other error, such as a *Problem or that of ctx, is yielded last.
func Subscribe[T any](ctx context.Context, c ClientInterface, subscription Subscription) iter.Seq2[Update[T], error] {
	return func(yield func(Update[T], error) bool) {
		s := subscriber[T]{Subscription: subscription, client: c, yield: yield, pause: firstPause}
		if err := s.run(ctx); err != nil {
			yield(Update[T]{}, err)
		}
	}
}

type subscriber[T any] struct {
	Subscription // From moves on with the stream
	client       ClientInterface
	yield        func(Update[T], error) bool
	pause        time.Duration
}

// permanent marks an error that another connection would only repeat.
type permanent struct{ error }

// run returns nil once the caller has left its loop.
func (s *subscriber[T]) run(ctx context.Context) error {
	if (s.View == "") == (s.Table == "") {
		return errors.New("a Subscription needs either a View or a Table")
	}
	for {
		err := s.follow(ctx)
		if fatal, ok := errors.AsType[permanent](err); ok || err == nil {
			return fatal.error
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if s.OnRetry != nil {
			s.OnRetry(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.pause/2 + rand.N(s.pause/2)): // spread out, as a restart drops every subscriber at once
			s.pause = min(2*s.pause, longestPause)
		}
	}
}

// follow reads one connection. A transaction that it leaves unfinished is sent again on the next.
func (s *subscriber[T]) follow(ctx context.Context) error {
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	watchdog := time.AfterFunc(maxSilence, func() { hangUp(errSilent) })
	defer watchdog.Stop()
	response, err := s.open(ctx)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	var update Update[T]
	limit, size := cmp.Or(max(s.MaxBytes, 0), defaultMaxBytes), 0
	stream := newEventStream(watchedReader{response.Body, watchdog}, limit)
	for {
		event, err := stream.next()
		size += len(event.data)
		if size > limit || errors.Is(err, errEventTooLong) {
			return permanent{fmt.Errorf("a transaction is over %d bytes; raise MaxBytes, or set Filter or From", limit)}
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if err := update.add(event.data); err != nil {
			return permanent{fmt.Errorf("reading the changes to %s: %w", s.View+s.Table, err)}
		}
		if event.id == "" {
			continue
		}
		s.From, update.Cursor, s.pause = event.id, event.id, firstPause
		if size > 0 && !s.yield(update, nil) {
			return nil
		}
		update, size = Update[T]{}, 0
	}
}

func (s *subscriber[T]) open(ctx context.Context) (response *http.Response, err error) {
	var params StreamViewChangesParams
	if len(s.Filter) > 0 {
		params.Filter = &s.Filter
	}
	if s.From != "" {
		params.From = &s.From
	}
	if s.View != "" {
		response, err = refuseProblem(s.client.StreamViewChanges(ctx, s.View, &params))
	} else {
		response, err = refuseProblem(s.client.StreamTableChanges(ctx, s.Table, (*StreamTableChangesParams)(&params)))
	}
	if problem, ok := errors.AsType[*Problem](err); ok && !isTransient(problem.Status) {
		return nil, permanent{err}
	}
	if err != nil {
		return nil, err
	}
	if contentType := response.Header.Get("Content-Type"); !strings.HasPrefix(contentType, "text/event-stream") {
		response.Body.Close()
		return nil, permanent{fmt.Errorf("the reply is %q, not an event stream; check the server's URL", contentType)}
	}
	return response, nil
}

func isTransient(status int) bool {
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// add takes in one message of the transaction.
func (u *Update[T]) add(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	var message struct {
		Seq     Seq
		Reset   bool
		Changes []struct {
			Op  ChangeOp
			Row json.RawMessage
		}
	}
	if err := json.Unmarshal(data, &message); err != nil {
		return err
	}
	u.Seq, u.Reset = message.Seq, u.Reset || message.Reset
	for _, sent := range message.Changes {
		change := RowChange[T]{Op: sent.Op, text: string(sent.Row)}
		if err := json.Unmarshal(sent.Row, &change.Row); err != nil {
			return err
		}
		u.Changes = append(u.Changes, change)
	}
	return nil
}
