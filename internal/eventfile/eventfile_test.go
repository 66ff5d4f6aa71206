package eventfile

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"pgregory.net/rapid"
)

var commas = Dialect{Delimiters: []string{","}, Quote: '"'}

// cut returns each record as "line:text", and then any error.
func cut(file string, charset encoding.Encoding, reader func(*Text) func() (Record, error)) (got []string) {
	text, err := Open(iotest.OneByteReader(strings.NewReader(file)), charset)
	if err != nil {
		return []string{err.Error()}
	}
	for next := reader(text); ; {
		record, err := next()
		if errors.Is(err, io.EOF) {
			return got
		} else if err != nil {
			return append(got, err.Error())
		}
		got = append(got, fmt.Sprintf("%d:%s", record.Line, record.Text))
	}
}

func asLines(t *Text) func() (Record, error) { return t.NextLine }
func asJSON(t *Text) func() (Record, error)  { return (&JSON{Text: t}).Next }
func asCSV(d Dialect) func(*Text) func() (Record, error) {
	return func(t *Text) func() (Record, error) { return func() (Record, error) { return t.NextRow(d) } }
}

func TestRecordsEndWhereTheServerWouldEndThem(t *testing.T) {
	escaping := Dialect{Delimiters: []string{"§"}, Quote: '\'', Escape: '\\', Comments: true}
	for _, c := range []struct {
		file   string
		reader func(*Text) func() (Record, error)
		want   []string
	}{
		{"a\r\n\r\nb\rc", asLines, []string{"1:a", "3:b", "4:c"}},
		{"5\" nail,x\n,,\n\"\",\n1, \"a\r\n\"\"b\"\n2", asCSV(commas), []string{`1:5" nail,x`, "4:1, \"a\r\n\"\"b\"", "6:2"}},
		{"# it's\na§'b\\'\nc'\nd\\\ne\n", asCSV(escaping), []string{"2:a§'b\\'\nc'", "4:d\\\ne"}},
		{`{"a":"}\"{"}{"a":2}` + "\n{\n \"a\": [\n{}]\n}", asJSON, []string{`1:{"a":"}\"{"}`, `1:{"a":2}`, "2:{\n \"a\": [\n{}]\n}"}},
		{"{\"a\":\"cut\n{\"a\":1} junk\n[INFO] x\n{}", asJSON, []string{"1:{\"a\":\"cut\n", `2:{"a":1} junk`, "3:null", "4:{}"}},
		{"[{\"a\":1},\n 7,[{}]] [] [{}]", asJSON, []string{`1:{"a":1}`, "2:7", "2:null", "2:{}"}},
		{"[{},\n]", asJSON, []string{"1:{}", "line 2: an event must follow a comma in an array"}},
		{"[{}\n{}]", asJSON, []string{"1:{}", "line 2: a comma or ] must follow an event in an array"}},
		{"[{},\n", asJSON, []string{"1:{}", "line 2: the file ends before the ] that closes its array"}},
		{"[{\n\"a\":x}]", asJSON, []string{"line 2: the array is not valid JSON: invalid character 'x' looking for beginning of value"}},
		{"PK\x03\x04", asLines, []string{"this is not text but a spreadsheet or a ZIP archive; save it as CSV"}},
	} {
		if got := cut(c.file, nil, c.reader); !slices.Equal(got, c.want) {
			t.Errorf("%q gave %q, want %q", c.file, got, c.want)
		}
	}
}

func TestEncodings(t *testing.T) {
	want := []string{"1:Zoë", "2:b"}
	for _, e := range []encoding.Encoding{
		unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), charmap.Windows1252,
	} {
		file, _ := e.NewEncoder().String("Zoë\r\nb\r\n")
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		fmt.Fprint(zipper, file)
		zipper.Close()
		for _, form := range []string{file, zipped.String()} {
			if got := cut(form, charmap.Windows1252, asLines); !slices.Equal(got, want) {
				t.Errorf("%v: %q gave %q", e, form, got)
			}
		}
		if got := cut(zipped.String()[:zipped.Len()-3], nil, asLines); got[len(got)-1] != "unexpected EOF" {
			t.Errorf("%v: a cut archive gave %q", e, got)
		}
	}
	if got := cut("\xFF\xFEa\x00\x00\xD8b\x00", nil, asLines); !slices.Equal(got, []string{"1:a\xFFb"}) {
		t.Errorf("a lone surrogate gave %q, which the server would take", got)
	}
}

func TestAnEndlessRecordIsRefused(t *testing.T) {
	text, _ := Open(strings.NewReader("\n\""+strings.Repeat("x\n", maxRecordBytes)), nil)
	if _, err := text.NextRow(commas); err == nil || !strings.HasPrefix(err.Error(), "line 2: the record is longer") {
		t.Errorf("got %v", err)
	}
}

func TestRowsAreThoseThatWereWritten(t *testing.T) {
	cell := rapid.StringOf(rapid.RuneFrom([]rune("a\",\n\r 小")))
	rapid.Check(t, func(t *rapid.T) {
		var file bytes.Buffer
		var want []string
		for _, cells := range rapid.SliceOf(rapid.SliceOf(cell)).Draw(t, "rows") {
			start := file.Len()
			_ = csv.NewWriter(&file).WriteAll([][]string{append(cells, "z")})
			want = append(want, fmt.Sprintf("%d:%s", 1+Breaks(file.Bytes()[:start]), file.Bytes()[start:file.Len()-1]))
		}
		if got := cut(file.String(), nil, asCSV(commas)); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
