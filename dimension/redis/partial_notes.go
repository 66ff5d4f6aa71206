package redis

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/disk"
)

// WithNotes returns the cache for a server that has a folder of its own, where it notes each invalidation that Redis
// has yet to get. Without one, a crash may have lost an invalidation, and so voids the answers in Redis.
func (c *Cache) WithNotes(dir string) dimension.Cache { return notedCache{c, notes(dir)} }

type notedCache struct {
	*Cache
	notes notes
}

// notes is a folder with a file for each table, which holds the server's name among that table's members. The file
// exists only while Redis has had every invalidation, so a server that finds it may carry on under that name.
type notes string

func (n notes) path(table string) string { return filepath.Join(string(n), "roll-"+table) }

// resume returns the name to send heartbeats under, and whether an invalidation may have been lost.
func (n notes) resume(table string) (name string, dirty bool) {
	if n == "" {
		return rand.Text(), false
	}
	if held, err := os.ReadFile(n.path(table)); err == nil && len(held) > 0 {
		return string(held), false
	}
	_, err := os.Stat(n.path(table) + ".owing")
	return rand.Text(), err == nil
}

// markDirty records that Redis lacks an invalidation.
func (n notes) markDirty(table string) error {
	if n == "" {
		return nil
	}
	err := os.Rename(n.path(table), n.path(table)+".owing")
	if errors.Is(err, fs.ErrNotExist) {
		err = n.write(n.path(table)+".owing", "")
	}
	if err != nil {
		return err
	}
	return disk.SyncDir(vfs.Default, string(n))
}

// markClean records that Redis lacks nothing. If that is lost, the next start only voids more than it had to.
func (n notes) markClean(table, name string) {
	if n != "" && n.write(n.path(table), name) == nil {
		_ = os.Remove(n.path(table) + ".owing")
	}
}

func (n notes) write(path, content string) error {
	if err := os.MkdirAll(string(n), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}
