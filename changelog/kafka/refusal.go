package kafka

import (
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
)

// isRefusal reports whether the broker objects to the records themselves, and has stored none of them.
// InvalidMessage is what older brokers say of a record with no key in a compacted topic.
func isRefusal(err error) bool {
	code, _ := errors.AsType[kafkago.Error](err)
	return isTooLarge(err) || code == kafkago.InvalidRecord || code == kafkago.InvalidMessage || code == kafkago.InvalidTimestamp
}

func isTooLarge(err error) bool {
	return errors.Is(err, kafkago.MessageSizeTooLarge) || errors.Is(err, kafkago.RecordListTooLarge)
}

// refused explains the refusal of a record that was sent alone.
func (p *producer) refused(rec *record, cause error) error {
	which := fmt.Sprintf("the record of seq %d, index %d", rec.seq, rec.index)
	if key := p.round.key(rec); len(key) > 0 {
		which += ", key " + codec.Quote(string(key))
	}
	fix := "check the topic's configuration"
	switch isTime := errors.Is(cause, kafkago.InvalidTimestamp); {
	case isTooLarge(cause):
		fix = fmt.Sprintf("it has %d bytes, so raise the topic's max.message.bytes", rec.end-rec.start)
	case isTime && rec.time.IsNull():
		// The record is not at fault, so skipping it would only lose it.
		return fmt.Errorf("the broker refuses this server's time; check the clocks of both: %w", kafkago.InvalidTimestamp)
	case isTime:
		fix = fmt.Sprintf("its timestamp is %s, so raise the topic's message.timestamp.after.max.ms or message.timestamp.before.max.ms",
			rec.time.Time().UTC().Format(time.RFC3339))
	case p.sink.layout.key == nil:
		fix = "it has no key, which a compacted topic needs, so set 'key.format' and 'key.fields'"
	case rec.nullKey:
		fix = "its key is NULL, which a compacted topic does not take"
	}
	return fmt.Errorf("the broker refuses %s: %s: %w", which, fix, problem.Mark(cause, connector.ErrRejected))
}
