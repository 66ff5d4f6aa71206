package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/retry"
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
	// Mode is the form of the changelog. The default, ModeRetract, is what a Fold needs.
	Mode Mode
	// Tail, if it is set, keeps a snapshot of an append-only view to its last rows.
	Tail *int
	// MaxBytes bounds the JSON of one Update, a snapshot included. The default is 256 MiB.
	MaxBytes int
	// OnRetry, if set, is told why each connection was lost or could not be made.
	OnRetry func(cause error)
}

func (s *Subscription) maxBytes() int { return cmp.Or(max(s.MaxBytes, 0), defaultMaxBytes) }

func (s *Subscription) tooLarge() error {
	return fmt.Errorf("a transaction is over %d bytes; raise MaxBytes, or set Filter or From", s.maxBytes())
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
func Subscribe[T any](ctx context.Context, c ClientInterface, s Subscription) iter.Seq2[Update[T], error] {
	return func(yield func(Update[T], error) bool) {
		var update Update[T]
		size := 0
		for message, err := range Messages(ctx, c, s) {
			if message.First {
				update, size = Update[T]{}, 0
			}
			size += len(message.Data)
			if err == nil && size > s.maxBytes() {
				err = s.tooLarge()
			} else if bad := update.add(message.Data); bad != nil {
				err = fmt.Errorf("reading the changes to %s: %w", s.View+s.Table, bad)
			}
			if err != nil {
				yield(Update[T]{}, err)
				return
			}
			if message.Cursor == "" {
				continue
			}
			update.Cursor = message.Cursor
			if size > 0 && !yield(update, nil) {
				return
			}
			update, size = Update[T]{}, 0
		}
	}
}

// Message is a part of a transaction, or a sign of life that has no Data.
type Message struct {
	// Data is a Transaction, as JSON.
	Data []byte
	// Cursor is set on a transaction's last message.
	Cursor string
	// First marks the first message of a connection. Drop any unfinished transaction, since it is sent again whole.
	First bool
}

// Messages is Subscribe for a caller that cannot hold a transaction in memory. MaxBytes then bounds one message.
func Messages(ctx context.Context, c ClientInterface, subscription Subscription) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		s := subscriber{Subscription: subscription, client: c, yield: yield, backoff: retry.Backoff{First: firstPause, Max: longestPause}}
		if err := s.run(ctx); err != nil {
			yield(Message{}, err)
		}
	}
}

type subscriber struct {
	Subscription // From moves on with the stream
	client       ClientInterface
	yield        func(Message, error) bool
	backoff      retry.Backoff
}

// permanent marks an error that another connection would only repeat.
type permanent struct{ error }

// run returns nil once the caller has left its loop.
func (s *subscriber) run(ctx context.Context) error {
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
		half := s.backoff.Next() / 2
		pause := half + rand.N(half) // spread out, as a restart drops every subscriber at once
		if problem, ok := errors.AsType[*Problem](err); ok {
			pause += problem.Pause()
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// follow reads one connection.
func (s *subscriber) follow(ctx context.Context) error {
	ctx, disconnect := context.WithCancelCause(ctx)
	defer disconnect(nil)
	watchdog := time.AfterFunc(maxSilence, func() { disconnect(errSilent) })
	defer watchdog.Stop()
	response, err := s.open(ctx)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	lines := bufio.NewScanner(watchedReader{response.Body, watchdog})
	lines.Buffer(nil, s.maxBytes())
	for first := true; ; first = false {
		message, err := nextEvent(lines, s.maxBytes())
		if errors.Is(err, bufio.ErrTooLong) {
			return permanent{s.tooLarge()}
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if message.Cursor != "" {
			s.From = message.Cursor
			s.backoff.Reset()
		}
		message.First = first
		if !s.yield(message, nil) {
			return nil
		}
	}
}

func (s *subscriber) open(ctx context.Context) (response *http.Response, err error) {
	params := StreamViewChangesParams{Tail: s.Tail}
	if s.Mode != "" {
		params.Mode = &s.Mode
	}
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

var errStreamEnded = errors.New("the server ended the stream")

// nextEvent never returns an event that was cut short. Unlike a browser, it returns one that is only an id, which moves the cursor.
func nextEvent(lines *bufio.Scanner, maxBytes int) (e Message, err error) {
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			return e, nil
		}
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "id":
			e.Cursor = string(value)
		case "data":
			e.Data = append(append(e.Data, value...), '\n')
			if len(e.Data) > maxBytes {
				return Message{}, bufio.ErrTooLong
			}
		}
	}
	return Message{}, cmp.Or(lines.Err(), errStreamEnded)
}

// watchedReader runs the watchdog only while it waits, so that a slow consumer is not taken for a dead server.
type watchedReader struct {
	body     io.Reader
	watchdog *time.Timer
}

func (r watchedReader) Read(into []byte) (int, error) {
	r.watchdog.Reset(maxSilence)
	defer r.watchdog.Stop()
	return r.body.Read(into)
}
