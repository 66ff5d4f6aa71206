package testservices

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const (
	clusterNodes = 3
	clusterSlots = 16384
	// SentinelMaster is the name under which RedisSentinel's master is watched.
	SentinelMaster = "main"
)

// RedisServer is an empty Redis of one test's own.
type RedisServer struct {
	Addr string
	URL  string

	process *process
}

// Redis starts a server that lasts until the test ends. Settings are added to its command line.
func Redis(t testing.TB, settings ...string) *RedisServer {
	t.Helper()
	return startRedis(t, onPort, settings...)
}

// Stop kills the server.
func (s *RedisServer) Stop() { s.process.stop() }

// Do runs a command on a server that has neither TLS nor a password.
func (s *RedisServer) Do(t testing.TB, command ...any) any {
	t.Helper()
	reply, err := s.try(command...)
	must(t, err)
	return reply
}

func (s *RedisServer) try(command ...any) (any, error) {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2})
	defer client.Close()
	return client.Do(context.Background(), command...).Result()
}

func (s *RedisServer) await(t testing.TB, want string, command ...any) {
	t.Helper()
	must(t, s.process.await(func() error {
		if reply, err := s.try(command...); err != nil || !strings.Contains(fmt.Sprint(reply), want) {
			return fmt.Errorf("%v gives %v, not %s", command, []any{reply, err}, want)
		}
		return nil
	}))
}

// RedisTLS starts a server that takes only TLS, from clients that show its own certificate. It returns the folder
// that holds that, as cert.pem and key.pem. The certificate is its own authority.
func RedisTLS(t testing.TB, settings ...string) (server *RedisServer, folder string) {
	t.Helper()
	pair := newKeyPair(t, nil)
	cert, key := pair.certificateFile, pair.keyFile
	server = startRedis(t, func(port string) []string {
		return []string{"--port", "0", "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert}
	}, settings...)
	server.URL = "rediss://" + server.Addr
	return server, filepath.Dir(cert)
}

// RedisSentinel starts a master, its replica, and a Sentinel that watches them.
func RedisSentinel(t testing.TB) (sentinel, master, replica *RedisServer) {
	t.Helper()
	master = Redis(t, "--repl-diskless-sync-delay", "0")
	replica = Redis(t, "--replicaof", "127.0.0.1", portOf(master.Addr))
	replica.await(t, "master_link_status:up", "INFO", "replication")
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil,
		"sentinel monitor %[1]s 127.0.0.1 %[2]s 1\nsentinel down-after-milliseconds %[1]s 500\nsentinel failover-timeout %[1]s 2000\n",
		SentinelMaster, portOf(master.Addr)), 0o600))
	sentinel = startRedis(t, func(port string) []string { return []string{config, "--sentinel", "--port", port} })
	sentinel.await(t, "master-link-status ok", "SENTINEL", "REPLICAS", SentinelMaster)
	sentinel.URL = "redis+sentinel://" + sentinel.Addr + "/" + SentinelMaster
	return sentinel, master, replica
}

// RedisCluster starts three masters that share the slots, and returns the Cluster's URL too.
func RedisCluster(t testing.TB) (url string, nodes []*RedisServer) {
	t.Helper()
	var addrs []string
	for i := range clusterNodes {
		bus := FreeAddr(t)
		node := Redis(t, "--cluster-enabled", "yes", "--cluster-port", portOf(bus))
		node.Do(t, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
		node.Do(t, "CLUSTER", "ADDSLOTSRANGE", i*clusterSlots/clusterNodes, (i+1)*clusterSlots/clusterNodes-1)
		for _, other := range nodes {
			other.Do(t, "CLUSTER", "MEET", "127.0.0.1", portOf(node.Addr), portOf(bus))
		}
		nodes, addrs = append(nodes, node), append(addrs, node.Addr)
	}
	for _, node := range nodes {
		node.await(t, "cluster_state:ok", "CLUSTER", "INFO")
	}
	return "redis+cluster://" + strings.Join(addrs, ","), nodes
}

func startRedis(t testing.TB, listen func(port string) []string, settings ...string) *RedisServer {
	t.Helper()
	server := redisRecipe(listen, settings...).startFor(t)
	return &RedisServer{Addr: server.addr, URL: "redis://" + server.addr, process: server}
}

func onPort(port string) []string { return []string{"--port", port} }

// redisRecipe runs a server whose first arguments come from listen.
func redisRecipe(listen func(port string) []string, settings ...string) recipe {
	prepare := func(_, addr string) ([]string, error) {
		program, err := findProgram("redis", "JOINERY_TEST_REDIS_SERVER", "redis-server")
		return slices.Concat([]string{program}, listen(portOf(addr)), settings, []string{"--bind", "127.0.0.1", "--save", ""}), err
	}
	return recipe{"redis", prepare, dial}
}
