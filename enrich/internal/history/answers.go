package history

import (
	"context"
	"encoding/binary"
	"iter"
	"math"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/change"
	"github.com/joinery/joinery/internal/store"
)

// answers stands in for one index of a remote table. For a key, it gives the first of these that there is:
//
//  1. the answer that the transaction being replayed was given, at the time or by a script that was catching up;
//  2. the last answer before that transaction;
//  3. the answer that an earlier replay fetched, or else the first that was ever given.
//
// It fetches any other key, and notes the answer for the next replay.
type answers struct {
	lookups *Lookups
	lookedUp
	live *operator.Remote
	// latest holds each key's last answer so far, and fetched holds answers by transaction and key. Both hold them stamped.
	latest, fetched *store.Map
	later           *follower[GivenAnswer]
	key             []byte
}

// A GivenAnswer is an answer with the transaction that logged it.
type GivenAnswer struct {
	commit.Answer
	Seq uint64
}

// stamped encodes the answer after its transaction.
func (g GivenAnswer) stamped() []byte { return g.Append(binary.BigEndian.AppendUint64(nil, g.Seq)) }

// unstamp reads what stamped wrote. An answer that is nil has yet to be logged.
func unstamp(stamped []byte) (answer []byte, seq uint64) {
	if stamped == nil {
		return nil, math.MaxUint64
	}
	return stamped[8:], binary.BigEndian.Uint64(stamped)
}

// Answers gives those of a remote table after one transaction, up to another. The ones that it has taken over from
// a table which it replaced are in its own channel, and come first.
func (p *Past) Answers(table *catalog.Relation, after, to uint64) iter.Seq[GivenAnswer] {
	return decodeAnswers(p.blocks(table, after, to), p.records(commit.HistoryChannel(table.ID), after, to))
}

func decodeAnswers(sequences ...iter.Seq[record]) iter.Seq[GivenAnswer] {
	return func(yield func(GivenAnswer) bool) {
		for _, records := range sequences {
			for r := range records {
				for rest := change.Block(r.payload); len(rest) > 0; {
					var encoded []byte
					_, encoded, rest = rest.Next()
					if !yield(GivenAnswer{commit.DecodeAnswer(encoded), r.seq}) {
						return
					}
				}
			}
		}
	}
}

// KeepFetched leaves out of what Save will log a table's answers for which keep is false.
func (p *Past) KeepFetched(table uint64, keep func(*commit.Answer) bool) {
	all := p.fetched[table]
	if all == nil {
		return
	}
	defer all.Reset()
	p.fetched[table] = p.DB.NewSet(p.DB.Now())
	for given := range decodeAnswers(recordsOf(all)) {
		if keep(&given.Answer) {
			given.AddTo(p.fetched[table])
		}
	}
}

func (l *Lookups) newAnswers(t lookedUp, live *operator.Remote) *answers {
	a := &answers{lookups: l, lookedUp: t, live: live, latest: l.scratch.NewMap().Share(), fetched: l.scratch.NewMap().Share()}
	logged := l.past.Answers(t.table, max(t.earliest, 1)-1, l.last(t.table))
	for answer := range logged {
		a.keep(answer)
	}
	for answer := range decodeAnswers(recordsOf(l.past.fetched[t.table.ID])) {
		a.keep(GivenAnswer{answer.Answer, l.past.Now()})
	}
	a.later = follow(l, logged)
	return a
}

// keep notes an answer if a replay fetched it, or if it is the first for its key.
func (a *answers) keep(answer GivenAnswer) {
	switch {
	case answer.Columns != a.live.Columns:
	case answer.Replayed:
		a.fetched.Put(a.keyAt(answer.Origin, answer.Key), answer.stamped())
	case a.earliest == 0 && a.fetched.Get(a.keyAt(0, answer.Key)) == nil:
		a.fetched.Put(a.key, answer.stamped())
	}
}

func (a *answers) keyAt(seq uint64, key []byte) []byte {
	a.key = append(binary.BigEndian.AppendUint64(a.key[:0], seq), key...)
	return a.key
}

// recall returns a key's encoded answer, or nil.
func (a *answers) recall(key []byte) []byte {
	seq := a.lookups.Seq
	latest, given := unstamp(a.latest.Get(key))
	if given == seq {
		return latest
	}
	if exact, _ := unstamp(a.fetched.Get(a.keyAt(seq, key))); exact != nil && seq >= a.earliest {
		return exact
	}
	if a.lookups.catchUpTo > 0 { // an event that has just come gets no old answer
		return nil
	}
	if latest != nil {
		return latest
	}
	first, given := unstamp(a.fetched.Get(a.keyAt(a.earliest, key)))
	if a.lineage.MayHaveLost(max(seq, a.earliest), given) {
		a.lookups.past.Lost = a.table
	}
	return first
}

// FindCached implements connector.CachingIndex.
func (a *answers) FindCached(request connector.Request, found func(int, []byte), missed []int) []int {
	a.later.while(func(answer GivenAnswer) bool { return answer.Seq <= a.lookups.Seq }, func(answer GivenAnswer) {
		if !answer.Replayed && answer.Columns == a.live.Columns {
			a.latest.Put(answer.Key, answer.stamped())
		}
	})
	for i, key := range request.Keys {
		answer := a.recall(key)
		if asked := a.lookups.past.Asked; asked != nil {
			asked(a.live, key)
			if answer == nil {
				continue
			}
		}
		if answer == nil {
			missed = append(missed, i)
			continue
		}
		for _, encoded := range commit.DecodeAnswer(answer).Rows {
			found(i, encoded)
		}
	}
	return missed
}

// Find implements connector.Index.
func (a *answers) Find(ctx context.Context, request connector.Request, found func(int, []byte)) error {
	rows := make([][][]byte, len(request.Keys))
	err := a.live.Index.Find(ctx, request, func(i int, encoded []byte) {
		rows[i] = append(rows[i], encoded)
		found(i, encoded)
	})
	if err != nil {
		return err
	}
	past, origin := a.lookups.past, a.earliest
	if a.lookups.catchUpTo > 0 {
		origin = a.lookups.Seq
	}
	if past.fetched == nil {
		past.fetched = map[uint64]*change.Set{}
	}
	if past.fetched[a.table.ID] == nil {
		past.fetched[a.table.ID] = past.DB.NewSet(past.DB.Now())
	}
	for i, key := range request.Keys {
		answer := commit.Answer{Replayed: true, Origin: origin, Columns: a.live.Columns, Key: key, Rows: rows[i]}
		a.keep(GivenAnswer{answer, past.Now()})
		answer.AddTo(past.fetched[a.table.ID])
	}
	return nil
}
