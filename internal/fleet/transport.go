package fleet

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// transport implements replica.Transport.
type transport struct {
	broker *broker
	split  *replica.Split
	keys   *keys
	job    *job
	lease  *lease
	// mirrors and writers are by table or view.
	mirrors map[string]*progress
	writers map[string]*recordWriter

	mu sync.Mutex
	// outboxes has one for posts, under "", and one for each source, whose failures are its own.
	outboxes map[string]*outbox
}

func newTransport(b *broker, split *replica.Split) *transport {
	t := &transport{broker: b, split: split, mirrors: map[string]*progress{}, writers: map[string]*recordWriter{}, outboxes: map[string]*outbox{}}
	for table, topic := range split.Topics {
		t.writers[table] = newRecordWriter(topic)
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
		if err := t.writers[output.Relation].write(output.Changes, p.add); err != nil {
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

// outbox writes batches to Kafka, with all that are waiting in one transaction. The engine bounds how many there are.
type outbox struct {
	broker *broker
	keys   *keys
	id     string

	mu      sync.Mutex
	waiting []*pendingWrite
	sending bool
	// producer is nil until it is needed, and after a failure. Only the goroutine that is sending uses it.
	producer *producer
}

type pendingWrite struct {
	*replica.Batch
	recordBatch
	done chan error
}

// send waits even if the client has gone, so that the request's key is held for as long as it may yet commit.
func (o *outbox) send(p *pendingWrite) error {
	o.mu.Lock()
	o.waiting = append(o.waiting, p)
	if !o.sending {
		o.sending = true
		go o.drain()
	}
	o.mu.Unlock()
	return <-p.done
}

func (o *outbox) drain() {
	for writes := o.take(); len(writes) > 0; writes = o.take() {
		err := o.commit(writes)
		if err != nil {
			o.closeProducer()
		}
		for _, p := range writes {
			p.done <- err
		}
	}
}

func (o *outbox) take() (writes []*pendingWrite) {
	o.mu.Lock()
	defer o.mu.Unlock()
	count := 0
	for bytes := 0; count < len(o.waiting) && bytes < transactionBytes; count++ {
		bytes += o.waiting[count].bytes
	}
	writes, o.waiting = o.waiting[:count], slices.Clone(o.waiting[count:])
	o.sending = count > 0
	return writes
}

func (o *outbox) closeProducer() {
	if o.producer != nil {
		o.producer.close()
		o.producer = nil
	}
}

func (o *outbox) commit(writes []*pendingWrite) (err error) {
	ctx := context.Background()
	if o.producer == nil {
		if o.producer, err = o.broker.openProducer(ctx, o.id); err != nil {
			return err
		}
	}
	var records []*kgo.Record
	var claimed []*replica.Batch
	for _, p := range writes {
		records = append(records, p.records...)
		if p.Claim != nil {
			claimed = append(claimed, p.Batch)
		}
	}
	return o.producer.commit(ctx, records, func(ctx context.Context) error {
		if position := writes[0].GroupOffsets; position != nil { // a source sends one at a time
			return o.producer.addOffsets(ctx, position)
		}
		if len(claimed) == 0 {
			return nil
		}
		// The counter moves first: whoever sees a ticket must find its transaction under way, or over.
		ticket, err := o.producer.ticket(ctx)
		if err != nil {
			return err
		}
		return o.keys.addTicket(ctx, ticket, claimed)
	})
}

// A mirror is the source of a table that holds a copy of a compacted topic. It first reads up to where the topic
// ended when the replica started, since until then the table may lack rows that were acknowledged.
type mirror struct {
	backlog, live connector.Source
	*progress
}

type progress struct{ caughtUp, failed atomic.Bool }

func (t *transport) mirrorConnector() connector.Factory {
	declare := func(connector.Definition) connector.Traits { return connector.Traits{Source: true} }
	return connector.Factory{Declare: declare, Open: t.newMirror}
}

func (t *transport) newMirror(def connector.Definition) (connector.Table, error) {
	if t.mirrors[def.Name] == nil {
		return connector.Table{}, problem.New(problem.BadSQL, "the connector '%s' is Joinery's own", replica.Connector)
	}
	topic := t.split.Topics[def.Name].Name
	backlog, err := t.broker.source(topic, def, map[string]string{"scan.bounded.mode": "latest-offset"})
	if err != nil {
		return backlog, err
	}
	live, err := t.broker.source(topic, def, nil)
	return connector.Table{Source: mirror{backlog.Source, live.Source, t.mirrors[def.Name]}}, err
}

func (mirror) Close() error { return nil }

func (m mirror) Run(ctx context.Context, schema *row.Schema, position []byte, emit func(connector.Events) error) error {
	if !m.caughtUp.Load() {
		err := m.backlog.Run(ctx, schema, position, func(events connector.Events) error {
			if events.Position != nil {
				position = events.Position
			}
			return emit(events)
		})
		m.failed.Store(err != nil)
		if err != nil {
			return err
		}
		m.caughtUp.Store(true)
	}
	return m.live.Run(ctx, schema, position, emit)
}

// IsBehind implements replica.Transport.
func (t *transport) IsBehind(table string) bool {
	return t.mirrors[table] != nil && !t.mirrors[table].caughtUp.Load()
}

// awaitMirrors keeps a starting replica from serving part of a view. With Kafka down, it serves what it has.
func (t *transport) awaitMirrors(ctx context.Context) {
	for _, m := range t.mirrors {
		for !m.caughtUp.Load() && !m.failed.Load() && t.BrokerFault() == "" {
			if retry.Sleep(ctx, 10*time.Millisecond) != nil {
				return
			}
		}
	}
}
