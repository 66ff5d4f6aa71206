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

// transport implements replica.Transport.
type transport struct {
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

func newTransport(b *broker, split *replica.Split) *transport {
	t := &transport{broker: b, split: split, mirrors: map[string]*progress{}, outboxes: map[string]*outbox{}}
	for table, topic := range split.Topics {
		if topic.Schema.Keyed() && topic.Writer != replica.Leader {
			t.mirrors[table] = new(progress)
		}
	}
	return t
}

func (t *transport) BrokerFault() string { return *t.broker.fault.Load() }
func (t *transport) JobFault() string    { return t.lease.fault() }

func (t *transport) Forward(_ context.Context, batch *replica.Batch) error {
	if fault := t.BrokerFault(); fault != "" {
		return problem.New(problem.Unavailable, "nothing was applied: %s", fault)
	}
	isOwn := func(server string) bool { return slices.Contains(t.broker.cluster.Servers, server) }
	// Offsets can join a transaction only on their own cluster. Elsewhere the source commits them afterwards.
	if offsets := batch.GroupOffsets; offsets != nil && !slices.ContainsFunc(offsets.Servers, isOwn) {
		batch.GroupOffsets = nil
	}
	p := &pendingWrite{Batch: batch, done: make(chan error, 1)}
	for _, output := range batch.Outputs {
		writer, known := t.writers.Load(output.Relation)
		if !known {
			writer, _ = t.writers.LoadOrStore(output.Relation, newRecordWriter(t.split.Topics[output.Relation]))
		}
		if err := writer.(*recordWriter).write(output.Changes, p.add); err != nil {
			return err
		}
	}
	if err := t.outbox(batch.Source).send(p); err != nil {
		return problem.From(err, problem.Unavailable)
	}
	return nil
}

func (t *transport) outbox(source string) *outbox {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outboxes[source] == nil {
		t.outboxes[source] = &outbox{broker: t.broker, keys: t.keys, id: "joinery." + t.broker.fleet + ".replica." + rand.Text()}
	}
	return t.outboxes[source]
}

// close is called once nothing is being forwarded.
func (t *transport) close() {
	for _, o := range t.outboxes {
		o.closeProducer()
	}
	t.broker.admin.Close()
}

func (t *transport) OpenReader(ctx context.Context, topic *replica.Topic, schema *row.Schema, from replica.Start) (replica.TopicReader, error) {
	plain := row.Schema{Columns: slices.Clone(schema.Columns)}
	for i := range plain.Columns {
		plain.Columns[i].Type.NotNull = false // earlier records may lack it
	}
	table, err := t.broker.source(topic.Name, connector.Definition{Name: topic.Name, Schema: plain}, nil)
	if err != nil {
		return nil, err
	}
	return table.Source.(replica.TopicSource).OpenReader(ctx, &plain, from)
}
