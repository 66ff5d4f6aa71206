package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// A poster is one connection. It speaks raw HTTP, to take as little CPU from the server as it can.
type poster struct {
	net.Conn
	replies *bufio.Reader
	key     string // the Idempotency-Key of the next post, if any
	head    []byte
	reply   []byte
}

func dial(address string) (*poster, error) {
	conn, err := net.Dial("tcp", address)
	return &poster{Conn: conn, replies: bufio.NewReader(conn)}, err
}

// onConnections runs work on each of so many new connections at once, and waits for all of them.
func onConnections(address string, count int, work func(p *poster, number int) error) error {
	var connections errgroup.Group
	for number := range count {
		connections.Go(func() error {
			p, err := dial(address)
			if err != nil {
				return err
			}
			defer p.Close()
			return work(p, number)
		})
	}
	return connections.Wait()
}

// post returns the body of the reply, which is valid until the next post.
func (p *poster) post(path string, body []byte) ([]byte, error) {
	if _, err := (&net.Buffers{p.headOf(path, len(body)), body}).WriteTo(p.Conn); err != nil {
		return nil, err
	}
	return p.readReply()
}

func (p *poster) headOf(path string, bodySize int) []byte {
	p.head = append(append(p.head[:0], "POST "...), path...)
	p.head = append(p.head, " HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/x-ndjson\r\n"...)
	if p.key != "" {
		p.head = fmt.Appendf(p.head, "Idempotency-Key: %s\r\n", p.key)
	}
	p.head = append(p.head, "Content-Length: "...)
	p.head = append(strconv.AppendInt(p.head, int64(bodySize), 10), "\r\n\r\n"...)
	return p.head
}

func (p *poster) readReply() ([]byte, error) {
	line, err := p.replies.ReadSlice('\n')
	succeeded, length := bytes.HasPrefix(line, []byte("HTTP/1.1 2")), 0
	for err == nil && len(line) > len("\r\n") {
		if digits, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length = int(leadingNumber(digits))
		}
		line, err = p.replies.ReadSlice('\n')
	}
	if err != nil {
		return nil, err
	}
	p.reply = append(p.reply[:0], make([]byte, length)...)
	if _, err = io.ReadFull(p.replies, p.reply); err == nil && !succeeded {
		err = fmt.Errorf("the server refused a post: %s", p.reply)
	}
	return p.reply, err
}

func leadingNumber(text []byte) (n uint64) {
	for _, c := range text {
		if c < '0' || c > '9' {
			break
		}
		n = n*10 + uint64(c-'0')
	}
	return n
}

// seqOf returns the first "seq" in a reply or a message.
func seqOf(message []byte) uint64 {
	_, rest, _ := bytes.Cut(message, []byte(`"seq":`))
	return leadingNumber(rest)
}

// splitLines cuts text into bodies of so many lines.
func splitLines(text []byte, lines int) (bodies [][]byte) {
	for len(text) > 0 {
		end := 0
		for n := 0; n < lines && end < len(text); n++ {
			end += bytes.IndexByte(text[end:], '\n') + 1
		}
		bodies, text = append(bodies, text[:end]), text[end:]
	}
	return bodies
}
