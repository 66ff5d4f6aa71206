package operator

import "github.com/joinery/joinery/row"

// Pipe runs a Step over its input. The step must give equal rows the same output at any time,
// unless the input is append-only; otherwise it belongs in a Remember.
type Pipe struct {
	Input Operator
	Step  Step
}

// Apply implements Operator.
func (p *Pipe) Apply(tx *Tx, emit Emit) {
	p.Input.Apply(tx, func(in *row.Batch) { p.Step.Transform(tx, in, emit) })
}

// Rows implements Operator.
func (p *Pipe) Rows(tx *Tx, emit Emit) {
	p.Input.Rows(tx, func(in *row.Batch) { p.Step.Transform(tx, in, emit) })
}
