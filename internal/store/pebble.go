package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/fdlimit"
)

// A table's Bloom filter is one block, which must stay in the cache or be read again for every key.
// So tables are kept small enough for their filters to be a small part of the smallest cache.
const (
	minCacheBytes     = 4 << 20
	maxTableKeys      = 200_000
	maxCompactedBytes = 8 << 20
)

// retryPause keeps Pebble from spinning on a failed compaction, which it retries at once until it is closed.
const retryPause = 20 * time.Millisecond

func (s *Store) openPebble(cacheSize int64, logger *slog.Logger) error {
	// Pebble's write-ahead logs are empty, but it would flush them as it opens. It retries a failure of that for ever,
	// and leaves compactions running if Open then fails.
	names, err := s.fs.List(s.path(stateDir))
	for _, name := range names {
		if strings.HasSuffix(name, ".log") {
			err = errors.Join(err, s.fs.Remove(s.path(stateDir, name)))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.options = &pebble.Options{
		FS:                  pebbleFS{s.fs, s.path(stateDir), s.latch},
		FormatMajorVersion:  pebble.FormatTableFormatV6,
		DisableWAL:          true,
		CacheSize:           cacheSize,
		MaxOpenFiles:        fdlimit.Current().State,
		MemTableSize:        256 << 10,
		MaxManifestFileSize: manifestSize,
		Logger:              pebbleLogger{logger, s.latch},
		EventListener: &pebble.EventListener{BackgroundError: func(err error) {
			if !disk.IsFull(err) { // a compaction that finds no room removes its files, and is tried again
				s.latch.Trip(err)
			}
			time.Sleep(retryPause)
		}},
	}
	s.options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	s.options.EnsureDefaults()
	for level, size := range s.options.TargetFileSizes {
		s.options.TargetFileSizes[level] = min(size, s.maxDeltas/2, maxCompactedBytes)
	}
	if s.db, err = pebble.Open(s.path(stateDir), s.options); err != nil {
		return fmt.Errorf("opening %s: %w", s.path(stateDir), err)
	}
	return nil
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
