package admission

import (
	"context"
	"time"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// scanBytes is about what any scan holds: its iterators or its window on the log, a batch of rows, and their text.
	scanBytes = 1 << 20
	// smallBytes is the size of snapshot, and of result, that scanBytes covers too. A result grows in steps of it.
	smallBytes = 256 << 10
	// pollInterval is how often a scan tries again for memory that no semaphore gives out.
	pollInterval = 20 * time.Millisecond
)

// A Scan is one admitted read. It is for one goroutine. A nil Scan is a read that needs no admission.
type Scan struct {
	pool   *Pool
	client *Client
	// ownsClient is set if the caller gave no Client, so that the result is theirs as soon as the scan ends.
	ownsClient bool
	name       string
	held       []holding
	charged    int64 // to the client's account
	turn       turn
}

type exemptKey struct{}

// Exempt returns a context whose reads need no admission. It is for the engine's own work, which must not be refused.
func Exempt(ctx context.Context) context.Context { return context.WithValue(ctx, exemptKey{}, true) }

// Begin waits until there is memory for a scan of the named table or view. The scan must call Work before it reads,
// and End when it is done.
func (p *Pool) Begin(ctx context.Context, name string) (*Scan, error) {
	if ctx.Value(exemptKey{}) != nil {
		return nil, nil
	}
	s := &Scan{pool: p, name: name, turn: turn{pool: p}}
	s.client, _ = ctx.Value(clientKey{}).(*Client)
	if s.client == nil {
		s.client, s.ownsClient = new(Client), true
	}
	s.client.scan = s
	for _, r := range []*resource{&p.joinShare(name).resource, &p.scans} {
		if err := p.await(ctx, s.client, r, scanBytes); err != nil {
			s.End()
			return nil, err
		}
		s.hold(r, scanBytes)
	}
	if err := s.poll(ctx, &p.scans, func() (bool, error) { return s.charge(scanBytes), nil }); err != nil {
		s.End()
		return nil, err
	}
	return s, nil
}

// charge reports whether the client's account has room for more of the scan.
func (s *Scan) charge(bytes int64) bool {
	if s.client.Account == nil {
		return true
	}
	fits := s.client.Account.Scans.TryAdd(bytes, s.charged)
	if fits {
		s.charged += bytes
	}
	return fits
}

// poll queues for a resource until try is done.
func (s *Scan) poll(ctx context.Context, r *resource, try func() (done bool, err error)) error {
	if done, err := try(); done {
		return err
	}
	err := s.pool.queue(ctx, s.client, r, func(ctx context.Context) error {
		for {
			if err := retry.Sleep(ctx, pollInterval); err != nil {
				return err
			}
			if done, err := try(); done {
				return err
			}
		}
	})
	if a := s.client.Account; err != nil && problem.From(err, "").Code == problem.Overloaded && a != nil && a.isShort() {
		return a.Refusal()
	}
	return err
}

func (s *Scan) hold(r *resource, amount int64) {
	s.held = append(s.held, holding{r, amount})
	s.client.note(r, amount)
}

// Snapshot has the scan count the memory that its snapshot keeps from being freed. take takes one and returns that
// size. While there is no room for it, drop gives it up and the scan tries again, since a later one may be smaller.
// Unless Snapshot fails, the last one that was taken is the scan's.
func (s *Scan) Snapshot(ctx context.Context, take func() (bytes int64, err error), drop func()) error {
	if s == nil {
		_, err := take()
		return err
	}
	snapshots := &s.pool.snapshots
	return s.poll(ctx, snapshots, func() (done bool, err error) {
		bytes, err := take()
		if err != nil || bytes <= smallBytes {
			return true, err
		}
		bytes = min(bytes, snapshots.size)
		if snapshots.tryTake(bytes) {
			if s.charge(bytes) {
				s.hold(snapshots, bytes)
				return true, nil
			}
			snapshots.give(bytes)
		}
		drop()
		return false, nil
	})
}

// Work returns once the scan has a core, or with ctx's error. A scan calls it often, to let the others have their turns.
func (s *Scan) Work(ctx context.Context) error {
	if s == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return s.turn.renew(ctx)
}

// Waited returns how long the scan has waited for others since it began to read.
func (s *Scan) Waited() time.Duration {
	if s == nil {
		return 0
	}
	return s.turn.waited
}

// Pause gives up the core until the next Work. A scan calls it before it waits for anything else, such as its client.
func (s *Scan) Pause() {
	if s != nil {
		s.turn.end()
	}
}

// HandOver is called before the scan passes rows to code that may block. A Client says itself when it does.
func (s *Scan) HandOver() {
	if s != nil && s.ownsClient {
		s.Pause()
	}
}

// Keep counts bytes that the scan adds to its client's result, or takes out of it. It may pause to wait for room.
func (s *Scan) Keep(ctx context.Context, bytes int64) error {
	if s == nil {
		return nil
	}
	c, p := s.client, s.pool
	c.result += bytes
	if c.result > p.limits.LargestResult {
		return problem.New(problem.QueryFailed, "the results of one request may take at most %d MB of memory; "+
			"add a LIMIT, or make it a view and page through its rows", p.limits.LargestResult>>20)
	}
	for !c.isLarge && c.result > c.reserved+smallBytes {
		if p.results.tryTake(smallBytes) {
			c.reserved += smallBytes
			c.note(&p.results, smallBytes)
			continue
		}
		s.Pause()
		asked := time.Now()
		err := p.await(ctx, c, &p.largeResult, 1)
		s.turn.waited += time.Since(asked)
		if err != nil {
			return err
		}
		c.isLarge = true
		c.note(&p.largeResult, 1)
		// What it had reserved is left to the small results, which then need not wait for the large ones.
		c.note(&p.results, -c.reserved)
		p.results.give(c.reserved)
		c.reserved = 0
	}
	if !c.chargeResult() {
		p.refused.Add(1)
		return c.Account.Refusal()
	}
	return nil
}

// End frees what the scan holds, but for a result that a Client has yet to send.
func (s *Scan) End() {
	if s == nil {
		return
	}
	s.Pause()
	for _, h := range s.held {
		s.client.note(h.of, -h.amount)
		h.of.give(h.amount)
	}
	if s.charged > 0 {
		s.client.Account.Scans.Add(-s.charged)
	}
	s.pool.leaveShare(s.name)
	s.client.scan = nil
	if s.ownsClient {
		s.client.Release()
	}
}
