package connector

import (
	"context"

	"github.com/joinery/joinery/row"
)

// Lookup is a table that the engine does not hold: lookup joins ask it for keys as events arrive.
// Its methods must be safe for concurrent use.
type Lookup interface {
	// Describe is as for a Dimension.
	Describe(ctx context.Context) (row.Schema, error)
	// Index prepares lookups by the given columns, with no I/O, or says why it cannot.
	// The engine asks for the primary key, in its order, whenever a join gives all of that.
	Index(schema *row.Schema, columns []int) (Index, error)
	// Invalidate drops what every tier has cached.
	Invalidate(ctx context.Context) error
	// Tiers counts, by the name of each tier such as "memory", the keys that it has answered.
	Tiers() map[string]int64
	Close() error
}

// Index finds rows by some of their columns. It must be safe for concurrent use.
type Index interface {
	// Find calls found, from the calling goroutine and in any order, for every row that matches a key. Text
	// matches under its column's collation. The row is as row.AppendRow encodes it, and must never change.
	// An error refuses the request: it must never be turned into a miss.
	Find(ctx context.Context, request Request, found func(key int, encoded []byte)) error
}

// CachingIndex is an Index that can answer some keys at once. A post whose keys are all answered so runs only
// once; otherwise it runs again after Find has answered the rest.
type CachingIndex interface {
	Index
	// FindCached is Find for the keys that need no I/O. It appends the numbers of the others to missed.
	// It must not wait, since the caller holds a lock.
	FindCached(request Request, found func(key int, encoded []byte), missed []int) []int
}

// Request is one batch of keys, valid only during Find.
type Request struct {
	// Keys are distinct, and each is the index's columns as row.AppendValues encodes them, with no NULL.
	// A value has its column's form, but may be out of its range, and then matches nothing.
	Keys [][]byte
	// Retry marks keys that missed a moment ago, for which cached absence does not count.
	Retry bool
}
