package testservices

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// Trap passes MySQL connections on to a server, and can stop one at a given statement.
type Trap struct {
	// Relay is what clients connect to.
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
	reached         chan struct{}
}

// NewTrap relays to the database until the test ends.
func NewTrap(t testing.TB, db *Database) *Trap {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	trap := &Trap{Relay: NewRelay(t, listener.Addr().String()), db: db}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go trap.serve(client)
		}
	}()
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
	c := &Caught{statement: []byte(queryCommand + statement), runs: runs, reached: make(chan struct{})}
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

func (p *Trap) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.db.Addr)
	if err != nil {
		_ = client.Close()
		return
	}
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
		packet, err := readPacket(client)
		if err != nil {
			_, _ = client.Close(), server.Close()
			return
		}
		c := p.armed.Load()
		if c == nil || !bytes.HasPrefix(packet[packetHeader:], c.statement) || !p.armed.CompareAndSwap(c, nil) {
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
		return
	}
}

const packetHeader = 4

func readPacket(r io.Reader) ([]byte, error) {
	packet := make([]byte, packetHeader)
	if _, err := io.ReadFull(r, packet); err != nil {
		return nil, err
	}
	packet = append(packet, make([]byte, int(packet[0])|int(packet[1])<<8|int(packet[2])<<16)...)
	_, err := io.ReadFull(r, packet[packetHeader:])
	return packet, err
}

// Deliver sends the server the statement that was held back, if the server still listens.
func (c *Caught) Deliver() { _, _ = c.server.Write(c.held) }

// CutClient closes the client's end alone, so that the server's session goes on.
func (c *Caught) CutClient() { _ = c.client.Close() }

// Cut closes both ends.
func (c *Caught) Cut() { _, _ = c.client.Close(), c.server.Close() }

// LimitWriter leaves the Writer only the given privileges on the database.
func (d *Database) LimitWriter(t testing.TB, privileges string) {
	t.Helper()
	d.Exec(t, "REVOKE ALL ON "+d.Name+".* FROM "+d.Writer.Username+"; GRANT "+privileges+" ON "+d.Name+".* TO "+d.Writer.Username)
}
