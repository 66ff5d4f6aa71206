package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

func (w *writer) expression(e sql.Expr) string {
	if selected := w.notes.Aliases[e]; selected != nil {
		return "(" + w.expression(selected) + ")"
	}
	if HasFractionalTime(w.notes.Types[e]) {
		return w.refuse(FractionalTime, w.written(e))
	}
	switch e := e.(type) {
	case *sql.Name:
		if reference, ok := w.notes.Names[e.Pos]; ok {
			return w.column(reference, len(e.Parts) > 1) // in UNNEST, Flink finds a field only by its whole path
		}
	case *sql.Call:
		return w.call(e)
	case *sql.Cast:
		return w.cast(e)
	case *sql.Case:
		var whens []sql.Expr
		for _, branch := range e.Whens {
			whens = append(whens, branch.When)
		}
		w.collateEach(e, e.Operand, whens)
		defer w.guardedBy(append(whens, e.Operand)...)()
	case *sql.Interval:
		return w.interval(e)
	case *sql.Subquery:
		return w.subquery(e, e)
	}
	return w.inside(e)
}

// subquery spells a node that is a subquery, or NOT IN one.
func (w *writer) subquery(e *sql.Subquery, node any) string {
	w.collateSubquery(e)
	w.subqueries++
	defer func() { w.subqueries-- }()
	return w.inside(node)
}

// negation spells forms such as NOT IN and NOT LIKE, in which what is negated has no text of its own.
func (w *writer) negation(c *sql.Call) string {
	w.negations[c.Args[0]] = c
	switch negated := c.Args[0].(type) {
	case *sql.Subquery:
		return w.subquery(negated, c)
	case *sql.Call:
		w.checkFunction(negated, negated.Name)
		if text := w.collateCall(negated, negated.Name); text != "" {
			return "(NOT " + text + ")"
		}
	}
	return w.inside(c)
}

// guardedBy notes that what follows is evaluated only after some tests, until the function that it returns is called.
func (w *writer) guardedBy(tests ...sql.Expr) (leave func()) {
	conditions := w.conditions
	w.conditions = append(slices.Clip(conditions), tests...)
	return func() { w.conditions = conditions }
}

// unaliased returns the selected expression that e is an alias of, or else e.
func (w *writer) unaliased(e sql.Expr) sql.Expr { return cmp.Or(w.notes.Aliases[e], e) }

func (w *writer) isConstant(e sql.Expr) bool {
	_, constant := w.notes.Constants[e]
	return constant
}

// written returns a node as the script has it, for a message.
func (w *writer) written(node any) string {
	if whole := w.negations[node]; whole != nil {
		node = whole
	}
	return strings.Join(strings.Fields(w.outline.Inside(node, nil)), " ")
}

func (w *writer) call(c *sql.Call) string {
	if total := w.totals[c]; total != "" {
		return total
	}
	name := strings.ToUpper(c.Name)
	if slices.ContainsFunc(w.GoFunctions, func(own string) bool { return strings.EqualFold(own, name) }) {
		return w.refuse("it calls the Go function %s, which only a replica has; call it in a view of its own that has no state", c.Name)
	}
	if len(c.OrderBy) > 0 {
		return w.refuse("Flink does not heed ORDER BY within %s", name)
	}
	if text := w.collateCall(c, name); text != "" {
		return text
	}
	w.checkFunction(c, name)
	switch name {
	case "GROUP_CONCAT":
		return w.groupConcat(c)
	case "IF":
		defer w.guardedBy(c.Args[0])()
		return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", w.spell(c.Args[0]), w.spell(c.Args[1]), w.spell(c.Args[2]))
	case "NOT":
		if w.outline.Inside(c.Args[0], nil) == "" {
			return w.negation(c)
		}
	case "APPROX_COUNT_DISTINCT":
		return w.countDistinct(c)
	case "EXTRACT":
		return w.extract(c, c.Args[0].(*sql.Literal).Text, c.Args[1])
	case "YEAR", "QUARTER", "MONTH", "WEEK", "DAYOFYEAR", "DAYOFMONTH", "DAYOFWEEK", "HOUR", "MINUTE", "SECOND":
		return w.extract(c, name, c.Args[0])
	case "FLOOR", "CEIL":
		return w.round(c)
	case "TO_DATE", "TO_TIMESTAMP", "TO_TIMESTAMP_LTZ", "UNIX_TIMESTAMP", "DATE_FORMAT", "CONVERT_TZ":
		return w.readTime(c, name)
	case "ROUND":
		if w.notes.Types[c].Kind.IsFloating() && (len(c.Args) == 1 || w.isConstant(c.Args[1])) { // Flink drops the sign of a zero
			return fmt.Sprintf("CASE WHEN %[1]s = 0 THEN %[1]s ELSE %s END", w.spell(c.Args[0]), w.inside(c))
		}
	case "SUM":
		return w.sum(c)
	case "AVG":
		return w.average(c)
	case "+", "-", "*", "/", "%", "MOD", "NEG", "ABS":
		return w.arithmetic(c, name)
	}
	return w.inside(c)
}

// countDistinct keeps APPROX_COUNT_DISTINCT exact.
func (w *writer) countDistinct(c *sql.Call) string {
	if c.Distinct {
		return "COUNT" + w.inside(c)[len(c.Name):]
	}
	return "COUNT" + w.withArguments(c, "DISTINCT %s", c.Args[0])[len(c.Name):]
}

func (w *writer) groupConcat(c *sql.Call) string {
	if c.Over != nil {
		return w.refuse("Flink has no GROUP_CONCAT with OVER; use LISTAGG")
	}
	texts := make([]string, len(c.Args))
	for i, arg := range c.Args {
		texts[i] = "CAST(" + w.spell(arg) + " AS STRING)"
	}
	text := strings.Join(texts, " || ")
	if c.Distinct {
		text = "DISTINCT " + text
	}
	if c.Separator != nil {
		text += ", " + w.spell(c.Separator)
	}
	text = "LISTAGG(" + text + ")"
	if c.Filter != nil {
		text += " FILTER (WHERE " + w.spell(c.Filter) + ")"
	}
	return text
}

// overNoRows gives the aggregates whose result over no rows is not NULL.
var overNoRows = map[string]string{"COUNT": "0", "APPROX_COUNT_DISTINCT": "0", "JSON_ARRAYAGG": "'[]'", "JSON_OBJECTAGG": "'{}'"}

// selection gives an aggregate with no GROUP BY its row over no input, by joining it to one row that is always there.
func (w *writer) selection(s *sql.Select) string {
	if s.Items[0].Pos == s.Pos { // TABLE t, which must not give the columns that the split adds
		return "SELECT " + w.spell(&sql.Star{Pos: s.Pos}) + " FROM " + w.spell(s.From)
	}
	calls := w.aggregatesOf(s)
	if len(calls) == 0 || len(s.GroupBy) > 0 || s.From == nil || s.Qualify != nil || w.subqueries > 0 {
		return w.inside(s)
	}
	totals, inner := map[*sql.Call]string{}, make([]string, len(calls))
	for i, c := range calls {
		totals[c] = fmt.Sprintf("joinery_total_%d", i+1)
		inner[i] = w.call(c) + " AS " + totals[c]
		if empty := overNoRows[strings.ToUpper(c.Name)]; empty != "" {
			totals[c] = "COALESCE(" + totals[c] + ", " + empty + ")"
		}
	}
	from := fmt.Sprintf("SELECT %s %s FROM %s", w.stateHints(s.Hints), strings.Join(inner, ", "), w.spell(&s.From))
	if s.Where != nil {
		from += " WHERE " + w.spell(s.Where)
	}
	outer := w.totals
	w.totals = totals
	defer func() { w.totals = outer }()
	items := make([]string, len(s.Items))
	for i, item := range s.Items {
		items[i] = w.spell(item.Expr)
		if item.Alias.Name != "" {
			items[i] += " AS " + w.spell(&item.Alias)
		}
	}
	text := fmt.Sprintf("SELECT %s\nFROM (VALUES (0)) AS joinery_one LEFT JOIN (%s) AS joinery_totals ON TRUE", strings.Join(items, ", "), from)
	if s.Having != nil {
		text += " WHERE " + w.spell(s.Having)
	}
	return text
}

func (w *writer) aggregatesOf(s *sql.Select) (calls []*sql.Call) {
	visit := func(e sql.Expr) bool {
		c, ok := e.(*sql.Call)
		if !ok || !w.notes.IsAggregate(c) {
			return true
		}
		calls = append(calls, c)
		return false
	}
	for _, item := range s.Items {
		sql.Walk(item.Expr, visit)
	}
	sql.Walk(s.Having, visit)
	return calls
}

// Computed rewrites the expression of one of a table's computed columns. Only the Catalog and the functions of in are used.
func Computed(in Input, table, text string) (string, error) {
	const head = "SELECT "
	tail := "\nFROM " + row.QuoteName(table)
	in.SQL = head + text + " AS c" + tail
	in.TableName = func(table string, _ []string) string { return table }
	in.computes = true
	out, err := Flink(in)
	return strings.TrimSuffix(strings.TrimPrefix(out.SQL, head), " AS `c`"+tail), err
}

// Watermark rewrites a WATERMARK's expression for a table whose columns rename gives. It reports false if one is missing.
func Watermark(text string, rename func(column string) string) (string, bool) {
	_, outline, err := sql.OutlineExpr(text)
	complete := err == nil
	var spell func(node any) string
	spell = func(node any) string {
		name, ok := node.(*sql.Name)
		if !ok {
			return outline.Inside(node, spell)
		}
		column := rename(name.Parts[0])
		complete = complete && column != ""
		return quotePath(column, name.Parts[1:])
	}
	if complete {
		text = outline.Written(spell)
	}
	return text, complete
}
