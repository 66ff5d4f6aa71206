package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Role marks a column as a time attribute, or as a bound of a window that a watermark will close.
type Role uint8

// The roles.
const (
	Plain Role = iota
	ProcessingTime
	EventTime
	WindowStart
	WindowEnd
)

func (r Role) isTime() bool { return r == ProcessingTime || r == EventTime }

// A timeCarrier is a node some of whose columns have a Role.
type timeCarrier interface{ role(column int) Role }

// roleOf holds until a node is pruned.
func roleOf(n node, column int) Role {
	if carrier, ok := n.(timeCarrier); ok {
		return carrier.role(column)
	}
	return Plain
}

func (f *filter) role(column int) Role { return roleOf(f.input, column) }

func (p *project) role(column int) Role {
	if column < len(p.roles) {
		return p.roles[column]
	}
	if from, bare := p.exprs[column].AsColumn(); bare {
		return roleOf(p.input, from)
	}
	if p.exprs[column].IsProcessingTime() {
		return ProcessingTime
	}
	return Plain
}

func (l *lookup) role(column int) Role {
	if column < len(l.carried) {
		return roleOf(l.input, l.carried[column])
	}
	return Plain
}

// Watermark is a table's WATERMARK, over its stored columns.
type Watermark struct {
	Time, Mark *expr.Expr
	// Idle, if set, replaces the query's idle timeout. Ended, if set, reports that a bounded source has no more.
	Idle  time.Duration
	Ended func() bool
	// MaxAhead is how far an event may be ahead of its arrival and still move the watermark.
	MaxAhead time.Duration
	// Partitioned marks a source that has a watermark for each partition.
	Partitioned bool
	// Compiled is set by Compile.
	Compiled operator.EventTime
}

const (
	// A TIMESTAMP may be the wall clock of any zone, and the furthest is 14 hours ahead of UTC.
	maxInstantAhead, maxWallClockAhead = 10 * time.Minute, 15 * time.Hour
	// DefaultPartitionIdle is the idle timeout of a partition, unless one is set.
	DefaultPartitionIdle = time.Minute
)

// Compile prepares to read the time of the table's events, once the other fields are set.
func (w *Watermark) Compile() {
	w.Compiled = operator.EventTime{Time: w.Time.Compile(), Mark: w.Mark.Compile(), MaxAhead: w.MaxAhead.Microseconds()}
}

// maxTimePrecision is that of watermarks and timers.
const maxTimePrecision = 3

// BindWatermark binds a table's WATERMARK, and marks its column.
func BindWatermark(written *sql.Watermark, stored *row.Schema, columns []Column, functions *Functions) (*Watermark, error) {
	p := &planner{functions: functions}
	r := declare(&scan{source: &Source{Stored: stored, Columns: columns}})
	column, _, err := r.lookUp(&sql.Name{Pos: written.Column.Pos, Parts: []string{written.Column.Name}})
	if err != nil {
		return nil, err
	}
	eventTime := columns[column.index].Expr
	if t := eventTime.Type(); !t.Kind.IsTimestamp() || t.Precision > maxTimePrecision || column.role == ProcessingTime {
		return nil, written.Column.Errorf(problem.BadSQL, "a WATERMARK needs a column of TIMESTAMP(3) or TIMESTAMP_LTZ(3) other than PROCTIME(), but %s is %s", column.name, t)
	}
	mark, err := p.bind(r, written.Expr, "WATERMARK")
	if err != nil {
		return nil, err
	}
	if !mark.Type().Kind.IsTimestamp() {
		return nil, written.Expr.Position().Errorf(problem.BadSQL, "a WATERMARK must be a timestamp, as in %s - INTERVAL '5' SECOND, but this is %s", column.name, mark.Type())
	}
	columns[column.index].Role = EventTime
	w := &Watermark{Time: eventTime, Mark: mark.Substitute(func(i int, _ row.Type) *expr.Expr { return columns[i].Expr })}
	w.MaxAhead = maxInstantAhead
	if eventTime.Type().Kind == row.KindTimestamp {
		w.MaxAhead = maxWallClockAhead
	}
	return w, nil
}

// inlineViews replaces each view that carries event time by its query, since only a table has a watermark.
func inlineViews(n node) {
	// Nothing below such a node needs a watermark. Stored plans have their views inlined below a join all the same.
	if n.traits().timing == byProcessingTime && len(n.inputs()) == 1 {
		return
	}
	if s, ok := n.(*scan); ok && s.expand != nil {
		s.inlined, s.expand = s.expand(), nil
		if s.inlined != nil {
			inlineViews(s.inlined)
		}
	}
	for _, input := range n.inputs() {
		inlineViews(input)
	}
}

// expander returns what plans a view again as a part of this query, or nil if that is never needed.
func (p *planner) expander(view *Source) func() node {
	if view.Definition == nil || !slices.ContainsFunc(view.Columns, func(c Column) bool { return c.Role > ProcessingTime }) {
		return nil
	}
	return func() node {
		catalog, common, hints, functions, notes := p.catalog, p.common, p.hints, p.functions, p.notes
		defer func() { p.catalog, p.common, p.hints, p.functions, p.notes = catalog, common, hints, functions, notes }()
		p.functions = functions.InZone(view.Zone)
		var (
			query *sql.Query
			r     relation
			err   error
		)
		p.common, p.hints, p.notes = nil, nil, nil
		if query, p.catalog, err = view.Definition(); err == nil {
			r, err = p.query(query)
		}
		if err != nil {
			p.inlineErr = problem.New(problem.BadSQL, "taking the time from the view %s: %s", view.Name, problem.From(err, problem.BadSQL).Detail)
			return nil
		}
		return r.node
	}
}

func (b *builder) timeline() *operator.Timeline {
	if b.Timeline == nil {
		b.Timeline = &operator.Timeline{LateRows: &b.LateRows}
	}
	return b.Timeline
}

// watermarks lists those that a built node's rows follow.
func (b *builder) watermarks(n node) (marks []operator.Watermark) {
	if !n.traits().oneForOne {
		b.timeline().Multiplies = true
	}
	if mark := b.marks[n]; mark != nil {
		return []operator.Watermark{mark}
	}
	s, scans := n.(*scan)
	if scans && s.expand != nil {
		panic("plan: a node waits for the watermark of the view " + s.source.Name + " without having called inlineViews")
	}
	if scans && s.source.Watermark != nil {
		return []operator.Watermark{b.clock(s.source).Watermark}
	}
	for _, input := range n.inputs() {
		marks = append(marks, b.watermarks(input)...)
	}
	return marks
}

const watermarkForm = "watermark"

func (b *builder) clock(table *Source) *operator.Clock {
	timeline := b.timeline()
	if clock := timeline.ClockOf(table.ID); clock != nil {
		timeline.Multiplies = true
		return clock
	}
	w := table.Watermark
	idle := cmp.Or(w.Idle, b.idle)
	if w.Partitioned {
		idle = cmp.Or(idle, DefaultPartitionIdle)
	}
	clock := &operator.Clock{
		EventTime: w.Compiled, Scan: operator.Scan{Relation: table.ID, Versions: true}, Width: len(table.Stored.Columns),
		Idle: idle.Microseconds(), Ordered: table.Endless, Static: table.Static, Partitioned: w.Partitioned, Ended: w.Ended,
		State: b.state(ClockState, watermarkForm),
	}
	timeline.Clocks, b.Ticks = append(timeline.Clocks, clock), b.Ticks || idle > 0 || w.Ended != nil
	return clock
}

// timedInput builds an input whose rows go by one of its columns.
func (b *builder) timedInput(n node, column int, clock Role) (operator.Operator, operator.Watermark) {
	input := b.input(n)
	if clock != ProcessingTime {
		return input, operator.Slowest(b.watermarks(n))
	}
	stamp := &operator.ProcTime{Input: input, Column: column, State: b.state(ClockState, "processing time")}
	b.Ticks = true
	return stamp, stamp.Watermark
}

func (b *builder) timers(purpose string, marks ...operator.Watermark) *operator.TimerQueue {
	a := &operator.TimerQueue{Input: operator.Slowest(marks), Entries: operator.ListState{Pages: b.state(TimerState, "%s timers", purpose)}, Spans: b.state(TimerState, "%s spans", purpose)}
	b.timeline().Queues = append(b.timeline().Queues, a)
	return a
}

// errNoTimeAttribute explains why a column cannot drive time.
func errNoTimeAttribute(at sql.Pos, what string) error {
	return at.Errorf(problem.BadSQL, "%s needs a time attribute: a column that has a WATERMARK or is PROCTIME(), and has not been through an expression, a live join or a GROUP BY", what)
}

// checkAppendOnly refuses updating input to an operator that cannot take a retraction.
func checkAppendOnly(at sql.Pos, what string, input node) error {
	if u := input.updates(); u.Possible {
		return at.Errorf(problem.Unsupported, "%s needs rows that are never updated, but these can be because of %s", what, u.Cause)
	}
	return nil
}

// milliseconds reads a constant interval of days to seconds.
func (p *planner) milliseconds(e sql.Expr, what string) (int64, error) {
	bound, err := p.bind(relation{}, e, what)
	if err != nil {
		return 0, err
	}
	v, constant := bound.AsConstant()
	if !constant || v.IsNull() || bound.Type().Kind != row.KindIntervalMillis || max(v.Int(), -v.Int()) > maxInterval {
		return 0, e.Position().Errorf(problem.BadSQL, "%s must be an interval of days, hours, minutes or seconds, as in INTERVAL '10' MINUTE", what)
	}
	return v.Int(), nil
}

const maxInterval = 10_000 * 366 * 24 * 3600 * 1000
