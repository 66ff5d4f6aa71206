package commit

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/row"
)

// An operator sees only the columns that its query needs, so the row on which it fails may not tell which event that
// was. Failures are rare, so no run tracks this. Instead the events are taken through the query's stateless parts
// again, a few at a time, to find those that give the same failures.

// traceChunk is how many events are tried together, before each of a chunk that fails is tried alone.
const traceChunk = 32

// keepFailures moves the failures of the query that has just run to the flow's list, each with its event if it has one.
func (flow *Flow) keepFailures() {
	if len(flow.raised.List) == 0 {
		return
	}
	if len(flow.Changed) > 0 && flow.Changed[0].Relation.IsLogged() && flow.Changed[0].Relation != flow.running {
		flow.traceFailures(flow.Changed[0].Relation)
	}
	for _, f := range flow.raised.Take() {
		if f.Weight != 0 {
			f.Row = ""
			flow.Failures.Merge(f)
		}
	}
}

// A trace runs some of a transaction's events alone. It implements operator.ChangeSource.
type trace struct {
	flow   *Flow
	source *catalog.Relation
	events row.Batch
	// views holds what the query reads, directly or not.
	views []*catalog.Relation
	// byRow finds the failures that name their row.
	byRow map[string]failure
	// found is called for each failure that the events give, with how many copies they account for.
	found   func(f failure, copies int64)
	encoded []byte
}

func (flow *Flow) traceFailures(source *catalog.Relation) {
	t := &trace{flow: flow, source: source, views: flow.running.Upstream(), byRow: map[string]failure{}}
	for _, f := range flow.raised.List {
		if f.Row != "" {
			t.byRow[f.Row] = f
		}
	}
	fail := flow.Fail
	flow.Inputs, flow.Tracing = t, true
	flow.Fail = func(f operator.Failure) { t.found(failure{flow.running.Name, f}, f.Weight) }
	defer func() { flow.Inputs, flow.Tracing, flow.Fail = flow, false, fail }()
	writer := codec.NewRowWriter(source.Stored.Columns, codec.Style{})
	flow.Changes(source.ID, func(events *row.Batch) {
		for start := 0; start < events.Len(); start += traceChunk {
			end, fails := min(start+traceChunk, events.Len()), false
			t.run(events, start, end, func(f failure, _ int64) { fails = fails || flow.raised.weightOf(f) > 0 })
			for i := start; fails && i < end; i++ {
				t.run(events, i, i+1, func(f failure, copies int64) {
					f.Weight = -min(copies, flow.raised.weightOf(f))
					if f.Weight < 0 {
						flow.raised.Merge(f)
						event := operator.Clip(string(writer.Append(nil, events.Row(i))))
						flow.Failures.Merge(failure{f.view, operator.Failure{Detail: f.Detail, Input: event, Weight: -f.Weight}})
					}
				})
			}
		}
	})
}

func (t *trace) run(events *row.Batch, start, end int, found func(f failure, copies int64)) {
	t.events = row.Batch{Width: events.Width, Values: events.Values[start*events.Width : end*events.Width], Weights: events.Weights[start:end]}
	t.found = found
	t.flow.running.Program.RunStateless(&t.flow.ApplyContext, EachRow(func(values []row.Value, weight int64) {
		if len(t.byRow) > 0 {
			t.encoded = row.AppendRow(t.encoded[:0], values)
			if f, fails := t.byRow[string(t.encoded)]; fails {
				found(f, weight)
			}
		}
	}))
}

func (t *trace) Changes(id uint64, emit operator.Emit) {
	if id == t.source.ID {
		emit(&t.events)
		return
	}
	if i := slices.IndexFunc(t.views, func(r *catalog.Relation) bool { return r.ID == id }); i >= 0 {
		if program := t.views[i].Program; program != nil && program.Stateless != 0 {
			program.RunStateless(&t.flow.ApplyContext, emit)
		}
	}
}

func (t *trace) Forgotten(uint64, operator.Emit) {}
