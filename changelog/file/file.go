// Package file is a sink that keeps a query's current rows in a file, one to a line.
package file

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/transform"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/row"
)

const bufferBytes = 64 << 10

type sink struct {
	name    string // the path as written: errors must not show where it leads
	resolve func() (string, error)
	output  format.Output
}

// rowSource is the rows argument of Rewrite.
type rowSource = func(emit func([]changelog.Change) error) error

// New prepares a table with 'connector' = 'filesystem' for writing. It takes the format options that reading
// does, and writes what they would read. Faults in them are left in def.Options.
func New(def connector.Definition) connector.Rewriter {
	o := def.Options
	o.Ignore("sink.parallelism")
	return &sink{name: o.String("path", ""), resolve: o.Path("path"), output: registry.OfFile(o).ReadOutput(o, "", format.InText)}
}

// CheckTarget refuses a path that may not be written, without touching it.
func (s *sink) CheckTarget(context.Context, connector.TargetCheck) error {
	_, err := s.resolve()
	return err
}

func (s *sink) Close() error { return nil }

func (s *sink) Write(context.Context, *row.Schema, []changelog.Change) (int, error) {
	return 0, errors.New("a file takes all its rows at once, through Rewrite")
}

func (s *sink) Rewrite(ctx context.Context, schema *row.Schema, rows rowSource) error {
	path, err := s.resolve()
	if err == nil {
		err = replace(path, func(out io.Writer) error { return s.writeContent(ctx, out, schema.Columns, rows) })
	}
	if err != nil {
		return fmt.Errorf("file '%s': %w", s.name, withoutPath(err))
	}
	return nil
}

func (s *sink) writeContent(ctx context.Context, out io.Writer, columns []row.Column, rows rowSource) error {
	finishZip, finishCharset := func() error { return nil }, func() error { return nil }
	if strings.HasSuffix(strings.ToLower(s.name), ".gz") {
		zipped := gzip.NewWriter(out)
		out, finishZip = zipped, zipped.Close
	}
	if s.output.Charset != nil {
		encoded := transform.NewWriter(out, s.output.Charset.NewEncoder())
		out, finishCharset = encoded, encoded.Close
	}
	buffered := bufio.NewWriterSize(out, bufferBytes)
	err := s.writeLines(ctx, buffered, columns, rows)
	for _, finish := range []func() error{buffered.Flush, finishCharset, finishZip} {
		if err == nil {
			err = finish()
		}
	}
	if _, ok := errors.AsType[repertoireError](err); ok {
		return errors.New("a row holds a character that the file's 'charset' lacks; remove that option to write UTF-8")
	}
	return err
}

// repertoireError is how an encoder reports a character that it cannot write.
type repertoireError interface {
	error
	Replacement() byte
}

func (s *sink) writeLines(ctx context.Context, out io.Writer, columns []row.Column, rows rowSource) error {
	encode, err := s.output.NewEncoder(columns)
	if err != nil {
		return err
	}
	var line []byte
	if s.output.Header != nil {
		if line, err = s.output.Header(columns); err != nil {
			return err
		}
		if _, err = out.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return rows(func(changes []changelog.Change) error {
		for _, change := range changes {
			if line, err = encode(line[:0], changelog.Insert, nil, change.Row); err != nil {
				return err
			}
			line = append(line, '\n')
			if _, err = out.Write(line); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}
