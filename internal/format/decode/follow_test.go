package decode_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

func followAll(source io.Reader, format syntax) (rows, bad []string, err error) {
	schema := &row.Schema{Columns: []row.Column{{Name: "id", Type: row.IntType}, {Name: "name", Type: row.StringType}}}
	err = decode.NewDecoder(schema).Follow(source, decode.Settings{NewParser: format}, func(batch *row.Batch, rejected []connector.Rejection) error {
		for i := range batch.Len() {
			rows = append(rows, string(codec.AppendPrintedRow(nil, schema.Columns, batch.Row(i))))
		}
		for _, r := range rejected {
			bad = append(bad, r.Input)
		}
		return nil
	})
	return rows, bad, err
}

func TestFollowReadsEachLineAloneHoweverItIsCut(t *testing.T) {
	for _, c := range []struct {
		format    syntax
		input     string
		rows, bad []string
	}{
		{CSV, "\uFEFF1,a\r\n\r\n  \n2,\"b,c\"\r3,李", []string{"[1, a]", "[2, b,c]", "[3, 李]"}, nil},
		{CSV, "id,name\n1,\"open\n2,b\n3\n4,\xFF\n", []string{"[2, b]"}, []string{"id,name", `1,"open`, "3", "4,\uFFFD"}},
		{CSV, "\xFF\xFE1\x00,\x00a\x00\r\x00\n\x002\x00,\x00b\x00", []string{"[1, a]", "[2, b]"}, nil},
		{JSON, "[{\"id\":1},\n{\"id\":2}\n{\"id\":3} x\n{\"name\":\"a longer name\",\"id\":4}\n", []string{"[2, null]", "[4, a longer name]"},
			[]string{`[{"id":1},`, `{"id":3} x`}},
		{CSV, "", nil, nil},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.input), iotest.OneByteReader(strings.NewReader(c.input))} {
			if rows, bad, err := followAll(source, c.format); err != nil || !slices.Equal(rows, c.rows) || !slices.Equal(bad, c.bad) {
				t.Errorf("%q: rows %q, rejected %q, error %v", c.input, rows, bad, err)
			}
		}
	}
}

func TestFollowRejectsLongAndBrokenLines(t *testing.T) {
	broken := errors.New("reset")
	input := "1," + strings.Repeat("x", 3*decode.MaxLineBytes) + "\n" + strings.Repeat("2,b\n", 3000) + "3,cu"
	rows, bad, err := followAll(io.MultiReader(strings.NewReader(input), iotest.ErrReader(broken)), CSV)
	if !errors.Is(err, broken) || len(rows) != 3000 || !slices.Equal(bad, []string{input[:decode.MaxRejectedBytes], "3,cu"}) {
		t.Errorf("%d rows, rejected %.20q, error %v", len(rows), bad, err)
	}
}
