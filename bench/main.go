// Command bench measures the joinery binary from outside, as a user would run it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"github.com/alecthomas/kong"
)

type options struct {
	Workloads []string `arg:"" optional:"" help:"Which of lookup, wordcount, join-agg and live-join to run; all by default."`
	Events    int      `default:"3000000" help:"Events in each run."`
	Runs      int      `default:"5" help:"Runs of each side, of which the median is reported."`
	Binary    string   `help:"A joinery binary to measure, instead of building this checkout's."`
}

func main() {
	var o options
	kong.Parse(&o, kong.Name("bench"), kong.Description("Measures Joinery on loopback. Run it from the root of the checkout."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	b, err := prepare(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	for _, w := range workloads {
		if len(o.Workloads) > 0 && !slices.Contains(o.Workloads, w.name) {
			continue
		}
		var runs []throughput
		for range o.Runs {
			result, err := b.throughput(ctx, w)
			if err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
			runs = append(runs, result)
		}
		fmt.Printf("%-10s %9.0f events/s  %4.0f MiB  server %4.0f ns/event  client %4.0f ns/event\n", w.name,
			median(runs, func(t throughput) float64 { return t.EventsPerSecond }), median(runs, func(t throughput) float64 { return t.PeakMiB }),
			median(runs, func(t throughput) float64 { return t.serverCPU }), median(runs, func(t throughput) float64 { return t.clientCPU }))
	}
	return nil
}

func median[T any](runs []T, figure func(T) float64) float64 {
	figures := make([]float64, len(runs))
	for i, r := range runs {
		figures[i] = figure(r)
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}
