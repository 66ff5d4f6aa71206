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

type eventStream struct {
	lines    *bufio.Scanner
	maxBytes int
}

func newEventStream(body io.Reader, maxBytes int) eventStream {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxBytes)
	return eventStream{lines, maxBytes}
}

// next never returns an event that was cut short. Unlike a browser, it returns one that is only an id, which moves the cursor.
func (s eventStream) next() (e Message, err error) {
	for s.lines.Scan() {
		if len(s.lines.Bytes()) == 0 {
			return e, nil
		}
		field, value, _ := bytes.Cut(s.lines.Bytes(), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "id":
			e.Cursor = string(value)
		case "data":
			e.Data = append(append(e.Data, value...), '\n')
			if len(e.Data) > s.maxBytes {
				return Message{}, errEventTooLong
			}
		}
	}
	return Message{}, cmp.Or(s.lines.Err(), errStreamEnded)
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
