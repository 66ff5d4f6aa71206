package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sort"
	"time"

	"github.com/joinery/joinery/api/client"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// maxBatchBytes is what nginx allows by default. A longer record goes alone.
	maxBatchBytes, maxPostReplyBytes = 1 << 20, 64 << 20
	batchTimeout                     = 2 * time.Minute
	firstPause, longestPause         = 250 * time.Millisecond, 5 * time.Second
	// interruptGrace is how long to wait for a reply after Ctrl-C, since only that shows whether the batch was taken.
	interruptGrace = 5 * time.Second
)

// batch is a run of the file's records, which go in one request.
type batch struct {
	records             int
	firstLine, lastLine int // in the file
	// broken lists the records that are left out of the body because their syntax is bad.
	broken []badRecord

	body   []byte
	lines  int // of the body
	starts []pieceStart
}

// pieceStart is the line on which a piece starts.
type pieceStart struct{ inBody, inFile int }

func (b *batch) write(piece *decode.Piece) {
	b.starts = append(b.starts, pieceStart{b.lines + 1, piece.Line})
	b.body = append(append(b.body, piece.Text...), '\n')
	b.lines += piece.LastLine - piece.Line + 1
}

// fileLine returns the file's line for one of the body.
func (b *batch) fileLine(line int) int {
	after := sort.Search(len(b.starts), func(i int) bool { return b.starts[i].inBody > line })
	if after == 0 {
		return line
	}
	return b.starts[after-1].inFile + line - b.starts[after-1].inBody
}

// add puts a piece in the batch, and sends each batch that is full.
func (u *upload) add(ctx context.Context, piece decode.Piece) error {
	b := &u.batch
	if len(b.body)+len(piece.Text) >= maxBatchBytes {
		if err := u.flush(ctx); err != nil {
			return err
		}
	}
	if b.records == 0 {
		u.startBatch(piece)
	}
	b.records, b.lastLine = b.records+1, piece.LastLine
	if piece.Fault == nil {
		b.write(&piece)
	} else {
		b.broken = append(b.broken, badRecord{piece.Fault.Line, piece.Fault.Detail})
	}
	switch {
	case len(b.broken) > 0 && u.OnError != "skip":
		_, earlier := u.dryRun(ctx, u.contentType, b.body) // the first bad record is the one to name
		return cmp.Or[error](earlier, b.broken[0])
	case b.records == u.Batch:
		return u.flush(ctx)
	}
	return nil
}

func (u *upload) startBatch(first decode.Piece) {
	u.batch.firstLine = first.Line
	for setting, value := range first.Layout.Settings {
		u.query.Set(setting.Parameter, value)
	}
	if first.Layout.Header != nil {
		u.batch.write(first.Layout.Header)
	}
}

// flush sends the batch. Its key names its first record, so a later run that starts there repeats it.
func (u *upload) flush(ctx context.Context) error {
	if u.batch.records == 0 {
		return nil
	}
	key := fmt.Sprintf("%s-%d", u.Key, u.totals.records)
	reply, err := u.request(ctx, client.PostEventsParams{IdempotencyKey: &key}, u.contentType, u.batch.body)
	if err != nil {
		return err
	}
	u.record(reply)
	u.batch = batch{starts: u.batch.starts[:0]} // with a new body, since the transport may still be reading the old one
	return nil
}

func (u *upload) dryRun(ctx context.Context, contentType string, body []byte) (client.PostReply, error) {
	return u.request(ctx, client.PostEventsParams{DryRun: new(true)}, contentType, body)
}

// request posts a body until the server takes or refuses it, or RetryFor has passed.
func (u *upload) request(ctx context.Context, params client.PostEventsParams, contentType string, body []byte) (client.PostReply, error) {
	backoff := retry.Backoff{First: firstPause, Max: longestPause}
	var deadline time.Time
	for ctx.Err() == nil {
		reply, err := u.attempt(ctx, &params, contentType, body)
		refusal, answered := errors.AsType[refused](err)
		u.reached = u.reached || answered || err == nil
		switch {
		case err == nil:
			u.inDoubt = false
			return reply, nil
		case answered && refusal.Code == string(problem.BadEvent):
			u.inDoubt = false
			return reply, u.locate(orZero(refusal.Line), refusal.Detail)
		}
		u.inDoubt = u.inDoubt || params.DryRun == nil && mayBeApplied(err)
		if !isRetriable(err, u.reached) || ctx.Err() != nil {
			return reply, err
		}
		pause := backoff.Next()
		pause -= rand.N(pause / 4)
		if answered {
			pause = max(pause, refusal.Pause())
		}
		isFirst := deadline.IsZero()
		if isFirst {
			deadline = time.Now().Add(u.RetryFor)
		}
		if time.Until(deadline) < pause {
			return reply, fmt.Errorf("%w; gave up within --retry-for %s", err, u.RetryFor)
		} else if isFirst {
			u.note("%v; retrying for up to %s", err, u.RetryFor)
		}
		_ = retry.Sleep(ctx, pause) // the loop's condition sees an interruption
	}
	return client.PostReply{}, ctx.Err()
}

func (u *upload) attempt(ctx context.Context, params *client.PostEventsParams, contentType string, body []byte) (reply client.PostReply, err error) {
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), batchTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, cancel) })()
	addSettings := func(_ context.Context, request *http.Request) error {
		query := request.URL.Query()
		maps.Copy(query, u.query)
		request.URL.RawQuery = query.Encode()
		return nil
	}
	response, err := u.server.PostEventsWithBody(detached, u.table, params, contentType, bytes.NewReader(body), addSettings)
	reply.Accepted = -1 // every reply of Joinery's sets it
	if err = u.server.readJSON(response, err, &reply, maxPostReplyBytes); err == nil && reply.Accepted < 0 {
		err = errNotJoinery
	}
	return reply, err
}

// mayBeApplied is false only where a failure shows that nothing was. Even a failed dial may follow
// the transport's own repeat of a request whose connection was cut.
func mayBeApplied(err error) bool {
	refusal, ok := errors.AsType[refused](err)
	return !ok || refusal.Status == http.StatusInternalServerError || refusal.Status > http.StatusInternalServerError && refusal.Code == ""
}
