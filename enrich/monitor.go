package enrich

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// A monitor is in the catalog as a relation with no rows. It keeps an ordinary dimension
// defined for each of its members, and an ordinary sink with an INSERT from that.
const kindMonitor Kind = "monitor"

const sinkSuffix = ":sink"

// watch lists a monitor's members at every interval, and redefines what no longer agrees with them.
func (e *Engine) watch(monitor *relation) {
	l := monitor.link
	defer l.close(e)
	for wait := l.schedule.Interval; wait > 0 && pause(l.ctx, wait); {
		start := time.Now()
		members, err := l.Monitor.List(l.ctx)
		wait = l.schedule.Interval
		if err == nil {
			wait = max(wait, restFactor*time.Since(start))
			err = e.followMembers(monitor, members)
		}
		if err != nil {
			err = l.sourceProblem(monitor.Name, err, true)
		}
		if l.ctx.Err() == nil {
			e.report(monitor, "listing", err)
		}
	}
	<-l.ctx.Done()
}

// followMembers takes two drafts at most, since a table that gains a column is refreshed before its sink is sent it.
func (e *Engine) followMembers(monitor *relation, members []connector.Member) error {
	for again := true; again; {
		if !slices.ContainsFunc(membersOf(e.catalog.Load().byName, monitor, members), (*member).differs) {
			e.setNotes(monitor, (&draft{relations: e.catalog.Load().byName}).syncMembers(monitor, members))
			return nil
		}
		d := &draft{engine: e, ctx: monitor.link.ctx}
		err := d.transact(true, func() (bool, error) {
			if current := d.relations[monitor.Name]; current == nil || current.link != monitor.link {
				return false, nil
			}
			e.setNotes(monitor, d.syncMembers(monitor, members))
			return !maps.Equal(d.relations, d.base.byName), nil
		})
		if err != nil {
			return err
		}
		again = len(d.afterCommit) > 0 && d.published
		d.runAfterCommit()
	}
	return nil
}

func (e *Engine) setNotes(monitor *relation, notes []string) {
	before := monitor.shared.notes.Swap(&notes)
	for _, note := range notes {
		if before == nil || !slices.Contains(*before, note) {
			e.logger.Warn("a monitored table needs attention", "monitor", monitor.Name, "detail", note)
		}
	}
}

// A member pairs one of a monitor's tables with what the catalog has for it.
type member struct {
	connector.Member
	monitor     *relation
	name        string
	gone        bool
	table, sink *relation
}

func membersOf(relations map[string]*relation, monitor *relation, listed []connector.Member) (members []*member) {
	present := map[string]bool{}
	add := func(m connector.Member, name string, gone bool) {
		members, present[name] = append(members, &member{m, monitor, name, gone, relations[name], relations[name+sinkSuffix]}), true
	}
	for _, m := range listed {
		add(m, monitor.Name+"."+m.Name, false)
	}
	for name, r := range relations {
		if r.Monitor == monitor.Name && r.Kind == KindTable && !present[name] {
			add(connector.Member{}, name, true)
		}
	}
	return members
}

func (m *member) options(derived connector.Derived) (derivedOptions options) {
	for _, opt := range m.monitor.Options {
		if _, overridden := derived.Set[opt.Key]; slices.Contains(derived.Inherit, opt.Key) && !overridden {
			derivedOptions = append(derivedOptions, opt)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(derived.Set)) {
		derivedOptions = append(derivedOptions, option{Key: key, Value: derived.Set[key], Literal: true})
	}
	return derivedOptions
}

func (m *member) tableDiffers() bool {
	if m.table == nil || m.table.Gone || !slices.Equal(m.table.Options, m.options(m.Table)) {
		return true
	}
	extended, misfit := extend(m.table.Schema, m.Schema)
	return misfit != "" || !sameColumns(extended.Columns, m.table.Schema.Columns) || !sameCollations(m.table.Schema, extended)
}

func (m *member) wantsSink() bool { return m.Sink != nil && m.Schema.Keyed() }

// sinkSchema is the member's, after the label if there is one.
func (m *member) sinkSchema() (schema row.Schema) {
	if m.Label != "" {
		schema = row.Schema{Columns: []row.Column{{Name: m.Label, Type: row.StringType}}, Key: []int{0}}
	}
	for _, c := range m.Schema.Key {
		schema.Key = append(schema.Key, c+min(len(m.Label), 1))
	}
	for _, column := range m.Schema.Columns {
		column.Type.Collation = nil
		schema.Columns = append(schema.Columns, column)
	}
	return schema
}

func (m *member) sinkDiffers() bool {
	if m.sink == nil || !m.wantsSink() {
		return (m.sink != nil) != m.wantsSink()
	}
	wanted := m.sinkSchema()
	return m.sink.query == nil || !sameSchema(m.sink.schema, &wanted) || !slices.Equal(m.sink.Options, m.options(*m.Sink))
}

// stops reports whether the table must not go on under its old definition, which may send columns that are now excluded.
func (m *member) stops() bool { return m.gone || m.Err != nil }

func (m *member) differs() bool {
	if m.stops() {
		return m.table != nil && !m.table.Gone
	}
	return m.tableDiffers() || m.sinkDiffers()
}

// syncMembers makes the catalog agree with the members, each on its own, and returns what is amiss with any.
func (d *draft) syncMembers(monitor *relation, listed []connector.Member) (notes []string) {
	for _, m := range membersOf(d.relations, monitor, listed) {
		err := m.Err
		if m.differs() {
			err = cmp.Or(d.attempt(func() error { return d.syncMember(m) }), err)
		}
		if err != nil {
			notes = append(notes, m.name+": "+monitor.link.secrets.problem(err, "").Detail)
		} else if m.Sink != nil && !m.wantsSink() {
			notes = append(notes, m.name+" has no primary key, so it is not sent to its topic")
		}
	}
	return notes
}

func (d *draft) syncMember(m *member) error {
	for _, existing := range []*relation{m.table, m.sink} {
		if existing != nil && existing.Monitor != m.monitor.Name {
			return fmt.Errorf("the name %s is taken by another %s", existing.Name, existing.Kind)
		}
	}
	if m.stops() {
		return d.markGone(m.table)
	}
	refreshes := len(d.afterCommit)
	if m.sink != nil && !m.wantsSink() {
		if err := d.remove(m.sink, false); err != nil {
			return err
		}
	}
	if m.tableDiffers() {
		def := definition{Name: m.name, Kind: KindTable, Monitor: m.monitor.Name, Options: m.options(m.Table)}
		if err := d.defineTable(tableChange{relation: &relation{definition: def}, previous: m.table, described: &m.Schema, result: &Result{}}); err != nil {
			return err
		}
	}
	if awaitsRefresh := len(d.afterCommit) > refreshes && m.sink != nil; m.wantsSink() && m.sinkDiffers() && !awaitsRefresh {
		if err := d.defineMemberSink(m); err != nil {
			return err
		}
	}
	return d.replanStale()
}

func (d *draft) markGone(table *relation) error {
	gone := &relation{definition: table.definition, shared: table.shared, rows: table.rows}
	gone.Gone, gone.link = true, goneLink(&table.definition)
	if err := d.engine.bindColumns(gone, nil); err != nil {
		return err
	}
	d.engine.complete(gone, table)
	return cmp.Or(d.put(gone, nil), d.replanStale())
}

func goneLink(def *definition) *link {
	l := brokenLink(def, fmt.Errorf("the table is gone: it was dropped, or the monitor %s no longer follows it", def.Monitor))
	l.schedule = connector.Schedule{}
	return l
}

func (d *draft) defineMemberSink(m *member) error {
	def := definition{Name: m.name + sinkSuffix, Monitor: m.monitor.Name, Options: m.options(*m.Sink), Declared: m.sinkSchema()}
	for _, column := range def.Declared.Columns {
		def.Columns = append(def.Columns, columnDefinition{Name: column.Name})
	}
	selected := quoteAll(row.Names(m.Schema.Columns))
	if m.Label != "" {
		selected = "'" + strings.ReplaceAll(m.Name, "'", "''") + "', " + selected
	}
	statements, err := sql.Parse(fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", row.QuoteName(def.Name), selected, row.QuoteName(m.name)))
	if err != nil {
		return err
	}
	change := tableChange{relation: &relation{definition: def}, previous: m.sink, result: &Result{}, insertFollows: true}
	if err := d.defineTable(change); err != nil {
		return err
	}
	return d.defineInsert(statements[0].(*sql.Insert), change.relation)
}
