package cli

// A write token may not read a table's columns, so a file's layout is found with probes:
// posts that hold no good event, and so change nothing.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/joinery/joinery/internal/eventfile"
)

// maxHeaderRows is how far the server looks for a header.
const maxHeaderRows = 30

var usualDelimiters = []string{",", ";", "\t", "|"}

// readLayout settles the format, and leaves text at its first event.
func (u *upload) readLayout(ctx context.Context, text *eventfile.Text, path string) error {
	column, err := u.onlyColumn(ctx)
	if err != nil {
		return err
	}
	format := cmp.Or(u.Format, formatByName(path))
	if format == "" {
		if format, err = formatByContent(text.Head(), column); err != nil {
			return err
		}
	}
	switch format {
	case "json":
		u.contentType, u.next = "application/json", (&eventfile.JSON{Text: text}).Next
	case "lines":
		u.contentType, u.next = "text/plain", text.NextLine
		if column == "" {
			return errors.New("--format lines needs a table of one column")
		}
	default:
		u.contentType = "text/csv"
		return u.readCSVLayout(ctx, text)
	}
	return nil
}

// onlyColumn returns the column of a table that has just one. Only there is plain text a value, and so faulted by field.
func (u *upload) onlyColumn(ctx context.Context) (string, error) {
	_, err := u.request(ctx, "text/plain", u.query, []byte{0xFF}, "")
	if problem := badEvent(err); problem != nil {
		return problem.Field, nil
	}
	return "", cmp.Or(err, errNotJoinery)
}

func badEvent(err error) *refused {
	if problem, ok := errors.AsType[*refused](err); ok && problem.Code == "bad_event" {
		return problem
	}
	return nil
}

func formatByName(path string) string {
	switch filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")) {
	case ".csv", ".tsv":
		return "csv"
	case ".json", ".ndjson", ".jsonl":
		return "json"
	}
	return ""
}

func formatByContent(head, onlyColumn string) (string, error) {
	inArray, isArray := strings.CutPrefix(head, "[")
	inArray = strings.TrimSpace(inArray)
	firstLine, _, _ := strings.Cut(strings.ReplaceAll(head, "\r", "\n"), "\n")
	switch {
	case strings.HasPrefix(inArray, "{"), isArray && (onlyColumn == "" || inArray == "]"):
		return "json", nil
	case onlyColumn == "":
		return "csv", nil
	case strings.EqualFold(strings.Trim(firstLine, `" `), onlyColumn):
		return "", errors.New("the first line may be a header or a value; say which with --format csv or --format lines")
	}
	return "lines", nil
}

func (u *upload) readCSVLayout(ctx context.Context, text *eventfile.Text) error {
	dialect := eventfile.Dialect{Delimiters: usualDelimiters, Quote: '"', Comments: u.query.Get("comments") == "true"}
	if quote := u.options.Setting("quote"); quote == "none" {
		dialect.Quote = 0
	} else if quote != "" {
		dialect.Quote = quote[0]
	}
	if escape := u.options.Setting("escape"); escape != "" {
		dialect.Escape = escape[0]
	}
	declared := declaredDelimiter(text.Head())
	if declared != "" {
		if _, err := text.NextLine(); err != nil {
			return err
		}
	}
	if delimiter := cmp.Or(u.options.Setting("delimiter"), declared); delimiter != "" {
		dialect.Delimiters = []string{delimiter}
		u.query.Set("delimiter", delimiter)
	}
	u.next = func() (eventfile.Record, error) { return text.NextRow(dialect) }
	switch u.options.Setting("header") {
	case "none":
		return nil
	case "skip":
		u.query.Set("header", "none")
		if _, err := u.next(); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	}
	return u.findHeader(ctx, &dialect)
}

// declaredDelimiter reads a spreadsheet's first line, such as sep=;
func declaredDelimiter(head string) string {
	line, _, _ := strings.Cut(strings.ReplaceAll(head, "\r", "\n"), "\n")
	if named, ok := strings.CutPrefix(strings.ToLower(strings.Trim(line, `"`)), "sep="); ok && utf8.RuneCountInString(named) == 1 {
		return named
	}
	return ""
}

// findHeader offers the server one more row at a time, until it takes the last for a header and those above for titles.
func (u *upload) findHeader(ctx context.Context, dialect *eventfile.Dialect) error {
	var headless error
	for u.batch.reset(nil); u.batch.size() < maxHeaderRows; {
		record, err := u.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		u.batch.add(record)
		delimiter, err := u.tryHeader(ctx, *dialect, record.Text)
		switch {
		case err != nil && badEvent(err) == nil:
			return err
		case err != nil && u.header != nil:
			u.unread(record)
			return nil
		case err != nil:
			headless = err
		case delimiter == "": // a lone name is the header, unless a wider one follows it
			u.header = record.Text
		default:
			u.header, dialect.Delimiters = record.Text, []string{delimiter}
			u.query.Set("delimiter", delimiter)
			return nil
		}
	}
	if u.header != nil {
		return nil
	}
	return headless
}

func (u *upload) unread(record eventfile.Record) {
	rest, pending := u.next, true
	u.next = func() (eventfile.Record, error) {
		if pending {
			pending = false
			return record, nil
		}
		return rest()
	}
}

// tryHeader probes the batch's last row, and returns the delimiter by which it names the most columns, or "" if it has one cell.
func (u *upload) tryHeader(ctx context.Context, dialect eventfile.Dialect, row []byte) (best string, err error) {
	body, query, mostNamed := u.batch.body, maps.Clone(u.query), 0
	if u.header != nil { // under a header the row would be taken as an event, so it goes alone, and must name more
		body, mostNamed = row, 1
	}
	for _, delimiter := range dialect.Delimiters {
		one := dialect
		one.Delimiters = []string{delimiter}
		cells := one.Filled(row)
		if cells < 2 {
			continue
		}
		query.Set("delimiter", delimiter)
		reply, err := u.probe(ctx, query, body)
		if err != nil && badEvent(err) == nil {
			return "", err
		} else if err == nil && cells-len(reply.Ignored) > mostNamed {
			best, mostNamed = delimiter, cells-len(reply.Ignored)
		}
	}
	switch {
	case best != "":
		return best, nil
	case u.header != nil:
		return "", &refused{Code: "bad_event"}
	}
	_, err = u.probe(ctx, u.query, body)
	return "", err
}

func (u *upload) probe(ctx context.Context, query url.Values, body []byte) (postReply, error) {
	reply, err := u.request(ctx, u.contentType, query, body, "")
	if err == nil && reply.Accepted > 0 {
		return reply, fmt.Errorf("the header is unclear, and the server took %s up to line %d; remove the lines above the header, or give --delimiter",
			counted(reply.Accepted, "event"), u.batch.lastLine())
	}
	return reply, err
}
