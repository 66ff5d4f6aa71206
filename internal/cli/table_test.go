package cli

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/row"
)

func TestATableLinesUpAndCannotCommandTheTerminal(t *testing.T) {
	var got strings.Builder
	err := printTable(&got, []row.Column{{Name: "a\tb", Type: row.StringType}, {Name: "n", Type: row.IntType}}, [][]row.Value{
		{row.String("小明"), row.Int(1)},
		{row.String("e\u0301👍🏽"), row.Null},
		{row.String("\x1b[2J\n"), row.Int(-20)},
		{row.String("\u202e\xff"), row.Int(3)},
	})
	want := strings.Join([]string{
		`+------------+------+`,
		`| a\tb       |    n |`,
		`+------------+------+`,
		`| 小明       |    1 |`,
		"| e\u0301👍🏽        | NULL |",
		`| \x1b[2J\n  |  -20 |`,
		`| \u202e\xff |    3 |`,
		`+------------+------+`,
		"4 rows\n",
	}, "\n")
	if err != nil || got.String() != want {
		t.Errorf("got %v and:\n%s", err, &got)
	}
}
