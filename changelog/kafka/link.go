package kafka

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/kafkatable"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = 30 * time.Second
	// metadataTTL is the longest pause between two readings of the cluster's topics.
	metadataTTL = 15 * time.Second
)

// link is a pool of connections to a cluster, which are made when first needed.
type link struct {
	client    *kafkago.Client
	known     *kafkatable.KnownBrokers
	formatter *kmsg.RequestFormatter
	versions  atomic.Pointer[kmsg.ApiVersionsResponse] // nil until needed
	// close cuts the connections in use too, so that an abandoned request has the least chance of landing late.
	close func()
	made  time.Time
	users int // guarded by its pool
}

func connect(c kafkatable.Cluster, known *kafkatable.KnownBrokers) (*link, error) {
	c.Known = known
	transport := &kafkago.Transport{DialTimeout: dialTimeout, ClientID: c.ClientID, SASL: c.SASL, MetadataTTL: metadataTTL}
	if c.TLS != nil {
		var err error
		if transport.TLS, err = c.TLS.Load(); err != nil {
			return nil, err
		}
	}
	life, end := context.WithCancel(context.Background())
	transport.Context = life
	transport.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &tiedConn{conn, context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
	return &link{
		made:      time.Now(),
		known:     known,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.ClientID)),
		client:    &kafkago.Client{Addr: kafkago.TCP(c.Seeds()...), Timeout: requestTimeout, Transport: transport},
		close: func() {
			end()
			transport.CloseIdleConnections()
		},
	}, nil
}

// tiedConn is a connection that is closed with its link.
type tiedConn struct {
	net.Conn
	untie func() bool
}

func (c *tiedConn) Close() error {
	c.untie()
	return c.Conn.Close()
}

const maxReplyBytes = 100 << 20

// ask sends any broker a request that kafka-go cannot make, in the highest version up to the given one that the
// broker knows. kafka-go answers Metadata from a cache, and in a version without topic ids. Its InitProducerID
// looks for a transaction coordinator first, which makes the cluster create its transaction log.
func (l *link) ask(ctx context.Context, request kmsg.Request, highest int16) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, l.client.Timeout)
	defer cancel()
	versions := l.versions.Load()
	if versions == nil {
		reply, err := l.exchange(ctx, kmsg.NewPtrApiVersionsRequest())
		if err != nil {
			return nil, err
		}
		versions = reply.(*kmsg.ApiVersionsResponse)
		l.versions.Store(versions)
	}
	for _, api := range versions.ApiKeys {
		if api.ApiKey == request.Key() {
			request.SetVersion(max(api.MinVersion, min(api.MaxVersion, highest)))
			return l.exchange(ctx, request)
		}
	}
	return nil, kafkago.UnsupportedVersion
}

func (l *link) exchange(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	x := &exchange{formatter: l.formatter, request: request, reply: request.ResponseKind()}
	if _, err := l.client.Transport.RoundTrip(ctx, l.client.Addr, x); err != nil {
		return nil, err
	}
	return x.reply, nil
}

// exchange is a protocol.RawExchanger: kafka-go lends it a connection, on which it sends one request.
type exchange struct {
	formatter *kmsg.RequestFormatter
	request   kmsg.Request
	reply     kmsg.Response
}

func (x *exchange) ApiKey() protocol.ApiKey                 { return protocol.ApiKey(x.request.Key()) }
func (x *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (x *exchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	if _, err := conn.Write(x.formatter.AppendRequest(nil, x.request, 0)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxReplyBytes {
		return nil, fmt.Errorf("the broker's reply has %d bytes, and may have at most %d", size, maxReplyBytes)
	}
	body := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(conn, body.Src); err != nil {
		return nil, err
	}
	body.Int32() // the correlation id, which a lone request does not need
	if x.reply.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return x, x.reply.ReadFrom(body.Src)
}
