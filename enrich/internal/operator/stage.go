package operator

// Stage marks a stateless run of operators below a stateful one. Prepare runs
// it on the request's goroutine, in parallel with other requests, so that its
// transaction is left with the stateful part alone.
type Stage struct {
	Operator
	// Relation is the one table or view that it reads.
	Relation uint64
}

// Prepare computes the stage's output for the next Apply of this context.
func (s *Stage) Prepare(tx *ApplyContext) {
	held, fits := hold(tx, s.Operator)
	if !fits || tx.IsStagingFull() {
		return
	}
	if tx.staged == nil {
		tx.staged = map[*Stage]bufferedRows{}
	}
	tx.staged[s] = held
	tx.stagedValues += len(held.rows.Values)
}

// IsStagingFull reports whether the stages that are prepared hold so much that any more is left to Apply.
func (tx *ApplyContext) IsStagingFull() bool { return tx.stagedValues >= maxBufferedValues }

// Apply implements Operator.
func (s *Stage) Apply(tx *ApplyContext, emit Emit) {
	staged, isPrepared := tx.staged[s]
	if !isPrepared || tx.Forgetting {
		s.Operator.Apply(tx, emit)
		return
	}
	delete(tx.staged, s)
	staged.give(tx, emit)
	tx.Release(staged.rows)
}

// Unstage forgets what was prepared for a transaction that will not be applied.
func (tx *ApplyContext) Unstage() {
	clear(tx.staged)
	tx.stagedValues = 0
}
