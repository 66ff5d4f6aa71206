package dialect

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// The functions on which Flink and Joinery disagree are rewritten or refused.

func (w *writer) checkFunction(c *sql.Call, name string) {
	hasKind := func(kind row.Kind) bool {
		return slices.ContainsFunc(c.Args, func(arg sql.Expr) bool { return w.notes.Types[arg].Kind == kind })
	}
	switch name {
	case "=", "<>", "<", "<=", ">", ">=", "BETWEEN", "BETWEEN SYMMETRIC", "IN", "IS DISTINCT FROM", "IS NOT DISTINCT FROM":
		w.checkImplicitCast(c)
	case "REGEXP", "REGEXP_COUNT", "REGEXP_INSTR", "REGEXP_SUBSTR", "REGEXP_EXTRACT", "REGEXP_EXTRACT_ALL", "REGEXP_REPLACE":
		w.checkPatterns(c, c.Args[1:2])
	case "STR_TO_MAP":
		w.checkPatterns(c, c.Args[1:])
	case "PRINTF":
		if hasKind(row.KindDecimal) {
			w.refuse("Flink gives NULL for a decimal in %s; cast that to DOUBLE, or %s", w.written(c), w.workaround(c))
		}
	case "TIMESTAMPDIFF":
		if unit := c.Args[0].(*sql.Literal).Text; unit != "SECOND" && strings.HasSuffix(unit, "SECOND") {
			w.refuse("Flink counts only whole seconds in %s; use SECOND, or %s", w.written(c), w.workaround(c))
		}
	case "CEIL":
		if len(c.Args) == 2 && hasKind(row.KindDate) && c.Args[1].(*sql.Literal).Text == "DAY" {
			w.refuse("Flink adds a day in %s; write the date alone", w.written(c))
		}
	case "VAR_POP", "VAR_SAMP", "VARIANCE", "STDDEV_POP", "STDDEV_SAMP", "STDDEV":
		if w.notes.Types[c.Args[0]].Kind.IsInteger() {
			w.refuse("the squares in %s can overflow unseen on Flink; cast its argument to DOUBLE", w.written(c))
		}
	}
}

// patternPart finds each escape, class, $ and group of flags in a regular expression.
var patternPart = regexp.MustCompile(`\\.|\[(\\.|[^\]\\])*\]|\$|\(\?[a-z]+`)

// checkPatterns refuses the regular expressions that Java matches differently.
func (w *writer) checkPatterns(c *sql.Call, patterns []sql.Expr) {
	for _, pattern := range patterns {
		text, constant := w.notes.Constants[pattern]
		if !constant {
			w.refuse("Flink matches some patterns otherwise, and that of %s is not a constant; %s", w.written(c), w.workaround(c))
		}
		if !constant || text.IsNull() {
			continue
		}
		for _, part := range patternPart.FindAllString(text.Text(), -1) {
			switch {
			case part == "$":
				w.refuse(`on Flink, the $ in %s also matches before a final line break; write \z, or %s`, w.written(c), w.workaround(c))
			case strings.EqualFold(part, `\b`):
				w.refuse("Flink finds other words for the %s in %s; %s", part, w.written(c), w.workaround(c))
			case strings.HasPrefix(part, "(?") && strings.Contains(part, "i") && !strings.Contains(part, "u"):
				w.refuse("on Flink, the (?i) in %s folds only ASCII; write (?iu)", w.written(c))
			}
		}
	}
}

// checkImplicitCast refuses a comparison that casts a text column to a number or a time, which can fail.
func (w *writer) checkImplicitCast(c *sql.Call) {
	isText := func(e sql.Expr) bool { return w.notes.Types[e].Kind.IsText() && !w.isConstant(e) }
	isParsed := func(e sql.Expr) bool {
		kind := w.notes.Types[e].Kind
		return kind.IsNumeric() || kind.IsTimestamp() || kind == row.KindDate || kind == row.KindTime
	}
	if slices.ContainsFunc(c.Args, isText) && slices.ContainsFunc(c.Args, isParsed) {
		w.refuse("%s casts text, which can fail, and Flink cannot set a row aside; write TRY_CAST for a number, or %s", w.written(c), w.workaround(c))
	}
}

// interval spells weeks as days and quarters as months, since Flink takes a week for an hour and a quarter for a month.
func (w *writer) interval(e *sql.Interval) string {
	const millisPerDay = 24 * 3600 * 1000
	count, unit := w.notes.Constants[e].Int(), "MONTH"
	switch {
	case !w.isConstant(e) || (e.From != "WEEK" && e.From != "QUARTER"):
		return w.inside(e)
	case e.From == "WEEK":
		count, unit = count/millisPerDay, "DAY"
	}
	if digits := len(strings.TrimPrefix(fmt.Sprint(count), "-")); digits > 2 {
		unit += fmt.Sprintf("(%d)", digits)
	}
	return fmt.Sprintf("INTERVAL '%d' %s", count, unit)
}

// Flink takes a timestamp apart by a division that cuts toward zero. Before 1970 that gives the next day, and negative hours.

const wholeDay = "FLOOR(%s TO DAY)"

var (
	clockFormats = map[string]string{"HOUR": "H", "MINUTE": "m", "SECOND": "s", "MILLISECOND": "SSS", "MICROSECOND": "SSSSSS", "NANOSECOND": "SSSSSSSSS"}
	longUnits    = []string{"WEEK", "MONTH", "QUARTER", "YEAR", "DECADE", "CENTURY", "MILLENNIUM"}
)

// extract spells a call that gives one field of a time.
func (w *writer) extract(c *sql.Call, unit string, time sql.Expr) string {
	kind, format := w.notes.Types[time].Kind, clockFormats[unit]
	switch {
	case kind == row.KindDate && format != "":
		return w.refuse("Flink can give other than 0 for %s, which is of a date; write 0", w.written(c))
	case !kind.IsTimestamp():
		return w.inside(c)
	case format != "":
		return fmt.Sprintf("CAST(DATE_FORMAT(%s, '%s') AS BIGINT)", w.spell(time), format)
	case unit == "EPOCH":
		return w.withArguments(c, "FLOOR(%s TO SECOND)", time)
	case kind == row.KindTimestampLTZ:
		return w.withArguments(c, fmt.Sprintf(wholeDay, "CAST(%s AS TIMESTAMP(3))"), time)
	}
	return w.withArguments(c, wholeDay, time)
}

// round spells FLOOR or CEIL.
func (w *writer) round(c *sql.Call) string {
	if len(c.Args) == 2 && w.notes.Types[c.Args[0]].Kind.IsTimestamp() && slices.Contains(longUnits, c.Args[1].(*sql.Literal).Text) {
		return w.withArguments(c, "("+wholeDay+" + INTERVAL '0' DAY)", c.Args[0]) // or Flink's planner would merge the two
	}
	return w.inside(c)
}

// HasFractionalTime reports whether a type is, or holds, a TIME with a fraction, which Flink would drop.
func HasFractionalTime(t row.Type) bool {
	return (t.Kind == row.KindTime && t.Precision > 0) || slices.ContainsFunc(t.Fields, func(f row.Column) bool { return HasFractionalTime(f.Type) })
}

// FractionalTime is the refusal of something for which HasFractionalTime holds.
const FractionalTime = "the job would drop the fraction of the TIME in %s; use TIME(0) or STRING"

// Flink and Joinery read the same value from well-formed text, and differ on the rest.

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
