// Package monitor measures a monitor of 500 small tables, on real servers.
package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/monitor"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/testservices"
)

const (
	tables   = 500
	rows     = 100
	interval = 5 * time.Second
	watched  = 3 * interval
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) { testservices.Main(m) }

func BenchmarkMonitor(b *testing.B) {
	for b.Loop() {
		db, broker := testservices.MariaDB(b), testservices.Kafka(b)
		forEachTable(b, db, "CREATE TABLE t%d (id INT PRIMARY KEY, name VARCHAR(40), price DECIMAL(10, 2), seen DATETIME) "+
			fmt.Sprintf("SELECT seq AS id, MD5(seq) AS name, seq AS price, NOW() AS seen FROM seq_1_to_%d", rows))
		engine := openEngine(b)
		peakConnections := countConnections(b, db)

		start := time.Now()
		_, err := engine.Exec(b.Context(), enrich.Script{SQL: fmt.Sprintf(
			"CREATE MONITOR shop WITH (%s, 'tables' = 't.*', 'topic' = '%s.{table}', 'properties.bootstrap.servers' = '%s')",
			db.Options(), testservices.Topic(), broker)})
		must(b, err)
		b.ReportMetric(time.Since(start).Seconds(), "s/first-load")
		awaitDelivery(b, engine)
		b.ReportMetric(time.Since(start).Seconds(), "s/first-delivery")

		b.ReportMetric(oldestAge(engine).Seconds(), "s/oldest-age")
		b.ReportMetric(round(b, engine).Seconds(), "s/quiet-round")
		forEachTable(b, db, "UPDATE t%d SET price = 0 WHERE id = 1")
		b.ReportMetric(round(b, engine).Seconds(), "s/changed-round")
		b.ReportMetric(float64(peakConnections()), "connections")
		must(b, engine.Close())
	}
	b.ReportMetric(0, "ns/op")
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func forEachTable(b *testing.B, db *testservices.Database, statement string) {
	for i := range tables {
		db.Exec(b, fmt.Sprintf(statement, i))
	}
}

func openEngine(b *testing.B) *enrich.Engine {
	cache, err := redis.Open(testservices.Redis(b).URL)
	must(b, err)
	b.Cleanup(func() { _ = cache.Close() })
	engine, err := enrich.Open(enrich.Config{
		Dir: b.TempDir(), Logger: slog.New(slog.DiscardHandler), Monitor: monitor.Factory,
		Connectors: map[string]connector.Factory{"jdbc": mysql.Factory(cache), "upsert-kafka": kafka.UpsertFactory},
	})
	must(b, err)
	return engine
}

// countConnections samples the server's process list until the function that it returns is called for the peak.
func countConnections(b *testing.B, db *testservices.Database) func() int {
	ctx, stop := context.WithCancel(b.Context())
	var sampling sync.WaitGroup
	peak := 0
	sampling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			var n int
			err := db.DB().QueryRowContext(ctx, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = ?", db.Reader.Username).Scan(&n)
			peak = max(peak, n)
			if err != nil && ctx.Err() == nil {
				b.Error(err)
			}
		}
	})
	return func() int {
		stop()
		sampling.Wait()
		return peak
	}
}

func awaitDelivery(b *testing.B, engine *enrich.Engine) {
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		sinks := engine.List(enrich.KindSink)
		behind := slices.IndexFunc(sinks, func(sink enrich.Info) bool { return sink.Status.Changes < rows })
		switch {
		case len(sinks) != tables:
			b.Fatalf("there are %d sinks", len(sinks))
		case behind < 0:
			return
		case time.Since(start) > patience:
			b.Fatalf("%s is behind: %+v", sinks[behind].Name, sinks[behind].Status)
		}
	}
}

func monitored(engine *enrich.Engine) []enrich.Info {
	return slices.DeleteFunc(engine.List(enrich.KindTable), func(table enrich.Info) bool { return table.Connector != "jdbc" })
}

// oldestAge leaves the monitor to its own schedule, and returns the greatest age that any table reaches.
func oldestAge(engine *enrich.Engine) (oldest time.Duration) {
	for start := time.Now(); time.Since(start) < watched; time.Sleep(50 * time.Millisecond) {
		now := time.Now()
		for _, table := range monitored(engine) {
			oldest = max(oldest, now.Sub(table.Status.RefreshedAt))
		}
	}
	return oldest
}

// round scans every table at once, and returns the time until the last is committed.
func round(b *testing.B, engine *enrich.Engine) time.Duration {
	var scans sync.WaitGroup
	start := time.Now()
	for _, table := range monitored(engine) {
		scans.Go(func() {
			if _, err := engine.Refresh(b.Context(), table.Name, false); err != nil {
				b.Error(err)
			}
		})
	}
	scans.Wait()
	return time.Since(start)
}
