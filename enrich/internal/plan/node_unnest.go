package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// unnest gives its input's carried columns and then those of each element of a collection.
type unnest struct {
	input      node
	carried    []int
	collection *expr.Expr
	added      []row.Column `plan:"-"`
	numbered   bool
	outer      bool
	condition  *expr.Expr
}

func (u *unnest) columns() []row.Column {
	columns := make([]row.Column, len(u.carried))
	input := u.input.columns()
	for i, c := range u.carried {
		columns[i] = input[c]
	}
	return append(columns, u.added...)
}

func (u *unnest) inputs() []node   { return []node{u.input} }
func (u *unnest) updates() Updates { return u.input.updates() }

func (u *unnest) traits() traits {
	return traits{flow: extends, timing: untimed, volatile: anyVolatile(u.collection, u.condition)}
}

func (u *unnest) keys() (keys [][]int) {
	if !u.numbered {
		return nil
	}
	for _, key := range pick(u.input, u.carried).keys() {
		keys = append(keys, append(key, len(u.carried)+len(u.added)-1))
	}
	return keys
}

func (u *unnest) role(column int) Role {
	if column < len(u.carried) {
		return roleOf(u.input, u.carried[column])
	}
	return Plain
}

func (u *unnest) describe() string {
	input := row.Names(u.input.columns())
	text := "Unnest " + joinKind([2]bool{u.outer}) + " " + format(input, u.collection)
	if u.numbered {
		text += " WITH ORDINALITY"
	}
	return text + " keeps=[" + columnNames(input, u.carried) + "]" + describeCondition(row.Names(u.columns()), u.condition)
}

func (u *unnest) absorb(condition *expr.Expr) node {
	if condition.CanFail() || sidesRead(condition, len(u.carried)) != readsLeft {
		return nil
	}
	return u.withInput(where(u.input, moves(u.carried).expr(condition)))
}

func (u *unnest) withInput(input node) node {
	next := *u
	next.input = input
	return &next
}

func (u *unnest) prune(need []bool) (node, moves) {
	need = slices.Clone(need)
	use(need, u.condition)
	next, inputNeed := *u, make([]bool, len(u.input.columns()))
	var placed, moved moves
	next.carried = nil
	for i, c := range u.carried {
		placed = append(placed, -1)
		if need[i] {
			placed[i], next.carried, inputNeed[c] = len(next.carried), append(next.carried, c), true
		}
	}
	use(inputNeed, u.collection)
	next.input, moved = pruneInput(u.input, inputNeed, isMemoized(u))
	if !isMemoized(u) {
		next.input, moved = skipPicks(next.input, moved)
	}
	placed = placed.then(sequence(0, len(u.added)), len(next.carried))
	next.carried, next.collection, next.condition = moved.columns(next.carried), moved.expr(u.collection), placed.expr(u.condition)
	return &next, placed
}

func (u *unnest) build(b *builder) built {
	t := u.collection.Type()
	return b.step(u, &operator.Unnest{
		In: operator.NewShape(u.input.columns()), Carried: operator.NewOutputs(pick(u.input, u.carried).exprs),
		Collection: u.collection.Compile(), Kind: t.Kind, Fields: t.Elem.Kind == row.KindRow, Numbered: u.numbered,
		Condition: compile(u.condition), Out: operator.NewShape(u.columns()), Outer: u.outer,
	})
}
