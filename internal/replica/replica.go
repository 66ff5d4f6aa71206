// Package replica holds the types that join the parts of a replica: the engine's wrapper (enrich/replicated), the
// splitter, the Kafka source, and package fleet, which talks to Redis, Kafka and Flink.
package replica

import (
	"context"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// Role makes an engine one of several that run the same script.
type Role struct {
	// Fleet names them.
	Fleet  string
	Keys   Keys
	Groups Groups
	// Split and Transport are set if the stateful views run on Flink. The engine then keeps no events: it hands them on.
	Split     *Split
	Transport Transport
}

// Keys are the fleet's idempotency keys.
type Keys interface {
	// Claim returns the reply to an earlier request with the key, or else a Claim on it. It waits for one in progress.
	Claim(ctx context.Context, key string, digest [32]byte) (claim Claim, reply []byte, err error)
}

// A Claim keeps other requests from a key until one of its methods is called.
type Claim interface {
	// Finish keeps the reply of a request that was applied.
	Finish(reply []byte)
	// Release frees the key of one that failed, unless it may have been applied all the same.
	Release()
}

// Transport carries a replica's rows to the fleet's topics, and back.
type Transport interface {
	// Forward returns once Kafka has the whole batch. After an error it has all of it or none.
	Forward(ctx context.Context, batch *Batch) error
	// OpenReader reads one of the fleet's append-only topics.
	OpenReader(ctx context.Context, topic *Topic, schema *row.Schema, from Start) (TopicReader, error)
	// IsBehind reports whether a table is a copy of a topic that has not yet been read to where it ended at start.
	IsBehind(table string) bool
	// BrokerFault and JobFault say why Kafka cannot be written to, and why the job is not running. They are empty if all is well.
	BrokerFault() string
	JobFault() string
}

// Batch is all that one post, or one commit of a source, has caused.
type Batch struct {
	Outputs []Output
	// Claim and Reply are set for a post with an idempotency key.
	Claim Claim
	Reply []byte
	// Source names the table whose source it is from, if any, and GroupOffsets is then that source's position, if it is Kafka.
	Source       string
	GroupOffsets *GroupOffsets
}

// Output is the changes of one table or view, as its readers see them. After a row's columns come the names of
// the computed ones that have failed on it, if any.
type Output struct {
	Relation string
	Changes  []changelog.Change
}

// GroupMember is a source that splits its partitions with the other replicas, as a Kafka consumer group.
type GroupMember interface {
	// ForTable returns the source to run. sharesGroup reports whether another table has the same group id just now.
	ForTable(name string, sharesGroup func() bool, groups Groups) connector.Source
}

// Groups remembers where each table's offsets are, for a replica whose folder is new or out of date.
type Groups interface {
	// Last returns the zero Membership for a table that has none.
	Last(ctx context.Context, table string) (Membership, error)
	Remember(ctx context.Context, table string, m Membership) error
}

// Membership says that a consumer group has had a table's offsets in some topics.
type Membership struct {
	Group  string
	Topics []string
}

// GroupOffsets is how far a member of a consumer group has read its partitions. As JSON, it is the position of such a source.
type GroupOffsets struct {
	Group      string
	Member     string
	Generation int32
	// Mark is the metadata of the offsets, which says whose they are.
	Mark string
	// Servers are those of the table.
	Servers []string
	Next    map[string]map[int32]int64
}

// TopicSource is a source whose topics a client can read, apart from any consumer group. Every replica finds the
// same rows at the same cursors.
type TopicSource interface {
	OpenReader(ctx context.Context, schema *row.Schema, from Start) (TopicReader, error)
}

// Start says where a TopicReader begins: at a cursor if that is still good, and otherwise at the oldest row.
type Start struct {
	Cursor string
	// Now begins after the newest row.
	Now bool
	// Recent, if above 0, begins at most that many offsets before the end of each partition, in place of the oldest row.
	Recent int64
}

// TopicReader reads all the partitions of a TopicSource in order. It is for one goroutine.
type TopicReader interface {
	// Resumed reports whether it began where Cursor or Now asked.
	Resumed() bool
	// Next returns up to limit rows, which are valid until the next call. With none to give, it waits a moment first.
	Next(ctx context.Context, limit int) ([][]row.Value, error)
	// CaughtUp reports whether it has given all that was there when it began.
	CaughtUp() bool
	// Cursor goes on after the rows given so far, and Seq rises with it.
	Cursor() string
	Seq() uint64
	Close()
}
