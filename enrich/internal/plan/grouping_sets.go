package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// maxGroupingSets bounds the groups that one row is folded into.
const maxGroupingSets = 4096

// A groupingSet lists places in grouped.keys.
type groupingSet []int

// crossed returns the union of each set of a with each of b.
func crossed(at sql.Pos, a, b []groupingSet) (sets []groupingSet, err error) {
	if len(a)*len(b) > maxGroupingSets {
		return nil, at.Errorf(problem.BadSQL, "GROUP BY may have at most %d grouping sets", maxGroupingSets)
	}
	for _, first := range a {
		for _, second := range b {
			sets = append(sets, slices.Compact(slices.Sorted(slices.Values(slices.Concat(first, second)))))
		}
	}
	return sets, nil
}

// groupingSets binds an element of GROUP BY, and spells out its sets.
func (g *grouped) groupingSets(written sql.Grouping) (sets []groupingSet, err error) {
	if written.Kind == sql.GroupExprs {
		set, err := g.bindKeys(written.Exprs)
		return []groupingSet{set}, err
	}
	if written.Kind != sql.GroupSets {
		sets = []groupingSet{nil}
	}
	for _, item := range written.Items {
		own, err := g.groupingSets(item)
		if err != nil {
			return nil, err
		}
		switch written.Kind {
		case sql.GroupRollup:
			sets, err = crossed(written.Pos, append(sets, slices.Concat(sets[len(sets)-1], own[0])), []groupingSet{nil})
		case sql.GroupCube:
			sets, err = crossed(written.Pos, sets, append(own, nil))
		default:
			sets, err = crossed(written.Pos, append(sets, own...), []groupingSet{nil})
		}
		if err != nil {
			return nil, err
		}
	}
	return sets, nil
}

func (g *grouped) bindKeys(written []sql.Expr) (set groupingSet, err error) {
	for _, e := range written {
		key, err := g.planner.bind(g.from, g.unaliased(e), "GROUP BY")
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(g.keys, key.Equal) {
			g.keys = append(g.keys, key)
		}
		set = append(set, slices.IndexFunc(g.keys, key.Equal))
	}
	return set, nil
}

// expandSets groups by copies of the keys and the number of a set. The calls still see the keys' own values.
func (g *grouped) expandSets() {
	withKeys := pick(g.from.node, unmoved(g.from.node))
	e, first := &expand{input: withKeys, absent: make([][]int, len(g.sets))}, len(withKeys.out)
	for k, key := range g.keys {
		column := withKeys.add(format(row.Names(g.from.node.columns()), key), key)
		for i, set := range g.sets {
			if !slices.Contains(set, k) {
				e.absent[i] = append(e.absent[i], column)
			}
		}
	}
	*g.arguments = *pick(e, sequence(first, len(g.keys)+1))
}

func isGroupingCall(name string) bool {
	return name == "GROUPING" || name == "GROUPING_ID" || name == "GROUP_ID"
}

// maxGroupingArgs is how many bits a BIGINT has for GROUPING.
const maxGroupingArgs = 63

// groupingCall binds GROUPING or GROUPING_ID, which have a bit for each argument that the row's set leaves out,
// or GROUP_ID, which counts the earlier sets that are the same.
func (g *grouped) groupingCall(call *sql.Call) (*expr.Expr, error) {
	name, results := strings.ToUpper(call.Name), make([]row.Value, len(g.sets))
	if (len(call.Args) == 0) != (name == "GROUP_ID") || len(call.Args) > maxGroupingArgs || call.Star || call.Distinct || call.Filter != nil {
		return nil, call.Errorf(problem.BadSQL, "GROUPING and GROUPING_ID take from 1 to %d expressions of GROUP BY, and GROUP_ID takes none", maxGroupingArgs)
	}
	for _, arg := range call.Args {
		bound, err := g.planner.bind(g.from, g.unaliased(arg), name)
		if err != nil {
			return nil, err
		}
		key := slices.IndexFunc(g.keys, bound.Equal)
		if key < 0 {
			return nil, arg.Position().Errorf(problem.BadSQL, "an argument of %s must be in GROUP BY", name)
		}
		for i, set := range g.sets {
			results[i] = row.Int(results[i].Int() << 1)
			if !slices.Contains(set, key) {
				results[i] = row.Int(results[i].Int() | 1)
			}
		}
	}
	for i := 0; name == "GROUP_ID" && i < len(g.sets); i++ {
		others := slices.DeleteFunc(slices.Clone(g.sets[:i]), func(set groupingSet) bool { return !slices.Equal(set, g.sets[i]) })
		results[i] = row.Int(int64(len(others)))
	}
	if len(g.sets) == 1 {
		return expr.Constant(results[0], countType), nil
	}
	bySet := expr.Constant(row.List(results...), row.Type{Kind: row.KindArray, Elem: &row.BigIntType})
	return apply("ITEM", bySet, apply("+", columnOf(g.node, len(g.keys)), bigint(1))), nil
}

// expand gives each row once for each grouping set, and the number of the set.
type expand struct {
	input node
	// absent lists, for each set, the columns that are NULL in it.
	absent [][]int
}

func (e *expand) columns() []row.Column {
	columns := slices.Clone(e.input.columns())
	for _, c := range slices.Concat(e.absent...) {
		columns[c].Type.NotNull = false
	}
	return append(columns, row.Column{Name: "grouping_set", Type: countType})
}

func (e *expand) inputs() []node         { return []node{e.input} }
func (e *expand) traits() traits         { return traits{flow: regroups, timing: untimed} }
func (e *expand) keys() [][]int          { return nil }
func (e *expand) updates() Updates       { return e.input.updates() }
func (e *expand) build(b *builder) built { return b.step(e, &operator.Expand{Absent: e.absent}) }

func (e *expand) role(column int) Role {
	if column >= len(e.input.columns()) || slices.Contains(slices.Concat(e.absent...), column) {
		return Plain
	}
	return roleOf(e.input, column)
}

func (e *expand) describe() string {
	input, sets := row.Names(e.input.columns()), make([]string, len(e.absent))
	for i, absent := range e.absent {
		sets[i] = fmt.Sprintf("(%s)", columnNames(input, absent))
	}
	return "Expand without=[" + strings.Join(sets, ", ") + "]"
}

func (e *expand) prune(need []bool) (node, moves) {
	input, moved := narrow(e.input, need[:len(need)-1])
	next := &expand{input: input}
	for _, absent := range e.absent {
		next.absent = append(next.absent, slices.DeleteFunc(moved.columns(absent), func(c int) bool { return c < 0 }))
	}
	return next, moved.then(moves{0}, len(input.columns()))
}
