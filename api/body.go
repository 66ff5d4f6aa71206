package api

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

// A body's buffer starts no larger than this, whatever Content-Length claims, and grows as the bytes arrive.
const maxFirstRead = 1 << 20

var inflaters = sync.Pool{New: func() any { return new(gzip.Reader) }}

// readBody reads and inflates a request's body. Pass the result to freeBody.
func (s *server) readBody(w http.ResponseWriter, r *http.Request, limit int) (*buffer, error) {
	if r.ContentLength > int64(limit) {
		return nil, bodyTooLarge(limit)
	}
	switch encoding := r.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity":
		return s.readAll(r.Body, int(r.ContentLength), limit)
	case "gzip", "x-gzip":
		inflater := inflaters.Get().(*gzip.Reader)
		defer inflaters.Put(inflater)
		if err := inflater.Reset(http.MaxBytesReader(w, r.Body, int64(limit))); err != nil {
			return nil, problem.New(problem.BadRequest, "the body is not gzip, though Content-Encoding says so: %v", err)
		}
		return s.readAll(inflater, int(r.ContentLength), limit)
	default:
		return nil, problem.New(codeWrongMedia,
			"Content-Encoding %s is not supported; send gzip or an uncompressed body", codec.Quote(encoding))
	}
}

func (s *server) readAll(from io.Reader, expected, limit int) (*buffer, error) {
	body := newBuffer()
	body.grow(min(max(expected, 511), maxFirstRead) + 1) // the spare byte lets the last read find the end
	for {
		if len(body.bytes) == cap(body.bytes) {
			size := 2 * len(body.bytes)
			if expected >= len(body.bytes) {
				size = min(size, expected+1)
			}
			body.grow(min(size, limit+1))
		}
		n, err := from.Read(body.bytes[len(body.bytes):cap(body.bytes)])
		body.bytes = body.bytes[:len(body.bytes)+n]
		held := s.bodyBytes.Add(int64(n))
		switch {
		case len(body.bytes) > limit:
			err = bodyTooLarge(limit)
		case held > s.limits.bodiesBytes:
			err = problem.New(problem.Overloaded,
				"the requests in progress hold over %d bytes; send fewer at once, or try again", s.limits.bodiesBytes)
		case err == nil:
			continue
		case errors.Is(err, io.EOF):
			return body, nil
		case errors.As(err, new(*http.MaxBytesError)):
			err = bodyTooLarge(limit)
		default:
			err = problem.New(problem.BadRequest, "the body is cut short or damaged (%v); nothing was applied, so send it again", err)
		}
		s.freeBody(body)
		return nil, err
	}
}

func (b *buffer) grow(size int) {
	if cap(b.bytes) < size {
		b.bytes = append(make([]byte, 0, size+size/8), b.bytes...) // the next body may be a little longer
	}
}

func (s *server) freeBody(body *buffer) {
	s.bodyBytes.Add(-int64(len(body.bytes)))
	body.free()
}

func bodyTooLarge(limit int) error {
	return problem.New(problem.TooLarge,
		"the body, as sent or once inflated, is over the limit of %d bytes; split it into smaller requests", limit)
}
