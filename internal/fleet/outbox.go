package fleet

import (
	"context"
	"slices"
	"sync"

	"github.com/joinery/joinery/internal/replica"
)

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
	var (
		all     recordBatch
		claimed []*replica.Batch
	)
	for _, p := range writes {
		all.records = append(all.records, p.records...)
		if p.Claim != nil {
			claimed = append(claimed, p.Batch)
		}
	}
	return o.producer.commit(ctx, all.records, func(ctx context.Context) error {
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
