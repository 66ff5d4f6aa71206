// Package testservices starts real, private servers for tests: MariaDB, MySQL, Redis, Kafka and Flink.
//
// Each listens on a free loopback port, keeps its data in a temporary folder, starts when it is first
// asked for, and dies with the test binary. Under scripts/test the slow starters are shared by all
// packages, so tests must not change a server's global settings, and must pick topics with Topic.
//
// A program is looked for in its JOINERY_TEST_ variable, then in the folder that
// scripts/install-services fills, then on PATH.
package testservices

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// NotShort skips a test under -short, which starts no program but Joinery's own and leaves out what is slow.
// Every function here that starts a server calls it.
func NotShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("left out by -short")
	}
}

// Race reports whether the race detector is on.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Scale returns how many seeds or rows a test should use: a tenth of the full number under -short or the race detector.
func Scale(full int) int {
	if testing.Short() || Race() {
		return (full + 9) / 10
	}
	return full
}

// Main runs a package's tests, stops the servers that they started, and exits. Call it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	StopAll()
	os.Exit(code)
}

func uniqueName(prefix string) string { return prefix + strings.ToLower(rand.Text()[:12]) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shared is a server of which one serves a whole test binary or, if its variable is set, a whole run.
type shared struct {
	variable string
	// locate returns its address, DSN or URL, and starts it if need be.
	locate func() (string, error)
}

func newShared(variable string, start func() (string, error)) shared {
	return shared{variable, sync.OnceValues(func() (string, error) {
		if location := os.Getenv(variable); location != "" {
			return location, nil
		}
		return start()
	})}
}

var sharedServers = map[string]shared{
	"mariadb": newShared("JOINERY_TEST_MARIADB_DSN", newDatabaseServer("mariadb").startShared),
	"mysql":   newShared("JOINERY_TEST_MYSQL_DSN", newDatabaseServer("mysql").startShared),
	"mysql9":  newShared("JOINERY_TEST_MYSQL9_DSN", newDatabaseServer("mysql9").startShared),
	"redis":   newShared("JOINERY_TEST_REDIS_ADDR", redisRecipe(onPort).startShared),
	"kafka":   newShared("JOINERY_TEST_KAFKA_ADDR", startSharedKafka),
	"flink":   newShared("JOINERY_TEST_FLINK_URL", startSharedFlink),
}

// locateShared returns where one of the sharedServers is.
func locateShared(t testing.TB, name string) string {
	t.Helper()
	NotShort(t)
	location, err := sharedServers[name].locate()
	must(t, err)
	return location
}

// Share starts the named servers (mariadb, mysql, mysql9, redis, kafka, flink) side by side, and
// returns the NAME=value settings by which other processes find them.
func Share(names ...string) ([]string, error) {
	settings, errs := make([]string, len(names)), make([]error, len(names))
	var starting sync.WaitGroup
	for i, name := range names {
		server, ok := sharedServers[name]
		if !ok {
			errs[i] = fmt.Errorf("unknown server %q: choose from mariadb, mysql, mysql9, redis, kafka and flink", name)
			continue
		}
		starting.Go(func() {
			location, err := server.locate()
			settings[i], errs[i] = server.variable+"="+location, err
		})
	}
	starting.Wait()
	return settings, errors.Join(errs...)
}
