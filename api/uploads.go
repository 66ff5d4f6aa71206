package api

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// tinyBody is the size up to which a body is never asked to make way, and so need not be listed.
	tinyBody = 4 << 10
	// smallBody is the size up to which a body may take the place of any larger upload.
	smallBody = 2 << 20
	// uploadPause is how long an upload must have sent nothing before a body of any size may take its place.
	uploadPause = time.Second
	rowsPoll    = 20 * time.Millisecond
)

// uploads shares the memory for bodies. When that runs out, the largest upload that is still arriving makes way for a
// small body, and one that has paused makes way for any. So a few slow clients cannot keep the others from posting.
type uploads struct {
	account  *admission.Account
	patience time.Duration
	// reserving keeps posts that decode at once from all failing for each other's sake.
	reserving sync.Mutex

	mu       sync.Mutex
	arriving map[*upload]struct{}
}

// An upload is a body that is being read, or is in use.
type upload struct {
	*buffer
	w        http.ResponseWriter
	reserved atomic.Int64
	lastRead atomic.Int64 // in Unix milliseconds
	evicted  atomic.Bool
}

// begin lists an upload as arriving, until end is called.
func (all *uploads) begin(u *upload) {
	u.lastRead.Store(time.Now().UnixMilli())
	all.mu.Lock()
	defer all.mu.Unlock()
	all.arriving[u] = struct{}{}
}

func (all *uploads) end(u *upload) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.arriving, u)
}

// grow makes an upload's buffer hold size bytes.
func (all *uploads) grow(u *upload, size int) error {
	bodies := &all.account.Bodies
	bodies.Add(int64(size) - u.reserved.Swap(int64(size)))
	for bodies.IsOverdrawnBy(int64(size)) && !bodies.FitsAlone() {
		if !all.evictFor(u) {
			return all.account.Refusal()
		}
	}
	u.grow(size)
	return nil
}

// reserveRows counts the decoded rows of an upload with it, since they can take twelve times its size. It waits for room.
func (all *uploads) reserveRows(ctx context.Context, u *upload, bytes int64) error {
	more := max(int64(cap(u.bytes))+bytes-u.reserved.Load(), 0)
	for began := time.Now(); !all.tryReserve(u, more); {
		if time.Since(began) > all.patience {
			return all.account.Refusal()
		}
		if err := retry.Sleep(ctx, rowsPoll); err != nil {
			return err
		}
	}
	return nil
}

func (all *uploads) tryReserve(u *upload, more int64) bool {
	all.reserving.Lock()
	defer all.reserving.Unlock()
	bodies := &all.account.Bodies
	bodies.Add(more)
	if bodies.IsOverdrawnBy(u.reserved.Load()+more) && !bodies.FitsAlone() {
		bodies.Add(-more)
		all.evictPaused()
		return false
	}
	u.reserved.Add(more)
	return true
}

// evictFor ends an upload that must make way for u, and reports whether there was one.
func (all *uploads) evictFor(u *upload) bool {
	size := u.reserved.Load()
	return all.evict(func(other *upload) bool {
		return other != u && (size <= smallBody && other.reserved.Load() > size || other.isPaused())
	})
}

func (all *uploads) evictPaused() bool { return all.evict((*upload).isPaused) }

func (u *upload) isPaused() bool { return time.Since(time.UnixMilli(u.lastRead.Load())) > uploadPause }

// evict ends the largest of the arriving uploads that yield, and reports whether there was one.
func (all *uploads) evict(yields func(*upload) bool) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	var largest *upload
	for other := range all.arriving {
		if yields(other) && (largest == nil || other.reserved.Load() > largest.reserved.Load()) {
			largest = other
		}
	}
	if largest == nil {
		return false
	}
	delete(all.arriving, largest)
	largest.evicted.Store(true)
	all.account.Bodies.Add(-largest.reserved.Swap(0))
	// A writer that has no deadlines keeps its memory until its next read returns.
	_ = http.NewResponseController(largest.w).SetReadDeadline(time.Unix(1, 0))
	return true
}

func (all *uploads) free(u *upload) {
	all.account.Bodies.Add(-u.reserved.Swap(0))
	u.free()
}
