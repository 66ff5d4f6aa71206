package read

import (
	"context"

	"github.com/joinery/joinery/internal/admission"
)

// scanBytes is about what any scan holds: its iterators or its window on the log, a batch of rows, and their text.
const scanBytes = 1 << 20

// AdmitStream waits until there is memory for a Stream that serves one subscriber alone. Those have a share of their
// own, so that a subscriber does not queue behind the snapshots of others.
func (r Reader) AdmitStream(ctx context.Context) (*admission.Scan, error) {
	return r.db.Readers.Begin(ctx, "changes of "+r.Relation().Name, scanBytes)
}
