package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/csv"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/internal/format/raw"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/row"
)

const (
	maxBatchEvents, maxKeyBytes = 1_000_000, 200
	// pipeDelay is the longest that an event from a pipe waits for its batch to fill.
	pipeDelay = time.Second
	// piecesAhead is how many events are read while a batch is being sent.
	piecesAhead = 16
)

// Post is the post command.
type Post struct {
	Remote
	Streams
	Format   string                     // empty to work it out
	Settings map[*decode.Setting]string // as the flags give them
	OnError  string
	Delete   bool
	Batch    int // the most events in a request
	Skip     int
	Key      string
	RetryFor time.Duration
}

// upload is one file on its way to a table.
type upload struct {
	Post
	table, file string
	live        bool // the input is a pipe, so a batch need not fill
	server      *connection
	progress    *progress

	reading     decode.Settings
	contentType string
	query       url.Values

	reached bool // the server has answered
	inDoubt bool // it may have taken the current batch
	batch   batch
	totals  totals
}

// Run sends the file at path, or standard input for "-", to a table.
func (p Post) Run(ctx context.Context, table, path string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	u := &upload{Post: p, table: table, file: printable(path), query: url.Values{}, totals: totals{records: p.Skip}}
	if err := u.checkFlags(); err != nil {
		return err
	}
	source := p.In
	if path == "-" {
		u.file = "stdin"
		if isTerminal(source) {
			fmt.Fprintf(p.Err, "No file is named, so type the events for %s, and end with Ctrl-D.%s\n", printable(table), u.orderAdvice())
		}
	} else if file, err := os.Open(path); err != nil {
		return fmt.Errorf("cannot read the events: %s%s", printable(err.Error()), u.orderAdvice())
	} else {
		defer file.Close()
		source = file
	}
	size := regularSize(source)
	u.progress = &progress{source: source, out: p.Err, enabled: !isTerminal(source) && obeysEscapes(p.Err), size: size, started: time.Now()}
	if size == 0 {
		// With --key, every run must cut the same batches, so none may be sent early by a timer.
		u.live = p.Key == ""
		u.progress.source = interruptible(ctx, source)
	}
	u.Key = cmp.Or(p.Key, rand.Text())

	err := u.send(ctx, u.progress, path)
	u.progress.clear()
	if err != nil {
		return u.explain(ctx, err)
	}
	return u.summarize()
}

func (u *upload) checkFlags() (err error) {
	switch {
	case u.Batch < 1 || u.Batch > maxBatchEvents:
		return fmt.Errorf("--batch must be from 1 to %d, not %d", maxBatchEvents, u.Batch)
	case u.Skip < 0:
		return errors.New("--skip cannot be negative")
	case len(u.Key) > maxKeyBytes || !isVisibleASCII(u.Key):
		return fmt.Errorf("--key must be up to %d characters of printable ASCII, with no space", maxKeyBytes)
	}
	u.reading.Spell = asFlag
	for setting, value := range u.Settings {
		if err := u.reading.Set(setting, value); err != nil {
			return fmt.Errorf("--%s %s", FlagName(setting), printable(err.Error()))
		}
		if setting.Switch {
			value = strings.ToLower(value)
		}
		if setting != decode.Charset { // batches are UTF-8
			u.query.Set(setting.Parameter, value)
		}
	}
	if u.Delete {
		u.query.Set("op", "delete")
	}
	if u.OnError == "skip" {
		u.query.Set("on_error", "skip")
	}
	u.server, err = u.connect(nil)
	return cmp.Or(err, checkChoice("format", cmp.Or(u.Format, "csv"), PostFormats()...), checkChoice("on-error", u.OnError, "fail", "skip"))
}

// FlagName is that of the post command's flag for a setting.
func FlagName(setting *decode.Setting) string { return strings.ReplaceAll(setting.Parameter, "_", "-") }

func asFlag(setting *decode.Setting, value string) string {
	return "--" + FlagName(setting) + "=" + value
}

// regularSize returns 0 for what is not a regular file.
func regularSize(source io.Reader) int64 {
	if file, ok := source.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

// send cuts the file into events with the parser that the server will use. For that it needs the table's columns,
// which a dry run gives even to a write token.
func (u *upload) send(ctx context.Context, source io.Reader, path string) error {
	text, err := openText(source, &u.reading)
	if err != nil {
		return err
	}
	reply, err := u.dryRun(ctx, "application/json", nil)
	if err != nil {
		return err
	}
	var schema row.Schema
	for _, column := range orZero(reply.Columns) {
		schema.Columns = append(schema.Columns, row.Column{Name: column.Name, Type: typeNamed(column.Type)})
	}
	f, err := chooseFormat(u.Format, path, text, schema.Columns)
	if err != nil {
		return err
	}
	u.reading.NewParser, u.contentType = f.NewParser, f.MediaTypes[0]

	pieces := make(chan decode.Piece, piecesAhead)
	var readErr error
	go func() {
		defer close(pieces)
		readErr = u.split(ctx, decode.NewDecoder(&schema), text, pieces)
	}()
	if err := u.sendBatches(ctx, pieces); err != nil {
		return err
	}
	if readErr != nil {
		return readErr
	}
	return u.flush(ctx)
}

// split delivers the events after those to skip.
func (u *upload) split(ctx context.Context, decoder *decode.Decoder, text io.Reader, pieces chan<- decode.Piece) error {
	count := 0
	err := decoder.Split(text, u.reading, func(piece decode.Piece) error {
		count++
		if count > u.Skip {
			select {
			case pieces <- piece:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	if err == nil && count < u.Skip {
		return fmt.Errorf("--skip is %d, but the file has only %s", u.Skip, counted(count, "record"))
	}
	return err
}

// sendBatches sends each batch that fills or falls due, until pieces is closed.
func (u *upload) sendBatches(ctx context.Context, pieces <-chan decode.Piece) (err error) {
	var due <-chan time.Time
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
			err = u.flush(ctx)
		case piece, more := <-pieces:
			if !more {
				return nil
			}
			err = u.add(ctx, piece)
			if u.live && u.batch.records == 1 {
				due = time.After(pipeDelay)
			}
		}
	}
	return err
}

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
