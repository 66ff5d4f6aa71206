package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

const (
	eventsPerPost = 1000
	ordersPath    = "/v1/tables/orders/events"
	// receivedPerEvent is more than any workload streams for one event.
	receivedPerEvent = 200
)

// A throughput is one run of a workload, on either engine.
type throughput struct {
	EventsPerSecond float64 `json:"events_per_second"`
	PeakMiB         float64 `json:"peak_rss_mib"`
	// serverCPU and clientCPU are in nanoseconds an event.
	serverCPU, clientCPU float64
}

func (b *bench) bodies(w workload, lines int) ([][]byte, error) {
	events, err := os.ReadFile(filepath.Join(b.data, w.stream+".ndjson"))
	return splitLines(events, lines), err
}

// buffer returns memory for the subscriber that is already paged in.
func (b *bench) buffer() []byte { return b.bufferOf(b.Events * receivedPerEvent) }

func (b *bench) bufferOf(size int) []byte {
	size += 2 * readSize
	if len(b.received) < size {
		b.received = slices.Repeat([]byte{1}, size)
	}
	return b.received
}

// startWith starts a server with a workload's view, and returns its events in bodies of so many lines.
func (b *bench) startWith(ctx context.Context, w workload, lines int) (*server, [][]byte, error) {
	bodies, err := b.bodies(w, lines)
	if err != nil {
		return nil, nil, err
	}
	runtime.GC() // rather than during the run
	s, err := b.start(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := b.define(s, w); err != nil {
		s.stop()
		return nil, nil, err
	}
	return s, bodies, nil
}

// throughput posts a workload's events, so many times over.
func (b *bench) throughput(ctx context.Context, w workload, c condition, passes int) (t throughput, err error) {
	buffer := b.buffer()
	s, bodies, err := b.startWith(ctx, w, eventsPerPost)
	if err != nil {
		return t, err
	}
	defer s.stop()
	if c == firstTrial {
		s.connections = firstTrialConnections
	} else if err := b.warmUp(ctx, s, w, bodies[:(len(bodies)+2)/3], buffer); err != nil {
		return t, err
	}
	// Each pass adds the same again: to the totals of an aggregate, and to the rows of any other view.
	want, divisor := b.expected[w.name], int64(passes)
	if !w.aggregates {
		want, divisor = result{want.Rows * divisor, want.Checksum * uint64(passes)}, 1
	}
	var got result
	var total passCost
	for pass := range passes {
		sub, err := total.add(ctx, s, w, bodies, buffer, pass == 0)
		if err != nil {
			return t, err
		}
		// The server stands still during the check, lest it catch up on its checkpoints with the clock stopped.
		if err := s.paused(func() {
			folded := sub.fold(divisor)
			got = result{got.Rows + folded.Rows, got.Checksum + folded.Checksum}
		}); err != nil {
			return t, err
		}
	}
	if got != want {
		return t, fmt.Errorf("the subscriber's rows sum up to %+v, not %+v", got, want)
	}
	events := float64(passes * b.Events)
	t.serverCPU, t.clientCPU = float64(total.server)/events, float64(total.client)/events
	t.EventsPerSecond = events / total.elapsed.Seconds()
	t.PeakMiB, err = s.memory("VmHWM")
	return t, err
}

// passCost is what some passes took, on the clock and on the processor.
type passCost struct{ elapsed, server, client time.Duration }

// add makes one more pass, and returns its subscriber.
func (c *passCost) add(ctx context.Context, s *server, w workload, bodies [][]byte, buffer []byte, first bool) (*subscriber, error) {
	query := "?from=now"
	if first {
		query = ""
	}
	sub, err := subscribe(s, query, buffer)
	if err != nil {
		return nil, err
	}
	// Flink's clock covers loading the users in the live join, and in no other workload.
	began := time.Now()
	if first && w.name == "live-join" {
		began = s.defined
	}
	serverCPU, clientCPU := s.cpuTime(), cpuTime(os.Getpid())
	last, err := postAll(s, "/v1/tables/"+w.stream+"/events", bodies)
	if err != nil {
		return nil, err
	}
	ended, err := sub.wait(ctx, last)
	*c = passCost{c.elapsed + ended.Sub(began), c.server + s.cpuTime() - serverCPU, c.client + cpuTime(os.Getpid()) - clientCPU}
	return sub, err
}

// warmUp has the process fault in its code and its heap, as Flink's untimed passes do, and then starts the view afresh.
func (b *bench) warmUp(ctx context.Context, s *server, w workload, bodies [][]byte, buffer []byte) error {
	sub, err := subscribe(s, "", buffer)
	if err != nil {
		return err
	}
	last, err := postAll(s, "/v1/tables/"+w.stream+"/events", bodies)
	if err == nil {
		_, err = sub.wait(ctx, last)
	}
	if err == nil {
		err = s.sql("DROP TABLE " + w.stream + " CASCADE; DROP TABLE IF EXISTS users")
	}
	if err != nil {
		return err
	}
	return b.define(s, w)
}

func (b *bench) define(s *server, w workload) error {
	script, err := b.script(w)
	if err != nil {
		return err
	}
	s.defined = time.Now()
	return s.sql(script)
}

// postAll sends every body, and returns the last transaction.
func postAll(s *server, path string, bodies [][]byte) (uint64, error) {
	var next atomic.Int64
	last := make([]uint64, s.connections)
	err := onConnections(s.address, s.connections, func(p *poster, c int) error {
		for i := next.Add(1) - 1; i < int64(len(bodies)); i = next.Add(1) - 1 {
			if s.keyed {
				p.key = fmt.Sprint(i)
			}
			reply, err := p.post(path, bodies[i])
			if err != nil {
				return err
			}
			last[c] = seqOf(reply)
		}
		return nil
	})
	return slices.Max(last), err
}
