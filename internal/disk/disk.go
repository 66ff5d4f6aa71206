// Package disk holds the file operations that must be safe across a power loss, and the latch that stops an engine when one fails.
package disk

import (
	"errors"
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// TempSuffix marks a file that is not complete, and may be removed at start.
const TempSuffix = ".tmp"

// SyncDir makes the creations, renames and removals in dir durable.
func SyncDir(fs vfs.FS, dir string) error {
	handle, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

// MakeDir creates a folder and any missing parents, durably.
func MakeDir(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	if _, err := fs.Stat(dir); err == nil || parent == dir {
		return err
	}
	if err := MakeDir(fs, parent); err != nil {
		return err
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(fs, parent)
}

// WriteSynced creates a file, fills it with write and syncs its content.
func WriteSynced(fs vfs.FS, path string, write func(io.Writer) error) error {
	file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, fs.Remove(path))
	}
	return nil
}

// Replace gives path its new content whole or not at all.
func Replace(fs vfs.FS, path string, write func(io.Writer) error) error {
	if err := WriteSynced(fs, path+TempSuffix, write); err != nil {
		return err
	}
	return Rename(fs, path+TempSuffix, path)
}

// Truncate cuts a file short. On a real disk that needs no room; vfs has no such call, so any other file is copied.
func Truncate(fs vfs.FS, path string, size int64) error {
	if vfs.Root(fs) == vfs.Default {
		return os.Truncate(path, size)
	}
	file, err := fs.Open(path)
	if err != nil {
		return err
	}
	err = Replace(fs, path, func(w io.Writer) error {
		_, err := io.CopyN(w, file, size)
		return err
	})
	return errors.Join(err, file.Close())
}

// Rename renames durably within one folder.
func Rename(fs vfs.FS, from, to string) error {
	if err := fs.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(fs, fs.PathDir(to))
}

// ReadFile returns a file's content.
func ReadFile(fs vfs.FS, path string) ([]byte, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}
