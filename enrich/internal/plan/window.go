package plan

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// windowParameters lists each window function's intervals. OFFSET may be left out.
var windowParameters = map[string][]string{
	"TUMBLE": {"SIZE", "OFFSET"}, "HOP": {"SLIDE", "SIZE", "OFFSET"}, "CUMULATE": {"STEP", "SIZE", "OFFSET"}, "SESSION": {"GAP"},
}

var windowColumnNames = []string{"window_start", "window_end", "window_time"}

// maxWindowsPerRow bounds the windows of HOP or CUMULATE that hold one row.
const maxWindowsPerRow = 100_000

// windowFunction plans TUMBLE, HOP, CUMULATE or SESSION in FROM.
func (p *planner) windowFunction(call *sql.TableFunction) (relation, error) {
	kind := strings.ToUpper(call.Name)
	parameters := append([]string{"DATA", "TIMECOL"}, windowParameters[kind]...)
	args := make([]sql.TableArg, len(parameters))
	for i, arg := range call.Args {
		if arg.Name != "" {
			i = slices.Index(parameters, strings.ToUpper(arg.Name))
		}
		if i < 0 || i >= len(args) {
			return relation{}, arg.Errorf(problem.BadSQL, "%s takes %s", kind, strings.Join(parameters, ", "))
		}
		args[i] = arg
	}
	if args[0].Table == nil || len(args[1].Descriptor) != 1 {
		return relation{}, call.Errorf(problem.BadSQL, "%s starts with a table and its time, as in %[1]s(TABLE clicks, DESCRIPTOR(ts), …)", kind)
	}
	if len(args[0].PartitionBy) > 0 && kind != "SESSION" {
		return relation{}, args[0].Errorf(problem.BadSQL, "only SESSION takes PARTITION BY")
	}
	r, err := p.from(args[0].Table)
	if err != nil {
		return r, err
	}
	var intervals []sql.Expr
	for _, arg := range args[2:] {
		intervals = append(intervals, arg.Expr)
	}
	timeColumn := &sql.Name{Pos: args[1].Descriptor[0].Pos, Parts: []string{args[1].Descriptor[0].Name}}
	if r, err = p.window(call.Pos, kind, r, timeColumn, intervals, args[0].PartitionBy, windowColumnNames); err != nil {
		return r, err
	}
	return r.as("", call.Alias)
}

// window adds the columns of a window to a relation. An interval that was left out is nil.
func (p *planner) window(at sql.Pos, kind string, r relation, timeColumn sql.Expr, intervals, partition []sql.Expr, names []string) (relation, error) {
	input := pick(r.node, unmoved(r.node))
	w := &window{input: input, kind: kind}
	bound, err := p.bind(r, timeColumn, kind)
	if err != nil {
		return r, err
	}
	w.time = input.place(bound)
	w.clock = roleOf(input, w.time)
	if !w.clock.isTime() {
		w.clock = Plain
		if !p.oneOff || !bound.Type().Kind.IsTimestamp() {
			return r, errNoTimeAttribute(timeColumn.Position(), kind)
		}
	}
	if bound.Type().Kind == row.KindTimestampLTZ {
		w.zone.Location = p.functions.Scalar.Zone()
	}
	if err := p.windowIntervals(at, w, intervals); err != nil {
		return r, err
	}
	for _, e := range partition {
		key, err := p.bind(r, e, "PARTITION BY")
		if err != nil {
			return r, err
		}
		w.partition = append(w.partition, input.place(key))
	}
	if kind == "SESSION" || w.clock == ProcessingTime {
		if err := checkAppendOnly(at, "this "+kind, input); err != nil {
			return r, err
		}
		inlineViews(w)
	}
	windowed := relation{node: w, scope: slices.Clone(r.scope)}
	for i, name := range names {
		if len(r.find(nil, name)) > 0 {
			return r, at.Errorf(problem.BadSQL, "%s adds the column %s, which its table has already; rename that in a subquery", kind, name)
		}
		w.added = append(w.added, row.Column{Name: name, Type: row.Type{Kind: row.KindTimestamp, Precision: maxTimePrecision, NotNull: true}})
		windowed.scope = append(windowed.scope, scopeColumn{name: name, index: len(input.out) + i})
	}
	w.added[2].Type.Kind = bound.Type().Kind
	return windowed, nil
}

func (p *planner) windowIntervals(at sql.Pos, w *window, written []sql.Expr) (err error) {
	for i, name := range windowParameters[w.kind] {
		into, what := map[string]*int64{"SIZE": &w.size, "GAP": &w.size, "SLIDE": &w.step, "STEP": &w.step, "OFFSET": &w.offset}[name], "the "+strings.ToLower(name)+" of "+w.kind
		if i >= len(written) || written[i] == nil {
			if name == "OFFSET" {
				continue
			}
			return at.Errorf(problem.BadSQL, "%s is missing", what)
		}
		if *into, err = p.milliseconds(written[i], what); err != nil {
			return err
		}
		if *into <= 0 && name != "OFFSET" {
			return written[i].Position().Errorf(problem.BadSQL, "%s must be positive", what)
		}
	}
	switch {
	case w.step == 0:
		w.step = w.size
	case w.kind == "CUMULATE" && w.size%w.step != 0:
		return at.Errorf(problem.BadSQL, "the size of CUMULATE must be a whole number of steps")
	case w.size/w.step > maxWindowsPerRow:
		return at.Errorf(problem.BadSQL, "a row may be in at most %d windows, but this %s puts it in %d", maxWindowsPerRow, w.kind, w.size/w.step)
	}
	return nil
}

// groupWindowColumns are names that no query can spell.
var groupWindowColumns = []string{"\x00start", "\x00end", "\x00time"}

func isGroupWindow(name string) bool { return name == "TUMBLE" || name == "HOP" || name == "SESSION" }

// groupWindow plans the older form, GROUP BY TUMBLE(…), and returns the SELECT grouped by that window's columns.
func (p *planner) groupWindow(s *sql.Select, from relation) (*sql.Select, relation, error) {
	var (
		call *sql.Call
		keys []sql.Expr
	)
	for _, grouping := range s.GroupBy {
		for _, e := range grouping.Exprs {
			if c, ok := e.(*sql.Call); ok && isGroupWindow(strings.ToUpper(c.Name)) && call == nil {
				call = c
			} else {
				keys = append(keys, e)
			}
		}
	}
	if call == nil {
		return s, from, nil
	}
	kind, partition := strings.ToUpper(call.Name), keys
	if i := slices.IndexFunc(s.GroupBy, func(g sql.Grouping) bool { return g.Kind != sql.GroupExprs }); i >= 0 {
		return s, from, unsupported(s.GroupBy[i].Pos, "GROUPING SETS, ROLLUP or CUBE beside GROUP BY "+kind)
	}
	if wanted := map[string]int{"TUMBLE": 2, "HOP": 3, "SESSION": 2}[kind]; len(call.Args) == wanted+1 {
		return s, from, unsupported(call.Args[wanted].Position(), "an offset in GROUP BY "+kind)
	} else if len(call.Args) != wanted {
		return s, from, call.Errorf(problem.BadSQL, "in GROUP BY, %s takes a time and %d interval(s)", kind, wanted-1)
	}
	if kind != "SESSION" {
		partition = nil
	}
	from, err := p.window(call.Pos, kind, from, call.Args[0], call.Args[1:], partition, groupWindowColumns)
	for _, name := range groupWindowColumns {
		keys = append(keys, &sql.Name{Pos: call.Pos, Parts: []string{name}})
	}
	regrouped := *s
	regrouped.GroupBy = []sql.Grouping{{Pos: call.Pos, Exprs: keys}}
	return &regrouped, from, err
}

// groupWindowProperty returns the column that a call such as TUMBLE_END(…) stands for, or nil.
func (g *grouped) groupWindowProperty(call *sql.Call) (*sql.Name, error) {
	kind, property, _ := strings.Cut(strings.ToUpper(call.Name), "_")
	column, known := map[string]int{"START": 0, "END": 1, "ROWTIME": 2, "PROCTIME": 2}[property]
	if !known || !isGroupWindow(kind) {
		return nil, nil
	}
	w, windowed := g.from.node.(*window)
	if windowed && w.kind == kind && w.added[0].Name == groupWindowColumns[0] && len(call.Args) > 1 {
		own := &window{kind: kind}
		if g.planner.windowIntervals(call.Pos, own, call.Args[1:]) == nil && own.size == w.size && own.step == w.step {
			return &sql.Name{Pos: call.Pos, Parts: []string{groupWindowColumns[column]}}, nil
		}
	}
	return nil, call.Errorf(problem.BadSQL, "%s_%s needs a %[1]s with the same arguments in GROUP BY", kind, property)
}
