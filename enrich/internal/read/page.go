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

// maxPageBytes cuts a page of very large rows short.
const maxPageBytes = 16 << 20

// PageWhere returns up to limit of the rows that a filter keeps.
func (r Reader) PageWhere(ctx context.Context, filter Filter, after string, limit int) (Page, error) {
	return r.Page(ctx, after, limit, filter.Keeps)
}

// Page returns up to limit rows for which keep, if it is set, is true. Each page is as of its own transaction.
func (r Reader) Page(ctx context.Context, after string, limit int, keep func([]row.Value) bool) (Page, error) {
	from, skip, err := r.parsePageToken(after)
	if err != nil {
		return Page{}, err
	}
	var (
		page     Page
		rows     Collector
		position []byte
		passed   int64 // rows at this position, kept or not
		size     int
	)
	rows.Batch.Reset(len(r.output.Schema.Columns))
	page.Seq, err = r.read(ctx, from, func(rd *Reading, b *row.Batch) {
		if !bytes.Equal(rd.Position, position) {
			position, passed = append(position[:0], rd.Position...), 0
		}
		if !bytes.Equal(position, from) {
			skip = 0
		}
		for i, weight := range b.Weights {
			values, end := r.output.Show(&rd.Context, b.Row(i)), passed+weight
			for n := max(passed, skip); n < end && (keep == nil || keep(values)); n++ {
				if rows.Batch.Len() >= limit || size >= maxPageBytes {
					page.Next, rd.Stopped = r.pageToken(position, n), true
					return
				}
				rows.Add(values, 1)
				size += TextBytes(values)
			}
			passed = end
		}
	})
	if errors.Is(err, ErrReset) {
		err = problem.New(problem.Overloaded, "%s was redefined during this request; ask again", r.output.Current.Load().Name)
	}
	for i := range rows.Batch.Len() {
		page.Rows = append(page.Rows, rows.Batch.Row(i))
	}
	return page, err
}

// A page token is a checksum that ties it to the build, the rows to skip at a position, and the position.
func (r Reader) pageToken(position []byte, skip int64) string {
	body := append(binary.AppendVarint(nil, skip), position...)
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint32(nil, r.checksum(body)), body...))
}

func (r Reader) checksum(body []byte) uint32 {
	return crc32.ChecksumIEEE(append([]byte(r.cursorPrefix()), body...))
}

func (r Reader) parsePageToken(token string) (position []byte, skip int64, err error) {
	if token == "" {
		return nil, 0, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err == nil && len(raw) > 4 && binary.BigEndian.Uint32(raw) == r.checksum(raw[4:]) {
		if skip, n := binary.Varint(raw[4:]); n > 0 {
			return raw[4+n:], skip, nil
		}
	}
	return nil, 0, problem.New(problem.BadRequest, "after is not the next of a page of %s as it is now defined; start again without it", r.output.Current.Load().Name)
}
