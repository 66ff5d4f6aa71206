package sql

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/problem"
)

// refusals pair a script, in which ^ marks the place of the error, with a part of the message.
var refusals = map[problem.Code][][2]string{
	problem.BadSQL: {
		{"SHOW TABLES; ^CREAT VIEW v AS SELECT 'open", `"CREAT"; did you mean CREATE?`},
		{"SELECT a ^FORM t", "did you mean FROM?"},
		{"SELECT a FROM t ^WHER a", "did you mean WHERE?"},
		{"SELECT a FROM t u ^GRUOP BY a", "did you mean GROUP?"},
		{"SELECT a, ^FROM t", `keyword "FROM"`},
		{"SELECT a FROM t ^CREATE TABLE u", `";"`},
		{"SELECT (1^", "the end of the text"},
		{"SELECT * FROM a JOIN b ^WHERE c", "ON or USING"},
		{"SELECT a^::INT", "CAST"},
		{"SELECT ^0x1F", "letters follow"},
		{"SELECT ^x'abc'", "hex digits"},
		{`SELECT ^U&'\12'`, "backslash"},
		{"SELECT 1 ^/* open", "never ends"},
		{"SELECT ^'\xe9'", "UTF-8"},
		{"SELECT ^‘a’", "typographic"},
		{"VALUES (1, 2), ^(3)", "this one has 1"},
		{"CREATE TABLE t (a ^STRNG)", "did you mean STRING?"},
		{"CREATE TABLE t (a ^DATETIME)", "use TIMESTAMP"},
		{"CREATE TABLE t (a DECIMAL(^39))", "from 1 to 38"},
		{"CREATE TABLE t (a DECIMAL(5, ^6))", "from 0 to 5"},
		{"CREATE TABLE t (^order INT)", "backticks"},
		{"CREATE TABLE t (a INT, ^PRIMRY KEY (a))", "did you mean PRIMARY?"},
		{"CREATE TABLE t (a INT PRIMARY KEY, ^PRIMARY KEY (a))", "already has"},
		{"CREATE TABLE t WITH ('a' = 'secret', ^'a' = 'secret')", "duplicate"},
		{"CREATE TABLE t WITH ('password' = ^secret)", "single quotes"},
		{"CREATE TABLE t WITH ('password' = 'a'^secret')", "double it"},
		{`CREATE TABLE t WITH ('password' = ^"secret")`, "backticks"},
		{"CREATE TABLE t WITH ('password' = ^'secret)", "never closed"},
		{"DROP ^'secret'", "a quoted literal"},
	},
	problem.Unsupported: {
		{"^UPDATE t SET a = 1", "UPDATE"},
		{"CREATE TEMPORARY ^FUNCTION f AS 'secret'", "CREATE FUNCTION"},
		{"ALTER TABLE t ^RENAME TO u", "RENAME"},
		{"SELECT * FROM t ^MATCH_RECOGNIZE (", "MATCH_RECOGNIZE"},
		{"SELECT a ^> ALL (SELECT 1)", "> ALL"},
		{"SELECT CAST(a AS TIMESTAMP ^WITH TIME ZONE)", "WITH TIME ZONE"},
	},
}

func TestRefusals(t *testing.T) {
	for code, cases := range refusals {
		for _, c := range cases {
			before, after, _ := strings.Cut(c[0], "^")
			_, err := Parse(before + after)
			if err == nil {
				t.Errorf("%s: accepted", c[0])
				continue
			}
			got := problem.From(err, "")
			if got.Code != code || got.Line != 1 || got.Column != len(before)+1 ||
				!strings.Contains(got.Detail, c[1]) || strings.Contains(got.Detail, "secret") {
				t.Errorf("%s: got %s %v; want %s with %s", c[0], got.Code, got, code, c[1])
			}
		}
	}
}

func TestLimits(t *testing.T) {
	times := strings.Repeat
	for name, c := range map[string]struct {
		script     func(n int) string
		fits, over int
	}{
		"parentheses":   {func(n int) string { return "SELECT " + times("(", n) + "1" + times(")", n) }, MaxDepth - 2, MaxDepth},
		"subqueries":    {func(n int) string { return times("SELECT * FROM (", n) + "TABLE t" + times(")", n) }, MaxDepth - 1, MaxDepth},
		"nested joins":  {func(n int) string { return "SELECT * FROM " + times("(", n) + "t" + times(")", n) }, MaxDepth - 1, MaxDepth},
		"negations":     {func(n int) string { return "SELECT " + times("NOT ", n) + "a" }, MaxDepth - 2, MaxDepth},
		"array types":   {func(n int) string { return "CREATE TABLE t (a INT" + times(" ARRAY", n) + ")" }, MaxDepth - 2, MaxDepth},
		"conditions":    {func(n int) string { return "SELECT a" + times(" OR a = 1", n) }, MaxChain - 1, MaxChain},
		"unions":        {func(n int) string { return "SELECT 1" + times(" UNION SELECT 1", n) }, MaxChain, MaxChain + 1},
		"nested chains": {func(n int) string { return "SELECT " + times("(", n) + "1" + times(times("+1", MaxChain/2)+")", n) }, 2, 3},
		"shared THENs":  {func(n int) string { return "SELECT " + times("CASE a WHEN 1, 2 THEN ", n) + "1" + times(" END", n) }, 5, 50},
		"tokens":        {func(n int) string { return times(";", n) }, MaxTokens, MaxTokens + 1},
	} {
		if _, err := Parse(c.script(c.fits)); err != nil {
			t.Errorf("%d %s: %v", c.fits, name, err)
		}
		if _, err := Parse(c.script(c.over)); err == nil {
			t.Errorf("%d %s: accepted", c.over, name)
		}
	}
}

// FuzzParse checks that errors have a place and that stored text parses again.
func FuzzParse(f *testing.F) {
	for _, c := range expressions {
		f.Add("CREATE VIEW v AS SELECT " + c[0])
	}
	for _, cases := range [][][2]string{statements, refusals[problem.BadSQL], refusals[problem.Unsupported]} {
		for _, c := range cases {
			f.Add(strings.Replace(c[0], "^", "", 1))
		}
	}
	f.Fuzz(func(t *testing.T, script string) {
		parsed, err := Parse(script)
		if err != nil && problem.From(err, "").Column == 0 {
			t.Fatalf("no place in %v", err)
		}
		for _, s := range parsed {
			if again, err := Parse(s.Source()); err != nil || len(again) != 1 || again[0].Canonical() != s.Canonical() {
				t.Fatalf("%q parses differently: %v", s.Source(), err)
			}
			if view, ok := s.(*CreateView); ok {
				if _, err := ParseQuery(view.QuerySource); err != nil {
					t.Fatalf("%q: %v", view.QuerySource, err)
				}
			}
		}
	})
}
