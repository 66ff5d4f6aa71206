package journal

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

const (
	// maxHeldBatch is the size from which a batch goes to a file.
	maxHeldBatch = 8 << 20
	// keptBatchBytes bounds the memory that a batch keeps once it is reset.
	keptBatchBytes = 2 << 20
)

// A Batch is the first records of a commit, gathered while others go on committing. Their transactions are numbered
// from 0. A large batch goes to a file that then becomes the next segment, so no other commit waits while it is written.
type Batch struct {
	journal *Journal
	held    []byte

	path    string
	file    vfs.File
	written int64
	records []sizedRecord // those in the file
}

// NewBatch returns an empty batch, which is for one goroutine.
func (j *Journal) NewBatch() *Batch { return &Batch{journal: j} }

// Add adds a record, whose transaction is no lower than the last one's.
func (b *Batch) Add(r Record) error {
	b.held = appendRecord(grow(b.held, headerSize+len(r.Payload)), r, r.Seq)
	if int64(len(b.held)) >= min(maxHeldBatch, 2*b.journal.segmentSize) {
		return b.write()
	}
	return nil
}

// Finish must come between the last Add and AppendBatch. It does the writing that the commit would otherwise wait for.
func (b *Batch) Finish() error {
	if b.file == nil || len(b.held) == 0 {
		return nil
	}
	return b.write()
}

// write syncs as it goes, since one long sync would hold up those of the log.
func (b *Batch) write() (err error) {
	j := b.journal
	if b.file == nil {
		b.path = j.fs.PathJoin(j.dir, fmt.Sprintf("batch-%d%s", j.batches.Add(1), disk.TempSuffix))
		if b.file, err = j.fs.Create(b.path, disk.Scratch); err != nil {
			b.file = nil
			return err
		}
	}
	eachHeader(b.held, func(h header, _ int) {
		r := h.record(0)
		h.setSeq(r.Seq, maxLead, flagRelative)
		b.records = append(b.records, sizedRecord{r, int64(headerSize + h.length())})
	})
	if _, err := b.file.WriteAt(b.held, b.written); err != nil {
		return err
	}
	b.written, b.held = b.written+int64(len(b.held)), b.held[:0]
	return b.file.SyncData()
}

func eachHeader(records []byte, visit func(h header, offset int)) {
	for offset := 0; offset < len(records); offset += headerSize + header(records[offset:]).length() {
		visit(records[offset:], offset)
	}
}

// Reset empties the batch, and removes its file unless that has become part of the log.
func (b *Batch) Reset() {
	if b.file != nil {
		b.journal.latch.Trip(errors.Join(b.file.Close(), b.journal.fs.Remove(b.path)))
	}
	if cap(b.held) > keptBatchBytes {
		b.held = nil
	}
	*b = Batch{journal: b.journal, held: b.held[:0]}
}

// AppendBatch starts a commit with a batch, whose transaction 0 becomes first. That must follow the last commit's.
func (j *Journal) AppendBatch(b *Batch, first uint64) {
	if b.file != nil {
		taken := *b
		b.file = nil
		j.mu.Lock()
		r := j.filling
		r.next, r.rotate = &taken, true
		j.work.Signal()
		j.mu.Unlock()
		j.awaitRound(r)
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.awaitRoom()
	r, start, synced := j.filling, len(j.filling.buffer), j.synced.Load()
	r.buffer = append(grow(r.buffer, len(b.held)), b.held...)
	eachHeader(r.buffer[start:], func(h header, offset int) {
		seq := first + h.record(0).Seq
		h.setSeq(seq, min(seq-synced, maxLead), 0)
		r.last = start + offset
	})
}

// adopt makes a batch's file the active segment. Its commit is still open, so a crash now would cut it all off.
func (j *Journal) adopt(b *Batch) error {
	next := newSegment(j.synced.Load() + 1)
	if err := errors.Join(b.file.Close(), j.fs.Rename(b.path, j.path(next, segmentSuffix))); err != nil {
		return err
	}
	// It is opened again because a segment, unlike a batch, must draw on the reserve when the disk is full.
	file, err := j.fs.OpenReadWrite(j.path(next, segmentSuffix), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if j.written > 0 {
		if err := j.switchTo(next, file); err != nil {
			return err
		}
	} else { // it has taken the place of an empty segment
		empty := j.file
		j.file = file
		if err := errors.Join(empty.Close(), disk.SyncDir(j.fs, j.dir)); err != nil {
			return err
		}
	}
	j.written = b.written
	for _, r := range b.records {
		r.Seq += next.first
		j.unpublished = append(j.unpublished, r)
	}
	return nil
}
