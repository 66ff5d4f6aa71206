package sql

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// show writes an expression in the notation of the table at Expr.
func show(e Expr) string {
	switch e := e.(type) {
	case *Name:
		return e.String()
	case *Literal:
		forms := [...]string{"NULL%s", "%s", "%s", "dec:%s", "dbl:%s", "'%s'", "x:%x", "date:%s", "time:%s", "ts:%s", "#%s"}
		return fmt.Sprintf(forms[e.Kind], e.Text)
	case *Interval:
		return fmt.Sprintf("interval(%t %s %s %s)", e.Negative, e.Text, e.From, e.To)
	case *Call:
		return e.Name + "(" + showAll(e.Args...) + ")"
	case *Case:
		parts := []Expr{e.Operand}
		for _, branch := range e.Whens {
			parts = append(parts, branch.When, branch.Then)
		}
		return "case(" + showAll(append(parts, e.Else)...) + ")"
	case *Cast:
		return fmt.Sprintf("cast(%s %s %t)", show(e.Expr), e.Type, e.Try)
	case *Field:
		return show(e.Expr) + "->" + e.Name
	case *Subquery:
		return [...]string{"scalar", "exists", "in"}[e.Kind] + "(" + show(e.Left) + ")"
	default:
		return "_"
	}
}

func showAll(exprs ...Expr) string {
	parts := make([]string, len(exprs))
	for i, e := range exprs {
		parts[i] = show(e)
	}
	return strings.Join(parts, " ")
}

var expressions = [][2]string{
	{"a OR b AND NOT c = 1", "OR(a AND(b NOT(=(c 1))))"},
	{"a - b - c * -d % 2", "-(-(a b) %(*(c NEG(d)) 2))"},
	{"a || b + c != +d", "<>(+(||(a b) c) d)"},
	{"NOT a = b IS NOT UNKNOWN", "NOT(IS NOT NULL(=(a b)))"},
	{"a IS NOT DISTINCT FROM b + 1 AND c", "AND(IS NOT DISTINCT FROM(a +(b 1)) c)"},
	{"a NOT BETWEEN SYMMETRIC 1 AND 2 AND b", "AND(NOT(BETWEEN SYMMETRIC(a 1 2)) b)"},
	{"a NOT LIKE b || '%' ESCAPE '!'", "NOT(LIKE(a ||(b '%') '!'))"},
	{"a SIMILAR TO b OR a IS NOT JSON ARRAY", "OR(SIMILAR TO(a b) NOT(IS JSON(a #ARRAY)))"},
	{"(a, b) IN ((1, 2), row(3, 4))", "IN(ROW(a b) ROW(1 2) ROW(3 4))"},
	{"a IN ((SELECT 1) UNION (SELECT 2))", "in(a)"},
	{"a IN ((SELECT 1) + 1)", "IN(a +(scalar(_) 1))"},
	{"a <> ALL (SELECT 1) AND EXISTS (TABLE t)", "AND(NOT(in(a)) exists(_))"},
	{"(a, b) OVERLAPS (c, d)", "OVERLAPS(a b c d)"},
	{"t.items[1].`a``b`.from", "ITEM(t.items 1)->a`b->from"},
	{"array[-9223372036854775808, .5, 1e-3, null, true]", "ARRAY(-9223372036854775808 dec:.5 dbl:1e-3 NULL TRUE)"},
	{"f('it''s'\n' so', X'0aFF', U&'\\00e9\\\\\\D83D\\DE00\\+01F600')", `f('it's so' x:0aff 'é\😀😀')`},
	{"f(DATE 'd', TIME 't', TIMESTAMP 's', current_date, `localtime`)", "f(date:d time:t ts:s CURRENT_DATE() localtime)"},
	{"f(value, year, count, user, time, key, left, interval - 1, größe)", "f(value year count user time key left -(interval 1) größe)"},
	{"INTERVAL -'1 2' DAY(3) TO HOUR + INTERVAL 5 MINUTES", "+(interval(true 1 2 DAY HOUR) interval(false 5 MINUTE MINUTE))"},
	{"CASE a WHEN 1, 2 THEN b ELSE c END", "case(a 1 b 2 b c)"},
	{"CASE WHEN a THEN try_cast(b AS INT ARRAY) END", "case(_ a cast(b ARRAY<INT> true) _)"},
	{"extract(dow FROM ceiling(a TO hour))", "EXTRACT(#DOW CEIL(a #HOUR))"},
	{"timestampadd(SQL_TSI_DAY, 1, a)", "TIMESTAMPADD(#DAY 1 a)"},
	{"trim(trim(LEADING 'x' FROM a))", "TRIM(#BOTH ' ' TRIM(#LEADING 'x' a))"},
	{"substring(a FROM position(b IN a) FOR 2)", "SUBSTRING(a POSITION(b a) 2)"},
	{"overlay(a PLACING b FROM 1)", "OVERLAY(a b 1)"},
	{"json_exists(a, p)", "JSON_EXISTS(a p #FALSE)"},
	{"json_value(a, p RETURNING INT NULL ON ERROR DEFAULT 1 ON EMPTY)", "JSON_VALUE(a p cast(NULL INT false) #DEFAULT 1 #NULL NULL)"},
	{"json_query(a, p WITH WRAPPER EMPTY ARRAY ON ERROR)", "JSON_QUERY(a p cast(NULL STRING false) #UNCONDITIONAL #NULL #EMPTY ARRAY)"},
	{"json_object(KEY 'a' VALUE 1, key VALUE value, 'c': NULL ABSENT ON NULL)", "JSON_OBJECT(#ABSENT 'a' 1 key value 'c' NULL)"},
	{"json_array(json_array(), NULL NULL ON NULL)", "JSON_ARRAY(#NULL JSON_ARRAY(#ABSENT) NULL)"},
}

func TestExpressions(t *testing.T) {
	for _, c := range expressions {
		if e, err := ParseExpr(c[0]); err != nil || show(e) != c[1] {
			t.Errorf("%s\n got %s, %v\nwant %s", c[0], show(e), err, c[1])
		}
	}
}

func TestWalkReachesEveryClauseButNoSubquery(t *testing.T) {
	e, err := ParseExpr(`GROUP_CONCAT(DISTINCT a ORDER BY b SEPARATOR c) FILTER (WHERE d IN (SELECT hidden))
		OVER (PARTITION BY CAST(e AS INT) ORDER BY CASE f WHEN g THEN h ELSE i[1].x END ROWS j PRECEDING)`)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	Walk(e, func(e Expr) bool {
		if name, ok := e.(*Name); ok {
			names = append(names, name.String())
		}
		return true
	})
	if !slices.Equal(names, strings.Split("abcdefghij", "")) {
		t.Errorf("visited %v", names)
	}
}

func TestTypes(t *testing.T) {
	for written, want := range map[string]string{
		"integer":                           "INT",
		"DOUBLE PRECISION":                  "DOUBLE",
		"NUMERIC":                           "DECIMAL(10, 0)",
		"DEC(38, 38)":                       "DECIMAL(38, 38)",
		"CHAR":                              "CHAR(1)",
		"VARCHAR":                           "STRING",
		"VARBINARY(2147483647)":             "BYTES",
		"CHARACTER VARYING(3)":              "VARCHAR(3)",
		"TIME":                              "TIME(0)",
		"TIMESTAMP WITHOUT TIME ZONE":       "TIMESTAMP(6)",
		"TIMESTAMP(3) WITH LOCAL TIME ZONE": "TIMESTAMP_LTZ(3)",
		"INTERVAL YEAR":                     "INTERVAL YEAR TO MONTH",
		"MAP<STRING, ARRAY<INT NOT NULL>>":  "MAP<STRING, ARRAY<INT>>",
		"ROW(a INT 'note', b DATE) ARRAY":   "ARRAY<ROW<`a` INT, `b` DATE>>",
	} {
		if e, err := ParseExpr("CAST(a AS " + written + ")"); err != nil || e.(*Cast).Type.String() != want {
			t.Errorf("%s: got %s, %v; want %s", written, show(e), err, want)
		}
	}
}
