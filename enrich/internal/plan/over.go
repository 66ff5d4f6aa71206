package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// maxLag bounds the offset of LAG, since each partition keeps that many values.
const maxLag = 10_000

// overCalls adds a column to a relation for each call with OVER in a select list.
func (p *planner) overCalls(s *sql.Select, from relation) (_ relation, err error) {
	from.computed = maps.Clone(from.computed)
	err = eachOver(s, func(call *sql.Call, w *sql.Window) error { return p.overCall(call, w, &from) })
	return from, err
}

// resolveWindow fills in what a window takes from the WINDOW clause.
func resolveWindow(w *sql.Window, named []sql.NamedWindow) (*sql.Window, error) {
	if w.Name == "" {
		return w, nil
	}
	i := slices.IndexFunc(named, func(n sql.NamedWindow) bool { return strings.EqualFold(n.Name, w.Name) })
	if i < 0 {
		return nil, w.Errorf(problem.BadSQL, "there is no WINDOW named %s", w.Name)
	}
	base, err := resolveWindow(named[i].Window, slices.Delete(slices.Clone(named), i, i+1))
	if err != nil {
		return nil, err
	}
	merged := *base
	if len(w.PartitionBy) > 0 || (len(w.OrderBy) > 0 && len(base.OrderBy) > 0) || (w.Frame != nil && base.Frame != nil) {
		return nil, w.Errorf(problem.BadSQL, "a window that builds on %s can only add an ORDER BY or a frame that it lacks", w.Name)
	}
	if len(w.OrderBy) > 0 {
		merged.OrderBy = w.OrderBy
	}
	if w.Frame != nil {
		merged.Frame = w.Frame
	}
	return &merged, nil
}

func (p *planner) overCall(call *sql.Call, w *sql.Window, from *relation) error {
	name := strings.ToUpper(call.Name)
	if _, ranks := numberings[name]; ranks {
		ranked, err := p.ranking(call, w, *from)
		if err == nil {
			from.node = ranked
			from.compute(call, columnOf(ranked, len(ranked.columns())-1))
		}
		return err
	}
	if slices.Contains([]string{"LEAD", "NTILE", "CUME_DIST", "PERCENT_RANK", "NTH_VALUE"}, name) {
		return unsupported(call.Pos, name+", which needs later rows,")
	}
	arguments := pick(from.node, unmoved(from.node))
	o := &over{input: arguments}
	if err := p.frame(o, w, *from, arguments); err != nil {
		return err
	}
	bind := func(e sql.Expr) (*expr.Expr, error) { return p.bind(*from, e, "OVER") }
	plan := p.aggregateCall
	if name == "LAG" {
		if call.Nulls == ignoreNulls {
			return unsupported(call.Pos, "LAG with "+ignoreNulls)
		}
		plan = p.lag
		if w.Frame != nil {
			return w.Frame.Errorf(problem.BadSQL, "LAG takes no frame")
		}
	}
	bound, result, err := plan(call, bind, arguments)
	if err != nil {
		return err
	}
	o.calls, o.results = []aggregateCall{bound}, []row.Column{{Name: bound.describe(row.Names(arguments.out)), Type: result}}
	inlineViews(o)
	from.node = o
	from.compute(call, columnOf(o, len(arguments.out)))
	return nil
}

func (p *planner) frame(o *over, w *sql.Window, from relation, arguments *project) error {
	if len(w.OrderBy) != 1 || w.OrderBy[0].Descending {
		return w.Errorf(problem.Unsupported, "OVER is supported only with ORDER BY one time attribute, ascending")
	}
	for _, e := range append([]sql.Expr{w.OrderBy[0].Expr}, w.PartitionBy...) {
		bound, err := p.bind(from, e, "OVER")
		if err != nil {
			return err
		}
		o.partition = append(o.partition, arguments.place(bound))
	}
	o.time, o.partition, o.preceding = o.partition[0], o.partition[1:], operator.Unbounded
	o.clock = roleOf(arguments, o.time)
	if !o.clock.isTime() && (!p.oneOff || !arguments.out[o.time].Type.Kind.IsTimestamp()) {
		return w.OrderBy[0].Errorf(problem.Unsupported, "OVER is supported only with ORDER BY a time attribute: a column that has a WATERMARK or is PROCTIME()")
	}
	if err := checkAppendOnly(w.Pos, "OVER", arguments); err != nil || w.Frame == nil {
		o.byRows = o.clock == ProcessingTime // as in Flink, an unbounded frame of processing time has no peers
		return err
	}
	o.byRows = w.Frame.Rows || (o.clock == ProcessingTime && w.Frame.Start.Kind == sql.UnboundedPreceding)
	return p.frameStart(o, w.Frame)
}

func (p *planner) frameStart(o *over, frame *sql.Frame) (err error) {
	switch start := frame.Start; {
	case frame.End.Kind != sql.CurrentRow || start.Kind > sql.CurrentRow:
		return frame.Errorf(problem.Unsupported, "a frame that does not end at CURRENT ROW is not supported")
	case start.Kind == sql.UnboundedPreceding:
		return nil
	case start.Kind == sql.CurrentRow:
		o.preceding = 0
	case frame.Rows:
		o.preceding, err = p.count(start.Offset, "the number of ROWS")
	default:
		o.preceding, err = p.milliseconds(start.Offset, "the length of a RANGE")
	}
	if err == nil && o.preceding < 0 {
		return frame.Errorf(problem.BadSQL, "a frame's length cannot be negative")
	}
	return err
}

// count reads a constant whole number.
func (p *planner) count(e sql.Expr, what string) (int64, error) {
	bound, err := p.bind(relation{}, e, what)
	if err != nil {
		return 0, err
	}
	v, constant := bound.AsConstant()
	if !constant || v.IsNull() || !bound.Type().Kind.IsInteger() || v.Int() < 0 {
		return 0, e.Position().Errorf(problem.BadSQL, "%s must be a whole number, 0 or more", what)
	}
	return v.Int(), nil
}

func (p *planner) lag(call *sql.Call, bind func(sql.Expr) (*expr.Expr, error), arguments *project) (bound aggregateCall, result row.Type, err error) {
	if len(call.Args) == 0 || len(call.Args) > 3 {
		return bound, result, call.Errorf(problem.BadSQL, "LAG takes a value, and then perhaps an offset and a default")
	}
	value, err := bind(call.Args[0])
	if err != nil {
		return bound, result, err
	}
	result = value.Type().Nullable()
	offset, fallback := int64(1), expr.Constant(row.Null, result)
	if len(call.Args) > 1 {
		if offset, err = p.count(call.Args[1], "the offset of LAG"); err == nil && offset > maxLag {
			err = call.Args[1].Position().Errorf(problem.BadSQL, "the offset of LAG may be at most %d", maxLag)
		}
	}
	if len(call.Args) > 2 && err == nil {
		if fallback, err = bind(call.Args[2]); err == nil {
			fallback, err = p.functions.Scalar.Assign(fallback, result)
		}
	}
	if err != nil {
		return bound, result, call.Place(err)
	}
	bound.filter, bound.name, bound.fold = -1, fmt.Sprintf("LAG[%d]", offset), lagBy(int(offset))
	bound.args = []int{arguments.place(value), arguments.place(fallback)}
	return bound, result, nil
}

func lagBy(offset int) foldBuilder {
	return func(b *builder, _ bool) operator.Fold {
		fold := &operator.Lag{Offset: offset}
		if offset > operator.MaxInlineLag {
			fold.Ring = b.state(WindowState, overflowPrefix+"lag %d", offset)
		}
		return fold
	}
}
