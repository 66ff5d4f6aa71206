package plan

import (
	"slices"

	"github.com/joinery/joinery/internal/store"
)

// Running returns the program whose operators take changes. It is p itself until a transaction has been abandoned.
// Readers and stages use p's own operators all the same, since they depend on nothing that a run leaves behind.
func (p *Program) Running() *Program {
	if restarted := p.restarted.Load(); restarted != nil {
		return restarted
	}
	return p
}

// Restart builds the operators again over the same maps, which have been rolled back. The old ones may hold parts of
// the abandoned transaction. Only the owner of the state may call it.
func (p *Program) Restart(q *Query) {
	if p.Stateless != 0 {
		return
	}
	maps := slices.Clone(p.State)
	old, fresh := p.Running(), q.Build(func() (next *store.Map) {
		next, maps = maps[0], maps[1:]
		return next
	})
	for i, stage := range fresh.Stages {
		stage.Operator = p.Stages[i] // which has what a post has prepared
	}
	fresh.LateRows.Store(old.LateRows.Load())
	if old.Timeline != nil {
		fresh.Timeline.FutureRows.Store(old.Timeline.FutureRows.Load())
	}
	p.restarted.Store(fresh)
}
