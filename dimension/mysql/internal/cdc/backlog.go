package cdc

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/lookup"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

// backlog is what a tracker holds at one moment.
type backlog struct {
	loss    loss
	key     []int
	due     map[string]*pendingKey
	layouts []*logLayout
}

func (b backlog) isLost() bool { return !b.loss.at.IsZero() }

// backlog removes nothing from the tracker; acknowledge does that.
func (k *tracker) backlog() backlog {
	k.mu.Lock()
	defer k.mu.Unlock()
	b, now := backlog{loss: k.loss, key: k.key, due: map[string]*pendingKey{}}, time.Now()
	for key, change := range k.pending {
		if !change.due.After(now) || change.invisible.Load() {
			b.due[key] = change
		}
	}
	if len(b.due) > 0 && !k.forCache {
		// Any recent transaction may become visible with this snapshot, which must then read all of its keys.
		for key, change := range k.pending {
			if now.Sub(change.seen) < commitGrace {
				b.due[key] = change
			}
		}
	}
	if k.layouts == nil && !b.isLost() {
		b.loss.at = now // the table is being altered, so no key can be read
	} else if len(b.due) > 0 {
		b.layouts = slices.Collect(maps.Values(k.layouts))
	}
	return b
}

// resumePoint returns at, or the start of an earlier transaction with a pending key that is not among done.
func (k *tracker) resumePoint(at binlog.Position, done map[*pendingKey]bool) binlog.Position {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, change := range k.pending {
		if !done[change] && change.start.Before(at) {
			at = change.start
		}
	}
	return at
}

// acknowledge removes the keys that are done, and puts off the others by the next of the pauses, while there is one.
func (k *tracker) acknowledge(handled map[string]*pendingKey, done map[*pendingKey]bool, pauses []time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	for key, change := range handled {
		switch {
		case k.pending[key] != change:
		case done[change]:
			delete(k.pending, key)
		case change.due.After(now): // it was read early
		case change.attempts == len(pauses):
			delete(k.pending, key)
		default:
			change.due = now.Add(pauses[change.attempts])
			change.attempts++
		}
	}
	if len(k.pending) == 0 {
		k.pending = map[string]*pendingKey{} // a map never shrinks
		return
	}
	next := now.Add(pauses[len(pauses)-1])
	for _, change := range k.pending {
		if change.due.Before(next) {
			next = change.due
		}
	}
	k.alarm.Reset(max(next.Sub(now), 0))
}

// clearLoss records that everything has been read since a loss, unless there has been another.
func (k *tracker) clearLoss(l loss) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loss.count == l.count {
		k.loss.at = time.Time{}
	}
	retry.Wake(k.wake)
}

// storedAmong leaves out the METADATA columns.
func storedAmong(t *table.Source, schema *row.Schema, columns []int) []int {
	return slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return t.IsMetadata(schema.Columns[i].Name) })
}

// readKeys emits the rows of the keys that are due, and returns their fingerprints under their own keys,
// which a collation may let differ from those asked for.
func readKeys(ctx context.Context, conn *mysqlconn.Conn, k *tracker, work backlog, emit func(*row.Batch) error) (map[string]fingerprint, error) {
	stored := storedAmong(k.table, k.schema, work.key)
	found, by := make(map[string]fingerprint, len(work.due)), partial.NewMatcher(k.schema, stored)
	one := &row.Batch{}
	var key, scratch []byte
	for layout, keys := range work.keysByShard(k.schema, stored) {
		q, err := lookup.NewQuery(layout.source, by, keys, func(_ int, values []row.Value) error {
			key = row.AppendKey(key[:0], values, work.key)
			found[string(key)], scratch = layout.fingerprint(scratch, values)
			one.Reset(len(values))
			one.Append(values, 1)
			return emit(one)
		})
		if err == nil {
			err = q.Run(ctx, conn, layout.sources)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// keysByShard gives the stored columns of each key, under the shards that may hold its row. A key that does not
// name its shard may have moved to any.
func (b backlog) keysByShard(schema *row.Schema, stored []int) map[*logLayout][][]byte {
	keys, values := map[*logLayout][][]byte{}, make([]row.Value, len(schema.Columns))
	for key := range b.due {
		table.DecodeKey(values, b.key, key)
		encoded := row.AppendKey(nil, values, stored)
		for _, layout := range b.layouts {
			elsewhere := slices.ContainsFunc(b.key, func(i int) bool {
				fixed := layout.columns[i].fixed
				return !fixed.IsNull() && fixed.Text() != values[i].Text()
			})
			if !elsewhere {
				keys[layout] = append(keys[layout], encoded)
			}
		}
	}
	return keys
}
