package enrich

import (
	"cmp"
	"maps"
	"slices"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
)

// A replica sees only its share of the events, so it refuses whatever would need them all.

const flinkPointer = "to run it on replicas, add --engine flink; see docs/scaling.md"

func (e *Engine) fleet() string {
	if e.config.Replica == nil {
		return ""
	}
	return e.config.Replica.Fleet
}

// split is nil unless the stateful views run on Flink.
func (e *Engine) split() *replica.Split {
	if e.config.Replica == nil {
		return nil
	}
	return e.config.Replica.Split
}

func (e *Engine) jobLateRows() int64 {
	if e.split() == nil {
		return 0
	}
	return e.config.Replica.Edge.JobLateRows()
}

// isHelper reports whether a split has added a table or view.
func (e *Engine) isHelper(name string) bool { return e.split() != nil && e.split().Helpers[name] }

// topicOf returns the fleet's topic for a table or view, or nil.
func (e *Engine) topicOf(name string) *replica.Topic {
	if split := e.split(); split != nil {
		return split.Topics[name]
	}
	return nil
}

// checkReplicaStatements refuses what only one of the replicas would do, or what each would do again.
func (d *draft) checkReplicaStatements() error {
	for _, statement := range d.statements {
		switch s := statement.(type) {
		case *sql.Insert:
			if isValues(s) {
				return s.Errorf(problem.Unsupported, "replicas take no VALUES, which each would write again; post the rows instead, or read them from a file")
			}
		case *sql.CreateMonitor:
			if slices.ContainsFunc(s.Options, func(o sql.Option) bool { return o.Key == "topic" }) {
				return s.Errorf(problem.Unsupported, "every replica would write this monitor's topics; run it on a server of its own")
			}
		}
		if changesAnything(statement) && !d.script.Trusted {
			return statement.Position().Errorf(problem.Unsupported, "this server is one of several replicas, and the others would not hear of this statement; "+
				"put it in their --sql file and restart them. If it has state, they need --engine flink too; see docs/scaling.md")
		}
	}
	return nil
}

// checkReplicable refuses a catalog that would give each replica a different answer.
func (d *draft) checkReplicable() error {
	if d.engine.config.Replica == nil || !d.script.Trusted {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(d.relations)) {
		if err := d.relations[name].checkReplicable(); err != nil {
			return placed(d.placeOf(name), err)
		}
	}
	return nil
}

func (r *relation) checkReplicable() error {
	switch {
	case r.query != nil && !r.query.Stateless():
		return problem.New(problem.Unsupported, "the %s %s keeps state, but a replica sees only its share of the events; %s", r.Kind, r.Name, flinkPointer)
	case r.query != nil && r.Kind == KindSink && !r.query.Streamed():
		return problem.New(problem.Unsupported, "every replica would write the same rows to %s, since they do not come from events; %s", r.Name, flinkPointer)
	case r.isPushed():
		return problem.New(problem.Unsupported, "a post to the pushed table %s would reach one replica alone; %s", r.Name, flinkPointer)
	}
	return r.checkNoDedupKey()
}

func (r *relation) checkNoDedupKey() error {
	if r.link != nil && r.link.traits.DedupKey != nil {
		return problem.New(problem.Unsupported, "each replica would know only its own values of the '%s' of %s; have clients send an Idempotency-Key, which replicas share", dedupOption, r.Name)
	}
	return nil
}

func (r *relation) isPushed() bool {
	return r.Kind == KindTable && r.ID != idFailures && r.rows != nil && r.link.connector == httpConnector
}

// placeOf returns where the script last acted on a relation, if it did.
func (d *draft) placeOf(name string) sql.Pos {
	for _, ran := range slices.Backward(d.ran) {
		if r := match(d.relations, ran.name); r != nil && r.Name == name {
			return ran.at
		}
	}
	return sql.Pos{}
}

// checkHeldHere refuses a one-off query over rows that only Kafka has.
func (d *draft) checkHeldHere(query *relation, at sql.Pos) error {
	for _, input := range query.inputs {
		if d.engine.split() != nil && input.source.Endless {
			return at.Errorf(problem.Unsupported, "a replica does not hold the rows of %s, which are in Kafka; read its /rows, or put the query in a view", input.Name)
		}
	}
	return nil
}

// describeInFleet makes a relation look as the user's script has it.
func (e *Engine) describeInFleet(r *relation, info *Info) {
	split := e.split()
	remote, onFlink := replica.Remote{}, false
	if split != nil {
		remote, onFlink = split.OnFlink[r.Name]
	}
	if r.Kind == KindSink && r.query == nil && !onFlink && r.isRecorded() {
		info.Kind = KindTable
	}
	if split == nil {
		return
	}
	if r.isMirrorOfPushed(e) {
		info.Connector, info.UpdatedBy = httpConnector, "the pushed table "+r.Name
	}
	if onFlink {
		info.Inputs, info.UpdatedBy, info.AppendOnly = remote.Inputs, remote.UpdatedBy, remote.UpdatedBy == ""
		info.OnFlink, info.Schema = true, cmp.Or(remote.Schema, info.Schema)
	}
	if edge := e.config.Replica.Edge; info.Status.LastError == "" && (onFlink || split.Topics[r.Name] != nil) {
		info.Status.LastError = edge.BrokerFault()
		if info.Status.LastError == "" && onFlink {
			info.Status.LastError = edge.JobFault()
		}
	}
	if result := e.catalog.Load().byName[remote.Result]; result != nil && info.Status.LastError == "" {
		info.Status.LastError = e.status(result).LastError
	}
}

func (r *relation) isMirrorOfPushed(e *Engine) bool {
	topic := e.topicOf(r.Name)
	return topic != nil && topic.Writer == replica.EveryReplica && topic.Schema.Keyed()
}
