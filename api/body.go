package api

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

// A body's buffer starts no larger than this, whatever Content-Length claims, and grows as the bytes arrive.
const maxFirstRead = 1 << 20

var inflaters = sync.Pool{New: func() any { return new(gzip.Reader) }}

// readBody reads and inflates a request's body. Pass the result to s.uploads.free.
func (s *server) readBody(w http.ResponseWriter, r *http.Request, limit int) (*upload, error) {
	if r.ContentLength > int64(limit) {
		return nil, bodyTooLarge(limit)
	}
	switch encoding := r.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity":
		return s.readAll(w, r.Body, int(r.ContentLength), limit, r.ContentLength >= 0 && r.ContentLength <= tinyBody)
	case "gzip", "x-gzip":
		inflater := inflaters.Get().(*gzip.Reader)
		defer inflaters.Put(inflater)
		if err := inflater.Reset(http.MaxBytesReader(w, r.Body, int64(limit))); err != nil {
			return nil, problem.New(problem.BadRequest, "the body is not gzip, though Content-Encoding says so: %v", err)
		}
		return s.readAll(w, inflater, int(r.ContentLength), limit, false)
	default:
		return nil, problem.New(codeWrongMedia,
			"Content-Encoding %s is not supported; send gzip or an uncompressed body", codec.Quote(encoding))
	}
}

func (s *server) readAll(w http.ResponseWriter, from io.Reader, expected, limit int, isTiny bool) (*upload, error) {
	body := &upload{buffer: newBuffer(), w: w}
	if !isTiny {
		s.uploads.begin(body)
	}
	err := s.fillBody(body, from, expected, limit)
	if !isTiny {
		s.uploads.end(body)
	}
	if body.evicted.Load() {
		w.Header().Set("Connection", "close") // it can no longer be read
		err = s.account.Refusal()
	}
	if err != nil {
		s.uploads.free(body)
		return nil, err
	}
	return body, nil
}

func (s *server) fillBody(body *upload, from io.Reader, expected, limit int) error {
	for size := 0; !body.evicted.Load(); {
		if len(body.bytes) == size {
			size = nextBodySize(size, expected, limit)
			if err := s.uploads.grow(body, size); err != nil {
				return err
			}
		}
		n, err := from.Read(body.bytes[len(body.bytes):size])
		body.bytes = body.bytes[:len(body.bytes)+n]
		switch {
		case len(body.bytes) > limit:
			return bodyTooLarge(limit)
		case err == nil:
			body.lastRead.Store(time.Now().UnixMilli())
		case errors.Is(err, io.EOF):
			return nil
		case errors.As(err, new(*http.MaxBytesError)):
			return bodyTooLarge(limit)
		default:
			return problem.New(problem.BadRequest, "the body is cut short or damaged (%v); nothing was applied, so send it again", err)
		}
	}
	return nil
}

// nextBodySize returns the size to give a full buffer. A spare byte lets the last read find the end.
func nextBodySize(size, expected, limit int) int {
	switch {
	case size == 0:
		return min(max(expected, 511), maxFirstRead) + 1
	case size <= expected:
		return min(8*size, expected+1) // few steps leave little garbage
	}
	return min(2*size, limit+1)
}

func (b *buffer) grow(size int) {
	if cap(b.bytes) >= size {
		return
	}
	if size < maxPooledBuffer {
		size += size / 8 // the next body may be a little longer
	}
	grown := make([]byte, 0, size)
	// One long copy could not be preempted, and a collection that began meanwhile would stop every request until it ended.
	for piece := range slices.Chunk(b.bytes, maxFirstRead) {
		grown = append(grown, piece...)
	}
	b.bytes = grown
}

func bodyTooLarge(limit int) error {
	return problem.New(problem.TooLarge,
		"the body, as sent or once inflated, is over the limit of %d bytes; split it into smaller requests", limit)
}
