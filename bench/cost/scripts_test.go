package cost

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog/blackhole"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
)

// worstWait repeats an action every few milliseconds until it is stopped, and then gives the longest that one took.
func worstWait(e *engine, action func(i int) error) (stop func() time.Duration) {
	ctx, cancel := context.WithCancel(e.b.Context())
	result := make(chan time.Duration)
	go func() {
		worst := time.Duration(0)
		for i := 0; ctx.Err() == nil; i++ {
			began := time.Now()
			if err := action(i); err != nil {
				e.b.Error(err)
			}
			worst = max(worst, time.Since(began))
			time.Sleep(5 * time.Millisecond)
		}
		result <- worst
	}()
	return func() time.Duration {
		cancel()
		return <-result
	}
}

// BenchmarkScriptBystanders runs a script over two million rows. It reports the worst wait of a post to the script's own
// table, of a post to another table, and of another script.
func BenchmarkScriptBystanders(b *testing.B) {
	const (
		size   = 2_000_000
		insert = "INSERT INTO out SELECT id, v FROM t"
	)
	for _, c := range []struct{ name, table, before, script string }{
		{"view", streamedValues, "", "CREATE VIEW v AS SELECT id, v + 1 FROM t"},
		{"new-sink", keyedValues, "", insert},
		{"edited-sink", keyedValues, insert, insert + " WHERE MOD(id, 100) > 0"},
		{"resync", keyedValues, insert, ""},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				opened, err := enrich.Open(enrich.Config{Dir: b.TempDir(), Logger: slog.New(slog.DiscardHandler), Connectors: map[string]connector.Factory{"blackhole": blackhole.Factory}})
				e := &engine{opened, b}
				e.must(err)
				e.sql(c.table + "; CREATE TABLE other (id INT, v INT); CREATE TABLE out (id INT PRIMARY KEY, v INT) WITH ('connector' = 'blackhole');" + c.before)
				e.fill("t", size, func(i int) string { return valueEvent(i, i) })
				postTo := func(table string) func(int) error {
					return func(i int) error { return e.tryPost(enrich.Post{Table: table}, valueEvent(scatter(i, size), -i)) }
				}
				own, other := worstWait(e, postTo("t")), worstWait(e, postTo("other"))
				script := worstWait(e, func(i int) error {
					_, err := e.Exec(b.Context(), enrich.Script{SQL: fmt.Sprintf("DROP TABLE IF EXISTS t%d; CREATE TABLE t%d (id INT)", i, i+1)})
					return err
				})
				began := time.Now()
				if c.script != "" {
					e.sql(c.script)
				} else {
					_, err := e.Resync(b.Context(), "out", false)
					e.must(err)
				}
				b.ReportMetric(time.Since(began).Seconds()*1000, "ms-script")
				b.ReportMetric(own().Seconds()*1000, "ms-own-post")
				b.ReportMetric(other().Seconds()*1000, "ms-other-post")
				b.ReportMetric(script().Seconds()*1000, "ms-other-script")
				e.must(e.Close())
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
