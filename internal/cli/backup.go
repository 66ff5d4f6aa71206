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

	"github.com/joinery/joinery/enrich"
)

// Backup is the backup command.
type Backup struct{ Remote }

// Save replaces the file at path only with a backup that is whole and on disk.
func (b Backup) Save(ctx context.Context, path string, out io.Writer) error {
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write the backup: %w", err)
	}
	defer os.Remove(partial.Name())
	seq, err := b.download(ctx, partial)
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	if err := errors.Join(folder.Sync(), folder.Close()); err != nil {
		return err
	}
	fmt.Fprintf(out, "saved %s, as of transaction %d\n", path, seq)
	return nil
}

func (b Backup) download(ctx context.Context, file *os.File) (uint64, error) {
	// The variable may be the server's own, which can list several.
	b.Token, _, _ = strings.Cut(b.Token, tokenSeparator)
	server, err := b.connect(nil)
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
	return nil
}
