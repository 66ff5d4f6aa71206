package client

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"
)

var (
	errEventTooLong = bufio.ErrTooLong
	errStreamEnded  = errors.New("the server ended the stream")
)

// event is a server-sent event. Unlike a browser's, it may be an id alone, which moves the cursor.
type event struct {
	id   string
	data []byte
}

type eventStream struct {
	lines    *bufio.Scanner
	maxBytes int
}

func newEventStream(body io.Reader, maxBytes int) eventStream {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxBytes)
	return eventStream{lines, maxBytes}
}

// next never returns an event that was cut short.
func (s eventStream) next() (e event, err error) {
	for s.lines.Scan() {
		if len(s.lines.Bytes()) == 0 {
			return e, nil
		}
		field, value, _ := bytes.Cut(s.lines.Bytes(), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "id":
			e.id = string(value)
		case "data":
			e.data = append(append(e.data, value...), '\n')
			if len(e.data) > s.maxBytes {
				return event{}, errEventTooLong
			}
		}
	}
	return event{}, cmp.Or(s.lines.Err(), errStreamEnded)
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
