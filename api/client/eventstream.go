package client

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"
)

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
