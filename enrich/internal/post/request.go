package post

import (
	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/row"
)

// Post is a request to write to a table.
type Post struct {
	Table string
	// Decode appends the events, with weight 1, to a batch as wide as schema. Their memory must stay unchanged
	// until Post returns. The schema pointer stays the same for as long as the table's columns do.
	Decode func(schema *row.Schema, into *row.Batch) error
	// Size is the request's size in bytes, which counts against the bound on requests in progress.
	Size int
	// Delete removes a pushed table's rows by key; only their key columns are read.
	Delete bool
	// Each gives every event a transaction of its own. They are still committed together.
	Each bool
	// DryRun decodes and checks the events, and replies with their number, but writes nothing and uses up no key.
	DryRun bool
	// Return names a table or view whose changes are wanted in the Outcome.
	Return string
	// IdempotencyKey, if set, makes a repeat with the same Digest get the first reply, and apply nothing.
	IdempotencyKey string
	Digest         [32]byte
	// Reply, if set, renders the outcome, which is valid only during the call. Post returns what it makes.
	// It is not called for a repeat. It must be quick, and must not call the engine.
	Reply func(*Outcome) []byte
}

// Outcome is what a Post did.
type Outcome struct {
	Seq      uint64
	Accepted int
	// Duplicates counts the events that were left out because their 'dedup-key' had been seen.
	Duplicates int
	// Schema and Changes are those of Post.Return.
	Schema  *row.Schema
	Changes []changelog.Change
	// Truncated says that Changes stops short, at 100,000 or twice the events, whichever is more.
	Truncated bool
	// Failures lists the first 100 rows that views left out.
	Failures []commit.Failure
	// Late lists the views and sinks that found some of the events late.
	Late []Late
}

// Late says how many of a post's events came too late for a view, or for a sink's INSERT.
type Late struct {
	View   string
	Events int
}
