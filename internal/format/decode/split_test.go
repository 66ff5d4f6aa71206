package decode_test

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

var people = table(column("id", row.IntType), column("name", row.StringType))

// split returns the header and each piece as "line:text", with a ! after one that is broken, and then any error.
func split(schema *row.Schema, source io.Reader, s decode.Settings) (got []string) {
	err := decode.NewDecoder(schema).Split(source, s, func(piece decode.Piece) error {
		if header := piece.Layout.Header; got == nil && header != nil {
			got = append(got, fmt.Sprintf("header %d:%s", header.Line, header.Text))
		}
		got = append(got, fmt.Sprintf("%d:%s", piece.Line, piece.Text))
		if piece.Fault != nil {
			got[len(got)-1] += "!"
		}
		return nil
	})
	if err != nil {
		got = append(got, err.Error())
	}
	return got
}

func TestSplitIsTheSameHoweverTheInputArrives(t *testing.T) {
	asCSV, asLines := decode.Settings{NewParser: CSV}, decode.Settings{NewParser: Lines}
	escaping := decode.Settings{NewParser: CSV, Header: decode.HeaderNone, Delimiter: "§", Quote: "'", Escape: `\`, Comments: true}
	for _, c := range []struct {
		file     string
		settings decode.Settings
		want     []string
	}{
		{"a\r\n\r\nb\nc", asLines, []string{"1:a", "3:b", "4:c"}},
		{"Report, final\nname\nID;Name\r\nx;5\" nail\n;\n1; \"a\r\n\"\"b\"\n2", asCSV,
			[]string{"header 3:ID;Name", `4:x;5" nail`, "6:1; \"a\r\n\"\"b\"", "8:2!"}},
		{"sep=:\nid:name\n1:a\n2:bbbbbb", asCSV, []string{"header 2:id:name", "3:1:a", "4:2:bbbbbb"}},
		{"1,a\n2,name\n3,c\n", asCSV, []string{"line 1: the CSV has no header that names any of the table's columns, which are id, name; " +
			"add one, or use ?header=none to read the cells by position"}},
		{"# it's\n1§'b\\'\nc'\n2§d\\\ne\n", escaping, []string{"2:1§'b\\'\nc'", "4:2§d\\\ne"}},
		{`{"a":"}\"{"}{"id":"x"}` + "\n{\n \"a\": [\n{}]\n}", asJSON, []string{`1:{"a":"}\"{"}`, `1:{"id":"x"}`, "2:{\n \"a\": [\n{}]\n}"}},
		{"{\"a\":\"cut\n[INFO] x\n{}", asJSON, []string{`1:{"a":"cut!`, "2:[INFO] x!", "3:{}"}},
		{"[{\"a\":1},\n 77,[{}]] [] [{}]", asJSON, []string{`1:{"a":1}`, "2:77!", "2:[{}]!", "2:{}"}},
		{"[{},\n", asJSON, []string{"1:{}", "line 2: the JSON is cut short: expected the ] that closes the array"}},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.file), iotest.OneByteReader(strings.NewReader(c.file))} {
			if got := split(people, source, c.settings); !slices.Equal(got, c.want) {
				t.Errorf("%q gave %q, want %q", c.file, got, c.want)
			}
		}
	}
}

func TestSplitDoesNotWaitForMoreThanAnEvent(t *testing.T) {
	silence := errors.New("it waited")
	for text, parser := range map[string]syntax{"id,name\n1,a\n": CSV, "{\"id\":1}\n": JSON, "{\"id\":x}\n": JSON, "a\n": Lines} {
		got := split(people, io.MultiReader(strings.NewReader(text), iotest.ErrReader(silence)), decode.Settings{NewParser: parser})
		if len(got) < 2 || got[len(got)-1] != silence.Error() {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestSplitRefusesAnEndlessRecord(t *testing.T) {
	got := split(people, strings.NewReader("id,name\n\""+strings.Repeat("x\n", decode.MaxRecordBytes)), decode.Settings{NewParser: CSV})
	if len(got) != 1 || !strings.HasPrefix(got[0], "line 2: the record is longer") {
		t.Errorf("got %.100q", got)
	}
}

func TestSplitGivesTheRowsThatWereWritten(t *testing.T) {
	cell := rapid.StringOf(rapid.RuneFrom([]rune("a\",\n\r 小")))
	rapid.Check(t, func(t *rapid.T) {
		var file bytes.Buffer
		var want []string
		for _, text := range rapid.SliceOf(cell).Draw(t, "rows") {
			before := file.String()
			line := 1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
			_ = csv.NewWriter(&file).WriteAll([][]string{{"1", text}})
			want = append(want, fmt.Sprintf("%d:%s", line, file.Bytes()[len(before):file.Len()-1]))
		}
		got := split(people, iotest.OneByteReader(&file), decode.Settings{NewParser: CSV, Header: decode.HeaderNone, Delimiter: ","})
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
