package store

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

// retryPause keeps Pebble from spinning on a failed compaction, which it retries at once until it is closed.
const retryPause = 20 * time.Millisecond

func pebbleOptions(files vfs.FS, cacheSize int64, logger *slog.Logger, latch *disk.Latch) *pebble.Options {
	options := &pebble.Options{
		FS:                 files,
		FormatMajorVersion: pebble.FormatTableFormatV6,
		DisableWAL:         true,
		CacheSize:          cacheSize,
		MemTableSize:       256 << 10,
		Logger:             pebbleLogger{logger, latch},
		EventListener: &pebble.EventListener{BackgroundError: func(err error) {
			latch.Trip(err)
			time.Sleep(retryPause)
		}},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.EnsureDefaults()
	return options
}

type pebbleLogger struct {
	logger *slog.Logger
	latch  *disk.Latch
}

func (l pebbleLogger) Infof(format string, args ...any) { l.logger.Debug(fmt.Sprintf(format, args...)) }

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error(fmt.Sprintf(format, args...))
}

// Fatalf cannot unwind, because Pebble also calls it from its own goroutines. The latch keeps Pebble from writing afterwards.
func (l pebbleLogger) Fatalf(format string, args ...any) { l.latch.Trip(fmt.Errorf(format, args...)) }
