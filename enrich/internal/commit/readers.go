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
	// leastLargestResult has room for any page, and for any tail.
	leastLargestResult = 80 << 20
	readersPatience    = 30 * time.Second
)

// newReaders returns the pool that admits scans. They get half of the cores, so that posts always find one free.
func (db *DB) newReaders() *admission.Pool {
	memory := max(db.options.Memory, leastReadersMemory)
	return admission.NewPool(admission.Limits{
		ScanBytes: memory / 4, SnapshotBytes: memory / 8, ResultBytes: memory / 8, LargestResult: max(memory, leastLargestResult),
		Cores: max(runtime.GOMAXPROCS(0)/2, 1), Queued: fdlimit.Current().Queued, Patience: readersPatience,
	})
}
