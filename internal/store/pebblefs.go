package store

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

// markerPrefix starts the name of the file that says which manifest is current.
const markerPrefix = "marker."

// pebbleFS hides the failures that Pebble cannot survive, and reports them to the latch alone. They are a folder's sync,
// on which it panics, and a change to its manifest, after which its lists of tables no longer agree. Both can happen on
// its own goroutines. Pebble then goes on in memory, while the latch keeps the folder as a crash would have left it.
type pebbleFS struct {
	vfs.FS
	dir   string
	latch *disk.Latch
}

func (f pebbleFS) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return latchedFile{dir, f.latch}, nil
}

func (f pebbleFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.Create(path, category)
	// The manifest of a copy is in another folder, and its failure is only the copy's.
	if !strings.HasPrefix(path, f.PathJoin(f.dir, manifestPrefix)) && !strings.HasPrefix(path, f.PathJoin(f.dir, markerPrefix)) {
		return file, err
	}
	if err != nil {
		f.latch.Trip(err)
		return vfs.NewMem().Create(f.PathBase(path), category)
	}
	return latchedFile{file, f.latch}, nil
}

// A latchedFile trips the latch instead of returning an error.
type latchedFile struct {
	vfs.File
	latch *disk.Latch
}

func (f latchedFile) Write(p []byte) (int, error) {
	_, err := f.File.Write(p)
	f.latch.Trip(err)
	return len(p), nil
}

func (f latchedFile) Sync() error {
	f.latch.Trip(f.File.Sync())
	return nil
}

func (f latchedFile) Close() error {
	f.latch.Trip(f.File.Close())
	return nil
}
