package history

import (
	"context"
	"encoding/binary"
	"iter"

	"github.com/joinery/joinery/connector"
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
	// latest holds each key's last answer so far, after its transaction. fetched holds answers by transaction and key.
	latest, fetched *store.Map
	later           *follower[givenAnswer]
	key             []byte
}

type givenAnswer struct {
	commit.Answer
	seq uint64
}

func (l *Lookups) newAnswers(t lookedUp, live *operator.Remote) *answers {
	a := &answers{lookups: l, lookedUp: t, live: live, latest: l.scratch.NewMap().Share(), fetched: l.scratch.NewMap().Share()}
	logged := a.decode(l.past.records(commit.HistoryChannel(t.table.ID), max(t.earliest, 1)-1, l.last(t.table)))
	for answer := range logged {
		if answer.Replayed {
			a.fetched.Put(a.keyAt(answer.Origin, answer.Key), answer.Append(nil))
		} else if entry := a.fetched.Entry(a.keyAt(0, answer.Key)); t.earliest == 0 && entry.Value() == nil {
			entry.Put(answer.Append(nil))
		}
	}
	for answer := range a.decode(recordsOf(l.past.fetched[t.table.ID])) {
		a.fetched.Put(a.keyAt(answer.Origin, answer.Key), answer.Append(nil))
	}
	a.later = follow(l, logged)
	return a
}

func (a *answers) decode(records iter.Seq[record]) iter.Seq[givenAnswer] {
	return func(yield func(givenAnswer) bool) {
		for r := range records {
			for rest := change.Block(r.payload); len(rest) > 0; {
				var encoded []byte
				_, encoded, rest = rest.Next()
				if answer := commit.DecodeAnswer(encoded); answer.Columns == a.live.Columns && !yield(givenAnswer{answer, r.seq}) {
					return
				}
			}
		}
	}
}

func (a *answers) keyAt(seq uint64, key []byte) []byte {
	a.key = append(binary.BigEndian.AppendUint64(a.key[:0], seq), key...)
	return a.key
}

// recall returns a key's encoded answer, or nil.
func (a *answers) recall(key []byte) []byte {
	seq, latest := a.lookups.Seq, a.latest.Get(key)
	if latest != nil && binary.BigEndian.Uint64(latest) == seq {
		return latest[8:]
	}
	if exact := a.fetched.Get(a.keyAt(seq, key)); exact != nil && seq >= a.earliest {
		return exact
	}
	if a.lookups.catchUpTo > 0 { // an event that has just come gets no old answer
		return nil
	}
	if latest != nil {
		return latest[8:]
	}
	return a.fetched.Get(a.keyAt(a.earliest, key))
}

// FindCached implements connector.CachingIndex.
func (a *answers) FindCached(request connector.Request, found func(int, []byte), missed []int) []int {
	a.later.while(func(answer givenAnswer) bool { return answer.seq <= a.lookups.Seq }, func(answer givenAnswer) {
		if !answer.Replayed {
			a.latest.Put(answer.Key, answer.Append(binary.BigEndian.AppendUint64(nil, answer.seq)))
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
		a.fetched.Put(a.keyAt(origin, key), answer.Append(nil))
		answer.AddTo(past.fetched[a.table.ID])
	}
	return nil
}
