package kafka

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

// pools stands for those of one engine.
var pools connector.Pools

func TestMain(m *testing.M) { testservices.Main(m) }

type settings = map[string]string

var (
	columns = []row.Column{{Name: "name", Type: row.StringType}, {Name: "note", Type: row.StringType}}
	keyed   = row.Schema{Columns: columns, Key: []int{0}}
	keyless = row.Schema{Columns: columns}
	upserts = settings{"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
)

// definition returns a table and its connector. Later settings override earlier ones.
func definition(schema row.Schema, layers ...settings) (connector.Definition, connector.Factory) {
	values := settings{}
	for _, layer := range layers {
		maps.Copy(values, layer)
	}
	options, factory := connector.NewOptions(values), Factory
	if options.String("connector", "") == "upsert-kafka" {
		factory = UpsertFactory
	}
	return connector.Definition{Schema: schema, Options: options, Origin: "folder-1", Pools: &pools, Logger: slog.New(slog.DiscardHandler)}, factory
}

// define runs the factory as the engine does.
func define(schema row.Schema, layers ...settings) (connector.Sink, []connector.Warning, error) {
	def, factory := definition(schema, layers...)
	table, err := factory.Open(def)
	if err != nil {
		return nil, nil, err
	}
	warnings, err := def.Options.Check()
	return table.Sink, warnings, err
}

// fixture is a sink to a new topic.
type fixture struct {
	t           testing.TB
	addr, topic string
	schema      row.Schema
	sink        connector.Sink
	options     []settings
	// state stands for the data folder.
	state []byte
}

func open(t testing.TB, addr string, schema row.Schema, layers ...settings) *fixture {
	t.Helper()
	f := &fixture{t: t, addr: addr, topic: testservices.Topic(), schema: schema}
	f.options = append(layers, settings{"topic": f.topic, "properties.bootstrap.servers": addr})
	f.start(false)
	t.Cleanup(func() { must(t, f.sink.Close()) })
	return f
}

func (f *fixture) start(delivered bool) {
	f.t.Helper()
	var err error
	f.sink, _, err = define(f.schema, f.options...)
	must(f.t, err)
	slot := connector.Slot{Saved: f.state, Save: func(state []byte) error {
		f.state = state
		return nil
	}}
	f.sink.(connector.StatefulSink).Restore(connector.SinkState{Destination: slot, Delivered: delivered})
}

// reopen replaces the sink, as a restart or a new definition does.
func (f *fixture) reopen() {
	f.t.Helper()
	must(f.t, f.sink.Close())
	f.start(true)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) admin() *kafkago.Client {
	transport := &kafkago.Transport{}
	f.t.Cleanup(transport.CloseIdleConnections)
	return &kafkago.Client{Addr: kafkago.TCP(f.addr), Transport: transport}
}

func (f *fixture) createTopic(partitions int, config ...kafkago.ConfigEntry) {
	f.t.Helper()
	reply, err := f.admin().CreateTopics(f.t.Context(), &kafkago.CreateTopicsRequest{
		Topics: []kafkago.TopicConfig{{Topic: f.topic, NumPartitions: partitions, ReplicationFactor: 1, ConfigEntries: config}},
	})
	must(f.t, err)
	must(f.t, reply.Errors[f.topic])
}

func (f *fixture) write(changes []changelog.Change) {
	f.t.Helper()
	if n, err := f.sink.Write(f.t.Context(), &f.schema, changes); n != len(changes) || err != nil {
		f.t.Fatalf("wrote %d of %d: %v", n, len(changes), err)
	}
}

// fail expects a write to stop after the given count, with an error that has every one of parts.
func (f *fixture) fail(changes []changelog.Change, count int, parts ...string) error {
	f.t.Helper()
	n, err := f.sink.Write(f.t.Context(), &f.schema, changes)
	if n != count || err == nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		f.t.Fatalf("got %d, %v; want %d and an error with %q", n, err, count, parts)
	}
	return err
}

func (f *fixture) records() []testservices.Record {
	return testservices.ReadTopic(f.t, f.addr, f.topic)
}

// expect compares the topic with lines of "index key value", in the order of the index.
func (f *fixture) expect(want ...string) {
	f.t.Helper()
	show := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return string(b)
	}
	var got []string
	for _, r := range f.records() {
		got = append(got, fmt.Sprintf("%s %s %s", r.Headers["joinery-index"], show(r.Key), show(r.Value)))
		if r.Headers["joinery-origin"] != "folder-1" || r.Headers["joinery-seq"] != "42" {
			f.t.Errorf("headers are %v", r.Headers)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		f.t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// transaction makes changes from lines of "op name note".
func transaction(lines ...string) []changelog.Change {
	changes := make([]changelog.Change, len(lines))
	for i, line := range lines {
		words := strings.SplitN(line, " ", 3)
		op := changelog.Op(slices.Index([]string{"+I", "-U", "+U", "-D"}, words[0]))
		changes[i] = changelog.Change{Op: op, Row: []row.Value{row.String(words[1]), row.String(words[2])}, Seq: 42, Index: i}
	}
	return changes
}

// inserts makes n changes over 100 keys.
func inserts(n int, note string) []changelog.Change {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintf("+I key%d %s%d", i%100, note, i)
	}
	return transaction(lines...)
}

// checkOrder reads the topic as a consumer that drops repeats does, expects it to miss
// none of n changes, and returns the number of repeats.
func (f *fixture) checkOrder(n int) (repeats int) {
	f.t.Helper()
	next, seen := map[int]int{}, 0
	for _, r := range f.records() {
		index, err := strconv.Atoi(r.Headers["joinery-index"])
		must(f.t, err)
		if index < next[r.Partition] {
			repeats++
			continue
		}
		next[r.Partition] = index + 1
		seen++
	}
	if seen != n {
		f.t.Errorf("a consumer got %d changes of %d", seen, n)
	}
	return repeats
}

func TestRecords(t *testing.T) {
	life := transaction("+I a 1", "-U a 1", "+U a 2", "-U a 2", "+U b 2", "-D b 2")
	prefixed := row.Schema{Columns: []row.Column{{Name: "k_name", Type: row.StringType}, {Name: "name", Type: row.StringType}}}
	for name, c := range map[string]struct {
		schema  row.Schema
		options settings
		changes []changelog.Change
		mode    changelog.Mode
		want    []string
	}{
		"upsert": {keyed, upserts, life, changelog.Upsert, []string{
			`0 {"name":"a"} {"name":"a","note":"1"}`, `2 {"name":"a"} {"name":"a","note":"2"}`, `3 {"name":"a"} null`,
			`4 {"name":"b"} {"name":"b","note":"2"}`, `5 {"name":"b"} null`,
		}},
		"an empty value is no tombstone": {keyed,
			settings{"connector": "upsert-kafka", "key.format": "csv", "value.format": "csv", "value.fields-include": "EXCEPT_KEY"},
			transaction("+I a ", "-D a "), changelog.Upsert, []string{"0 a ", "1 a null"}},
		"json": {keyless, settings{"format": "json"}, life[:1], changelog.Append, []string{`0 null {"name":"a","note":"1"}`}},
		"key fields with a prefix": {prefixed, settings{"key.format": "json", "key.fields": "K_NAME", "key.fields-prefix": "k_",
			"value.format": "json", "value.fields-include": "EXCEPT_KEY"}, life[:1], changelog.Append, []string{`0 {"name":"a"} {"name":"1"}`}},
		"debezium": {keyed, settings{"format": "debezium-json"}, life[1:5], changelog.Retract, []string{
			`2 null {"before":{"name":"a","note":"1"},"after":{"name":"a","note":"2"},"op":"u"}`,
			`3 null {"before":{"name":"a","note":"2"},"after":null,"op":"d"}`,
			`4 null {"before":null,"after":{"name":"b","note":"2"},"op":"c"}`,
		}},
		"canal": {keyless, settings{"format": "canal-json", "key.format": "csv", "key.fields": "name", "value.fields-include": "EXCEPT_KEY"},
			life[1:3], changelog.Retract, []string{`2 a {"data":[{"note":"2"}],"old":[{"note":"1"}],"type":"UPDATE"}`}},
		"changelog": {keyless, settings{"format": "changelog-json"}, life[1:3], changelog.Retract, []string{
			`1 null {"op":"-U","row":{"name":"a","note":"1"}}`, `2 null {"op":"+U","row":{"name":"a","note":"2"}}`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := open(t, testservices.Kafka(t), c.schema, c.options)
			if def, factory := definition(c.schema, f.options...); factory.Declare(def).SinkMode != c.mode {
				t.Errorf("the mode is not %d", c.mode)
			}
			f.write(c.changes)
			f.expect(c.want...)
		})
	}
}

func TestEmptyWriteCreatesTheTopic(t *testing.T) {
	t.Parallel()
	for policy, options := range map[string]settings{"compact": upserts, "delete": {"format": "json"}} {
		f := open(t, testservices.Kafka(t), keyed, options)
		f.write(nil)
		reply, err := f.admin().DescribeConfigs(t.Context(), &kafkago.DescribeConfigsRequest{Resources: []kafkago.DescribeConfigRequestResource{
			{ResourceType: kafkago.ResourceTypeTopic, ResourceName: f.topic, ConfigNames: []string{"cleanup.policy"}},
		}})
		must(t, err)
		must(t, reply.Resources[0].Error)
		if got := reply.Resources[0].ConfigEntries[0].ConfigValue; got != policy {
			t.Errorf("cleanup.policy is %s, want %s", got, policy)
		}
	}
}

func TestKeysLandWhereJavaPutsThem(t *testing.T) {
	t.Parallel()
	java := kgo.StickyKeyPartitioner(nil).ForTopic("")
	f := open(t, testservices.Kafka(t), keyed, upserts)
	f.createTopic(7)
	f.write(append(inserts(100, ""), transaction("+I R&D 1", "+I <none> 1", "+I Zürich 1", "+I 東京 1")...))
	records := f.records()
	for _, r := range records {
		if want := java.Partition(&kgo.Record{Key: r.Key}, 7); r.Partition != want {
			t.Errorf("%s is in partition %d, want %d", r.Key, r.Partition, want)
		}
	}
	if len(records) != 104 {
		t.Errorf("got %d records", len(records))
	}
}

func TestPartitioners(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		schema      row.Schema
		partitioner string
		want        int
	}{{keyless, "default", 1}, {keyed, "default", 3}, {keyed, "fixed", 1}, {keyless, "round-robin", 3}} {
		f := open(t, testservices.Kafka(t), c.schema, settings{"format": "json", "sink.partitioner": c.partitioner})
		f.write(inserts(50, ""))
		used := map[int]bool{}
		for _, r := range f.records() {
			used[r.Partition] = true
		}
		if len(used) != c.want {
			t.Errorf("%s with key %v used %d partitions, want %d", c.partitioner, c.schema.Key, len(used), c.want)
		}
	}
}

func TestLargeWritesKeepTheirOrder(t *testing.T) {
	for _, compression := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(compression, func(t *testing.T) {
			t.Parallel()
			f := open(t, testservices.Kafka(t), keyed, upserts, settings{"properties.compression.type": compression})
			changes := inserts(5000, strings.Repeat("x", 1000))
			f.write(changes)
			if repeats := f.checkOrder(len(changes)); repeats > 0 {
				t.Errorf("%d repeats", repeats)
			}
		})
	}
}

func TestFollowsAChangedSchema(t *testing.T) {
	t.Parallel()
	f := open(t, testservices.Kafka(t), row.Schema{}, upserts)
	changes := transaction("+I a 1", "+I a 2")
	f.schema = row.Schema{Columns: columns[:1], Key: []int{0}}
	f.write(changes[:1])
	f.schema = keyed
	f.write(changes[1:])
	f.expect(`0 {"name":"a"} {"name":"a"}`, `1 {"name":"a"} {"name":"a","note":"2"}`)
}

var smallRecords = kafkago.ConfigEntry{ConfigName: "max.message.bytes", ConfigValue: "4000"}

func TestTooLargeRecordIsNamedAndRetriesAddNothing(t *testing.T) {
	t.Parallel()
	f := open(t, testservices.Kafka(t), keyed, upserts)
	f.createTopic(3, smallRecords)
	changes := inserts(1000, "")
	changes[607].Row[1] = row.String(strings.Repeat("x", 5000))
	if err := f.fail(changes, 607, "seq 42, index 607", "key7", "max.message.bytes"); !errors.Is(err, connector.ErrRejected) {
		t.Errorf("%v is not a rejection", err)
	}
	held := len(f.records())
	_ = f.fail(changes[607:], 0, "index 607")
	if now := len(f.records()); now != held {
		t.Errorf("a retry took the topic from %d records to %d", held, now)
	}
	f.write(changes[608:])
	if repeats := f.checkOrder(999); repeats > 0 {
		t.Errorf("%d repeats after skipping the record", repeats)
	}
}

func TestAFailureInALaterRoundCountsTheEarlierOnes(t *testing.T) {
	t.Parallel()
	f := open(t, testservices.Kafka(t), keyed, upserts)
	changes := inserts(7000, strings.Repeat("x", 1000))
	changes[4500].Row[1] = row.String(strings.Repeat("x", 3<<19))
	_ = f.fail(changes, 4500, "index 4500", "max.message.bytes")
	f.write(changes[4501:])
	if repeats := f.checkOrder(len(changes) - 1); repeats > 0 {
		t.Errorf("%d repeats after skipping the record", repeats)
	}
}

func TestUpdateStuckHalfwayIsNotCountedOrRepeated(t *testing.T) {
	t.Parallel()
	f := open(t, testservices.Kafka(t), keyless, settings{"format": "changelog-json"})
	f.createTopic(1, smallRecords)
	changes := transaction("+I a 1", "-U a 1", "+U a "+strings.Repeat("x", 5000))
	_ = f.fail(changes, 1, "index 2")
	_ = f.fail(changes[1:], 0, "index 2")
	_ = f.fail(changes[1:], 0, "index 2")
	f.expect(`0 null {"op":"+I","row":{"name":"a","note":"1"}}`, `1 null {"op":"-U","row":{"name":"a","note":"1"}}`)
}

func BenchmarkUpserts(b *testing.B) {
	f := open(b, testservices.Kafka(b), keyed, upserts)
	changes := inserts(20_000, "a note of about the usual size of an enriched row, ")
	f.write(changes)
	b.ReportAllocs()
	for b.Loop() {
		f.write(changes)
	}
	b.ReportMetric(float64(b.N*len(changes))/b.Elapsed().Seconds(), "changes/s")
}
