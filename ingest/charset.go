package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/joinery/joinery/internal/problem"
)

// signatureBytes is how much of the input shows its encoding.
const signatureBytes = 8

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)

	byteOrderMarks = []struct {
		mark     string
		encoding encoding.Encoding
	}{
		{"\xEF\xBB\xBF", nil},
		{"\xFF\xFE\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
		{"\x00\x00\xFE\xFF", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
		{"\xFF\xFE", utf16LE},
		{"\xFE\xFF", utf16BE},
	}
)

// charset returns the encoding of that name, which is nil for UTF-8.
func charset(name string) (encoding.Encoding, bool) {
	if name == "" || strings.EqualFold(name, "utf-8") {
		return nil, true
	}
	e, err := htmlindex.Get(name)
	if err != nil {
		e, err = htmlindex.Get(strings.ReplaceAll(name, "-", "")) // latin-1, cp-1252
	}
	if e == unicode.UTF8 {
		return nil, true
	}
	return e, err == nil && e != encoding.Replacement
}

// Encoding returns the encoding that the charset setting names, which is nil for UTF-8.
func (o *Options) Encoding() encoding.Encoding {
	e, _ := charset(o.charset)
	return e
}

func knownCharset(name string) bool {
	_, ok := charset(name)
	return ok
}

// binaryKind names the kinds of file that are sent by mistake for text.
func binaryKind(start []byte) string {
	switch text := view(start); {
	case strings.HasPrefix(text, "\x1F\x8B"):
		return "gzip data; send it with Content-Encoding: gzip"
	case strings.HasPrefix(text, "PK\x03\x04"), strings.HasPrefix(text, "\xD0\xCF\x11\xE0"):
		return "a spreadsheet or a ZIP archive; save it as CSV"
	default:
		return ""
	}
}

// detectEncoding returns the encoding of an input, which is nil for UTF-8, and the size of its byte order mark.
func detectEncoding(start []byte, o *Options) (encoding.Encoding, int, error) {
	if kind := binaryKind(start); kind != "" {
		return nil, 0, &problem.Error{Code: problem.BadEvent, Line: 1, Detail: "this is not text but " + kind}
	}
	for _, bom := range byteOrderMarks {
		if strings.HasPrefix(view(start), bom.mark) {
			return bom.encoding, len(bom.mark), nil
		}
	}
	switch {
	case len(start) >= 4 && start[0] != 0 && start[1] == 0 && start[3] == 0:
		return utf16LE, 0, nil
	case len(start) >= 4 && start[0] == 0 && start[1] != 0 && start[2] == 0:
		return utf16BE, 0, nil
	}
	return o.Encoding(), 0, nil
}

func toUTF8(body []byte, o *Options) (text []byte, transcoded bool, err error) {
	e, mark, err := detectEncoding(body, o)
	if e == nil {
		return body[mark:], false, err
	}
	if text, err = e.NewDecoder().Bytes(body[mark:]); err != nil {
		return nil, false, problem.New(problem.BadEvent, "the body is not valid in its encoding: %v", err)
	}
	spoilReplacements(text)
	return text, true, nil
}

func utf8Reader(source io.Reader, o *Options) (text io.Reader, transcoded bool, err error) {
	buffered := bufio.NewReader(source)
	start, err := buffered.Peek(signatureBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	return transcode(buffered, start, o)
}

// transcode reads as UTF-8 a source whose first bytes, still unread, are start.
func transcode(buffered *bufio.Reader, start []byte, o *Options) (text io.Reader, transcoded bool, err error) {
	e, mark, err := detectEncoding(start, o)
	if err != nil {
		return nil, false, err
	}
	_, err = buffered.Discard(mark)
	if e == nil {
		return buffered, false, err
	}
	return e.NewDecoder().Reader(buffered), true, err
}

// spoilReplacements makes invalid UTF-8 of each U+FFFD, which a transcoder writes for what it cannot read,
// so that the event which holds it is refused rather than stored damaged.
func spoilReplacements(text []byte) {
	for {
		i := bytes.Index(text, []byte("\uFFFD"))
		if i < 0 {
			return
		}
		text = text[i+copy(text[i:], "\xFF\xFF\xFF"):]
	}
}

func (r *run) failEncoding() int {
	if r.transcoded {
		r.fail("the text is not valid in its encoding; name the right one, as in %s", r.options.spell("charset", "utf-8"))
	} else {
		r.fail("the text is not valid UTF-8; save it as UTF-8, or name its encoding, as in %s", r.options.spell("charset", "windows-1252"))
	}
	r.fault.encoding = true
	return failed
}
