package kafka_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	sinks "github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/ingest/kafka"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/testservices"
)

func TestMain(m *testing.M) { testservices.Main(m) }

const earliest = "'scan.startup.mode' = 'earliest-offset'"

// fixture is an engine and a topic. In its SQL, $KAFKA and $UPSERT stand for the options that name them.
type fixture struct {
	testing.TB
	addr, topic, folder string
	client              *kgo.Client
	engine              *enrich.Engine
}

func start(t *testing.T, partitions int32) *fixture {
	t.Parallel()
	return startOn(t, testservices.Kafka(t), partitions)
}

// startOn leaves the topic uncreated if it is to have no partitions.
func startOn(t testing.TB, addr string, partitions int32) *fixture {
	f := &fixture{TB: t, addr: addr, topic: testservices.Topic(), folder: t.TempDir()}
	f.client = f.newClient()
	if partitions > 0 {
		f.createTopic(f.topic, partitions)
	}
	f.open()
	t.Cleanup(func() { f.must(f.engine.Close()) })
	return f
}

func (f *fixture) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(f.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.UnknownTopicRetries(-1))...)
	f.must(err)
	f.Cleanup(client.Close)
	return client
}

func (f *fixture) open() {
	var err error
	f.engine, err = enrich.Open(enrich.Config{Dir: f.folder, Logger: slog.New(slog.DiscardHandler), Connectors: map[string]connector.Factory{
		"kafka": kafka.Factory(sinks.Factory), "upsert-kafka": kafka.UpsertFactory(sinks.UpsertFactory),
	}})
	f.must(err)
}

// whileStopped restarts the engine around work.
func (f *fixture) whileStopped(work func()) {
	f.must(f.engine.Close())
	defer f.open()
	work()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) createTopic(name string, partitions int32) {
	f.Helper()
	f.must(f.tryCreateTopic(name, partitions))
}

func (f *fixture) tryCreateTopic(name string, partitions int32) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}}
	reply, err := request.RequestWith(f.Context(), f.client)
	f.must(err)
	return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

func (f *fixture) deleteTopic() {
	f.Helper()
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{f.topic}, []kmsg.DeleteTopicsRequestTopic{{Topic: &f.topic}}
	reply, err := request.RequestWith(f.Context(), f.client)
	f.must(err)
	f.must(kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	f.client = f.newClient()
}

func (f *fixture) produce(records ...*kgo.Record) {
	f.Helper()
	for _, record := range records {
		if record.Topic == "" {
			record.Topic = f.topic
		}
	}
	f.must(f.client.ProduceSync(f.Context(), records...).FirstErr())
}

func (f *fixture) send(partition int32, values ...string) {
	f.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	f.produce(records...)
}

func (f *fixture) script(text string) enrich.Script {
	place := fmt.Sprintf("'topic' = '%s', 'properties.bootstrap.servers' = '%s'", f.topic, f.addr)
	return enrich.Script{Trusted: true, SQL: strings.NewReplacer("$KAFKA", "'connector' = 'kafka', "+place,
		"$UPSERT", "'connector' = 'upsert-kafka', "+place, "$TOPIC", f.topic, "$ADDR", f.addr).Replace(text)}
}

func (f *fixture) sql(text string) []enrich.Result {
	f.Helper()
	results, err := f.engine.Exec(f.Context(), f.script(text))
	f.must(err)
	return results
}

// read defines the table t, and the view v of all of it.
func (f *fixture) read(columns, options string) {
	f.Helper()
	f.sql(fmt.Sprintf("CREATE TABLE t (%s) WITH (%s); CREATE VIEW v AS SELECT * FROM t", columns, options))
}

func (f *fixture) refuses(text, want string) {
	f.Helper()
	if _, err := f.engine.Exec(f.Context(), f.script(text)); err == nil || !strings.Contains(err.Error(), want) {
		f.Errorf("%s: got %v, want %q", text, err, want)
	}
}

func printed(result enrich.Result) (rows []string) {
	for _, values := range result.Rows {
		var cells []string
		for c, v := range values {
			cells = append(cells, "NULL")
			if !v.IsNull() {
				cells[c] = string(codec.AppendText(nil, &result.Columns[c].Type, v))
			}
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	slices.Sort(rows)
	return rows
}

func (f *fixture) eventually(check func() (got any, ok bool), want any) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		got, ok := check()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			f.Fatalf("got %q, want %q; the tables are %+v", got, want, f.engine.List(enrich.KindTable))
		}
	}
}

// gives waits until a query has exactly these rows.
func (f *fixture) gives(query string, want ...string) {
	f.Helper()
	slices.Sort(want)
	f.eventually(func() (any, bool) {
		got := printed(f.sql(query)[0])
		return got, slices.Equal(got, want)
	}, want)
}

// noted waits until joinery_errors has a detail with this text.
func (f *fixture) noted(text string) {
	f.Helper()
	f.eventually(func() (any, bool) {
		got := printed(f.sql("SELECT detail, input FROM joinery_errors")[0])
		return got, slices.ContainsFunc(got, func(row string) bool { return strings.Contains(row, text) })
	}, text)
}

// shows waits until the status of t has this error or, if that is empty, none.
func (f *fixture) shows(want string) {
	f.Helper()
	f.eventually(func() (any, bool) {
		info, err := f.engine.Info(enrich.KindTable, "t")
		f.must(err)
		got := info.Status.LastError
		return got, strings.Contains(got, want) && (want == "") == (got == "")
	}, want)
}
