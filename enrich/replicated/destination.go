package replicated

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/post"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// kafkaDestination sends posts to the fleet's topics in place of the log. Only the rows that a source gives a keyed
// table, such as the mirror of one of those topics, are still logged.
type kafkaDestination struct {
	post.Log
	e *Engine
}

func goesToKafka(w *post.Write) bool { return w.Source == nil || w.Target.Kind == catalog.Stream }

// CheckTable knows which tables a split has added or replaced.
func (k kafkaDestination) CheckTable(table *catalog.Relation) error {
	if k.e.split.Generated[table.Name] {
		return problem.New(problem.NotFound, "there is no table named %s", table.Name)
	}
	if k.e.isMirrorOfPushed(table) {
		return nil
	}
	return k.Log.CheckTable(table)
}

func (k kafkaDestination) CheckReturn(returned *catalog.Relation) error {
	if _, onFlink := k.e.split.OnFlink[returned.Name]; onFlink {
		return problem.New(problem.Unsupported, "%s runs on Flink, after the reply, so it cannot be returned; follow its /changes instead", returned.Name)
	}
	if !returned.Source.Streamed {
		return problem.New(problem.Unsupported, "%s changes only once Kafka has the post, so it cannot be returned; follow its /changes instead", returned.Name)
	}
	return nil
}

// Admit keeps a lookup from missing a row only because this replica has not read it yet.
func (k kafkaDestination) Admit(w *post.Write) error {
	if !goesToKafka(w) {
		return nil
	}
	w.Each = false // no state here could see one event's effect on the next
	if w.Target.Kind != catalog.Stream {
		return nil
	}
	for _, query := range w.Catalog.Routes[w.Target.ID].Queries {
		for _, input := range query.Inputs {
			if transport := k.e.role.Transport; transport.IsBehind(input.Name) {
				return problem.New(problem.LookupUnanswered, "this replica has not yet read %s back from Kafka: %s", input.Name, cmp.Or(transport.BrokerFault(), "send the post again shortly"))
			}
		}
	}
	return nil
}

func (k kafkaDestination) Commit(ctx context.Context, w *post.Write) (post.Confirm, error) {
	if !goesToKafka(w) {
		return k.Log.Commit(ctx, w)
	}
	batch, table, source := &replica.Batch{}, w.Target, w.Source
	if claim, ok := w.Claim.(sharedClaim); ok {
		batch.Claim = claim.fleet
	}
	seq, err := w.Transact(ctx, w.Hold, func(tx *commit.Tx) { batch.Outputs = k.e.computeOutputs(tx, w) })
	if err != nil {
		return nil, err
	}
	w.Outcome.Seq = seq
	return func(ctx context.Context, reply []byte) error {
		batch.Reply = reply
		err := k.e.forward(ctx, batch, table, source)
		if err != nil && source != nil && isEventTopic(table) {
			return post.UnknownOutcome{Cause: err} // Kafka may have taken them after all, which only the group can tell
		}
		return err
	}, nil
}

// computeOutputs works out all that a write causes, and logs only the rows that failed.
func (e *Engine) computeOutputs(tx *commit.Tx, w *post.Write) (outputs []replica.Output) {
	if w.Source != nil {
		w.Reject(w.Target, w.Source.Rejected)
	}
	if w.Target.Kind == catalog.Stream {
		w.Propagate(w.Catalog.Routes[w.Target.ID].Queries)
	} else {
		op, upserts := changelog.Insert, w.OutputOf(w.Target)
		if w.Delete {
			op = changelog.Delete
		}
		for i := range w.Events.Len() {
			upserts.Add(op, w.Events.Row(i))
		}
	}
	for _, c := range w.Changed {
		topic := e.split.Topics[c.Relation.Name]
		if topic == nil {
			continue
		}
		changes := detach(w.Flow, c, topic)
		if w.Source != nil {
			changes = dropUntimed(w.Flow, c.Relation, topic, changes)
		}
		if len(changes) > 0 {
			outputs = append(outputs, replica.Output{Relation: c.Relation.Name, Changes: changes})
		}
	}
	if w.Returned != nil {
		w.CollectReturned(tx.Open(), true)
		tx.Numbered(func(tx *commit.WriteTx) { w.Number(tx.First()) })
	}
	w.Clear()
	w.FinishWith(tx, nil)
	w.Outcome.Failures = w.Failures.Reported
	return outputs
}

// checkTimed refuses a post that has an event with no time. Dropping the event would also take it from the views
// that do not need its time.
func (e *Engine) checkTimed(batch *replica.Batch) error {
	for _, output := range batch.Outputs {
		if topic := e.split.Topics[output.Relation]; topic.EventTime != "" && slices.ContainsFunc(output.Changes, lacksTime(topic)) {
			return problem.New(problem.BadEvent, "%s", describeMissingTime(topic))
		}
	}
	return nil
}

// forward sends a batch to Kafka, and then saves its source's position. It holds no lock while it waits.
func (e *Engine) forward(ctx context.Context, batch *replica.Batch, table *catalog.Relation, source *connector.Events) error {
	if source == nil { // a source's rows with no time have been set aside already
		if err := e.checkTimed(batch); err != nil {
			return err
		}
	} else {
		batch.Source = table.Name
		if table.Link.Traits.Kafka && source.Position != nil {
			if err := json.Unmarshal(source.Position, &batch.GroupOffsets); err != nil {
				return err
			}
		}
	}
	if len(batch.Outputs) > 0 {
		if err := e.role.Transport.Forward(ctx, batch); err != nil {
			return err
		}
	}
	relations := e.DB.Catalog().ByName
	for _, output := range batch.Outputs {
		if r := relations[output.Relation]; r.Source.Streamed {
			r.Runtime.Changes.Add(int64(len(output.Changes)))
		}
	}
	if source != nil {
		e.DB.Write(func(tx *commit.WriteTx) { tx.SavePosition(table, source) })
	}
	return nil
}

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
			flow.AddFailure(&flow.Failures, table, failure("column "+name+": "+cause.Error(), table.Stored, stored))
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
		flow.AddFailure(&flow.Failures, r, failure(describeMissingTime(topic), &topic.Schema, c.Row))
		return true
	})
}
