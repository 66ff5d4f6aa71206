package plan

import "github.com/joinery/joinery/enrich/internal/operator"

// RunStateless runs again only the parts of a program that have no state, and gives their rows to emit. It changes nothing.
func (p *Program) RunStateless(tx *operator.ApplyContext, emit operator.Emit) {
	if p.Stateless != 0 {
		p.root.Apply(tx, emit)
	}
	for _, stage := range p.traced {
		stage.Operator.Apply(tx, emit)
	}
}
