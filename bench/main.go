// Command bench measures the joinery binary from outside, beside Apache Flink and this machine's ceiling.
// docs/performance.md describes each measurement.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	Parts                     []string
	Events, Runs, Connections int
	BacklogEvents             int
	Flink                     bool
	Binary, Profiles          string

	NexmarkEvents, NexmarkRuns, FlinkSeconds int
	Queries, Answers                         string
}

// A part is one measurement, which prints its own lines.
type part struct {
	name    string
	measure func(*bench, context.Context) error
}

func parts() (all []part) {
	for _, w := range workloads {
		all = append(all, part{w.name, func(b *bench, ctx context.Context) error { return b.compare(ctx, w, warm) }})
	}
	all = append(all, part{"cold", (*bench).cold}, part{"kafka-lookup", (*bench).kafkaLookup})
	return append(all, part{"idle", (*bench).idle}, part{"single", (*bench).single}, part{"latency", (*bench).latency},
		part{"subscribers", (*bench).subscribers}, part{"filters", (*bench).filters}, part{"readers", (*bench).readers},
		part{"writers", (*bench).writers},
		part{"kafka", (*bench).kafka}, part{"replica", (*bench).replica}, part{"tenfold", (*bench).tenfold}, part{"nexmark", (*bench).nexmark})
}

func main() {
	var (
		o     options
		names []string
	)
	for _, p := range parts() {
		names = append(names, p.name)
	}
	events := flag.Uint("events", 0, "events in each run (default 3000000, and 1000000 for nexmark and kafka-lookup)")
	runs := flag.Uint("runs", 0, "runs of each side, of which the median is reported (default 5, and 1 of Joinery for nexmark)")
	flag.IntVar(&o.Connections, "connections", 32, "connections that send bulk posts")
	flag.BoolVar(&o.Flink, "flink", true, "run Flink too, which needs a JDK 17, and micromamba or FLINK_LIB; without it, nexmark goes by its saved answers")
	flag.StringVar(&o.Binary, "binary", "", "a joinery binary to measure, instead of building this checkout's")
	flag.StringVar(&o.Profiles, "profiles", "", "a folder for a CPU profile of each server")
	flag.StringVar(&o.Queries, "queries", "", "the Nexmark queries to run, such as q4,q19 (default all)")
	flag.StringVar(&o.Answers, "answers", "", "the file that keeps Flink's Nexmark results and times (default in the user's cache)")
	flag.IntVar(&o.FlinkSeconds, "flink-seconds", 12, "how long Flink repeats each Nexmark query, of which its fastest pass counts")
	flag.Parse()
	log.SetFlags(0)
	o.Events, o.NexmarkEvents = cmp.Or(int(*events), 3_000_000), cmp.Or(int(*events), 1_000_000)
	o.Runs, o.NexmarkRuns = cmp.Or(int(*runs), 5), cmp.Or(int(*runs), 1)
	o.BacklogEvents = cmp.Or(int(*events), 1_000_000)
	o.Parts = flag.Args()
	for _, name := range o.Parts {
		if !slices.Contains(names, name) {
			log.Fatalf("there is no part named %s; the parts are %s", name, strings.Join(names, ", "))
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) (err error) {
	b, err := prepare(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	for _, p := range parts() {
		if len(o.Parts) > 0 && !slices.Contains(o.Parts, p.name) {
			continue
		}
		if err := p.measure(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

// samples holds each figure of several runs.
type samples map[string][]float64

func (s samples) add(name string, figure float64) { s[name] = append(s[name], figure) }

func (s samples) median(name string) float64 {
	figures := slices.Sorted(slices.Values(s[name]))
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}
