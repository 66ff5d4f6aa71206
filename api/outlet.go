package api

import (
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

// An outlet carries the body of a long reply to its client.
type outlet interface {
	// write sends the pieces at once, giving up on a client that stops reading.
	write(pieces ...[]byte) error
	// disconnect makes a write that is in progress fail. Any goroutine may call it.
	disconnect()
	// end finishes the body.
	end()
}

// responseOutlet writes through net/http.
type responseOutlet struct {
	w       http.ResponseWriter
	timeout time.Duration
}

func (o responseOutlet) write(pieces ...[]byte) error {
	control := http.NewResponseController(o.w)
	o.setDeadline(time.Now().Add(o.timeout))
	for _, data := range pieces {
		for len(data) > writePieceBytes {
			if _, err := o.w.Write(data[:writePieceBytes]); err != nil {
				return err
			}
			data = data[writePieceBytes:]
			o.setDeadline(time.Now().Add(o.timeout))
		}
		if _, err := o.w.Write(data); err != nil {
			return err
		}
	}
	if err := control.Flush(); err != nil {
		return err
	}
	o.setDeadline(time.Time{})
	return nil
}

func (o responseOutlet) disconnect() { o.setDeadline(time.Unix(1, 0)) }

// end sets a deadline, since net/http has yet to write the end of the body.
func (o responseOutlet) end() { o.setDeadline(time.Now().Add(o.timeout)) }

// setDeadline ignores a failure: a writer that has no deadlines, as behind some middleware, can still be written to.
func (o responseOutlet) setDeadline(at time.Time) {
	_ = http.NewResponseController(o.w).SetWriteDeadline(at)
}

// connOutlet writes a chunked body straight to its connection. An idle stream then costs a third of the memory, since
// net/http lets go of its buffers, the request and the handler's deep stack.
type connOutlet struct {
	conn    net.Conn
	timeout time.Duration
	failed  bool
}

// canHijack reports whether a request's reply is chunks on a plain connection of its own.
func canHijack(r *http.Request) bool { return r.Proto == "HTTP/1.1" && r.TLS == nil }

// hijack takes over the connection of a reply whose headers have been written. It calls left if the client hangs up.
func hijack(w http.ResponseWriter, timeout time.Duration, left func()) (*connOutlet, error) {
	control := http.NewResponseController(w)
	if err := control.Flush(); err != nil {
		return nil, err
	}
	conn, _, err := control.Hijack()
	if err != nil {
		return nil, err
	}
	go func() {
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			left()
		}
	}()
	return &connOutlet{conn: conn, timeout: timeout}, nil
}

var (
	chunkEnd  = []byte("\r\n")
	lastChunk = []byte("0\r\n\r\n")
)

func (o *connOutlet) write(pieces ...[]byte) error {
	size := 0
	for _, data := range pieces {
		size += len(data)
	}
	if size == 0 { // an empty chunk would end the body
		return nil
	}
	chunk := make(net.Buffers, 0, len(pieces)+2)
	chunk = append(chunk, append(strconv.AppendInt(make([]byte, 0, 16), int64(size), 16), chunkEnd...))
	return o.writeRaw(append(append(chunk, pieces...), chunkEnd))
}

func (o *connOutlet) writeRaw(data net.Buffers) error {
	for {
		if err := o.conn.SetWriteDeadline(time.Now().Add(o.timeout)); err != nil {
			return err
		}
		written, err := data.WriteTo(o.conn)
		if written < writePieceBytes || !errors.Is(err, os.ErrDeadlineExceeded) {
			o.failed = o.failed || err != nil
			return err
		}
	}
}

func (o *connOutlet) disconnect() { _ = o.conn.Close() }

func (o *connOutlet) end() {
	if !o.failed {
		_ = o.writeRaw(net.Buffers{lastChunk})
	}
	o.disconnect()
}

// writeOrMakeWay writes to a client that holds memory meanwhile. If the write stalls, the client is disconnected as
// soon as blocksOthers says that the memory is needed.
func (s *server) writeOrMakeWay(out outlet, blocksOthers func() bool, pieces ...[]byte) error {
	written, watched := make(chan struct{}), make(chan struct{})
	watch := time.AfterFunc(s.limits.stall, func() {
		defer close(watched)
		for !blocksOthers() {
			select {
			case <-written:
				return
			case <-time.After(s.limits.stall / 10):
			}
		}
		s.metrics.stalled.Inc()
		out.disconnect()
	})
	defer func() {
		if !watch.Stop() {
			close(written)
			<-watched
		}
	}()
	return out.write(pieces...)
}
