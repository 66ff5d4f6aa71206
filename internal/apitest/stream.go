package apitest

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// Stream is an open subscription. It reads only when asked to, so a test can leave it stalled.
type Stream struct {
	t      testing.TB
	body   io.ReadCloser
	reader *bufio.Reader
	// Cursor is the last id received.
	Cursor string
}

// Transaction is the messages up to and including one with an id.
type Transaction struct {
	Seq      uint64
	Reset    bool
	Messages int
	Changes  []string // each like +I {"id":1}
}

// Subscribe opens a stream, which lasts until the test ends.
func (c Client) Subscribe(path string, header ...string) *Stream {
	c.T.Helper()
	response := c.open(http.MethodGet, path, nil, header)
	s := &Stream{t: c.T, body: response.Body, reader: bufio.NewReader(response.Body)}
	c.T.Cleanup(s.Close)
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		body, _ := io.ReadAll(response.Body)
		c.T.Fatalf("GET %s: %s %s", path, response.Status, body)
	}
	return s
}

// Close hangs up.
func (s *Stream) Close() { _ = s.body.Close() }

// Lines returns the next message or comment as it was sent, or nil if the server has ended the stream in good order.
func (s *Stream) Lines() (lines []string) {
	s.t.Helper()
	defer time.AfterFunc(patience, s.Close).Stop()
	for {
		line, err := s.reader.ReadString('\n')
		switch {
		case err == io.EOF && line == "" && lines == nil:
			return nil
		case err != nil:
			s.t.Fatalf("reading the stream: %v", err)
		case line == "\n":
			return lines
		}
		line = strings.TrimSuffix(line, "\n")
		if id, ok := strings.CutPrefix(line, "id: "); ok {
			s.Cursor = id
		}
		lines = append(lines, line)
	}
}

// Next returns the next transaction.
func (s *Stream) Next() (whole Transaction) {
	s.t.Helper()
	for {
		lines := s.Lines()
		if lines == nil {
			s.t.Fatal("the stream ended")
		}
		data, ok := strings.CutPrefix(lines[len(lines)-1], "data: ")
		if !ok {
			continue
		}
		more := s.add(&whole, []byte(data))
		if hasID := len(lines) > 1; hasID == more {
			s.t.Fatalf("only a transaction's last message has an id, but got %.300s", lines)
		}
		if !more {
			return whole
		}
	}
}

func (s *Stream) add(whole *Transaction, data []byte) (more bool) {
	s.t.Helper()
	var message struct {
		Seq         uint64
		Reset, More bool
		Changes     []struct {
			Op  string
			Row json.RawMessage
		}
	}
	err := json.Unmarshal(data, &message)
	if err == nil && len(message.Changes) <= 100 { // validating the large ones would only slow the tests
		err = validateAs("Transaction", data)
	}
	if err != nil {
		s.t.Fatalf("%v: %.300s", err, data)
	}
	if whole.Messages > 0 && (message.Reset || message.Seq != whole.Seq) {
		s.t.Fatalf("transaction %d was left unfinished by %.300s", whole.Seq, data)
	}
	whole.Seq = message.Seq
	whole.Reset = whole.Reset || message.Reset
	whole.Messages++
	for _, change := range message.Changes {
		whole.Changes = append(whole.Changes, change.Op+" "+string(change.Row))
	}
	return message.More
}

// Expect checks that the next transaction is no reset and has these changes, in any order.
func (s *Stream) Expect(changes ...string) {
	s.t.Helper()
	s.expect(false, changes)
}

// ExpectSnapshot checks that the next transaction is a reset with these changes, in any order.
func (s *Stream) ExpectSnapshot(changes ...string) {
	s.t.Helper()
	s.expect(true, changes)
}

func (s *Stream) expect(reset bool, want []string) {
	s.t.Helper()
	got := s.Next()
	if got.Reset != reset || !slices.Equal(slices.Sorted(slices.Values(got.Changes)), slices.Sorted(slices.Values(want))) {
		s.t.Fatalf("got reset=%v %.2000s\nwant reset=%v %s", got.Reset, strings.Join(got.Changes, " "), reset, want)
	}
}

// ExpectEnd checks that the server ends the stream with no further message.
func (s *Stream) ExpectEnd() {
	s.t.Helper()
	if lines := s.Lines(); lines != nil {
		s.t.Fatalf("got %.300s, want the end of the stream", lines)
	}
}
