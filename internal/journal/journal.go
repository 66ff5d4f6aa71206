// Package journal is the durable log: checksummed records in append-only
// segment files, written with one sync for many commits.
//
// Every record belongs to a channel, which is a table, a view, a sink or the
// state deltas. Transactions are numbered in rising order. A commit is one or
// more whole transactions; it counts only once its last record is on disk, and
// readers see nothing of it before.
package journal

import (
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

const (
	// DefaultSegmentSize is the size past which the next commit starts a new file.
	DefaultSegmentSize = 64 << 20
	// maxBuffered is how far the writer may run ahead of the disk before Append waits.
	maxBuffered = 4 << 20
	// cachedSegments is how many full files are left in the system's cache. Readers are seldom further behind, and the rest
	// would crowd out the state.
	cachedSegments = 1
	// maxYields is how many times the syncer lets other goroutines add commits before it syncs.
	maxYields = 8
	// A commit that lingers is synced once this much is waiting, or after this long.
	lingerBytes = 1 << 20
	lingerTime  = 4 * time.Millisecond
)

// Journal is an open log. One goroutine at a time may call Append, AppendBatch and Commit; the rest is safe for all.
type Journal struct {
	fs          vfs.FS
	dir         string
	logger      *slog.Logger
	latch       *disk.Latch
	segmentSize int64
	synced      atomic.Uint64
	syncs       atomic.Int64
	batches     atomic.Uint64 // names their files
	stopped     chan struct{}
	files       sharedFiles

	mu      sync.Mutex // guards the round that is filling
	work    sync.Cond
	room    sync.Cond
	filling *round
	writing *round
	closing bool

	index    sync.RWMutex // guards what readers see
	segments []*segment
	floors   map[uint64]uint64 // by channel, the last transaction trimmed
	watchers map[uint64]chan struct{}
	overlay  Patches

	trimming sync.Mutex

	// These belong to the syncing goroutine.
	file        vfs.File
	written     int64
	unpublished []sizedRecord // written, but not yet part of a synced commit
}

// A round is the records that share one write and sync.
type round struct {
	buffer    []byte
	last      int    // offset of the last record
	commitEnd int    // offset past the last commit
	commitSeq uint64 // its transaction
	due       bool   // its commits are to be synced now
	lingering *time.Timer
	rotate    bool
	next      *Batch // a large one, whose file is to be the next segment
	done      chan struct{}
}

type sizedRecord struct {
	Record
	size int64
}

func newRound(buffer []byte) *round { return &round{buffer: buffer[:0], done: make(chan struct{})} }

// Append adds a record to the open commit.
func (j *Journal) Append(r Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.awaitRoom()
	j.append(r)
}

func (j *Journal) awaitRoom() {
	for len(j.filling.buffer) >= maxBuffered {
		j.latch.Check()
		j.work.Signal()
		j.room.Wait()
	}
}

func (j *Journal) append(r Record) {
	j.filling.last = len(j.filling.buffer)
	j.filling.buffer = appendRecord(grow(j.filling.buffer, headerSize+len(r.Payload)), r, j.synced.Load())
}

// grow makes room in a buffer, in larger steps than append would take.
func grow(buffer []byte, size int) []byte {
	if cap(buffer)-len(buffer) >= size {
		return buffer
	}
	return slices.Grow(buffer, min(len(buffer), maxBuffered/2)+size)
}

// Commit ends the open commit, whose last transaction is seq. Await tells when it is durable.
func (j *Journal) Commit(seq uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.makeDue(j.commit(seq))
}

// CommitLingering is Commit for a caller who knows that more are about to follow. It delays the sync a little so that
// they share it, because on a fast disk the main cost of a sync is processor time.
func (j *Journal) CommitLingering(seq uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if r := j.commit(seq); len(r.buffer) >= lingerBytes {
		j.makeDue(r)
	} else if r.lingering == nil && !r.due {
		r.lingering = time.AfterFunc(lingerTime, func() {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.makeDue(r)
		})
	}
}

func (j *Journal) makeDue(r *round) {
	r.due = true
	if r.lingering != nil {
		r.lingering.Stop()
	}
	j.work.Signal()
}

func (j *Journal) commit(seq uint64) *round {
	r := j.filling
	if len(r.buffer) == r.commitEnd || header(r.buffer[r.last:]).record(0).Seq != seq {
		j.append(Record{Seq: seq})
	}
	header(r.buffer[r.last:]).setFlags(flagCommit)
	r.commitEnd, r.commitSeq = len(r.buffer), seq
	return r
}

// Await returns once the commit that holds transaction seq is on disk. It unwinds if the latch trips first.
func (j *Journal) Await(seq uint64) {
	if j.synced.Load() >= seq {
		return
	}
	j.mu.Lock()
	r := j.filling
	if j.writing != nil && j.writing.commitSeq >= seq {
		r = j.writing
	}
	j.mu.Unlock()
	if j.synced.Load() < seq {
		j.awaitRound(r)
	}
}

func (j *Journal) awaitRound(r *round) {
	select {
	case <-r.done:
	case <-j.latch.Context().Done():
		j.latch.Check()
	}
}

// Synced returns the last durable transaction.
func (j *Journal) Synced() uint64 { return j.synced.Load() }

// Syncs counts the syncs since Open.
func (j *Journal) Syncs() int64 { return j.syncs.Load() }

// Rotate starts a new segment at the next commit boundary, so that Trim can reach what the current one holds.
func (j *Journal) Rotate() {
	j.mu.Lock()
	r := j.filling
	r.rotate = true
	j.work.Signal()
	j.mu.Unlock()
	j.awaitRound(r)
}

// Close syncs what is committed and closes the log.
func (j *Journal) Close() error {
	j.mu.Lock()
	j.closing = true
	j.work.Signal()
	j.mu.Unlock()
	<-j.stopped
	return j.file.Close()
}

func (j *Journal) syncLoop() {
	defer close(j.stopped)
	defer j.latch.Recover(nil)
	var spare []byte
	for {
		r := j.takeRound(spare)
		if r == nil {
			return
		}
		j.write(r.buffer[:r.commitEnd])
		if r.commitEnd > 0 {
			j.latch.Must(j.file.SyncData())
			j.latch.Check()
			j.syncs.Add(1)
			j.publish(r.commitSeq)
		}
		if r.next != nil {
			j.latch.Must(j.adopt(r.next))
		} else if len(j.unpublished) == 0 && j.written > 0 && (r.rotate || j.written >= j.segmentSize) {
			j.latch.Must(j.startSegment())
		}
		j.write(r.buffer[r.commitEnd:])
		close(r.done)
		spare = r.buffer
	}
}

// releaseWaiters wakes all who wait on a condition or a channel, once the latch has tripped.
func (j *Journal) releaseWaiters() {
	j.mu.Lock()
	j.room.Broadcast()
	j.mu.Unlock()
	j.index.Lock()
	defer j.index.Unlock()
	for channel := range j.watchers {
		j.wake(channel)
	}
}

func (j *Journal) takeRound(spare []byte) *round {
	j.mu.Lock()
	defer j.mu.Unlock()
	for r := j.filling; !r.due && len(r.buffer) < maxBuffered && !r.rotate; {
		if j.closing && r.commitEnd > 0 {
			break
		} else if j.closing {
			return nil
		}
		j.work.Wait()
	}
	// Requests that are ready to run go first, to share this sync. With none, that takes no time.
	for yields, seen := 0, uint64(0); yields < maxYields && j.filling.commitSeq > seen && len(j.filling.buffer) < lingerBytes; yields++ {
		seen = j.filling.commitSeq
		j.mu.Unlock()
		runtime.Gosched()
		j.mu.Lock()
	}
	j.writing, j.filling = j.filling, newRound(spare)
	j.room.Signal()
	return j.writing
}

func (j *Journal) write(records []byte) {
	if len(records) == 0 {
		return
	}
	for rest := records; len(rest) > 0; {
		size := headerSize + header(rest).length()
		j.unpublished = append(j.unpublished, sizedRecord{header(rest).record(0), int64(size)})
		rest = rest[size:]
	}
	_, err := j.file.WriteAt(records, j.written)
	j.latch.Must(err)
	j.written += int64(len(records))
}

// publish shows readers all that is written, and wakes those who wait on its channels.
func (j *Journal) publish(seq uint64) {
	j.index.Lock()
	defer j.index.Unlock()
	active := j.segments[len(j.segments)-1]
	for _, r := range j.unpublished {
		active.note(r.Record, r.size)
		j.wake(r.Channel)
	}
	j.unpublished = j.unpublished[:0]
	j.synced.Store(seq)
}

func (j *Journal) startSegment() error {
	next := newSegment(j.synced.Load() + 1)
	file, err := j.fs.Create(j.path(next, segmentSuffix), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return j.switchTo(next, file)
}

// switchTo finishes the active segment, and goes on in another.
func (j *Journal) switchTo(next *segment, file vfs.File) (err error) {
	if j.file != nil {
		j.index.RLock()
		full, cold := j.segments[len(j.segments)-1], j.segments[max(len(j.segments)-1-cachedSegments, 0)]
		isCold := len(j.segments) > cachedSegments
		j.index.RUnlock()
		if isCold {
			disk.Uncache(j.fs, j.path(cold, segmentSuffix))
		}
		if err = j.file.Close(); err == nil {
			err = j.saveIndex(full)
		}
	} else {
		err = disk.SyncDir(j.fs, j.dir)
	}
	j.index.Lock()
	defer j.index.Unlock()
	j.file, j.written = file, 0
	j.segments = append(j.segments, next)
	return err
}
