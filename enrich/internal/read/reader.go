// Package read gives the rows and the changes of tables and views, and says how each is doing. A reader takes its
// pipeline's lock only to start a snapshot or to read a few rows by key, and holds no lock while it scans.
package read

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// ErrReset says that a Reader or Stream cannot go on: its table or view was rebuilt or dropped, or the changes
// that it needs were trimmed. Start again from a new Reader and a snapshot.
var ErrReset = errors.New("the changelog must be read again from a snapshot")

// Reader reads one build of a table or view. Two are equal if they read the same build with the same columns.
type Reader struct {
	db     *commit.DB
	output *catalog.Output
}

// Head returns the last durable transaction.
func (r Reader) Head() uint64 { return r.db.Journal.Synced() }

// Cursor returns the text from which Resume gets seq back.
func (r Reader) Cursor(seq uint64) string {
	return r.cursorPrefix() + "-" + strconv.FormatUint(seq, 10)
}

// Resume returns the transaction after which a cursor goes on, or false if it cannot.
func (r Reader) Resume(cursor string) (uint64, bool) {
	digits, ours := strings.CutPrefix(cursor, r.cursorPrefix()+"-")
	seq, err := strconv.ParseUint(digits, 10, 64)
	return seq, ours && err == nil && seq <= r.Head() && seq >= max(r.db.Journal.Floor(r.output.Channel), r.output.Current.Load().WidenedAt())
}

// ReaderOf returns the reader of a relation.
func ReaderOf(db *commit.DB, r *catalog.Relation) Reader { return Reader{db, r.Output} }

// FindReader returns the reader of a table or view. It is the same one until that is rebuilt or its columns change.
func FindReader(db *commit.DB, class catalog.Class, name string) (Reader, error) {
	r, err := db.Catalog().Find(class, name)
	switch {
	case err != nil:
		return Reader{}, err
	case r.Kind == catalog.Sink:
		return Reader{}, problem.New(problem.BadRequest, "%s is a sink; read what is inserted into it instead", r.Name)
	case r.Kind == catalog.Remote:
		return Reader{}, problem.New(problem.BadRequest, "Joinery does not hold the rows of %s; only a lookup join can read it", r.Name)
	}
	return ReaderOf(db, r), r.CheckRunning()
}

// cursorPrefix names the data folder, the build and the columns, for cursors.
func (r Reader) cursorPrefix() string { return r.db.Folder.Origin + "-" + r.output.Token }

// maxPartBytes is about the most text that one part of a snapshot holds.
const maxPartBytes = 256 << 10

// Snapshot emits the current rows as inserts, and returns the transaction that they are as of. The last part,
// which may be empty, has More unset. A part is valid only during emit, which may block.
func (r Reader) Snapshot(ctx context.Context, emit func(*changelog.Part) error) (uint64, error) {
	return r.SnapshotWhere(ctx, nil, emit)
}

// SnapshotWhere is Snapshot for the rows that a filter keeps.
func (r Reader) SnapshotWhere(ctx context.Context, filter Filter, emit func(*changelog.Part) error) (uint64, error) {
	part, size := changelog.Part{More: true}, 0
	var rows Collector
	rows.Batch.Reset(len(r.output.Schema.Columns))
	flush := func(seq uint64) error {
		first := 0
		if n := len(part.Changes); n > 0 {
			first = part.Changes[n-1].Index + 1
		}
		part.Seq, part.Changes = seq, part.Changes[:0]
		for i := range rows.Batch.Len() {
			part.Changes = append(part.Changes, changelog.Change{Row: rows.Batch.Row(i), Seq: seq, Index: first + i})
		}
		defer rows.Batch.Truncate(0)
		size = 0
		return emit(&part)
	}
	add := func(rd *attempt, b *row.Batch) {
		for i, weight := range b.Weights {
			values := r.output.Show(&rd.Context, b.Row(i))
			if !filter.Keeps(values) {
				continue
			}
			for ; weight > 0 && !rd.Stopped; weight-- {
				if rows.Batch.Len() >= operator.BatchRows || size >= maxPartBytes {
					rd.Scan.HandOver()
					rd.Abort(flush(rd.Seq))
				}
				rows.Add(values, 1)
				size += TextBytes(b.Row(i))
			}
		}
	}
	seq, err := r.read(ctx, request{filter: filter, emit: add})
	if err != nil {
		return 0, err
	}
	part.More = false
	return seq, flush(seq)
}

// HeldRows gives a connector a table's committed rows.
func HeldRows(db *commit.DB, id uint64) func(context.Context, func(*row.Batch) error) error {
	return func(ctx context.Context, emit func(*row.Batch) error) error {
		table := db.Catalog().ByID[id]
		if table == nil {
			return ErrReset
		}
		rows := Collector{Batch: row.Batch{Width: len(table.Stored.Columns)}}
		add := func(rd *attempt, b *row.Batch) {
			for range b.Weights[0] { // a table's map gives one row at a time
				rows.Add(b.Row(0), 1)
				if rows.Batch.Len() >= operator.BatchRows && !rd.Stopped {
					rd.Abort(emit(&rows.Batch))
					rows.Batch.Truncate(0)
				}
			}
		}
		_, err := ReaderOf(db, table).read(admission.Exempt(ctx), request{emit: add})
		if err != nil || rows.Batch.Len() == 0 {
			return err
		}
		return emit(&rows.Batch)
	}
}

// Relation returns the table or view as it is now defined.
func (r Reader) Relation() *catalog.Relation { return r.output.Current.Load() }

// Schema describes the rows.
func (r Reader) Schema() *row.Schema { return r.output.Schema }

// Info describes the table or view.
func (r Reader) Info() Info { return Describe(r.db, r.output.Current.Load()) }
