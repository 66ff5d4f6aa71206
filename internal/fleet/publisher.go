package fleet

import (
	"context"
	"fmt"
	"hash/maphash"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/replicated"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// topicWriter is the only writer of a compacted topic.
type topicWriter struct {
	*producer
	topic string
	recordBatch
	// held has a hash of the value of each key that the topic had when it was taken over.
	held map[string]uint64
	seed maphash.Seed
}

// takeOver fences the topic's last writer, and then reads what that left.
func (b *broker) takeOver(ctx context.Context, topic string) (w *topicWriter, err error) {
	w = &topicWriter{topic: topic, held: map[string]uint64{}, seed: maphash.MakeSeed()}
	if w.producer, err = b.openProducer(ctx, topic); err != nil {
		return nil, err
	}
	err = b.readAll(ctx, topic, func(key string, value []byte) {
		w.held[key] = maphash.Bytes(w.seed, value)
		if value == nil {
			delete(w.held, key)
		}
	})
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// addIfNew leaves out a record that the topic has already.
func (w *topicWriter) addIfNew(record *kgo.Record) {
	hash, known := w.held[string(record.Key)]
	delete(w.held, string(record.Key))
	if !known || hash != maphash.Bytes(w.seed, record.Value) {
		w.add(record)
	}
}

// deleteRest deletes the keys that addIfNew has not met.
func (w *topicWriter) deleteRest(ctx context.Context) error {
	for key := range w.held {
		w.add(&kgo.Record{Topic: w.topic, Key: []byte(key)})
		if err := w.flush(ctx, false); err != nil {
			return err
		}
	}
	w.held = nil
	return w.flush(ctx, true)
}

// flush commits the records so far if they fill a transaction, or complete one.
func (w *topicWriter) flush(ctx context.Context, complete bool) error {
	if len(w.records) == 0 || (!complete && w.bytes < transactionBytes) {
		return nil
	}
	records := w.records
	w.recordBatch = recordBatch{}
	return w.commit(ctx, records, nil)
}

// publisher keeps a topic equal to a table that every replica holds.
type publisher struct {
	engine *replicated.Engine
	broker *broker
	table  string
	topic  *replica.Topic
}

// run calls working once the topic is equal, and follows the table until an error.
func (p *publisher) run(ctx context.Context, working func()) error {
	reader, err := p.engine.Reader(enrich.KindTable, p.table)
	if err != nil {
		return err
	}
	if err := p.checkCollations(reader.Info().Schema); err != nil {
		return err
	}
	// Part of a table would make the job retract the rest.
	if err := p.engine.AwaitBacklog(ctx, p.table); err != nil {
		return err
	}
	out, err := p.broker.takeOver(ctx, p.topic.Name)
	if err != nil {
		return err
	}
	defer out.close()
	// The last leader's copy may be newer than this one's, and the topic must not go back.
	if len(out.held) > 0 && reader.Info().Refreshable {
		if _, err := p.engine.Refresh(ctx, p.table, false); err != nil {
			return fmt.Errorf("the topic stays as it is until a refresh succeeds: %w", err)
		}
	}
	records := newRecordWriter(p.topic)
	seq, err := reader.Snapshot(admission.Exempt(ctx), func(part *changelog.Part) error {
		if err := records.write(part.Changes, out.addIfNew); err != nil {
			return err
		}
		return out.flush(ctx, false)
	})
	if err == nil {
		err = out.deleteRest(ctx)
	}
	if err != nil {
		return err
	}
	working()
	changes := reader.Changes(seq)
	defer changes.Close()
	for ctx.Err() == nil {
		changed := reader.Changed()
		if err := p.checkCollations(reader.Info().Schema); err != nil {
			return err
		}
		part, err := changes.Next()
		if part != nil {
			err = records.write(part.Changes, out.add)
		}
		if err == nil { // transactions that are waiting go together
			err = out.flush(ctx, part == nil)
		}
		if err != nil {
			return err
		}
		if part == nil {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// checkCollations refuses a table whose collations are no longer those for which the job was written.
func (p *publisher) checkCollations(schema *row.Schema) error {
	for _, column := range schema.Columns {
		known, now := p.topic.Collations[column.Name], column.Type.Collation
		if known != "" && now != nil && now.Name != known {
			return fmt.Errorf("the collation of %s is now %s; restart the replicas with new data folders, so that the job follows it", column.Name, now.Name)
		}
	}
	return nil
}
