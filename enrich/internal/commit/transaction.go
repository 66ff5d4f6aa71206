package commit

import (
	"context"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/disk"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/store"
)

// A Tx is the right to change the state of some pipelines. It is valid only within Transact.
//
// It gathers one or more transactions that become durable together. Other pipelines commit meanwhile, so these get
// their numbers only at the end, and what they write to the engine's own maps waits until then.
type Tx struct {
	StateTx
	// Catalog gives the routes.
	Catalog *catalog.Catalog
	// Lingers says that more commits are about to follow, so that they may share a sync.
	Lingers bool

	flow *Flow
	// id tells it from every other Tx, and is 0 while it is not in use.
	id     uint64
	groups []*store.Group
	// locked lists the pipelines that it must unlock.
	locked []*pipeline
	// failures is set once it has the pipeline of joinery_errors, to a catalog that has that as it is.
	failures *catalog.Catalog

	batch *journal.Batch
	// ahead gives, for some sets, how many of their blocks LogAhead has put in the batch.
	ahead map[*change.Set]int
	// open counts the transactions before the open one. used and logged count those up to the last that does anything,
	// and up to the last that has a record.
	open, used, logged uint64
	bytes              int64
	facts              map[fact][]byte
	numbered           []numberedWork
	changed            map[*catalog.Relation]loggedChanges
	logDeltas          func(blob []byte)
}

// A fact is a key of one of the engine's own maps.
type fact struct {
	id  uint64
	key string
}

type numberedWork struct {
	transaction uint64
	work        func(*WriteTx)
}

type loggedChanges struct {
	lastTransaction uint64
	count           int64
}

// Transact runs work on the pipelines of a hold, and commits it. It returns the last transaction written by anyone, for
// the caller to await once it has released the hold.
//
// Work must make no network call. If it is abandoned, as for Interruptible, all that it has done is rolled back.
func (flow *Flow) Transact(ctx context.Context, hold *Hold, work func(*Tx)) (uint64, error) {
	db, tx := flow.DB, &flow.tx
	defer tx.end()
	if err := tx.begin(ctx, hold); err != nil {
		return 0, err
	}
	db.Latch.Check()
	defer db.Latch.TripOnPanic()
	err := flow.Interruptible(ctx, hold, func() {
		work(tx)
		for _, g := range tx.groups {
			g.FlushDeltas()
		}
		tx.wrote(tx.batch.Finish())
	})
	if err != nil {
		tx.rollBack()
		return 0, err
	}
	flow.countFailures()
	return tx.commit(), nil
}

func (tx *Tx) connect(flow *Flow) {
	tx.db, tx.flow, tx.batch = flow.DB, flow, flow.DB.Journal.NewBatch()
	tx.logDeltas = func(blob []byte) { tx.log(catalog.DeltasChannel, 0, blob, false) }
}

func (tx *Tx) begin(ctx context.Context, hold *Hold) error {
	tx.Catalog, tx.id = hold.Catalog, tx.db.begun.Add(1)
	failures := tx.db.published.Load().failures()
	for _, p := range hold.written {
		if !slices.Contains(hold.locked, p) {
			if err := p.state.Lock(ctx); err != nil {
				return err
			}
			tx.locked = append(tx.locked, p)
		}
		tx.include(p)
		if p == failures {
			tx.failures = hold.Catalog
		}
	}
	tx.seq = tx.db.seq.Load()
	return nil
}

func (tx *Tx) include(p *pipeline) {
	p.busySince.Store(time.Now().UnixNano())
	tx.pipelines = append(tx.pipelines, p)
	tx.Adopt(p.state)
}

// Adopt makes state that was built aside, and has been flushed, part of what the transaction may change.
func (tx *Tx) Adopt(g *store.Group) {
	tx.db.store.Live.Begin(g, tx.logDeltas)
	tx.groups = append(tx.groups, g)
}

// Follow has the rest of the work go by the catalog that it will publish.
func (tx *Tx) Follow(next *catalog.Catalog) {
	tx.Catalog = next
	if tx.failures != nil {
		tx.failures = next
	}
}

// lockFailures adds the pipeline of joinery_errors. Whoever has that waits for no other, so this cannot deadlock.
func (tx *Tx) lockFailures() {
	if tx.failures != nil {
		return
	}
	p, c, err := tx.db.lockState(tx.flow.budget.ctx, catalog.FailuresMap)
	if err != nil {
		Abandon(err)
	}
	tx.failures, tx.locked = c, append(tx.locked, p)
	tx.include(p)
}

// keptFacts bounds the maps that a Tx keeps for the next.
const keptFacts = 1024

func (tx *Tx) end() {
	for _, p := range tx.pipelines {
		p.busySince.Store(0)
	}
	unlockAll(tx.locked)
	tx.batch.Reset()
	if len(tx.facts) > keptFacts {
		tx.facts = nil
	}
	clear(tx.facts)
	clear(tx.changed)
	tx.pipelines, tx.locked, tx.groups, tx.numbered = emptied(tx.pipelines), emptied(tx.locked), emptied(tx.groups), emptied(tx.numbered)
	tx.Catalog, tx.failures, tx.Lingers, tx.ahead = nil, nil, false, nil
	tx.id, tx.open, tx.used, tx.logged, tx.bytes = 0, 0, 0, 0, 0
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// Open returns how many of the commit's transactions come before the open one.
func (tx *Tx) Open() uint64 { return tx.open }

// Next starts another transaction within the same commit, unless the open one has done nothing.
func (tx *Tx) Next() { tx.open = tx.used }

// Numbered runs work at the commit, when the open transaction has its number. It must be quick, since all commits wait for it.
func (tx *Tx) Numbered(work func(*WriteTx)) {
	tx.numbered, tx.used = append(tx.numbered, numberedWork{tx.open, work}), tx.open+1
}

// AtEnd is Numbered for work that needs no transaction of its own.
func (tx *Tx) AtEnd(work func(*WriteTx)) {
	tx.numbered = append(tx.numbered, numberedWork{max(tx.used, 1) - 1, work})
}

// Get returns one value of one of the engine's own maps, or nil. Only the pipeline that a key is about may write it.
func (tx *Tx) Get(id uint64, key []byte) []byte {
	if value, written := tx.facts[fact{id, string(key)}]; written {
		return value
	}
	return tx.db.Get(id, key)
}

// Put sets one value of one of the engine's own maps, or deletes it if it is nil. It keeps the value.
func (tx *Tx) Put(id uint64, key, value []byte) {
	if tx.facts == nil {
		tx.facts = map[fact][]byte{}
	}
	tx.facts[fact{id, string(key)}] = value
}

// Cursor is Get for the cursors' map.
func (tx *Tx) Cursor(key []byte) []byte { return tx.Get(catalog.CursorsMap, key) }

// log adds a record to the open transaction.
func (tx *Tx) log(channel uint64, time int64, payload []byte, more bool) {
	tx.used, tx.logged = tx.open+1, tx.open+1
	tx.flow.budget.logged += int64(len(payload))
	tx.flow.checkSize()
	tx.bytes += int64(len(payload))
	tx.wrote(tx.batch.Add(journal.Record{Seq: tx.open, Channel: channel, Time: time, More: more, Payload: payload}))
}

// wrote takes the outcome of a write to the batch, which is no part of the log yet.
func (tx *Tx) wrote(err error) {
	if disk.IsFull(err) {
		Abandon(tx.flow.errNoDisk())
	}
	tx.db.Latch.Must(err)
}

func (tx *Tx) logSet(channel uint64, set *change.Set) {
	set.BlocksFrom(tx.ahead[set], func(b change.Block, time int64, last bool) bool {
		tx.log(channel, time, b, !last)
		return true
	})
}

// LogAhead writes most of a set to the flow's next commit, while no lock is held. The set may still grow. That commit
// must log it in its first transaction, and then writes only the rest.
func (flow *Flow) LogAhead(ctx context.Context, channel uint64, set *change.Set) error {
	tx := &flow.tx
	if tx.ahead == nil {
		tx.ahead = map[*change.Set]int{}
	}
	return Abandonable(func() error {
		set.BlocksFrom(tx.ahead[set], func(b change.Block, time int64, last bool) bool {
			if !last {
				tx.log(channel, time, b, true)
				tx.ahead[set]++
			}
			return ctx.Err() == nil
		})
		tx.wrote(tx.batch.Finish())
		return ctx.Err()
	})
}

// LogChanges adds all of a relation's changes to the open transaction.
func (tx *Tx) LogChanges(r *catalog.Relation, set *change.Set) {
	if set.Len() == 0 {
		return
	}
	tx.flow.running = r
	tx.logSet(r.ID, set)
	if tx.changed == nil {
		tx.changed = map[*catalog.Relation]loggedChanges{}
	}
	tx.changed[r] = loggedChanges{tx.open, tx.changed[r].count + int64(set.Len())}
}

// commit numbers the transactions, and appends them to the log.
func (tx *Tx) commit() uint64 {
	db := tx.db
	seq := db.write(tx.Lingers, tx.groups, func(w *WriteTx) {
		if tx.logged > 0 {
			db.Journal.AppendBatch(tx.batch, w.first)
			db.countLogged(tx.bytes)
			w.seq = w.first + tx.logged - 1
		}
		for r, changed := range tx.changed {
			r.Runtime.LastChange.Store(max(r.Runtime.LastChange.Load(), w.first+changed.lastTransaction))
			if r.Kind != catalog.Sink {
				r.Runtime.Changes.Add(changed.count)
			}
		}
		for f, value := range tx.facts {
			if value == nil {
				w.Map(f.id).Delete([]byte(f.key))
			} else {
				w.Put(f.id, []byte(f.key), value)
			}
		}
		for _, n := range tx.numbered {
			w.open = w.first + n.transaction
			n.work(w)
		}
		w.open = w.first + max(tx.used, 1) - 1
	})
	for _, p := range tx.pipelines {
		db.store.Live.Tidy(p.state)
	}
	return seq
}

// rollBack takes the pipelines back to their last commit.
func (tx *Tx) rollBack() {
	db := tx.db
	db.Sync()
	for _, p := range tx.pipelines {
		db.store.Live.RollBack(p.state, db.replayDeltas)
		for _, r := range p.Members {
			if r.Program != nil && !r.IsStopped() {
				r.Program.Restart(r.Query, tx.id)
			} else if r.Rows != nil {
				r.Runtime.RowCount.Store(storedRowCount(db.Get(catalog.StatusMap, IDKey(r.ID))))
			}
		}
	}
}

// replayDeltas reads the durable deltas after a transaction.
func (db *DB) replayDeltas(after uint64, apply func(seq uint64, blob []byte)) {
	cursor, last := db.Journal.Read(catalog.DeltasChannel, after), db.Journal.Synced()
	cursor.Repeats = true
	defer cursor.Close()
	for {
		record, ok, err := cursor.Next()
		db.Latch.Must(err)
		if !ok || record.Seq > last {
			return
		}
		apply(record.Seq, record.Payload)
	}
}
