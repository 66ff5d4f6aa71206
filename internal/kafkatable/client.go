package kafkatable

import (
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = 15 * time.Second
)

// NewClient makes a client that retries little, so that an outage soon shows in the table's status.
func (c *Cluster) NewClient(more ...kgo.Opt) (*kgo.Client, error) {
	seeds := c.Seeds()
	options := []kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.ClientID(c.ClientID), kgo.DialTimeout(dialTimeout),
		kgo.RequestTimeoutOverhead(requestTimeout), kgo.RequestRetries(max(2, len(seeds))), kgo.RetryTimeout(requestTimeout),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.DisableClientMetrics(),
		kgo.MaxVersions(kversion.V3_9_0()), // later ones name a group's topics by id alone
	}
	if c.TLS != nil {
		config, err := c.TLS.Load()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.SASL != nil {
		options = append(options, kgo.SASL(c.mechanism()))
	}
	return kgo.NewClient(append(options, more...)...)
}

func (c *Cluster) mechanism() sasl.Mechanism {
	account := scram.Auth{User: c.Username, Pass: c.Password}
	switch c.SASL.Name() {
	case "SCRAM-SHA-256":
		return account.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return account.AsSha512Mechanism()
	default:
		return plain.Auth{User: account.User, Pass: account.Pass}.AsMechanism()
	}
}

// maxKnownBrokers is plenty to find one that is up.
const maxKnownBrokers = 16

// KnownBrokers holds the brokers that a cluster last listed. A new client starts from these as well as from
// the configured servers, so it finds the cluster although those are down.
type KnownBrokers struct {
	mu        sync.Mutex
	addresses []string
}

// Remember replaces the known brokers with those in a metadata reply.
func (k *KnownBrokers) Remember(brokers []kmsg.MetadataResponseBroker) {
	if len(brokers) == 0 {
		return // a broker that is starting lists none
	}
	var addresses []string
	for _, b := range brokers[:min(len(brokers), maxKnownBrokers)] {
		addresses = append(addresses, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.addresses = addresses
}

// Seeds lists the addresses that a new client starts from: the configured servers, and then the known brokers.
func (c *Cluster) Seeds() []string {
	c.Known.mu.Lock()
	defer c.Known.mu.Unlock()
	seeds := slices.Clone(c.Servers)
	for _, address := range c.Known.addresses {
		if !slices.Contains(seeds, address) {
			seeds = append(seeds, address)
		}
	}
	return seeds
}
