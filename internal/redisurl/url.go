// Package redisurl turns the URL of a Redis server, of Sentinels or of a Cluster into a client.
package redisurl

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joinery/joinery/internal/tlsfile"
)

const (
	dialTimeout    = time.Second
	commandTimeout = 3 * time.Second
	poolSize       = 8
)

// No parser's error is passed on, since it may quote the password.
var (
	errURLForm = errors.New("the Redis URL must have the form redis://[USER:PASSWORD@]HOST[:PORT][/DB], " +
		"redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/MASTER[/DB] or redis+cluster://[USER:PASSWORD@]HOST[:PORT],…, " +
		"with rediss in place of redis for TLS, and any special character percent-encoded")
	errURLParameter = errors.New("the Redis URL has a database that is not a number, or an unknown or bad parameter")

	// urlParts finds the scheme, the topology, the account, the hosts and the rest.
	urlParts = regexp.MustCompile(`^(?i:(rediss?)(?:\+(sentinel|cluster))?)://([^/?#]*@)?([^/?#@]+)([/?][^#]*)?$`)
)

const (
	viaSentinel = "sentinel"
	viaCluster  = "cluster"
)

// Endpoint is a parsed URL.
type Endpoint struct {
	topology string // empty for one server
	addrs    []string
	options  *redis.Options
	tls      *tls.Config // nil for none

	master, sentinelUser, sentinelPassword string
	caFile, certFile, keyFile              string
	// resolve, if set, turns a file's name into the path to open, or refuses it.
	resolve func(string) (string, error)
}

// Parse reads a URL. resolve, if set, turns the name of a file in it into the path to open.
func Parse(address string, resolve func(string) (string, error)) (*Endpoint, error) {
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(address))
	if parts == nil {
		return nil, errURLForm
	}
	e := &Endpoint{topology: strings.ToLower(parts[2]), resolve: resolve}
	u, err := url.Parse(parts[1] + "://" + parts[3] + "host" + parts[5])
	if err != nil || !e.readHosts(parts[4]) {
		return nil, errURLForm
	}
	if e.topology == viaSentinel {
		var database string
		e.master, database, _ = strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
		u.Path, u.RawPath = "/"+database, ""
		if e.master == "" {
			return nil, errors.New("the Redis URL must name the master that the Sentinels watch, as in redis+sentinel://HOST:26379/mymaster")
		}
	}
	if err := e.readParameters(u); err != nil {
		return nil, err
	}
	if e.options, err = redis.ParseURL(u.String()); err != nil {
		return nil, errURLParameter
	}
	if e.topology == viaCluster && e.options.DB != 0 {
		return nil, errors.New("a Redis Cluster has only database 0; remove the number from the URL")
	}
	e.tls, e.options.TLSConfig = e.options.TLSConfig, nil
	return e, nil
}

func (e *Endpoint) readHosts(list string) bool {
	usualPort := "6379"
	if e.topology == viaSentinel {
		usualPort = "26379"
	}
	for host := range strings.SplitSeq(list, ",") {
		u, err := url.Parse("redis://" + host)
		if err != nil || u.Hostname() == "" {
			return false
		}
		port := cmp.Or(u.Port(), usualPort)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return false
		}
		e.addrs = append(e.addrs, net.JoinHostPort(u.Hostname(), port))
	}
	return len(e.addrs) == 1 || e.topology != ""
}

// readParameters takes from u the parameters that the client library does not know.
func (e *Endpoint) readParameters(u *url.URL) error {
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return errURLParameter
	}
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	e.caFile, e.certFile, e.keyFile = take("ca_file"), take("cert_file"), take("key_file")
	if e.topology == viaSentinel {
		e.sentinelUser, e.sentinelPassword = take("sentinel_username"), take("sentinel_password")
	}
	u.RawQuery = query.Encode()
	switch {
	case u.Scheme != "rediss" && e.caFile+e.certFile+e.keyFile != "":
		return errors.New("the Redis URL names a TLS file, so it must start with rediss")
	case (e.certFile == "") != (e.keyFile == ""):
		return errors.New("the Redis URL must have both cert_file and key_file, or neither")
	}
	return nil
}

// LoadTLS reads the files anew for each connection, so that renewed certificates need no restart.
func (e *Endpoint) LoadTLS() (*tls.Config, error) {
	config := e.tls.Clone()
	if config == nil {
		return nil, nil
	}
	files := tlsfile.Client{
		Roots: e.file("ca_file", e.caFile), Chain: e.file("cert_file", e.certFile), Key: e.file("key_file", e.keyFile),
		BadRoots: "the Redis URL's ca_file holds no PEM certificate",
		BadPair:  "the Redis URL's cert_file and key_file are not a PEM certificate and its key",
	}
	return config, files.Load(config)
}

// file returns nil for a parameter that is not set.
func (e *Endpoint) file(parameter, name string) tlsfile.Source {
	if name == "" {
		return nil
	}
	return tlsfile.File("cannot read the Redis URL's "+parameter, func() (string, error) {
		if e.resolve == nil {
			return name, nil
		}
		return e.resolve(name)
	})
}

func (e *Endpoint) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: e.options.DialTimeout}
	if e.tls == nil {
		return plain.DialContext(ctx, network, addr)
	}
	config, err := e.LoadTLS()
	if err != nil {
		return nil, err
	}
	config.ServerName = "" // so that each node is checked against its own name
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, network, addr)
}

// NewClient makes no connection until one is needed.
func (e *Endpoint) NewClient() redis.UniversalClient {
	routeClientLog()
	o := e.options
	o.Addr, o.Dialer, o.ContextTimeoutEnabled, o.DialerRetries = e.addrs[0], e.dial, true, 1
	o.MaxRetries = cmp.Or(o.MaxRetries, 1)
	o.PoolSize = cmp.Or(o.PoolSize, poolSize)
	o.DialTimeout = cmp.Or(o.DialTimeout, dialTimeout)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, commandTimeout)
	o.WriteTimeout = cmp.Or(o.WriteTimeout, commandTimeout)
	if e.topology == "" {
		return redis.NewClient(o)
	}
	several := &redis.UniversalOptions{
		Addrs: e.addrs, MasterName: e.master, SentinelUsername: e.sentinelUser, SentinelPassword: e.sentinelPassword,
		Username: o.Username, Password: o.Password, DB: o.DB, ClientName: o.ClientName, Protocol: o.Protocol,
		Dialer: o.Dialer, ContextTimeoutEnabled: true, MaxRetries: o.MaxRetries, PoolSize: o.PoolSize,
		DialTimeout: o.DialTimeout, ReadTimeout: o.ReadTimeout, WriteTimeout: o.WriteTimeout,
	}
	if e.topology == viaSentinel {
		failover := several.Failover()
		failover.DialerRetries = o.DialerRetries
		client := redis.NewFailoverClient(failover)
		client.AddHook(masterName(e.master))
		return client
	}
	cluster := several.Cluster()
	cluster.DialerRetries = o.DialerRetries
	return redis.NewClusterClient(cluster)
}

var routeClientLog = sync.OnceFunc(func() { redis.SetLogger(clientLog{}) })

type clientLog struct{}

func (clientLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "redis client", "detail", fmt.Sprintf(format, args...))
}

// masterName is a hook for a master that the Sentinels do not know. The client reports that with redis.Nil,
// which would pass for an absent key.
type masterName string

func (name masterName) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if errors.Is(err, redis.Nil) {
			return nil, fmt.Errorf("the Sentinels watch no master named %q; correct the name in the URL", string(name))
		}
		return conn, err
	}
}

func (masterName) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (masterName) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// remedies go by text, as the client library has no types for most of these errors. The first that fits is given.
var remedies = []struct {
	signs  []string
	remedy string
}{
	{[]string{"NOAUTH", "unauthenticated"}, "it wants a password: add :PASSWORD@ to the URL, or sentinel_password for a Sentinel's own"},
	{[]string{"WRONGPASS"}, "check the URL's user and password, and percent-encode their special characters"},
	{[]string{"unknown command 'sentinel'"}, "that host is not a Sentinel: start the URL with redis://, or list the Sentinels"},
	{[]string{"cluster support disabled"}, "that host is not in a Cluster: start the URL with redis://"},
	{[]string{"MOVED "}, "that host is in a Cluster: start the URL with redis+cluster://"},
	{[]string{"unknown command"}, "if that host is a Sentinel, use redis+sentinel://HOST/MASTER"},
	{[]string{"unknown authority"}, "give the URL a ca_file with the authority that signed its certificate"},
	{[]string{"certificate required"}, "it wants a client certificate: give the URL cert_file and key_file"},
	{
		[]string{"EOF", "connection reset", "deadline exceeded", "i/o timeout", "TLS handshake"},
		"if it has never worked, check that the URL starts with rediss for a TLS port, and redis for a plain one",
	},
}

// Explain adds the likely remedy to an error that a mistake in the URL can cause.
func Explain(err error) error {
	shows := func(sign string) bool { return strings.Contains(err.Error(), sign) }
	for _, known := range remedies {
		if slices.ContainsFunc(known.signs, shows) {
			return fmt.Errorf("%w; %s", err, known.remedy)
		}
	}
	return err
}
