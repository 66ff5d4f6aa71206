package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// nexmark runs each chosen query on Flink and then on Joinery. Without -flink, it goes by Flink's saved answers.
func (b *bench) nexmark(ctx context.Context) error {
	queries, err := chooseQueries(b.Queries)
	if err != nil {
		return err
	}
	events, err := newEventSet(b.scratch, b.NexmarkEvents, time.Millisecond, 2)
	if err != nil {
		return err
	}
	savedAt := cmp.Or(b.Answers, filepath.Join(filepath.Dir(b.data), fmt.Sprintf("nexmark-%d.json", events.count)))
	saved, err := loadAnswers(savedAt)
	if err != nil {
		return err
	}
	var ratios []float64
	var failures []error
	for _, q := range queries {
		var ratio float64
		var err error
		if b.Flink {
			b.received = nil
			debug.FreeOSMemory() // for Flink's heap
			err = errors.Join(events.askFlink(ctx, "bench/flink/nexmark", b.FlinkSeconds, saved, q), saved.save(savedAt))
		}
		if err == nil {
			ratio, err = b.compareQuery(ctx, events, q, saved[q.name])
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil: // the other queries are still worth their minutes
			fmt.Printf("nexmark %-3s failed\n", q.name)
			failures = append(failures, fmt.Errorf("%s: %w", q.name, err))
		case ratio > 0:
			ratios = append(ratios, ratio)
		}
	}
	if len(ratios) > 0 {
		fmt.Printf("nexmark     over %d queries of %d events, the ratio's geometric mean is %.2f and its lowest %.2f\n",
			len(ratios), events.count, geometricMean(ratios), slices.Min(ratios))
	}
	return errors.Join(failures...)
}

func chooseQueries(names string) (chosen []query, err error) {
	all := nexmarkQueries()
	if names == "" {
		return all, nil
	}
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(all, func(q query) bool { return q.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no query named %q; they are q0 to q%d", name, len(all)-1)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// compareQuery prints a query's line, and returns Joinery's speed over Flink's, or 0 if that is not known.
func (b *bench) compareQuery(ctx context.Context, events *eventSet, q query, flink answer) (float64, error) {
	s, known := samples{}, flink.Fingerprint == events.fingerprint(q)
	for range b.NexmarkRuns {
		got, err := b.timeQuery(ctx, events, q, s)
		if err != nil {
			return 0, err
		}
		if known && got != flink.result {
			return 0, fmt.Errorf("the subscriber's rows sum up to %+v, and Flink's to %+v", got, flink.result)
		}
	}
	fmt.Printf("nexmark %-3s Joinery %8.0f events/s (%7.0f to %7.0f), %4.0f MiB, %5.0f ns of CPU an event and %3.0f in its client; ", q.name,
		s.median("speed"), slices.Min(s["speed"]), slices.Max(s["speed"]), s.median("memory"), s.median("server"), s.median("client"))
	if !known {
		fmt.Println("NOT CHECKED: Flink has not answered this query on these events")
		return 0, nil
	}
	speed := float64(events.count) / flink.Seconds
	fmt.Printf("Flink %7.0f events/s; ratio %5.2f; the same %d rows\n", speed, s.median("speed")/speed, flink.Rows)
	return s.median("speed") / speed, nil
}

// timeQuery adds one run's figures to into: on a new server, after a third of a pass has warmed it up.
func (b *bench) timeQuery(ctx context.Context, events *eventSet, q query, into samples) (result, error) {
	s, err := b.startAs(ctx, q.name, events.dir)
	if err != nil {
		return result{}, err
	}
	defer s.stop()
	warmUp, err := events.run(ctx, s, q, (min(len(events.bodies), bodiesPerPass)+2)/3, b.received)
	if err != nil {
		return result{}, err
	}
	buffer := b.bufferOf(4 * warmUp.received)
	runtime.GC() // rather than during the run
	run, err := events.run(ctx, s, q, len(events.bodies), buffer)
	if err != nil {
		return result{}, err
	}
	peak, err := s.memory("VmHWM")
	into.add("speed", float64(events.count)/run.elapsed.Seconds())
	into.add("server", float64(run.server)/float64(events.count))
	into.add("client", float64(run.client)/float64(events.count))
	into.add("memory", peak)
	return run.result, err
}

func geometricMean(figures []float64) float64 {
	var logs float64
	for _, figure := range figures {
		logs += math.Log(figure)
	}
	return math.Exp(logs / float64(len(figures)))
}
