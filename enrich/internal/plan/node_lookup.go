package plan

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// lookup is a lookup join.
type lookup struct {
	input node
	table *Source
	// right computes the joined columns from the table's stored ones, over which the right of on is too.
	right     *project
	outer     bool
	on        equalities
	primary   bool
	condition *expr.Expr
	out       []row.Column
}

// newLookup returns nil if the condition gives no key to look up.
func newLookup(input node, table *Source, right *project, outer bool, on *expr.Expr) *lookup {
	l := &lookup{input: input, table: table, right: right, outer: outer}
	l.out = joinedColumns([2]node{input, right}, [2]bool{outer})
	var parts, rest []*expr.Expr
	for _, part := range on.Conjuncts() {
		q, ok := asEquality(part, len(input.columns()), true)
		if ok {
			q.collation = collationOf(part)
			q.sides[1] = q.sides[1].Substitute(func(i int, _ row.Type) *expr.Expr { return right.exprs[i] })
		}
		if ok && !q.sides[1].Volatile() {
			l.on, parts = append(l.on, q), append(parts, part)
		} else {
			rest = append(rest, collated(part))
		}
	}
	if len(l.on) == 0 {
		return nil
	}
	if chosen := l.primaryParts(); chosen != nil {
		all := l.on
		l.on, l.primary = nil, true
		for _, i := range chosen {
			l.on = append(l.on, all[i])
		}
		for i, part := range parts {
			if !slices.Contains(chosen, i) {
				rest = slices.Insert(rest, 0, collated(part))
			}
		}
	}
	l.condition = expr.And(rest...)
	return l
}

// primaryParts returns, for each column of the table's key, an equality that gives it exactly; or nil.
func (l *lookup) primaryParts() (chosen []int) {
	if l.table.Primary == nil {
		return nil
	}
	for _, column := range l.table.Stored.Key {
		i := slices.IndexFunc(l.on, func(q equality) bool {
			c, ok := q.key(1).AsColumn()
			return ok && c == column
		})
		if i < 0 {
			return nil
		}
		chosen = append(chosen, i)
	}
	return chosen
}

func (l *lookup) absorb(condition *expr.Expr) node {
	if condition.CanFail() || sidesRead(condition, len(l.input.columns())) != readsLeft {
		return nil
	}
	next := *l
	next.input = where(l.input, condition)
	return &next
}

func (l *lookup) columns() []row.Column { return l.out }
func (l *lookup) inputs() []node        { return []node{l.input} }
func (l *lookup) updatedBy() string     { return l.input.updatedBy() }
func (l *lookup) remembered() bool      { return l.updatedBy() != "" }

func (l *lookup) keys() [][]int {
	if l.on.unique(1, l.right.input) {
		return l.input.keys()
	}
	return joinKeys([2]node{l.input, l.right}, nil, [2]bool{true})
}

func (l *lookup) describe(names naming) string {
	stored := names(l.table.Stored.Columns)
	index := map[bool]string{true: "primary key", false: "index"}[l.primary]
	return fmt.Sprintf("LookupJoin %s %s by %s %s gives=[%s]%s", joinKind([2]bool{l.outer}), l.table.Name, index,
		l.on.describe(names(l.input.columns()), stored), format(stored, l.right.exprs...), describeCondition(names(l.out), l.condition))
}

func (l *lookup) prune(need []bool) (node, moves) {
	need = slices.Clone(need)
	use(need, l.condition)
	leftWidth := len(l.input.columns())
	use(need[:leftWidth], l.on.key(0)...)
	next := *l
	var leftMoves, rightMoves moves
	next.input, leftMoves = pruneInput(l.input, need[:leftWidth], l.remembered())
	next.right = &project{input: l.right.input}
	for i, needed := range need[leftWidth:] {
		if rightMoves = append(rightMoves, -1); needed {
			rightMoves[i] = next.right.add(l.right.out[i].Name, l.right.exprs[i])
		}
	}
	all := leftMoves.then(rightMoves, len(next.input.columns()))
	next.on, next.condition = l.on.moved(0, leftMoves), all.expr(l.condition)
	next.out = joinedColumns([2]node{next.input, next.right}, [2]bool{l.outer})
	return &next, all
}

func (l *lookup) build(b *builder) built {
	stored := operator.NewShape(l.table.Stored.Columns)
	step := &operator.Lookup{
		In: operator.NewShape(l.input.columns()), Key: compileAll(l.on.key(0)), Table: l.table.Primary,
		Stored: stored, Columns: operator.NewOutputs(l.right.exprs),
		Condition: compile(l.condition), Out: operator.NewShape(l.out), Outer: l.outer, Counts: l.table.Counts,
	}
	if !l.primary {
		rows := b.bag(fmt.Sprintf("index by %d", len(l.on)), false)
		rows.Heads.Share()
		rows.Pages.Share()
		index := &operator.Index{Table: operator.Scan{Relation: l.table.ID}, In: stored, Key: compileAll(l.on.key(1)), Rows: rows}
		b.Indexes, step.Table = append(b.Indexes, index), index
		b.read(l.table.ID, true)
	}
	return b.step(l, step, l.remembered())
}
