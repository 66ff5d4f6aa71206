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
	reader := table.Output
	shown := make([]row.Value, len(reader.Columns))
	for i, compute := range reader.Columns {
		shown[i] = compute(&flow.Context, stored)
		if flow.Err == nil {
			continue
		}
		name, cause := reader.Schema.Columns[i].Name, flow.Err
		shown[i], flow.Err = row.Null, nil
		shown = append(shown, row.String(name))
		if slices.Contains(topic.Checked, name) {
			input := codec.NewRowWriter(table.Stored.Columns, codec.Style{}).Append(nil, stored)
			flow.Failures.Add(table, operator.Failure{Detail: operator.Clip("column " + name + ": " + cause.Error()), Input: operator.Clip(string(input)), Weight: 1})
		}
	}
	return shown
}

// isTimeless returns the test for a row of a topic whose event time is NULL, which would stop the job.
func isTimeless(topic *replica.Topic) func(changelog.Change) bool {
	column := slices.Index(row.Names(topic.Schema.Columns), topic.EventTime)
	return func(c changelog.Change) bool {
		return column >= 0 && c.Op != changelog.Delete && c.Row[column].IsNull()
	}
}

func describeTimeless(topic *replica.Topic) string {
	return "the event time " + topic.EventTime + " is NULL, which Flink cannot take"
}

// dropTimeless sets aside a source's rows that have no event time, since there is nobody to refuse them to.
func dropTimeless(flow *commit.Flow, r *catalog.Relation, topic *replica.Topic, changes []changelog.Change) []changelog.Change {
	timeless := isTimeless(topic)
	return slices.DeleteFunc(changes, func(c changelog.Change) bool {
		if !timeless(c) {
			return false
		}
		input := codec.NewRowWriter(topic.Schema.Columns, codec.Style{}).Append(nil, c.Row)
		flow.Failures.Add(r, operator.Failure{Detail: describeTimeless(topic), Input: operator.Clip(string(input)), Weight: 1})
		return true
	})
}
