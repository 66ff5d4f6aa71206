package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/row"
)

// A truncate goes to one partition, and the changes around it to all. So changes from after it may have been taken
// already, and changes from before it may still come. And a table may have the rows of several source tables.

const (
	maxTruncates = 100
	// sendingSkew is how much earlier than a truncate's record that of a later change may be dated.
	sendingSkew = 10 * time.Minute
)

// An origin is a source table. Its name is empty where the records do not give it.
type origin struct {
	Topic string `json:"topic"`
	Table string `json:"table,omitempty"`
}

func (o origin) matches(other origin) bool {
	return o.Topic == other.Topic && (o.Table == other.Table || o.Table == "" || other.Table == "")
}

type truncate struct {
	origin
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Millis    int64        `json:"millis"`
	Order     format.Order `json:"order"`
	// Pending says that the table still has the rows from before it.
	Pending bool `json:"pending,omitempty"`
}

var errUnordered = errors.New("the table was truncated in another partition at the same time, and nothing in the record says which came first")

// isTruncated reports whether a record came before a truncate of its table.
func (r *reading) isTruncated(record *kgo.Record, change *format.Change) (bool, error) {
	for i := range r.Truncates {
		t := &r.Truncates[i]
		if !t.matches(origin{record.Topic, change.Table}) {
			continue
		}
		if record.Partition == t.Partition {
			return record.Offset <= t.Offset, nil
		}
		order := change.Order.Compare(t.Order)
		if sentTogether := t.Order.Batch != 0 && t.Order.Batch == change.Order.Batch; order == 0 && !sentTogether {
			order = cmp.Compare(record.Timestamp.UnixMilli(), t.Millis)
		}
		if order == 0 && !change.Truncate {
			return true, errUnordered
		}
		return order <= 0, nil
	}
	return false, nil
}

// followChange notes what a changelog's record says besides its rows, and drops those if they have been truncated.
func (r *reading) followChange(p *partition, record *kgo.Record) error {
	if (p.head.Len() == 0 && !p.change.Truncate) || record.Value == nil { // a tombstone follows its delete in any case
		return nil
	}
	if truncated, err := r.isTruncated(record, &p.change); truncated {
		p.head.Truncate(0)
		return err
	}
	from := origin{record.Topic, p.change.Table}
	if !p.change.Truncate {
		r.noteOrigin(from)
		return nil
	}
	r.Truncates = slices.DeleteFunc(r.Truncates, func(t truncate) bool { return t.matches(from) })
	r.Truncates = append(r.Truncates[max(len(r.Truncates)+1-maxTruncates, 0):], truncate{
		origin: from, Partition: record.Partition, Offset: record.Offset, Millis: record.Timestamp.UnixMilli(), Order: p.change.Order, Pending: true,
	})
	return nil
}

func (r *reading) noteOrigin(from origin) {
	i := slices.IndexFunc(r.Origins, from.matches)
	if i >= 0 && r.Origins[i].Table == "" {
		r.Origins[i] = from
	} else if i < 0 && len(r.Origins) < 2 {
		r.Origins = append(r.Origins, from)
	}
}

func (r *reading) pendingTruncate() *truncate {
	if last := len(r.Truncates) - 1; last >= 0 && r.Truncates[last].Pending {
		return &r.Truncates[last]
	}
	return nil
}

func (r *reading) applyTruncate(ctx context.Context, t *truncate) error {
	from, err := r.listOffsets(ctx, r.ordered, earliestTime)
	if err == nil && !r.KnowsOrigins {
		err = r.findOrigins(ctx, from)
	}
	if err != nil {
		return err
	}
	t.Pending = false
	if slices.ContainsFunc(r.Origins, func(o origin) bool { return !o.matches(t.origin) }) {
		if expired, err := r.findExpired(ctx, from, nil); err != nil {
			return err
		} else if expired != "" {
			return r.setAside(t, expired)
		}
	} else if from, err = r.findLaterChanges(ctx, t); err != nil {
		return err
	}
	return r.keepOnly(func(list func(*row.Batch)) error {
		ofOtherTables := func(o origin, keys *row.Batch) {
			if !t.matches(o) {
				list(keys)
			}
		}
		return r.rereadTaken(ctx, from, visitor{keys: ofOtherTables, rows: func(record *kgo.Record, rows *row.Batch) {
			if record.Value == nil || rows.Len() == 0 {
				return
			}
			truncated, err := r.isTruncated(record, &r.decoder.change)
			if err != nil && len(r.rejected) < maxRejected {
				r.rejected = append(r.rejected, rejection(record, err))
			}
			if !truncated {
				list(rows)
			}
		}})
	})
}

// findLaterChanges returns offsets from which the truncate's other partitions may have changes that came after it.
func (r *reading) findLaterChanges(ctx context.Context, t *truncate) (map[*partition]int64, error) {
	others := slices.DeleteFunc(slices.Clone(r.ordered), func(p *partition) bool { return p.topic != t.Topic || p.number == t.Partition })
	return r.listOffsets(ctx, others, max(t.Millis-sendingSkew.Milliseconds(), 0))
}

// findOrigins learns the source tables of the records that were taken before the position named them.
func (r *reading) findOrigins(ctx context.Context, first map[*partition]int64) error {
	r.KnowsOrigins = true
	return r.rereadTaken(ctx, first, visitor{rows: func(record *kgo.Record, rows *row.Batch) {
		if rows.Len() > 0 {
			r.noteOrigin(origin{record.Topic, r.decoder.change.Table})
		}
	}})
}

// rereadTaken visits the records that have been taken, from an offset in each of some partitions.
func (r *reading) rereadTaken(ctx context.Context, from map[*partition]int64, visit visitor) error {
	for p, offset := range from {
		if err := r.reread(ctx, p, offset, p.next(), visit); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) setAside(t *truncate, expired string) error {
	r.rejected = append(r.rejected, connector.Rejection{Detail: fmt.Sprintf("%s, offset %d: the truncate is not applied, because the table has rows "+
		"of other source tables too, and the topic '%s' no longer has the records that tell them apart; read each source table into a table of its own",
		partitionID{t.Topic, t.Partition}, t.Offset, expired)})
	return r.flush()
}
