// Package split divides a script between a fleet's replicas and a job on Apache Flink.
package split

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/secret"
	"github.com/joinery/joinery/row"
)

// generatedPrefix starts the names that a split adds.
const generatedPrefix = "joinery_"

// A splitter divides a script. Tables, and the views that streams feed with no state, stay on the replicas;
// every other view and every INSERT goes to Flink.
type splitter struct {
	replica.Split
	fleet string
	// catalog is the one that the script would make. The splitter only reads it, and keeps the views that it adds
	// in generated.
	catalog   *catalog.Catalog
	generated map[string]*catalog.Relation
	planner   catalog.Planner
	// goFunctions names the functions and aggregates that the program has added.
	goFunctions []string
	// onReplicas lists the views that stay, each after its inputs. mirrors holds the statements that bring results back.
	onReplicas []*catalog.Relation
	mirrors    []string
	// inJob marks the names that the job has defined.
	inJob map[string]bool
	// timed lists the tables whose event time reaches the job.
	timed []*catalog.Relation
	// first is the job's first query, whose settings the others must share.
	first *catalog.Relation
	// logic collects all that decides what the job's state means. Job.Logic starts with its digest.
	logic []string
	// logicOf gives a digest of all that decides the rows of each of the job's tables and views.
	logicOf map[string]string
	// inputs and views are the job's, by name.
	inputs map[string]*jobInput
	views  map[string]*jobView
	clocks clocks
}

// Script divides a script between a fleet's replicas and Apache Flink. Like Check, it asks sources for their columns.
func Script(ctx context.Context, config engine.Config, script statement.Script, fleet string) (split *replica.Split, err error) {
	config.Dir, script.Name = "", ""
	e, err := engine.Load(config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.Unload()) }()
	err = e.Plan(ctx, script, func(s *statement.Session) (err error) {
		split, err = divide(s, fleet, config)
		return err
	})
	return split, err
}

func divide(planned *statement.Session, fleet string, config engine.Config) (*replica.Split, error) {
	s := &splitter{
		Split: replica.Split{
			Topics: map[string]*replica.Topic{}, OnFlink: map[string]replica.Remote{}, Job: replica.Job{Settings: map[string]string{}},
			Generated: map[string]bool{}, Consumed: map[string]bool{},
		},
		fleet: fleet, catalog: catalog.New(planned.Draft.Relations), planner: planned.Executor.Planner,
		generated: map[string]*catalog.Relation{}, inJob: map[string]bool{}, logicOf: map[string]string{},
		inputs: map[string]*jobInput{}, views: map[string]*jobView{},
	}
	for _, f := range config.Functions {
		s.goFunctions = append(s.goFunctions, f.Name)
	}
	for _, a := range config.Aggregates {
		s.goFunctions = append(s.goFunctions, a.Name)
	}
	if err := cmp.Or(CheckStatements(planned.Script, planned.Statements), s.readStatements(planned)); err != nil {
		return nil, err
	}
	s.clocks = clocksOf(s.catalog.Ordered)
	for _, r := range s.catalog.Ordered {
		if err := s.place(r); err != nil {
			return nil, statement.Placed(planned.PlaceOf(r.Name), err)
		}
	}
	var needs []string
	for _, name := range slices.Sorted(maps.Keys(s.inputs)) {
		if err := s.finishInput(s.inputs[name]); err != nil {
			return nil, statement.Placed(planned.PlaceOf(name), problem.New(problem.Unsupported, "the job cannot read %s: %s", name, err))
		}
		if topic := s.inputs[name].topic; topic != nil {
			needs = append(needs, slices.Sorted(slices.Values(topic.Needs))...)
		}
	}
	s.ReplicaSQL = s.replicaScript(planned.Statements)
	s.Job.Logic = replica.Digest(s.logic...) + "." + replica.Digest(needs...)
	return &s.Split, nil
}

// readStatements takes the script's settings and warnings, and refuses the statements that a job cannot follow.
func (s *splitter) readStatements(planned *statement.Session) error {
	for _, statement := range planned.Statements {
		switch t := statement.(type) {
		case *sql.CreateMonitor:
			return t.Errorf(problem.Unsupported, "a monitor's tables come and go, which a Flink job's cannot; run it on a server of its own")
		case *sql.CreateIndex:
			return t.Errorf(problem.Unsupported, "with Flink there is no CREATE INDEX; the replicas find the rows of a table or view by its key alone")
		case *sql.Alter:
			return t.Errorf(problem.Unsupported, "with Flink the script is the whole definition, so it takes no ALTER; edit the CREATE TABLE")
		case *sql.Set:
			if t.Option != nil && secret.Variable.MatchString(t.Option.Value) {
				return t.Option.Errorf(problem.Unsupported, "with Flink a setting takes no variable, since the replicas know their job by the script's text; write its value out")
			} else if t.Option != nil {
				s.takeSetting(t.Option.Key, t.Option.Value)
			}
		}
	}
	for _, result := range planned.Results {
		for _, warning := range statement.AdviceOf(result) { // what has no effect here may have one in Flink
			s.Warnings = append(s.Warnings, strings.TrimPrefix(result.Name+": "+warning, ": "))
		}
	}
	return nil
}

func (s *splitter) takeSetting(key, value string) {
	switch {
	case key == catalog.ForceRebuildKey:
		s.Job.ForceRebuild = strings.EqualFold(value, "true")
		if s.Job.ForceRebuild {
			s.Job.Consents++
		}
	case key == statement.KeepStateKey:
		s.Job.KeepState = strings.EqualFold(value, "true")
	case key == statement.RewriteSinksKey:
		s.Job.RewriteSinks = strings.EqualFold(value, "true")
	case statement.IsTuningSetting(key) && !statement.HasAnyPrefix(key, []string{"execution.runtime-mode", "execution.attached", "pipeline.name", "table.dml-sync", "sql-client."}):
		s.Job.Settings[key] = value
	}
}

// place decides where a relation runs.
func (s *splitter) place(r *catalog.Relation) error {
	switch {
	case r.Kind == catalog.System:
		return nil
	case strings.HasPrefix(strings.ToLower(r.Name), generatedPrefix):
		return problem.New(problem.BadSQL, "with Flink, names that start with %s are Joinery's own; rename %s", generatedPrefix, r.Name)
	case r.DependsOn(catalog.FailuresName):
		return problem.New(problem.Unsupported, "%s reads %s, of which each replica has its own; read that on each", r.Name, catalog.FailuresName)
	case r.Kind == catalog.View && r.Source.Streamed:
		s.keepOnReplicas(r)
		return nil
	case r.Kind == catalog.View:
		return s.moveView(r)
	}
	if IsOnKafka(r) {
		s.Clusters = append(s.Clusters, cluster(r.Options))
	}
	switch {
	case r.Query != nil:
		return s.moveInsert(r)
	case isPushed(r), r.Kind == catalog.Stream && !IsOnKafka(r):
		s.addTopic(r.Name, replica.EveryReplica, r.Output.Schema, r)
	}
	return checkNoDedupKey(r)
}

func (s *splitter) keepOnReplicas(view *catalog.Relation) {
	s.onReplicas = append(s.onReplicas, view)
	schema := row.Schema{Columns: view.Stored.Columns}
	s.addTopic(view.Name, replica.EveryReplica, &schema, view).What = "the view " + view.Name
}

var outsideTopicNames = regexp.MustCompile(`[^A-Za-z0-9_.-]`)

// addTopic adds the topic of a relation. One that holds the only copy of its rows has a fixed name. Any other has a
// digest of its columns in its name, so that a change which would make its records unreadable starts a new topic.
func (s *splitter) addTopic(name string, writer replica.Writer, schema *row.Schema, of *catalog.Relation) *replica.Topic {
	const longest = 150
	label := outsideTopicNames.ReplaceAllString(name, "_")
	if label != name || len(label) > longest {
		label = label[:min(len(label), longest)] + "-" + replica.Digest(name)[:8]
	}
	var form []string
	for i, column := range schema.Columns {
		if writer == replica.Flink || slices.Contains(schema.Key, i) {
			form = append(form, column.Name, column.Type.String())
		}
	}
	if writer != replica.EveryReplica {
		label += "." + replica.Digest(form...)[:8]
	}
	topic := &replica.Topic{Name: "joinery." + s.fleet + "." + label, Writer: writer, Schema: catalog.Declaration(*schema), Retention: of.Retention}
	topic.Collations = map[string]string{}
	if writer == replica.EveryReplica {
		topic.What = "the table " + name
		for _, c := range of.Columns {
			if c.Expr != "" {
				topic.Provides = append(topic.Provides, describeComputed(c.Name, c.Expr))
			}
		}
		for _, stream := range streams(of) {
			topic.Streams = append(topic.Streams, stream.Name)
		}
	}
	s.Topics[name] = topic
	return topic
}

// generateView plans a view that the split needs, with the settings of the query that it is made from.
func (s *splitter) generateView(name, text string, from *catalog.QueryDefinition) (*catalog.Relation, error) {
	parsed, err := sql.ParseQuery(text)
	if err != nil {
		return nil, err
	}
	view := &catalog.Relation{Definition: catalog.Definition{Name: name, Kind: catalog.View}}
	def := &catalog.QueryDefinition{SQL: text, Scope: from.Scope, TTL: from.TTL, Idle: from.Idle, Zone: from.Zone}
	if err := s.planner.PlanQuery(view, parsed, nil, def, view.Sources(nil, def.Scope.Finding(s.find))); err != nil {
		return nil, err
	}
	def.Visible = catalog.VisibleColumns(view.Inputs)
	view.Statement = def
	view.Complete(nil)
	s.generated[name], s.Generated[name] = view, true
	return view, nil
}

// find resolves a name in one of the script's queries, all of which have been planned once.
func (s *splitter) find(name sql.ObjectName) (*catalog.Relation, error) {
	if r := s.catalog.Named(name.String()); r != nil {
		return r, nil
	}
	return nil, name.Errorf(problem.BadSQL, "there is no table or view named %s", name)
}

// relation returns one of the script's relations, or a generated view, by its exact name.
func (s *splitter) relation(name string) *catalog.Relation {
	return cmp.Or(s.generated[name], s.catalog.ByName[name])
}

// shareSettings refuses queries whose settings differ, since a job has one of each.
func (s *splitter) shareSettings(query *catalog.Relation) error {
	def := query.Statement
	if s.first == nil {
		s.first = query
		s.Job.Settings[catalog.TimeZoneKey] = cmp.Or(def.Zone, "UTC")
		s.Job.Settings[catalog.StateTTLKey] = fmt.Sprintf("%d ms", def.TTL.Milliseconds())
		s.Job.Settings[catalog.IdleTimeoutKey] = "0 ms" // each table has its own
		s.logic = append(s.logic, def.Zone, fmt.Sprint(def.TTL > 0))
	}
	if first := s.first.Statement; def.TTL != first.TTL || def.Idle != first.Idle || def.Zone != first.Zone {
		return fmt.Errorf("one job has one '%s', '%s' and '%s'; put each SET above all views and INSERTs", catalog.StateTTLKey, catalog.IdleTimeoutKey, catalog.TimeZoneKey)
	}
	return nil
}

func remoteOf(r *catalog.Relation) replica.Remote {
	remote := replica.Remote{UpdatedBy: r.Updates().Cause}
	for _, input := range r.Inputs {
		remote.Inputs = append(remote.Inputs, input.Name)
	}
	return remote
}
