package dialect

// The functions on which Flink and Joinery disagree are rewritten or refused.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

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
