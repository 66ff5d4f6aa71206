package enrich

import (
	"encoding/json"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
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

func columnListsKey(channel uint64) []byte { return cursorKey(channel, "l") }

// namedColumns returns the stored columns that a planned INSERT with this list fills, in rising order.
func (r *relation) namedColumns(list []sql.Ident) (columns []int) {
	names := row.Names(r.schema.Columns)
	list = r.filledColumns(list)
	if len(list) == 0 {
		list = identifiers(names)
	}
	for _, name := range list {
		columns = append(columns, row.Match(names, name.Name))
	}
	slices.Sort(columns)
	return columns
}

// queryColumns returns the columns that a sink's standing INSERT fills, or all if it has none.
func (r *relation) queryColumns() []int {
	if r.Statement == nil {
		return r.namedColumns(nil)
	}
	return r.namedColumns(identifiers(r.Statement.Names))
}

// checkFilled refuses an INSERT that would put NULL in a NOT NULL column by leaving it out.
func (r *relation) checkFilled(list []sql.Ident, at sql.Pos) error {
	named := r.namedColumns(list)
	for i, column := range r.schema.Columns {
		leftAlone := r.Kind == KindSink && r.link.traits.WritesColumns && !slices.Contains(r.schema.Key, i)
		if column.Type.NotNull && !leftAlone && !slices.Contains(named, i) {
			return at.Errorf(problem.BadSQL, "column %s: it is NOT NULL, so the INSERT must fill it", column.Name)
		}
	}
	return nil
}

// loadColumnLists returns the lists that a channel's undelivered changes may need. The caller is the committer.
func (e *Engine) loadColumnLists(channel uint64) (lists columnLists) {
	if stored := e.store.Live.Map(idCursors).Get(columnListsKey(channel)); stored != nil {
		e.latch.Must(json.Unmarshal(stored, &lists))
	}
	for len(lists) > 1 && lists[1].From <= e.deliveredMark(channel).Load() {
		lists = lists[1:]
	}
	return lists
}

// checkColumnLists refuses more VALUES for a sink that has too many lists waiting.
func (e *Engine) checkColumnLists(sink *relation) error {
	var lists columnLists
	e.commit(func() { lists = e.loadColumnLists(sink.ID) })
	if len(lists) >= maxColumnLists {
		return problem.New(problem.Overloaded, "%s has yet to deliver %d INSERTs with differing lists of columns; see its status",
			sink.Name, len(lists))
	}
	return nil
}

// columnListEdits holds the lists that a commit changes, by channel.
type columnListEdits map[uint64]columnLists

// set makes columns the sink's list from a transaction on.
func (edits columnListEdits) set(e *Engine, sink *relation, from uint64, columns []int) {
	if !sink.link.traits.WritesColumns {
		return
	}
	lists, loaded := edits[sink.ID]
	if !loaded {
		lists = e.loadColumnLists(sink.ID)
	}
	if last := len(lists) - 1; last >= 0 && lists[last].From == from {
		lists = lists[:last]
	}
	if len(lists) == 0 || !slices.Equal(lists[len(lists)-1].Columns, columns) {
		lists = append(lists, columnList{from, columns})
	}
	edits[sink.ID] = lists
}

func (edits columnListEdits) save(e *Engine) {
	for channel, lists := range edits {
		e.store.Live.Map(idCursors).Put(columnListsKey(channel), mustMarshal(lists))
	}
}

// write hands changes to the sink. A connector.ColumnWriter gets them in runs that have the same list of columns.
func (d *delivery) write(changes []changelog.Change) (written int, err error) {
	sink, ok := d.link.Sink.(connector.ColumnWriter)
	if !ok || len(changes) == 0 {
		return d.link.Sink.Write(d.ctx, d.schema, changes)
	}
	var lists columnLists
	d.engine.commit(func() { lists = d.engine.loadColumnLists(d.channel) })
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
	named := d.sink.queryColumns()
	for i := range d.schema.Columns {
		hasValue := func(c changelog.Change) bool { return !c.Row[i].IsNull() }
		if d.channel != d.sink.ID || slices.Contains(named, i) || slices.ContainsFunc(transaction, hasValue) {
			columns = append(columns, i)
		}
	}
	return columns
}
