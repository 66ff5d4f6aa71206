package api

// On a replica, an append-only table or view that is kept in Kafka is read from there, so that every replica gives
// the whole fleet's rows, and the same cursors.

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

const (
	tapeMessageRows = 1000
	// A page ends early once it has this much text, or has passed over this many rows for a filter.
	tapePageBytes, tapePageScan = 16 << 20, 1_000_000
	// tail=N looks at four offsets for each row, since markers and aborted records take some, and at least at this many.
	leastTailOffsets = 10_000
)

func (s *server) tapePager(info enrich.Info, recording replica.Recording) pageReader {
	return func(ctx context.Context, after string, limit int, keep func([]row.Value) bool) (page enrich.Page, _ error) {
		defer s.tapes.Add(-1)
		if s.tapes.Add(1) > s.limits.tapes {
			return page, problem.New(problem.Overloaded, "the server has its limit of %d readers of Kafka; close some, or try again", s.limits.tapes)
		}
		tape, err := recording.Play(ctx, info.Schema, replica.Start{Cursor: after})
		if err != nil {
			return page, err
		}
		defer tape.Close()
		if after != "" && !tape.Resumed() {
			return page, problem.New(problem.BadRequest, "after is not the next of a page of %s, or its rows have expired; start again without it", info.Name)
		}
		for size, scanned := 0, 0; !tape.CaughtUp() && len(page.Rows) < limit && size < tapePageBytes && scanned < tapePageScan; {
			rows, err := tape.Next(ctx, min(limit-len(page.Rows), tapeMessageRows))
			if err != nil {
				return page, err
			}
			for _, values := range rows {
				scanned++
				if keep == nil || keep(values) {
					encoded, copied := row.AppendRow(nil, values), make([]row.Value, len(values))
					row.DecodeRow(copied, encoded)
					page.Rows, size = append(page.Rows, copied), size+len(encoded)
				}
			}
		}
		page.Seq = tape.Seq()
		if !tape.CaughtUp() {
			page.Next = tape.Cursor()
		}
		return page, nil
	}
}

// play serves a subscription. If Kafka fails, the stream ends, and the client learns why when it reconnects.
func (sub *subscriber) play(r *http.Request, info enrich.Info, recording replica.Recording) {
	s := sub.server
	err := cmp.Or(changesQuery.check(r), checkStream(&sub.params))
	if err == nil {
		sub.encoder, err = s.encoderFor(info, &sub.params)
	}
	if err != nil {
		s.fail(sub.w, r, err)
		return
	}
	defer s.tapes.Add(-1)
	if s.tapes.Add(1) > s.limits.tapes {
		sub.turnAway(r, s.limits.tapes)
		return
	}
	defer s.subscribers.Add(-1)
	s.subscribers.Add(1)
	from := replica.Start{Cursor: cmp.Or(sub.params.LastEventID, sub.params.From)}
	from.Now = from.Cursor == "now"
	if sub.params.Tail != nil {
		from.Recent = max(4*int64(*sub.params.Tail), leastTailOffsets)
	}
	tape, err := recording.Play(sub.ctx, info.Schema, from)
	switch {
	case err != nil && sub.params.LastEventID != "": // an EventSource gives up after an error status
		sub.writeHeader()
		_ = sub.send([]byte(": Kafka cannot be read\nretry: 2000\n\n"))
		return
	case err != nil:
		s.fail(sub.w, r, err)
		return
	}
	defer tape.Close()
	sub.encoder.cursor = func(uint64) string { return tape.Cursor() }
	sub.writeHeader()
	if tape.Resumed() {
		err = sub.send(sub.encoder.appendCursor(nil, 0))
	} else {
		err = sub.playSnapshot(tape)
	}
	if err == nil {
		sub.playOn(tape)
	}
	_ = http.NewResponseController(sub.w).SetWriteDeadline(time.Now().Add(s.limits.writeTimeout))
}

// nextInserts returns the tape's next rows that the subscriber wants.
func (sub *subscriber) nextInserts(tape replica.Tape) ([]changelog.Change, error) {
	select {
	case <-sub.server.streamsEnding:
		return nil, errEnded
	default:
	}
	rows, err := tape.Next(sub.ctx, tapeMessageRows)
	changes := make([]changelog.Change, len(rows))
	for i, values := range rows {
		changes[i].Row = values
	}
	return sub.encoder.narrow(changes), err
}

func (sub *subscriber) playSnapshot(tape replica.Tape) error {
	sub.server.metrics.snapshots.Inc()
	var (
		message []byte
		latest  *tail
	)
	if sub.params.Tail != nil {
		latest = &tail{maxRows: *sub.params.Tail, maxBytes: sub.server.limits.tailBytes}
	}
	emit := func(part changelog.Part) error {
		message = sub.encoder.append(message[:0], part, message == nil)
		return sub.send(message)
	}
	for err := sub.send(nil); ; {
		var changes []changelog.Change
		if err == nil && !tape.CaughtUp() {
			changes, err = sub.nextInserts(tape)
		}
		if err != nil {
			return err
		}
		if latest != nil {
			latest.add(changes)
		}
		switch last := tape.CaughtUp(); {
		case last && latest != nil:
			return latest.replay(tape.Seq(), len(sub.encoder.columns), emit)
		case last:
			return emit(changelog.Part{Seq: tape.Seq(), Changes: changes})
		case latest == nil && len(changes) > 0:
			err = emit(changelog.Part{Seq: tape.Seq(), Changes: changes, More: true})
		}
	}
}

func (sub *subscriber) playOn(tape replica.Tape) {
	var message []byte
	for sent := time.Now(); ; {
		changes, err := sub.nextInserts(tape)
		switch {
		case err != nil:
			return
		case len(changes) > 0:
			message = sub.encoder.append(message[:0], changelog.Part{Seq: tape.Seq(), Changes: changes}, false)
		case time.Since(sent) >= sub.server.limits.heartbeat:
			message = sub.encoder.appendCursor(append(message[:0], ": heartbeat\n\n"...), 0)
		default:
			continue
		}
		sent = time.Now()
		if sub.send(message) != nil {
			return
		}
	}
}
