package commit

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/joinery/joinery/enrich/internal/folder"
)

// Backup writes the data folder as of one transaction, which it returns, while posts go on.
func (db *DB) Backup(ctx context.Context, w io.Writer) (seq uint64, err error) {
	err = db.UseUntilClosed(ctx, func(ctx context.Context) (err error) {
		dir := filepath.Join(db.Folder.Path(folder.ScratchDir), "backup-"+rand.Text())
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		var sizes map[string]int64
		if seq, sizes, err = db.linkFiles(dir); err != nil {
			return err
		}
		return folder.WriteBackup(ctx, w, dir, seq, sizes)
	})
	return seq, err
}

// linkFiles fills dir with hard links to the log and the state, and returns how much of each log file counts.
func (db *DB) linkFiles(dir string) (seq uint64, sizes map[string]int64, err error) {
	defer db.Journal.HoldTrimming()()
	seq = db.Read(func(tx *ReadTx) {
		db.Journal.Await(tx.seq)
		if sizes, err = db.Journal.Link(filepath.Join(dir, folder.LogDir)); err == nil {
			err = db.store.Link(dir)
		}
	})
	return seq, sizes, err
}
