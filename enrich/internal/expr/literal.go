package expr

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/decimal"
	"github.com/joinery/joinery/row"
)

func bindLiteral(l *sql.Literal) (*Expr, error) {
	switch l.Kind {
	case sql.LiteralNull:
		return Constant(row.Null, row.Type{}), nil
	case sql.LiteralBool:
		return Constant(row.Bool(strings.EqualFold(l.Text, "TRUE")), row.BooleanType), nil
	case sql.LiteralInteger, sql.LiteralDecimal:
		return exactLiteral(l.Text)
	case sql.LiteralDouble:
		return typedLiteral(l.Text, row.DoubleType)
	case sql.LiteralString:
		return Constant(row.String(l.Text), row.Type{Kind: row.KindChar, Precision: utf8.RuneCountInString(l.Text)}), nil
	case sql.LiteralBytes:
		return Constant(row.String(l.Text), row.Type{Kind: row.KindBinary, Precision: len(l.Text)}), nil
	case sql.LiteralDate:
		return typedLiteral(l.Text, row.DateType)
	case sql.LiteralTime:
		return typedLiteral(l.Text, row.Type{Kind: row.KindTime, Precision: fractionDigits(l.Text)})
	case sql.LiteralTimestamp:
		return typedLiteral(l.Text, timestampType(fractionDigits(l.Text)))
	default:
		return symbol(l.Text), nil
	}
}

func fractionDigits(text string) int {
	_, fraction, _ := strings.Cut(text, ".")
	return min(len(fraction)-len(strings.TrimLeft(fraction, "0123456789")), 9)
}

func typedLiteral(text string, t row.Type) (*Expr, error) {
	v, ok := parser(&t)(text)
	if ok && t.Kind.IsTimestamp() { // a literal is stricter than a cast
		_, err := codec.ParseTimestamp(text, t.Precision)
		ok = err == nil
	}
	if !ok {
		return nil, badSQL("%s is not a valid %s%s", showText(text), t.Kind, textForms[t.Kind])
	}
	return Constant(v, t), nil
}

func exactLiteral(text string) (*Expr, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		if n == int64(int32(n)) {
			return Constant(row.Int(n), row.IntType), nil
		}
		return Constant(row.Int(n), row.BigIntType), nil
	}
	whole, fraction, _ := strings.Cut(text, ".")
	precision := max(len(strings.TrimLeft(whole, "-0")), 1) + len(fraction)
	if strings.Trim(whole, "-0") == "" && precision > row.MaxDecimalPrecision {
		precision--
	}
	if precision > row.MaxDecimalPrecision {
		return nil, badSQL("the number %s has over %d digits; add E0 to make it a DOUBLE", showText(text), row.MaxDecimalPrecision)
	}
	return typedLiteral(text, row.DecimalType(precision, len(fraction)))
}

// intervalField is a unit of an interval literal, with the mark before it and its bound when it is not the first.
type intervalField struct {
	unit, separator string
	limit           int64
}

var intervalFields = []intervalField{
	{"YEAR", "", 0}, {"MONTH", "-", 12}, {"DAY", "", 0}, {"HOUR", " ", 24}, {"MINUTE", ":", 60}, {"SECOND", ":", 60},
}

func bindInterval(l *sql.Interval) (*Expr, error) {
	fields := []intervalField{{unit: l.From}}
	if l.To != l.From {
		position := func(unit string) int {
			return slices.IndexFunc(intervalFields, func(f intervalField) bool { return f.unit == unit })
		}
		from, to := position(l.From), position(l.To)
		if from < 0 || to < from || timeUnits[l.From].kind != timeUnits[l.To].kind {
			return nil, badSQL("there is no interval from %s to %s", l.From, l.To)
		}
		fields = append(fields, intervalFields[from+1:to+1]...)
	}
	total, ok := parseInterval(strings.TrimSpace(l.Text), fields)
	if !ok {
		return nil, badSQL("%s is not a valid interval of %s; write it like INTERVAL '5' MINUTE or INTERVAL '1 02:30' DAY TO MINUTE",
			showText(l.Text), l.From)
	}
	if l.Negative {
		total = -total
	}
	return Constant(row.Int(total), row.Type{Kind: timeUnits[l.From].kind}), nil
}

func parseInterval(text string, fields []intervalField) (int64, bool) {
	pattern := `^([-+]?)`
	for _, field := range fields {
		pattern += field.separator + `(\d{1,18})`
	}
	match := regexp.MustCompile(pattern + `(?:\.(\d{1,9}))?$`).FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	fraction := match[len(match)-1]
	if fraction != "" && fields[len(fields)-1].unit != "SECOND" {
		return 0, false
	}
	millis, _ := strconv.ParseInt((fraction + "000")[:3], 10, 64)
	total := row.Int(millis)
	for i, field := range fields {
		n, _ := strconv.ParseInt(match[i+2], 10, 64)
		if i > 0 && n >= field.limit {
			return 0, false
		}
		total = decimal.Add(total, decimal.Mul(row.Int(n), row.Int(timeUnits[field.unit].length)))
	}
	if match[1] == "-" {
		total = decimal.Neg(total)
	}
	return total.Int(), total.IsNumber()
}
