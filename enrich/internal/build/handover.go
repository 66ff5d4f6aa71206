package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// What a sink is to be sent is worked out from the draft's snapshot while posts go on, and is then kept up to date
// as the draft follows the log. So the commit lists no rows, and has only to write the result.

// A rowVisitor takes a row with its weight, and the time from which its retention counts.
type rowVisitor func(values []row.Value, weight, time int64)

// A handover works out one set of changes for a sink.
type handover struct {
	sources []source
	// listed, if set, is called once each source has given its rows, and before any gives a change.
	listed func()
	// write, if set, logs the changes. It may start further transactions.
	write func(*commit.Tx)
	// isLate says that the rows are listed only within the commit.
	isLate bool
}

// A source gives a handover the rows of an INSERT, and then their changes.
type source struct {
	sink *catalog.Relation
	// build is nil for the published INSERT, whose changes are in the sink's channel.
	build *build
	visit rowVisitor
	// changesOnly leaves the rows out.
	changesOnly bool
}

// handovers is a draft's, with what they need.
type handovers struct {
	list    []*handover
	scratch *store.Group
	sets    []*change.Set
	// first lists the sets that go into the commit's first transaction, and so can be written ahead of it.
	first []firstRows
}

type firstRows struct {
	of      *catalog.Relation
	channel uint64
	rows    *change.Set
}

func (d *Draft) newSinkSet() *change.Set {
	set := d.flow.NewSet()
	d.sinks.sets = append(d.sinks.sets, set)
	return set
}

func (h *handovers) close() {
	h.scratch.Discard()
	for _, set := range h.sets {
		set.Reset()
	}
}

// addHandover leaves the listing to the commit in two cases. An ERASE knows only then which rows it removes.
// And a pipeline that was too busy for the snapshot may be the very one that the script is meant to stop.
func (d *Draft) addHandover(h *handover) {
	isMissing := func(s source) bool { return s.build == nil && d.missing[s.sink.ID] && !s.sink.IsLogged() }
	h.isLate = len(d.erasure.erasers) > 0 || slices.ContainsFunc(h.sources, isMissing)
	d.sinks.list = append(d.sinks.list, h)
}

// listSinks starts the handovers from the snapshot. It comes before any catch-up.
func (d *Draft) listSinks() error {
	return d.flow.Interruptible(d.Context, nil, func() { abandonIf(d.listEarly()) })
}

func (d *Draft) listEarly() error {
	for _, h := range d.sinks.list {
		if h.isLate {
			continue
		}
		if err := d.list(h, func(r *catalog.Relation) *read.Reading { return read.Aside(d.Context, d.db, d.views, d.pinned, r, nil) }); err != nil {
			return err
		}
		for _, s := range h.sources {
			if s.build != nil {
				s.build.followers = append(s.build.followers, s.visit)
			}
		}
	}
	return nil
}

func (d *Draft) list(h *handover, start func(*catalog.Relation) *read.Reading) error {
	for _, s := range h.sources {
		if s.changesOnly {
			continue
		}
		if err := d.listSource(s, start(s.sink)); err != nil {
			return err
		}
	}
	if h.listed != nil {
		h.listed()
	}
	return nil
}

func (d *Draft) listSource(s source, rd *read.Reading) error {
	defer rd.Close()
	if s.build != nil {
		d.hideErased(rd)
		rd.Unlogged = func(r *catalog.Relation) *change.Set {
			if b := d.buildOf(r); b != nil && (b == s.build || !d.IsPublished(r)) {
				return b.rows
			}
			return nil
		}
	}
	return rd.Read(s.sink, func(rows *row.Batch) {
		time := d.began
		if s.sink.IsLogged() {
			time = rd.Time
		}
		for i, weight := range rows.Weights {
			s.visit(rows.Row(i), weight, time)
		}
		if s.build != nil {
			rd.Abort(d.checkSpaceAfter(rows.Len()))
		}
	})
}

// followSinks gives the handovers what the published INSERTs have logged since they last looked, up to a transaction.
func (d *Draft) followSinks(to uint64) error {
	for _, h := range d.sinks.list {
		for _, s := range h.sources {
			if h.isLate || s.build != nil {
				continue
			}
			if !s.sink.IsLogged() && s.sink.Runtime.LastExtraRows.Load() > d.pinned {
				return d.conflict()
			}
			if err := d.readChannel(s.sink, s.sink.ID, d.seq, to, s.visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// readChannel visits what one of a sink's channels holds after one transaction, up to another.
func (d *Draft) readChannel(sink *catalog.Relation, channel, after, to uint64, visit rowVisitor) error {
	cursor, batch := d.db.Journal.Read(channel, after), &row.Batch{Width: len(sink.Stored.Columns)}
	cursor.SkipTrimmed = true
	defer cursor.Close()
	for {
		record, ok, err := cursor.Next()
		if !ok || record.Seq > to {
			return err
		}
		if err := d.pace(); err != nil {
			return err
		}
		commit.EmitBlock(record.Payload, batch, commit.EachRow(func(values []row.Value, weight int64) { visit(values, weight, record.Time) }))
		if err := d.Context.Err(); err != nil {
			return err
		}
	}
}

// logAhead writes as much of the commit's first transaction as is known by now.
func (d *Draft) logAhead() error {
	for _, first := range d.sinks.first {
		if err := d.flow.LogAhead(d.Context, first.channel, first.rows); err != nil {
			return err
		}
	}
	return nil
}

// writeRows logs the rows of the new relations, and then what the sinks are sent besides.
func (d *Draft) writeRows(tx *commit.Tx) {
	for _, h := range d.sinks.list {
		if h.isLate {
			abandonIf(d.list(h, func(r *catalog.Relation) *read.Reading { return read.Current(d.Context, d.db, &tx.StateTx, d.seq, r) }))
		}
	}
	for _, first := range d.sinks.first {
		if first.channel != first.of.ID {
			tx.LogHistory(first.of.ID, first.rows)
			continue
		}
		tx.LogChanges(first.of, first.rows)
		if first.of.Kind != catalog.Sink {
			tx.LogOrigins(first.of, first.rows)
		}
	}
	for _, h := range d.sinks.list {
		if h.write != nil {
			h.write(tx)
		}
	}
}
