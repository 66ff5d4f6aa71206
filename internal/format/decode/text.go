package decode

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/joinery/joinery/internal/problem"
)

const (
	gzipMark = "\x1F\x8B"
	// replacement is U+FFFD, which x/text's decoders write in place of bytes that they cannot read.
	replacement = "\uFFFD"
)

func parseCharset(s *Settings, name string) (need string) {
	charset, err := htmlindex.Get(name)
	if err != nil {
		charset, err = htmlindex.Get(strings.ReplaceAll(name, "-", "")) // latin-1, cp-1252
	}
	switch {
	case name == "" || charset == unicode.UTF8:
		s.Charset = nil
	case err != nil || charset == encoding.Replacement:
		return "an encoding's name, such as utf-8, utf-16le, windows-1252 or shift_jis"
	default:
		s.Charset = charset
	}
	return ""
}

// Inflate undoes gzip, which it tells by the content rather than by a file's name.
func Inflate(source io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(source)
	start, err := buffered.Peek(len(gzipMark))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start) != gzipMark {
		return buffered, nil
	}
	return gzip.NewReader(buffered)
}

// Text reads a source as UTF-8. It goes by a byte order mark, or else by the Charset, and guesses nothing.
// Bytes that are not valid in their encoding come out as invalid UTF-8, so that a parser refuses the event that has them.
func (s *Settings) Text(source io.Reader) (*bufio.Reader, error) {
	text := bufio.NewReader(source)
	start, err := arrived(text)
	if err == nil && !s.isBareUTF8(start) {
		text = bufio.NewReader(transform.NewReader(text, newStrictDecoder(s.Charset)))
		start, err = arrived(text)
	}
	if err != nil {
		return nil, err
	}
	return text, s.checkIsText(start)
}

// BodyText is Text for input that is all in memory. It returns UTF-8 without copying it.
func (s *Settings) BodyText(body []byte) ([]byte, error) {
	if s.isBareUTF8(body) {
		return body, s.checkIsText(body)
	}
	text, err := s.Text(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(text)
}

// isBareUTF8 reports whether there is nothing to convert: no other charset is named, and no byte order mark starts so low.
func (s *Settings) isBareUTF8(start []byte) bool { return s.Charset == nil && ByteAt(start, 0) < 0xEF }

// arrived returns the unread bytes that have come so far. It waits for only one, since a live source may then fall silent.
func arrived(source *bufio.Reader) ([]byte, error) {
	if _, err := source.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return source.Peek(source.Buffered())
}

// checkIsText refuses the kinds of file that are sent by mistake for text.
func (s *Settings) checkIsText(start []byte) error {
	var detail string
	switch first := view(start[:min(len(start), 4)]); {
	case strings.HasPrefix(first, gzipMark):
		detail = "this is not text but gzip data; send it with Content-Encoding: gzip"
	case first == "PK\x03\x04", first == "\xD0\xCF\x11\xE0":
		detail = "this is not text but a spreadsheet or a ZIP archive; save it as CSV"
	case strings.Contains(first, "\x00"):
		detail = "the text starts with NUL characters, so it is in another encoding; " + s.charsetAdvice("utf-16le") +
			" (UTF-16 with no byte order mark is either utf-16le or utf-16be, and UTF-32 cannot be read)"
	default:
		return nil
	}
	return &problem.Error{Code: problem.BadEvent, Line: 1, Detail: detail}
}

func (s *Settings) charsetAdvice(example string) string {
	if spelled := s.spell(Charset, example); spelled != "" {
		return "save it as UTF-8, or name its encoding, as in " + spelled
	}
	return "write it as UTF-8, since no other charset can be named here"
}

// FailEncoding sets the fault for text that is not valid UTF-8.
func (r *Reader) FailEncoding() {
	if r.Settings.Charset == nil {
		r.Fail("the text is not valid UTF-8, or not in the encoding of its byte order mark; %s", r.Settings.charsetAdvice("windows-1252"))
	} else {
		r.Fail("the text is not valid in its encoding; name the right one, as in %s", r.Spell(Charset, "utf-8"))
	}
	r.Fault.encoding = true
}

// strictDecoder is unicode.BOMOverride, but turns each U+FFFD that stands for unreadable bytes into invalid UTF-8.
type strictDecoder struct {
	transform.Transformer
	// spellings are the ways in which the input can hold a U+FFFD of its own, which is kept.
	spellings []string
}

func newStrictDecoder(charset encoding.Encoding) strictDecoder {
	spellings := []string{replacement, "\xFD\xFF", "\xFF\xFD", "\x84\x31\xA4\x37"} // UTF-8, UTF-16 and GB18030
	if charset == nil {
		charset = encoding.Nop // the parsers check UTF-8 as they read it
	} else if _, err := charset.NewEncoder().String(replacement); err != nil {
		spellings = spellings[:1] // the charset has no U+FFFD, but a byte order mark may still select UTF-8
	}
	return strictDecoder{unicode.BOMOverride(charset.NewDecoder()), spellings}
}

func (d strictDecoder) mayHoldReplacement(input []byte) bool {
	return slices.ContainsFunc(d.spellings, func(spelling string) bool { return strings.Contains(view(input), spelling) })
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	step := len(dst)
	if d.mayHoldReplacement(src) {
		step = utf8.UTFMax // room for only one U+FFFD, which shows the bytes that it came from
	}
	for {
		wrote, took, err := d.Transformer.Transform(dst[written:min(written+step, len(dst))], src[read:], atEOF)
		if output := dst[written : written+wrote]; bytes.Contains(output, []byte(replacement)) && !d.mayHoldReplacement(src[read:read+took]) {
			copy(output, bytes.ReplaceAll(output, []byte(replacement), []byte("\xFF\xFF\xFF")))
		}
		written, read = written+wrote, read+took
		if !errors.Is(err, transform.ErrShortDst) || took == 0 {
			return written, read, err
		}
	}
}

// A sender that shortens text by bytes may leave the start of an emoji. That is read as U+FFFD. Other
// invalid UTF-8 stays a fault, since it more likely shows that the input is in another encoding.

// emojiStart is the first two of the four bytes of an emoji.
const emojiStart = "\xF0\x9F"

// cutEmojiSize returns the size of the unfinished emoji that text starts with, or 0.
func cutEmojiSize(text string) int {
	if _, size := utf8.DecodeRuneInString(text); size > 1 || !strings.HasPrefix(text, emojiStart) {
		return 0
	}
	if len(text) > len(emojiStart) && !utf8.RuneStart(text[len(emojiStart)]) {
		return len(emojiStart) + 1
	}
	return len(emojiStart)
}

// mendEmojis replaces each unfinished emoji. It copies only text that is not valid.
func mendEmojis(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var mended strings.Builder
	for i := 0; i < len(text); i++ {
		if size := cutEmojiSize(text[i:]); size > 0 {
			mended.WriteRune(utf8.RuneError)
			i += size - 1
		} else {
			mended.WriteByte(text[i])
		}
	}
	return mended.String()
}
