package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	steadyRate = 5000
	// steadyDuration is long enough to meet the checkpoint that comes every minute.
	steadyDuration  = 65 * time.Second
	refreshInterval = 5 * time.Second
	preloadedPosts  = 500
)

// latency times events from when they were due to be sent until the subscriber has them. Meanwhile the users are
// refreshed, and a live join beside the lookup gives the checkpoint some state to write.
func (b *bench) latency(ctx context.Context) error {
	s, events, err := b.startWith(ctx, workloads[0], 1)
	if err != nil {
		return err
	}
	defer s.stop()
	bulk, err := b.bodies(workloads[0], eventsPerPost)
	if err == nil {
		err = s.sql("CREATE VIEW live AS SELECT o.*, u.city FROM orders o JOIN users u ON o.user_id = u.id")
	}
	if err == nil {
		_, err = postAll(s, ordersPath, bulk[:min(preloadedPosts, len(bulk))])
	}
	if err != nil {
		return err
	}
	sub, err := subscribe(s, "?from=now", b.buffer())
	if err != nil {
		return err
	}
	checkpoints := -s.metric("joinery_checkpoints_total")
	began := time.Now()
	seqs, refreshes, err := postSteadily(s, events, began)
	if err != nil {
		return err
	}
	if _, err := sub.wait(ctx, slices.Max(seqs)); err != nil {
		return err
	}
	checkpoints += s.metric("joinery_checkpoints_total")
	if !(checkpoints >= 1) {
		return errors.New("no checkpoint fell within the run")
	}
	delays := make([]float64, len(seqs))
	for i, seq := range seqs {
		delays[i] = sub.arrivalOf(seq).Sub(due(began, i)).Seconds() * 1000
	}
	slices.Sort(delays)
	fmt.Printf("latency     at %d requests/s: p50 %.1f ms, p99 %.1f ms, worst %.1f ms, across %.0f checkpoints and %d unchanged refreshes\n",
		steadyRate, delays[len(delays)/2], delays[len(delays)*99/100], delays[len(delays)-1], checkpoints, refreshes)
	return nil
}

func due(began time.Time, request int) time.Time {
	return began.Add(time.Duration(request) * time.Second / steadyRate)
}

// postSteadily returns the transaction of each request.
func postSteadily(s *server, events [][]byte, began time.Time) (seqs []uint64, refreshes int, err error) {
	seqs = make([]uint64, int(steadyRate*steadyDuration.Seconds()))
	var work errgroup.Group
	ready := make(chan int, len(seqs))
	work.Go(func() error {
		return onConnections(s.address, singleConnections, func(p *poster, _ int) error {
			for i := range ready {
				reply, err := p.post(ordersPath, events[i%len(events)])
				if err != nil {
					return err
				}
				seqs[i] = seqOf(reply)
			}
			return nil
		})
	})
	work.Go(func() (err error) {
		for ; err == nil && time.Since(began) < steadyDuration-refreshInterval; refreshes++ {
			time.Sleep(refreshInterval)
			_, err = s.call(http.MethodPost, "/v1/tables/users/refresh", "")
		}
		return err
	})
	for i := range seqs {
		time.Sleep(time.Until(due(began, i)))
		ready <- i
	}
	close(ready)
	err = work.Wait()
	return seqs, refreshes, err
}
