// Package replicated wraps an engine so that it is one of several which run the same script, with or without a job on
// Apache Flink. It serves the joinery command, and is not a stable API.
package replicated

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/post"
	"github.com/joinery/joinery/enrich/internal/read"
	"github.com/joinery/joinery/enrich/internal/split"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
)

// Engine is an engine in a replica's role.
type Engine struct {
	*engine.Engine
	role *replica.Role
	// split is empty unless the stateful views run on Flink.
	split        *replica.Split
	topicReaders atomic.Int64
}

// Open opens an engine as enrich.Open does, in a role.
func Open(config engine.Config, role *replica.Role) (_ *Engine, err error) {
	e := &Engine{role: role, split: cmp.Or(role.Split, &replica.Split{})}
	config.Connectors = e.inFleet(config.Connectors)
	if e.Engine, err = engine.Load(config); err != nil {
		return nil, err
	}
	e.Policy = policy{e.split, role.Split != nil}
	e.Keys = sharedKeys{e.Keys, role.Keys}
	if role.Split != nil {
		e.Destination = kafkaDestination{e: e}
	}
	return e, e.Start()
}

// Split divides a script between a fleet's replicas and Apache Flink. Like enrich.Check, it asks sources for their columns.
func Split(ctx context.Context, config engine.Config, script statement.Script, fleet string) (*replica.Split, error) {
	return split.Script(ctx, config, script, fleet)
}

// List describes every table, every view or every sink as the user's script has it.
func (e *Engine) List(class catalog.Class) []read.Info {
	infos := []read.Info{}
	for _, r := range e.DB.Catalog().Ordered {
		if info := e.describe(r); info.Kind == class && !e.split.Generated[r.Name] {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b read.Info) int { return strings.Compare(a.Name, b.Name) })
	return infos
}

// Info describes one table, view or sink as the user's script has it.
func (e *Engine) Info(class catalog.Class, name string) (read.Info, error) {
	r, err := e.DB.Catalog().Find(class, name)
	if err == nil {
		return e.describe(r), nil
	}
	if table := e.topicTable(class, name); table != nil && table.info.Kind == class {
		return table.info, nil
	}
	return read.Info{}, err
}

// Readable returns the topic of a table or view that is kept in Kafka, and this replica's own rows of any other.
func (e *Engine) Readable(class catalog.Class, name string) (read.Readable, error) {
	if table := e.topicTable(class, name); table != nil {
		return table, nil
	}
	if table := e.DB.Catalog().Named(name); class == catalog.ClassTable && table != nil && table.Kind == catalog.Sink {
		return nil, problem.New(problem.NotFound, "no replica holds the rows of %s; read the view that is inserted into it, or add one that selects from it to the --sql file", table.Name)
	}
	reader, err := read.FindReader(e.DB, class, name)
	if err != nil {
		return nil, err
	}
	return describedReader{reader, e}, nil
}

// AwaitBacklog waits until a table that a topic feeds has read that to where it ended at the start. It fails if the source does.
func (e *Engine) AwaitBacklog(ctx context.Context, name string) error {
	return link.AwaitLoaded(ctx, e.DB, 0, link.LookingUp, func(c *catalog.Catalog) *catalog.Relation {
		if table := c.Named(name); table != nil && table.IsLoading() {
			return table
		}
		return nil
	})
}

// describedReader is a reader that describes its relation as the user's script has it.
type describedReader struct {
	read.Reader
	e *Engine
}

func (r describedReader) Info() read.Info { return r.e.describe(r.Relation()) }

// isMirrorOfPushed reports whether a table is the local copy of the topic that a pushed table's posts go to.
func (e *Engine) isMirrorOfPushed(r *catalog.Relation) bool {
	topic := e.split.Topics[r.Name]
	return topic != nil && topic.Writer == replica.EveryReplica && topic.Schema.Keyed()
}

// describe makes a relation look as the user's script has it.
func (e *Engine) describe(r *catalog.Relation) read.Info {
	info, split := read.Describe(e.DB, r), e.split
	remote, onFlink := split.OnFlink[r.Name]
	if r.Kind == catalog.Sink && r.Query == nil && !onFlink && isEventTopic(r) {
		info.Kind = catalog.ClassTable
	}
	if e.isMirrorOfPushed(r) {
		info.Connector, info.UpdatedBy = catalog.HTTPConnector, "the pushed table "+r.Name
	}
	if onFlink {
		info.Inputs = remote.Inputs
		info.UpdatedBy, info.AppendOnly = remote.UpdatedBy, remote.UpdatedBy == ""
		info.Async, info.Schema = true, cmp.Or(remote.Schema, info.Schema)
	}
	if transport := e.role.Transport; info.Status.LastError == "" && (onFlink || split.Topics[r.Name] != nil) {
		info.Status.LastError = transport.BrokerFault()
		if info.Status.LastError == "" && onFlink {
			info.Status.LastError = transport.JobFault()
		}
	}
	if result := e.DB.Catalog().ByName[remote.Result]; result != nil && info.Status.LastError == "" {
		info.Status.LastError = result.LastError()
	}
	return info
}

// sharedKeys claims an idempotency key on this replica, and then in the whole fleet.
type sharedKeys struct {
	local post.Keys
	fleet replica.Keys
}

type sharedClaim struct {
	local post.Claim
	fleet replica.Claim
}

func (k sharedKeys) Claim(ctx context.Context, key string, digest [32]byte) (post.Claim, []byte, error) {
	local, reply, err := k.local.Claim(ctx, key, digest)
	if local == nil {
		return nil, reply, err
	}
	fleet, reply, err := k.fleet.Claim(ctx, key, digest)
	if fleet == nil {
		local.Release()
		return nil, reply, err
	}
	return sharedClaim{local, fleet}, nil, nil
}

func (c sharedClaim) Finish(reply []byte) {
	c.fleet.Finish(reply)
	c.local.Finish(reply)
}

func (c sharedClaim) Release() {
	c.fleet.Release()
	c.local.Release()
}

// policy refuses whatever would need all the events, since a replica sees only its share.
type policy struct {
	split   *replica.Split
	onFlink bool
}

func (policy) AdmitStatements(script statement.Script, statements []sql.Statement) error {
	return split.CheckStatements(script, statements)
}

// AdmitRelation looks only at trusted scripts, since no other may change the catalog.
func (policy) AdmitRelation(script statement.Script, r *catalog.Relation) error {
	if !script.Trusted {
		return nil
	}
	return split.CheckReplicable(r)
}

func (p policy) AdmitSelect(input *catalog.Relation) error {
	if p.onFlink && input.Source.Endless {
		return problem.New(problem.Unsupported, "a replica does not hold the rows of %s, which are in Kafka; read its /rows, or put the query in a view", input.Name)
	}
	return nil
}

func (p policy) Hides(name string) bool { return p.split.Generated[name] }

func (p policy) Consumes(table string) bool { return p.split.Consumed[table] }
