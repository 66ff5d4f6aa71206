package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

type filter struct {
	input     node
	condition *expr.Expr
}

func (f *filter) withInput(input node) node { return &filter{input, f.condition} }

// An absorber is a node that can apply some conditions on its output more cheaply than a filter above it.
type absorber interface {
	// absorb returns a node that also applies the condition, or nil.
	absorb(condition *expr.Expr) node
}

// where filters a node, moving what it can below joins.
func where(n node, condition *expr.Expr) node {
	var rest []*expr.Expr
	for _, part := range condition.Conjuncts() {
		if a, ok := n.(absorber); ok && !part.Volatile() {
			if absorbed := a.absorb(part); absorbed != nil {
				n = absorbed
				continue
			}
		}
		rest = append(rest, part)
	}
	if len(rest) == 0 {
		return n
	}
	return &filter{n, expr.And(rest...)}
}

func (f *filter) absorb(condition *expr.Expr) node {
	if a, ok := f.input.(absorber); ok {
		if absorbed := a.absorb(condition); absorbed != nil {
			return &filter{absorbed, f.condition}
		}
	}
	return &filter{f.input, expr.And(f.condition, condition)}
}

func (f *filter) columns() []row.Column { return f.input.columns() }
func (f *filter) inputs() []node        { return []node{f.input} }
func (f *filter) keys() [][]int         { return f.input.keys() }
func (f *filter) updates() Updates      { return f.input.updates() }
func (f *filter) describe() string {
	return "Filter " + format(row.Names(f.columns()), f.condition)
}

func (f *filter) traits() traits {
	return traits{flow: filters, timing: untimed, volatile: f.condition.Volatile(), oneForOne: true}
}

func (f *filter) prune(need []bool) (node, moves) {
	need = slices.Clone(need)
	use(need, f.condition)
	input, moved := pruneInput(f.input, need, isMemoized(f))
	condition := moved.expr(f.condition)
	if join, ok := input.(rangeUser); ok && !isMemoized(f) {
		input = join.under(condition)
	}
	return &filter{input, condition}, moved
}

func (f *filter) build(b *builder) built {
	return b.step(f, &operator.Filter{In: operator.NewShape(f.columns()), Condition: f.condition.Compile()})
}
