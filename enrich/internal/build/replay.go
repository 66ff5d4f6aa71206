package build

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/history"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// A replay takes a new query through the past of its inputs, merged in commit order and at their original times, with
// lookups that see tables as they were. The query then has the rows that it would have had if it had always existed.
//
// A one-off query looks up current rows, as a batch job would.
type replay struct {
	d       *Draft
	past    *history.Past
	flow    *commit.Flow
	query   *catalog.Relation
	lookups *history.Lookups
	emit    operator.Emit
	// afterRun, if set, is called after each run, and reports whether to stop.
	afterRun func() (stop bool)
	// wantsChanges says that the caller needs the query's changes as they came, and not only its final rows.
	wantsChanges bool

	now     int64
	stopped bool
}

// runReplay takes one whose flow, query and callbacks are set.
func (d *Draft) runReplay(r replay) {
	flow, q := r.flow, r.query
	r.d, r.past, r.lookups, r.now = d, d.past, d.past.NewLookups(0), d.db.Now()
	defer r.lookups.Close()
	defer func() {
		flow.Run, flow.Origin = operator.Run{Pinned: flow.Pinned}, d.past.Now()
		flow.At(r.now)
	}()
	last := operator.Finishing
	flow.Phase = operator.Gathering
	if q.Kind != catalog.OneOff {
		flow.Phase, flow.Past, last = operator.Replaying, r.lookups, operator.Live
	}
	r.follow(r.takeFirstRows())
	for _, table := range r.clockedTables() {
		if _, isFirst := r.past.Oldest(table); table.Rows != nil && !isFirst && q.Kind != catalog.OneOff {
			r.run(history.Step{Of: table, Seq: r.past.Now(), Time: r.now, Rows: &row.Batch{}, Progress: d.storedProgress(table), Partial: true})
		}
	}
	if q.Program.Timeline != nil {
		// What has happened since the snapshot is still to come, so the clock must not pass that.
		flow.Phase = last
		r.run(history.Step{Seq: r.past.Now(), Time: d.began})
	}
}

// takeFirstRows takes in all that comes before any event, and returns what each input did later.
func (r *replay) takeFirstRows() (later []history.Steps) {
	q, indexed := r.query, r.query.Program.Indexed()
	var events []history.Steps
	for _, join := range q.Query.Consulted() {
		if table := q.InputByID(join.Table); !join.Temporal {
			r.lookups.Add(table, r.earliest(table))
			// A timer that fires between two changes of the table must see the first and not the second.
			if q.Program.Ticks && table.Rows != nil && !slices.Contains(q.Program.Reads, table.ID) {
				later = append(later, r.past.ChangesAfter(table, max(r.earliest(table), r.past.KnownFrom(table))))
			}
		}
	}
	// Constant rows come after the indexes that they may be looked up in, and before anything is aggregated.
	for i, id := range q.Program.Reads {
		if i == indexed {
			r.takeConstants()
		}
		switch input := q.InputByID(id); {
		case q.Kind == catalog.OneOff && (r.d.paths[id] != nil || !input.IsLogged() && !r.needsChanges(input)):
			r.takeEarly(r.d.selectedRows(input, r.now))
		case input.IsLogged():
			events = append(events, r.past.ChangesAfter(input, 0))
		case !r.needsChanges(input):
			r.takeEarly(r.past.CurrentRows(input, r.now))
		case input.Kind == catalog.View:
			events = append(events, r.rederive(input))
		default:
			later = append(later, r.takeOldestRows(input)...)
		}
	}
	if indexed == len(q.Program.Reads) {
		r.takeConstants()
	}
	return append(later, events...) // a row sees the changes of its own transaction
}

func (r *replay) takeConstants() {
	r.flow.First = true
	r.run(history.Step{Time: r.now, Partial: true})
}

// takeEarly takes in steps as if they had come before any event.
func (r *replay) takeEarly(steps history.Steps) {
	for step := range steps {
		step.Seq, step.Partial = 0, true
		if !r.run(step) {
			return
		}
	}
}

// needsChanges reports whether the query needs more of a table or an updating view than its current rows.
func (r *replay) needsChanges(input *catalog.Relation) bool {
	q := r.query
	switch {
	case input.Source.Static && q.Query.Scans(input.ID): // the rows that it had before are no part of its past
		return false
	case q.Kind == catalog.OneOff:
		return q.Program.Timeline.ClockOf(input.ID) != nil
	}
	return r.wantsChanges || r.query.LooksUp(input) || q.Query.NeedsChanges(input.ID)
}

// earliest returns the transaction as of which the oldest rows see a table that the query consults.
func (r *replay) earliest(table *catalog.Relation) (seq uint64) {
	q := r.query
	if q.Kind == catalog.OneOff {
		return 0
	}
	for _, join := range q.Query.Consulted() {
		if join.Table != table.ID || join.Temporal || table.Kind == catalog.Remote {
			continue
		}
		// A table that is read once gives its rows before all else, but they are no older than it is.
		arrived := r.past.Now()
		for _, id := range join.Inputs {
			if input := q.InputByID(id); input.Source.Static {
				arrived = min(arrived, r.past.FirstLoad(input))
			} else {
				arrived = 0
			}
		}
		seq = max(r.past.FirstLoad(table), arrived)
	}
	return max(seq, q.Statement.CurrentAsOf)
}

// takeOldestRows takes in a table's first load if events that are older must see it, and returns what is left.
func (r *replay) takeOldestRows(table *catalog.Relation) []history.Steps {
	oldest, isFirst := r.past.Oldest(table)
	rows, isClocked := r.past.OldestRows(table, r.now), r.query.Program.Timeline.ClockOf(table.ID) != nil
	if !isClocked && !r.query.LooksUp(table) {
		return []history.Steps{rows, r.past.ChangesAfter(table, oldest)}
	}
	for step := range rows {
		if isClocked && !isFirst {
			step.Progress = &operator.Progress{Relation: table.ID, Continued: true, Arrival: r.d.firstFuture(table)}
		}
		step.Seq = 0
		if !r.run(step) {
			break
		}
	}
	earliest := max(oldest, r.earliest(table))
	r.takeEarly(r.past.ChangesBetween(table, oldest, earliest))
	return []history.Steps{r.past.ChangesAfter(table, earliest)}
}

// follow takes in what the inputs did, in commit order, and fires the timers that came due in between.
func (r *replay) follow(inputs []history.Steps) {
	ticks := r.query.Program.Ticks && r.query.Kind != catalog.OneOff
	if ticks {
		inputs = append(inputs, r.past.Uptime())
		r.listen(0)
	}
	last, upgraded := history.Step{}, uint64(0)
	for _, table := range r.clockedTables() {
		upgraded = max(upgraded, r.past.Lineage(table).Upgraded)
	}
	for step := range history.Merge(inputs...) {
		switch isStart := step.Of == nil && step.Partial; {
		case !ticks || step.Seq == last.Seq || step.Undated:
		case isStart || step.Seq < upgraded: // downtime is not silence, and an older release did not log it
			r.listen(step.Time)
		default:
			r.tick(last.Seq, step.Time)
		}
		last = step
		if step.Of != nil && slices.Contains(r.query.Program.Reads, step.Of.ID) && !r.run(step) {
			return
		}
	}
}

func (r *replay) tick(seq uint64, time int64) {
	r.flow.At(time)
	if r.query.Program.Timeline.Due(&r.flow.ApplyContext) {
		r.run(history.Step{Seq: seq, Time: time})
	}
}

func (r *replay) clockedTables() []*catalog.Relation {
	return slices.DeleteFunc(slices.Clone(r.query.Inputs), func(input *catalog.Relation) bool { return r.query.Program.Timeline.ClockOf(input.ID) == nil })
}

// listen counts each table's silence from a time on, but not from before its events are known.
func (r *replay) listen(from int64) {
	for _, table := range r.clockedTables() {
		known := max(r.past.Lineage(table).CreatedAt, r.d.db.Expiry(table))
		if _, isFirst := r.past.Oldest(table); table.Rows != nil && !isFirst {
			known = r.now
		}
		r.query.Program.Timeline.ClockOf(table.ID).Listen(&r.flow.Env, max(from, known))
	}
}

// run takes the query through one step, and reports whether to go on.
func (r *replay) run(step history.Step) bool {
	if r.stopped {
		return false
	}
	flow := r.flow
	r.lookups.Seq, flow.Origin = step.Seq, step.Seq
	if !r.query.Source.Endless && r.query.IsLogged() {
		flow.Origin = r.past.Now() // rows that no event brings count as new
	}
	feed(flow, step)
	r.d.pinLookupsOf(flow, r.query, func() { flow.ApplyQuery(r.query, r.emit) })
	flow.Clear()
	if r.d.Refusal == nil && r.query.Kind != catalog.OneOff && step.Rows != nil {
		r.d.Refusal = r.d.checkSpaceAfter(step.Rows.Len())
	}
	r.stopped = r.d.Refusal != nil || r.past.Err != nil || r.d.Context.Err() != nil || (r.afterRun != nil && r.afterRun())
	flow.Partial, flow.Progress = false, nil
	return !r.stopped
}

// feed gives a flow what a step holds.
func feed(flow *commit.Flow, step history.Step) {
	flow.At(step.Time)
	flow.Partial, flow.Progress = step.Partial, step.Progress
	if step.Of != nil {
		flow.Feed(step.Of, step.Rows)
	}
	if step.Versions != nil {
		flow.Versions = operator.RowVersions{Relation: step.Of.ID, Rows: step.Versions}
	}
}
