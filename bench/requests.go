package main

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strconv"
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
	s := samples{}
	for range b.Runs {
		rate, err := b.singleRate(ctx)
		if err != nil {
			return err
		}
		s.add("joinery", rate)
		for _, events := range []int{eventsPerPost, 1} {
			if rate, err = b.ceiling(events); err != nil {
				return err
			}
			s.add(strconv.Itoa(events), rate)
		}
	}
	fmt.Printf("single      Joinery %.0f requests/s, %.0f%% of the ceiling's %.0f; with 1,000 events a post the ceiling is %.0f events/s\n",
		s.median("joinery"), 100*s.median("joinery")/s.median("1"), s.median("1"), s.median("1000"))
	return nil
}

func (b *bench) singleRate(ctx context.Context) (float64, error) {
	s, bodies, err := b.startWith(ctx, workloads[0], 1)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	posts, elapsed, err := repeat(s.address, func(p *poster, number int) error {
		event := bodies[number%len(bodies)]
		reply, err := p.post(ordersPath+"?return=result", event)
		// The enriched row starts with the event's own fields.
		if _, after, _ := bytes.Cut(reply, event[:len(event)-len("}\n")]); err == nil && !bytes.HasPrefix(after, []byte(`,"user_name":`)) {
			return fmt.Errorf("the reply to %s is %s", event, reply)
		}
		return err
	})
	return float64(posts) / elapsed.Seconds(), err
}

// repeat makes one post after another on each of singleConnections, for singleDuration.
func repeat(address string, post func(p *poster, number int) error) (posts int, elapsed time.Duration, err error) {
	var sent atomic.Int64
	began := time.Now()
	err = onConnections(address, singleConnections, func(p *poster, _ int) (err error) {
		for err == nil && time.Since(began) < singleDuration {
			err = post(p, int(sent.Add(1)))
		}
		return err
	})
	return int(sent.Load()), time.Since(began), err
}
