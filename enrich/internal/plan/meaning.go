package plan

import (
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/row"
)

// A meaning says what a node computes, in a way that does not depend on where its columns are or on which others it has.
// So two plans can be compared part by part, where their fingerprints only tell that they differ. It is never stored.
type meaning struct {
	// rows stands for which rows there are, and each of columns for a value of such a row.
	rows    term
	columns []term
}

// A term is equal to another if they are worked out in the same way from the same inputs.
type term struct {
	id     string
	covers coverage
}

// A coverage is the set of spans that the aggregates behind a term cover.
type coverage uint64

const allEvents coverage = 1

// retainedAt is the span of a call that a numbered edit added after events had expired.
func retainedAt(edit int) coverage { return allEvents << (1 + edit%63) }

// termOf combines terms, lists of them, and values that print exactly.
func termOf(parts ...any) (t term) {
	hash := sha256.New()
	for _, part := range parts {
		switch part := part.(type) {
		case term:
			fmt.Fprintf(hash, "%q", part.id)
			t.covers |= part.covers
		case []term:
			for _, each := range part {
				fmt.Fprintf(hash, "%q", each.id)
				t.covers |= each.covers
			}
		default:
			fmt.Fprintf(hash, "%q", fmt.Sprint(part))
		}
		fmt.Fprint(hash, ";")
	}
	t.id = string(hash.Sum(nil))
	return t
}

func (t term) is(other term) bool { return t.id == other.id }

func unordered(terms []term) []term {
	return slices.SortedFunc(slices.Values(terms), func(a, b term) int { return strings.Compare(a.id, b.id) })
}

func termsAt(terms []term, places []int) []term {
	picked := make([]term, len(places))
	for i, place := range places {
		picked[i] = terms[place]
	}
	return picked
}

func tagged(tag any, terms []term) []term {
	marked := make([]term, len(terms))
	for i, t := range terms {
		marked[i] = termOf(tag, t)
	}
	return marked
}

// A Lineage says that a relation goes on from the rows of one that it replaces, as far as some columns are concerned.
type Lineage struct {
	ID      uint64
	Columns []string
}

// An interpreter works out the meanings of one plan's nodes.
type interpreter struct {
	// lineages is by the ID of the new relation. With byName, every relation is taken to go on from any of its name.
	lineages map[uint64]Lineage
	byName   bool
	// covers has the coverage of each call of some aggregates.
	covers map[node][]coverage
	known  map[node]meaning
}

func (in *interpreter) of(n node) meaning {
	if m, known := in.known[n]; known {
		return m
	}
	if in.known == nil {
		in.known = map[node]meaning{}
	}
	in.known[n] = in.interpret(n)
	return in.known[n]
}

// A binding gives the expressions over some columns their terms.
type binding struct {
	columns []term
	// exact is set where rows can be retracted, since a retraction must give just what its insertion gave.
	exact bool
}

func (b binding) term(e *expr.Expr) term {
	if e == nil {
		return term{}
	}
	if c, bare := e.Unwidened().AsColumn(); bare {
		return b.columns[c]
	}
	var (
		text strings.Builder
		read []term
	)
	e.WriteMeaning(&text, b.exact, func(c int) {
		text.WriteString("?")
		read = append(read, b.columns[c])
	})
	return termOf(text.String(), read)
}

func (b binding) terms(exprs []*expr.Expr) []term {
	terms := make([]term, len(exprs))
	for i, e := range exprs {
		terms[i] = b.term(e)
	}
	return terms
}

// surviving returns the rows on which no expression fails. An event that has been taken in stays in whatever fails on
// it later, so this matters only for rows that can be retracted.
func (b binding) surviving(rows term, exprs []*expr.Expr) term {
	failing := slices.DeleteFunc(slices.Clone(exprs), func(e *expr.Expr) bool { return !b.exact || !e.CanFail() })
	if len(failing) == 0 {
		return rows
	}
	return term{termOf(rows, unordered(b.terms(failing))).id, rows.covers}
}

func (in *interpreter) interpret(n node) meaning {
	var inputs []meaning
	for _, input := range n.inputs() {
		inputs = append(inputs, in.of(input))
	}
	first := append(inputs, meaning{})[0]
	over := binding{first.columns, firstUpdating(n.inputs()...).Possible}
	switch n := n.(type) {
	case *scan:
		return in.scanned(n)
	case *filter:
		return meaning{termOf(first.rows, unordered(over.terms(n.condition.Conjuncts()))), first.columns}
	case *project:
		return meaning{over.surviving(first.rows, n.exprs), over.terms(n.exprs)}
	case *lookup:
		return n.meaning(first, over)
	case *unnest:
		source := termOf("unnest", over.term(n.collection), n.numbered, n.outer)
		columns := termsAt(first.columns, n.carried)
		for i, column := range n.added {
			if elem := n.collection.Type().Elem; elem.Kind == row.KindRow && i < len(elem.Fields) {
				columns = append(columns, termOf(first.rows, source, column.Name))
			} else {
				columns = append(columns, termOf(first.rows, source, len(n.added)-i))
			}
		}
		return meaning{termOf(first.rows, source, binding{columns, over.exact}.term(n.condition)), columns}
	case *expand:
		return n.meaning(first)
	case *union:
		return unionMeaning(inputs)
	case *aggregate:
		return n.meaning(first, in.covers[n])
	case *windowAggregate:
		m := n.groups.meaning(first, in.covers[n])
		return meaning{termOf(m.rows, m.columns[n.end], n.layer), m.columns}
	case *window:
		rows := termOf(n.kind, first.rows, first.columns[n.time], termsAt(first.columns, n.partition), n.clock, n.size, n.step, n.offset, n.zone.Location, n.onWall)
		return meaning{rows, append(slices.Clip(first.columns), termOf(rows, "start"), termOf(rows, "end"), termOf(rows, "time"))}
	case *join:
		return joinMeaning(inputs, over.exact, n.on, n.condition, n.outer)
	case *semiJoin:
		m := joinMeaning(inputs, over.exact, n.on, n.condition, fmt.Sprint("semi", n.matchedOnly, n.byWindow, n.end))
		return meaning{m.rows, append(m.columns[:n.leftWidth():n.leftWidth()], m.rows)}
	case *rank:
		return n.meaning(first)
	case *latest:
		return meaning{termOf("latest", first.rows, termsAt(first.columns, n.key)), first.columns}
	case *skipUnchanged:
		return first
	}
	return opaqueMeaning(n, inputs)
}

func storedTerm(column row.Column) term {
	if c := column.Type.Collation; c != nil {
		return termOf(column.Name, c.Name)
	}
	return termOf(column.Name)
}

func (in *interpreter) scanned(s *scan) meaning {
	lineage, replaced := in.lineages[s.source.ID]
	if !replaced && !in.byName {
		lineage.ID = s.source.ID
	}
	m := meaning{rows: termOf(s.source.Name, lineage.ID, s.versions, appendOnly(s))}
	for _, column := range s.columns() {
		t := storedTerm(column)
		if replaced && !slices.Contains(lineage.Columns, column.Name) {
			t = termOf("new", t)
		}
		m.columns = append(m.columns, t)
	}
	return m
}

func (on equalities) terms(sides [2]binding) (terms []term) {
	for _, q := range on {
		terms = append(terms, termOf(sides[0].term(q.key(0)), sides[1].term(q.key(1))))
	}
	return terms
}

func (l *lookup) meaning(input meaning, over binding) meaning {
	table := binding{exact: over.exact}
	for _, column := range l.table.Stored.Columns {
		table.columns = append(table.columns, storedTerm(column))
	}
	key, carried, found := termOf(l.table.Name, l.on.terms([2]binding{over, table})), termsAt(input.columns, l.carried), table.terms(l.right.exprs)
	key = termOf(key, binding{slices.Concat(carried, tagged(key, found)), over.exact}.term(l.condition))
	if l.outer && !l.memoized() && l.on.unique(1, l.right.input) { // it gives each row once
		return meaning{input.rows, slices.Concat(carried, tagged(key, found))}
	}
	rows := termOf(input.rows, key, l.outer)
	return meaning{rows, slices.Concat(carried, tagged(rows, found))}
}

func (e *expand) meaning(input meaning) meaning {
	m := meaning{rows: termOf("expand", input.rows, len(e.absent))}
	for c, column := range input.columns {
		absent := make([]bool, len(e.absent))
		for set := range absent {
			absent[set] = slices.Contains(e.absent[set], c)
		}
		m.columns = append(m.columns, termOf(column, absent))
	}
	m.columns = append(m.columns, m.rows)
	return m
}

func unionMeaning(branches []meaning) meaning {
	m := meaning{columns: make([]term, len(branches[0].columns))}
	for _, branch := range branches {
		m.rows = termOf(m.rows, branch.rows)
		for c, column := range branch.columns {
			m.columns[c] = termOf(m.columns[c], column)
		}
	}
	return m
}

// term is the same for calls whose state is, once their arguments are widened.
func (c aggregateCall) term(input []term) term {
	var filter term
	if c.filter >= 0 {
		filter = input[c.filter]
	}
	var given strings.Builder
	for _, e := range c.given {
		if e != nil {
			e.WriteMeaning(&given, false, func(int) { given.WriteString("?") })
		}
	}
	for _, key := range c.order {
		fmt.Fprint(&given, key.Descending, key.NullsLast)
	}
	return termOf(c.name, termsAt(input, c.args), filter, c.distinct, given.String(), c.nulls)
}

func (a *aggregate) meaning(input meaning, covers []coverage) meaning {
	key := termsAt(input.columns, a.key)
	m := meaning{termOf("groups", input.rows, unordered(key)), key}
	for i, call := range a.calls {
		result := termOf(m.rows.id, call.term(input.columns), expr.Family(a.out[len(key)+i].Type))
		if covers != nil {
			result.covers |= covers[i]
		}
		m.columns = append(m.columns, result)
	}
	return m
}

func joinMeaning(sides []meaning, exact bool, on equalities, condition *expr.Expr, kind any) meaning {
	columns := slices.Concat(tagged("left", sides[0].columns), tagged("right", sides[1].columns))
	key := on.terms([2]binding{{sides[0].columns, exact}, {sides[1].columns, exact}})
	return meaning{termOf(kind, sides[0].rows, sides[1].rows, key, binding{columns, exact}.term(condition)), columns}
}

func (r *rank) meaning(input meaning) meaning {
	rows := termOf(r.function, input.rows, termsAt(input.columns, r.partition), r.limit, r.lastWins, r.each, slices.Index(r.partition, r.end))
	for _, key := range r.order {
		rows = termOf(rows, input.columns[key.Column], key.Descending, key.NullsLast)
	}
	if r.numbered {
		return meaning{rows, append(slices.Clip(input.columns), rows)}
	}
	return meaning{rows, input.columns}
}

// opaqueMeaning is for any node: it is the same only if it has the same fields, and the same columns in the same places.
func opaqueMeaning(n node, inputs []meaning) meaning {
	var fields strings.Builder
	eachParameter(reflect.ValueOf(n), func(parameter any) { writeLoosely(&fields, parameter) })
	m := meaning{rows: termOf(fmt.Sprintf("%T", n), fields.String())}
	for _, input := range inputs {
		m.rows = termOf(m.rows, input.rows, input.columns)
	}
	for i, column := range n.columns() {
		m.columns = append(m.columns, termOf(m.rows, i, expr.Family(column.Type)))
	}
	return m
}

func writeLoosely(w io.Writer, parameter any) {
	switch p := parameter.(type) {
	case *expr.Expr:
		p.WriteMeaning(w, false, func(c int) { fmt.Fprintf(w, "$%d;", c) })
	case row.Type:
		writeParameter(w, expr.Family(p))
	default:
		writeParameter(w, p)
	}
}

// SharedColumns names the columns in which two queries should have the same rows, if their inputs do.
func (q *Query) SharedColumns(old *Query) (names []string) {
	in := interpreter{byName: true}
	now, then := in.of(q.root), in.of(old.root)
	for i, column := range q.Schema.Columns {
		j := slices.Index(row.Names(old.Schema.Columns), column.Name)
		if j >= 0 && now.rows.is(then.rows) && now.columns[i].is(then.columns[j]) && column.Type.Equal(old.Schema.Columns[j].Type) {
			names = append(names, column.Name)
		}
	}
	return names
}
