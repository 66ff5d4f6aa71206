// Package post takes events from a request or a source to their destination. It decodes them with no lock held, runs
// the stateless operators under the gate, and then hands the write to a Destination.
package post

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/row"
)

const minReturned = 100_000

// A Poster takes posts.
type Poster struct {
	DB          *commit.DB
	Keys        Keys
	Destination Destination
	Recollate   link.Recollator

	inFlight atomic.Int64 // bytes of posts
}

// New returns one that keeps events and idempotency keys in the data folder.
func New(db *commit.DB, recollate link.Recollator) *Poster {
	return &Poster{DB: db, Keys: &storedKeys{db: db}, Destination: Log{}, Recollate: recollate}
}

// Post writes events to a stream or a pushed table, whole or not at all. When it returns without an error,
// they and every change that they caused are durable.
func (ps *Poster) Post(ctx context.Context, p Post) (reply []byte, err error) {
	leave, err := ps.admit(&p)
	if err != nil {
		return nil, err
	}
	defer leave()
	err = ps.DB.Use(func() (err error) {
		switch {
		case p.DryRun:
			reply, err = ps.dryRun(&p, commit.Reply{})
		case p.IdempotencyKey != "":
			reply, err = ps.postOnce(ctx, &p)
		default:
			reply, err = ps.post(ctx, &p, origin{})
		}
		return err
	})
	return reply, err
}

// FromSource writes what a table's source has read, in one transaction with the source's position.
func (ps *Poster) FromSource(ctx context.Context, table *catalog.Relation, events connector.Events) error {
	p := Post{Table: table.Name, Each: events.Each, Decode: func(_ *row.Schema, into *row.Batch) error {
		if rows := events.Rows; rows != nil {
			into.Values, into.Weights = append(into.Values, rows.Values...), append(into.Weights, rows.Weights...)
		}
		return nil
	}}
	_, err := ps.post(ctx, &p, origin{link: table.Link, Source: &events})
	return err
}

// EventSchema describes the events that Post takes for a table: its columns, less the computed ones.
// It fails, as Post would, if the table takes none.
func (ps *Poster) EventSchema(table string) (*row.Schema, error) {
	r, err := ps.DB.Catalog().Find(catalog.ClassTable, table)
	if err != nil {
		return nil, err
	}
	if err := ps.Destination.CheckTable(r); err != nil {
		return nil, err
	}
	return r.Stored, nil
}

// dryRun decodes a post and runs no query. That also makes an erased reply again, without its rows.
func (ps *Poster) dryRun(p *Post, first commit.Reply) ([]byte, error) {
	w := Write{Flow: ps.DB.NewFlow(), Post: p, poster: ps}
	defer w.Close()
	if err := w.resolve(ps.DB.Catalog()); err != nil {
		return nil, err
	}
	events := &row.Batch{Width: len(w.Target.Stored.Columns)}
	if err := p.Decode(w.Target.Stored, events); err != nil {
		return nil, err
	}
	w.Outcome = Outcome{
		Seq: cmp.Or(first.Seq, ps.DB.Journal.Synced()), Accepted: events.Len() - int(first.Duplicates), Duplicates: int(first.Duplicates),
		Truncated: first.Erased && w.Returned != nil,
	}
	if w.Returned != nil {
		w.ReturnedChanges.Reset(len(w.Returned.Stored.Columns))
	}
	return w.render(), nil
}

// postOnce applies a post unless one with its idempotency key has been applied.
func (ps *Poster) postOnce(ctx context.Context, p *Post) ([]byte, error) {
	claim, reply, err := ps.Keys.Claim(ctx, p.IdempotencyKey, p.Digest)
	if erased, ok := errors.AsType[erasedReply](err); ok {
		return ps.dryRun(p, erased.Reply)
	}
	if claim == nil {
		return reply, err
	}
	applied := false
	defer func() {
		if applied {
			claim.Finish(reply)
		} else {
			claim.Release()
		}
	}()
	reply, err = ps.post(ctx, p, origin{Claim: claim})
	applied = err == nil
	return reply, err
}

// post is the way of every write. It takes its memory after the wait for a turn, and gives that back before the wait for
// the destination, so that the next post finds it in the processor's cache.
func (ps *Poster) post(ctx context.Context, p *Post, from origin) (reply []byte, err error) {
	var confirm Confirm
	err = ps.Recollate.Following(func() (err error) {
		w := &Write{Post: p, origin: from, poster: ps}
		if err := w.takeTurn(ctx); err != nil {
			return err
		}
		defer w.endTurn()
		w.Flow = ps.DB.NewFlow()
		w.Events = w.Batch(0)
		defer w.Close()
		defer w.Release(w.Events)
		if confirm, err = w.commit(ctx); err == nil {
			reply = w.render()
		}
		return err
	})
	if err == nil {
		err = confirm(ctx, reply)
	}
	if err != nil {
		return nil, err
	}
	return reply, nil
}
