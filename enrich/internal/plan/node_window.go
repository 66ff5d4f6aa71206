package plan

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// window gives each row with the start, the end and the last moment of each window that holds it.
type window struct {
	input node
	kind  string
	time  int
	// clock is Plain where a one-off query windows any timestamp.
	clock Role
	// These are in milliseconds. The size of a session is its gap.
	size, step, offset int64
	partition          []int
	added              []row.Column `plan:"-"`
	// onWall says that the time is on the zone's clock already, as a slice's start is.
	zone   operator.Zone
	onWall bool
}

// windowZone returns the zone of the windows that a pruned node's rows are in.
func windowZone(n node) operator.Zone {
	if w, ok := n.(*window); ok {
		return w.zone
	}
	if inputs := n.inputs(); len(inputs) > 0 {
		return windowZone(inputs[0])
	}
	return operator.Zone{}
}

func (w *window) columns() []row.Column { return slices.Concat(w.input.columns(), w.added) }
func (w *window) inputs() []node        { return []node{w.input} }
func (w *window) keys() [][]int         { return nil }
func (w *window) updates() Updates      { return w.input.updates() }
func (w *window) width() int            { return len(w.input.columns()) }

func (w *window) traits() traits {
	t := traits{flow: regroups, timing: untimed, needsEventTime: w.clock == EventTime}
	t.oneForOne = w.kind == "SESSION" || w.size == w.step || w.onWall // the windows over slices count no late rows
	if w.kind == "SESSION" || w.clock == ProcessingTime {
		t.timing = timingOf(w.clock)
	}
	return t
}

func (w *window) role(column int) Role {
	if column < w.width() || w.clock == Plain {
		return Plain
	}
	return [...]Role{WindowStart, WindowEnd, w.clock}[column-w.width()]
}

func (w *window) describe() string {
	input := row.Names(w.input.columns())
	text := fmt.Sprintf("Window %s time=%s size=%dms step=%dms offset=%dms", w.kind, input[w.time], w.size, w.step, w.offset)
	if w.kind == "SESSION" {
		text = fmt.Sprintf("Window SESSION time=%s gap=%dms partition=[%s]", input[w.time], w.size, columnNames(input, w.partition))
	}
	if w.zone.Location != nil {
		text += " zone=" + w.zone.Location.String()
	}
	return text
}

// absorb filters before rows are copied into their windows. A session's bounds depend on the rows left out too.
func (w *window) absorb(condition *expr.Expr) node {
	if w.kind == "SESSION" || sidesRead(condition, w.width()) != readsLeft {
		return nil
	}
	next := *w
	next.input = where(w.input, condition)
	return &next
}

func (w *window) prune(need []bool) (node, moves) {
	input, moved := narrow(w.input, needing(need[:w.width()], append([]int{w.time}, w.partition...)...))
	next := *w
	next.input = input
	next.time, next.partition = moved[w.time], moved.columns(w.partition)
	return &next, moved.then(sequence(0, len(w.added)), next.width())
}

func (w *window) build(b *builder) built {
	in := operator.NewShape(w.input.columns())
	step := &operator.Windows{In: in, Time: w.time, Size: w.size, Step: w.step, Offset: w.offset, Cumulate: w.kind == "CUMULATE", Zone: w.zone, OnWall: w.onWall}
	if w.kind != "SESSION" && w.clock != ProcessingTime {
		return b.step(w, step)
	}
	input, mark := b.timedInput(w.input, w.time, w.clock)
	if w.kind != "SESSION" {
		return built{op: &operator.Pipe{Input: input, Step: step}, mark: mark}
	}
	op := &operator.Sessions{
		Input: input, In: in, Time: w.time, Partition: w.partition, Gap: w.size, Zone: w.zone, Timers: b.timers("session", mark), Late: &b.LateRows,
		Bounds: b.state(WindowState, "sessions by %d", len(w.partition)), Waiting: operator.ListState{Pages: b.state(WindowState, "session rows %d", in.Width)},
		Sorted: b.trees("sessions", false), Buckets: operator.ListState{Pages: b.state(WindowState, overflowPrefix+"session rows")},
	}
	return built{op: op, mark: op.Timers.Output(0)}
}
