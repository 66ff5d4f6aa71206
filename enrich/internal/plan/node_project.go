package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

type project struct {
	input node
	exprs []*expr.Expr
	out   []row.Column `plan:"-"`
	// roles is set where the columns are those that a table or view declares.
	roles []Role `plan:"-"`
}

func (p *project) withInput(input node) node {
	return &project{input: input, exprs: p.exprs, out: p.out, roles: p.roles}
}

// add appends an output column and returns its place.
func (p *project) add(name string, e *expr.Expr) int {
	p.exprs, p.out = append(p.exprs, e), append(p.out, row.Column{Name: name, Type: e.Type()})
	return len(p.exprs) - 1
}

// place returns where e is computed, adding it if need be.
func (p *project) place(e *expr.Expr) int {
	if i := slices.IndexFunc(p.exprs, e.Equal); i >= 0 {
		return i
	}
	return p.add(format(row.Names(p.input.columns()), e), e)
}

func pick(input node, columns []int) *project {
	p := &project{input: input}
	for _, c := range columns {
		p.add(input.columns()[c].Name, columnOf(input, c))
	}
	return p
}

func (p *project) columns() []row.Column { return p.out }
func (p *project) inputs() []node        { return []node{p.input} }
func (p *project) updates() Updates      { return p.input.updates() }
func (p *project) describe() string {
	return "Project " + format(row.Names(p.input.columns()), p.exprs...)
}

func (p *project) traits() traits {
	return traits{flow: projects, timing: untimed, volatile: anyVolatile(p.exprs...), oneForOne: true}
}

func (p *project) keys() [][]int {
	copies := moves(slices.Repeat([]int{-1}, len(p.input.columns())))
	for to, e := range slices.Backward(p.exprs) {
		if column, widened := e.AsWidened(); widened {
			e = column
		}
		if from, ok := e.AsColumn(); ok {
			copies[from] = to
		}
	}
	return copies.keys(p.input.keys())
}

// picks returns the input column of each output, if all are plain copies.
func (p *project) picks() ([]int, bool) {
	columns := make([]int, len(p.exprs))
	for i, e := range p.exprs {
		var ok bool
		if columns[i], ok = e.AsColumn(); !ok {
			return nil, false
		}
	}
	return columns, true
}

// skipPicks removes a projection that only copies, for an operator that picks its own columns.
func skipPicks(n node, moved moves) (node, moves) {
	p, ok := n.(*project)
	if !ok {
		return n, moved
	}
	picks, ok := p.picks()
	if !ok {
		return n, moved
	}
	moved = slices.Clone(moved)
	for i, to := range moved {
		if to >= 0 {
			moved[i] = picks[to]
		}
	}
	return p.input, moved
}

func (p *project) prune(need []bool) (node, moves) {
	kept, placed := &project{input: p.input}, moves(slices.Repeat([]int{-1}, len(need)))
	for i, needed := range need {
		if needed {
			placed[i] = kept.add(p.out[i].Name, p.exprs[i])
		}
	}
	inputNeed := make([]bool, len(p.input.columns()))
	use(inputNeed, kept.exprs...)
	input, moved := pruneInput(p.input, inputNeed, isMemoized(kept))
	kept.input, kept.exprs = input, moved.exprs(kept.exprs)
	return kept.simplified(), placed
}

// simplified merges p with a projection below it where that repeats no work, and drops it if it changes nothing.
func (p *project) simplified() node {
	if inner, ok := p.input.(*project); ok && !isMemoized(p) && !isMemoized(inner) {
		_, outerPicks := p.picks()
		if _, innerPicks := inner.picks(); innerPicks || (outerPicks && !anyVolatile(inner.exprs...)) {
			merged := &project{input: inner.input, out: p.out}
			for _, e := range p.exprs {
				merged.exprs = append(merged.exprs, e.Substitute(func(i int, _ row.Type) *expr.Expr { return inner.exprs[i] }))
			}
			p = merged
		}
	}
	if columns, ok := p.picks(); ok && slices.Equal(columns, unmoved(p.input)) {
		return p.input
	}
	return p
}

func (p *project) build(b *builder) built {
	step := &operator.Project{In: operator.NewShape(p.input.columns()), Outputs: operator.NewOutputs(p.exprs)}
	made := b.step(p, step)
	if pipe, ok := made.op.(*operator.Pipe); ok && appendOnly(p) {
		fuseFilter(pipe, step)
	}
	return made
}

// fuseFilter has a projection do the work of a filter just below it.
func fuseFilter(pipe *operator.Pipe, step *operator.Project) {
	if inner, ok := pipe.Input.(*operator.Pipe); ok {
		if filter, ok := inner.Step.(*operator.Filter); ok {
			pipe.Input, pipe.Step = inner.Input, &operator.FilterProject{Filter: filter, Project: step}
		}
	}
}
