package main

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
)

// A flinkCase is one line of testdata/flink.txt.
type flinkCase struct {
	verdict, name string
	column        int
}

func readFlinkCases(t *testing.T) (script string, cases map[int]flinkCase) {
	text, err := os.ReadFile("testdata/flink.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines, cases := strings.Split(string(text), "\n"), map[int]flinkCase{}
	for i, line := range lines {
		statement, expected, isCase := strings.Cut(line, " -- ")
		if verdict, name, _ := strings.Cut(expected, " "); isCase {
			cases[i+1], lines[i] = flinkCase{verdict, name, strings.Index(statement, "‸") + 1}, strings.Replace(statement, "‸", "", 1)
		}
	}
	return strings.Join(lines, "\n"), cases
}

func TestOneCheckNamesAllOfFlinkThatIsMissing(t *testing.T) {
	script, cases := readFlinkCases(t)
	preview, err := enrich.Check(t.Context(), wired(nil, slog.Default()), enrich.Script{SQL: script, Trusted: true, Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range preview.Problems {
		c := cases[p.Line]
		if c.verdict != "refused" || p.Code != problem.Unsupported || p.Column != c.column || !strings.Contains(p.Detail, c.name) {
			t.Errorf("got %s %v; want %+v", p.Code, p, c)
		}
		delete(cases, p.Line)
	}
	var warnings string
	for _, result := range preview.Results {
		warnings += strings.Join(result.Warnings, "\n")
	}
	for line, c := range cases {
		if c.verdict != "warns" || !strings.Contains(warnings, c.name) {
			t.Errorf("line %d passed quietly; want %+v", line, c)
		}
	}
}
