// Package connector defines how the engine reaches other systems. A connector
// is a Factory, handed to the engine under the name that 'connector' gives.
package connector

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/joinery/joinery/row"
)

// Factory is a connector. It does no I/O, since stored pipelines start with every other system down.
type Factory struct {
	// Declare says what a table is. It cannot fail, and needs no secret: a variable that is not set is left as
	// it was written. It has Options of its own, whose faults are ignored, since Open reports them.
	Declare func(def Definition) Traits
	// Open checks a table's options and prepares its connection. It must read every option that it knows,
	// because the engine refuses those left unread.
	Open func(def Definition) (Table, error)
	// AddressOptions names the options that say which server is sent the table's credentials. Untrusted
	// SQL may not change them in a table that uses a trusted script's variables.
	AddressOptions []string
}

// Definition is a CREATE TABLE statement, as a connector needs it.
type Definition struct {
	Name string
	// Schema holds the declared stored columns and key. It has no columns where they are to be inferred.
	Schema row.Schema
	// Stored is the schema that the table has had so far, if any. Describe may take from it what is slow to learn.
	Stored row.Schema
	// Metadata gives the key of each declared column that is METADATA.
	Metadata map[string]string
	// Persisted names those of them that are not VIRTUAL, which an INSERT fills.
	Persisted []string
	// Consumed asks for the Source of a table that is otherwise a sink; see Traits.Consumable.
	Consumed bool
	// Monitored says that a Monitor keeps the table's schema current.
	Monitored bool
	Options   *Options
	// Zone is 'table.local-time-zone' as it was set when the table was defined, or nil for UTC.
	Zone *time.Location
	// Origin identifies the data folder.
	Origin string
	// Fleet, if set, names the replicas that all have this table. A source of events should give each a share of them.
	Fleet string
	// Pools is for the connections that the engine's tables share; see Share.
	Pools  *Pools
	Logger *slog.Logger
}

// Table lists the roles that a table can play; the others are nil.
type Table struct {
	Dimension Dimension
	Lookup    Lookup
	Source    Source
	Sink      Sink
	// Metadata lists the keys that its METADATA columns may have.
	Metadata []string
}

// Close closes each role that is set.
func (t Table) Close() (err error) {
	for _, role := range []io.Closer{t.Dimension, t.Lookup, t.Source, t.Sink} {
		if role != nil {
			err = errors.Join(err, role.Close())
		}
	}
	return err
}

// Dimension is a table that the engine copies whole, and keeps fresh by scanning it again.
// The engine never overlaps calls of Describe and Scan.
type Dimension interface {
	// Describe completes the declared schema with what the source knows: columns, key and collations.
	// The engine calls it when the table is created, and stores the result.
	Describe(ctx context.Context) (row.Schema, error)
	// Scan emits every row of one consistent version, each with weight 1. A batch need stay valid only until
	// emit returns. If Scan fails, the engine discards all that it emitted.
	Scan(ctx context.Context, scan Scan, emit func(*row.Batch) error) (Version, error)
	Schedule() Schedule
	Close() error
}

// Scan is a request to read a Dimension.
type Scan struct {
	Schema *row.Schema // from Describe
	Reason Reason
	// Forced says that the engine will take the result even if it deletes most of the table.
	Forced bool
	// Restart discards all that this scan has emitted, so that another tier can answer from the start.
	Restart func()
	// Position is that of the last Version that was committed, if the engine still holds the rows that it describes.
	Position []byte
	// Delete removes the row with the key that values have in their key columns, if there is one. It is for a
	// Partial scan, which must not emit that key too.
	Delete func(values []row.Value)
	// Held emits the table's committed rows. It may be called at any time, from any goroutine, until the Dimension is closed.
	Held func(ctx context.Context, emit func(*row.Batch) error) error
}

// Reason says why a Dimension is scanned.
type Reason uint8

// The reasons.
const (
	FirstLoad Reason = iota // the engine holds no copy, so a cached one will do
	Periodic                // ErrUnchanged is allowed
	Manual                  // the source itself must be read
)

// ErrUnchanged is what a Periodic scan returns if it knows that nothing differs from the last version committed.
var ErrUnchanged = errors.New("unchanged since the last scan")

// Version describes a completed scan.
type Version struct {
	// AsOf is when the source was read; for a cached copy, when that was made.
	AsOf time.Time
	// ForcedAt is when another server made a Forced scan that led to this version. If that was after the engine's
	// rows were read, this scan counts as forced too.
	ForcedAt time.Time
	// Tier names what answered, such as "mysql", "redis" or "file".
	Tier string
	// Copied says that a cache answered, so the source needs no rest before the next scan.
	Copied bool
	// Partial says that the scan emitted only rows that may have changed, so that a row it left out stays. It needs
	// a key, and a Reason other than FirstLoad. If Gone is set too, the engine goes through all the rows that
	// were left out, and deletes those for which it is true.
	Partial bool
	Gone    func(values []row.Value) bool
	// Position is stored with the rows, for the next Scan. After a crash an older one may come back, with the same rows.
	Position []byte
	// Rejected lists the first of the RejectedCount rows that could not be read and were left out, for joinery_errors.
	Rejected      []Rejection
	RejectedCount int
	// Settle, if set, is called once with whether the engine took this version. It must not block for long.
	Settle func(committed bool)
}

// Schedule says when a Dimension is scanned.
type Schedule struct {
	// Interval is the pause between periodic scans; 0 means none.
	Interval time.Duration `json:"interval,omitempty"`
	// Wake, if set, brings on a Periodic scan at once, whatever the Interval.
	Wake <-chan struct{} `json:"-"`
	// Never marks a table that is read once and so can never change.
	Never bool `json:"never,omitempty"`
	// MaxStaleness is the age past which posts that depend on the table are refused; 0 means none.
	MaxStaleness time.Duration `json:"max_staleness,omitempty"`
}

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

// MonitorFactory is to CREATE MONITOR what a Factory is to CREATE TABLE.
type MonitorFactory func(def Definition) (Monitor, error)

// Monitor finds tables to watch. The engine lists them at every interval, and keeps a dimension
// and perhaps a sink defined for each, through the ordinary connectors.
type Monitor interface {
	// List returns every table that matches now. One that is missing is marked gone, so a partial list must be an error.
	List(ctx context.Context) ([]Member, error)
	Schedule() Schedule
	Close() error
}

// Member is one of a monitor's tables.
type Member struct {
	// Name is the table's own, which the engine puts after the monitor's and a dot.
	Name string
	// Schema is what Describe would give, less any excluded columns.
	Schema row.Schema
	// Err says why this table cannot be followed. The others go on.
	Err error
	// Table gives the options of its dimension, and Sink, if not nil, those of an upsert sink for it.
	Table Derived
	Sink  *Derived
	// Label, if set, names a first column and key part of the sink, which holds Name.
	Label string
}

// Derived is a WITH clause made from a monitor's.
type Derived struct {
	// Inherit names options to copy, if they are set, with their ${NAME}s unexpanded.
	Inherit []string
	// Set gives options that are taken literally, and stored so. They must hold no secret.
	Set map[string]string
}
