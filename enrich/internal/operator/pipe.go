package operator

import "github.com/joinery/joinery/row"

// Pipe runs a Step over its input. The step must give equal rows the same output at any time,
// unless the input is append-only; otherwise it belongs in a Remember.
type Pipe struct {
	Input Operator
	Step  Step
}

// Apply implements Operator.
func (p *Pipe) Apply(tx *ApplyContext, emit Emit) {
	p.Input.Apply(tx, func(in *row.Batch) { p.Step.Transform(&tx.Env, in, emit) })
}

// Rows implements Lister.
func (p *Pipe) Rows(rd *ReadContext, emit Emit) {
	p.Input.(Lister).Rows(rd, func(in *row.Batch) { p.Step.Transform(&rd.Env, in, emit) })
}

// prepareDirect leaves a projection that only copies to the join below it.
func (p *Pipe) prepareDirect() {
	join, overJoin := p.Input.(*Join)
	if project, projects := p.Step.(*Project); overJoin && projects && len(project.Outputs.computed) == 0 {
		join.prepareSplicer(project.Outputs.copied)
	}
}
