package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

// Flink's JDBC connector has only the partial cache. Neither cache expires during the benchmark.
const (
	partialCache = `'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.expire-after-write' = '1 h'`
	fullCache    = `'lookup.cache' = 'FULL', 'refresh-interval' = '1 h'`
)

// untimedRounds fill the lookup caches and let the JVMs compile their code.
const untimedRounds = 3

// A contender is an engine that runs the job from one topic to another for the whole benchmark.
type contender struct {
	name, cache string
	start       func(ctx context.Context, c *contender, script string) error

	input, output string
	pid           int
	stop          func()
	figures       samples
}

// kafkaLookup runs the lookup workload from Kafka, through MySQL, to Kafka. The engines get a backlog by turns.
func (b *bench) kafkaLookup(ctx context.Context) error {
	b, err := b.withEvents(ctx, b.BacklogEvents)
	if err != nil {
		return err
	}
	defer testservices.StopAll()
	broker, err := startBroker()
	if err != nil {
		return err
	}
	defer broker.Close()
	database, err := b.loadUsers(ctx)
	if err != nil {
		return err
	}
	orders, err := b.bodies(workloads[0], 1)
	if err != nil {
		return err
	}
	contenders := []*contender{
		{name: "Joinery, FULL", cache: fullCache, start: b.startJoinery},
		{name: "Joinery, PARTIAL", cache: partialCache, start: b.startJoinery},
	}
	if b.Flink {
		contenders = append(contenders, &contender{name: "Flink, PARTIAL", cache: partialCache, start: b.startFlink})
	}
	for _, c := range contenders {
		if err := c.prepare(ctx, broker, database); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		defer c.stop()
	}
	for round := range untimedRounds + b.Runs {
		for _, c := range contenders {
			if err := b.takeBacklog(ctx, c, broker, orders, round >= untimedRounds); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return b.printContenders(contenders)
}

func (b *bench) loadUsers(ctx context.Context) (*testservices.Database, error) {
	users, err := os.ReadFile(filepath.Join(b.data, "users.csv"))
	if err != nil {
		return nil, err
	}
	database, err := testservices.NamedMySQL("bench")
	if err != nil {
		return nil, err
	}
	// The generated values hold only letters and digits.
	values := strings.NewReplacer(",", "','", "\n", "'),('").Replace(strings.TrimSpace(string(users)))
	_, err = database.DB().ExecContext(ctx, `CREATE TABLE users (id BIGINT PRIMARY KEY, user_name VARCHAR(20), age BIGINT, city VARCHAR(20));
		INSERT INTO users VALUES ('`+values+`')`)
	return database, err
}

// prepare creates the contender's topics and starts its job.
func (c *contender) prepare(ctx context.Context, broker *broker, database *testservices.Database) error {
	c.input, c.output, c.figures = testservices.Topic(), testservices.Topic(), samples{}
	if err := broker.create(ctx, c.input, c.output); err != nil {
		return err
	}
	tables, noTables := os.ReadFile("bench/workloads/kafka-tables.sql")
	query, noQuery := os.ReadFile("bench/workloads/lookup.sql")
	if err := errors.Join(noTables, noQuery); err != nil {
		return err
	}
	variables := map[string]string{"broker": broker.address, "input": c.input, "output": c.output, "database": database.Options(), "cache": c.cache}
	script := os.Expand(string(tables), func(name string) string { return variables[name] })
	return c.start(ctx, c, script+"INSERT INTO enriched "+string(query))
}

func (b *bench) startJoinery(ctx context.Context, c *contender, script string) error {
	s, err := b.startAs(ctx, "kafka-lookup", b.data)
	if err != nil {
		return err
	}
	if err := s.sql(script); err != nil {
		s.stop()
		return err
	}
	c.pid, c.stop = s.process.Process.Pid, s.stop
	return nil
}

func (b *bench) startFlink(ctx context.Context, c *contender, script string) error {
	path := filepath.Join(b.scratch, "kafka-lookup.sql")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		return err
	}
	flink := command(ctx, "bench/flink/pipeline", b.scratch, path)
	if err := flink.Start(); err != nil {
		return err
	}
	c.pid = flink.Process.Pid
	c.stop = func() {
		_ = flink.Process.Kill() // it may be gone already
		_ = flink.Wait()         // it was killed
	}
	return nil
}

// takeBacklog shows a contender all the orders at once, and waits until its output has as many more records.
func (b *bench) takeBacklog(ctx context.Context, c *contender, broker *broker, orders [][]byte, timed bool) error {
	before, err := broker.ends(ctx, c.output)
	if err != nil {
		return err
	}
	if err := broker.stage(ctx, c.input, orders); err != nil {
		return err
	}
	syscall.Sync() // so that the kernel writes no earlier turn's pages during this one
	began, engineCPU, brokerCPU := time.Now(), cpuTime(c.pid), cpuTime(broker.pid)
	if err := broker.reveal(ctx); err != nil {
		return err
	}
	if err := broker.await(ctx, c.output, sum(before), int64(len(orders))); err != nil || !timed {
		return err
	}
	events := float64(len(orders))
	c.figures.add("speed", events/time.Since(began).Seconds())
	c.figures.add("engine", float64(cpuTime(c.pid)-engineCPU)/events)
	c.figures.add("broker", float64(cpuTime(broker.pid)-brokerCPU)/events)
	got, err := broker.fold(ctx, c.output, before)
	if want := b.expected["lookup"]; err == nil && got != want {
		return fmt.Errorf("the topic's rows sum up to %+v, not %+v", got, want)
	}
	return err
}

func (b *bench) printContenders(contenders []*contender) error {
	label, last := "kafka-lookup", contenders[len(contenders)-1]
	for _, c := range contenders {
		peak, err := memoryOf(c.pid, "VmHWM")
		if err != nil {
			return err
		}
		f := c.figures
		fmt.Printf("%-12s %-16s %8.0f events/s (%.0f to %.0f), %4.0f MiB; CPU an event: engine %.0f ns, broker %.0f ns", label, c.name,
			f.median("speed"), slices.Min(f["speed"]), slices.Max(f["speed"]), peak, f.median("engine"), f.median("broker"))
		if b.Flink && c != last {
			fmt.Printf("; %.2f times Flink's speed", f.median("speed")/last.figures.median("speed"))
		}
		fmt.Println()
		label = ""
	}
	return nil
}
