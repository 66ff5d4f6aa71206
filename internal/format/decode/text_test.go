package decode_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/row"
)

func TestTextGoesByItsMarkOrItsCharset(t *testing.T) {
	const kept = "(a\uFFFDb)"
	check(t, table(column("s", row.StringType)), Lines, []example{
		{"", "a\uFFFDb", kept},
		{"", "\uFEFFa\uFFFDb", kept},
		{"", "\xFF\xFEa\x00\xFD\xFFb\x00", kept},
		{"", "\xFE\xFF\x00a\xFF\xFD\x00b", kept},
		{"charset=utf-16be", "\x00a\xFF\xFD\x00b", kept},
		{"charset=gb18030", "a\x84\x31\xA4\x37b", kept},
		{"charset=windows-1252", "\uFEFFa\uFFFDb", kept},
		{"charset=windows-1252", "\xFF\xFE\xE9\x00", "(é)"},
		{"charset=latin-1", "\xE9", "(é)"},
		{"", "\xFFa", "!?charset="},
		{"", "\uFEFFa\xE9", "!?charset="},
		{"", "\xFF\xFEa\x00b", "!?charset="},
		{"charset=shift_jis", "a\x81", "!?charset="},
		{"charset=big5", "a\xFD\xFFb", "!?charset="},
		{"skip", "\xFF\xFE\xFD\xFF\n\x00\xFD\xFF\x00\xD8\n\x00a\x00", "(\uFFFD) (a) rejected:2:s"},
		{"", "a\x00b\x00\n\x00", "!?charset=utf-16le"},
		{"", "\x00a\x00b\x00\n", "!utf-16be"},
		{"", "\xFF\xFE\x00\x00a\x00\x00\x00", "!save it as UTF-8"},
	})
}

func TestLongTextKeepsEveryCharacterHoweverItArrives(t *testing.T) {
	want := strings.Repeat("a\uFFFDé😀李", 2000)
	for _, charset := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		written, _ := charset.NewEncoder().String(want)
		for _, source := range []io.Reader{strings.NewReader(written), iotest.OneByteReader(strings.NewReader(written))} {
			text, err := new(decode.Settings).Text(source)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(text); err != nil || string(got) != want {
				t.Errorf("%v: got %d bytes of %d, %v", charset, len(got), len(want), err)
			}
		}
	}
}
