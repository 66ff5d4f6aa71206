package replicated

import (
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/split"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// inFleet returns connectors that are told of the fleet. The source of a stream then reads only this replica's share.
func (e *Engine) inFleet(connectors map[string]connector.Factory) map[string]connector.Factory {
	wrapped := map[string]connector.Factory{}
	for name, inner := range connectors {
		factory := inner
		factory.Declare = func(def connector.Definition) connector.Traits {
			def.Fleet = e.role.Fleet
			traits := inner.Declare(def)
			if topic := e.split.Topics[def.Name]; topic != nil {
				traits.Unique = topic.Unique
			}
			return traits
		}
		factory.Open = func(def connector.Definition) (connector.Table, error) {
			def.Fleet = e.role.Fleet
			table, err := inner.Open(def)
			if member, ok := table.Source.(groupMember); ok {
				table.Source = groupSource{member, e, def.Name}
			}
			return table, err
		}
		wrapped[name] = factory
	}
	return wrapped
}

// groupMember is what a source that shares its partitions can do. It is no connector.Loader, since a share has no backlog to wait for.
type groupMember interface {
	connector.Source
	connector.Interleaver
	replica.GroupMember
	replica.TopicSource
}

// A groupSource runs a table's source as a member of its consumer group.
type groupSource struct {
	groupMember
	e     *Engine
	table string
}

func (s groupSource) Run(ctx context.Context, schema *row.Schema, position []byte, emit func(connector.Events) error) error {
	e := s.e
	var c *catalog.Catalog
	e.DB.Read(func(*commit.ReadTx) { c = e.DB.Catalog() }) // a script starts the source within its commit, before it stores the catalog
	table := c.ByName[s.table]
	if table == nil {
		return nil // it has been dropped, and its link is stopped
	}
	return s.ForTable(s.table, e.sharesGroup(table), e.role.Groups).Run(ctx, schema, position, func(events connector.Events) error {
		if err := emit(events); err != nil || (events.Rows == nil && events.Position == nil) {
			return err
		}
		return e.awaitDelivery(ctx, table)
	})
}

// sharesGroup returns a test of whether anything else reads under a table's group id just now.
func (e *Engine) sharesGroup(table *catalog.Relation) func() bool {
	group := e.consumerGroup(table)
	var checked *catalog.Catalog
	var shared bool
	isRival := func(r *catalog.Relation) bool { return r.Name != table.Name && e.consumerGroup(r) == group }
	return func() bool {
		if c := e.DB.Catalog(); c != checked && group != "" {
			checked = c
			shared = slices.ContainsFunc(c.Ordered, isRival) || e.isReadByJob(table)
		}
		return shared
	}
}

// consumerGroup returns the group id under which the replicas or the Flink job read a table, if it has one.
func (e *Engine) consumerGroup(r *catalog.Relation) string {
	if r.Link == nil || (r.Link.Source == nil && !e.isReadByJob(r)) {
		return ""
	}
	values, _, _ := link.Expand(r.Options) // a table whose options do not expand reads nothing
	return values[split.GroupOption]
}

// isReadByJob reports whether the Flink job reads a table's topic itself, and so commits its own offsets to the table's group.
func (e *Engine) isReadByJob(r *catalog.Relation) bool {
	return slices.Contains(e.split.Job.Outside, r.Name)
}

const deliveryPoll = time.Millisecond

// awaitDelivery waits until the sinks that a table feeds have been sent all its changes so far. Only then may its consumer group
// move on, or a replica that never returned would take those records with it.
func (e *Engine) awaitDelivery(ctx context.Context, table *catalog.Relation) error {
	route := e.DB.Catalog().Routes[table.ID]
	if route == nil {
		return commit.ErrRedefined
	}
	for _, sink := range route.Queries {
		for last := sink.Runtime.LastChange.Load(); sink.Kind == catalog.Sink && e.DB.DeliveredMark(sink.ID).Load() < last; {
			if err := retry.Sleep(ctx, deliveryPoll); err != nil {
				return err
			}
		}
	}
	return nil
}
