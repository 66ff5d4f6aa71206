package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

const (
	singleConnections = 64
	singleDuration    = 5 * time.Second
)

// idle measures a server with an empty data folder: with the binary read from disk, and with a copy just written.
// Some kernels keep a file just written in pages of 2 MB, and count each whole once the process touches it.
func (b *bench) idle(ctx context.Context) error {
	binary, copied := b.Binary, filepath.Join(b.scratch, "copy")
	defer func() { b.Binary = binary }()
	s := samples{}
	for range b.Runs {
		for _, state := range []string{"written", "read"} {
			prepare := command(ctx, "cp", "--reflink=never", binary, copied)
			if state == "read" {
				prepare = command(ctx, "dd", "of="+copied, "oflag=nocache", "conv=notrunc,fdatasync", "count=0", "status=none")
			}
			if err := prepare.Run(); err != nil {
				return err
			}
			b.Binary = copied
			server, err := b.start(ctx)
			if err != nil {
				return err
			}
			time.Sleep(time.Second)
			memory, err := server.memory("VmRSS")
			server.stop()
			if err != nil {
				return err
			}
			s.add(state, memory*(1<<20)/1e6)
			s.add(state+" ready", server.startup.Seconds()*1000)
		}
	}
	for _, state := range []string{"read", "written"} {
		fmt.Printf("idle        %.1f MB, and ready in %.0f ms, with the binary just %s\n", s.median(state), s.median(state+" ready"), state)
	}
	return nil
}

// single posts one event a request and reads back its enriched row, by turns with the ceiling.
func (b *bench) single(ctx context.Context) error {
	sides := []struct {
		name    string
		measure func() (repetition, error)
	}{
		{"joinery", func() (repetition, error) { return b.singleRate(ctx) }},
		{"ceiling", func() (repetition, error) { return b.ceiling(1) }},
		{"bulk", func() (repetition, error) { return b.ceiling(eventsPerPost) }},
	}
	rates, costs := samples{}, samples{}
	for range b.Runs {
		for _, side := range sides {
			run, err := side.measure()
			if err != nil {
				return err
			}
			rates.add(side.name, run.rate())
			costs.add(side.name, float64(run.cpu.Microseconds())/float64(run.posts))
		}
	}
	fmt.Printf("single      Joinery %.0f requests/s, %.0f%% of the ceiling's %.0f; with 1,000 events a post the ceiling is %.0f events/s\n",
		rates.median("joinery"), 100*rates.median("joinery")/rates.median("ceiling"), rates.median("ceiling"), rates.median("bulk")*eventsPerPost)
	fmt.Printf("single      CPU for a request, with its client's: Joinery %.0f µs, and the ceiling %.0f%% of that\n",
		costs.median("joinery"), 100*costs.median("ceiling")/costs.median("joinery"))
	return nil
}

func (b *bench) singleRate(ctx context.Context) (repetition, error) {
	s, bodies, err := b.startWith(ctx, workloads[0], 1)
	if err != nil {
		return repetition{}, err
	}
	defer s.stop()
	before := s.cpuTime()
	run, err := repeat(s.address, func(p *poster, number int) error {
		event := bodies[number%len(bodies)]
		reply, err := p.post(ordersPath+"?return=result", event)
		// The enriched row starts with the event's own fields.
		if _, after, _ := bytes.Cut(reply, event[:len(event)-len("}\n")]); err == nil && !bytes.HasPrefix(after, []byte(`,"user_name":`)) {
			return fmt.Errorf("the reply to %s is %s", event, reply)
		}
		return err
	})
	run.cpu += s.cpuTime() - before
	return run, err
}

// A repetition is what repeat did. Its CPU is that of this process.
type repetition struct {
	posts        int
	elapsed, cpu time.Duration
}

func (r repetition) rate() float64 { return float64(r.posts) / r.elapsed.Seconds() }

// repeat makes one post after another on each of singleConnections, for singleDuration.
func repeat(address string, post func(p *poster, number int) error) (repetition, error) {
	var sent atomic.Int64
	began, cpu := time.Now(), cpuTime(os.Getpid())
	err := onConnections(address, singleConnections, func(p *poster, _ int) (err error) {
		for err == nil && time.Since(began) < singleDuration {
			err = post(p, int(sent.Add(1)))
		}
		return err
	})
	return repetition{int(sent.Load()), time.Since(began), cpuTime(os.Getpid()) - cpu}, err
}
