package split

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/dialect"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// These are Flink's connectors, for the tables that a split adds to the job.
const flinkKafka, flinkUpsertKafka = "kafka", "upsert-kafka"

// A jobInput is a table of the job. Its columns are declared last, since any query may add a collation key to them.
type jobInput struct {
	*catalog.Relation
	// index is its place among the job's tables.
	index int
	// topic is nil if the job reads the table's own.
	topic *replica.Topic
}

// readInJob defines a table by which the job reads what the replicas have. One that resumes goes on from where
// the last job stopped, even if that job's state is not carried over.
func (s *splitter) readInJob(r *catalog.Relation, resumes bool) error {
	if s.inJob[r.Name] {
		return nil
	}
	if r.Kind == catalog.View && !resumes && !s.Generated[r.Name] && s.runsInJobToo(r) {
		return s.moveQuery(r, r.Name)
	}
	input := &jobInput{Relation: r, index: len(s.Job.Tables)}
	s.inJob[r.Name], s.inputs[r.Name] = true, input
	if s.readsDirectly(r) {
		return s.readDirectly(r)
	}
	topic := s.Topics[r.Name]
	switch {
	case topic != nil:
	case r.Kind == catalog.Stream:
		topic = s.addTopic(r.Name, replica.EveryReplica, r.Output.Schema, r)
		s.Consumed[r.Name] = true
		if r.Watermark != nil {
			s.Job.Relayed = append(s.Job.Relayed, r.Name)
		}
	case r.Stored.Keyed():
		topic = s.addTopic(r.Name, replica.Leader, r.Output.Schema, r)
		s.Consumed[r.Name] = IsOnKafka(r)
	default:
		return fmt.Errorf("it reads %s, which would get there as an upsert topic; give that table a PRIMARY KEY", r.Name)
	}
	input.topic = topic
	options := ownOptions(topic)
	if !topic.Schema.Keyed() {
		options["scan.startup.mode"] = "earliest-offset"
		topic.Replayed = !resumes
	}
	if resumes {
		options["scan.startup.mode"], options["properties.auto.offset.reset"] = "group-offsets", "earliest"
	}
	options["properties.group.id"], options["properties.isolation.level"] = topic.Name, "read_committed"
	// 'ignore-parse-errors' stays off. Under it Flink also swallows a failure of any view, and the others then miss that row.
	s.Job.Tables = append(s.Job.Tables, replica.Table{Options: options, Own: true})
	s.logic = append(s.logic, topic.Name)
	s.logicOf[r.Name] = topic.Name
	if resumes || eventTime(r) == "" || !anyMarked(timedTables(r), s.clocks.named) {
		return nil
	}
	topic.EventTime = eventTime(r)
	s.logic = append(s.logic, topic.EventTime)
	s.timed = append(s.timed, timedTables(r)...)
	return s.clocks.checkRelayed(r)
}

// finishInput declares a table's columns as its topic has them, with its key and its time attributes.
func (s *splitter) finishInput(input *jobInput) error {
	if input.topic == nil {
		return s.finishDirectInput(input)
	}
	topic, table, computed := input.topic, &s.Job.Tables[input.index], input.Computed()
	var lines []string
	for _, c := range input.Source.Columns {
		switch {
		case c.Role == plan.ProcessingTime:
			lines = append(lines, row.QuoteName(c.Name)+" AS PROCTIME()")
		case c.Expr.Volatile():
			lines = append(lines, row.QuoteName(c.Name)+" AS "+computed[c.Name])
		default:
			lines = append(lines, row.QuoteName(c.Name)+" "+c.Expr.Type().String())
		}
	}
	var keys []string
	for _, key := range topic.Keys {
		lines = append(lines, row.QuoteName(key.Name())+" STRING")
		keys = append(keys, key.Name())
	}
	if keys != nil && topic.Writer == replica.Leader { // so that the job before this one keeps the keys that it needs
		topic.Name += "." + replica.Digest(slices.Sorted(slices.Values(keys))...)[:8]
		table.Options["topic"], table.Options["properties.group.id"] = topic.Name, topic.Name
	}
	for _, column := range topic.Checked {
		lines = append(lines, row.QuoteName(replica.FailureMark(column))+" BOOLEAN")
	}
	if topic.EventTime != "" {
		mark, err := watermarkOn(input.Relation, topic.EventTime)
		if err != nil {
			return err
		}
		timing, err := s.timing(input, mark)
		if err != nil {
			return err
		}
		lines = append(lines, timing...)
	}
	if input.Kind.IsTable() {
		lines = append(lines, catalog.KeyLines(catalog.KeyNames(input.Stored))...)
	}
	table.Head = jobTableHead(input.Name, lines)
	return nil
}

// need notes that the job uses something that the replicas work out for a topic's records. The leader's copies are
// written anew for each script, so only the other topics can lack it.
func need(topic *replica.Topic, what string) {
	if topic.Writer != replica.EveryReplica || slices.Contains(topic.Needs, what) {
		return
	}
	topic.Needs = append(topic.Needs, what)
	if !slices.Contains(topic.Provides, what) {
		topic.Provides = append(topic.Provides, what)
	}
}

func describeComputed(name, text string) string {
	return "the column " + name + " AS " + strings.Join(strings.Fields(text), " ")
}

// streams lists the event streams that r is, or is worked out from.
func streams(r *catalog.Relation) (tables []*catalog.Relation) {
	if r.Kind == catalog.Stream {
		return []*catalog.Relation{r}
	}
	for _, input := range r.Inputs {
		for _, table := range streams(input) {
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
		}
	}
	return tables
}

func ownOptions(topic *replica.Topic) map[string]string {
	options := map[string]string{"connector": flinkKafka, "topic": topic.Name, "value.format": "json"}
	if topic.Schema.Keyed() {
		options["connector"], options["key.format"] = flinkUpsertKafka, "json"
	}
	return options
}

// eventTime names a relation's first event-time column, if it has one.
func eventTime(r *catalog.Relation) string {
	if i := slices.IndexFunc(r.Source.Columns, func(c plan.Column) bool { return c.Role == plan.EventTime }); i >= 0 {
		return r.Source.Columns[i].Name
	}
	return ""
}

// watermarkOn spells the WATERMARK of the streams that feed r, for its own column of event time.
func watermarkOn(r *catalog.Relation, column string) (mark string, err error) {
	for _, table := range timedTables(r) {
		names := row.Names(table.DeclaredColumns())
		own, ok := dialect.Watermark(table.Watermark.Expr, func(written string) string {
			if i := row.Match(names, written); i == row.Match(names, table.Watermark.Column) {
				return column
			} else if i >= 0 && table == r {
				return names[i]
			}
			return ""
		})
		if !ok || (mark != "" && mark != own) {
			return "", fmt.Errorf("it takes its time from %s, whose streams need one WATERMARK that names no column but its own", r.Name)
		}
		mark = own
	}
	return mark, nil
}

// timedTables lists the tables with a WATERMARK from which r takes its time.
func timedTables(r *catalog.Relation) (tables []*catalog.Relation) {
	if r.Watermark != nil {
		return []*catalog.Relation{r}
	}
	for _, input := range r.Inputs {
		if input.Source.Streamed {
			tables = append(tables, timedTables(input)...)
		}
	}
	return tables
}

// flinkKafkaOptions returns a Kafka table's options, less those that only Joinery knows.
func flinkKafkaOptions(r *catalog.Relation) (map[string]string, error) {
	options := optionMap(r.Options)
	delete(options, "retention")
	delete(options, link.MaxAheadOption)
	if _, format := valueFormat(options); format == "changelog-json" {
		return nil, fmt.Errorf("the format of %s, 'changelog-json', is not one of Flink's; use 'debezium-json'", r.Name)
	}
	return options, nil
}

// valueFormat returns a Kafka table's format, and what its options start with.
func valueFormat(options map[string]string) (prefix, format string) {
	format = options["value.format"]
	if format != "" {
		return "value." + format + ".", format
	}
	return options["format"] + ".", options["format"]
}

// cluster returns the options that say how to reach a table's brokers.
func cluster(o catalog.Options) map[string]string {
	properties := optionMap(o)
	maps.DeleteFunc(properties, func(key, _ string) bool {
		return !statement.HasAnyPrefix(key, []string{"properties.bootstrap.", "properties.security.", "properties.ssl.", "properties.sasl."})
	})
	return properties
}
