package plan

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// A node is one relational operation. Nodes are not changed once another refers to them.
// A node's fields are its identity; see fingerprint.
type node interface {
	columns() []row.Column
	inputs() []node
	// keys lists sets of columns that are each unique. An empty set means at most one row.
	keys() [][]int
	updates() Updates
	traits() traits
	// prune returns a node that gives at least the needed columns, and where each has gone.
	prune(need []bool) (node, moves)
	// build makes the node's operator. It builds its inputs through the builder.
	build(b *builder) built
	// describe returns the node's line of EXPLAIN, which is only for people to read.
	describe() string
}

// Updates says whether rows can be retracted. The zero value is append-only.
type Updates struct {
	Possible bool
	// Cause is for messages, as in "updating, because of GROUP BY".
	Cause string
}

// UpdatedBy describes rows that can be retracted.
func UpdatedBy(cause string) Updates { return Updates{Possible: true, Cause: cause} }

// AppendOnly reports whether no row is ever retracted.
func (u Updates) AppendOnly() bool { return !u.Possible }

func appendOnly(n node) bool { return n.updates().AppendOnly() }

// firstUpdating returns the updates of the first of some nodes that has any.
func firstUpdating(nodes ...node) Updates {
	for _, n := range nodes {
		if u := n.updates(); u.Possible {
			return u
		}
	}
	return Updates{}
}

// maxKeys bounds the keys tracked for a node, which joins would multiply.
const maxKeys = 8

// moves gives the new place of each column, or -1.
type moves []int

func unmoved(n node) moves { return sequence(0, len(n.columns())) }

func sequence(from, count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = from + i
	}
	return numbers
}

func (m moves) expr(e *expr.Expr) *expr.Expr {
	if e == nil {
		return nil
	}
	return e.Substitute(func(i int, t row.Type) *expr.Expr { return expr.Column(m[i], t) })
}

func (m moves) exprs(es []*expr.Expr) []*expr.Expr {
	moved := make([]*expr.Expr, len(es))
	for i, e := range es {
		moved[i] = m.expr(e)
	}
	return moved
}

func (m moves) columns(columns []int) []int {
	moved := make([]int, len(columns))
	for i, c := range columns {
		moved[i] = m[c]
	}
	return moved
}

// then appends the moves of a second input, whose columns start at offset.
func (m moves) then(second moves, offset int) moves {
	joined := slices.Clone(m)
	for _, to := range second {
		if to >= 0 {
			to += offset
		}
		joined = append(joined, to)
	}
	return joined
}

// keys returns those of the given keys that keep all their columns.
func (m moves) keys(keys [][]int) (kept [][]int) {
	for _, key := range keys {
		if moved := m.columns(key); !slices.Contains(moved, -1) {
			kept = append(kept, moved)
		}
	}
	return kept
}

func everything(n node) []bool { return slices.Repeat([]bool{true}, len(n.columns())) }

func use(need []bool, exprs ...*expr.Expr) {
	for _, e := range exprs {
		if e != nil {
			e.Columns(func(i int) { need[i] = true })
		}
	}
}

func columnOf(n node, i int) *expr.Expr { return expr.Column(i, n.columns()[i].Type) }

// narrow prunes a node to exactly the needed columns, for rows that are to be stored.
func narrow(n node, need []bool) (node, moves) { return pick(n, sequence(0, len(need))).prune(need) }

// needing returns a copy of need in which some more columns are needed.
func needing(need []bool, columns ...int) []bool {
	need = slices.Clone(need)
	for _, c := range columns {
		need[c] = true
	}
	return need
}

// pruneInput prunes the input of a step. One that is memoized must still tell its rows apart.
func pruneInput(input node, need []bool, memoized bool) (node, moves) {
	if !memoized {
		return input.prune(need)
	}
	keys := input.keys()
	if len(keys) == 0 {
		return narrow(input, everything(input))
	}
	return narrow(input, needing(need, keys[0]...))
}

func anyVolatile(exprs ...*expr.Expr) bool {
	return slices.ContainsFunc(exprs, func(e *expr.Expr) bool { return e != nil && e.Volatile() })
}

func compile(e *expr.Expr) expr.Func {
	if e == nil {
		return nil
	}
	return e.Compile()
}

func compileAll(exprs []*expr.Expr) []expr.Func {
	funcs := make([]expr.Func, len(exprs))
	for i, e := range exprs {
		funcs[i] = e.Compile()
	}
	return funcs
}

func format(names []string, exprs ...*expr.Expr) string {
	texts := make([]string, len(exprs))
	for i, e := range exprs {
		texts[i] = e.Format(names)
	}
	return strings.Join(texts, ", ")
}

func nullable(columns []row.Column) []row.Column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Type.NotNull = false
	}
	return columns
}

// covers reports whether some key lies within the given columns.
func covers(columns []int, keys [][]int) bool {
	return slices.ContainsFunc(keys, func(key []int) bool {
		return !slices.ContainsFunc(key, func(c int) bool { return !slices.Contains(columns, c) })
	})
}

// traits are the facts about a node on which the planner's general rules depend. Every node must state its flow
// and timing, which have no usable zero value.
type traits struct {
	flow   flow
	timing timing
	// volatile says that the same input may give another result next time.
	volatile bool
	// oneForOne says that an event gives at most one row, so that late rows can be counted as late events.
	oneForOne bool
	// joinKey is the key by which a join matches rows.
	joinKey equalities
	// byArrival names a part of the node whose result depends on the order in which rows arrive, if there is one.
	byArrival string
	// listsByArrival says that it joins values into a text in that order. That is no obstacle to Flink, which promises none there.
	listsByArrival bool
	// needsEventTime says that Flink requires a time attribute of its input, even if the node waits for no watermark.
	needsEventTime bool
}

// A flow says how a node's output follows from its input.
type flow uint8

const (
	originates flow = iota + 1 // it has no input
	projects                   // it computes one row from each
	filters                    // it passes on some rows unchanged
	extends                    // it joins each row to what it finds for that row alone
	regroups                   // it gives each row once for each window or grouping set that holds it
	merges                     // it passes on the rows of several inputs
	reweighs                   // it has no state, but no rule may look through it
	holdsState                 // its output depends on earlier rows
)

// A timing says what a node waits for. One that waits must return a watermark from build.
type timing uint8

const (
	untimed timing = iota + 1
	// byWatermark requires that inlineViews is called on the node when it is made.
	byWatermark
	byProcessingTime
)

func timingOf(clock Role) timing {
	if clock == ProcessingTime {
		return byProcessingTime
	}
	return byWatermark
}

// below returns the first node, from n downwards, that has none of the given flows.
func below(n node, flows ...flow) node {
	for slices.Contains(flows, n.traits().flow) {
		n = n.inputs()[0]
	}
	return n
}

// scanBelow returns the scan that n reaches through the given flows alone, or nil.
func scanBelow(n node, flows ...flow) *scan {
	s, _ := below(n, flows...).(*scan)
	return s
}

// all lists the nodes of a type in a tree, each before its inputs.
func all[N node](root node) (found []N) {
	if n, ok := root.(N); ok {
		found = append(found, n)
	}
	for _, input := range root.inputs() {
		found = append(found, all[N](input)...)
	}
	return found
}

func anyNode(n node, wanted func(node) bool) bool {
	return wanted(n) || slices.ContainsFunc(n.inputs(), func(input node) bool { return anyNode(input, wanted) })
}

func isVolatile(n node) bool { return n.traits().volatile }

// isMemoized reports whether a step must store its outcomes, since a retraction could not work them out again.
func isMemoized(n node) bool { return isVolatile(n) && !appendOnly(n) }

// needsOrder reports whether the node's result depends in any way on the order in which rows arrive.
func (t traits) needsOrder() bool { return t.byArrival != "" || t.listsByArrival }
