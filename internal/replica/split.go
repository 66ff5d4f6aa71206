package replica

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/row"
)

// Connector names the tables of the replicas' script that mirror a topic of the fleet.
const Connector = "fleet"

// Split is a script in two halves, and the topics between them. It is stored as JSON, and holds no expanded ${NAME}.
type Split struct {
	// ReplicaSQL is the replicas' half.
	ReplicaSQL string `json:"EdgeSQL"`
	// Topics is by the name of the table or view, in the replicas' half, whose rows it holds.
	Topics map[string]*Topic
	Job    Job
	// OnFlink is by the name of each view and sink whose query the job runs.
	OnFlink map[string]Remote
	// Generated marks the tables and views that the split has added, which are not shown.
	Generated map[string]bool `json:"Helpers"`
	// Consumed marks the Kafka tables that the replicas read although no view of theirs does.
	Consumed map[string]bool
	// Clusters has the 'properties.*' options of each of the script's Kafka tables.
	Clusters []map[string]string
	Warnings []string
}

// Remote describes a query that Flink runs.
type Remote struct {
	Inputs []string
	// UpdatedBy is empty for an append-only query. Stored splits have no other record of that.
	UpdatedBy string
	// Result names the table whose topic has a view's rows, and Schema describes them as the script does.
	Result string
	Schema *row.Schema
}

// Writer says who writes a topic.
type Writer string

// The writers.
const (
	EveryReplica Writer = "replicas" // events as they come, or the upserts of a pushed table
	Leader       Writer = "leader"   // a copy of a table that each replica holds whole
	Flink        Writer = "flink"    // the rows of a view
)

// Topic is one of the fleet's own. Values are JSON; a topic with a key is compacted, and has JSON keys.
type Topic struct {
	Name   string
	Writer Writer
	Schema row.Schema
	// Retention is for a topic with no key; 0 is for ever.
	Retention time.Duration
	// Unique is a result's key as its view has it, which unlike a topic's may hold NULLs. It is nil for none.
	Unique []int
	// EventTime names the column on which the job has a watermark, if any.
	EventTime string
	// Replayed says that a rebuild of the job reads it from its start.
	Replayed bool
	// Ordered says that the job depends on the order of its records, which therefore all go to one partition.
	Ordered bool
	// Keys are added to each record, for the job's comparisons.
	Keys []CollationKey
	// Collations names, by column, those under which the job compares a table's text.
	Collations map[string]string
	// Checked names the computed columns that the job reads and that can fail.
	Checked []string
	// Provides describes all that the replicas work out for its records, and Needs is as much of that as the job uses.
	// A record that was written under an earlier script may lack it. The texts are stored, so they must not be reworded.
	Provides []string `json:"Ships"`
	Needs    []string
	// Streams names the tables that a view or a lookup is worked out from. What describes it for a message.
	Streams []string
	What    string
}

// InOrder is among a topic's Provides if it is Ordered.
const InOrder = "the order of posts"

// CollationKey is a text that is equal for two values of a column exactly when a MySQL collation takes them for equal.
type CollationKey struct {
	Column    string
	Collation *row.Collation
}

// KeyPrefix starts what describes a CollationKey among a topic's Provides.
const KeyPrefix = "the collation key of "

func (k CollationKey) String() string { return KeyPrefix + k.Column + " under " + k.Collation.Name }

// Name is that of the column in which the job finds it.
func (k CollationKey) Name() string { return "joinery_" + k.Collation.Name + "_" + k.Column }

// Same reports whether two keys are of one column under one collation.
func (k CollationKey) Same(other CollationKey) bool { return k.Name() == other.Name() }

// Append appends the key of a text, which needs no escapes in SQL or JSON.
func (k CollationKey) Append(dst []byte, text string) []byte {
	var room [128]byte
	return base64.RawStdEncoding.AppendEncode(dst, k.Collation.AppendKey(room[:0], text))
}

// FailureMark names the field that is true in a record for which a computed column has failed.
func FailureMark(column string) string { return "joinery_failed_" + column }

// Job is the Flink half.
type Job struct {
	Settings map[string]string
	Tables   []Table
	// Views are CREATE statements, in order, and Inserts those of the one statement set.
	Views, Inserts []string
	// Logic differs between jobs whose state means different things. It is a digest of the job's queries, a dot,
	// and a digest of its topics' Needs.
	Logic string
	// Outside names the tables that it reads from topics which are not the fleet's, and so may not have every event.
	Outside []string
	// Starts are those of the Outside tables whose first offsets the replicas find.
	Starts []StartGroup
	// Relayed names the Kafka streams with a WATERMARK that it reads through the replicas, as an earlier job may not have.
	Relayed []string
	// ShortestTTL is the least time after which some of its state expires, or 0 if none does.
	ShortestTTL time.Duration
	// Sinks are the script's own Kafka sinks.
	Sinks []Sink
	// ForceRebuild allows a rebuild from the events that remain, and KeepState carries state over to other Logic.
	ForceRebuild, KeepState bool
	// Consents counts the lines that set ForceRebuild, each of which covers one edit.
	Consents int `json:",omitempty"`
	// RewriteSinks allows a rebuild to empty an upsert sink's topic, and to write any other's rows again.
	RewriteSinks bool
}

// StartGroup is a consumer group that holds the offsets at which the job begins to read a table.
type StartGroup struct {
	Table, Group string
	// Options are the table's, as the script has them, and Cluster those that reach its brokers.
	Options, Cluster map[string]string
}

// Sink is a topic of the user's that the job writes.
type Sink struct {
	Name, Topic string
	// Cluster has the options that reach its brokers.
	Cluster map[string]string
	Upsert  bool
	// Creates says that its topic is to be created if it is missing.
	Creates bool
	// Logic differs between queries that give different rows. It is empty for one with no state, which a rebuild does not repeat.
	Logic string
	// Deletes says that a key may cease to be among its rows.
	Deletes bool
}

// Table is a CREATE TABLE of the job.
type Table struct {
	// Head is the statement up to its WITH.
	Head    string
	Options map[string]string
	// Own says that it is on the fleet's Kafka, whose options it lacks.
	Own bool
}

// With spells a WITH clause.
func With(options map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(options)) {
		lines = append(lines, Setting(key, options[key]))
	}
	return "WITH (\n  " + strings.Join(lines, ",\n  ") + "\n)"
}

// Setting spells 'key' = 'value'.
func Setting(key, value string) string {
	return "'" + strings.ReplaceAll(key, "'", "''") + "' = '" + strings.ReplaceAll(value, "'", "''") + "'"
}

// Digest returns 32 hex digits that identify a list of texts. Topic names and job records hold them.
func Digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}
