package redis

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func TestBadURLsAreRefusedWithoutThePassword(t *testing.T) {
	for _, url := range []string{
		"", "localhost:6379", "http://:hunter2@h", "redis://:hunter2%zz@h", "redis://h/hunter2", "redis://h?hunter2=1",
		"redis://u:hunter2/x@h", "redis://:hunter2#@h", "redis://:hunter2@a,b", "redis://h:99999", "redis+cluster://:hunter2@a,",
		"redis+cluster://a/1", "redis+sentinel://:hunter2@a", "redis://h?ca_file=x", "rediss://:hunter2@h?ca_file=missing.pem",
		"rediss://h?ca_file=redis.go", "rediss://h?cert_file=x", "redis://h?sentinel_password=hunter2",
	} {
		if _, err := Open(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q) = %v", url, err)
		}
	}
}

func TestAMistakenURLIsGivenItsRemedy(t *testing.T) {
	t.Parallel()
	locked := testservices.Redis(t, "--requirepass", "hunter2").Addr
	sentinel, plain, _ := testservices.RedisSentinel(t)
	secure, _ := testservices.RedisTLS(t)
	_, nodes := testservices.RedisCluster(t)
	var keys []row.Value
	for id := range int64(20) {
		keys = append(keys, idKey(id))
	}
	for url, want := range map[string]string{
		"redis://" + locked:                             "wants a password",
		"redis://:x@" + locked:                          "user and password",
		"redis+sentinel://" + sentinel.Addr + "/absent": "no master named",
		"redis+sentinel://" + plain.Addr + "/main":      "not a Sentinel",
		"redis+cluster://" + plain.Addr:                 "not in a Cluster",
		"redis://" + sentinel.Addr:                      "redis+sentinel://",
		"redis://" + nodes[0].Addr:                      "redis+cluster://",
		"redis://" + secure.Addr:                        "rediss for a TLS port",
		"rediss://" + plain.Addr:                        "redis for a plain one",
		secure.URL:                                      "ca_file",
	} {
		if _, err := lookUp(t, url, "json", nameSchema, keys...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", url, err)
		}
	}
}

// sharesAndLooksUp uses a URL for a shared table and for a lookup table.
func sharesAndLooksUp(t *testing.T, url string) (scanner, follower *keeper) {
	t.Helper()
	cache, l := openCache(t, url), filledLedger(3, "a")
	scanner, follower = pair(t, cache, ledgerSource{ledger: l})
	l.set(1, "b")
	scanner.scan(connector.Periodic).published()
	follower.scan(connector.Periodic).wantCurrent()
	var keys []row.Value
	var want []string
	for id := range int64(20) {
		keys, want = append(keys, idKey(id)), append(want, "")
		if id%2 == 0 {
			noError(t, cache.client.Set(t.Context(), fmt.Sprint("json:", id), `{"name": "x"}`, 0).Err())
			want[id] = fmt.Sprintf("[%d, x]", id)
		}
	}
	if rows, err := lookUp(t, url, "json", nameSchema, keys...); err != nil || !slices.Equal(rows, want) {
		t.Errorf("got %q (%v)", rows, err)
	}
	return scanner, follower
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server, folder := testservices.RedisTLS(t, "--requirepass", "hunter2")
	cert := filepath.Join(folder, "cert.pem")
	url := "rediss://:hunter2@" + server.Addr + "?cert_file=" + cert + "&key_file=" + filepath.Join(folder, "key.pem")
	sharesAndLooksUp(t, url+"&ca_file="+cert)
	if _, err := lookUp(t, url, "json", nameSchema, idKey(1)); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("without the CA file: %v", err)
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	url, nodes := testservices.RedisCluster(t)
	sharesAndLooksUp(t, url)
	for _, node := range nodes {
		node.Stop()
	}
	if _, err := lookUp(t, url, "json", nameSchema, idKey(1)); err == nil {
		t.Error("an outage passed for a miss")
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel, master, _ := testservices.RedisSentinel(t)
	scanner, follower := sharesAndLooksUp(t, sentinel.URL)
	master.Stop()
	scanner.source.set(1, "during")
	follower.scan(connector.Periodic).wantCurrent()
	waitUntil(t, "one follows the other again", func() bool {
		scanner.source.set(2, newToken())
		return slices.ContainsFunc([]*keeper{scanner, follower}, func(k *keeper) bool {
			return k.scan(connector.Periodic).received > 0 && k.version.Tier == "redis"
		})
	})
}
