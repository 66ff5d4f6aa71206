package kafkatable

import (
	"crypto/sha256"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go/sasl"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/tlsfile"
)

// Cluster says how to reach the brokers.
type Cluster struct {
	Servers  []string
	Known    *KnownBrokers
	ClientID string
	TLS      *TLS // nil for none
	// SASL is nil for none, and otherwise proves the account below.
	SASL               sasl.Mechanism
	Username, Password string
}

// ReadCluster reads the addresses and the security options.
func ReadCluster(options *connector.Options) Cluster {
	c := Cluster{Servers: readServers(options), Known: new(KnownBrokers), ClientID: options.String("properties.client.id", "joinery")}
	protocol := options.Choice("properties.security.protocol", "PLAINTEXT", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	// Ignoring these would leave in the clear what the user believes to be secured.
	forbid := func(prefix, needs string) {
		for _, key := range options.Keys(prefix) {
			options.Lookup(key)
			options.Fail(key, "needs 'properties.security.protocol' to be %s", needs)
		}
	}
	if strings.HasSuffix(protocol, "SSL") {
		c.TLS = readTLS(options)
	} else {
		forbid(sslPrefix, "SSL or SASL_SSL")
	}
	if strings.HasPrefix(protocol, "SASL") {
		c.readSASL(options)
	} else {
		forbid("properties.sasl.", "SASL_SSL or SASL_PLAINTEXT")
	}
	return c
}

// Identity is equal for clusters whose connections can stand in for each other.
type Identity [sha256.Size]byte

// Identify goes by the content of certificates, since one path may lead two statements to different files.
func (c *Cluster) Identify() (Identity, error) {
	text := fmt.Appendf(nil, "%q %q %q", c.Servers, c.ClientID, []string{c.Username, c.Password})
	if c.SASL != nil {
		text = fmt.Append(text, c.SASL.Name())
	}
	if c.TLS != nil {
		text = fmt.Append(text, c.TLS.anyHost, c.TLS.minVersion)
		for i, source := range []tlsfile.Source{c.TLS.pem.Roots, c.TLS.pem.Chain, c.TLS.pem.Key} {
			if source == nil {
				continue
			}
			content, err := source()
			if err != nil {
				return Identity{}, err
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
