package enrich

import (
	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/enrich/internal/post"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/problem"
)

// Each of these types is defined, with its fields, in the package that gives it meaning.
type (
	// Config says how to open an Engine: its data folder, limits, connectors and functions.
	Config = engine.Config
	// Function is a scalar function for SQL to call.
	Function = engine.Function
	// Aggregate is an aggregate function for SQL to call.
	Aggregate = engine.Aggregate
	// Error is a refusal with a stable code, a detail that names the cause, and its place in the script or event.
	Error = problem.Error

	// Script is SQL to run as one transaction.
	Script = statement.Script
	// Result is the outcome of one statement.
	Result = statement.Result
	// Preview is what a script would do.
	Preview = statement.Preview
	// Effect is what a script would do to one table, view or sink.
	Effect = build.Effect

	// Post is a request to write to a table.
	Post = post.Post
	// Outcome is what a Post did.
	Outcome = post.Outcome
	// Late says how many of a post's events came too late for a view.
	Late = post.Late
	// Failure is a row that a view left out because an expression failed on it.
	Failure = commit.Failure

	// Kind tells tables, views and sinks apart. They share one namespace.
	Kind = catalog.Class
	// Info describes a table, view or sink.
	Info = read.Info
	// Status is how a table, view or sink is doing.
	Status = read.Status
	// Load is the first scan of a dimension that is being created.
	Load = read.Load
	// Stats describes the engine as a whole.
	Stats = commit.Stats
	// Skipped identifies a change that a sink has passed over.
	Skipped = catalog.Skipped
	// Resynced says what a sink is sent again.
	Resynced = build.Resynced

	// Reader reads one build of a table or view.
	Reader = read.Reader
	// Readable is a table or view as a client reads it: in pages, or as a changelog.
	Readable = read.Readable
	// Filter keeps the rows that meet all its conditions.
	Filter = read.Filter
	// Condition asks that a column hold any one of some values.
	Condition = read.Condition
	// Page is a run of the rows of a table or view.
	Page = read.Page
	// Start says where a subscriber wants to start.
	Start = read.Start
	// Subscription is an open changelog and a subscriber's starting point in it.
	Subscription = read.Subscription
	// Changelog gives a snapshot and the changes after it.
	Changelog = read.Changelog
	// Stream reads the durable changes of a table or view in order.
	Stream = read.Stream
)

// The kinds.
const (
	KindTable = catalog.ClassTable
	KindView  = catalog.ClassView
	KindSink  = catalog.ClassSink
)

// ErrReset says that a Reader or Stream cannot go on. Start again from a new Reader and a snapshot.
var ErrReset = read.ErrReset

// What one transaction may use, unless Config has other figures.
const (
	DefaultMaxTransactionTime = commit.DefaultTransactionTime
	DefaultMaxTransactionSize = commit.DefaultTransactionBytes
)
