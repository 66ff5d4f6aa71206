package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	eventsPerPost   = 1000
	bulkConnections = 8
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
func (b *bench) buffer() []byte {
	if b.received == nil {
		b.received = slices.Repeat([]byte{1}, b.Events*receivedPerEvent+(2<<20))
	}
	return b.received
}

func (b *bench) throughput(ctx context.Context, w workload) (t throughput, err error) {
	script, err := b.script(w)
	if err != nil {
		return t, err
	}
	bodies, err := b.bodies(w, eventsPerPost)
	if err != nil {
		return t, err
	}
	buffer := b.buffer()
	s, err := b.start(ctx)
	if err != nil {
		return t, err
	}
	defer s.stop()
	// Flink's clock covers loading the users in the live join, and in no other workload.
	began := time.Now()
	if err := s.sql(script); err != nil {
		return t, err
	}
	sub, err := subscribe(s, buffer)
	if err != nil {
		return t, err
	}
	if w.name != "live-join" {
		began = time.Now()
	}
	serverCPU, clientCPU := cpuTime(s.process.Process.Pid), cpuTime(os.Getpid())
	last, err := postAll(s, "/v1/tables/"+w.stream+"/events", bodies)
	if err != nil {
		return t, err
	}
	ended, err := sub.wait(ctx, last)
	if err != nil {
		return t, err
	}
	perEvent := func(d time.Duration) float64 { return float64(d) / float64(b.Events) }
	t.serverCPU, t.clientCPU = perEvent(cpuTime(s.process.Process.Pid)-serverCPU), perEvent(cpuTime(os.Getpid())-clientCPU)
	t.EventsPerSecond = float64(b.Events) / ended.Sub(began).Seconds()
	if t.PeakMiB, err = s.memory("VmHWM"); err != nil {
		return t, err
	}
	if got, want := sub.fold(), b.expected[w.name]; got != want {
		return t, fmt.Errorf("the subscriber's rows sum up to %+v, not %+v", got, want)
	}
	return t, nil
}

// postAll sends every body once, and returns the last transaction.
func postAll(s *server, path string, bodies [][]byte) (uint64, error) {
	var next atomic.Int64
	var connections errgroup.Group
	last := make([]uint64, bulkConnections)
	for c := range last {
		connections.Go(func() error {
			p, err := dial(s.address)
			if err != nil {
				return err
			}
			defer p.Close()
			for i := next.Add(1) - 1; i < int64(len(bodies)); i = next.Add(1) - 1 {
				reply, err := p.post(path, bodies[i])
				if err != nil {
					return err
				}
				last[c] = seqOf(reply)
			}
			return nil
		})
	}
	err := connections.Wait()
	return slices.Max(last), err
}
