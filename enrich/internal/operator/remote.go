package operator

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/keyset"
)

// Remote finds rows in another system. A request asks for each key once, ahead of the transaction,
// and keeps the answers: every view then sees the same, and the transaction needs no network.
type Remote struct {
	// Index's errors must be ready to be shown.
	Index connector.CachingIndex
	// Table and Columns tell it from other indexes, in the log of answers.
	Table   uint64
	Columns string
}

// IndexName returns the Columns of a Remote that is asked by some of its table's columns.
func IndexName(columns []int) string { return fmt.Sprint(columns) }

// IndexColumns reads what IndexName wrote.
func IndexColumns(name string) (columns []int) {
	for number := range strings.FieldsSeq(strings.Trim(name, "[]")) {
		column, _ := strconv.Atoi(number)
		columns = append(columns, column)
	}
	return columns
}

// RemoteLookups is the state of a request's lookups that outlasts one run through the operators.
//
// A run holds a lock that keeps tables still, so it should not wait for the network. Under Try, a lookup that lacks
// a key notes it and emits nothing. The caller then lets go of the lock, calls Fetch, and runs again.
// Outside Try and Block, lookups have only the answers that are kept.
type RemoteLookups struct {
	// Refusal is why a lookup could not be answered. The run's output must then be discarded.
	Refusal error
	// RetryAfter is the pause that a LOOKUP hint asks for before the run is made again.
	RetryAfter time.Duration

	mode lookupMode
	ctx  context.Context // of Block
	// retries counts the pauses so far, and fetches the calls of Fetch since the last.
	retries, fetches int
	// stalled holds the lookups that have lacked a key, and incomplete says that one did in this run.
	stalled    map[*Lookup]bool
	incomplete bool
	counts     []heldCounts

	answers, spare []*answers
	taken          bool // TakeAsked has listed them
}

type lookupMode uint8

const (
	answersOnly lookupMode = iota
	trying
	blocking
)

// heldCounts are a lookup's hits and misses in a run that may yet be discarded.
type heldCounts struct {
	of           *LookupCounts
	hits, misses int
}

// Try makes a run that has no effect but its output, and reports whether that is complete.
// If it is not, the caller must discard it and call Fetch.
func (r *RemoteLookups) Try(run func()) (complete bool) {
	r.RetryAfter, r.incomplete, r.counts = 0, false, r.counts[:0]
	r.mode = trying
	run()
	r.mode = answersOnly
	if r.incomplete {
		r.RetryAfter = 0 // whether to retry is decided once every key is answered
	}
	return !r.incomplete
}

// Keep adds the hits and misses of the last Try to its tables' counts.
func (r *RemoteLookups) Keep() {
	for _, held := range r.counts {
		held.of.add(held.hits, held.misses)
	}
}

func (r *RemoteLookups) count(of *LookupCounts, hits, misses int) {
	if r.mode == trying {
		r.counts = append(r.counts, heldCounts{of, hits, misses})
	} else {
		of.add(hits, misses)
	}
}

// Fetch asks for the keys that the last Try lacked, and sets Refusal if it cannot.
func (r *RemoteLookups) Fetch(ctx context.Context) {
	r.fetches++
	for _, known := range r.answers {
		r.fetch(ctx, known)
	}
}

// maxExtraFetches is how many more fetches a request makes than its chains of lookups can explain.
const maxExtraFetches = 2

// Converges reports whether another Try is worth making. Each Fetch gets a chain of lookups one step further, unless
// the keys change from run to run: they are random, or come from a table that is refreshed all the time.
func (r *RemoteLookups) Converges() bool { return r.fetches <= len(r.stalled)+maxExtraFetches }

// Block makes a run in which a lookup waits for the keys that it lacks, under whatever locks the caller holds.
func (r *RemoteLookups) Block(ctx context.Context, run func()) {
	r.RetryAfter = 0
	r.mode, r.ctx = blocking, ctx
	run()
	r.mode, r.ctx = answersOnly, nil
}

// Retry makes the next run ask again for the keys that found no row.
func (r *RemoteLookups) Retry() {
	r.retries++
	r.fetches, r.RetryAfter = 0, 0
}

// TakeAsked lists the indexes that have been asked. It does so only once for a request.
func (r *RemoteLookups) TakeAsked() (asked []*Remote) {
	for i := 0; i < len(r.answers) && !r.taken; i++ {
		asked = append(asked, r.answers[i].remote)
	}
	r.taken = true
	return asked
}

// EachAnswer visits each key that an index has answered, with the rows found under it.
func (r *RemoteLookups) EachAnswer(remote *Remote, visit func(key []byte, rows [][]byte)) {
	known := r.answersOf(remote)
	var rows [][]byte
	for k, c := range known.chains {
		rows = rows[:0]
		for at := c.first; at >= 0; at = known.rows[at].next {
			rows = append(rows, known.rows[at].encoded)
		}
		if c.retries >= 0 && !c.wanted {
			visit(known.keys.Key(k), rows)
		}
	}
}

// Reset drops the answers, for another request.
func (r *RemoteLookups) Reset() {
	for _, known := range r.answers {
		known.keys.Reset()
		clear(known.rows)
		known.remote = nil
		known.chains, known.rows, known.wanted = known.chains[:0], known.rows[:0], known.wanted[:0]
	}
	clear(r.stalled)
	*r = RemoteLookups{stalled: r.stalled, counts: r.counts[:0], answers: r.answers[:0], spare: append(r.spare, r.answers...)}
}

// stall notes that a lookup has left a batch out of the run.
func (r *RemoteLookups) stall(l *Lookup) {
	if r.stalled == nil {
		r.stalled = map[*Lookup]bool{}
	}
	r.stalled[l], r.incomplete = true, true
}

func (r *RemoteLookups) answersOf(remote *Remote) *answers {
	for _, known := range r.answers {
		if known.remote == remote {
			return known
		}
	}
	known := borrow(&r.spare)
	known.remote, r.answers = remote, append(r.answers, known)
	return known
}

func (r *RemoteLookups) fetch(ctx context.Context, known *answers) {
	if len(known.wanted) > 0 && r.Refusal == nil {
		request, found := known.request(known.wanted, r.retries)
		r.Refusal = known.remote.Index.Find(ctx, request, found)
	}
	for _, k := range known.wanted {
		known.chains[k].wanted = false
	}
	known.wanted = known.wanted[:0]
}

// answers holds the rows of each key that was asked for, as a chain in the order found.
type answers struct {
	remote *Remote
	keys   keyset.Set
	chains []chain
	rows   []foundRow
	// wanted lists the keys that the next fetch asks for.
	wanted []int

	ofProbe, asked, missed []int
	requested              [][]byte
}

type chain struct {
	first, last int32 // in rows, or -1
	retries     int32 // when it was asked; -1 if it has not been
	wanted      bool
}

type foundRow struct {
	encoded []byte
	next    int32
}

// Find implements Finder.
func (r *Remote) Find(tx *ApplyContext, p *Probe) {
	lookups := &tx.Remote
	known := lookups.answersOf(r)
	known.ofProbe, known.asked = known.ofProbe[:0], known.asked[:0]
	for i := range p.Len() {
		k, isNew := known.keys.Add(p.Key(i))
		known.ofProbe = append(known.ofProbe, k)
		if isNew {
			known.chains = append(known.chains, chain{first: -1, last: -1, retries: -1})
		}
		if c := &known.chains[k]; lookups.mode != answersOnly && c.first < 0 && int(c.retries) < lookups.retries {
			c.retries, known.asked = int32(lookups.retries), append(known.asked, k)
		}
	}
	if len(known.asked) > 0 {
		known.askCache(lookups.retries)
	}
	if lookups.mode == blocking {
		lookups.fetch(lookups.ctx, known)
	}
	for i, k := range known.ofProbe {
		if c := &known.chains[k]; c.retries < 0 || c.wanted {
			p.unanswered = append(p.unanswered, i)
		}
		for at := known.chains[k].first; at >= 0; at = known.rows[at].next {
			p.Found(known.rows[at].encoded)
		}
		p.Done()
	}
}

// askCache answers those of the asked keys that need no I/O, and leaves the others for a fetch.
func (known *answers) askCache(retries int) {
	request, found := known.request(known.asked, retries)
	known.missed = known.remote.Index.FindCached(request, found, known.missed[:0])
	for _, i := range known.missed {
		known.chains[known.asked[i]].wanted = true
		known.wanted = append(known.wanted, known.asked[i])
	}
}

// request returns the request for some keys, and the function that keeps its answers.
func (known *answers) request(keys []int, retries int) (connector.Request, func(int, []byte)) {
	known.requested = known.requested[:0]
	for _, k := range keys {
		known.requested = append(known.requested, known.keys.Key(k))
	}
	return connector.Request{Keys: known.requested, Retry: retries > 0}, func(i int, encoded []byte) {
		c, at := &known.chains[keys[i]], int32(len(known.rows))
		known.rows = append(known.rows, foundRow{encoded, -1})
		if c.first < 0 {
			c.first = at
		} else {
			known.rows[c.last].next = at
		}
		c.last = at
	}
}
