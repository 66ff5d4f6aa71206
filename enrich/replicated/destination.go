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
	"github.com/joinery/joinery/enrich/internal/post"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
)

// kafkaDestination sends posts to the fleet's topics in place of the log. What a mirror reads has come from those, and is logged.
type kafkaDestination struct {
	post.Log
	e *Engine
}

func goesToKafka(w *post.Write) bool { return w.Source == nil || w.Target.Kind == catalog.Stream }

// CheckTable knows which tables a split has added or replaced.
func (k kafkaDestination) CheckTable(table *catalog.Relation) error {
	if k.e.split.Helpers[table.Name] {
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
			if edge := k.e.role.Edge; edge.IsBehind(input.Name) {
				return problem.New(problem.LookupUnanswered, "this replica has not yet read %s back from Kafka: %s", input.Name, cmp.Or(edge.BrokerFault(), "send the post again shortly"))
			}
		}
	}
	return nil
}

func (k kafkaDestination) Commit(w *post.Write) post.Confirm {
	if !goesToKafka(w) {
		return k.Log.Commit(w)
	}
	shipment, table, source := &replica.Shipment{}, w.Target, w.Source
	if claim, ok := w.Claim.(sharedClaim); ok {
		shipment.Claim = claim.fleet
	}
	w.Outcome.Seq = k.e.DB.Write(func(tx *commit.WriteTx) { shipment.Outputs = k.e.pack(tx, w) })
	return func(ctx context.Context, reply []byte) error {
		shipment.Reply = reply
		err := k.e.ship(ctx, shipment, table, source)
		if err != nil && source != nil && isRecorded(table) {
			return post.UnknownOutcome{Cause: err} // Kafka may have taken them after all, which only the group can tell
		}
		return err
	}
}

// pack works out all that a write causes, and logs only the rows that failed.
func (e *Engine) pack(tx *commit.WriteTx, w *post.Write) (outputs []replica.Output) {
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
			changes = dropTimeless(w.Flow, c.Relation, topic, changes)
		}
		if len(changes) > 0 {
			outputs = append(outputs, replica.Output{Relation: c.Relation.Name, Changes: changes})
		}
	}
	if w.Returned != nil {
		w.CollectReturned(tx.Open(), true)
	}
	w.Clear()
	w.FinishWith(tx, nil)
	w.Outcome.Failures = w.Failures.Reported
	return outputs
}

// checkTimed refuses a post that has an event with no time. Leaving that out would take it from the views that need none, too.
func (e *Engine) checkTimed(shipment *replica.Shipment) error {
	for _, output := range shipment.Outputs {
		if topic := e.split.Topics[output.Relation]; topic.EventTime != "" && slices.ContainsFunc(output.Changes, isTimeless(topic)) {
			return problem.New(problem.BadEvent, "%s", describeTimeless(topic))
		}
	}
	return nil
}

// ship holds no lock while it waits for Kafka.
func (e *Engine) ship(ctx context.Context, shipment *replica.Shipment, table *catalog.Relation, source *connector.Events) error {
	if source == nil { // a source's rows with no time have been set aside already
		if err := e.checkTimed(shipment); err != nil {
			return err
		}
	} else {
		shipment.Source = table.Name
		if table.Link.Traits.Kafka && source.Position != nil {
			if err := json.Unmarshal(source.Position, &shipment.Share); err != nil {
				return err
			}
		}
	}
	if len(shipment.Outputs) > 0 {
		if err := e.role.Edge.Forward(ctx, shipment); err != nil {
			return err
		}
	}
	relations := e.DB.Catalog().ByName
	for _, output := range shipment.Outputs {
		if r := relations[output.Relation]; r.Source.Streamed {
			r.Runtime.Changes.Add(int64(len(output.Changes)))
		}
	}
	if source != nil {
		e.DB.Write(func(tx *commit.WriteTx) { tx.SavePosition(table, source) })
	}
	return nil
}
