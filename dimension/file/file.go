// Package file serves a file, in any format that has a parser, as a dimension.
package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/joinery/joinery/changelog"
	filesink "github.com/joinery/joinery/changelog/file"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/format/decode"
	"github.com/joinery/joinery/internal/format/registry"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	// quietPeriod is how long a file must have been left alone for a periodic scan to take it as finished.
	quietPeriod = time.Second
	// clockGrain is the coarsest step of a file system's clock: a change within it may keep the same time.
	clockGrain = 2 * time.Second
	// recheckAfter is how long size and time vouch for the content, which a copy that keeps times can belie.
	recheckAfter = time.Minute
)

var (
	errBeingWritten = errors.New("the file is still being written")
	errEmptied      = errors.New("the file has no rows, so it may be half-written; if that is meant, refresh the table by hand")
)

// Factory is the connector 'filesystem', whose tables can be read as a dimension or written as a sink.
var Factory = connector.Factory{Declare: declare, Open: open}

func declare(def connector.Definition) connector.Traits {
	return connector.Traits{
		Dimension: true, Rows: def.Options.RowsIdentity("sink."), Schedule: def.Options.Schedule(),
		Sink: true, Destination: def.Options.Identity("path"), SinkMode: changelog.Retract, Rewrites: true,
	}
}

func open(def connector.Definition) (connector.Table, error) {
	reader, err := New(def)
	if err != nil {
		return connector.Table{}, err
	}
	return connector.Table{Dimension: reader, Sink: filesink.New(def)}, nil
}

type dimension struct {
	name     string // the path as written: errors must not show where it leads
	resolve  func() (string, error)
	schema   row.Schema
	reading  decode.Settings
	schedule connector.Schedule
	logger   *slog.Logger

	committed atomic.Pointer[fingerprint]
}

// fingerprint identifies a version of the file.
type fingerprint struct {
	info   fs.FileInfo
	hash   uint64
	rows   int
	readAt time.Time
}

// New prepares a table with 'connector' = 'filesystem' for reading. Faults in its options are left in def.Options.
func New(def connector.Definition) (connector.Dimension, error) {
	o := def.Options
	d := &dimension{
		name: o.String("path", ""), resolve: o.Path("path"), schema: def.Schema, schedule: o.Schedule(),
		logger: cmp.Or(def.Logger, slog.New(slog.DiscardHandler)),
	}
	if len(def.Schema.Columns) == 0 {
		return nil, problem.New(problem.BadSQL, "a file does not give its columns' types, so declare them, as in CREATE TABLE %s (id INT, name STRING)", def.Name)
	}
	d.reading = registry.OfFile(o).ReadInput(o, "", format.InText).Reading
	return d, nil
}

// Describe refuses a path that may not be read, before it can take the place of one that may.
func (d *dimension) Describe(context.Context) (row.Schema, error) {
	_, err := d.resolve()
	return d.schema, err
}

func (d *dimension) Schedule() connector.Schedule { return d.schedule }

func (d *dimension) Close() error { return nil }

func (d *dimension) Scan(ctx context.Context, scan connector.Scan, emit func(*row.Batch) error) (connector.Version, error) {
	var emitErr error
	var report decode.Report
	version, err := d.scan(ctx, scan, &report, func(batch *row.Batch) error {
		emitErr = emit(batch)
		return emitErr
	})
	switch {
	case emitErr != nil:
		return connector.Version{}, emitErr
	case errors.Is(err, connector.ErrUnchanged):
		return connector.Version{}, err
	case err != nil:
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return connector.Version{}, fmt.Errorf("file '%s': %w", d.name, err)
	}
	settle := func(committed bool) {
		if committed {
			d.committed.Store(version)
		}
	}
	scanned := connector.Version{AsOf: version.readAt, Tier: "file", Settle: settle, RejectedCount: report.RejectedCount}
	for _, r := range report.Rejected {
		scanned.Rejected = append(scanned.Rejected, connector.Rejection{Detail: r.Detail, Input: fmt.Sprintf("%s, line %d", d.name, r.Line)})
	}
	return scanned, nil
}

func (d *dimension) scan(ctx context.Context, scan connector.Scan, report *decode.Report, emit func(*row.Batch) error) (*fingerprint, error) {
	f, info, err := d.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	periodic, last := scan.Reason == connector.Periodic, d.committed.Load()
	if periodic {
		if err = d.worthReading(ctx, f, info, last); err != nil {
			return nil, err
		}
	}
	version, err := d.read(ctx, f, info, scan.Schema, report, emit)
	// A bad row in a file that is changing says nothing about the finished one.
	if err = cmp.Or(unmodified(f, info), err); err != nil {
		return nil, err
	}
	if periodic && version.rows == 0 && (last == nil && info.Size() == 0 || last != nil && last.rows > 0) {
		return nil, errEmptied
	}
	return version, nil
}

func (d *dimension) open() (*os.File, fs.FileInfo, error) {
	path, err := d.resolve()
	if err != nil {
		return nil, nil, err
	}
	// Checked before opening, which would wait for ever on a pipe.
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, errors.New("it is a folder or a device; 'path' must name one file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	if info, err = f.Stat(); err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

// worthReading returns nil if the file is finished and differs from the last version committed.
func (d *dimension) worthReading(ctx context.Context, f *os.File, info fs.FileInfo, last *fingerprint) error {
	if last != nil && last.vouchesFor(info) {
		return connector.ErrUnchanged
	}
	if age := time.Since(info.ModTime()); age < quietPeriod {
		if err := retry.Sleep(ctx, quietPeriod-max(age, 0)); err != nil {
			return err
		}
		if err := unmodified(f, info); err != nil {
			return err
		}
	}
	if last == nil || last.info.Size() != info.Size() {
		return nil
	}
	now, hash := time.Now(), xxhash.New()
	if _, err := io.Copy(hash, contents(ctx, f, info)); err != nil || hash.Sum64() != last.hash {
		return err
	}
	d.committed.CompareAndSwap(last, &fingerprint{info, last.hash, last.rows, now})
	return connector.ErrUnchanged
}

func (p *fingerprint) vouchesFor(info fs.FileInfo) bool {
	return alike(p.info, info) && p.readAt.Sub(info.ModTime()) > clockGrain && time.Since(p.readAt) < recheckAfter
}

func alike(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// unmodified looks at the open file, not its path: one that is replaced by a rename stays whole.
func unmodified(f *os.File, before fs.FileInfo) error {
	after, err := f.Stat()
	if err == nil && !alike(before, after) {
		return errBeingWritten
	}
	return err
}

func (d *dimension) read(ctx context.Context, f *os.File, info fs.FileInfo, schema *row.Schema, report *decode.Report,
	emit func(*row.Batch) error) (*fingerprint, error) {
	version, hash := &fingerprint{info: info, readAt: time.Now()}, xxhash.New()
	source, err := decode.Inflate(io.TeeReader(contents(ctx, f, info), hash))
	if err != nil {
		return nil, explain(err)
	}
	*report, err = decode.NewDecoder(schema).Stream(cancellable{ctx, source}, d.reading, func(batch *row.Batch) error {
		version.rows += batch.Len()
		return emit(batch)
	})
	if err != nil {
		return nil, explain(err)
	}
	if report.RejectedCount > 0 {
		first := report.Rejected[0]
		d.logger.Warn("left out a file's bad rows", "path", d.name, "rows", report.RejectedCount, "line", first.Line, "detail", first.Detail)
	}
	version.hash = hash.Sum64()
	return version, nil
}

// contents reads a file from its start, and no further than it went when it was opened.
func contents(ctx context.Context, f *os.File, info fs.FileInfo) io.Reader {
	return cancellable{ctx, io.NewSectionReader(f, 0, info.Size())}
}

type cancellable struct {
	ctx    context.Context
	source io.Reader
}

func (c cancellable) Read(b []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.source.Read(b)
}

// explain words a failure to read. A bad row loses its code, since it is the source's fault, not a request's.
func explain(err error) error {
	if _, ok := errors.AsType[*problem.Error](err); ok {
		return errors.New(err.Error())
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the gzip data is cut short")
	}
	return err
}
