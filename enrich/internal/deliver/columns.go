package deliver

import (
	"encoding/json"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
)

// A sink's rows are logged with NULL in the columns that their INSERT does not name. To tell those from a NULL that is
// to be written, the engine stores which list of columns holds from which transaction on.

// maxColumnLists bounds how often the list may change among the changes that a sink has yet to deliver.
const maxColumnLists = 10_000

// A columnList gives the named columns of a channel's transactions, from one on until the next list.
type columnList struct {
	From    uint64 `json:"from"`
	Columns []int  `json:"columns"`
}

type columnLists []columnList

// CheckColumnLists refuses more VALUES for a sink that has too many lists waiting.
func CheckColumnLists(db *commit.DB, sink *catalog.Relation) error {
	var lists columnLists
	db.Read(func(tx *commit.ReadTx) { lists = loadColumnLists(db, tx, sink.ID) })
	if len(lists) >= maxColumnLists {
		return problem.New(problem.Overloaded, "%s has yet to deliver %d INSERTs with differing lists of columns; see its status",
			sink.Name, len(lists))
	}
	return nil
}

// ColumnListEdits holds the lists that a commit changes, by channel.
type ColumnListEdits map[uint64]columnLists

// Set makes columns the sink's list from a transaction on.
func (edits ColumnListEdits) Set(db *commit.DB, tx *commit.WriteTx, sink *catalog.Relation, from uint64, columns []int) {
	if !sink.Link.Traits.WritesColumns {
		return
	}
	lists, loaded := edits[sink.ID]
	if !loaded {
		lists = loadColumnLists(db, &tx.ReadTx, sink.ID)
	}
	if last := len(lists) - 1; last >= 0 && lists[last].From == from {
		lists = lists[:last]
	}
	if len(lists) == 0 || !slices.Equal(lists[len(lists)-1].Columns, columns) {
		lists = append(lists, columnList{from, columns})
	}
	edits[sink.ID] = lists
}

// Save stores the lists that were changed.
func (edits ColumnListEdits) Save(tx *commit.WriteTx) {
	for channel, lists := range edits {
		tx.Map(catalog.CursorsMap).Put(commit.CursorKey(channel, commit.ColumnListsSuffix), catalog.MustMarshal(lists))
	}
}

// write hands changes to the sink. A connector.ColumnWriter gets them in runs that have the same list of columns.
func (d *delivery) write(changes []changelog.Change) (written int, err error) {
	sink, ok := d.link.Sink.(connector.ColumnWriter)
	if !ok || len(changes) == 0 {
		return d.link.Sink.Write(d.ctx, d.schema, changes)
	}
	var lists columnLists
	d.db.Read(func(tx *commit.ReadTx) { lists = loadColumnLists(d.db, tx, d.channel) })
	for written < len(changes) && err == nil {
		run, columns := d.nextRun(lists, changes[written:])
		var n int
		n, err = sink.WriteColumns(d.ctx, d.schema, columns, run)
		written += n
	}
	return written, err
}

// nextRun returns the first changes that share a list of columns, and that list.
func (d *delivery) nextRun(lists columnLists, changes []changelog.Change) (run []changelog.Change, columns []int) {
	for len(run) < len(changes) {
		start, end := len(run), len(run)+1
		for end < len(changes) && changes[end].Seq == changes[start].Seq {
			end++
		}
		for len(lists) > 1 && lists[1].From <= changes[start].Seq {
			lists = lists[1:]
		}
		var next []int
		if len(lists) > 0 && lists[0].From <= changes[start].Seq {
			next = lists[0].Columns
		} else {
			next = d.unlistedColumns(changes[start:end])
		}
		if start > 0 && !slices.Equal(next, columns) {
			break
		}
		run, columns = changes[:end], next
	}
	return run, columns
}

// unlistedColumns returns the columns of a transaction that was logged before lists were stored. It came from the
// standing INSERT or from a VALUES, so any other column in which it has a value counts too.
func (d *delivery) unlistedColumns(transaction []changelog.Change) (columns []int) {
	named := d.sink.QueryColumns()
	for i := range d.schema.Columns {
		hasValue := func(c changelog.Change) bool { return !c.Row[i].IsNull() }
		if d.channel != d.sink.ID || slices.Contains(named, i) || slices.ContainsFunc(transaction, hasValue) {
			columns = append(columns, i)
		}
	}
	return columns
}

// loadColumnLists returns the lists that a channel's undelivered changes may need.
func loadColumnLists(db *commit.DB, tx *commit.ReadTx, channel uint64) (lists columnLists) {
	if stored := tx.Get(catalog.CursorsMap, commit.CursorKey(channel, commit.ColumnListsSuffix)); stored != nil {
		db.Latch.Must(json.Unmarshal(stored, &lists))
	}
	for len(lists) > 1 && lists[1].From <= db.DeliveredMark(channel).Load() {
		lists = lists[1:]
	}
	return lists
}
