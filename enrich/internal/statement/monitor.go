package statement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const sinkSuffix = ":sink"

// WatchMonitor lists a monitor's members at every interval, and redefines what no longer agrees with them.
func (x *Executor) WatchMonitor(monitor *catalog.Relation) {
	l := monitor.Link
	defer link.Close(l)
	for wait := l.Schedule.Interval; wait > 0 && retry.Sleep(l.Context, wait) == nil; {
		start := time.Now()
		members, err := l.Monitor.List(l.Context)
		wait = l.Schedule.Interval
		if err == nil {
			wait = max(wait, link.RestFactor*time.Since(start))
			err = x.followMembers(monitor, members)
		}
		if err != nil {
			err = l.SourceProblem(monitor.Name, err, true)
		}
		if l.Context.Err() == nil {
			link.Report(monitor, "listing", err)
		}
	}
	<-l.Context.Done()
}

// followMembers takes two drafts at most, since a table that gains a column is refreshed before its sink is sent it.
func (x *Executor) followMembers(monitor *catalog.Relation, members []connector.Member) error {
	for again := true; again; {
		if current := membersOf(x.DB.Catalog().ByName, monitor, members); !slices.ContainsFunc(current, (*member).differs) {
			var notes []string
			for _, m := range current {
				notes = m.appendNote(notes, m.Err)
			}
			x.setNotes(monitor, notes)
			return nil
		}
		s, err := x.redefine(monitor.Link.Context, func(s *Session) (bool, error) {
			if current := s.Draft.Relations[monitor.Name]; current == nil || current.Link != monitor.Link {
				return false, nil
			}
			x.setNotes(monitor, s.syncMembers(monitor, members))
			return !maps.Equal(s.Draft.Relations, s.Draft.Base.ByName), nil
		})
		if err != nil {
			return err
		}
		again = len(s.Draft.AfterCommit) > 0 && s.Draft.Published
		s.Draft.RunAfterCommit()
	}
	return nil
}

func (x *Executor) setNotes(monitor *catalog.Relation, notes []string) {
	before := monitor.Runtime.Notes.Swap(&notes)
	for _, note := range notes {
		if before == nil || !slices.Contains(*before, note) {
			x.DB.Logger.Warn("a monitored table needs attention", "monitor", monitor.Name, "detail", note)
		}
	}
}

// A member pairs one of a monitor's tables with what the catalog has for it.
type member struct {
	connector.Member
	monitor     *catalog.Relation
	name        string
	gone        bool
	table, sink *catalog.Relation
}

func membersOf(relations map[string]*catalog.Relation, monitor *catalog.Relation, listed []connector.Member) (members []*member) {
	present := map[string]bool{}
	add := func(m connector.Member, name string, gone bool) {
		members, present[name] = append(members, &member{m, monitor, name, gone, relations[name], relations[name+sinkSuffix]}), true
	}
	for _, m := range listed {
		add(m, monitor.Name+"."+m.Name, false)
	}
	for name, r := range relations {
		if r.Monitor == monitor.Name && r.Kind.IsTable() && !present[name] {
			add(connector.Member{}, name, true)
		}
	}
	return members
}

func (m *member) options(derived connector.Derived) (derivedOptions catalog.Options) {
	for _, opt := range m.monitor.Options {
		if _, overridden := derived.Set[opt.Key]; slices.Contains(derived.Inherit, opt.Key) && !overridden {
			derivedOptions = append(derivedOptions, opt)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(derived.Set)) {
		derivedOptions = append(derivedOptions, catalog.Option{Key: key, Value: derived.Set[key], Literal: true})
	}
	return derivedOptions
}

func (m *member) tableDiffers() bool {
	if m.table == nil || m.table.Gone || !slices.Equal(m.table.Options, m.options(m.Table)) {
		return true
	}
	extended, misfit := catalog.Extend(m.table.Schema, m.Schema)
	return misfit != "" || !catalog.SameColumns(extended.Columns, m.table.Schema.Columns) || !catalog.SameCollations(m.table.Schema, extended)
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
	return m.sink.Query == nil || !catalog.SameSchema(m.sink.Stored, &wanted) || !slices.Equal(m.sink.Options, m.options(*m.Sink))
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
func (s *Session) syncMembers(monitor *catalog.Relation, listed []connector.Member) (notes []string) {
	for _, m := range membersOf(s.Draft.Relations, monitor, listed) {
		err := m.Err
		if m.differs() {
			err = cmp.Or(s.Draft.Attempt(func() error { return s.syncMember(m) }), err)
		}
		notes = m.appendNote(notes, err)
	}
	return notes
}

func (s *Session) syncMember(m *member) error {
	for _, existing := range []*catalog.Relation{m.table, m.sink} {
		if existing != nil && existing.Monitor != m.monitor.Name {
			return fmt.Errorf("the name %s is taken by another %s", existing.Name, existing.Kind)
		}
	}
	if m.stops() {
		return s.markGone(m.table)
	}
	refreshes := len(s.Draft.AfterCommit)
	if m.sink != nil && !m.wantsSink() {
		if err := s.Draft.Remove(m.sink, false); err != nil {
			return err
		}
	}
	if m.tableDiffers() {
		def := catalog.Definition{Name: m.name, Kind: catalog.NewTable, Monitor: m.monitor.Name, Options: m.options(m.Table)}
		if err := s.defineTable(tableChange{Relation: &catalog.Relation{Definition: def}, previous: m.table, described: &m.Schema, result: &Result{}}); err != nil {
			return err
		}
	}
	if awaitsRefresh := len(s.Draft.AfterCommit) > refreshes && m.sink != nil; m.wantsSink() && m.sinkDiffers() && !awaitsRefresh {
		if err := s.defineMemberSink(m); err != nil {
			return err
		}
	}
	return s.replanStale()
}

func (s *Session) markGone(table *catalog.Relation) error {
	gone := &catalog.Relation{Definition: table.Definition, Runtime: table.Runtime, Rows: table.Rows}
	gone.Gone, gone.Link = true, s.Executor.Links.GoneLink(&table.Definition)
	if err := gone.BindColumns(s.Executor.Functions, nil); err != nil {
		return err
	}
	return cmp.Or(s.Draft.Put(gone, table), s.replanStale())
}

func (s *Session) defineMemberSink(m *member) error {
	def := catalog.Definition{Name: m.name + sinkSuffix, Kind: catalog.NewTable, Monitor: m.monitor.Name, Options: m.options(*m.Sink), Declared: m.sinkSchema()}
	for _, column := range def.Declared.Columns {
		def.Columns = append(def.Columns, catalog.ColumnDefinition{Name: column.Name})
	}
	selected := catalog.QuoteAll(row.Names(m.Schema.Columns))
	if m.Label != "" {
		selected = "'" + strings.ReplaceAll(m.Name, "'", "''") + "', " + selected
	}
	statements, err := sql.Parse(fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", row.QuoteName(def.Name), selected, row.QuoteName(m.name)))
	if err != nil {
		return err
	}
	change := tableChange{Relation: &catalog.Relation{Definition: def}, previous: m.sink, result: &Result{}, insertFollows: true}
	if err := s.defineTable(change); err != nil {
		return err
	}
	return s.defineInsert(statements[0].(*sql.Insert), change.Relation)
}

// appendNote adds what is amiss with a member, if anything.
func (m *member) appendNote(notes []string, err error) []string {
	if err != nil {
		return append(notes, m.name+": "+m.monitor.Link.SafeError(err, "").Detail)
	}
	if m.Sink != nil && !m.wantsSink() {
		return append(notes, m.name+" has no primary key, so it is not sent to its topic")
	}
	return notes
}
