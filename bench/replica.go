package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

// replica measures what the lookup workload costs one replica of each kind, and the servers beside it, until Kafka has every row.
func (b *bench) replica(ctx context.Context) error {
	settings, err := testservices.Share("kafka", "redis")
	if err != nil {
		return err
	}
	defer testservices.StopAll()
	_, broker, _ := strings.Cut(settings[0], "=")
	_, redis, _ := strings.Cut(settings[1], "=")
	bodies, err := b.bodies(workloads[0], eventsPerPost)
	if err != nil {
		return err
	}
	figures := map[string]samples{"embedded": {}, "flink": {}}
	for range b.Runs {
		for _, engine := range []string{"embedded", "flink"} {
			if err := b.runReplica(ctx, engine, broker, redis, bodies, figures[engine]); err != nil {
				return err
			}
		}
	}
	for _, engine := range []string{"embedded", "flink"} {
		f := figures[engine]
		fmt.Printf("replica     --engine %-8s %7.0f events/s, %3.0f MiB; CPU an event: replica %.0f ns, Kafka, Redis and kernel %.0f ns; %.0f bytes an event on loopback, posts aside\n",
			engine, f.median("rate"), f.median("memory"), f.median("own"), f.median("others"), f.median("bytes"))
	}
	return nil
}

func (b *bench) runReplica(ctx context.Context, engine, broker, redis string, bodies [][]byte, figures samples) error {
	script, err := b.script(workloads[0])
	if err != nil {
		return err
	}
	fleet := testservices.Topic()
	topic, args := "joinery."+fleet+".result", []string{"--kafka", broker}
	if engine == "embedded" {
		args, script = nil, script+fmt.Sprintf(`; CREATE TABLE sink WITH ('connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s',
			'format' = 'json', 'properties.compression.type' = 'snappy') AS SELECT * FROM result`, topic, broker)
	}
	path := filepath.Join(b.scratch, "replica.sql")
	if err := os.WriteFile(path, []byte(strings.Replace(script, "users.csv", filepath.Join(b.data, "users.csv"), 1)), 0o600); err != nil {
		return err
	}
	s, err := b.startAs(ctx, "replica", b.data, append(args, "--replica", "--engine", engine, "--fleet", fleet, "--redis", "redis://"+redis, "--sql", path)...)
	if err != nil {
		return err
	}
	defer s.stop()
	s.keyed = true
	began, sent := time.Now(), loopbackBytes()
	own, client, all := s.cpuTime(), cpuTime(os.Getpid()), machineCPUTime()
	last, err := postAll(s, ordersPath, bodies)
	if err == nil && engine == "embedded" {
		err = awaitSink(s, last)
	}
	if err != nil {
		return err
	}
	events := float64(b.Events)
	own, client, all = s.cpuTime()-own, cpuTime(os.Getpid())-client, machineCPUTime()-all
	sent = loopbackBytes() - sent
	for _, body := range bodies {
		sent -= int64(len(body))
	}
	figures.add("rate", events/time.Since(began).Seconds())
	figures.add("own", float64(own)/events)
	figures.add("others", float64(all-own-client)/events)
	figures.add("bytes", float64(sent)/events)
	peak, err := s.memory("VmHWM")
	figures.add("memory", peak)
	// Each transaction adds a marker, and there is at most one for a post.
	if records, countErr := countRecords(ctx, broker, topic); countErr != nil || records < int64(b.Events) || records > int64(b.Events+len(bodies)) {
		return errors.Join(countErr, fmt.Errorf("the topic has %d records", records))
	}
	return err
}

// numbersAfter returns the numbers that follow a label in a file of /proc.
func numbersAfter(path, label string) (numbers [7]int64) {
	text, _ := os.ReadFile(path) // Linux always has these
	_, rest, _ := strings.Cut(string(text), label)
	for i, field := range strings.Fields(rest)[:len(numbers)] {
		numbers[i], _ = strconv.ParseInt(field, 10, 64)
	}
	return numbers
}

// machineCPUTime leaves out the time that the processors were idle or waited for the disk.
func machineCPUTime() time.Duration {
	t := numbersAfter("/proc/stat", "cpu ")
	return time.Duration(t[0]+t[1]+t[2]+t[5]+t[6]) * 10 * time.Millisecond
}

func loopbackBytes() int64 { return numbersAfter("/proc/net/dev", "lo:")[0] }
