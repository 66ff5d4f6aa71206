package testservices

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Relay passes TCP connections on to a server, and can stage an outage of it.
type Relay struct {
	Addr string

	target string
	// pass carries one connection's traffic until either side closes.
	pass    func(client, server net.Conn)
	mu      sync.Mutex
	cut     bool
	clients map[net.Conn]bool
}

// NewRelay relays to target until the test ends.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	return newRelay(t, target, copyBothWays)
}

// NewEditingRelay replaces a text by another of the same length in whatever its clients send in one write.
func NewEditingRelay(t testing.TB, target, text, replacement string) *Relay {
	t.Helper()
	return newRelay(t, target, func(client, server net.Conn) {
		copyBothWays(client, editedConn{server, []byte(text), []byte(replacement)})
	})
}

type editedConn struct {
	net.Conn
	text, replacement []byte
}

func (c editedConn) Write(data []byte) (int, error) {
	return c.Conn.Write(bytes.ReplaceAll(data, c.text, c.replacement))
}

func newRelay(t testing.TB, target string, pass func(client, server net.Conn)) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &Relay{Addr: listener.Addr().String(), target: target, pass: pass, clients: map[net.Conn]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		r.Cut()
	})
	return r
}

// Cut closes every connection, and each new one until Restore. The port stays bound so that nothing else takes it.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = true
	for conn := range r.clients {
		_ = conn.Close()
	}
}

// Restore ends a Cut.
func (r *Relay) Restore() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = false
}

func (r *Relay) serve(client net.Conn) {
	defer r.release(client)
	if !r.admit(client) {
		return
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	r.pass(client, server)
}

func copyBothWays(client, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (r *Relay) admit(conn net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients[conn] = true
	return !r.cut
}

func (r *Relay) release(conn net.Conn) {
	_ = conn.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clients, conn)
}

// readFrame returns a message with its header of four bytes, from which size reads the length of the rest.
func readFrame(conn net.Conn, size func(header []byte) uint32) ([]byte, error) {
	frame := make([]byte, frameHeader)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, size(frame))...)
	_, err := io.ReadFull(conn, frame[frameHeader:])
	return frame, err
}

const frameHeader = 4

// KafkaRelay is a Relay to a lone broker, whose address it replaces with its own in replies so that clients stay with it.
// It can hold a produce request back. It expects one request at a time on a connection, as the sink sends them.
type KafkaRelay struct {
	*Relay
	holding atomic.Pointer[chan *HeldRequest]
}

// HeldRequest is a produce request that has left its client and has not reached the broker.
type HeldRequest struct {
	frame  []byte
	target string
}

// NewKafkaRelay relays to a broker that has no TLS or SASL, until the test ends.
func NewKafkaRelay(t testing.TB, broker string) *KafkaRelay {
	t.Helper()
	r := &KafkaRelay{}
	r.Relay = newRelay(t, broker, r.passRequests)
	return r
}

// HoldNext keeps the next produce request from the broker. Its client gets no answer.
func (r *KafkaRelay) HoldNext() <-chan *HeldRequest {
	held := make(chan *HeldRequest, 1)
	r.holding.Store(&held)
	return held
}

func (r *KafkaRelay) passRequests(client, server net.Conn) {
	for {
		request, err := readFrame(client, binary.BigEndian.Uint32)
		if err != nil {
			return
		}
		key := kmsg.Key(binary.BigEndian.Uint16(request[4:]))
		if key == kmsg.Produce {
			if held := r.holding.Swap(nil); held != nil {
				*held <- &HeldRequest{request, r.target}
				continue
			}
		}
		reply, err := exchangeFrames(server, request)
		if err != nil {
			return
		}
		if key == kmsg.Metadata {
			reply = bytes.ReplaceAll(reply, hostAndPort(r.target), hostAndPort(r.Addr))
		}
		if _, err := client.Write(reply); err != nil {
			return
		}
	}
}

// hostAndPort spells an address as a metadata reply does.
func hostAndPort(addr string) []byte {
	parsed := netip.MustParseAddrPort(addr)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

// Deliver lets the request reach the broker, and returns the error that the broker answers it with.
func (h *HeldRequest) Deliver(t testing.TB) error {
	t.Helper()
	server, err := net.Dial("tcp", h.target)
	must(t, err)
	defer server.Close()
	frame, err := exchangeFrames(server, h.frame)
	must(t, err)
	reply := kmsg.ProduceResponse{Version: int16(binary.BigEndian.Uint16(h.frame[6:]))}
	must(t, reply.ReadFrom(frame[8:])) // after the size and the correlation id
	return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
}

func exchangeFrames(server net.Conn, request []byte) ([]byte, error) {
	if _, err := server.Write(request); err != nil {
		return nil, err
	}
	return readFrame(server, binary.BigEndian.Uint32)
}

// Trap passes MySQL connections on to a server, and can stop one at a given statement.
type Trap struct {
	*Relay
	db    *Database
	armed atomic.Pointer[Caught]
}

// Caught is a connection that a Trap has stopped. Its client hears nothing more, and both ends stay open.
type Caught struct {
	statement      []byte
	runs           bool
	client, server net.Conn
	held           []byte
	reached        chan struct{}
	ended          <-chan struct{} // with its test
}

// NewTrap relays to the database until the test ends.
func NewTrap(t testing.TB, db *Database) *Trap {
	t.Helper()
	trap := &Trap{db: db}
	trap.Relay = newRelay(t, db.Addr, trap.passPackets)
	return trap
}

// Options returns the 'url', 'username' and 'password' of the Writer through the trap, which can read only plain text.
func (p *Trap) Options() string {
	plain := p.db.Through(p.Relay)
	plain.Name += "?sslMode=DISABLED"
	return plain.OptionsFor(p.db.Writer)
}

// Catch calls provoke, and waits for a statement that starts with the given text. If runs is set, the server gets it.
func (p *Trap) Catch(t testing.TB, statement string, runs bool, provoke func()) *Caught {
	t.Helper()
	const queryCommand = "\x03"
	c := &Caught{statement: []byte(queryCommand + statement), runs: runs, reached: make(chan struct{}), ended: t.Context().Done()}
	p.armed.Store(c)
	provoke()
	select {
	case <-c.reached:
	case <-time.After(time.Minute):
		t.Fatalf("no client sent %s", statement)
	}
	t.Cleanup(c.Cut)
	return c
}

func (p *Trap) passPackets(client, server net.Conn) {
	var stopped atomic.Bool
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		buffer := make([]byte, 32<<10)
		for {
			n, err := server.Read(buffer)
			if stopped.Load() {
				return
			}
			if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
				_ = client.Close()
				return
			}
		}
	}()
	for {
		packet, err := readFrame(client, packetSize)
		if err != nil {
			return
		}
		c := p.armed.Load()
		if c == nil || !bytes.HasPrefix(packet[frameHeader:], c.statement) || !p.armed.CompareAndSwap(c, nil) {
			_, _ = server.Write(packet) // a failure shows in the other direction
			continue
		}
		stopped.Store(true)
		c.client, c.server = client, server
		c.held = packet
		if c.runs {
			c.Deliver()
			<-answered
		}
		close(c.reached)
		<-c.ended // or the relay would close both ends now
		return
	}
}

func packetSize(header []byte) uint32 { return binary.LittleEndian.Uint32(header) & 0xffffff }

// Deliver sends the server the statement that was held back, if the server still listens.
func (c *Caught) Deliver() { _, _ = c.server.Write(c.held) }

// CutClient closes the client's end alone, so that the server's session goes on.
func (c *Caught) CutClient() { _ = c.client.Close() }

// Cut closes both ends.
func (c *Caught) Cut() { _, _ = c.client.Close(), c.server.Close() }
