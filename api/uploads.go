package api

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/problem"
)

const (
	// tinyBody is the size up to which a body is never asked to make way, and so need not be listed.
	tinyBody = 4 << 10
	// smallBody is the size up to which a body may take the place of any larger upload.
	smallBody = 2 << 20
	// uploadPause is how long an upload must have sent nothing before a body of any size may take its place.
	uploadPause = time.Second
)

// uploads shares the memory for bodies. When that runs out, the largest upload that is still arriving makes way for a
// small body, and one that has paused makes way for any. So a few slow clients cannot keep the others from posting.
type uploads struct {
	limit   int64
	account *admission.Account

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
	bytes := &all.account.Bodies
	bytes.Add(int64(size) - u.reserved.Swap(int64(size)))
	for bytes.Load() > all.limit || bytes.IsOverdrawn() {
		if !all.evictFor(u) {
			return all.refusal()
		}
	}
	u.grow(size)
	return nil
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

func (all *uploads) refusal() error {
	if all.account.Bodies.IsCrowdedOut() {
		return all.account.Refusal()
	}
	return problem.New(problem.Overloaded,
		"the bodies in progress are over their limit of %d bytes; nothing was applied, so try again, or send fewer at once", all.limit)
}

func (all *uploads) free(u *upload) {
	all.account.Bodies.Add(-u.reserved.Swap(0))
	u.free()
}
