package operator

import (
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/keyset"
)

// Remote finds rows in another system. A request asks for each key once, ahead of the committer,
// and keeps the answers: every view then sees the same, and the committer needs no network.
type Remote struct {
	// Fetch asks for keys. Its error is ready to be shown.
	Fetch func(tx *Tx, request connector.Request, found func(key int, encoded []byte)) error
}

// Asking is the state of a request's lookups that outlasts one run through the operators.
type Asking struct {
	// Allowed is set while the run may wait: for the network, or to retry.
	Allowed bool
	// Refusal is why a lookup could not be answered. The run's output must then be discarded.
	Refusal error
	// RetryAfter asks for the run to be made again after a pause, and Retries counts the times it has been.
	RetryAfter time.Duration
	Retries    int

	answers []*answers
	spare   []*answers
}

// answers holds the rows of each key that was asked for, as a chain in the order found.
type answers struct {
	remote *Remote
	keys   keyset.Set
	chains []chain
	rows   []foundRow

	ofProbe, asked []int
	request        [][]byte
}

type chain struct {
	first, last int32 // in rows, or -1
	retries     int   // when it was asked; -1 if it has not been
}

type foundRow struct {
	encoded []byte
	next    int32
}

// Forget drops the answers, for another request.
func (a *Asking) Forget() {
	for _, known := range a.answers {
		known.keys.Reset()
		clear(known.rows)
		known.remote, known.chains, known.rows = nil, known.chains[:0], known.rows[:0]
	}
	*a = Asking{answers: a.answers[:0], spare: append(a.spare, a.answers...)}
}

func (a *Asking) answersOf(r *Remote) *answers {
	for _, known := range a.answers {
		if known.remote == r {
			return known
		}
	}
	known := borrow(&a.spare)
	known.remote, a.answers = r, append(a.answers, known)
	return known
}

// Find implements Finder.
func (r *Remote) Find(tx *Tx, p *Probe) {
	known := tx.Asking.answersOf(r)
	known.ofProbe, known.asked = known.ofProbe[:0], known.asked[:0]
	for i := range p.Len() {
		k, isNew := known.keys.Add(p.Key(i))
		known.ofProbe = append(known.ofProbe, k)
		if isNew {
			known.chains = append(known.chains, chain{-1, -1, -1})
		}
		if c := &known.chains[k]; tx.Asking.Allowed && c.first < 0 && c.retries < tx.Asking.Retries {
			c.retries, known.asked = tx.Asking.Retries, append(known.asked, k)
		}
	}
	had := len(known.rows)
	if len(known.asked) > 0 && tx.Asking.Refusal == nil {
		tx.Asking.Refusal = known.fetch(tx)
	}
	prefetchRows(known.rows[had:])
	for i, k := range known.ofProbe {
		if known.chains[k].retries < 0 {
			p.unanswered = append(p.unanswered, i)
		}
		for at := known.chains[k].first; at >= 0; at = known.rows[at].next {
			p.Found(known.rows[at].encoded)
		}
		p.Done()
	}
}

// prefetchRows brings back, all together, the rows that left the processor's cache during a wait for others.
// It returns a sum only so that its loads are not optimised away.
//
//go:noinline
func prefetchRows(rows []foundRow) (sum byte) {
	for i := range rows {
		if b := rows[i].encoded; len(b) > 0 {
			sum += b[0] + b[min(len(b)/2, 64)] + b[min(len(b)-1, 128)]
		}
	}
	return sum
}

func (known *answers) fetch(tx *Tx) error {
	known.request = known.request[:0]
	for _, k := range known.asked {
		known.request = append(known.request, known.keys.Key(k))
	}
	return known.remote.Fetch(tx, connector.Request{Keys: known.request, Retry: tx.Asking.Retries > 0}, func(i int, encoded []byte) {
		c, at := &known.chains[known.asked[i]], int32(len(known.rows))
		known.rows = append(known.rows, foundRow{encoded, -1})
		if c.first < 0 {
			c.first = at
		} else {
			known.rows[c.last].next = at
		}
		c.last = at
	})
}
