package testfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/problem"
)

// maxFileBytes bounds a test file, and a file of rows once it is unpacked.
const maxFileBytes = 64 << 20

// A line is one that is neither blank nor a comment.
type line struct {
	Place
	indent, text string
}

// A command is a line that starts with a word, and the lines that are indented under it.
type command struct {
	Place
	word, rest string
	body       []line
}

// beside returns the path of a file that the test names.
func (p Place) beside(name string) string {
	name = filepath.FromSlash(strings.Trim(name, `"'`))
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(p.File), name)
}

// noSettings keeps a decoder's errors from recommending settings, which a test cannot give.
func noSettings(*decode.Setting, string) string { return "" }

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unpacked, err := decode.Inflate(file)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(unpacked, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MB", path, maxFileBytes>>20)
	}
	return content, err
}

func readLines(path string) (lines []line, err error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	if content, err = (&decode.Settings{Spell: noSettings}).BodyText(content); err != nil {
		return nil, Place{path, 1}.Errorf("%s", problem.From(err, problem.BadEvent).Detail)
	}
	whole := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimSuffix(string(content), "\x1A"))
	for i, written := range strings.Split(whole, "\n") {
		at := Place{path, i + 1}
		if !utf8.ValidString(written) {
			return nil, at.Errorf("this line is not valid UTF-8; save the file as UTF-8")
		}
		text := strings.TrimLeftFunc(written, unicode.IsSpace)
		// A row may start with #, as a colour does, so a comment needs a space after it, or the first column.
		if first, _ := firstWord(text); text != "" && strings.Trim(first, "#") != "" && written[0] != '#' {
			lines = append(lines, line{at, written[:len(written)-len(text)], strings.TrimSpace(text)})
		}
	}
	return lines, nil
}

func firstWord(text string) (word, rest string) {
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

// splitCommands gives each command its body. A case has none, so its commands may be indented or not.
func splitCommands(lines []line) (commands []command, err error) {
	for len(lines) > 0 {
		head := lines[0]
		lines = lines[1:]
		word, rest := firstWord(head.text)
		c := command{Place: head.Place, word: strings.ToLower(word), rest: rest}
		for c.word == "table" && strings.Count(c.rest, "(") > strings.Count(c.rest, ")") {
			if len(lines) == 0 {
				return nil, c.Errorf("the list of columns has no closing parenthesis")
			}
			c.rest, lines = c.rest+"\n"+lines[0].text, lines[1:]
		}
		for c.word != "case" && len(lines) > 0 && !strings.HasPrefix(head.indent, lines[0].indent) {
			if !strings.HasPrefix(lines[0].indent, head.indent) {
				return nil, lines[0].Errorf("this line and line %d are indented with different mixes of tabs and spaces; use one or the other", head.Line)
			}
			c.body, lines = append(c.body, lines[0]), lines[1:]
		}
		commands = append(commands, c)
	}
	return commands, nil
}
