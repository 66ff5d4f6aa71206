package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/row"
)

// over gives its input's columns and then one for each call.
type over struct {
	input     node
	partition []int
	time      int
	clock     Role
	byRows    bool
	preceding int64
	calls     []aggregateCall
	results   []row.Column `plan:"-"`
	// ranked is the same as a ranking, if the call is one, for a filter on the number to turn into Top-N.
	ranked *rank `plan:"-"`
}

func (o *over) columns() []row.Column { return slices.Concat(o.input.columns(), o.results) }
func (o *over) inputs() []node        { return []node{o.input} }
func (o *over) keys() [][]int         { return o.input.keys() }
func (o *over) updates() Updates      { return Updates{} }
func (o *over) width() int            { return len(o.input.columns()) }

func (o *over) traits() traits {
	t := traits{flow: holdsState, timing: timingOf(o.clock)}
	if o.clock == ProcessingTime {
		t.byArrival = "OVER by processing time"
	}
	return t
}

func (o *over) role(column int) Role {
	if column == o.time {
		return o.clock
	}
	return Plain
}

func (o *over) describe() string {
	input, calls := row.Names(o.input.columns()), make([]string, len(o.calls))
	for i, call := range o.calls {
		calls[i] = call.describe(input)
	}
	frame := map[bool]string{true: "ROWS %d", false: "RANGE %dms"}[o.byRows]
	frame = fmt.Sprintf(frame, o.preceding)
	if o.preceding == operator.Unbounded {
		frame = strings.Fields(frame)[0] + " UNBOUNDED"
	}
	return fmt.Sprintf("Over partition=[%s] time=%s frame=[%s] calls=[%s]", columnNames(input, o.partition), input[o.time], frame, strings.Join(calls, ", "))
}

// merged joins o with one below it that has the same frame, so that rows wait once. It returns nil if there is none.
func (o *over) merged() node {
	arguments, ok := o.input.(*project)
	if !ok {
		return nil
	}
	inner, ok := arguments.input.(*over)
	if !ok || inner.byRows != o.byRows || inner.preceding != o.preceding || inner.time != o.time || !slices.Equal(inner.partition, o.partition) {
		return nil
	}
	// The arguments are the inner node's columns, and then any that only these calls need.
	both, known := *inner, len(inner.columns())
	input, moved := pick(inner.input, unmoved(inner.input)), moves(sequence(0, known))
	for i, e := range arguments.exprs[known:] {
		if sidesRead(e, inner.width())&readsRight != 0 {
			return nil
		}
		moved = append(moved, input.add(arguments.out[known+i].Name, e))
	}
	both.input, both.calls, both.results = input, slices.Concat(inner.calls, moved.calls(o.calls)), slices.Concat(inner.results, o.results)
	results := sequence(both.width(), len(both.results))
	return pick(&both, slices.Concat(sequence(0, inner.width()), results[:len(inner.results)], moved[known:], results[len(inner.results):]))
}

func (o *over) prune(need []bool) (node, moves) {
	if merged := o.merged(); merged != nil {
		return merged.prune(need)
	}
	input, moved := narrow(o.input, needing(need[:o.width()], slices.Concat(o.partition, []int{o.time}, callInputs(o.calls))...))
	next := *o
	next.input = input
	next.time, next.partition, next.calls = moved[o.time], moved.columns(o.partition), moved.calls(o.calls)
	return &next, moved.then(sequence(0, len(o.calls)), next.width())
}

func (o *over) build(b *builder) built {
	op := &operator.Over{
		In: operator.NewShape(o.input.columns()), Time: o.time, ByRows: o.byRows, Preceding: o.preceding,
		Immediate: o.clock == ProcessingTime, Late: &b.LateRows,
	}
	var (
		mark   operator.Watermark
		layout []string
	)
	op.Input, mark = b.timedInput(o.input, o.time, o.clock)
	op.Calls, layout = buildCalls(b, o.calls, o.preceding == operator.Unbounded)
	op.Key, op.Groups = o.partition, b.state(AggregateState, "partitions by %d %s", len(o.partition), layout)
	op.Frames, op.Timers = b.state(WindowState, "frames %d", o.width()), b.timers("over", mark)
	return built{op: op, mark: op.Timers.Output(0)}
}
