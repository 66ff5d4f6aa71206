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

// counts is how many rows a program had found late or too early when a transaction first ran it.
type counts struct {
	transaction  uint64
	late, future int64
}

// Begin is called before each run in a transaction, which has a number of its own, so that Restart can take its counts back.
func (p *Program) Begin(transaction uint64) {
	if p.Timeline != nil && p.before.transaction != transaction {
		running := p.Running()
		p.before = counts{transaction, running.LateRows.Load(), running.Timeline.FutureRows.Load()}
	}
}

// Restart builds the operators again over the same maps, which have been rolled back. The old ones may hold parts of
// the abandoned transaction. Only the owner of the state may call it.
func (p *Program) Restart(q *Query, transaction uint64) {
	if p.Stateless != 0 {
		return
	}
	maps := slices.Clone(p.State)
	fresh := q.Build(func() (next *store.Map) {
		next, maps = maps[0], maps[1:]
		return next
	})
	for i, stage := range fresh.Stages {
		stage.Operator = p.Stages[i] // which has what a post has prepared
	}
	if p.Timeline != nil {
		p.Begin(transaction)
		fresh.LateRows.Store(p.before.late)
		fresh.Timeline.FutureRows.Store(p.before.future)
	}
	p.restarted.Store(fresh)
}
