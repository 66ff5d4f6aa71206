package dialect

// Flink and Joinery read the same value from well-formed text, and differ on the rest.

import (
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

const numeral = `[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)`

// tryParse spells a TRY_CAST of text to a number or a truth value. Flink gets only what Joinery would read, with no white space.
func (w *writer) tryParse(c *sql.Cast) string {
	form := `[!-~]+`
	if c.Type.Kind.IsInteger() {
		form = numeral
	} else if c.Type.Kind == row.KindDecimal {
		form = numeral + `(?:[eE][-+]?[0-9]{1,4})?`
	}
	w.wrappers[c.Expr] = "REGEXP_EXTRACT(%s, " + sql.Quote(`(?U)\A\s*(`+form+`)\s*\z`) + ", 1)"
	defer delete(w.wrappers, c.Expr)
	if c.Type.Kind.IsFloating() { // Flink reads '1e400' as Infinity
		return fmt.Sprintf("CASE WHEN ABS(%[1]s) > %[2]G AND %[3]s NOT LIKE '%%Infinity%%' THEN NULL ELSE %[1]s END", w.inside(c), math.MaxFloat64, w.spell(c.Expr))
	}
	return w.inside(c)
}

func (w *writer) refuseTimeText(e sql.Expr) string {
	return w.refuse("Flink reads some spellings of a time otherwise than Joinery does, in %s; %s", w.written(e), w.workaround(e))
}

// readTime spells a call that may read a time from text.
func (w *writer) readTime(c *sql.Call, name string) string {
	switch {
	case len(c.Args) == 0 || !w.notes.Types[c.Args[0]].Kind.IsText():
		return w.inside(c)
	case w.isConstant(c):
		return literal(w.notes.Types[c], w.notes.Constants[c])
	case w.computes && name == "TO_TIMESTAMP":
		return w.checkedTimestamp(c)
	}
	return w.refuseTimeText(c)
}

// literal spells the result of one of those calls.
func literal(t row.Type, v row.Value) string {
	switch {
	case v.IsNull():
		return fmt.Sprintf("CAST(NULL AS %s)", t.Nullable())
	case t.Kind == row.KindTimestampLTZ:
		return fmt.Sprintf("TO_TIMESTAMP_LTZ(%d, 3)", v.Time().UnixMilli())
	case t.Kind == row.KindTimestamp:
		return "TIMESTAMP '" + v.Time().Format(time.DateTime+".000") + "'"
	}
	return fmt.Sprintf("CAST(%s AS %s)", sql.Quote(string(codec.AppendText(nil, &t, v))), t.Nullable())
}

const defaultTimeFormat = "yyyy-MM-dd HH:mm:ss"

// fixedFormat matches the formats in which each time has one spelling.
var fixedFormat = regexp.MustCompile(`^yyyy[-/.]?MM[-/.]?dd(( |'T')?HH:?mm(:?ss([.,]SSS)?)?('Z')?)?$`)

// checkedTimestamp spells TO_TIMESTAMP for a topic that the job reads itself, where it often gives the event time.
// As for any record there that Flink might misread, the job stops at a text that is not what the format would write.
func (w *writer) checkedTimestamp(c *sql.Call) string {
	text, format := w.spell(c.Args[0]), defaultTimeFormat
	if len(c.Args) == 2 {
		given, constant := w.notes.Constants[c.Args[1]]
		if !constant || given.IsNull() || !fixedFormat.MatchString(given.Text()) {
			return w.refuseTimeText(c)
		}
		format = given.Text()
	}
	parsed, whole := w.inside(c), text
	if format == defaultTimeFormat {
		parsed, whole = "TO_TIMESTAMP("+text+")", "REGEXP_EXTRACT("+text+`, '\A(.{19})(\.[0-9]{1,9})?\z', 1)`
	}
	return fmt.Sprintf("CASE WHEN CAST(CASE WHEN %[1]s IS NULL OR DATE_FORMAT(%[2]s, %[3]s) = %[4]s THEN '1' ELSE %[5]s || %[1]s END AS INT) = 1 THEN %[2]s END",
		text, parsed, sql.Quote(format), whole, sql.Quote("a record does not fit the format of "+w.written(c)+": "))
}
