package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

const (
	floorsFile = "floors.json"
	// verifiedAtOpen is how much of the newest log is checksummed at start. The rest is checked as it is read.
	verifiedAtOpen = 256 << 20
)

// Open opens or creates the log in dir. It cuts off an unfinished commit, and fails on damage before that.
func Open(files vfs.FS, dir string, segmentSize int64, logger *slog.Logger, latch *disk.Latch) (*Journal, error) {
	j := &Journal{
		fs: latch.Guard(files), dir: dir, logger: logger, latch: latch, segmentSize: segmentSize, filling: newRound(nil),
		floors: map[uint64]uint64{}, watchers: map[uint64]chan struct{}{}, stopped: make(chan struct{}),
	}
	j.work.L, j.room.L = &j.mu, &j.mu
	if err := disk.MakeDir(files, dir); err != nil {
		return nil, err
	}
	if err := j.load(); err != nil {
		return nil, err
	}
	context.AfterFunc(latch.Context(), j.releaseWaiters)
	go j.syncLoop()
	return j, nil
}

func (j *Journal) load() error {
	if err := j.list(); err != nil {
		return err
	}
	floors, err := disk.ReadFile(j.fs, j.fs.PathJoin(j.dir, floorsFile))
	if err == nil {
		err = json.Unmarshal(floors, &j.floors)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading %s: %w", j.fs.PathJoin(j.dir, floorsFile), err)
	}
	if len(j.segments) == 0 {
		return j.startSegment()
	}
	last := len(j.segments) - 1
	unverified := int64(verifiedAtOpen)
	for _, s := range slices.Backward(j.segments[:last]) {
		if err := j.loadFull(s, unverified > 0); err != nil {
			return err
		}
		unverified -= s.Size
	}
	return j.loadActive(j.segments[last])
}

func (j *Journal) list() error {
	names, err := j.fs.List(j.dir)
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, disk.TempSuffix) {
			err = errors.Join(err, j.fs.Remove(j.fs.PathJoin(j.dir, name)))
		}
		digits, isSegment := strings.CutSuffix(name, segmentSuffix)
		if first, bad := strconv.ParseUint(digits, 10, 64); isSegment && bad == nil {
			j.segments = append(j.segments, newSegment(first))
		}
	}
	return err
}

func (j *Journal) loadFull(s *segment, verify bool) error {
	info, err := j.fs.Stat(j.path(s, segmentSuffix))
	if err != nil {
		return err
	}
	saved := newSegment(s.first)
	content, err := disk.ReadFile(j.fs, j.path(s, indexSuffix))
	indexed := err == nil && json.Unmarshal(content, saved) == nil
	if indexed && saved.Size != info.Size() {
		return j.damage(s, info.Size(), fmt.Errorf("it should have %d bytes", saved.Size))
	}
	if indexed && !verify {
		*s = *saved
		return nil
	}
	err = j.scan(s, 0, info.Size(), func(r Record, raw []byte) error {
		s.note(r, int64(len(raw)))
		return nil
	})
	if err != nil || indexed {
		return err
	}
	return j.saveIndex(s)
}

func (j *Journal) loadActive(s *segment) error {
	path := j.path(s, segmentSuffix)
	file, err := j.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	size, err := j.indexCommits(s, file)
	if err == nil && size > s.Size {
		j.logger.Warn("cutting an unfinished commit off the log", "file", path, "bytes", size-s.Size)
		err = disk.Truncate(j.fs, path, s.Size)
		if err == nil {
			closeRead(file)
			if file, err = j.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified); err != nil {
				return err
			}
		}
	}
	if err == nil {
		// A killed process leaves commits that were written but not synced, and readers are about to see them.
		err = errors.Join(file.Sync(), disk.SyncDir(j.fs, j.dir))
	}
	if err != nil {
		closeRead(file)
		return err
	}
	j.file, j.written = file, s.Size
	return nil
}

// indexCommits indexes the whole commits of the last segment, and returns the size of its file.
func (j *Journal) indexCommits(s *segment, file vfs.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	j.synced.Store(s.first - 1)
	in := scanner{file: file, first: s.first}
	var open []sizedRecord
	err = in.each(info.Size(), func(r Record, raw []byte) error {
		open = append(open, sizedRecord{r, int64(len(raw))})
		if r.Commit {
			for _, n := range open {
				s.note(n.Record, n.size)
			}
			open = open[:0]
			j.synced.Store(r.Seq)
		}
		return nil
	})
	torn := errors.Is(err, errDamaged) || errors.Is(err, io.ErrUnexpectedEOF)
	if err != nil && (!torn || syncedPast(&in, info.Size(), j.synced.Load())) {
		return 0, j.damage(s, in.offset, err)
	}
	return info.Size(), nil
}

// syncedPast tells damage from a torn tail. A power loss can keep any pages of what was not yet synced,
// so a good record after a bad one proves nothing, unless it was written after the bad one had been synced.
func syncedPast(in *scanner, limit int64, seq uint64) bool {
	for offset := in.offset; ; {
		b, err := in.peek(offset, headerSize, limit)
		if err != nil {
			return false
		}
		switch h := header(b); {
		case !h.valid():
			offset++
		case h.synced() > seq:
			return true
		default:
			offset += int64(headerSize + h.length())
		}
	}
}

// Replay visits every record after transaction seq. It is for recovery, before anything is appended.
func (j *Journal) Replay(seq uint64, visit func(Record)) error {
	for i, s := range j.segments {
		if i+1 < len(j.segments) && j.segments[i+1].first <= seq+1 {
			continue
		}
		err := j.scan(s, s.offsetAfter(seq), s.Size, func(r Record, _ []byte) error {
			if r.Seq > seq {
				visit(r)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
