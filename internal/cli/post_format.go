package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/csv"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/format/raw"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/row"
)

// linesFormat is what the post command calls the format 'raw'.
const linesFormat = "lines"

// PostFormats lists the values of the post command's --format.
func PostFormats() []string {
	names := registry.Names(registry.Text)
	names[slices.Index(names, raw.Format.Name)] = linesFormat
	return names
}

// chooseFormat goes by the flag, or else the file's name, or else the start of its text, which it leaves unread.
func chooseFormat(flag, path string, text *bufio.Reader, columns []row.Column) (*format.Format, error) {
	if flag == linesFormat {
		flag = raw.Format.Name
	}
	if f := cmp.Or(registry.Named(flag), registry.ByExtension(path)); f != nil {
		if f.OneColumn && len(columns) != 1 {
			return nil, errors.New("--format lines needs a table of one column")
		}
		return f, nil
	}
	head, err := peekHead(text)
	inArray, isArray := strings.CutPrefix(head, "[")
	inArray = strings.TrimSpace(inArray)
	firstLine, _, _ := strings.Cut(strings.ReplaceAll(head, "\r", "\n"), "\n")
	switch {
	case err != nil:
		return nil, err
	case strings.HasPrefix(inArray, "{"), isArray && (len(columns) != 1 || inArray == "]"):
		return json.Format, nil
	case len(columns) != 1:
		return csv.Format, nil
	case strings.EqualFold(strings.Trim(firstLine, `" `), columns[0].Name):
		return nil, errors.New("the first line may be a header or a value; say which with --format csv or --format lines")
	}
	return raw.Format, nil
}

// peekHead returns what has arrived of the text, from its first visible character. It waits for one that is not a bracket.
func peekHead(text *bufio.Reader) (string, error) {
	for size := 1; ; size = text.Buffered() + 1 {
		_, err := text.Peek(size)
		arrived, _ := text.Peek(text.Buffered())
		switch head := string(bytes.TrimSpace(arrived)); {
		case errors.Is(err, io.EOF), errors.Is(err, bufio.ErrBufferFull):
			return head, nil
		case err != nil, head != "" && head != "[":
			return head, err
		}
	}
}
