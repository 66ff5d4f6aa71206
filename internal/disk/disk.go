// Package disk holds the file operations that must be safe across a power loss.
package disk

import (
	"errors"
	"io"
	"log/slog"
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

// Must ends the process if err is not nil. State in memory cannot be rolled
// back, so after a failed write only recovery from the log is safe.
func Must(logger *slog.Logger, err error) {
	if err != nil {
		logger.Error("storage failed; exiting, so that the next start recovers from the log", "error", err)
		os.Exit(1)
	}
}
