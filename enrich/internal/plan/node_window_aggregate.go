package plan

import (
	"slices"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// windowAggregate is an aggregate grouped by a window, which gives each group once.
type windowAggregate struct {
	groups *aggregate
	// end is the place in the key of the window's end.
	end   int
	layer layer
}

// A layer says whether an aggregate is whole, or one half of a sliced one.
type layer uint8

const (
	whole layer = iota
	overRows
	overSlices
)

// windowed returns an aggregate that waits for the watermark if its key holds a window, and otherwise a itself.
func windowed(a *aggregate) node {
	has := func(role Role) int {
		return slices.IndexFunc(a.key, func(c int) bool { return roleOf(a.input, c) == role })
	}
	if has(WindowStart) < 0 || has(WindowEnd) < 0 {
		return a
	}
	inlineViews(a.input)
	return &windowAggregate{groups: a, end: has(WindowEnd)}
}

func (w *windowAggregate) columns() []row.Column { return w.groups.columns() }
func (w *windowAggregate) inputs() []node        { return w.groups.inputs() }
func (w *windowAggregate) updates() Updates      { return Updates{} }

func (w *windowAggregate) traits() traits {
	return traits{flow: holdsState, timing: byWatermark, oneForOne: true, byArrival: orderedCall(w.groups.calls)}
}

func (w *windowAggregate) keys() [][]int {
	if w.layer == overRows { // a late row gives its slice again
		return nil
	}
	return w.groups.keys()
}

func (w *windowAggregate) role(column int) Role {
	if column < len(w.groups.key) {
		return roleOf(w.groups.input, w.groups.key[column])
	}
	return Plain
}

func (w *windowAggregate) describe() string {
	return [...]string{"Window", "Slice", "Window"}[w.layer] + w.groups.describe()
}

func (w *windowAggregate) prune(need []bool) (node, moves) {
	if sliced := w.sliced(); sliced != nil {
		w = sliced
	}
	groups, moved := w.groups.prune(need)
	return &windowAggregate{groups.(*aggregate), w.end, w.layer}, moved
}

// sliced spares HOP and CUMULATE from folding a row into each of its windows: it aggregates slices of one step, and then
// those. It returns nil unless every call's partial results can be combined exactly.
func (w *windowAggregate) sliced() *windowAggregate {
	arguments, ok := w.groups.input.(*project)
	if !ok || w.layer != whole {
		return nil
	}
	windows, ok := arguments.input.(*window)
	if !ok || windows.size == windows.step || windows.size%windows.step != 0 {
		return nil
	}
	slice := *windows
	slice.kind, slice.size = "TUMBLE", slice.step
	partial := *w.groups
	partial.input = &project{input: &slice, exprs: arguments.exprs, out: arguments.out}
	spread := *windows
	spread.onWall = true
	spread.input, spread.clock = &windowAggregate{&partial, w.end, overRows}, EventTime
	final := &aggregate{input: &spread, out: w.groups.out, clause: w.groups.clause}
	for i, c := range w.groups.key {
		if from, bare := arguments.exprs[c].AsColumn(); bare && from >= windows.width() {
			if from == windows.width() {
				spread.time = i
			}
			i = spread.width() + from - windows.width()
		} else if sidesRead(arguments.exprs[c], windows.width())&readsRight != 0 {
			return nil
		}
		final.key = append(final.key, i)
	}
	for i, call := range w.groups.calls {
		readsWindow := func(c int) bool { return c >= 0 && sidesRead(arguments.exprs[c], windows.width())&readsRight != 0 }
		column := len(w.groups.key) + i
		combined := combining(call, w.groups.out[column].Type)
		if combined == nil || readsWindow(call.filter) || slices.ContainsFunc(call.args, readsWindow) {
			return nil
		}
		final.calls = append(final.calls, aggregateCall{name: "COMBINED_" + call.name, args: []int{column}, filter: -1, fold: combined})
	}
	return &windowAggregate{final, w.end, overSlices}
}

// combining returns the fold that makes a call's result of its partial ones, or nil.
func combining(call aggregateCall, result row.Type) foldBuilder {
	switch {
	case call.name == "MIN" || call.name == "MAX":
		return call.fold
	case (call.name == "COUNT" || call.name == "SUM") && !call.distinct && !result.Kind.IsFloating():
		return simply(operator.ExactSum{In: result, Out: result})
	}
	return nil
}

func (w *windowAggregate) build(b *builder) built {
	a := w.groups
	op := &operator.WindowAggregate{End: w.end, Zone: windowZone(a.input), PassLate: w.layer == overRows}
	op.Input, op.Key, op.KeyShape = b.input(a.input), a.key, operator.NewShape(a.out[:len(a.key)])
	var layout []string
	op.Calls, layout = buildCalls(b, a.calls, appendOnly(a.input))
	if slices.ContainsFunc(op.Calls, func(call operator.Call) bool { return operator.KeepsList(call.Fold) }) {
		op.Backlog = &operator.ListState{Pages: b.state(AggregateState, overflowPrefix+"backlog")}
	}
	op.Groups, op.Timers = b.state(AggregateState, "windows by %d %s", len(a.key), layout), b.timers("window", b.watermarks(a.input)...)
	if w.layer != overSlices {
		op.Late = &b.LateRows
	}
	return built{op: op, mark: op.Timers.Output(0)}
}
