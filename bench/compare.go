package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// A condition is the state in which a workload finds the engines.
type condition int

const (
	warm condition = iota
	// firstTrial is a process that has done nothing yet, and a client with few connections.
	firstTrial
)

const firstTrialConnections = 4

// cold runs every workload as a first trial would.
func (b *bench) cold(ctx context.Context) error {
	fmt.Printf("cold        with no warm-up, and %d connections:\n", firstTrialConnections)
	for _, w := range workloads {
		if err := b.compare(ctx, w, firstTrial); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

// compare runs a workload on Joinery and Flink by turns, so that other load on the machine slows both alike.
func (b *bench) compare(ctx context.Context, w workload, c condition) error {
	s := samples{}
	for range b.Runs {
		t, err := b.throughput(ctx, w, c, 1)
		if err != nil {
			return err
		}
		s.add("speed", t.EventsPerSecond)
		s.add("memory", t.PeakMiB)
		s.add("server", t.serverCPU)
		s.add("client", t.clientCPU)
		if !b.Flink {
			continue
		}
		// The script fails unless Flink's result has the expected checksum.
		flink := command(ctx, "bench/flink/run", b.data, w.name)
		if c == firstTrial {
			flink.Env = append(flink.Environ(), "WARMUPS=0")
		}
		line, err := flink.Output()
		if err == nil {
			err = json.Unmarshal(line, &t)
		}
		if err != nil {
			return fmt.Errorf("running Flink: %w", err)
		}
		s.add("flink speed", t.EventsPerSecond)
		s.add("flink memory", t.PeakMiB)
	}
	fmt.Printf("%-11s Joinery %8.0f events/s (%.0f to %.0f), %4.0f MiB; CPU an event: server %.0f ns, client %.0f ns\n", w.name,
		s.median("speed"), slices.Min(s["speed"]), slices.Max(s["speed"]), s.median("memory"), s.median("server"), s.median("client"))
	if b.Flink {
		fmt.Printf("%-11s Flink   %8.0f events/s (%.0f to %.0f), %4.0f MiB; Joinery has %.2f times the speed in %.0f%% of the memory\n", "",
			s.median("flink speed"), slices.Min(s["flink speed"]), slices.Max(s["flink speed"]), s.median("flink memory"),
			s.median("speed")/s.median("flink speed"), 100*s.median("memory")/s.median("flink memory"))
	}
	return nil
}

// tenfold posts the events ten times over, between two ordinary runs.
func (b *bench) tenfold(ctx context.Context) error {
	for _, w := range workloads {
		var runs [3]throughput
		for i, passes := range [...]int{1, 10, 1} {
			var err error
			if runs[i], err = b.throughput(ctx, w, warm, passes); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
		fmt.Printf("tenfold     %-9s %8.0f events/s, %3.0f%% of the speed at a tenth of the events, %.0f MiB\n", w.name,
			runs[1].EventsPerSecond, 200*runs[1].EventsPerSecond/(runs[0].EventsPerSecond+runs[2].EventsPerSecond), runs[1].PeakMiB)
	}
	return nil
}
