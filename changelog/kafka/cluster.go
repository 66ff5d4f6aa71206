package kafka

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"

	"github.com/joinery/joinery/connector"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = 30 * time.Second
	// metadataTTL is the longest pause between two readings of the cluster's topics.
	metadataTTL = 15 * time.Second
)

// cluster says how to reach the brokers.
type cluster struct {
	servers  []string
	clientID string
	tls      *tlsOptions // nil for none
	sasl     sasl.Mechanism
	// security holds the protocol and the account.
	security []string
}

func readCluster(options *connector.Options) cluster {
	c := cluster{servers: readServers(options), clientID: options.String("properties.client.id", "joinery")}
	protocol := options.Choice("properties.security.protocol", "PLAINTEXT", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	// Ignoring these would leave in the clear what the user believes to be secured.
	forbid := func(prefix, needs string) {
		for _, key := range options.Keys(prefix) {
			options.Lookup(key)
			options.Fail(key, "needs 'properties.security.protocol' to be %s", needs)
		}
	}
	if strings.HasSuffix(protocol, "SSL") {
		c.tls = readTLS(options)
	} else {
		forbid(sslPrefix, "SSL or SASL_SSL")
	}
	if strings.HasPrefix(protocol, "SASL") {
		c.sasl = readSASL(options)
	} else {
		forbid("properties.sasl.", "SASL_SSL or SASL_PLAINTEXT")
	}
	c.security = []string{protocol}
	if c.sasl != nil {
		c.security = append(c.security, c.sasl.Name(), options.String("properties.sasl.jaas.config", ""))
	}
	return c
}

// identity is equal for clusters whose connections can stand in for each other.
type identity [sha256.Size]byte

// identify goes by the content of certificates, since one path may lead two statements to different files.
func (c *cluster) identify() (identity, error) {
	text := fmt.Appendf(nil, "%q %q %q", c.servers, c.clientID, c.security)
	if c.tls != nil {
		text = fmt.Append(text, c.tls.anyHost, c.tls.minVersion)
		for i, source := range []pemSource{c.tls.roots, c.tls.chain, c.tls.key} {
			if source == nil {
				continue
			}
			content, err := source()
			if err != nil {
				return identity{}, err
			}
			text = fmt.Appendf(text, " %d %q", i, content)
		}
	}
	return sha256.Sum256(text), nil
}

func readServers(options *connector.Options) []string {
	const key = "properties.bootstrap.servers"
	servers := strings.FieldsFunc(options.Required(key), func(r rune) bool { return strings.ContainsRune(",; \t\r\n", r) })
	valid := len(servers) > 0
	for i := range servers {
		if _, address, ok := strings.Cut(servers[i], "://"); ok {
			servers[i] = address
		}
		host, port, _ := net.SplitHostPort(servers[i])
		_, err := strconv.ParseUint(port, 10, 16)
		valid = valid && host != "" && err == nil
	}
	if !valid {
		options.Fail(key, "must list host:port pairs, such as 'kafka-1:9092,kafka-2:9092'")
	}
	return servers
}

// link is a pool of connections to a cluster, which are made when first needed.
type link struct {
	client *kafkago.Client
	// close cuts the connections in use too, so that an abandoned request has the least chance of landing late.
	close func()
	made  time.Time
	users int // guarded by its pool
}

func (c *cluster) connect() (*link, error) {
	transport := &kafkago.Transport{DialTimeout: dialTimeout, ClientID: c.clientID, SASL: c.sasl, MetadataTTL: metadataTTL}
	if c.tls != nil {
		var err error
		if transport.TLS, err = c.tls.load(); err != nil {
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
		made:   time.Now(),
		client: &kafkago.Client{Addr: kafkago.TCP(c.servers...), Timeout: requestTimeout, Transport: transport},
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
