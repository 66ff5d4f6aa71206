// Package kafka reads events from Kafka topics, as Flink's 'kafka' and 'upsert-kafka' connectors do.
//
// The offsets are the source's position, which commits with the rows, so a crash neither loses nor doubles a record.
// It uses franz-go, since kafka-go's reader passes on aborted transactions and their markers.
package kafka

import (
	"cmp"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/format"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/internal/problem"
)

const (
	groupOption = "properties.group.id"
	resetOption = "properties.auto.offset.reset"

	defaultDiscovery = 30 * time.Second
)

// Factory is the 'kafka' connector, given the one that makes its sinks.
func Factory(sink connector.Factory) connector.Factory { return inEitherRole(sink, false) }

// UpsertFactory is the 'upsert-kafka' connector, given the one that makes its sinks.
func UpsertFactory(sink connector.Factory) connector.Factory { return inEitherRole(sink, true) }

func inEitherRole(sink connector.Factory, upsert bool) connector.Factory {
	open := func(def connector.Definition) (connector.Table, error) {
		if def.Consumed {
			return newTable(def, upsert)
		}
		return sink.Open(def)
	}
	declare := func(def connector.Definition) connector.Traits {
		if def.Consumed {
			bounded := readEnd(def.Options).mode != unbounded
			retracts := readLayout(def, upsert).value.Changelog
			return connector.Traits{Source: true, Kafka: true, Retracts: retracts, Upserts: upsert, Bounded: bounded}
		}
		traits := sink.Declare(def)
		traits.Consumable = true
		return traits
	}
	return connector.Factory{Declare: declare, Open: open, AddressOptions: []string{"properties.bootstrap.servers"}}
}

func newTable(def connector.Definition, upsert bool) (connector.Table, error) {
	options := def.Options
	s := &source{
		layout:        readLayout(def, upsert),
		cluster:       kafkatable.ReadCluster(options),
		group:         options.String(groupOption, ""),
		reset:         options.Choice(resetOption, "none", "none", "earliest", "latest"),
		readCommitted: options.Choice("properties.isolation.level", "read_uncommitted", "read_uncommitted", "read_committed") == "read_committed",
		discovery:     options.Duration("scan.topic-partition-discovery.interval", defaultDiscovery),
		onReplica:     def.Fleet != "",
		logger:        cmp.Or(def.Logger, slog.Default()),
	}
	s.topics, s.pattern = readTopics(options)
	s.commitsToGroup = options.Bool("properties.commit.offsets.on.checkpoint", true) && s.group != ""
	s.holdsRows = def.Schema.Keyed() || s.layout.value.Changelog
	shared := def.Fleet != "" && !s.holdsRows
	if shared && s.group == "" {
		s.group = "joinery." + def.Fleet + "." + def.Name
	}
	defaultStart := groupOffsets
	if upsert {
		defaultStart = earliestOffset
	}
	s.start, s.end = readBound(options, "scan.startup.", defaultStart, earliestOffset), readEnd(options)
	for _, b := range []bound{s.start, s.end} {
		if b.mode == groupOffsets && s.group == "" {
			options.Fail(b.option, "is 'group-offsets'%s, which needs '%s'; set that, or choose another mode, such as '%s'", b.byDefault, groupOption, b.usual)
		}
		if b.mode == specificOffsets && len(s.topics) != 1 {
			options.Fail(b.option, "is 'specific-offsets', which needs a single 'topic'")
		}
	}
	kafkatable.IgnoreTuning(options)
	options.Ignore("scan.parallelism", "sink.partitioner", "sink.delivery-guarantee", "sink.semantic", "properties.acks", "properties.compression.type")
	if len(def.Schema.Columns) == 0 {
		return connector.Table{}, problem.New(problem.BadSQL, "records do not give their types, so declare the columns, as in CREATE TABLE %s (id INT)", def.Name)
	}
	for _, column := range def.Schema.Columns {
		if err := kafkatable.CheckMetadata(column, def.Metadata[column.Name]); err != nil {
			return connector.Table{}, err
		}
	}
	if _, bad := s.layout.newDecoder(&def.Schema); bad != nil {
		options.Fail(bad.Option, "%s", bad.Detail)
	}
	table := connector.Table{Source: s, Metadata: kafkatable.MetadataKeysWith(s.layout.value.Metadata)}
	if shared {
		s.mark = markPrefix + def.Fleet
		table.Source = member{source: s, sharesGroup: func() bool { return false }}
		if s.isBounded() {
			options.Unsupported(s.end.option, "is not supported on replicas, which share the partitions for as long as they run")
		}
	}
	return table, nil
}

func readTopics(options *connector.Options) ([]string, *regexp.Regexp) {
	pattern := format.ReadPattern(options, "topic-pattern")
	text, listed := options.Lookup("topic")
	if pattern != nil {
		if listed {
			options.Fail("topic-pattern", "and 'topic' cannot both be set")
		}
		return nil, pattern
	}
	topics := kafkatable.SplitList(text)
	if len(topics) == 0 {
		options.Fail("topic", "is required, unless 'topic-pattern' is set")
	}
	for _, topic := range topics {
		if !kafkatable.IsTopic(topic) {
			options.Fail("topic", "lists '%s', but a topic's name has up to 249 letters, digits, dots, hyphens and underscores", topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics), nil
}
