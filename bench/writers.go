package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A costlyWrite is work that keeps a pipeline busy, on a server that prepare has set up.
type costlyWrite struct {
	name          string
	flags         []string
	prepare, work func(*server) error
	// refusal is the code with which the work must be refused, if any.
	refusal string
}

func running(script string) func(*server) error {
	return func(s *server) error { return s.sql(script) }
}

// posting sends numbered events, in which # stands for the number.
func posting(table string, count, perPost int, event string) func(*server) error {
	return func(s *server) (err error) {
		for first := 0; first < count && err == nil; first += perPost {
			var body strings.Builder
			for n := first; n < min(first+perPost, count); n++ {
				body.WriteString(strings.ReplaceAll(event, "#", fmt.Sprint(n)) + "\n")
			}
			_, err = s.call(http.MethodPost, "/v1/tables/"+table+"/events", body.String())
		}
		return err
	}
}

func inOrder(steps ...func(*server) error) func(*server) error {
	return func(s *server) error {
		for _, step := range steps {
			if err := step(s); err != nil {
				return err
			}
		}
		return nil
	}
}

func costlyWrites() []costlyWrite {
	selfJoin := running("CREATE TABLE e (id INT, k INT); CREATE VIEW pairs AS SELECT a.id, b.id AS other FROM e a JOIN e b ON a.k = b.k")
	oneKey := posting("e", 20_000, 20_000, `{"id":#,"k":1}`)
	orders := inOrder(running(`CREATE TABLE users (id INT PRIMARY KEY NOT ENFORCED, city STRING); CREATE TABLE orders (id INT, user_id INT);
		CREATE VIEW placed AS SELECT o.id, u.city FROM orders o JOIN users u ON o.user_id = u.id; INSERT INTO users VALUES (1, 'Oslo')`),
		posting("orders", 2_000_000, 10_000, `{"id":#,"user_id":1}`))
	var views strings.Builder
	for n := range 500 {
		fmt.Fprintf(&views, "CREATE VIEW v%d AS SELECT k, SUM(k + %[1]d) FROM e GROUP BY k;", n)
	}
	return []costlyWrite{
		{
			name: "slow", refusal: "over_budget", work: posting("e", 100, 100, `{"s":"`+strings.Repeat("a", 40)+`!"}`),
			prepare: running("CREATE TABLE e (s STRING); CREATE VIEW matched AS SELECT REGEXP(s, '^(?=a)(a+)+$') FROM e"),
		},
		{name: "runaway", refusal: "over_budget", prepare: selfJoin, work: oneKey},
		{name: "capped", refusal: "disk_full", flags: []string{"--max-disk", "64MB"}, prepare: selfJoin, work: oneKey},
		{name: "fan-out", prepare: orders, work: posting("users", 1, 1, `{"id":1,"city":"Rome"}`)},
		{name: "new sink", prepare: orders, work: running("CREATE TABLE hole (id INT, city STRING) WITH ('connector' = 'blackhole'); INSERT INTO hole SELECT * FROM placed")},
		{name: "500 views", prepare: running("CREATE TABLE e (k INT);" + views.String()), work: posting("e", 2000, 2000, `{"k":#}`)},
	}
}

// writers measures the waits of two bystanders under each kind of costly write. One posts to a stream, and one to a keyed table.
func (b *bench) writers(ctx context.Context) error {
	for _, w := range costlyWrites() {
		if err := b.underWrite(ctx, w); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func (b *bench) underWrite(ctx context.Context, w costlyWrite) error {
	s, err := b.startAs(ctx, "writers", b.data, w.flags...)
	if err != nil {
		return err
	}
	defer s.stop()
	bystanders := running("CREATE TABLE bystander (n INT); CREATE TABLE third (id INT PRIMARY KEY NOT ENFORCED)")
	if err := inOrder(bystanders, w.prepare)(s); err != nil {
		return err
	}
	var (
		watchers errgroup.Group
		waits    []time.Duration
		upserts  time.Duration
		done     atomic.Bool
	)
	watchers.Go(func() (err error) {
		waits, err = standBy(s, &done)
		return err
	})
	watchers.Go(func() (err error) {
		for n := 0; err == nil && !done.Load(); n++ {
			began := time.Now()
			_, err = s.call(http.MethodPost, "/v1/tables/third/events", fmt.Sprintf(`{"id":%d}`, n))
			upserts = max(upserts, time.Since(began))
			time.Sleep(20 * time.Millisecond)
		}
		return err
	})
	began := time.Now()
	outcome := w.work(s)
	took := time.Since(began)
	done.Store(true)
	if (outcome == nil) != (w.refusal == "") || (outcome != nil && !strings.Contains(outcome.Error(), w.refusal)) {
		return fmt.Errorf("it should have ended with %q, and not %v", w.refusal, outcome) //nolint:errorlint // it may be nil
	}
	if err := watchers.Wait(); err != nil {
		return err
	}
	peak, err := s.memory("VmHWM")
	fmt.Printf("writers     %-9s %s in %.1f s; RSS %.0f MiB at its peak; a bystander waited %d ms at worst\n",
		w.name, cmp.Or(w.refusal, "applied"), took.Seconds(), peak, max(slices.Max(waits), upserts).Milliseconds())
	return err
}
