package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/joinery/joinery/internal/format/decode"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// terminalWidth returns the columns of a terminal, and 0 for any other stream.
func terminalWidth(stream any) int {
	const usualWidth = 80
	file, ok := stream.(*os.File)
	if !ok {
		return 0
	}
	size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	switch {
	case err != nil:
		return 0
	case size.Col == 0:
		return usualWidth
	}
	return int(size.Col)
}

func isTerminal(stream any) bool { return terminalWidth(stream) > 0 }

// obeysEscapes reports whether stream can be coloured and redrawn.
func obeysEscapes(stream any) bool { return isTerminal(stream) && os.Getenv("TERM") != "dumb" }

// interruptible returns a reader that ctx can end while it waits on a pipe or a terminal.
func interruptible(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}

// openText reads a file, which may be gzipped, as UTF-8.
func openText(source io.Reader, settings *decode.Settings) (*bufio.Reader, error) {
	inflated, err := decode.Inflate(source)
	if err != nil {
		return nil, err
	}
	return settings.Text(inflated)
}

// printable escapes what would make a terminal move its cursor, obey a command or reorder the line.
func printable(text string) string {
	var shown strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || isTerminalControl(r) {
			shown.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			shown.WriteString(text[:size])
		}
		text = text[size:]
	}
	return shown.String()
}

// printableJSON is printable for compact JSON, whose meaning it keeps.
func printableJSON(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if isTerminalControl(r) {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

func isTerminalControl(r rune) bool {
	return (r < ' ' || r > '~') && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

func checkChoice(flag, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("--%s must be %s, not %q", flag, strings.Join(choices, " or "), value)
}
