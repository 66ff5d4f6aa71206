package fleet

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// edge implements replica.Edge.
type edge struct {
	broker *broker
	split  *replica.Split
	keys   *keys
	job    *job
	lease  *lease
	// mirrors is by table.
	mirrors map[string]*progress

	writers sync.Map // by relation, its *recordWriter
	mu      sync.Mutex
	// outboxes has one for posts, under "", and one for each source, whose failures are its own.
	outboxes map[string]*outbox
}

func newEdge(b *broker, split *replica.Split) *edge {
	e := &edge{broker: b, split: split, mirrors: map[string]*progress{}, outboxes: map[string]*outbox{}}
	for table, topic := range split.Topics {
		if topic.Schema.Keyed() && topic.Writer != replica.Leader {
			e.mirrors[table] = new(progress)
		}
	}
	return e
}

func (e *edge) BrokerFault() string { return *e.broker.fault.Load() }
func (e *edge) JobFault() string    { return e.lease.fault() }
func (e *edge) JobLateRows() int64  { return e.job.lateRows.Load() }

func (e *edge) Forward(_ context.Context, shipment *replica.Shipment) error {
	if fault := e.BrokerFault(); fault != "" {
		return problem.New(problem.Unavailable, "nothing was applied: %s", fault)
	}
	// Offsets can join a transaction only on their own cluster. Elsewhere the source commits them afterwards.
	if share := shipment.Share; share != nil && !slices.ContainsFunc(share.Servers, func(s string) bool { return slices.Contains(e.broker.cluster.Servers, s) }) {
		shipment.Share = nil
	}
	p := &pendingWrite{Shipment: shipment, done: make(chan error, 1)}
	for _, output := range shipment.Outputs {
		writer, known := e.writers.Load(output.Relation)
		if !known {
			writer, _ = e.writers.LoadOrStore(output.Relation, newRecordWriter(e.split.Topics[output.Relation]))
		}
		if err := writer.(*recordWriter).write(output.Changes, p.add); err != nil {
			return err
		}
	}
	if err := e.outbox(shipment.Source).send(p); err != nil {
		return problem.From(err, problem.Unavailable)
	}
	return nil
}

func (e *edge) outbox(source string) *outbox {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.outboxes[source] == nil {
		e.outboxes[source] = &outbox{broker: e.broker, keys: e.keys, id: "joinery." + e.broker.fleet + ".replica." + rand.Text()}
	}
	return e.outboxes[source]
}

// close is called once nothing is being forwarded.
func (e *edge) close() {
	for _, o := range e.outboxes {
		o.closeProducer()
	}
	e.broker.admin.Close()
}

func (e *edge) Recording(relation string) replica.Recording {
	return recording{e.broker, e.split.Topics[relation].Name}
}

type recording struct {
	broker *broker
	topic  string
}

func (r recording) Play(ctx context.Context, schema *row.Schema, from replica.Start) (replica.Tape, error) {
	plain := row.Schema{Columns: slices.Clone(schema.Columns)}
	for i := range plain.Columns {
		plain.Columns[i].Type.NotNull = false // earlier records may lack it
	}
	table, err := r.broker.source(r.topic, connector.Definition{Name: r.topic, Schema: plain}, nil)
	if err != nil {
		return nil, err
	}
	tape, err := table.Source.(replica.Recording).Play(ctx, &plain, from)
	if err != nil {
		return nil, problem.From(err, problem.SourceFailed)
	}
	return failingTape{tape}, nil
}

// failingTape lets a client see why Kafka could not be read.
type failingTape struct{ replica.Tape }

func (t failingTape) Next(ctx context.Context, limit int) ([][]row.Value, error) {
	rows, err := t.Tape.Next(ctx, limit)
	if err != nil {
		return nil, problem.From(err, problem.SourceFailed)
	}
	return rows, nil
}
