package plan

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// union is UNION ALL of branches whose columns have the same types.
type union struct {
	branches []node
	out      []row.Column `plan:"-"`
}

func (u *union) columns() []row.Column { return u.out }
func (u *union) inputs() []node        { return u.branches }
func (u *union) traits() traits        { return traits{flow: merges, timing: untimed} }
func (u *union) keys() [][]int         { return nil }
func (u *union) describe() string      { return "UnionAll" }
func (u *union) updates() Updates      { return firstUpdating(u.branches...) }

func (u *union) role(column int) Role {
	role := roleOf(u.branches[0], column)
	if slices.ContainsFunc(u.branches[1:], func(branch node) bool { return roleOf(branch, column) != role }) {
		return Plain
	}
	return role
}

func (u *union) prune(need []bool) (node, moves) {
	next, moved := &union{}, moves(nil)
	for _, branch := range u.branches {
		branch, moved = narrow(branch, need)
		next.branches = append(next.branches, branch)
	}
	for i, column := range u.out {
		if need[i] {
			next.out = append(next.out, column)
		}
	}
	return next, moved
}

func (u *union) build(b *builder) built {
	op, branches, updates := &operator.Union{}, make([]built, len(u.branches)), !appendOnly(u)
	for i, branch := range u.branches {
		branches[i] = b.node(branch)
	}
	stateless := branches[0].stateless
	if slices.ContainsFunc(branches, func(branch built) bool { return branch.stateless != stateless }) {
		stateless = 0
	}
	for i, branch := range u.branches {
		input := branches[i].op
		if stateless == 0 {
			input = b.stage(branches[i])
		}
		// A stateful operator above lists its own rows, but still has to be told of those that expire.
		if ttl := b.ttlOf(branch); updates && appendOnly(branch) && (b.feeding == 0 || ttl > 0) {
			input = &operator.Materialize{Input: input, Width: len(u.out), Kept: b.chain(fmt.Sprintf("union %d", len(u.out)), ttl)}
		}
		op.Branches = append(op.Branches, input)
	}
	return built{op: op, stateless: stateless}
}

// repeat gives each row as many times as its last column says, without that column.
type repeat struct{ input node }

func (r *repeat) columns() []row.Column  { return r.input.columns()[:len(r.input.columns())-1] }
func (r *repeat) inputs() []node         { return []node{r.input} }
func (r *repeat) traits() traits         { return traits{flow: reweighs, timing: untimed} }
func (r *repeat) keys() [][]int          { return nil }
func (r *repeat) updates() Updates       { return r.input.updates() }
func (r *repeat) describe() string       { return "Repeat" }
func (r *repeat) build(b *builder) built { return b.step(r, operator.Repeat{}) }

func (r *repeat) prune(need []bool) (node, moves) {
	input, moved := narrow(r.input, append(slices.Clone(need), true))
	return &repeat{input}, moved[:len(need)]
}
