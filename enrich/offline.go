package enrich

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/enrich/internal/folder"
)

// Check validates scripts without loading or writing anything, though it does ask sources for their columns.
// If config.Dir is set, they are checked against what that folder holds, which a server may be using.
func Check(ctx context.Context, config Config, scripts ...Script) (preview Preview, err error) {
	if config.Dir != "" {
		if config.Dir, err = folder.Shadow(config.Dir); err != nil {
			return Preview{}, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(config.Dir)) }()
	}
	parts, err := engine.Load(config)
	if err != nil {
		return Preview{}, err
	}
	preview = parts.Check(ctx, scripts...)
	return preview, errors.Join(ctx.Err(), parts.Unload())
}

// VerifyBackup reads a backup to its end, and returns its transaction if it is whole.
func VerifyBackup(r io.Reader) (uint64, error) { return folder.VerifyBackup(r) }

// Restore makes a data folder of a backup, and returns its transaction. dir must be empty or absent.
func Restore(r io.Reader, dir string) (uint64, error) { return folder.Restore(r, dir) }
