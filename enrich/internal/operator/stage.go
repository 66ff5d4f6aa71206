package operator

import (
	"slices"

	"github.com/joinery/joinery/row"
)

// Stage marks a stateless run of operators below a stateful one. Prepare runs
// it on the request's goroutine, in parallel with other requests, so that the
// committer is left with the stateful part alone.
type Stage struct {
	Operator
	Width int
	// Relation is the one table or view that it reads.
	Relation uint64
}

type stagedRows struct {
	stage    *Stage
	rows     *row.Batch
	failures []Failure
}

// maxStagedValues bounds what Prepare holds. Past it the work is left to Apply, which streams.
const maxStagedValues = 1 << 20

// Prepare computes the stage's output for the next Apply of this context.
func (s *Stage) Prepare(tx *ApplyContext) {
	staged, fail := stagedRows{stage: s, rows: tx.Batch(s.Width)}, tx.Fail
	tx.Fail = func(f Failure) { staged.failures = append(staged.failures, f) }
	s.Operator.Apply(tx, func(in *row.Batch) {
		if rows := staged.rows; len(rows.Values) <= maxStagedValues {
			rows.Values, rows.Weights = append(rows.Values, in.Values...), append(rows.Weights, in.Weights...)
		}
	})
	tx.Fail = fail
	if len(staged.rows.Values) <= maxStagedValues {
		tx.staged = append(tx.staged, staged)
	}
}

// Apply implements Operator.
func (s *Stage) Apply(tx *ApplyContext, emit Emit) {
	i := slices.IndexFunc(tx.staged, func(staged stagedRows) bool { return staged.stage == s })
	if i < 0 || tx.Forgetting {
		s.Operator.Apply(tx, emit)
		return
	}
	staged := tx.staged[i]
	tx.staged = slices.Delete(tx.staged, i, i+1)
	for _, f := range staged.failures {
		tx.Fail(f)
	}
	flush(staged.rows, emit)
	tx.Release(staged.rows)
}

// Unstage forgets what was prepared for a transaction that will not be applied.
func (tx *ApplyContext) Unstage() {
	clear(tx.staged)
	tx.staged = tx.staged[:0]
}
