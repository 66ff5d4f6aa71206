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
