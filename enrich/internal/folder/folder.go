// Package folder owns the data folder as a set of files: its identity and format version, its lock, and its copies.
package folder

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

const (
	// FormatVersion covers all that a data folder holds: the row encoding, the log, and each operator's state.
	// Format 2 only adds to format 1, which therefore opens as it is. A release that knows only that would misread the rest.
	FormatVersion = 2
	identityFile  = "joinery.json"
	LogDir        = "log"
	ScratchDir    = "scratch"
	reserveDir    = "reserve"
)

// identity is the content of identityFile.
type identity struct {
	Format int `json:"format"`
	// Origin tells this folder's cursors and Kafka records from those of any other.
	Origin string `json:"origin"`
	// Restored says that the folder was made from a backup, and that its sinks are yet to be sent their rows again.
	Restored bool `json:"restored,omitempty"`
}

// A Folder is a data folder, locked against other processes.
type Folder struct {
	identity
	// FS draws on Reserve when the disk is full.
	FS        vfs.FS
	Reserve   *disk.Reserve
	Dir       string
	lock      io.Closer
	temporary bool
}

// Open locks a data folder, after creating it if need be. An empty dir gives a temporary one, which Close removes.
func Open(files vfs.FS, dir string, logger *slog.Logger) (_ *Folder, err error) {
	f := &Folder{FS: files, Dir: dir, temporary: dir == ""}
	if f.temporary {
		if f.Dir, err = os.MkdirTemp("", "joinery-"); err != nil {
			return nil, err
		}
	}
	if err := disk.MakeDir(files, filepath.Clean(f.Dir)); err != nil {
		return nil, fmt.Errorf("creating the data folder: %w", err)
	}
	if f.lock, err = files.Lock(f.Path("LOCK")); err != nil {
		return nil, fmt.Errorf("cannot lock the data folder %s; is another Joinery using it? (%w)", f.Dir, err)
	}
	if err := f.prepare(logger); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Folder) prepare(logger *slog.Logger) (err error) {
	if f.Reserve, err = disk.OpenReserve(f.FS, f.Path(reserveDir), logger); err != nil {
		return err
	}
	f.FS = f.Reserve.FS()
	if err := f.identify(); err != nil {
		return err
	}
	scratch := f.Path(ScratchDir)
	return errors.Join(f.FS.RemoveAll(scratch), f.FS.MkdirAll(scratch, 0o700))
}

func (f *Folder) identify() error {
	path := f.Path(identityFile)
	content, err := disk.ReadFile(f.FS, path)
	if errors.Is(err, fs.ErrNotExist) {
		if names, _ := f.FS.List(f.Dir); slices.Contains(names, LogDir) {
			return fmt.Errorf("%s is missing, so %s is not a whole data folder", path, f.Dir)
		}
		f.identity = newIdentity()
		return f.write(f.FS, f.Dir)
	}
	if err == nil {
		err = json.Unmarshal(content, &f.identity)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	if err := checkFormat("the data folder "+f.Dir, f.Format); err != nil || f.Format == FormatVersion {
		return err
	}
	f.Format = FormatVersion
	return f.write(f.FS, f.Dir)
}

func checkFormat(what string, format int) error {
	if format < 1 || format > FormatVersion {
		return fmt.Errorf("%s has format %d, but this Joinery reads only formats 1 to %d; use a newer release", what, format, FormatVersion)
	}
	return nil
}

func newIdentity() identity {
	return identity{Format: FormatVersion, Origin: strings.ToLower(rand.Text()[:16])}
}

func (i identity) write(files vfs.FS, dir string) error {
	return disk.Replace(files, filepath.Join(dir, identityFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(i) })
}

// FinishRestore notes that the sinks have been seen to.
func (f *Folder) FinishRestore() error {
	f.Restored = false
	return f.write(f.FS, f.Dir)
}

// Path returns the place of a file or folder within the data folder.
func (f *Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

func (f *Folder) Close() error {
	err := f.lock.Close()
	if f.temporary {
		err = errors.Join(err, os.RemoveAll(f.Dir))
	}
	return err
}
