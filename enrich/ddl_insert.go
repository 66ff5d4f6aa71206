package enrich

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// defineSink defines a table that is written to. If its records would change form, it gets a new
// channel, and what the old one still holds is delivered first, as it was meant.
func (d *draft) defineSink(c tableChange) error {
	e, previous := d.engine, c.previous
	if previous != nil && previous.Kind != KindSink {
		if readers := d.readersOf(previous); len(readers) > 0 {
			return problem.New(problem.BadSQL, "%s cannot be written to while %s reads it%s", c.Name, listed(readers), c.link.secondTableHint())
		}
		previous = nil
	}
	if err := d.checkReplaceable(c.previous, "it would become a sink"); err != nil {
		return err
	}
	if len(c.Declared.Columns) == 0 && c.link.traits.InfersColumns {
		return d.defineDescribedSink(c)
	}
	c.Kind = KindSink
	if err := d.setSchema(c, c.Declared); err != nil {
		return err
	}
	c.ID, c.shared = e.store.NewID(), new(shared)
	if previous != nil {
		c.shared, c.Earlier = previous.shared, d.undelivered(previous)
		if sameSchema(previous.schema, c.schema) && sameDestination(previous, c.relation) && sameKeys(previous, c.relation) {
			c.ID, c.Earlier = previous.ID, previous.Earlier
		}
	}
	if err := d.checkTarget(c.relation, previous); err != nil {
		return err
	}
	if previous != nil && previous.query != nil && !c.insertFollows && !d.replacesInsertLater(c.Name) {
		return d.replan(c.relation, previous)
	}
	e.complete(c.relation, nil)
	return d.put(c.relation, nil)
}

// checkTarget lets a sink refuse its definition. previous is nil for a new one.
func (d *draft) checkTarget(sink, previous *relation) error {
	target, ok := sink.link.Sink.(connector.TargetChecker)
	if !ok {
		return nil
	}
	running := previous != nil && previous.ID == sink.ID
	sink.Checkpointed = !running || previous.Checkpointed
	return target.CheckTarget(d.ctx, connector.TargetCheck{Schema: sink.schema, Running: running && d.isPublished(previous), Dry: d.dry})
}

// defineDescribedSink defines a sink with the columns and key that its destination has.
func (d *draft) defineDescribedSink(c tableChange) error {
	if previous := c.previous; previous != nil && previous.Kind == KindSink && sameDestination(previous, c.relation) {
		c.Declared = previous.Declared
	} else if c.link.Dimension == nil {
		return d.setSchema(c, c.Declared)
	} else if schema, err := c.link.Dimension.Describe(d.ctx); err != nil {
		return &sourceError{err}
	} else {
		c.Declared = declaration(schema)
	}
	c.Columns = append(storedDefinitions(c.Declared.Columns), c.Columns...)
	return d.defineTable(c)
}

// undelivered lists a sink's definitions, its present one included, whose channels may still have changes for it.
func (d *draft) undelivered(sink *relation) []definition {
	latest := sink.definition
	latest.Statement, latest.Earlier = nil, nil
	return slices.DeleteFunc(append(slices.Clone(sink.Earlier), latest), func(def definition) bool {
		getsValues := slices.ContainsFunc(d.deferred, func(rows deferredRows) bool { return rows.target.ID == def.ID })
		return d.base.byID[def.ID] == nil && !getsValues && d.engine.isDelivered(def.ID)
	})
}

// reopen gives a sink a new channel.
func (d *draft) reopen(sink *relation) {
	var err error
	sink.Earlier, sink.ID = d.undelivered(sink), d.engine.store.NewID()
	if sink.link, _, err = d.engine.connect(&sink.definition); err != nil {
		sink.link = brokenLink(&sink.definition, err)
	}
	d.links = append(d.links, sink.link)
}

func (d *draft) replacesInsertLater(sink string) bool {
	return slices.ContainsFunc(d.statements[d.position+1:], func(s sql.Statement) bool {
		insert, ok := s.(*sql.Insert)
		return ok && !isValues(insert) && row.Match([]string{sink}, insert.Table.String()) == 0
	})
}

func isValues(s *sql.Insert) bool {
	_, written := s.Query.Body.(*sql.Values)
	return written
}

func (d *draft) insert(s *sql.Insert, result *Result) error {
	target, err := d.insertTarget(s)
	if err != nil {
		return err
	}
	result.Statement, result.Name = "INSERT", target.Name
	if isValues(s) {
		return d.insertValues(s, target)
	}
	if target.Kind != KindSink {
		return s.Table.Errorf(problem.Unsupported, "INSERT INTO … SELECT needs a sink, and %s is an 'http' table; use CREATE VIEW to name a query", target.Name)
	}
	if d.inserted[target.Name] {
		return s.Table.Errorf(problem.Unsupported, "a sink takes one INSERT, and %s has one above; put both in one STATEMENT SET, or combine them with UNION ALL", target.Name)
	}
	if s, err = d.united(s, target); err != nil {
		return err
	}
	d.inserted[target.Name] = true
	return d.defineInsert(s, target)
}

func (d *draft) defineInsert(s *sql.Insert, target *relation) error {
	previous, sink := target, *target
	if published := d.base.byName[target.Name]; target.query == nil && published != nil && slices.Contains(target.channels(), published.ID) {
		previous = published
	}
	// Within one channel only the rows that differ are sent, which would miss a NULL in a column that is newly named.
	updates := previous.query != nil && previous.ID == sink.ID && !previous.isLogged()
	if updates && sink.link.traits.WritesColumns && !slices.Equal(previous.queryColumns(), sink.namedColumns(s.Columns)) {
		d.reopen(&sink)
	}
	return d.defineQuery(&sink, previous, s.Query, s.Columns, d.newQuery(s.QuerySource, s.Columns))
}

func (d *draft) insertTarget(s *sql.Insert) (*relation, error) {
	target, err := d.find(s.Table)
	switch {
	case err != nil:
		return nil, err
	case target.Kind == KindView || target.Kind == kindMonitor:
		return nil, s.Table.Errorf(problem.BadSQL, "%s is a %s, and cannot be written to", target.Name, target.Kind)
	case target.Monitor != "":
		return nil, errMonitored(s.Table, target)
	case s.Overwrite && !target.link.traits.Rewrites:
		return nil, unsupported(s.Pos, "INSERT OVERWRITE on anything but a file")
	case target.Kind == KindSink:
		return target, nil
	case target.link.Sink != nil || target.Consumed:
		def := target.asWritten()
		if len(def.Declared.Columns) == len(def.metadata()) {
			def.Declared = declaration(target.Schema)
		}
		change := tableChange{relation: &relation{definition: def}, previous: target, result: &Result{}}
		return change.relation, d.defineTable(change)
	}
	if err := target.checkWritable(); err != nil {
		return nil, s.Table.Errorf(problem.BadSQL, "%s", err)
	}
	return target, nil
}

// storedInDeclaredOrder names the columns that an INSERT with no list fills.
func (r *relation) storedInDeclaredOrder() (names []string) {
	for _, column := range r.Columns {
		if column.Expr == "" && !column.isVirtual() {
			names = append(names, column.Name)
		}
	}
	return names
}

func (d *draft) insertValues(s *sql.Insert, target *relation) error {
	names := s.Columns
	if len(names) == 0 {
		names = identifiers(target.storedInDeclaredOrder())
	}
	noTables := func(name sql.ObjectName) (*plan.Source, error) {
		return nil, name.Errorf(problem.Unsupported, "INSERT … VALUES cannot read a table such as %s; write INSERT … SELECT", name)
	}
	query, err := plan.Insert(s.Query, names, target.schema, noTables, d.engine.functionsIn(d.zone))
	if err == nil {
		err = target.checkFilled(names, s.Query.Pos)
	}
	if err == nil && target.Kind == KindSink {
		err = d.engine.checkColumnLists(target)
	}
	if err != nil {
		return err
	}
	if d.dry {
		d.written = append(d.written, Effect{target.Kind, target.Name, fmt.Sprintf("is written to, with the %d rows of a VALUES", len(s.Query.Body.(*sql.Values).Rows))})
		return nil
	}
	var rows collector
	rows.batch.Reset(len(target.schema.Columns))
	addRow := func(values []row.Value, copies int64) {
		for range copies {
			rows.add(values, 1)
		}
	}
	if err := d.evaluate(&relation{query: query}, eachRow(addRow), func() bool { return false }); err != nil {
		return err
	}
	named := target.namedColumns(names)
	for i := range rows.batch.Len() {
		for _, c := range named {
			if column := target.schema.Columns[c]; column.Type.NotNull && rows.batch.Row(i)[c].IsNull() {
				return problem.New(problem.QueryFailed, "row %d has a NULL in the NOT NULL column %s", i+1, column.Name)
			}
		}
	}
	if d.isPublished(target) || target.Kind == KindSink {
		d.deferred = append(d.deferred, deferredRows{target, &rows.batch, named})
		return nil
	}
	d.dropRepeats(target, &rows.batch)
	if t := d.txn; target.isStream() {
		t.appendEvents(target, &rows.batch)
		d.buildOf(target).collect(t.find(target.ID).set, t.time)
	} else {
		t.upsert(target, &rows.batch, false)
	}
	d.advance()
	return nil
}

// widen pads rows for a table that has gained columns since they were made.
func widen(rows *row.Batch, width int) *row.Batch {
	wide := &row.Batch{Width: width}
	for i, weight := range rows.Weights {
		values := wide.Add(weight)
		clear(values[copy(values, rows.Row(i)):])
	}
	return wide
}
