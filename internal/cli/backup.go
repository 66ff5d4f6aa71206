package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/disk"
)

// Backup is the backup command. It replaces the file at path only with a backup that is whole and on disk.
func Backup(ctx context.Context, remote Remote, path string, out io.Writer) error {
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write the backup: %w", err)
	}
	defer os.Remove(partial.Name())
	seq, err := downloadBackup(ctx, remote, partial)
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := disk.Rename(vfs.Default, partial.Name(), path); err != nil {
		return err
	}
	fmt.Fprintf(out, "saved %s, as of transaction %d\n", path, seq)
	return nil
}

func downloadBackup(ctx context.Context, remote Remote, file *os.File) (uint64, error) {
	// The variable may be the server's own, which can list several.
	remote.Token, _, _ = strings.Cut(remote.Token, tokenSeparator)
	server, err := remote.connect(nil)
	if err != nil {
		return 0, err
	}
	reply, err := server.TakeBackup(ctx)
	if err != nil {
		return 0, server.explain(err)
	}
	defer reply.Body.Close()
	if _, err := io.Copy(file, reply.Body); err != nil {
		return 0, fmt.Errorf("the backup was cut short, and nothing is saved: %w", err)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	return enrich.VerifyBackup(bufio.NewReader(file))
}

// Restore makes the data folder dir from the backup at path.
func Restore(path, dir string, out io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the backup: %w", err)
	}
	defer file.Close()
	seq, err := enrich.Restore(bufio.NewReader(file), dir)
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	fmt.Fprintf(out, "restored %s, as of transaction %d\n", dir, seq)
	fmt.Fprintln(out, "its first start sends each keyed sink its rows again; keys that a sink was first sent after the backup stay there")
	return nil
}
