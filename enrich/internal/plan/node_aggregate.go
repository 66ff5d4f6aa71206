package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// aggregate gives its grouping columns and then one column for each call.
type aggregate struct {
	input node
	key   []int
	calls []aggregateCall
	out   []row.Column `plan:"-"`
	// clause is what the user wrote, such as "GROUP BY".
	clause string `plan:"-"`
}

type aggregateCall struct {
	name     string
	args     []int
	filter   int // or -1
	distinct bool
	// order is over args. It is here to tell calls apart; fold has it already.
	order operator.Order
	// given is all else that fold was made from: the call's constants, keywords and types as they were written.
	given []*expr.Expr
	nulls string
	fold  foldBuilder `plan:"-"`
}

type foldBuilder func(b *builder, appendOnly bool) operator.Fold

func (c aggregateCall) same(other aggregateCall) bool {
	sameKey := func(a, b operator.SortKey) bool { return a.Descending == b.Descending && a.NullsLast == b.NullsLast }
	return c.name == other.name && slices.Equal(c.args, other.args) && c.filter == other.filter &&
		c.distinct == other.distinct && slices.EqualFunc(c.order, other.order, sameKey)
}

// orderedCall returns the name of the first call whose result Flink would give in another order, or "".
func orderedCall(calls []aggregateCall) string {
	for _, call := range calls {
		if call.goesByArrival() {
			return call.name
		}
	}
	return ""
}

func (c aggregateCall) needsOrder() bool { return c.goesByArrival() || c.listsByArrival() }

func (c aggregateCall) goesByArrival() bool {
	return slices.Contains([]string{"FIRST_VALUE", "LAST_VALUE", "ARRAY_AGG"}, c.name)
}

func (c aggregateCall) listsByArrival() bool {
	function, _, _ := strings.Cut(c.name, "[") // the name may go on with a separator
	return len(c.order) == 0 && slices.Contains([]string{"LISTAGG", "GROUP_CONCAT", "JSON_ARRAYAGG"}, function)
}

func (c aggregateCall) describe(input []string) string {
	text := "*"
	if len(c.args) > 0 {
		text = columnNames(input, c.args)
	}
	if c.distinct {
		text = "DISTINCT " + text
	}
	for _, key := range c.order {
		text += describeDirection(key)
	}
	text = c.name + "(" + text + ")"
	if c.filter >= 0 {
		text += " FILTER " + input[c.filter]
	}
	return text
}

func describeDirection(key operator.SortKey) string {
	text := map[bool]string{false: " ASC", true: " DESC"}[key.Descending]
	if key.NullsLast != key.Descending {
		text += map[bool]string{false: " NULLS FIRST", true: " NULLS LAST"}[key.NullsLast]
	}
	return text
}

func columnNames(columns []string, picked []int) string {
	names := make([]string, len(picked))
	for i, c := range picked {
		names[i] = columns[c]
	}
	return strings.Join(names, ", ")
}

func distinct(input node) *aggregate {
	return &aggregate{input: input, key: unmoved(input), out: input.columns(), clause: "DISTINCT"}
}

func (a *aggregate) columns() []row.Column { return a.out }
func (a *aggregate) inputs() []node        { return []node{a.input} }
func (a *aggregate) traits() traits {
	return traits{flow: holdsState, timing: untimed, byArrival: orderedCall(a.calls), listsByArrival: slices.ContainsFunc(a.calls, aggregateCall.listsByArrival)}
}
func (a *aggregate) keys() [][]int    { return [][]int{sequence(0, len(a.key))} }
func (a *aggregate) updates() Updates { return UpdatedBy(a.clause) }

func (a *aggregate) describe() string {
	input, calls := row.Names(a.input.columns()), make([]string, len(a.calls))
	for i, call := range a.calls {
		calls[i] = call.describe(input)
	}
	return fmt.Sprintf("Aggregate group=[%s] calls=[%s]", columnNames(input, a.key), strings.Join(calls, ", "))
}

func (a *aggregate) prune(need []bool) (node, moves) {
	next := &aggregate{out: slices.Clone(a.out[:len(a.key)]), clause: a.clause}
	placed := moves(sequence(0, len(a.key)))
	for i, call := range a.calls {
		placed = append(placed, -1)
		if need[len(a.key)+i] {
			placed[len(a.key)+i] = len(next.out)
			next.calls, next.out = append(next.calls, call), append(next.out, a.out[len(a.key)+i])
		}
	}
	inputNeed := needing(make([]bool, len(a.input.columns())), slices.Concat(a.key, callInputs(next.calls))...)
	input, moved := skipPicks(a.input.prune(inputNeed))
	next.input, next.key, next.calls = input, moved.columns(a.key), moved.calls(next.calls)
	return next, placed
}

// callInputs lists the columns that some calls read.
func callInputs(calls []aggregateCall) (columns []int) {
	for _, call := range calls {
		columns = append(columns, call.args...)
		if call.filter >= 0 {
			columns = append(columns, call.filter)
		}
	}
	return columns
}

func (m moves) calls(calls []aggregateCall) []aggregateCall {
	calls = slices.Clone(calls)
	for i := range calls {
		call := &calls[i]
		call.args = m.columns(call.args)
		if call.filter >= 0 {
			call.filter = m[call.filter]
		}
	}
	return calls
}

// buildCalls also describes the slots of each call, for a layout.
func buildCalls(b *builder, calls []aggregateCall, appendOnly bool) (built []operator.Call, layout []string) {
	for i, call := range calls {
		c := operator.Call{Fold: call.fold(b, appendOnly), Args: call.args, Filter: call.filter}
		if call.distinct {
			c.Seen, c.Place = b.distinctSet(calls, i, built)
		}
		built, layout = append(built, c), append(layout, fmt.Sprintf("%s/%d", call.name, c.Fold.Slots()))
	}
	return built, layout
}

// distinctSet returns the set of one of some calls, which all those with its arguments share, and its place among them.
func (b *builder) distinctSet(calls []aggregateCall, call int, earlier []operator.Call) (set *operator.DistinctSet, place int) {
	var sharing, filters []int
	for i, other := range calls {
		if other.distinct && slices.Equal(other.args, calls[call].args) {
			sharing, filters = append(sharing, i), append(filters, other.filter)
		}
	}
	form := fmt.Sprint("distinct ", len(calls[call].args))
	if len(sharing) == 1 {
		return &operator.DistinctSet{Counts: b.state(AggregateState, "%s", form), Filters: filters}, 0
	}
	place = slices.Index(sharing, call)
	if place == 0 {
		set = &operator.DistinctSet{Counts: b.state(AggregateState, "%s for %d calls", form, len(sharing)), Filters: filters}
	} else {
		set = earlier[sharing[0]].Seen
	}
	b.replaces(set.Counts, form, func(into *store.Map, key, value []byte) {
		operator.MergeDistinct(into, len(sharing), place, key, value)
	})
	return set, place
}

// trees makes the maps for the large groups of a call or the large partitions of a rank.
func (b *builder) trees(purpose string, counted bool) *operator.Trees {
	purpose = overflowPrefix + purpose
	return &operator.Trees{Roots: b.state(TreeState, "%s roots", purpose), Nodes: b.state(TreeState, "%s nodes", purpose), Counted: counted}
}

// listTrees is for a call that keeps a list. It returns nil in a window, where such a call uses the backlog.
func (b *builder) listTrees(purpose string) *operator.Trees {
	if _, inWindow := b.current.node.(*windowAggregate); inWindow {
		return nil
	}
	return b.trees(purpose, true)
}

func (a *aggregate) build(b *builder) built {
	op := &operator.Aggregate{Input: b.inputOf(foldsRows, a.input), Key: a.key, KeyShape: operator.NewShape(a.out[:len(a.key)])}
	var layout []string
	op.Calls, layout = buildCalls(b, a.calls, appendOnly(a.input))
	if ttl := b.ttlOf(a.input); ttl > 0 {
		op.Idle, op.AppendOnly = b.chain("idle", operator.IdleFor(ttl)), appendOnly(a.input)
	}
	op.Groups = b.state(AggregateState, "groups by %d %s", len(a.key), layout)
	return built{op: op}
}
