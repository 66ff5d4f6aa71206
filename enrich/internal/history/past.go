// Package history reads the past of tables and views from the log: their changes in commit order, the rows that a table
// had at a transaction, and the answers that a remote table gave. A new query replays these.
package history

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
)

// A Past is the history that a script sees. It is for one goroutine.
type Past struct {
	DB *commit.DB
	// Seq is the last transaction before the script began.
	Seq uint64
	// Lineage gives that of a table.
	Lineage func(table *catalog.Relation) commit.Lineage
	// Reading starts a reading of a relation's rows as of Seq.
	Reading func(r *catalog.Relation) *read.Reading
	// Unlogged gives what the script will log for a relation that it has created: its changes, and its versions.
	// Either may be nil.
	Unlogged func(r *catalog.Relation) (changes, versions *change.Set, isNew bool)
	// Edit, if set, takes what the script has erased out of each record.
	Edit func(journal.Place, []byte) []byte
	// Asked, if set, is told each key that a replay looks up in a remote table. One with no stored answer then misses.
	Asked func(index *operator.Remote, key []byte)

	// Err is the first failure to read. Every sequence ends early once it is set.
	Err error
	// Lost is a remote table that a replay has asked for an answer which an ERASE may have removed.
	Lost *catalog.Relation
	// fetched holds, by table, the answers that replays have had to ask for.
	fetched map[uint64]*change.Set
}

// Now is the transaction that the script's own work stands for.
func (p *Past) Now() uint64 { return p.Seq + 1 }

// KnownFrom returns the first transaction as of which a table's rows, or its answers, can still be told.
func (p *Past) KnownFrom(table *catalog.Relation) uint64 {
	log := p.DB.Journal
	return max(p.Lineage(table).Since, log.Floor(table.ID), log.Floor(commit.HistoryChannel(table.ID)))
}

// FirstLoad returns the transaction that completed a table's first rows. Older events see the table as it was then.
func (p *Past) FirstLoad(table *catalog.Relation) uint64 {
	l := p.Lineage(table)
	if l.Loading {
		return p.Now()
	}
	return max(l.Created, l.Loaded, l.FirstPost)
}

// Save logs the answers that replays have fetched, so that the next replay finds them.
func (p *Past) Save(tx *commit.Tx, next *catalog.Catalog) {
	for table, answers := range p.fetched {
		if next.ByID[table] != nil {
			tx.LogHistory(table, answers)
		}
	}
}

// Close frees what Save would log.
func (p *Past) Close() {
	for _, answers := range p.fetched {
		answers.Reset()
	}
}

func (p *Past) fail(err error) {
	if errors.Is(err, journal.ErrTrimmed) {
		err = problem.New(problem.Overloaded, "the history of a table was trimmed while the script read it; run the script again")
	}
	p.Err = cmp.Or(p.Err, err)
}

// A record is one of the log's, with the transaction that it stands for.
type record struct {
	seq     uint64
	time    int64
	payload []byte
}

// records reads a channel's transactions after one, up to another. It passes over those that are trimmed.
func (p *Past) records(channel, after, to uint64) iter.Seq[record] {
	return p.read(channel, after, to, true)
}

func (p *Past) read(channel, after, to uint64, skipTrimmed bool) iter.Seq[record] {
	return func(yield func(record) bool) {
		cursor := p.DB.Journal.Read(channel, after)
		cursor.SkipTrimmed, cursor.Edit = skipTrimmed, p.Edit
		defer cursor.Close()
		for p.Err == nil {
			next, ok, err := cursor.Next()
			p.fail(err)
			if !ok || next.Seq > to || !yield(record{next.Seq, next.Time, next.Payload}) {
				return
			}
		}
	}
}

// blocks reads a relation's own changes, each under the transaction that it stands for. A table's must have no gap.
func (p *Past) blocks(r *catalog.Relation, after, to uint64) iter.Seq[record] {
	if changes, _, isNew := p.Unlogged(r); isNew {
		return within(after, to, recordsOf(changes))
	}
	// A transaction that stands for earlier ones may itself come after to.
	return within(after, to, func(yield func(record) bool) {
		var published uint64
		var origins []byte
		for found := range p.records(commit.OriginsChannel(r.ID), after, math.MaxUint64) {
			published, origins = found.seq, slices.Clone(found.payload)
		}
		for block := range p.read(r.ID, after, max(to, published), r.IsLogged()) {
			if block.seq == published {
				origin, size := binary.Uvarint(origins)
				block.seq, origins = origin, origins[size:]
			}
			if !yield(block) {
				return
			}
		}
	})
}

// within keeps the records after one transaction, up to another. After 0 keeps those that stand for 0 as well.
func within(after, to uint64, records iter.Seq[record]) iter.Seq[record] {
	return func(yield func(record) bool) {
		for r := range records {
			if r.seq > to || ((r.seq > after || after == 0) && !yield(r)) {
				return
			}
		}
	}
}

// recordsOf reads a set, which may be nil.
func recordsOf(set *change.Set) iter.Seq[record] {
	return func(yield func(record) bool) {
		if set == nil {
			return
		}
		origins, stop := iter.Pull2(set.Origins())
		defer stop()
		set.Blocks(func(b change.Block, time int64, _ bool) bool {
			origin, _, _ := origins()
			return yield(record{origin, time, b})
		})
	}
}
