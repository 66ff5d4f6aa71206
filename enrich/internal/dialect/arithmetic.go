package dialect

import (
	"slices"

	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// On one server a row whose arithmetic fails goes to joinery_errors. A job has no such place, and Flink would wrap an
// integer, or make a decimal NULL, silently. So an expression that can fail on ordinary data is refused, and an
// overflow stops the job.

// mostRows bounds the rows of a group: a million a second for thirty years.
const mostRows = 1e15

func isExact(t row.Type) bool { return t.Kind.IsInteger() || t.Kind == row.KindDecimal }

// limit is the magnitude from which a number does not fit in an exact type.
func limit(t row.Type) float64 {
	if t.Kind == row.KindDecimal {
		return math.Pow10(t.Precision-t.Scale) - math.Pow10(-t.Scale)/2
	}
	return map[row.Kind]float64{row.KindTinyInt: 1 << 7, row.KindSmallInt: 1 << 15, row.KindInt: 1 << 31, row.KindBigInt: 1 << 63}[t.Kind]
}

// magnitude bounds an expression's values.
func (w *writer) magnitude(e sql.Expr) float64 {
	t := w.notes.Types[e]
	if t.Kind == row.KindNull {
		return 0
	}
	if !isExact(t) {
		return math.Inf(1)
	}
	return min(w.unlimitedMagnitude(e), limit(t))
}

// unlimitedMagnitude bounds the values that an expression would have if its type could not overflow.
func (w *writer) unlimitedMagnitude(e sql.Expr) float64 {
	switch e := e.(type) {
	case *sql.Literal:
		if value, err := strconv.ParseFloat(e.Text, 64); err == nil {
			return math.Abs(value)
		}
	case *sql.Cast:
		return w.magnitude(e.Expr)
	case *sql.Call:
		of := func(i int) float64 { return w.magnitude(e.Args[i]) }
		switch strings.ToUpper(e.Name) {
		case "+", "-":
			return of(0) + of(1)
		case "*":
			return of(0) * of(1)
		case "/":
			if _, literal := e.Args[1].(*sql.Literal); literal && !strings.HasPrefix(w.written(e.Args[1]), "-") {
				return of(0) / of(1)
			}
			return of(0) * math.Pow10(w.notes.Types[e.Args[1]].Scale)
		case "NEG", "ABS", "MIN", "MAX", "AVG", "NULLIF":
			return of(0)
		case "IF":
			return max(of(1), of(2))
		case "SUM":
			return of(0) * mostRows
		case "COUNT":
			return mostRows
		}
	}
	return math.Inf(1)
}

// checkedCast casts an exact number to an integer type by way of text, which is the one cast that Flink checks.
// Without the TRIM, its planner would optimise the text away.
func checkedCast(number string, t row.Type) string {
	return fmt.Sprintf("CAST(TRIM(CAST(%s AS STRING)) AS %s)", number, t)
}

// checkOverflow gives an expression's text if an estimate of it, as a DOUBLE, fits its type. Otherwise it fails, naming the expression.
func (w *writer) checkOverflow(e sql.Expr, estimate, text string) string {
	const longest = 1 << 20 // each check doubles the text within it
	if len(text) > longest {
		return w.refuse("its decimal arithmetic is nested too deeply to be checked for overflow; split it into subqueries, or use DOUBLE")
	}
	t := w.notes.Types[e]
	return fmt.Sprintf("CASE WHEN CAST(CASE WHEN COALESCE(ABS(%s), 0) < %s THEN '1' ELSE %s END AS INT) = 1 THEN %s END",
		estimate, strconv.FormatFloat(limit(t), 'E', -1, 64), sql.Quote(fmt.Sprintf("numeric overflow: %s does not fit in %s", w.written(e), t)), text)
}

// withArguments spells a call with each of some arguments in a format.
func (w *writer) withArguments(c *sql.Call, format string, args ...sql.Expr) string {
	for _, arg := range args {
		w.wrappers[arg] = format
		defer delete(w.wrappers, arg)
	}
	return w.inside(c)
}

func (w *writer) arithmetic(c *sql.Call, name string) string {
	t := w.notes.Types[c]
	if !isExact(t) || w.isConstant(c) {
		return w.inside(c)
	}
	remainder := name == "%" || name == "MOD"
	if (remainder || name == "/") && !w.isNeverZero(c.Args[1]) && !w.isTested(c.Args[1]) {
		return w.refuse("%s fails where %s is 0, and Flink cannot set a row aside; write NULLIF(%[2]s, 0) to get NULL there, or %s",
			w.written(c), w.written(c.Args[1]), w.workaround(c))
	}
	// A change of sign, or a division by an integer, can overflow only the least integer, and never a decimal.
	signOnly := name == "NEG" || name == "ABS" || (name == "/" && w.notes.Types[c.Args[1]].Scale == 0)
	switch {
	case remainder || w.unlimitedMagnitude(c) < limit(t):
	case t.Kind == row.KindBigInt:
		return checkedCast(w.withArguments(c, "CAST(%s AS DECIMAL(19, 0))", c.Args[0]), t)
	case t.Kind.IsInteger():
		return checkedCast(w.withArguments(c, "CAST(%s AS BIGINT)", c.Args[0]), t)
	case t.Precision == row.MaxDecimalPrecision && !signOnly:
		return w.checkOverflow(c, w.withArguments(c, "CAST(%s AS DOUBLE)", c.Args...), w.inside(c))
	}
	return w.inside(c)
}

func (w *writer) isNeverZero(e sql.Expr) bool {
	e = w.unaliased(e)
	switch e := e.(type) {
	case *sql.Cast:
		if w.notes.Types[e.Expr].Kind.IsInteger() {
			return w.isNeverZero(e.Expr)
		}
	case *sql.Call:
		switch strings.ToUpper(e.Name) {
		case "NULLIF":
			return w.isConstant(e.Args[1]) && w.unlimitedMagnitude(e.Args[1]) == 0
		case "COUNT": // of a group, which has a row
			return e.Star && e.Filter == nil && (e.Over != nil || len(w.selects[len(w.selects)-1].GroupBy) > 0)
		}
	}
	return w.isConstant(e) && w.unlimitedMagnitude(e) != 0
}

// isTested reports whether a CASE, IF, WHERE or HAVING around a divisor has a condition on it. The script then means
// to keep a zero out. If one gets through all the same, Flink stops the job.
func (w *writer) isTested(divisor sql.Expr) (tested bool) {
	for _, condition := range w.conditions {
		sql.Walk(condition, func(e sql.Expr) bool {
			tested = tested || (e != divisor && strings.EqualFold(w.written(e), w.written(divisor)))
			return !tested
		})
	}
	return tested
}

// sum gives integers the type BIGINT, as Joinery does.
func (w *writer) sum(c *sql.Call) string {
	arg := c.Args[0]
	switch t := w.notes.Types[arg]; {
	case t.Kind.IsInteger() && t.Kind != row.KindBigInt:
		return w.withArguments(c, "CAST(%s AS BIGINT)", arg)
	case t.Kind == row.KindBigInt && w.magnitude(arg) > 1<<31:
		return checkedCast(w.withArguments(c, "CAST(%s AS DECIMAL(19, 0))", arg), t)
	case t.Kind == row.KindDecimal && w.unlimitedMagnitude(c) >= limit(w.notes.Types[c]):
		return w.checkOverflow(c, w.withArguments(c, "CAST(%s AS DOUBLE)", arg), w.inside(c))
	}
	return w.inside(c)
}

// average keeps the sum of BIGINTs from wrapping. The quotient is cut toward zero.
func (w *writer) average(c *sql.Call) string {
	arg := c.Args[0]
	if t := w.notes.Types[arg]; t.Kind != row.KindBigInt || w.magnitude(arg) <= 1<<31 {
		return w.inside(c)
	}
	rest := w.withArguments(c, "CAST(%s AS DECIMAL(19, 0))", arg)[len(c.Name):]
	return fmt.Sprintf("CAST((SUM%[1]s - MOD(SUM%[1]s, NULLIF(COUNT%[1]s, 0))) / NULLIF(COUNT%[1]s, 0) AS BIGINT)", rest)
}

func (w *writer) cast(c *sql.Cast) string {
	from, to := w.notes.Types[c.Expr], c.Type
	overflows := isExact(to) && from.Kind.IsNumeric() && w.magnitude(c.Expr) > limit(to)
	switch parses := from.Kind.IsText() && !to.Kind.IsText() && !to.Kind.IsBinary(); {
	case w.isConstant(c):
	case parses && !to.Kind.IsNumeric() && to.Kind != row.KindBoolean:
		return w.refuseTimeText(c)
	case parses && !c.Try:
		return w.refuse("%s fails on some texts, and Flink cannot set a row aside; write TRY_CAST to get NULL there, or %s", w.written(c), w.workaround(c))
	case parses:
		return w.tryParse(c)
	case from.Kind == row.KindTimestamp && to.Kind == row.KindDate:
		return "CAST(" + fmt.Sprintf(wholeDay, w.spell(c.Expr)) + " AS DATE)"
	case overflows && c.Try:
		return fmt.Sprintf("CASE WHEN ABS(CAST(%s AS DOUBLE)) < %s THEN %s END",
			w.spell(c.Expr), strconv.FormatFloat(limit(to), 'E', -1, 64), w.inside(c))
	case overflows && to.Kind.IsInteger() && isExact(from):
		return checkedCast(w.spell(c.Expr), to)
	case overflows:
		return w.checkOverflow(c, "CAST("+w.spell(c.Expr)+" AS DOUBLE)", w.inside(c))
	}
	return w.inside(c)
}

// workaround tells the user how to have Joinery compute something that Flink would get wrong. The replicas can
// compute it only if it comes straight from events.
func (w *writer) workaround(node any) string {
	e, streamed := node.(sql.Expr)
	sql.Walk(e, func(e sql.Expr) bool {
		switch e := e.(type) {
		case *sql.Subquery:
			streamed = false
		case *sql.Call:
			streamed = streamed && e.Over == nil && !w.notes.IsAggregate(e)
		case *sql.Name:
			if r, known := w.notes.Names[e.Pos]; known && r.Cut == nil {
				item, _ := w.find(r, w.selects)
				streamed = streamed && w.isStreamed(item)
			}
		}
		return streamed
	})
	if !streamed {
		return "run this query on a server of its own"
	}
	for _, name := range w.notes.Tables {
		if w.IsDirect(name) {
			return "compute it in an INSERT with no state that copies the rows to another topic, and read that"
		}
	}
	return "compute it in a view with no state, which the replicas run"
}

func (w *writer) isStreamed(item sql.FromItem) bool {
	if source := w.sourceOf(item); source != nil {
		return source.Streamed
	}
	query, _ := w.queryOf(windowed(item))
	s := soleSelect(query)
	return s != nil && len(w.aggregatesOf(s)) == 0 && !slices.ContainsFunc(fromItems(s.From), func(item sql.FromItem) bool { return !w.isStreamed(item) })
}
