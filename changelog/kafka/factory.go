// Package kafka sends changelogs to Kafka topics, as Flink's 'kafka' and 'upsert-kafka' connectors do.
//
// Delivery is at least once and in order per key. Every record has the headers joinery-origin,
// joinery-seq and joinery-index, by which a consumer can drop repeats.
package kafka

import (
	"cmp"
	"log/slog"
	"regexp"
	"strings"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/envelope"
)

// Factory is the 'kafka' connector. The formats json and csv take inserts alone; the others take every change.
func Factory(def connector.Definition) (connector.Table, error) {
	options := def.Options
	var layout layout
	if _, ok := options.Lookup("key.format"); ok {
		layout.key = new(envelope.Read(options, "key.", envelope.RowFormats))
		for name := range strings.FieldsFuncSeq(options.Required("key.fields"), func(r rune) bool { return r == ';' || r == ',' }) {
			layout.keyFields = append(layout.keyFields, strings.TrimSpace(name))
		}
	} else if _, ok := options.Lookup("key.fields"); ok {
		options.Fail("key.fields", "needs 'key.format' too, such as 'json'")
	}
	prefix := ""
	if _, ok := options.Lookup("value.format"); ok {
		prefix = "value."
		if _, ok := options.Lookup("format"); ok {
			options.Fail("format", "means the same as 'value.format'; keep one of them")
		}
	}
	layout.value = envelope.Read(options, prefix, envelope.AllFormats)
	layout.mode = layout.value.Mode
	return newTable(def, layout)
}

// UpsertFactory is the 'upsert-kafka' connector: the primary key is the record's key, and a delete is a tombstone.
func UpsertFactory(def connector.Definition) (connector.Table, error) {
	options := def.Options
	if _, ok := options.Lookup("format"); ok {
		options.Fail("format", "does not apply to upsert-kafka; set 'key.format' and 'value.format'")
	}
	if _, ok := options.Lookup("key.fields"); ok {
		options.Fail("key.fields", "does not apply to upsert-kafka, whose key is the PRIMARY KEY; remove it")
	}
	return newTable(def, layout{
		mode:  changelog.Upsert,
		key:   new(envelope.Read(options, "key.", envelope.RowFormats)),
		value: envelope.Read(options, "value.", envelope.RowFormats),
	})
}

func newTable(def connector.Definition, layout layout) (connector.Table, error) {
	options := def.Options
	layout.keyPrefix = options.String("key.fields-prefix", "")
	layout.exceptKey = options.Choice("value.fields-include", "ALL", "ALL", "EXCEPT_KEY") == "EXCEPT_KEY"
	layout.partitioner = options.Choice("sink.partitioner", byKey, byKey, fixed, roundRobin)
	readDelivery(options)
	s := &sink{
		layout:      layout,
		origin:      def.Origin,
		topic:       readTopic(options),
		cluster:     readCluster(options),
		compression: readCompression(options),
		logger:      cmp.Or(def.Logger, slog.Default()),
	}
	if len(def.Schema.Columns) > 0 {
		if _, err := layout.newEncoder(&def.Schema); err != nil {
			options.Fail(err.option, "%s", err.detail)
		}
	}
	return connector.Table{Sink: s}, nil
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func readTopic(options *connector.Options) string {
	topic := options.Required("topic")
	if !topicName.MatchString(topic) || topic == "." || topic == ".." {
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
			options.Fail(key, "is 'exactly-once', which Joinery lacks; use 'at-least-once', "+
				"and drop repeats by the joinery-seq and joinery-index headers")
		}
	}
	if acks := options.Choice("properties.acks", "all", "all", "-1", "0", "1"); acks == "0" || acks == "1" {
		options.Warn("option 'properties.acks' has no effect in Joinery, which always waits for all in-sync replicas")
	}
	options.Ignore(options.Keys("scan.")...)
	options.Ignore("sink.parallelism", "sink.buffer-flush.interval", "sink.buffer-flush.max-rows", "sink.transactional-id-prefix")
	for _, property := range ignoredProperties {
		options.Ignore("properties." + property)
	}
}

var ignoredProperties = []string{
	"allow.auto.create.topics", "auto.commit.interval.ms", "auto.offset.reset", "batch.size", "buffer.memory",
	"client.dns.lookup", "connections.max.idle.ms", "delivery.timeout.ms", "enable.auto.commit", "enable.idempotence",
	"fetch.max.bytes", "fetch.max.wait.ms", "fetch.min.bytes", "group.id", "heartbeat.interval.ms", "isolation.level",
	"linger.ms", "max.block.ms", "max.in.flight.requests.per.connection", "max.partition.fetch.bytes",
	"max.poll.interval.ms", "max.poll.records", "max.request.size", "metadata.max.age.ms", "receive.buffer.bytes",
	"reconnect.backoff.max.ms", "reconnect.backoff.ms", "request.timeout.ms", "retries", "retry.backoff.ms",
	"send.buffer.bytes", "session.timeout.ms", "transaction.timeout.ms",
}
