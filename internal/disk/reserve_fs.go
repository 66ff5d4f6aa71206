package disk

import (
	"context"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A file's category says what a write to it does on a full disk. With any other category, the write draws on the
// reserve and then waits for room, because its failure would stop the engine.
const (
	// Scratch is for a file that its writer can do without. It fails at once.
	Scratch vfs.DiskWriteCategory = "scratch"
	// compaction is Pebble's name for its own output. That fails at once too, and Pebble tries again.
	compaction vfs.DiskWriteCategory = "pebble-compaction"
	// manifest is Pebble's name for its list of tables, which may take the last of the reserve. A compaction that has
	// filled the disk cannot delete its output while a write to that is waiting.
	manifest vfs.DiskWriteCategory = "pebble-manifest"
	// freeing is for a file that lets a larger one go. It may use up the reserve, and then fails.
	freeing vfs.DiskWriteCategory = "freeing"
)

const (
	// roomPollInterval is how often a waiting write tries again.
	roomPollInterval = 50 * time.Millisecond
	// compactionPause keeps Pebble from spinning on a full disk, where it would retry a compaction at once.
	compactionPause = time.Second
)

// Freeing returns a file system for work that frees space. Its writes never wait for room.
func Freeing(files vfs.FS) vfs.FS { return freeingFS{files} }

type freeingFS struct{ vfs.FS }

func (f freeingFS) Create(path string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return f.FS.Create(path, freeing)
}

// FS returns the file system on which writes draw on the reserve. A failed sync is never tried again, since the
// system may have dropped the pages that it could not write.
func (r *Reserve) FS() vfs.FS { return reservedFS{r.files, r} }

// retry runs an operation, and runs it again for as long as the disk is full and its category lets it hope for room.
func (r *Reserve) retry(category vfs.DiskWriteCategory, operation func() error) error {
	for waited := false; ; {
		err := operation()
		if !IsFull(err) {
			return err
		}
		r.ranOut.Store(true)
		running := r.running.Load()
		switch {
		case category == Scratch || category == compaction:
			return err
		case category == freeing || running == nil:
			if !r.release(0) {
				return err
			}
		case category == manifest && r.release(0):
		case !r.release(r.kept()):
			if !waited {
				r.logger.Warn("the disk is full and its reserve is used up, so a write is waiting for room", "cause", err)
			}
			waited = true
			if !sleep(*running, roomPollInterval) {
				return err
			}
		}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

type reservedFS struct {
	vfs.FS
	reserve *Reserve
}

func (f reservedFS) Unwrap() vfs.FS { return f.FS }

func (f reservedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if running := f.reserve.running.Load(); category == compaction && running != nil && f.reserve.RanOut() {
		sleep(*running, compactionPause)
	}
	return f.open(category, func() (vfs.File, error) { return f.FS.Create(path, category) })
}

func (f reservedFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return f.open(category, func() (vfs.File, error) { return f.FS.OpenReadWrite(path, category, options...) })
}

func (f reservedFS) open(category vfs.DiskWriteCategory, open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	err := f.reserve.retry(category, func() (err error) {
		file, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return reservedFile{file, f.reserve, category}, nil
}

func (f reservedFS) Link(from, to string) error {
	return f.reserve.retry(vfs.WriteCategoryUnspecified, func() error { return f.FS.Link(from, to) })
}

func (f reservedFS) Rename(from, to string) error {
	return f.reserve.retry(vfs.WriteCategoryUnspecified, func() error { return f.FS.Rename(from, to) })
}

func (f reservedFS) MkdirAll(dir string, mode os.FileMode) error {
	return f.reserve.retry(vfs.WriteCategoryUnspecified, func() error { return f.FS.MkdirAll(dir, mode) })
}

// A reservedFile goes on from where a write stopped.
type reservedFile struct {
	vfs.File
	reserve  *Reserve
	category vfs.DiskWriteCategory
}

func (f reservedFile) Write(p []byte) (written int, err error) {
	err = f.reserve.retry(f.category, func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

func (f reservedFile) WriteAt(p []byte, offset int64) (written int, err error) {
	err = f.reserve.retry(f.category, func() error {
		n, err := f.File.WriteAt(p[written:], offset+int64(written))
		written += n
		return err
	})
	return written, err
}
