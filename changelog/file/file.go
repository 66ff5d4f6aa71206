// Package file is a sink that keeps a query's current rows in a file, one to a line.
package file

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/text/transform"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/disk"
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

var errNotAFile = errors.New("it is a folder or a device; 'path' must name one file, such as 'out/report.csv'")

// replace gives the file at path the content that write produces, whole or not at all.
func replace(path string, write func(io.Writer) error) error {
	if path == "" || os.IsPathSeparator(path[len(path)-1]) {
		return errNotAFile
	}
	// A link stays, and the file behind it is replaced.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && !old.Mode().IsRegular():
		return errNotAFile
	}
	folder := filepath.Dir(path)
	if err = os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	temporary := filepath.Join(folder, ".joinery-"+rand.Text()+".tmp")
	if err = writeTemporary(temporary, old, write); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	return disk.SyncDir(vfs.Default, folder)
}

// writeTemporary creates a file with the permissions of old or, if that is nil, those that the umask gives.
func writeTemporary(path string, old fs.FileInfo, write func(io.Writer) error) (err error) {
	permissions := fs.FileMode(0o666)
	if old != nil {
		permissions = old.Mode().Perm()
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, f.Close()) }()
	if old != nil {
		if err = f.Chmod(permissions); err != nil {
			return err
		}
	}
	if err = write(f); err != nil {
		return err
	}
	return f.Sync()
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}
