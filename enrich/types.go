package enrich

import (
	"log/slog"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// Error is a refusal with a stable code, a detail that names the cause, and its place in the script or event.
type Error = problem.Error

// Config says how to open an Engine.
type Config struct {
	// Dir is the data folder. If empty, a temporary one is used and removed by Close.
	Dir string
	// Memory bounds the state held in memory, in bytes; the rest is read from disk. 0 means 256 MiB.
	Memory int64
	// MaxDisk bounds the data folder, in bytes. 0 means no bound but the disk's.
	MaxDisk int64
	// Files is the only folder whose files an untrusted script may name. If empty, it may name none.
	Files string
	// Connectors maps each value of 'connector' but "http" to its factory.
	Connectors map[string]connector.Factory
	// Monitor serves CREATE MONITOR.
	Monitor connector.MonitorFactory
	// Functions and Aggregates add to those built in. A data folder needs the ones that its views call.
	Functions  []Function
	Aggregates []Aggregate
	Logger     *slog.Logger
	// OnFatal, if set, is called once, when storage fails or a transaction panics. From then on every call returns that
	// error, until the folder is closed and opened again. OnFatal must not wait for any call on the engine, even Close.
	OnFatal func(error)
	// Now replaces the clock behind PROCTIME(), retention and expiry.
	Now func() time.Time
	// ScriptsFollow says that the caller will run its named scripts and then call FollowVariables. A table that both
	// a script and a variable have changed then changes once, so that a new destination gets no row of the old query.
	ScriptsFollow bool
	// Replica is for the joinery command, which sets it under --replica.
	Replica *replica.Role
}

// Script is SQL to run as one transaction.
type Script struct {
	SQL string
	// Trusted lets the script name any file and any environment variable. Otherwise it is held to Config.Files
	// and to variables that start with JOINERY_SECRET_.
	Trusted bool
	// Dir is where a trusted script's relative paths start.
	Dir string
	// Name, if set, marks a script that is applied at every start, so that what it has already done is not done again.
	Name string
}

// Result is the outcome of one statement.
type Result struct {
	// Statement is its kind, such as "CREATE VIEW" or "SELECT".
	Statement string
	Name      string
	// Columns describes Rows or, where Rows is nil, the table or view that was created.
	Columns  []row.Column
	Rows     [][]row.Value
	Warnings []string
}

// Kind tells tables, views and sinks apart. They share one namespace.
type Kind string

// The kinds.
const (
	KindTable Kind = "table"
	KindView  Kind = "view"
	KindSink  Kind = "sink"
)

// Info describes a table, view or sink.
type Info struct {
	Name string
	Kind Kind
	// Connector is empty for a view.
	Connector string
	// Schema describes its rows and changes. The pointer stays the same for as long as the schema does.
	Schema *row.Schema
	// Inputs names the tables and views that it reads.
	Inputs     []string
	AppendOnly bool
	// UpdatedBy says what makes it other than append-only, such as "GROUP BY".
	UpdatedBy string
	// Refreshable says that Refresh works on it.
	Refreshable bool
	// OnFlink marks a view or sink whose query a replica has left to Apache Flink.
	OnFlink bool
	Status  Status
}

// Load is the first scan of a dimension that is being created, and so is not listed yet.
type Load struct {
	Name string
	// Rows counts the rows read so far.
	Rows int64
}

// Status is how a table, view or sink is doing. Counts start at 0 with the process.
type Status struct {
	// Seq is the last transaction that changed it or, for a sink, that was delivered.
	Seq uint64
	// Changes counts the changes emitted or, for a sink, delivered.
	Changes int64
	// Rows is the size of a keyed table or dimension.
	Rows int64
	// StateBytes is the state that it holds in memory.
	StateBytes int64
	// FailedRows counts the rows that a view left out.
	FailedRows int64
	// LateRows counts the rows that came too late for a view: it dropped them, or may have given them an incomplete result.
	LateRows int64
	// FutureRows counts the events that did not move a view's watermark, because they were too far ahead of their arrival.
	FutureRows int64
	// LookupHits and LookupMisses count the lookups on a table that found a row, and that found none.
	LookupHits, LookupMisses int64
	// Tiers counts, for a table that the engine does not hold, the keys that each cache tier has answered.
	Tiers map[string]int64
	// Gone marks a monitor's table that was dropped or no longer matches.
	Gone bool
	// RefreshedAt is when a dimension's source was last read, and Tier what answered then.
	RefreshedAt time.Time
	Tier        string
	// RefreshInterval and MaxStaleness are those of a dimension, or 0 if it has none.
	RefreshInterval, MaxStaleness time.Duration
	// Refreshes and RefreshFailures count a dimension's scans.
	Refreshes, RefreshFailures int64
	// Scanning says that a scan is under way, and ScannedRows how many rows it has read.
	Scanning    bool
	ScannedRows int64
	// Lag is how many transactions a sink is behind, at most.
	Lag uint64
	// Stuck says that a sink can never take its next change, and waits for Skip.
	Stuck bool
	// LastError is why the latest refresh or delivery failed; it is empty after a success.
	LastError string
}

// Stats describes the engine as a whole.
type Stats struct {
	Seq         uint64
	StateBytes  int64
	DiskBytes   int64
	Syncs       int64
	Checkpoints int64
	// DiskLimit is the DiskBytes at which posts are refused: MaxDisk, or what the disk has room for.
	DiskLimit int64
	// FlinkLateRows counts, on the leader of a fleet, the late rows that its Flink job has dropped.
	FlinkLateRows int64
}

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
	Failures []Failure
	// Late lists the views and sinks that found some of the events late.
	Late []Late
}

// Late says how many of a post's events came too late for a view, or for a sink's INSERT.
type Late struct {
	View   string
	Events int
}

// Failure is a row that a view left out because an expression failed on it.
type Failure struct {
	View   string
	Detail string
	// Input is the row, as a JSON object.
	Input string
}

// Page is a run of the rows of a table or view.
type Page struct {
	Seq  uint64
	Rows [][]row.Value
	// Next continues after these rows; it is empty on the last page.
	Next string
}
