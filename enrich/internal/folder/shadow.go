package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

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
