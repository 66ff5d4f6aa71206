package commit

import (
	"runtime"
	"time"

	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/fdlimit"
)

const (
	// leastReadersMemory is the memory that the readers' shares are taken from, however little the state has.
	leastReadersMemory = 64 << 20
	readersPatience    = 30 * time.Second
)

// ReadersMemory returns the memory that the readers' shares are taken from.
func (db *DB) ReadersMemory() int64 { return max(db.options.Memory, leastReadersMemory) }

// newReaders returns the pool that admits scans. They get half of the cores, so that posts always find one free.
func (db *DB) newReaders() *admission.Pool {
	return admission.NewPool(admission.Limits{
		ScanBytes: db.ReadersMemory() / 4, ResultBytes: db.ReadersMemory() / 8,
		Cores: max(runtime.GOMAXPROCS(0)/2, 1), Queued: fdlimit.Current().Queued, Patience: readersPatience,
	})
}
