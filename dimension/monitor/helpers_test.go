package monitor

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/testservices"
)

func TestMain(m *testing.M) { testservices.Main(m) }

// shop is an engine beside a database and a broker.
type shop struct {
	t                   *testing.T
	db                  *testservices.Database
	engine              *enrich.Engine
	dir, broker, prefix string
}

func newShop(t *testing.T, tables string) *shop {
	t.Parallel()
	s := &shop{t: t, db: testservices.MariaDB(t), dir: t.TempDir(), broker: testservices.Kafka(t), prefix: testservices.Topic() + "."}
	s.db.Exec(t, tables)
	s.start()
	t.Cleanup(func() { s.must(s.engine.Close()) })
	return s
}

func (s *shop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) start() {
	var err error
	s.engine, err = enrich.Open(enrich.Config{
		Dir: s.dir, Logger: slog.New(slog.DiscardHandler), Monitor: Factory,
		Connectors: map[string]connector.Factory{"jdbc": mysql.Factory(nil), "upsert-kafka": kafka.UpsertFactory},
	})
	s.must(err)
}

func (s *shop) sql(script string) enrich.Result {
	s.t.Helper()
	results, err := s.engine.Exec(s.t.Context(), enrich.Script{SQL: script})
	s.must(err)
	return results[len(results)-1]
}

// watch creates the monitor shop, and returns its warnings.
func (s *shop) watch(topic, options string) string {
	s.t.Helper()
	return strings.Join(s.sql(fmt.Sprintf("CREATE MONITOR shop WITH (%s, 'refresh-interval' = '200 ms', 'topic' = '%s', "+
		"'properties.bootstrap.servers' = '%s', %s)", s.db.Options(), s.prefix+topic, s.broker, options)).Warnings, "\n")
}

// query returns a result's rows, each as its values in JSON with commas between.
func (s *shop) query(statement string) (rows []string) {
	results, err := s.engine.Exec(s.t.Context(), enrich.Script{SQL: statement})
	if err != nil {
		return []string{err.Error()}
	}
	for _, values := range results[0].Rows {
		var text []byte
		for i, v := range values {
			text = codec.AppendJSON(append(text, ','), &results[0].Columns[i].Type, v, codec.Style{})
		}
		rows = append(rows, string(text[1:]))
	}
	return rows
}

func (s *shop) await(what string, read func() []string, want ...string) {
	s.t.Helper()
	slices.Sort(want)
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		got := read()
		slices.Sort(got)
		if slices.Equal(got, want) {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("%s has\n%s\nwant\n%s\nmonitors: %s", what, strings.Join(got, "\n"), strings.Join(want, "\n"), s.query("SHOW MONITORS"))
		}
	}
}

func (s *shop) awaitRows(table string, want ...string) {
	s.t.Helper()
	s.await(table, func() []string { return s.query("SELECT * FROM `shop." + table + "`") }, want...)
}

// awaitRecords waits for all that a topic was ever sent, as "KEY VALUE", or the key alone for a tombstone.
func (s *shop) awaitRecords(topic string, want ...string) {
	s.t.Helper()
	s.await("topic "+topic, func() (records []string) {
		for _, r := range testservices.ReadTopic(s.t, s.broker, s.prefix+topic) {
			records = append(records, strings.TrimSpace(string(r.Key)+" "+string(r.Value)))
		}
		return records
	}, want...)
}

// awaitCompacted waits for the last value of each key.
func (s *shop) awaitCompacted(topic string, want ...string) {
	s.t.Helper()
	s.await("compacted topic "+topic, func() (records []string) {
		for key, value := range testservices.ReadCompacted(s.t, s.broker, s.prefix+topic) {
			records = append(records, key+" "+value)
		}
		return records
	}, want...)
}

// awaitReport waits until SHOW MONITORS has every part.
func (s *shop) awaitReport(parts ...string) {
	s.t.Helper()
	s.await("SHOW MONITORS", func() []string {
		report := strings.Join(s.query("SHOW MONITORS"), "\n")
		return slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return !strings.Contains(report, part) })
	}, parts...)
}
