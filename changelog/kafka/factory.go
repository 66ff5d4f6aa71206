// Package kafka sends changelogs to Kafka topics, as Flink's 'kafka' and 'upsert-kafka' connectors do.
//
// Delivery is at least once and in order per key. Every record has the headers joinery-origin,
// joinery-seq and joinery-index, by which a consumer can drop repeats.
package kafka

import (
	"cmp"
	"log/slog"
	"slices"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/kafkatable"
	"github.com/joinery/joinery/row"
)

// Factory is the 'kafka' connector. The formats json and csv take inserts alone; the others take every change.
var Factory = factory(false)

// UpsertFactory is the 'upsert-kafka' connector: the primary key is the record's key, and a delete is a tombstone.
var UpsertFactory = factory(true)

func factory(upsert bool) connector.Factory {
	return connector.Factory{
		Declare:        func(def connector.Definition) connector.Traits { return declare(def, upsert) },
		Open:           func(def connector.Definition) (connector.Table, error) { return newTable(def, upsert) },
		AddressOptions: []string{"properties.bootstrap.servers"},
	}
}

// declare leaves the brokers out of the destination, since many lists lead to one cluster.
func declare(def connector.Definition, upsert bool) connector.Traits {
	return connector.Traits{
		Sink: true, Kafka: true, Destination: def.Options.Identity("topic"), Keys: def.Options.Identity("key."),
		SinkMode: readLayout(def, upsert).mode, UpdateAdvice: "use 'upsert-kafka' or a changelog format such as 'debezium-json'",
	}
}

func newTable(def connector.Definition, upsert bool) (connector.Table, error) {
	options := def.Options
	s := &sink{
		layout:       readLayout(def, upsert),
		origin:       def.Origin,
		topic:        readTopic(options),
		cluster:      kafkatable.ReadCluster(options),
		compression:  readCompression(options),
		createsTopic: options.Bool(kafkatable.AutoCreateOption, true),
		idempotent:   options.Bool(kafkatable.IdempotenceOption, true),
		pools:        def.Pools,
		wake:         make(chan struct{}, 1),
		logger:       cmp.Or(def.Logger, slog.Default()),
	}
	s.state = state{Topic: s.topic, Producer: noProducer}
	readDelivery(options)
	acceptReading(options)
	for _, column := range def.Schema.Columns {
		key := def.Metadata[column.Name]
		if err := kafkatable.CheckMetadata(column, key); err != nil {
			return connector.Table{}, err
		}
		if slices.Contains(def.Persisted, column.Name) && key != kafkatable.Timestamp && key != kafkatable.Headers {
			options.Fail("connector", "cannot write the METADATA '%s'; declare the column %s VIRTUAL", key, row.QuoteName(column.Name))
		}
	}
	if len(def.Schema.Columns) > 0 {
		if _, bad := s.layout.newEncoder(&def.Schema); bad != nil {
			options.Fail(bad.Option, "%s", bad.Detail)
		}
	}
	return connector.Table{Sink: s, Metadata: kafkatable.MetadataKeysWith(s.layout.value.Metadata)}, nil
}

func readTopic(options *connector.Options) string {
	if _, ok := options.Lookup("topic-pattern"); ok {
		options.Fail("topic-pattern", "suits only a table that is read; to write, name one 'topic'")
	}
	topic := options.Required("topic")
	if !kafkatable.IsTopic(topic) {
		options.Fail("topic", "is '%s', but must name one topic, in up to 249 letters, digits, dots, hyphens and underscores", topic)
	}
	return topic
}

func readCompression(options *connector.Options) kafkago.Compression {
	codecs := map[string]kafkago.Compression{"gzip": kafkago.Gzip, "snappy": kafkago.Snappy, "lz4": kafkago.Lz4, "zstd": kafkago.Zstd}
	return codecs[options.Choice("properties.compression.type", "none", "none", "gzip", "snappy", "lz4", "zstd")]
}

// readDelivery refuses a promise that the sink cannot keep, and accepts tuning that it does not need.
func readDelivery(options *connector.Options) {
	for _, key := range []string{"sink.delivery-guarantee", "sink.semantic"} {
		if options.Choice(key, "at-least-once", "at-least-once", "none", "exactly-once") == "exactly-once" {
			options.Unsupported(key, "is 'exactly-once', which Joinery lacks; use 'at-least-once', "+
				"and drop repeats by the joinery-seq and joinery-index headers")
		}
	}
	if acks := options.Choice("properties.acks", "all", "all", "-1", "0", "1"); acks == "0" || acks == "1" {
		options.NoEffect("properties.acks", "in Joinery, which always waits for all in-sync replicas")
	}
	kafkatable.IgnoreTuning(options)
}

// acceptReading lets one definition serve a source too. Its options are checked when it does.
func acceptReading(options *connector.Options) {
	keys := append(options.Keys("scan."), "retention", "properties.group.id", "properties.auto.offset.reset",
		"properties.isolation.level", "properties.commit.offsets.on.checkpoint")
	for _, key := range options.Given(keys...) {
		options.NoEffect(key, "until a view or an INSERT reads the table")
	}
}
