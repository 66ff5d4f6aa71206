package mysqlconn

import (
	"bufio"
	"context"
	"net"
	"sync/atomic"
	"time"
)

// socketBuffer spares system calls: the driver reads 4 KiB at a time.
const socketBuffer = 128 << 10

// socket is the connection under the driver.
type socket struct {
	*net.TCPConn
	reader *bufio.Reader
	// extraTimeout is added to the driver's read deadlines.
	extraTimeout atomic.Int64
	// forget takes it off its Connector's list.
	forget atomic.Pointer[func()]
}

// socketKey marks, in a context, the socket that a dial is to fill in.
type socketKey struct{}

func dialSocket(ctx context.Context, network, address string) (net.Conn, error) {
	// Keep-alives notice a host that has vanished while a slow query runs.
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: 3 * time.Second, Interval: 2 * time.Second, Count: 3,
	}}
	conn, err := dialer.DialContext(ctx, network, address)
	s, wanted := ctx.Value(socketKey{}).(*socket)
	if err != nil || !wanted {
		return conn, err
	}
	s.TCPConn, s.reader = conn.(*net.TCPConn), bufio.NewReaderSize(conn, socketBuffer)
	return s, nil
}

func (s *socket) Read(b []byte) (int, error) { return s.reader.Read(b) }

func (s *socket) SetReadDeadline(deadline time.Time) error {
	if !deadline.IsZero() {
		deadline = deadline.Add(time.Duration(s.extraTimeout.Load()))
	}
	return s.TCPConn.SetReadDeadline(deadline)
}

func (s *socket) Close() error {
	if forget := s.forget.Load(); forget != nil {
		(*forget)()
	}
	return s.TCPConn.Close()
}

// AllowSilence lets the connection be silent for longer than socketTimeout, until the function that it returns is called.
func (c *Conn) AllowSilence(extra time.Duration) (restore func()) {
	restore = func() {}
	_ = c.conn.Raw(func(raw any) error { // a closed connection fails its next statement
		if found, open := c.pool.sessions.sockets.Load(raw); open {
			extraTimeout := &found.(*socket).extraTimeout
			extraTimeout.Store(int64(extra))
			restore = func() { extraTimeout.Store(0) }
		}
		return nil
	})
	return restore
}
