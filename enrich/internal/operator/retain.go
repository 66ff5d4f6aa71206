package operator

import (
	"github.com/joinery/joinery/internal/keyhash"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// Retain holds the rows that its input forgets, so that what is above it does not lose them. It stands over
// the scan of a view that has a TTL, and at the end of a query whose sink cannot do without those rows.
//
// Delta rule: changes pass through, and forgotten rows do not. A held row goes when its key comes back, or when
// the Retain's own TTL ends. It is then forgotten in turn, so that a total above keeps it.
//
// State: with a key, the time at which each row was forgotten and the row, by key. Otherwise each row's count.
type Retain struct {
	Input Operator
	Width int
	// Key is nil if the rows have none.
	Key  []int
	Held *store.Map
	// Queue, with a TTL, has the held rows' keys in the order that they were forgotten.
	Queue *Chain
	// Last marks the end of a query. There a row whose key comes back is retracted, so that the sink sees an update.
	Last bool

	key, value []byte
}

// Apply implements Operator.
func (r *Retain) Apply(tx *ApplyContext, emit Emit) {
	if !tx.Forgetting {
		r.Input.Apply(tx, func(in *row.Batch) {
			if r.Last {
				r.displace(&tx.Env, in, emit)
			}
			emit(in)
		})
		return
	}
	r.Input.Apply(tx, func(in *row.Batch) { r.hold(&tx.Env, in) })
	if r.Key != nil && !r.Last {
		// The rows whose keys come back in the next run are forgotten now. A Scan can be read twice.
		r.Input.(Scan).changes(tx, func(in *row.Batch) { r.displace(&tx.Env, in, emit) })
	}
	if r.Queue != nil && tx.Expiring {
		r.expire(tx, emit)
	}
}

func (r *Retain) hold(env *Env, in *row.Batch) {
	for i, weight := range in.Weights {
		if r.Key == nil {
			r.key = row.AppendRow(r.key[:0], in.Row(i))
			AddCount(r.Held, r.key, -weight)
		} else {
			r.key = row.AppendKey(r.key[:0], in.Row(i), r.Key)
			r.value = row.AppendRow(le.AppendUint64(r.value[:0], uint64(env.Now.Int())), in.Row(i))
			r.Held.Put(r.key, r.value)
		}
		if r.Queue != nil {
			r.Queue.add(env, keyhash.Of(nil), nil, r.key, -weight)
		}
	}
	if r.Queue != nil {
		r.Queue.flush()
	}
}

// displace gives up the held rows that have the key of a row being inserted.
func (r *Retain) displace(env *Env, in *row.Batch, emit Emit) {
	out := env.Batch(r.Width)
	for i, weight := range in.Weights {
		if weight < 0 || r.Key == nil {
			continue
		}
		r.key = row.AppendKey(r.key[:0], in.Row(i), r.Key)
		if held := r.Held.Get(r.key); held != nil {
			row.DecodeRow(out.Add(-1), env.Arena.Copy(held[timeSize:]).Bytes())
			r.Held.Delete(r.key)
		}
	}
	env.finish(out, emit)
}

func (r *Retain) expire(tx *ApplyContext, emit Emit) {
	out := tx.Batch(r.Width)
	for _, e := range r.Queue.takeExpired(tx) {
		if r.Key == nil {
			AddCount(r.Held, e.encoded, -e.weight)
			row.DecodeRow(out.Add(-e.weight), e.encoded)
		} else if held := r.Held.Get(e.encoded); held != nil && int64(le.Uint64(held)) == e.time {
			row.DecodeRow(out.Add(-1), tx.Arena.Copy(held[timeSize:]).Bytes())
			r.Held.Delete(e.encoded)
		}
		flushIfFull(out, emit)
	}
	tx.finish(out, emit)
}

// Rows implements Lister.
func (r *Retain) Rows(rd *ReadContext, emit Emit) {
	listInTurn(rd, []Listing{r.Input.(Lister).Rows, r.HeldRows}, emit)
}

// HeldRows emits the rows that it holds, as Rows does.
func (r *Retain) HeldRows(rd *ReadContext, emit Emit) {
	out := rd.Batch(r.Width)
	rd.scan(r.Held, func(key, value []byte) {
		if r.Key == nil {
			row.DecodeRow(out.Add(countOf(value)), key)
		} else {
			row.DecodeRow(out.Add(1), value[timeSize:])
		}
		flush(out, emit)
	})
	rd.Release(out)
}
