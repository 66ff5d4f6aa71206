// Package kafkatable reads the options that a Kafka source and a Kafka sink have in common.
package kafkatable

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Fields is what the options say of which columns a record's key and value hold.
type Fields struct {
	// Upsert marks 'upsert-kafka', and HasKey a table with a 'key.format'.
	Upsert, HasKey bool
	// ValuePrefix starts the option that names the value's format: "value." or nothing.
	ValuePrefix string

	keyFields []string // if nil, the primary key
	keyPrefix string
	exceptKey bool
	metadata  map[string]string
}

// Part is the columns of a key or a value, named as its format names them, and their places in the table.
type Part struct {
	Columns []row.Column
	Indexes []int
}

// Misfit says why an option does not suit a table's columns.
type Misfit struct{ Option, Detail string }

func (m *Misfit) Error() string { return fmt.Sprintf("option '%s' %s", m.Option, m.Detail) }

// ReadFields reads the options of 'upsert-kafka' or else of 'kafka', apart from the formats' own.
func ReadFields(def connector.Definition, upsert bool) Fields {
	options := def.Options
	isSet := func(key string) bool { _, ok := options.Lookup(key); return ok }
	f := Fields{Upsert: upsert, HasKey: isSet("key.format") || upsert, metadata: def.Metadata}
	if isSet("value.format") || upsert {
		f.ValuePrefix = "value."
	}
	switch {
	case upsert && isSet("format"):
		options.Fail("format", "does not apply to upsert-kafka; set 'key.format' and 'value.format'")
	case f.ValuePrefix != "" && isSet("format"):
		options.Fail("format", "means the same as 'value.format'; keep one of them")
	}
	switch {
	case upsert && isSet("key.fields"):
		options.Fail("key.fields", "does not apply to upsert-kafka, whose key is the PRIMARY KEY; remove it")
	case !f.HasKey && isSet("key.fields"):
		options.Fail("key.fields", "needs 'key.format' too, such as 'json'")
	case f.HasKey && !upsert:
		f.keyFields = SplitList(options.Required("key.fields"))
	}
	f.keyPrefix = options.String("key.fields-prefix", "")
	f.exceptKey = options.Choice("value.fields-include", "ALL", "ALL", "EXCEPT_KEY") == "EXCEPT_KEY"
	return f
}

// SplitList splits an option's value at semicolons or commas.
func SplitList(text string) (items []string) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == ',' }) {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

// Split divides a table's columns. Where records have no key, the key is the table's primary key.
func (f *Fields) Split(schema *row.Schema) (key, value Part, bad *Misfit) {
	key.Indexes, bad = f.keyIndexes(schema)
	if bad == nil {
		bad = f.check(schema, key.Indexes)
	}
	if bad != nil {
		return Part{}, Part{}, bad
	}
	for _, i := range key.Indexes {
		key.Columns = append(key.Columns, row.Column{Name: strings.TrimPrefix(schema.Columns[i].Name, f.keyPrefix), Type: schema.Columns[i].Type})
	}
	for i, c := range schema.Columns {
		if f.metadata[c.Name] == "" && (!f.exceptKey || !slices.Contains(key.Indexes, i)) {
			value.Columns, value.Indexes = append(value.Columns, c), append(value.Indexes, i)
		}
	}
	return key, value, nil
}

func (f *Fields) keyIndexes(schema *row.Schema) ([]int, *Misfit) {
	if f.keyFields == nil {
		return slices.Clone(schema.Key), nil
	}
	names := row.Names(schema.Columns)
	var indexes []int
	for _, field := range f.keyFields {
		i := row.Match(names, field)
		if i < 0 {
			return nil, &Misfit{"key.fields", fmt.Sprintf("names '%s', which is not a column%s", field, problem.Suggest(field, names))}
		}
		if slices.Contains(indexes, i) {
			return nil, &Misfit{"key.fields", fmt.Sprintf("names '%s' twice", field)}
		}
		indexes = append(indexes, i)
	}
	return indexes, nil
}

func (f *Fields) check(schema *row.Schema, keyIndexes []int) *Misfit {
	for _, i := range keyIndexes {
		name := schema.Columns[i].Name
		if f.HasKey && f.metadata[name] != "" {
			return &Misfit{"key.format", fmt.Sprintf("cannot hold %s, which is a METADATA column", row.QuoteName(name))}
		}
		if !strings.HasPrefix(name, f.keyPrefix) {
			return &Misfit{"key.fields-prefix", fmt.Sprintf("is '%s', but the key column %s does not start with it", f.keyPrefix, row.QuoteName(name))}
		}
	}
	switch {
	case f.Upsert && len(keyIndexes) == 0:
		return &Misfit{"connector", "is 'upsert-kafka', which needs a key; add PRIMARY KEY (…) NOT ENFORCED to the table"}
	case f.HasKey && len(keyIndexes) == 0:
		return &Misfit{"key.fields", "must name the columns of the key, separated by semicolons"}
	case f.exceptKey && !f.HasKey:
		return &Misfit{"value.fields-include", "is 'EXCEPT_KEY', but records have no key; set 'key.format' and 'key.fields'"}
	case f.keyPrefix != "" && !f.exceptKey:
		return &Misfit{"key.fields-prefix", "needs 'value.fields-include' = 'EXCEPT_KEY'"}
	}
	return nil
}

// MaxTopicBytes is the length of the longest name that a topic may have.
const MaxTopicBytes = 249

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// IsTopic reports whether Kafka allows a topic to have the name.
func IsTopic(name string) bool {
	return len(name) <= MaxTopicBytes && topicName.MatchString(name) && name != "." && name != ".."
}

// Options of a sink, which are true unless they are set.
const (
	AutoCreateOption  = "properties.allow.auto.create.topics"
	IdempotenceOption = "properties.enable.idempotence"
)

// IgnoreTuning accepts the client's and the sink's options that cannot change a result.
func IgnoreTuning(options *connector.Options) {
	// A source needs neither: it never creates a topic.
	options.Bool(AutoCreateOption, true)
	options.Bool(IdempotenceOption, true)
	options.Ignore("sink.parallelism", "sink.buffer-flush.interval", "sink.buffer-flush.max-rows", "sink.transactional-id-prefix")
	for _, property := range ignoredProperties {
		options.Ignore("properties." + property)
	}
}

var ignoredProperties = []string{
	"auto.commit.interval.ms", "batch.size", "buffer.memory",
	"client.dns.lookup", "connections.max.idle.ms", "delivery.timeout.ms", "enable.auto.commit",
	"fetch.max.bytes", "fetch.max.wait.ms", "fetch.min.bytes", "heartbeat.interval.ms",
	"linger.ms", "max.block.ms", "max.in.flight.requests.per.connection", "max.partition.fetch.bytes",
	"max.poll.interval.ms", "max.poll.records", "max.request.size", "metadata.max.age.ms", "receive.buffer.bytes",
	"reconnect.backoff.max.ms", "reconnect.backoff.ms", "request.timeout.ms", "retries", "retry.backoff.ms",
	"send.buffer.bytes", "session.timeout.ms", "transaction.timeout.ms",
}

// The keys of a record's METADATA. An INSERT can write Timestamp and Headers.
const (
	Topic         = "topic"
	Partition     = "partition"
	Offset        = "offset"
	Timestamp     = "timestamp"
	TimestampType = "timestamp-type"
	Headers       = "headers"
	LeaderEpoch   = "leader-epoch"
)

// FormatPrefix starts the keys that are the value format's.
const FormatPrefix = "value."

// MetadataKeysWith lists a record's keys, and those of its value's format.
func MetadataKeysWith(format map[string]string) []string {
	keys := []string{Topic, Partition, Offset, Timestamp, TimestampType, Headers, LeaderEpoch}
	for _, key := range slices.Sorted(maps.Keys(format)) {
		keys = append(keys, FormatPrefix+key)
	}
	return keys
}

// CheckMetadata refuses a column whose type cannot hold its METADATA.
func CheckMetadata(column row.Column, key string) error {
	t, fits, need := column.Type, true, ""
	switch key {
	case Topic, TimestampType:
		fits, need = t.Kind.IsText(), "STRING"
	case Partition, LeaderEpoch, Offset:
		fits, need = t.Kind == row.KindInt || t.Kind == row.KindBigInt || t.Kind.IsText(), "INT, BIGINT or STRING"
	case Timestamp:
		fits, need = t.Kind.IsTimestamp(), "TIMESTAMP_LTZ(3) or TIMESTAMP(3)"
	case Headers:
		fits = t.Kind == row.KindMap && t.Key.Kind.IsText() && (t.Elem.Kind.IsBinary() || t.Elem.Kind.IsText())
		need = "MAP<STRING, BYTES> or MAP<STRING, STRING>"
	}
	if fits {
		return nil
	}
	return problem.New(problem.BadSQL, "the column %s is %s, but the METADATA '%s' needs %s", row.QuoteName(column.Name), t, key, need)
}
