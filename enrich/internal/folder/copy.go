package folder

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

// A backup is a tar archive of a data folder's files, and then a manifest that vouches for them.
const manifestFile = "backup.json"

type manifest struct {
	Format int    `json:"format"`
	Seq    uint64 `json:"seq"`
	// SHA256 covers each file's name and content, in order.
	SHA256 []byte `json:"sha256"`
}

// WriteBackup archives dir, which holds a data folder's files as of transaction seq. logSizes cuts each file of the log
// at what that transaction had written.
func WriteBackup(ctx context.Context, w io.Writer, dir string, seq uint64, logSizes map[string]int64) error {
	archive, sum := tar.NewWriter(w), sha256.New()
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, ctx.Err())
		}
		size, isLog := logSizes[entry.Name()]
		if !isLog || filepath.Dir(name) != LogDir {
			size = -1
		}
		return errors.Join(archiveFile(archive, sum, dir, name, size), ctx.Err())
	})
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(manifest{FormatVersion, seq, sum.Sum(nil)})
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: manifestFile, Mode: 0o600, Size: int64(len(encoded))}); err != nil {
		return err
	}
	_, err = archive.Write(encoded)
	return errors.Join(err, archive.Close())
}

// archiveFile adds the first size bytes of a file, or all of it if that is negative.
func archiveFile(archive *tar.Writer, sum hash.Hash, dir, name string, size int64) error {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if size < 0 {
		size = info.Size()
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: info.ModTime()}); err != nil {
		return err
	}
	sum.Write([]byte(name))
	_, err = io.CopyN(io.MultiWriter(archive, sum), file, size)
	return err
}

// VerifyBackup reads a backup to its end, and returns its transaction if it is whole.
func VerifyBackup(r io.Reader) (uint64, error) {
	return readBackup(r, func(_ string, content io.Reader) error {
		_, err := io.Copy(io.Discard, content)
		return err
	})
}

func readBackup(r io.Reader, take func(name string, content io.Reader) error) (uint64, error) {
	archive, sum := tar.NewReader(r), sha256.New()
	for {
		header, err := archive.Next()
		if err != nil || header.Typeflag != tar.TypeReg || !filepath.IsLocal(header.Name) {
			return 0, errors.New("this is not a whole Joinery backup: it is cut short, or is something else")
		}
		if header.Name != manifestFile {
			sum.Write([]byte(header.Name))
			if err := take(header.Name, io.TeeReader(archive, sum)); errors.Is(err, io.ErrUnexpectedEOF) {
				return 0, fmt.Errorf("the backup is cut short, in %s", header.Name)
			} else if err != nil {
				return 0, fmt.Errorf("the backup's %s: %w", header.Name, err)
			}
			continue
		}
		var m manifest
		if json.NewDecoder(io.LimitReader(archive, 1<<10)).Decode(&m) != nil || string(m.SHA256) != string(sum.Sum(nil)) {
			return 0, errors.New("the backup is damaged: its content does not match its checksum")
		}
		return m.Seq, checkFormat("the backup", m.Format)
	}
}

// Restore makes a data folder of a backup, and returns its transaction. dir must be empty or absent.
// The folder gets a new identity, because it will use again the numbers of any transactions made since.
func Restore(r io.Reader, dir string) (seq uint64, err error) {
	files := vfs.Default
	if entries, _ := os.ReadDir(dir); len(entries) > 1 || (len(entries) == 1 && entries[0].Name() != "lost+found") {
		return 0, fmt.Errorf("%s is not empty; restore into a new folder", dir)
	}
	if err := disk.MakeDir(files, filepath.Clean(dir)); err != nil {
		return 0, err
	}
	made := map[string]bool{dir: true}
	seq, err = readBackup(r, func(name string, content io.Reader) error {
		path := filepath.Join(dir, name)
		made[filepath.Dir(path)] = true
		if err := disk.MakeDir(files, filepath.Dir(path)); err != nil {
			return err
		}
		return disk.WriteSynced(files, path, func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
	})
	for folder := range made {
		if err == nil {
			err = disk.SyncDir(files, folder)
		}
	}
	if err == nil {
		// This comes last: without it the folder does not open.
		restored := newIdentity()
		restored.Restored = true
		return seq, restored.write(files, dir)
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed cannot be removed either
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return 0, err
}

// Shadow makes a temporary data folder that starts out as dir is now. Files that never change are linked.
// It takes the state before the log, so that the log reaches at least as far.
func Shadow(dir string) (shadowed string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(dir, identityFile)); err != nil {
		return "", fmt.Errorf("%s is not a data folder: %w", dir, err)
	}
	if shadowed, err = os.MkdirTemp("", "joinery-"); err != nil {
		return "", err
	}
	for _, pattern := range []string{identityFile, "state*/MANIFEST*", "state*/*", LogDir + "/*"} {
		paths, _ := filepath.Glob(filepath.Join(globEscaper.Replace(dir), pattern))
		for i, path := range paths {
			isFull := strings.HasSuffix(path, ".log") && slices.ContainsFunc(paths[i+1:], func(p string) bool { return strings.HasSuffix(p, ".log") })
			err := mirror(path, shadowed+strings.TrimPrefix(path, dir), isFull || strings.HasSuffix(path, ".sst"))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", errors.Join(err, os.RemoveAll(shadowed))
			}
		}
	}
	return shadowed, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func mirror(from, to string, immutable bool) error {
	if _, err := os.Lstat(to); err == nil || filepath.Base(from) == "LOCK" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if !immutable {
		return vfs.Copy(vfs.Default, from, to)
	}
	if os.Link(from, to) == nil {
		return nil
	}
	return os.Symlink(from, to)
}
