package statement

import (
	"errors"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// One definition of a Kafka table serves for reading and for writing, but a table does only one of them. It begins
// as a sink with no INSERT, which consumes nothing, and becomes a source when a query first reads it.

// connectInRole gives a table its link: a source's if it is being consumed, or if its options suit no sink.
func (s *Session) connectInRole(c tableChange) (err error) {
	written := c.insertFollows || s.insertsLater(c.Name)
	c.Consumed = !written && (c.Consumed || (c.previous != nil && c.previous.Consumed) || s.Executor.Policy.Consumes(c.Name))
	err = s.connect(c)
	bad, isOption := errors.AsType[*connector.OptionError](err)
	if isOption && !c.Consumed && !written && !strings.HasPrefix(bad.Key, "sink.") && (c.previous == nil || c.previous.Kind != catalog.Sink) {
		c.Consumed = true
		err = s.connect(c)
	}
	if err != nil {
		return err
	}
	c.Consumed, c.Link.Redefined = c.Consumed && c.Link.Traits.Source, true
	if c.Link.Traits.Consumable {
		c.Declared.Columns = slices.Clone(c.Declared.Columns)
		for i, column := range c.Declared.Columns {
			if c.MetadataKeys()[column.Name] != "" && !slices.Contains(c.PersistedColumns(), column.Name) {
				c.Declared.Columns[i].Type.NotNull = false // no INSERT fills it
			}
		}
	}
	return nil
}

// connect gives a table its link, and the statement the connector's warnings.
func (s *Session) connect(c tableChange) error {
	l, warnings, err := s.Executor.Links.Connect(&c.Definition)
	c.Link = l
	c.result.warn(warnings...)
	return err
}

// startConsuming makes a source of a sink that has nothing to write, for the query that names it.
func (s *Session) startConsuming(name sql.ObjectName, sink *catalog.Relation) (*catalog.Relation, error) {
	getsValues := s.Draft.DefersRowsFor(func(target *catalog.Relation) bool { return target.Name == sink.Name })
	switch {
	case sink.Query != nil || getsValues || s.insertsLater(sink.Name):
		return nil, name.Errorf(problem.Unsupported, "%s cannot be read while an INSERT writes to it%s", sink.Name, sink.Link.SecondTableHint())
	case s.db.HasUndelivered(sink):
		return nil, name.Errorf(problem.Unsupported, "%s cannot be read until it has delivered what was written to it%s", sink.Name, sink.Link.SecondTableHint())
	case !slices.ContainsFunc(s.Statements, ChangesAnything) && !s.explains():
		return nil, name.Errorf(problem.BadSQL, "%s", catalog.NotConsumedYet(sink))
	}
	def := sink.AsWritten()
	def.Consumed = true
	change := tableChange{Relation: &catalog.Relation{Definition: def}, previous: sink, result: &Result{}}
	if err := s.defineTable(change); err != nil {
		return nil, problem.From(err, problem.BadSQL).Within("%s cannot be read: ", sink.Name).At(name.Line, name.Column)
	}
	for i, result := range s.Results {
		if result.Statement == "CREATE TABLE" && strings.EqualFold(result.Name, sink.Name) {
			s.Results[i].Warnings, s.Results[i].advice = change.result.Warnings, change.result.advice
		}
	}
	return change.Relation, nil
}
