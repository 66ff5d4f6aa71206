// Package disktest provides a disk of a set size for tests, which another program can fill.
package disktest

import (
	"io/fs"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// blockSize is the least that a file needs to be created.
const blockSize = 512

// A Disk limits the size of the files under one folder of a file system.
type Disk struct {
	vfs.FS
	dir  string
	size int64

	mu    sync.Mutex
	taken int64 // by the other program
	// greedy says that the other program takes whatever is free after each write.
	greedy bool
}

// New returns a disk on which the files under dir may hold size bytes.
func New(files vfs.FS, dir string, size int64) *Disk { return &Disk{FS: files, dir: dir, size: size} }

// Fill has another program take every free byte. If it is greedy, it goes on to take what each later write leaves.
func (d *Disk) Fill(greedy bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.taken += d.free()
	d.greedy = greedy
}

// Clear has the other program delete its files.
func (d *Disk) Clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.taken, d.greedy = 0, false
}

// Used returns the size of the files in the folder.
func (d *Disk) Used() int64 { return d.sizeOf(d.dir) }

func (d *Disk) free() int64 { return max(d.size-d.taken-d.Used(), 0) }

func (d *Disk) sizeOf(path string) (size int64) {
	info, err := d.Stat(path)
	if err != nil {
		return 0 // it has just been removed
	}
	if !info.IsDir() {
		return info.Size()
	}
	names, _ := d.List(path)
	for _, name := range names {
		size += d.sizeOf(d.PathJoin(path, name))
	}
	return size
}

// GetDiskUsage implements vfs.FS.
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	free := d.free()
	return vfs.DiskUsage{AvailBytes: uint64(free), TotalBytes: uint64(d.size), UsedBytes: uint64(d.size - free)}, nil
}

// Create implements vfs.FS.
func (d *Disk) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.free() < blockSize {
		return nil, &fs.PathError{Op: "open", Path: path, Err: syscall.ENOSPC}
	}
	created, err := d.FS.Create(path, category)
	return &file{File: created, disk: d, path: path}, err
}

// OpenReadWrite implements vfs.FS.
func (d *Disk) OpenReadWrite(path string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	opened, err := d.FS.OpenReadWrite(path, category, options...)
	return &file{File: opened, disk: d, path: path}, err
}

type file struct {
	vfs.File
	disk   *Disk
	path   string
	offset int64
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

// WriteAt writes as much as fits.
func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	n := int(min(max(info.Size()+d.free()-offset, 0), int64(len(p))))
	if n > 0 {
		if _, err := f.File.WriteAt(p[:n], offset); err != nil {
			return 0, err
		}
	}
	if n < len(p) {
		return n, &fs.PathError{Op: "write", Path: f.path, Err: syscall.ENOSPC}
	}
	if d.greedy {
		d.taken += d.free()
	}
	return n, nil
}
