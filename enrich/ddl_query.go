package enrich

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

func (d *draft) createView(s *sql.CreateView, result *Result) error {
	name := s.Name.String()
	result.Statement, result.Name = "CREATE VIEW", name
	previous, err := d.redefinable(s.Name, KindView, s.OrReplace, s.IfNotExists)
	if err != nil || (previous != nil && s.IfNotExists) {
		return err
	}
	view := &relation{definition: definition{Name: name, Kind: KindView, Comment: s.Comment}}
	if previous != nil {
		view.Name = previous.Name
	}
	if err := d.defineQuery(view, previous, s.Query, s.Columns, d.newQuery(s.QuerySource, s.Columns)); err != nil {
		return err
	}
	for _, column := range view.schema.Columns {
		if column.Type.Kind == row.KindNull {
			return s.Query.Errorf(problem.BadSQL, "column %s is a NULL of no type; write CAST(NULL AS type)", column.Name)
		}
	}
	d.created[view.Name], result.Columns = true, view.schema.Columns
	return nil
}

// newQuery records a query with the settings that hold for the current statement.
func (d *draft) newQuery(text string, names []sql.Ident) *queryDefinition {
	return &queryDefinition{SQL: text, Names: namesOf(names), Scope: d.scope(), TTL: d.ttl, Idle: d.idle, Zone: d.zone}
}

// redefinable returns what a CREATE would replace, if that is allowed. A named script is the
// definition of what it creates, so there every CREATE may replace.
func (d *draft) redefinable(name sql.ObjectName, kind Kind, orReplace, ifNotExists bool) (*relation, error) {
	previous := match(d.relations, name.String())
	switch {
	case previous == nil || ifNotExists:
		return previous, nil
	case previous.ID == idFailures:
		return nil, name.Errorf(problem.BadSQL, "%s is a system table", failuresName)
	case previous.Monitor != "":
		return nil, errMonitored(name, previous)
	case previous.statementKind() != strings.ToUpper(string(kind)):
		return nil, name.Errorf(problem.BadSQL, "%s is a %s already; to make it a %s, first run %s", previous.Name, previous.Kind, kind, dropStatement(previous))
	case orReplace || (d.script.Name != "" && !d.created[previous.Name]):
		return previous, nil
	case kind == KindView:
		return nil, name.Errorf(problem.BadSQL, "the view %s exists already; use CREATE OR REPLACE VIEW to change it", previous.Name)
	}
	return nil, name.Errorf(problem.BadSQL, "the %s %s exists already; use ALTER %[3]s to change it, or CREATE %[3]s IF NOT EXISTS", kind, previous.Name, previous.statementKind())
}

// isStale reports whether the script has redefined something that a query reads.
func (d *draft) isStale(r *relation) bool {
	return slices.ContainsFunc(r.inputs, func(input *relation) bool { return d.relations[input.Name] != input || d.isStale(input) })
}

// current plans a stale query again. That waits until the query is used, or the script ends, because a
// later statement may replace it too.
func (d *draft) current(r *relation) (*relation, error) {
	if !d.isStale(r) {
		return r, nil
	}
	next := *r
	return &next, d.replan(&next, r)
}

func (d *draft) replan(r, previous *relation) error {
	def := *previous.Statement
	parsed, err := sql.ParseQuery(def.SQL)
	if err == nil {
		err = d.defineQuery(r, previous, parsed, identifiers(def.Names), &def)
	}
	if cause, ok := errors.AsType[*problem.Error](err); ok {
		return d.causeOfChange(previous).Errorf(cause.Code, "the %s %s would no longer work: %s", r.Kind, r.Name, cause.Detail)
	}
	return err
}

// causeOfChange returns the place of the last statement that redefined something which a query reads.
func (d *draft) causeOfChange(query *relation) sql.Pos {
	for _, ran := range slices.Backward(d.ran) {
		if r := match(d.relations, ran.name); r != nil && r != d.base.byName[r.Name] && query.dependsOn(r.Name) {
			return ran.at
		}
	}
	return sql.Pos{}
}

func (d *draft) replanStale() error {
	for _, name := range slices.Sorted(maps.Keys(d.relations)) {
		if _, err := d.current(d.relations[name]); err != nil {
			return err
		}
	}
	return nil
}

// defineQuery plans a view or a sink's INSERT, gives it state, and puts it in the next catalog.
func (d *draft) defineQuery(r, previous *relation, parsed *sql.Query, names []sql.Ident, def *queryDefinition) error {
	if d.planning[r.Name] {
		return parsed.Errorf(problem.BadSQL, "%s would read itself", r.Name)
	}
	d.planning[r.Name] = true
	defer delete(d.planning, r.Name)
	err := d.engine.planQuery(r, parsed, names, def, r.sources(def.Visible, def.Scope.finding(d.input)))
	if err != nil {
		return err
	}
	if r.Kind == KindSink {
		if err := r.checkFilled(names, parsed.Pos); err != nil {
			return err
		}
	}
	if r.dependsOn(r.Name) {
		return parsed.Errorf(problem.BadSQL, "%s would read itself", r.Name)
	}
	if cause := r.updatedBy(); r.Kind == KindSink && cause != "" && r.link.traits.SinkMode == changelog.Append {
		return parsed.Errorf(problem.BadSQL, "the sink %s takes only inserts, but this query can update its rows because of %s; %s", r.Name, cause, r.link.traits.UpdateAdvice)
	}
	def.Layout = r.query.Layout()
	if def.Visible == nil {
		def.Visible = visibleColumns(r.inputs)
	}
	r.Statement = def
	cause := d.outdatedBy(r, previous)
	if cause != "" && r.Kind == KindSink {
		if err := d.startOver(r, previous, cause); err != nil {
			return err
		}
	}
	if cause == "" && previous != nil && previous.query != nil && r.runsLike(previous) {
		r.ID, r.shared, def.State = previous.ID, previous.shared, previous.Statement.State
		r.program = r.query.Build(each(previous.program.State, func(m *store.Map) *store.Map { return m }))
		d.engine.complete(r, previous)
		return d.put(r, nil)
	}
	return d.buildQuery(r, previous, &build{replaces: cause != "" || (previous != nil && d.isReplacement(previous))})
}

func visibleColumns(inputs []*relation) map[string][]string {
	visible := map[string][]string{}
	for _, input := range inputs {
		visible[input.Name] = nil
		for _, column := range input.Columns {
			visible[input.Name] = append(visible[input.Name], column.Name)
		}
	}
	return visible
}

// runsLike reports whether r is the same computation as previous, so that it can go on from its state.
func (r *relation) runsLike(previous *relation) bool {
	sameID := func(a, b *relation) bool { return a.ID == b.ID }
	return (r.Kind != KindSink || r.ID == previous.ID) && sameSchema(r.schema, previous.schema) && r.isLogged() == previous.isLogged() &&
		slices.EqualFunc(r.inputs, previous.inputs, sameID) && (r.query.SameAs(previous.query) || r.seesTheSameAs(previous))
}

// seesTheSameAs reports whether a query's tables have changed only in columns that it cannot see.
func (r *relation) seesTheSameAs(previous *relation) bool {
	sameColumn := func(a, b plan.Column) bool {
		return a.Name == b.Name && a.Expr.Equal(b.Expr) && a.Expr.Type().Equal(b.Expr.Type()) &&
			collationName(a.Expr.Type().Collation) == collationName(b.Expr.Type().Collation)
	}
	return r.Statement.former == previous.Statement.former &&
		r.Statement.SQL == previous.Statement.SQL && r.Statement.Zone == previous.Statement.Zone && slices.Equal(r.Statement.Names, previous.Statement.Names) &&
		slices.Equal(r.Statement.Layout, previous.Statement.Layout) &&
		slices.EqualFunc(r.query.Sources, previous.query.Sources, func(a, b *plan.Source) bool {
			return a.UpdatedBy == b.UpdatedBy && slices.EqualFunc(a.Columns, b.Columns, sameColumn)
		})
}

func (d *draft) buildQuery(r, previous *relation, b *build) error {
	e := d.engine
	// An append-only query keeps the rows that it has given, and changes from now on.
	fromNowOn := previous != nil && previous.query != nil && previous.isLogged() && r.isLogged() && d.isPublished(previous) &&
		!b.replaces && (r.Kind == KindView || sameDestination(previous, r))
	if r.Kind == KindSink && previous.query != nil && r.ID == previous.ID && previous.isLogged() != r.isLogged() {
		d.reopen(r) // an append-only channel is read as rows, so it must hold nothing else
	}
	if r.Kind == KindView {
		r.ID, r.shared = e.store.NewID(), new(shared)
		if fromNowOn && sameSchema(previous.schema, r.schema) {
			r.ID, r.shared = previous.ID, previous.shared
		}
	}
	// A file is written whole from its channel, so a new channel needs the earlier rows too.
	b.continues = fromNowOn && (r.ID == previous.ID || (r.Kind == KindSink && !r.isRewritten()))
	if r.isLogged() && !b.continues {
		b.rows = d.newSet()
	}
	r.program, r.Statement.State = r.query.Build(d.group.NewMap), nil
	for _, m := range r.program.State {
		r.Statement.State = append(r.Statement.State, m.ID())
	}
	e.complete(r, previous)
	if err := d.put(r, b); err != nil {
		return err
	}
	if previous != nil && previous.query != nil && !fromNowOn {
		if err := cmp.Or(d.checkRetained(r), d.checkForgotten(r, previous)); err != nil {
			return err
		}
	}
	if fromNowOn && !b.continues && !d.dry {
		if err := d.carryOver(previous, b); err != nil {
			return err
		}
	}
	if fromNowOn && len(r.program.State) == 0 {
		return nil
	}
	err := d.backfill(r, func(rows *row.Batch) {
		if b.rows != nil && !fromNowOn {
			b.rows.At(d.txn.time)
			b.rows.Insert(rows)
		}
	}, nil)
	if err == nil && !r.isLogged() {
		err = d.carryForgotten(r, previous)
	}
	if failures := d.txn.failures; !fromNowOn {
		b.failures = failures
	}
	d.txn.failures = failureList{}
	return err
}

// checkRetained refuses a rebuild that would silently leave out events which the query had taken in.
func (d *draft) checkRetained(r *relation) error {
	for _, input := range r.inputs {
		extent := d.engine.journal.Extent(input.ID)
		expired := d.engine.journal.Floor(input.ID) > 0 || (extent.Bytes > 0 && extent.Oldest < d.engine.expiry(input))
		if input.isLogged() && expired && !d.forceRebuild {
			return problem.New(problem.BadSQL, "rebuilding %s needs events of %s that have expired; to rebuild it from those that remain, put SET '%s' = 'true'; before this statement",
				r.Name, input.Name, forceRebuildKey)
		}
	}
	return nil
}

// carryOver copies an append-only view's rows into its successor, matching columns by name.
// A column that is new, or whose value does not convert, is NULL.
func (d *draft) carryOver(previous *relation, b *build) error {
	columns := b.relation.schema.Columns
	converters, converted := make([]expr.Func, len(columns)), make([]row.Value, len(columns))
	for i, column := range columns {
		convert := expr.Constant(row.Null, column.Type.Nullable())
		if from := row.Match(row.Names(previous.schema.Columns), column.Name); from >= 0 {
			if cast, err := expr.Cast(storedColumn(previous.schema, from).Expr, column.Type.Nullable()); err == nil {
				convert = cast
			}
		}
		converters[i] = convert.Compile()
	}
	rd, done := d.reading(previous)
	defer done()
	copyRow := eachRow(func(values []row.Value, _ int64) {
		for i, convert := range converters {
			converted[i] = convert(&rd.Context, values)
			if rd.Err != nil {
				converted[i], rd.Err = row.Null, nil
			}
		}
		b.rows.At(rd.time)
		b.rows.Add(changelog.Insert, converted)
	})
	return rd.read(previous, copyRow)
}
