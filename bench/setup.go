package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// A workload is one of the queries in workloads/, and the stream that feeds it.
type workload struct {
	name, stream string
	aggregates   bool
}

var workloads = []workload{{"lookup", "orders", false}, {"wordcount", "words", true}, {"join-agg", "orders", true}, {"live-join", "orders", false}}

// A bench holds what every measurement shares.
type bench struct {
	options
	data     string // the generated inputs
	scratch  string
	expected map[string]result
	received []byte // for the subscriber, reused
}

// A result sums up a query's rows. gen.py defines the checksum.
type result struct {
	Rows     int64  `json:"rows"`
	Checksum uint64 `json:"checksum,string"`
}

func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = os.Stderr
	return cmd
}

func prepare(ctx context.Context, o options) (*bench, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	b := &bench{options: o, data: inputsFolder(filepath.Join(cache, "joinery"), o.Events)}
	needsInputs := func(part string) bool { return part != "nexmark" && part != "kafka-lookup" } // which make their own
	if len(o.Parts) == 0 || slices.ContainsFunc(o.Parts, needsInputs) {
		if err := b.loadInputs(ctx); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(filepath.Dir(b.data), 0o755); err != nil {
		return nil, err
	}
	// Data folders go beside the inputs, since the system's temporary folder may be in memory.
	if b.scratch, err = os.MkdirTemp(filepath.Dir(b.data), "bench-run-"); err != nil || b.Binary != "" {
		return b, err
	}
	b.Binary = filepath.Join(b.scratch, "joinery")
	build := command(ctx, "go", "build", "-o", b.Binary, "./cmd/server")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as a release is built
	return b, build.Run()
}

func inputsFolder(parent string, events int) string {
	return filepath.Join(parent, "bench-"+strconv.Itoa(events))
}

// withEvents returns a bench whose inputs have another number of events.
func (b *bench) withEvents(ctx context.Context, events int) (*bench, error) {
	other := &bench{options: b.options, data: inputsFolder(filepath.Dir(b.data), events), scratch: b.scratch}
	other.Events = events
	return other, other.loadInputs(ctx)
}

// loadInputs reads the workloads' expected results, after generating their inputs if need be.
func (b *bench) loadInputs(ctx context.Context) error {
	expected := filepath.Join(b.data, "expected.json")
	if _, err := os.Stat(expected); err != nil {
		fmt.Fprintln(os.Stderr, "generating the inputs in", b.data)
		if err := command(ctx, "python3", "bench/gen.py", b.data, strconv.Itoa(b.Events)).Run(); err != nil {
			return err
		}
	}
	content, err := os.ReadFile(expected)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, &struct{ Workloads *map[string]result }{&b.expected})
}

// script defines the tables, and the workload's query as the view "result".
func (b *bench) script(w workload) (string, error) {
	query, err := os.ReadFile(filepath.Join("bench", "workloads", w.name+".sql"))
	tables := "CREATE TABLE words (word STRING, frequency BIGINT);"
	if w.stream == "orders" {
		tables = `CREATE TABLE orders (order_id BIGINT, user_id BIGINT, amount BIGINT, product STRING, order_time STRING, proctime AS PROCTIME());
			CREATE TABLE users (id BIGINT PRIMARY KEY NOT ENFORCED, user_name STRING, age BIGINT, city STRING)
			WITH ('connector' = 'filesystem', 'path' = 'users.csv', 'format' = 'csv');`
	}
	return tables + "CREATE VIEW result AS " + string(query), err
}
