package replicated

import (
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// detach returns changes that outlast the transaction.
func detach(flow *commit.Flow, c commit.Changes, topic *replica.Topic) []changelog.Change {
	decoder := change.NewDecoder(len(c.Relation.Stored.Columns), c.Set.Len())
	c.Set.Blocks(func(b change.Block, _ int64, _ bool) bool {
		decoder.Decode(slices.Clone(b), 0, 0)
		return true
	})
	for i := 0; c.Relation.Output.Columns != nil && i < len(decoder.Changes); i++ {
		decoder.Changes[i].Row = showMarkingFailures(flow, c.Relation, topic, decoder.Changes[i].Row)
	}
	return decoder.Changes
}

// showMarkingFailures computes a row's columns, and adds the names of those that fail. The job's queries that read
// such a column then leave the row out, as one server's would.
func showMarkingFailures(flow *commit.Flow, table *catalog.Relation, topic *replica.Topic, stored []row.Value) []row.Value {
	output := table.Output
	shown := make([]row.Value, len(output.Columns))
	for i, compute := range output.Columns {
		shown[i] = compute(&flow.Context, stored)
		if flow.Err == nil {
			continue
		}
		name, cause := output.Schema.Columns[i].Name, flow.Err
		shown[i], flow.Err = row.Null, nil
		shown = append(shown, row.String(name))
		if slices.Contains(topic.Checked, name) {
			flow.Failures.Add(table, failure("column "+name+": "+cause.Error(), table.Stored, stored))
		}
	}
	return shown
}

func failure(detail string, schema *row.Schema, values []row.Value) operator.Failure {
	input := codec.NewRowWriter(schema.Columns, codec.Style{}).Append(nil, values)
	return operator.Failure{Detail: operator.Clip(detail), Input: operator.Clip(string(input)), Weight: 1}
}

// lacksTime returns the test for a row of a topic whose event time is NULL, which would stop the job.
func lacksTime(topic *replica.Topic) func(changelog.Change) bool {
	column := slices.Index(row.Names(topic.Schema.Columns), topic.EventTime)
	return func(c changelog.Change) bool {
		return column >= 0 && c.Op != changelog.Delete && c.Row[column].IsNull()
	}
}

func describeMissingTime(topic *replica.Topic) string {
	return "the event time " + topic.EventTime + " is NULL, which Flink cannot take"
}

// dropUntimed sets aside a source's rows that have no event time, since a source, unlike a client, cannot be refused.
func dropUntimed(flow *commit.Flow, r *catalog.Relation, topic *replica.Topic, changes []changelog.Change) []changelog.Change {
	untimed := lacksTime(topic)
	return slices.DeleteFunc(changes, func(c changelog.Change) bool {
		if !untimed(c) {
			return false
		}
		flow.Failures.Add(r, failure(describeMissingTime(topic), &topic.Schema, c.Row))
		return true
	})
}
