package disk

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// pieceSize is that of each file of a reserve. It is small, since another program may take whatever a write leaves of one.
	pieceSize = 256 << 10
	// lastPieces are kept for opening the folder and for trimming its log, so that both work however full the disk is.
	lastPieces = 2
)

// IsFull reports whether an error says that the disk, or the user's quota on it, has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// A Reserve is disk space that is held as empty files, and given up piece by piece when a write finds the disk full.
// Work that was begun before something else filled the disk can then finish.
type Reserve struct {
	files  vfs.FS
	dir    string
	logger *slog.Logger
	ranOut atomic.Bool
	// running is nil while the folder is being opened.
	running atomic.Pointer[context.Context]

	mu     sync.Mutex
	pieces []string
	wanted int
}

// OpenReserve takes over the pieces in dir, which need not exist. It writes nothing.
func OpenReserve(files vfs.FS, dir string, logger *slog.Logger) (*Reserve, error) {
	r := &Reserve{files: files, dir: dir, logger: logger}
	names, err := files.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range names {
		path := files.PathJoin(dir, name)
		if info, err := files.Stat(path); err == nil && info.Size() == pieceSize {
			r.pieces = append(r.pieces, path)
		} else if err := files.RemoveAll(path); err != nil {
			return nil, err
		}
	}
	r.wanted = len(r.pieces)
	return r, nil
}

// Start says that the folder is open. From now on, a write that the reserve cannot cover waits for room until ctx ends.
func (r *Reserve) Start(ctx context.Context) { r.running.Store(&ctx) }

// Bytes returns the space that the reserve holds.
func (r *Reserve) Bytes() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(len(r.pieces)) * pieceSize
}

// RanOut reports whether the disk has been found full since Resize last got all that it asked for.
func (r *Reserve) RanOut() bool { return r.ranOut.Load() }

// HasRoom reports whether a large write would fit in the free space and the reserve, and leave a quarter of the
// reserve for the log. If not, the disk counts as full.
func (r *Reserve) HasRoom(bytes int64) bool {
	if bytes <= r.Room() {
		return true
	}
	r.ranOut.Store(true)
	return false
}

// Room returns the most for which HasRoom holds. It is negative once the log has begun on its quarter.
func (r *Reserve) Room() int64 {
	usage, err := r.files.GetDiskUsage(r.files.PathDir(r.dir))
	if err != nil {
		return math.MaxInt64
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return int64(usage.AvailBytes) + int64(len(r.pieces)-r.wanted/4)*pieceSize
}

// Resize grows or shrinks the reserve to a size, as far as the disk allows. One goroutine at a time may call it.
func (r *Reserve) Resize(bytes int64) error {
	wanted := int(bytes / pieceSize)
	r.mu.Lock()
	r.wanted = wanted
	r.mu.Unlock()
	for r.release(wanted) {
	}
	for r.Bytes() < int64(wanted)*pieceSize {
		if err := r.addPiece(); IsFull(err) {
			r.ranOut.Store(true)
			return nil
		} else if err != nil {
			return err
		}
	}
	r.ranOut.Store(false)
	return nil
}

func (r *Reserve) addPiece() error {
	// Trying in vain would take the last free bytes from other writes for a moment.
	if usage, err := r.files.GetDiskUsage(r.files.PathDir(r.dir)); err == nil && usage.AvailBytes < pieceSize {
		return syscall.ENOSPC
	}
	if err := r.files.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	path := r.files.PathJoin(r.dir, rand.Text())
	file, err := r.files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := errors.Join(allocate(file), file.Close()); err != nil {
		return errors.Join(err, r.files.Remove(path))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pieces = append(r.pieces, path)
	return nil
}

// allocate gives a new piece its space. Its size shows that it is complete.
func allocate(file vfs.File) error {
	if runtime.GOOS == "linux" && file.Preallocate(0, pieceSize) == nil {
		_, err := file.WriteAt([]byte{0}, pieceSize-1)
		return err
	}
	_, err := io.CopyN(file, rand.Reader, pieceSize) // a file system may compress zeros away
	return err
}

// release gives up one piece, unless no more than keep are left.
func (r *Reserve) release(keep int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.pieces) - 1
	if last < keep {
		return false
	}
	_ = r.files.Remove(r.pieces[last]) // if it stays, the next start finds it
	r.pieces = r.pieces[:last]
	return true
}

// kept returns how many pieces an ordinary write must leave.
func (r *Reserve) kept() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(lastPieces, r.wanted/4)
}
