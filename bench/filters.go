package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	mostSubscribers = 10_000
	filteredPosts   = 2000
	// matchesPerPost is how many of a post's 1,000 events concern a subscriber, each a different one.
	matchesPerPost = 10
)

// request opens a connection, sends a request or the start of one, and reads nothing.
func (s *server) request(format string, args ...any) (net.Conn, error) {
	conn, err := net.Dial("tcp", s.address)
	if err == nil {
		_, err = fmt.Fprintf(conn, format, args...)
	}
	return conn, err
}

// followUsers subscribes to the notes of each user from first up to end. The streams last until ctx ends.
func (s *server) followUsers(ctx context.Context, first, end int) (streams []*bufio.Reader, _ error) {
	for user := first; user < end; user++ {
		conn, err := s.request("GET /v1/tables/notes/changes?from=now&filter=user_id=%d HTTP/1.1\r\nHost: localhost\r\n\r\n", user)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		response, err := http.ReadResponse(bufio.NewReaderSize(conn, 512), nil)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusOK {
			refusal, _ := io.ReadAll(response.Body) // the status is the error
			return nil, fmt.Errorf("subscriber %d got %s %s", user, response.Status, refusal)
		}
		streams = append(streams, bufio.NewReaderSize(response.Body, 512))
	}
	return streams, nil
}

const createNotes = "CREATE TABLE notes (user_id BIGINT, note BIGINT);"

// filters measures the CPU of a post under more and more subscribers, each with a filter of its own.
func (b *bench) filters(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := b.start(ctx)
	if err != nil {
		return err
	}
	defer s.stop()
	if err := s.sql(createNotes); err != nil {
		return err
	}
	var streams []*bufio.Reader
	for count := mostSubscribers / 100; count <= mostSubscribers; count *= 10 {
		more, err := s.followUsers(ctx, len(streams), count)
		if err != nil {
			return err
		}
		streams = append(streams, more...)
		cpu := -s.cpuTime()
		if err := postNotes(s, streams); err != nil {
			return err
		}
		cpu += s.cpuTime()
		peak, err := s.memory("VmHWM")
		if err != nil {
			return err
		}
		fmt.Printf("filters     %5d subscribers: %.2f ms of CPU a post, peak RSS %.0f MiB\n", count, cpu.Seconds()*1000/filteredPosts, peak)
	}
	return nil
}

// postNotes makes one post after another, and checks that each subscriber that it concerns gets its row next.
func postNotes(s *server, streams []*bufio.Reader) error {
	p, err := dial(s.address)
	if err != nil {
		return err
	}
	defer p.Close()
	defer time.AfterFunc(5*time.Minute, s.stop).Stop() // a missing row would be waited for in vain
	var strangers []byte
	for i := range eventsPerPost - matchesPerPost {
		strangers = fmt.Appendf(strangers, `{"user_id":%d,"note":0}`+"\n", mostSubscribers+i)
	}
	note := func(number int) []byte {
		return fmt.Appendf(nil, `{"user_id":%d,"note":%d}`, number%len(streams), number)
	}
	for first := 0; first < filteredPosts*matchesPerPost; first += matchesPerPost {
		body := bytes.Clone(strangers)
		for i := range matchesPerPost {
			body = append(append(body, note(first+i)...), '\n')
		}
		if _, err := p.post("/v1/tables/notes/events", body); err != nil {
			return err
		}
		for i := range matchesPerPost {
			if err := expectOnly(streams[(first+i)%len(streams)], note(first+i)); err != nil {
				return err
			}
		}
	}
	return nil
}

// expectOnly checks that a stream's next message has just one change, which adds the row.
func expectOnly(stream *bufio.Reader, row []byte) error {
	for {
		line, err := stream.ReadSlice('\n')
		switch {
		case err != nil:
			return err
		case bytes.HasSuffix(line, fmt.Appendf(nil, `"changes":[{"op":"+I","row":%s}]}`+"\n", row)):
			return nil
		case bytes.HasPrefix(line, []byte("data:")):
			return fmt.Errorf("a subscriber got %s in place of %s", line, row)
		}
	}
}
