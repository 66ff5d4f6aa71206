package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/joinery/joinery/ingest"
	"github.com/joinery/joinery/internal/eventfile"
)

const (
	maxBatchEvents, maxKeyBytes = 1_000_000, 200
	// pipeDelay is the longest that an event from a pipe waits for its batch to fill.
	pipeDelay = time.Second
)

// Post is the post command.
type Post struct {
	Remote
	Streams
	Format   string            // csv, json or lines; empty to work it out
	Settings map[string]string // how to read the file, by the names of the query parameters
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
	options     ingest.Options
	progress    *progress

	contentType string
	query       url.Values
	header      []byte // starts each batch of a CSV file
	next        func() (eventfile.Record, error)

	reached bool // the server has answered
	doubt   bool // it may have taken the batch in hand
	batch   batch
	tally   tally
}

// Run sends the file at path, or standard input for "-", to a table.
func (p Post) Run(ctx context.Context, table, path string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	u := &upload{Post: p, table: table, file: printable(path), query: url.Values{}, tally: tally{records: p.Skip}}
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
	u.progress = newProgress(p.Err, size, !isTerminal(source))
	if size == 0 {
		// A named key promises the same batches each time, which a clock would not give.
		source, u.live = interruptible(ctx, source), p.Key == ""
	}
	u.Key = cmp.Or(p.Key, rand.Text())

	text, err := eventfile.Open(u.progress.counting(source), u.options.Encoding())
	if err == nil {
		err = u.readLayout(ctx, text, path)
	}
	if err == nil {
		err = u.sendAll(ctx)
	}
	u.progress.clear()
	if err != nil {
		return u.explain(ctx, err)
	}
	return u.summarize()
}

func (u *upload) checkFlags() error {
	switch {
	case u.Batch < 1 || u.Batch > maxBatchEvents:
		return fmt.Errorf("--batch must be from 1 to %d, not %d", maxBatchEvents, u.Batch)
	case u.Skip < 0:
		return errors.New("--skip cannot be negative")
	case len(u.Key) > maxKeyBytes || !isVisibleASCII(u.Key):
		return fmt.Errorf("--key must be up to %d characters of printable ASCII, with no space", maxKeyBytes)
	}
	for setting, value := range u.Settings {
		if err := u.options.Set(setting, value); err != nil {
			return fmt.Errorf("--%s%s", flagName(setting), printable(strings.TrimPrefix(err.Error(), setting)))
		}
		if setting == "comments" || setting == "require_fields" {
			value = strings.ToLower(value)
		}
		if setting != "charset" { // batches are UTF-8
			u.query.Set(setting, value)
		}
	}
	if u.Delete {
		u.query.Set("op", "delete")
	}
	_, badURL := u.base()
	return cmp.Or(badURL, checkChoice("format", cmp.Or(u.Format, "csv"), "csv", "json", "lines"), checkChoice("on-error", u.OnError, "fail", "skip"))
}

func flagName(setting string) string { return strings.ReplaceAll(setting, "_", "-") }

// regularSize returns 0 for what is not a regular file.
func regularSize(source io.Reader) int64 {
	if file, ok := source.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

type reading struct {
	record eventfile.Record
	err    error
}

// readAhead delivers the records after those to skip, and last of all an error, which is io.EOF at the end.
func (u *upload) readAhead(ctx context.Context) <-chan reading {
	readings := make(chan reading, 4)
	go func() {
		for count := 0; ctx.Err() == nil; count++ {
			record, err := u.next()
			if err == nil && count < u.Skip {
				continue
			} else if errors.Is(err, io.EOF) && count < u.Skip {
				err = fmt.Errorf("--skip is %d, but the file has only %s", u.Skip, counted(count, "record"))
			}
			select {
			case readings <- reading{record, err}:
			case <-ctx.Done():
			}
			if err != nil {
				return
			}
		}
	}()
	return readings
}

func (u *upload) sendAll(ctx context.Context) (err error) {
	if u.OnError == "skip" {
		u.query.Set("on_error", "skip")
	}
	readings := u.readAhead(ctx)
	var due <-chan time.Time
	for u.batch.reset(u.header); err == nil; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
			err = u.flush(ctx)
		case read := <-readings:
			if errors.Is(read.err, io.EOF) {
				return u.flush(ctx)
			} else if read.err != nil {
				return read.err
			}
			if !u.batch.fits(read.record) {
				if err = u.flush(ctx); err != nil {
					return err
				}
			}
			u.batch.add(read.record)
			if u.batch.size() == u.Batch {
				err = u.flush(ctx)
			} else if u.live && u.batch.size() == 1 {
				due = time.After(pipeDelay)
			}
		}
	}
	return err
}
