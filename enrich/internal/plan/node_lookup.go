package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// lookup is a lookup join.
type lookup struct {
	input node
	// carried lists the input's columns that are passed on. It is all of them until the node is pruned.
	carried []int
	table   *Source
	// right computes the joined columns from the table's stored ones, over which the right of on is too.
	right *project
	outer bool
	// live marks a live join to a table that never changes, which has no use for the table's past.
	live bool `plan:"-"`
	on   equalities
	// finder is nil where the lookup keeps an index of its own.
	finder    operator.Finder `plan:"-"`
	retry     operator.Retry  `plan:"-"`
	condition *expr.Expr
	out       []row.Column `plan:"-"`
	// above is as in a join.
	above *expr.Expr
}

// newLookup returns nil if the condition gives neither a key nor a range to look up.
func newLookup(input node, table *Source, right *project, outer bool, on *expr.Expr) *lookup {
	l := &lookup{input: input, carried: unmoved(input), table: table, right: right, outer: outer}
	l.out = joinedColumns([2]node{input, right}, [2]bool{outer})
	var parts, rest []*expr.Expr
	for _, part := range on.Conjuncts() {
		if q, exact, ok := l.asKey(part); ok {
			l.on, parts = append(l.on, q), append(parts, part)
			if exact {
				continue
			}
		}
		rest = append(rest, part)
	}
	all, chosen := l.on, l.chooseKey()
	l.on = nil
	for _, i := range chosen {
		l.on = append(l.on, all[i])
	}
	for i, part := range parts {
		if !slices.Contains(chosen, i) {
			rest = slices.Insert(rest, 0, part)
		}
	}
	l.condition = expr.And(rest...)
	if len(l.on) == 0 && l.ranges() == nil {
		return nil
	}
	return l
}

// ranges returns those of the lookup's own index, over the input's columns and the table's stored ones.
func (l *lookup) ranges() ranges {
	if l.finder != nil || l.table.Remote != nil {
		return nil
	}
	found := rangesIn(slices.Concat(l.condition.Conjuncts(), l.above.Conjuncts()), len(l.carried), len(l.on) > 0)
	return found.over(0, pick(l.input, l.carried).exprs).over(1, l.right.exprs)
}

// under leaves alone a lookup that remembers what it found, or that waits if it finds nothing.
func (l *lookup) under(condition *expr.Expr) node {
	next := *l
	next.above = condition
	if l.outer || l.memoized() || l.waits() || len(next.ranges()) == len(l.ranges()) {
		return l
	}
	return &next
}

// asKey makes a condition a part of the key. If that is not exact, it may find rows for which the condition is false.
func (l *lookup) asKey(condition *expr.Expr) (q equality, exact, ok bool) {
	if q, ok = asEquality(condition, len(l.input.columns()), true); !ok {
		return q, false, false
	}
	q.sides[1] = q.sides[1].Substitute(func(i int, _ row.Type) *expr.Expr { return l.right.exprs[i] })
	if l.table.Remote == nil || q.sides[1].Volatile() {
		return q, true, !q.sides[1].Volatile()
	}
	// Another system is asked for a column's own values, and applies that column's collation itself.
	own := q.collation == q.sides[1].Type().Collation
	q.collation = nil
	if _, bare := q.sides[1].AsColumn(); bare {
		return q, own, !q.sides[1].Type().Kind.IsFloating()
	}
	column, widened := q.sides[1].AsWidened()
	if !widened || column.Type().Kind.IsFloating() {
		return q, false, false
	}
	narrowed, err := expr.TryCast(q.sides[0], column.Type().Nullable())
	return equality{sides: [2]*expr.Expr{narrowed, column}}, false, err == nil
}

// chooseKey picks the equalities that give the table's primary key, in its order, or else all that add anything.
func (l *lookup) chooseKey() (chosen []int) {
	giving := func(column int) int {
		return slices.IndexFunc(l.on, func(q equality) bool {
			c, ok := q.key(1).AsColumn()
			return ok && c == column
		})
	}
	for _, column := range l.table.Stored.Key {
		chosen = append(chosen, giving(column))
	}
	if len(chosen) > 0 && !slices.Contains(chosen, -1) {
		l.finder = l.table.Primary
		return chosen
	}
	return slices.DeleteFunc(sequence(0, len(l.on)), func(i int) bool {
		c, ok := l.on[i].key(1).AsColumn()
		return ok && giving(c) != i
	})
}

func (l *lookup) keyColumns() []int {
	columns := make([]int, len(l.on))
	for i, q := range l.on {
		columns[i], _ = q.sides[1].AsColumn()
	}
	return columns
}

func (l *lookup) waits() bool { return l.table.Remote != nil || l.retry.Attempts > 0 }

// earlyStream returns the one stream on whose events a node runs ahead of the transaction, or nil if it does not.
func earlyStream(n node) *Source {
	n = below(n, projects, filters, extends)
	if s, ok := n.(*scan); ok && s.source.Early {
		return s.source
	}
	if n.traits().flow != merges {
		return nil
	}
	first := earlyStream(n.inputs()[0])
	for _, branch := range n.inputs()[1:] {
		if other := earlyStream(branch); first == nil || other == nil || other.ID != first.ID {
			return nil
		}
	}
	return first
}

// A movable is a step that can be copied into each branch of a union below it.
type movable interface{ withInput(input node) node }

// ahead applies a step to a node so that it runs ahead of the transaction, or returns nil. Over a union of
// several streams, that takes a copy of the step in each branch.
func ahead(n node, step func(node) node) node {
	// Written-out rows are taken in by a build, which is no transaction either.
	if _, written := below(n, projects, filters, extends).(*values); written || earlyStream(n) != nil {
		return step(n)
	}
	if m, ok := n.(movable); ok {
		return ahead(n.inputs()[0], func(input node) node { return step(m.withInput(input)) })
	}
	if n.traits().flow != merges {
		return nil
	}
	next := &union{out: step(n).columns()}
	for _, branch := range n.inputs() {
		branch = ahead(branch, step)
		if branch == nil {
			return nil
		}
		next.branches = append(next.branches, branch)
	}
	return next
}

// over returns the same lookup on another input with the same columns.
func (l *lookup) over(input node) node {
	next := *l
	next.input = input
	return &next
}

func (l *lookup) absorb(condition *expr.Expr) node {
	if condition.CanFail() || sidesRead(condition, len(l.input.columns())) != readsLeft {
		return nil
	}
	return l.over(where(l.input, condition))
}

func (l *lookup) columns() []row.Column { return l.out }
func (l *lookup) inputs() []node        { return []node{l.input} }
func (l *lookup) traits() traits        { return traits{flow: extends, timing: untimed, joinKey: l.on} }
func (l *lookup) updates() Updates      { return l.input.updates() }
func (l *lookup) memoized() bool        { return !appendOnly(l) }

func (l *lookup) keys() [][]int {
	left := pick(l.input, l.carried)
	if l.on.unique(1, l.right.input) {
		return left.keys()
	}
	return joinKeys([2]node{left, l.right}, nil, [2]bool{true})
}

func (l *lookup) describe() string {
	stored := row.Names(l.table.Stored.Columns)
	index := "index"
	if l.table.Remote != nil {
		index = "asking its source"
	} else if l.finder != nil {
		index = "primary key"
	}
	return fmt.Sprintf("LookupJoin %s %s by %s %s%s gives=[%s]%s", joinKind([2]bool{l.outer}), l.table.Name, index,
		l.on.describe(row.Names(l.input.columns()), stored), l.ranges().describe(row.Names(l.out)),
		strings.TrimPrefix(columnNames(row.Names(l.input.columns()), l.carried)+", "+format(stored, l.right.exprs...), ", "), describeCondition(row.Names(l.out), l.condition))
}

func (l *lookup) prune(need []bool) (node, moves) {
	need = slices.Clone(need)
	use(need, l.condition)
	leftWidth := len(l.input.columns())
	inputNeed, next := slices.Clone(need[:leftWidth]), *l
	use(inputNeed, l.on.key(0)...)
	var inputMoves, leftMoves, rightMoves moves
	next.input, inputMoves = pruneInput(l.input, inputNeed, l.memoized())
	if !l.memoized() {
		next.input, inputMoves = skipPicks(next.input, inputMoves)
	}
	next.carried = nil
	for i, needed := range need[:leftWidth] {
		leftMoves = append(leftMoves, -1)
		if needed {
			leftMoves[i], next.carried = len(next.carried), append(next.carried, inputMoves[i])
		}
	}
	next.right = &project{input: l.right.input}
	for i, needed := range need[leftWidth:] {
		rightMoves = append(rightMoves, -1)
		if needed {
			rightMoves[i] = next.right.add(l.right.out[i].Name, l.right.exprs[i])
		}
	}
	all := leftMoves.then(rightMoves, len(next.carried))
	next.on, next.condition, next.above = l.on.moved(0, inputMoves), all.expr(l.condition), nil
	next.out = joinedColumns([2]node{pick(next.input, next.carried), next.right}, [2]bool{l.outer})
	return &next, all
}

// buildIndex returns the index of the table that a lookup keeps for itself.
func (l *lookup) buildIndex(b *builder, step *operator.Lookup) operator.TableIndex {
	table, key, form := operator.Scan{Relation: l.table.ID}, operator.NewKey(l.on.key(1)), fmt.Sprintf(indexPrefix+"by %d", len(l.on))
	if r := l.ranges(); r != nil {
		step.Bounds = r.bounds(0)
		trees := operator.IntervalTrees{Nodes: b.state(RangeState, "%s"+rangesSuffix, form).Share()}
		return &operator.RangeFinder{Table: table, In: step.Stored, Key: key, Bounds: r.bounds(1), Trees: trees}
	}
	rows := b.bag(form)
	rows.Heads.Share()
	rows.Pages.Share()
	return &operator.Index{Table: table, In: step.Stored, Key: key, Rows: rows}
}

func (l *lookup) build(b *builder) built {
	stored := operator.NewShape(l.table.Stored.Columns)
	step := &operator.Lookup{
		In: operator.NewShape(l.input.columns()), Key: operator.NewKey(l.on.key(0)), Table: l.finder, Retry: l.retry,
		Carried: operator.NewOutputs(pick(l.input, l.carried).exprs), Stored: stored, Columns: operator.NewOutputs(l.right.exprs),
		Condition: compile(l.condition), Out: operator.NewShape(l.out), Outer: l.outer, Counts: l.table.Counts,
	}
	if l.isHistoric() {
		step.Historic = l.table.ID
	}
	b.Waits = b.Waits || l.waits()
	if l.finder == nil {
		index := l.buildIndex(b, step)
		b.Indexes, step.Table = append(b.Indexes, index), index
		b.read(l.table.ID, true)
	}
	earlier := len(b.remote)
	made := b.perRow(l, l.memoized(), func(input operator.Operator) operator.Operator {
		step.Input = input
		return step
	})
	if l.table.Remote != nil {
		b.remote = append(b.remote[:earlier], made.op) // to run this lookup is to run those below it
	}
	return made
}
