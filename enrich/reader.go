package enrich

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// ErrReset says that a Reader or Stream cannot go on: its table or view was rebuilt or dropped, or the changes
// that it needs were trimmed. Start again from a new Reader and a snapshot.
var ErrReset = errors.New("the changelog must be read again from a snapshot")

// Reader reads one build of a table or view.
type Reader struct {
	engine  *Engine
	channel uint64
	current atomic.Pointer[relation]
	retired atomic.Bool
	// token names the data folder, the build and the columns, for cursors.
	token string

	stored int // the width of a stored row
	schema *row.Schema
	// columns computes schema's from the stored ones; it is nil where they are the same.
	columns []expr.Func
}

// newReader shows a table's computed columns too, but for those such as PROCTIME() that have no lasting value.
func newReader(e *Engine, r *relation) *Reader {
	reader := &Reader{engine: e, channel: r.ID, stored: len(r.schema.Columns), schema: r.schema}
	reader.current.Store(r)
	shown, signature, plain, computed := &row.Schema{}, []byte(nil), true, r.computed()
	var columns []expr.Func
	for _, c := range r.source.Columns {
		if c.Expr.Volatile() {
			continue
		}
		from, isStored := c.Expr.AsColumn()
		plain = plain && isStored && from == len(columns) && c.Name == r.schema.Columns[from].Name
		shown.Columns, columns = append(shown.Columns, row.Column{Name: c.Name, Type: c.Expr.Type()}), append(columns, c.Expr.Compile())
		signature = fmt.Appendf(signature, "%q %s %s;", c.Name, c.Expr.Type(), computed[c.Name])
	}
	if !plain {
		for _, c := range r.schema.Key {
			shown.Key = append(shown.Key, slices.Index(row.Names(shown.Columns), r.schema.Columns[c].Name))
		}
		reader.schema, reader.columns = shown, columns
	}
	if r.Kind == KindView && r.source.KeyLife > 0 {
		reader.schema = &row.Schema{Columns: reader.schema.Columns}
	}
	reader.token = fmt.Sprintf("%s-%d-%08x", e.folder.Origin, r.ID, crc32.ChecksumIEEE(signature))
	return reader
}

// computed gives the SQL of each computed column.
func (r *relation) computed() map[string]string {
	sources := map[string]string{}
	for _, c := range r.Columns {
		if c.Expr != "" {
			sources[c.Name] = c.Expr
		}
	}
	return sources
}

// Reader returns the reader of a table or view. It is the same one until that is rebuilt or its columns change.
func (e *Engine) Reader(kind Kind, name string) (*Reader, error) {
	r, err := e.catalog.Load().find(kind, name)
	if err != nil {
		if table := e.catalog.Load().named(name); e.config.Replica != nil && kind == KindTable && table != nil && table.Kind == KindSink {
			err = problem.New(problem.NotFound, "no replica holds the rows of %s; read the view that is inserted into it, or add one that selects from it to the --sql file", table.Name)
		}
		return nil, err
	}
	if kind == KindSink {
		return nil, problem.New(problem.BadRequest, "%s is a sink; read what is inserted into it instead", r.Name)
	}
	if r.isLookedUp() {
		return nil, problem.New(problem.BadRequest, "Joinery does not hold the rows of %s; only a lookup join can read it", r.Name)
	}
	return r.reader, nil
}

func (r *Reader) retire() {
	r.retired.Store(true)
	r.engine.journal.Wake(r.channel)
}

// Schema describes the rows.
func (r *Reader) Schema() *row.Schema { return r.schema }

// Info describes the table or view.
func (r *Reader) Info() Info { return r.engine.describe(r.current.Load()) }

// show returns a stored row as readers see it. A computed column that fails is NULL.
func (r *Reader) show(c *expr.Context, stored []row.Value) []row.Value {
	if r.columns == nil {
		return stored
	}
	shown := make([]row.Value, len(r.columns))
	for i, compute := range r.columns {
		shown[i] = compute(c, stored)
		if c.Err != nil {
			shown[i], c.Err = row.Null, nil
		}
	}
	return shown
}

func (r *Reader) present(c *expr.Context, changes []changelog.Change) {
	for i := 0; r.columns != nil && i < len(changes); i++ {
		changes[i].Row = r.show(c, changes[i].Row)
	}
}

// Head returns the last durable transaction.
func (r *Reader) Head() uint64 { return r.engine.journal.Synced() }

// Cursor returns the text from which Resume gets seq back.
func (r *Reader) Cursor(seq uint64) string { return r.token + "-" + strconv.FormatUint(seq, 10) }

// Resume returns the transaction after which a cursor goes on, or false if it cannot.
func (r *Reader) Resume(cursor string) (uint64, bool) {
	digits, ours := strings.CutPrefix(cursor, r.token+"-")
	seq, err := strconv.ParseUint(digits, 10, 64)
	return seq, ours && err == nil && seq <= r.Head() && seq >= r.engine.journal.Floor(r.channel)
}

// largeUnsorted is the size of unflushed state from which a read asks for a checkpoint, to make the next one quick.
const largeUnsorted = 4 << 20

// read emits the current rows from a position on, and returns the transaction that they are as of.
func (r *Reader) read(ctx context.Context, from []byte, emit func(*reading, *row.Batch)) (uint64, error) {
	e := r.engine
	if err := e.enter(); err != nil {
		return 0, err
	}
	defer e.users.Done()
	ctx, cancel := e.scoped(ctx)
	defer cancel()
	rd, relation := e.newReading(ctx, r.Head(), store.Snapshot{}), r.current.Load()
	defer rd.Snapshot.Close()
	retired := r.retired.Load()
	if !relation.isLogged() {
		rd.seq = e.commit(func() {
			relation, retired = r.current.Load(), r.retired.Load()
			if !retired {
				rd.include(relation)
			}
		})
		e.journal.Await(rd.seq)
	}
	if retired {
		return 0, ErrReset
	}
	for _, view := range rd.Snapshot {
		if from != nil && view.Unsorted() > largeUnsorted {
			e.space.wantCheckpoint.Store(true)
		}
	}
	rd.From = from
	err := rd.read(relation, func(b *row.Batch) { emit(rd, b) })
	if err == nil && relation.isLogged() && r.retired.Load() { // its channel may have been trimmed under us
		err = ErrReset
	}
	return rd.seq, err
}

// maxPartBytes is about the most text that one part of a snapshot holds.
const maxPartBytes = 256 << 10

// Snapshot emits the current rows as inserts, and returns the transaction that they are as of. The last part,
// which may be empty, has More unset. A part is valid only during emit, which may block.
func (r *Reader) Snapshot(ctx context.Context, emit func(*changelog.Part) error) (uint64, error) {
	part, size := changelog.Part{More: true}, 0
	var rows collector
	rows.batch.Reset(len(r.schema.Columns))
	flush := func(seq uint64) error {
		first := 0
		if n := len(part.Changes); n > 0 {
			first = part.Changes[n-1].Index + 1
		}
		part.Seq, part.Changes = seq, part.Changes[:0]
		for i := range rows.batch.Len() {
			part.Changes = append(part.Changes, changelog.Change{Row: rows.batch.Row(i), Seq: seq, Index: first + i})
		}
		defer rows.batch.Truncate(0)
		size = 0
		return emit(&part)
	}
	seq, err := r.read(ctx, nil, func(rd *reading, b *row.Batch) {
		for i, weight := range b.Weights {
			for ; weight > 0 && !rd.Stopped; weight-- {
				if rows.batch.Len() >= operator.BatchRows || size >= maxPartBytes {
					rd.fail(flush(rd.seq))
				}
				rows.add(r.show(&rd.Context, b.Row(i)), 1)
				size += textBytes(b.Row(i))
			}
		}
	})
	if err != nil {
		return 0, err
	}
	part.More = false
	return seq, flush(seq)
}

func textBytes(values []row.Value) (size int) {
	for _, v := range values {
		size += len(v.Bytes())
	}
	return size
}

// maxPageBytes cuts a page of very large rows short.
const maxPageBytes = 16 << 20

// Page returns up to limit rows for which keep, if it is set, is true. Each page is as of its own transaction.
func (r *Reader) Page(ctx context.Context, after string, limit int, keep func([]row.Value) bool) (Page, error) {
	from, skip, err := r.parsePageToken(after)
	if err != nil {
		return Page{}, err
	}
	var (
		page     Page
		rows     collector
		position []byte
		passed   int64 // rows at this position, kept or not
		size     int
	)
	rows.batch.Reset(len(r.schema.Columns))
	page.Seq, err = r.read(ctx, from, func(rd *reading, b *row.Batch) {
		if !bytes.Equal(rd.Position, position) {
			position, passed = append(position[:0], rd.Position...), 0
		}
		if !bytes.Equal(position, from) {
			skip = 0
		}
		for i, weight := range b.Weights {
			values, end := r.show(&rd.Context, b.Row(i)), passed+weight
			for n := max(passed, skip); n < end && (keep == nil || keep(values)); n++ {
				if rows.batch.Len() >= limit || size >= maxPageBytes {
					page.Next, rd.Stopped = r.pageToken(position, n), true
					return
				}
				rows.add(values, 1)
				size += textBytes(values)
			}
			passed = end
		}
	})
	if errors.Is(err, ErrReset) {
		err = problem.New(problem.Overloaded, "%s was redefined during this request; ask again", r.current.Load().Name)
	}
	for i := range rows.batch.Len() {
		page.Rows = append(page.Rows, rows.batch.Row(i))
	}
	return page, err
}

// A page token is a checksum that ties it to the build, the rows to skip at a position, and the position.
func (r *Reader) pageToken(position []byte, skip int64) string {
	body := append(binary.AppendVarint(nil, skip), position...)
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, r.checksum(body)), body...))
}

func (r *Reader) checksum(body []byte) uint32 {
	return crc32.ChecksumIEEE(append([]byte(r.token), body...))
}

func (r *Reader) parsePageToken(token string) (position []byte, skip int64, err error) {
	if token == "" {
		return nil, 0, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err == nil && len(raw) > 4 && binary.BigEndian.Uint32(raw) == r.checksum(raw[4:]) {
		if skip, n := binary.Varint(raw[4:]); n > 0 {
			return raw[4+n:], skip, nil
		}
	}
	return nil, 0, problem.New(problem.BadRequest, "after is not the next of a page of %s as it is now defined; start again without it", r.current.Load().Name)
}
