package read

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Page is a run of the rows of a table or view.
type Page struct {
	Seq  uint64
	Rows [][]row.Value
	// Next continues after these rows; it is empty on the last page.
	Next string
}

// These cut a page of very large or very wide rows short.
const (
	maxPageBytes  = 16 << 20
	maxPageValues = 2 << 20
)

// PageWhere returns up to limit of the rows that a filter keeps. It finds them by a key or an index if it can.
func (r Reader) PageWhere(ctx context.Context, filter Filter, after string, limit int) (Page, error) {
	return r.page(ctx, filter, filter.Keeps, after, limit)
}

// Page returns up to limit rows for which keep, if it is set, is true. Each page is as of its own transaction.
func (r Reader) Page(ctx context.Context, after string, limit int, keep func([]row.Value) bool) (Page, error) {
	if keep == nil {
		return r.PageWhere(ctx, nil, after, limit)
	}
	return r.page(ctx, nil, keep, after, limit)
}

func (r Reader) page(ctx context.Context, filter Filter, keep func([]row.Value) bool, after string, limit int) (page Page, err error) {
	start, err := r.parsePageToken(after)
	if err != nil {
		return Page{}, err
	}
	p := &pager{reader: r, keep: keep, limit: limit, start: start}
	p.restart()
	page.Seq, err = r.read(ctx, request{filter: filter, start: start, emit: p.add, restart: p.restart})
	if errors.Is(err, ErrReset) {
		err = problem.New(problem.Overloaded, "%s was redefined during this request; ask again", r.Relation().Name)
	}
	for i := range p.rows.Batch.Len() {
		page.Rows = append(page.Rows, p.rows.Batch.Row(i))
	}
	page.Next = p.next
	return page, err
}

// A pager gathers the rows of one page.
type pager struct {
	reader Reader
	keep   func([]row.Value) bool
	limit  int
	start  *pageStart

	rows     Collector
	size     int
	position []byte
	passed   int64 // the rows at position that keep has let through
	next     string
}

func (p *pager) restart() {
	p.rows.Batch.Reset(len(p.reader.output.Schema.Columns))
	p.size, p.position, p.passed, p.next = 0, nil, 0, ""
}

func (p *pager) add(rd *attempt, b *row.Batch) {
	if !bytes.Equal(rd.Position, p.position) {
		p.position, p.passed = append(p.position[:0], rd.Position...), 0
	}
	var skip int64
	if p.start != nil && bytes.Equal(p.position, p.start.position) {
		skip = p.start.skip
	}
	for i, weight := range b.Weights {
		values := p.reader.output.Show(&rd.Context, b.Row(i))
		if !p.keep(values) {
			continue
		}
		for n := max(p.passed, skip); n < p.passed+weight; n++ {
			if p.rows.Batch.Len() >= p.limit || p.size >= maxPageBytes || len(p.rows.Batch.Values) >= maxPageValues {
				p.next = p.reader.pageToken(pageStart{indexes: rd.path.indexIDs(), skip: n, position: p.position})
				rd.Stopped = true
				return
			}
			p.rows.Add(values, 1)
			p.size += TextBytes(values)
			if err := rd.Scan.Keep(rd.ctx, ResultBytes(values)); err != nil {
				rd.Abort(err)
				return
			}
		}
		p.passed += weight
	}
}

// A pageStart is where a page after the first starts: so many rows into a position.
type pageStart struct {
	// indexes are those that the first page went by. An index has its own order, so the others must go by the same.
	indexes  []uint64
	skip     int64
	position []byte
}

// A page token is a checksum that ties it to the build, each index's ID negated, the rows to skip, and the position.
func (r Reader) pageToken(start pageStart) string {
	var body []byte
	for _, id := range start.indexes {
		body = binary.AppendVarint(body, -int64(id))
	}
	body = append(binary.AppendVarint(body, start.skip), start.position...)
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, r.checksum(body)), body...))
}

func (r Reader) checksum(body []byte) uint32 {
	return crc32.ChecksumIEEE(append([]byte(r.cursorPrefix()), body...))
}

// parsePageToken returns nil for the first page.
func (r Reader) parsePageToken(token string) (*pageStart, error) {
	if token == "" {
		return nil, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(raw) <= 4 || binary.BigEndian.Uint32(raw) != r.checksum(raw[4:]) {
		return nil, r.errNotNext()
	}
	for start, body := new(pageStart), raw[4:]; ; {
		number, size := binary.Varint(body)
		if size <= 0 {
			return nil, r.errNotNext()
		}
		body = body[size:]
		if number >= 0 {
			start.skip, start.position = number, body
			return start, nil
		}
		start.indexes = append(start.indexes, uint64(-number))
	}
}

func (r Reader) errNotNext() error {
	return problem.New(problem.BadRequest, "after is not the next of a page of %s as it is now defined; start again without it", r.Relation().Name)
}
