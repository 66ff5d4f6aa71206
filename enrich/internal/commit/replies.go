package commit

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/store"
)

// A Reply is what is stored under an idempotency key. Its body is opaque, so the rest says whose rows that may show.
type Reply struct {
	Time   int64
	Digest [32]byte
	// Table took the post, in the transactions from First to Seq. All are 0 in a reply that format 1 has stored.
	Table, First, Seq uint64
	Duplicates        uint64
	// Shows lists the relations whose rows are in the body. Stateful says that other posts may have a part in them.
	Shows    []uint64
	Stateful bool
	// Erased says that the body has been removed.
	Erased bool
	Body   []byte
}

// replyMark follows the time and the digest, where format 1 has the body.
const replyMark = "\xffshows\xff"

const (
	replyStateful = 1 << iota
	replyErased
	replyCompressed
)

// minCompressed is the size from which a body is stored compressed. Returned rows repeat every column's name.
const minCompressed = 1 << 10

// Encode returns the stored form.
func (r *Reply) Encode() []byte {
	flags, body := uint64(0), r.Body
	if len(body) >= minCompressed {
		flags, body = replyCompressed, s2.Encode(nil, body)
	}
	if r.Stateful {
		flags |= replyStateful
	}
	if r.Erased {
		flags |= replyErased
	}
	stored := binary.BigEndian.AppendUint64(make([]byte, 0, 80+len(body)), uint64(r.Time))
	stored = append(append(stored, r.Digest[:]...), replyMark...)
	for _, n := range append([]uint64{flags, r.Table, r.First, r.Seq, r.Duplicates, uint64(len(r.Shows))}, r.Shows...) {
		stored = binary.AppendUvarint(stored, n)
	}
	return append(stored, body...)
}

// DecodeReply reads the stored form, which its Body may alias.
func DecodeReply(stored []byte) Reply {
	r := Reply{Time: int64(binary.BigEndian.Uint64(stored)), Digest: [32]byte(stored[8:])}
	rest, isMarked := bytes.CutPrefix(stored[8+len(r.Digest):], []byte(replyMark))
	next := func() uint64 {
		n, size := binary.Uvarint(rest)
		rest = rest[size:]
		return n
	}
	flags := uint64(0)
	if isMarked {
		flags = next()
		r.Stateful, r.Erased = flags&replyStateful != 0, flags&replyErased != 0
		r.Table, r.First, r.Seq, r.Duplicates = next(), next(), next(), next()
		for range next() {
			r.Shows = append(r.Shows, next())
		}
	}
	r.Body = rest
	if flags&replyCompressed != 0 {
		var err error
		if r.Body, err = s2.Decode(nil, rest); err != nil {
			panic(err) // the engine wrote it
		}
	}
	return r
}

// replyBatch bounds the replies that one commit erases.
const replyBatch = 4096

// eraseReplies removes the body of each stored reply that may show erased values. Its key still keeps a retry from being applied.
func (db *DB) eraseReplies(ctx context.Context, c *catalog.Catalog, list []Erasure) error {
	var tests []func(*Reply) bool
	for _, e := range list {
		if !e.Purged {
			tests = append(tests, db.mayShow(c, e))
		}
	}
	showsErased := func(stored []byte) (Reply, bool) {
		r := DecodeReply(stored)
		return r, !r.Erased && slices.ContainsFunc(tests, func(mayShow func(*Reply) bool) bool { return mayShow(&r) })
	}
	var (
		view *store.View
		keys [][]byte
	)
	erase := func(tx *WriteTx) {
		for _, key := range keys {
			if stored := tx.Get(catalog.RepliesMap, key); stored != nil {
				if r, shows := showsErased(stored); shows {
					r.Erased, r.Body = true, nil
					tx.Put(catalog.RepliesMap, key, r.Encode())
				}
			}
		}
		keys = keys[:0]
	}
	db.Read(func(tx *ReadTx) { view = tx.View(catalog.RepliesMap) })
	defer view.Close()
	view.Scan(nil, func(key, stored []byte) bool {
		if _, shows := showsErased(stored); shows {
			keys = append(keys, slices.Clone(key))
		}
		if len(keys) == replyBatch {
			db.Write(erase)
		}
		return len(tests) > 0 && ctx.Err() == nil
	})
	db.Write(erase)
	return ctx.Err()
}

// mayShow returns a test for the replies that may show what an erasure has removed.
func (db *DB) mayShow(c *catalog.Catalog, e Erasure) func(*Reply) bool {
	patched := map[uint64][]uint64{}
	for place := range e.Patches {
		patched[place.Channel] = append(patched[place.Channel], place.Seq)
	}
	for _, seqs := range patched {
		slices.Sort(seqs)
	}
	isTouched := func(id uint64) bool {
		return c.ByID[id] == nil || slices.Contains(e.Tables, id) || slices.Contains(e.Changelogs, id)
	}
	return func(r *Reply) bool {
		switch {
		case r.Table == 0:
			return true
		case len(r.Shows) == 0 || r.Seq > e.Seq:
			return false
		case r.Stateful || e.Lookups:
			return slices.ContainsFunc(r.Shows, isTouched)
		}
		// The rows follow from the post's own events. Whether any was erased is not known once they are trimmed.
		seqs := patched[r.Table]
		i, _ := slices.BinarySearch(seqs, r.First)
		return (i < len(seqs) && seqs[i] <= r.Seq) || (slices.Contains(e.Tables, r.Table) && r.First <= db.Journal.Floor(r.Table))
	}
}
