package file

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

var errNotAFile = errors.New("it is a folder or a device; 'path' must name one file, such as 'out/report.csv'")

// replace gives the file at path the content that write produces, whole or not at all.
func replace(path string, write func(io.Writer) error) error {
	if path == "" || os.IsPathSeparator(path[len(path)-1]) {
		return errNotAFile
	}
	// A link stays, and the file behind it is replaced.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && !old.Mode().IsRegular():
		return errNotAFile
	}
	folder := filepath.Dir(path)
	if err = os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	temporary := filepath.Join(folder, ".joinery-"+rand.Text()+".tmp")
	if err = writeTemporary(temporary, old, write); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	return disk.SyncDir(vfs.Default, folder)
}

// writeTemporary creates a file with the permissions of old or, if that is nil, those that the umask gives.
func writeTemporary(path string, old fs.FileInfo, write func(io.Writer) error) (err error) {
	permissions := fs.FileMode(0o666)
	if old != nil {
		permissions = old.Mode().Perm()
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, f.Close()) }()
	if old != nil {
		if err = f.Chmod(permissions); err != nil {
			return err
		}
	}
	if err = write(f); err != nil {
		return err
	}
	return f.Sync()
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}
