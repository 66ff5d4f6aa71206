package operator

import "slices"

// Stage marks a stateless run of operators below a stateful one. Prepare runs
// it on the request's goroutine, in parallel with other requests, so that the
// committer is left with the stateful part alone.
type Stage struct {
	Operator
	// Relation is the one table or view that it reads.
	Relation uint64
}

type stagedRows struct {
	stage *Stage
	bufferedRows
}

// Prepare computes the stage's output for the next Apply of this context.
func (s *Stage) Prepare(tx *ApplyContext) {
	if held, fits := hold(tx, s.Operator); fits {
		tx.staged = append(tx.staged, stagedRows{s, held})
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
	staged.give(tx, emit)
	tx.Release(staged.rows)
}

// Unstage forgets what was prepared for a transaction that will not be applied.
func (tx *ApplyContext) Unstage() {
	clear(tx.staged)
	tx.staged = tx.staged[:0]
}
