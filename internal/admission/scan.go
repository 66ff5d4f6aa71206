package admission

import (
	"context"
	"time"
)

// timeSlice is how long a scan keeps a core while others wait for one.
const timeSlice = 5 * time.Millisecond

// A Scan is one admitted read. It is for one goroutine. A nil Scan is a read that needs no admission.
type Scan struct {
	pool   *Pool
	client *Client
	// ownsClient is set if the caller gave no Client, so that the result is theirs as soon as the scan ends.
	ownsClient bool
	name       string
	share      *share
	bytes      int64
	turnBegan  time.Time // zero while the scan has no core
}

// Begin waits until a scan of the named table or view can have so many bytes. One that wants more than its share gets
// all of that, and so runs alone. The scan must call Work before it reads, and End when it is done.
func (p *Pool) Begin(ctx context.Context, name string, bytes int64) (*Scan, error) {
	s := &Scan{pool: p, name: name, share: p.joinShare(name)}
	s.client, _ = ctx.Value(clientKey{}).(*Client)
	if s.client == nil {
		s.client, s.ownsClient = new(Client), true
	}
	s.client.scan = s
	if err := s.Resize(ctx, bytes); err != nil {
		s.End()
		return nil, err
	}
	return s, nil
}

// Resize gives up the scan's memory, and waits until it can have so many bytes instead.
func (s *Scan) Resize(ctx context.Context, bytes int64) error {
	s.Pause()
	s.freeMemory()
	bytes = min(bytes, s.pool.shareBytes())
	for _, r := range []*resource{&s.share.resource, &s.pool.scans} {
		if err := s.pool.await(ctx, s.client, r, bytes); err != nil {
			if r == &s.pool.scans {
				s.share.give(bytes)
			}
			return err
		}
	}
	s.note(bytes)
	return nil
}

// TryGrow reports whether the scan has so many bytes in all, after taking what it lacks if that needs no wait.
func (s *Scan) TryGrow(bytes int64) bool {
	lacking := min(bytes, s.pool.shareBytes()) - s.bytes
	if lacking <= 0 {
		return true
	}
	if !s.share.tryTake(lacking) {
		return false
	}
	if !s.pool.scans.tryTake(lacking) {
		s.share.give(lacking)
		return false
	}
	s.note(lacking)
	return true
}

func (s *Scan) note(bytes int64) {
	s.bytes += bytes
	s.client.note(&s.share.resource, bytes)
	s.client.note(&s.pool.scans, bytes)
}

func (s *Scan) freeMemory() {
	s.share.give(s.bytes)
	s.pool.scans.give(s.bytes)
	s.note(-s.bytes)
}

// Work returns once the scan has a core, or with ctx's error. A scan calls it often, to let the others have their turns.
func (s *Scan) Work(ctx context.Context) error {
	if s == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if !s.turnBegan.IsZero() && (s.pool.cores.waiting.Load() == 0 || time.Since(s.turnBegan) < timeSlice) {
		return nil
	}
	s.Pause()
	if err := s.pool.cores.take(ctx, 1); err != nil {
		return err
	}
	s.turnBegan = time.Now()
	return nil
}

// Pause gives up the core until the next Work. A scan calls it before it waits for anything else, such as its client.
func (s *Scan) Pause() {
	if s != nil && !s.turnBegan.IsZero() {
		s.turnBegan = time.Time{}
		s.pool.cores.give(1)
	}
}

// HandOver is called before the scan passes rows to code that may block. A Client says itself when it does.
func (s *Scan) HandOver() {
	if s != nil && s.ownsClient {
		s.Pause()
	}
}

// resultStep is how much memory a result takes at a time. A smaller result takes none.
const resultStep = 256 << 10

// Keep counts bytes that the scan adds to its client's result, or takes out of it. It may pause to wait for room.
func (s *Scan) Keep(ctx context.Context, bytes int64) error {
	if s == nil {
		return nil
	}
	c := s.client
	c.result += bytes
	for !c.isLarge && c.result > c.reserved+resultStep {
		if s.pool.results.tryTake(resultStep) {
			c.reserved += resultStep
			c.note(&s.pool.results, resultStep)
			continue
		}
		s.Pause()
		if err := s.pool.await(ctx, c, &s.pool.largeResult, 1); err != nil {
			return err
		}
		c.isLarge = true
		c.note(&s.pool.largeResult, 1)
	}
	return nil
}

// End frees what the scan holds, but for a result that a Client has yet to send.
func (s *Scan) End() {
	if s == nil {
		return
	}
	s.Pause()
	s.freeMemory()
	s.pool.leaveShare(s.name)
	s.client.scan = nil
	if s.ownsClient {
		s.client.Release()
	}
}
