package kafka_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/testservices"
)

const words = "$KAFKA, 'format' = 'raw', "

func (f *fixture) groupOffset(group string) int64 {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	reply, err := request.RequestWith(f.Context(), f.client)
	if err != nil || len(reply.Topics) == 0 {
		return -1
	}
	return reply.Topics[0].Partitions[0].Offset
}

func TestStartsAndEnds(t *testing.T) {
	base := time.Now().Add(-time.Hour).UnixMilli()
	for _, c := range [][2]string{
		{earliest + ", 'scan.bounded.mode' = 'latest-offset'", "a b c x"},
		{"'scan.startup.mode' = 'latest-offset', 'scan.bounded.mode' = 'latest-offset'", ""},
		{fmt.Sprintf("'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '%d', 'scan.bounded.mode' = 'latest-offset'", base+1), "b c"},
		{fmt.Sprintf("%s, 'scan.bounded.mode' = 'timestamp', 'scan.bounded.timestamp-millis' = '%d'", earliest, base+2), "a b x"},
		{`'scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = 'partition:0,offset:1',
			'scan.bounded.mode' = 'specific-offsets', 'scan.bounded.specific-offsets' = 'partition:0,offset:2;partition:1,offset:1'`, "b x"},
		{"'properties.group.id' = '$TOPIC', 'properties.auto.offset.reset' = 'earliest', 'scan.bounded.mode' = 'group-offsets'", "a b c x"},
	} {
		t.Run(c[1], func(t *testing.T) {
			f := start(t, 2)
			for i, word := range []string{"a", "b", "c"} {
				f.produce(&kgo.Record{Value: []byte(word), Timestamp: time.UnixMilli(base + int64(i))})
			}
			f.produce(&kgo.Record{Partition: 1, Value: []byte("x"), Timestamp: time.UnixMilli(base)})
			var got string
			toTheEnd := func(script string) {
				f.must(f.engine.Run(t.Context(), f.script(script), func(result enrich.Result) {
					if result.Statement == "SELECT" {
						got = strings.Join(printed(result), " ")
					}
				}))
				if got != c[1] {
					t.Errorf("got %q", got)
				}
			}
			toTheEnd("CREATE TABLE t (s STRING) WITH (" + words + c[0] + "); SELECT * FROM t")
			f.whileStopped(func() { f.send(1, "past the end") })
			toTheEnd("SELECT * FROM t")
		})
	}
}

func TestTheLatestOffsetIsFixedOnce(t *testing.T) {
	f := start(t, 2)
	f.send(0, "old")
	f.send(1, "old")
	f.read("s STRING", words+"'scan.startup.mode' = 'latest-offset'")
	f.send(0, "new")
	f.gives("SELECT * FROM v", "new")
	f.whileStopped(func() { f.send(1, "meanwhile") })
	f.gives("SELECT * FROM v", "new", "meanwhile")
}

func TestAGroupCarriesTheOffsetsToAnotherTable(t *testing.T) {
	f := start(t, 1)
	f.send(0, "a", "b")
	f.read("s STRING", words+"'properties.group.id' = '$TOPIC'")
	f.shows("has no offset for topic")
	f.sql("ALTER TABLE t SET ('properties.auto.offset.reset' = 'earliest')")
	f.gives("SELECT * FROM v", "a", "b")
	f.eventually(func() (any, bool) { return "another offset", f.groupOffset(f.topic) == 2 }, "2")
	f.sql("DROP TABLE t CASCADE")
	f.read("s STRING", words+"'properties.group.id' = '$TOPIC'")
	f.send(0, "c")
	f.gives("SELECT * FROM v", "c")
}

func TestTopicsAndPartitionsAreDiscovered(t *testing.T) {
	f := start(t, 1)
	f.createTopic("not-"+f.topic, 1)
	f.produce(&kgo.Record{Topic: "not-" + f.topic, Value: []byte("unmatched")})
	const options = "'connector' = 'kafka', 'properties.bootstrap.servers' = '$ADDR', 'format' = 'raw', 'scan.topic-partition-discovery.interval' = '100 ms', "
	f.read("s STRING", options+"'topic-pattern' = '$TOPIC(-\\d)?', 'scan.startup.mode' = 'latest-offset'")
	f.createTopic(f.topic+"-2", 1)
	f.produce(&kgo.Record{Topic: f.topic + "-2", Value: []byte("new topic")})
	grow := kmsg.NewPtrCreatePartitionsRequest()
	grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: f.topic, Count: 2}}
	_, err := grow.RequestWith(t.Context(), f.client)
	f.must(err)
	f.eventually(func() (any, bool) {
		err := f.newClient().ProduceSync(t.Context(), &kgo.Record{Topic: f.topic, Partition: 1, Value: []byte("new partition")}).FirstErr()
		return err, err == nil
	}, "no error")
	f.gives("SELECT * FROM v", "new topic", "new partition")
	f.sql("CREATE TABLE listed (s STRING) WITH (" + options + earliest + ", 'topic' = 'not-$TOPIC;$TOPIC-2')")
	f.gives("SELECT * FROM listed", "unmatched", "new topic")
}

func TestIsolation(t *testing.T) {
	f := start(t, 1)
	f.client = f.newClient(kgo.TransactionalID(f.topic))
	for _, word := range []string{"aborted", "committed"} {
		f.must(f.client.BeginTransaction())
		f.send(0, word)
		f.must(f.client.EndTransaction(t.Context(), word == "committed"))
	}
	f.read("s STRING", words+earliest+", 'properties.isolation.level' = 'read_committed'")
	f.sql("CREATE TABLE everything (s STRING) WITH (" + words + earliest + "); CREATE VIEW w AS SELECT * FROM everything")
	f.gives("SELECT * FROM w", "aborted", "committed")
	f.gives("SELECT * FROM v", "committed")
}

// Each partition needs several fetches, and the records' own timestamps put one partition wholly before the next.
func TestABacklogMakesNoRowLate(t *testing.T) {
	t.Parallel()
	for name, addr := range map[string]string{"one broker": testservices.Kafka(t), "three": testservices.FakeKafka(t, kfake.NumBrokers(3)).Addr} {
		t.Run(name, func(t *testing.T) {
			f := startOn(t, addr, 3)
			f.client = f.newClient(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(100<<10))
			const each = 10_000
			for partition := range 3 {
				var values []string
				for i := range each {
					values = append(values, fmt.Sprintf(`{"ms": %d, "padding": "%s"}`, i*100+partition, strings.Repeat("x", 150*partition)))
				}
				f.send(int32(partition), append(values, `{"ms": 9000000}`)...)
			}
			f.sql(`CREATE TABLE t (ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts) WITH ($KAFKA, 'format' = 'json', ` + earliest + `);
				CREATE VIEW v AS SELECT COUNT(*) AS n FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND)) GROUP BY window_start, window_end`)
			f.gives("SELECT COUNT(*), MIN(n), SUM(n) FROM v", "1000|30|30000")
		})
	}
}

func TestLostOffsetsStopTheTableUntilItIsToldWhatToDo(t *testing.T) {
	f := start(t, 1)
	f.send(0, "a")
	f.read("s STRING", words+earliest)
	f.gives("SELECT * FROM v", "a")
	f.whileStopped(func() {
		f.send(0, "b", "c", "d")
		trim := kmsg.NewPtrDeleteRecordsRequest()
		trim.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: f.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 3}}}}
		_, err := trim.RequestWith(t.Context(), f.client)
		f.must(err)
	})
	f.shows("lost offsets 1 to 2 before they were read; to go on, use ALTER TABLE")
	f.sql("ALTER TABLE t SET ('properties.auto.offset.reset' = 'earliest')")
	f.gives("SELECT * FROM v", "a", "d")
	f.noted("lost offsets 1 to 2")
	f.shows("")
}

func TestAMissingOrReplacedTopic(t *testing.T) {
	f := start(t, 0)
	f.read("s STRING", words+"'scan.startup.mode' = 'latest-offset'")
	f.shows("does not exist")
	f.createTopic(f.topic, 1)
	f.send(0, "a")
	f.gives("SELECT * FROM v", "a")
	f.deleteTopic()
	f.shows("does not exist")
	f.createTopic(f.topic, 1)
	f.send(0, "b", "c")
	f.shows("deleted and created again")
	f.sql("ALTER TABLE t SET ('properties.auto.offset.reset' = 'earliest')")
	f.gives("SELECT * FROM v", "a", "b", "c")
	f.noted("the new topic is read from its start")
}

func TestAnOutageShowsAndHeals(t *testing.T) {
	t.Parallel()
	broker := testservices.FakeKafka(t)
	f := startOn(t, broker.Addr, 1)
	f.read("s STRING", words+earliest)
	over := make(chan struct{})
	broker.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		select {
		case <-over:
			return nil, nil, false
		default:
			return nil, kerr.NetworkException, true // cuts the connection
		}
	})
	f.shows("waiting for Kafka at " + broker.Addr)
	close(over)
	f.shows("")
	f.send(0, "a")
	f.gives("SELECT * FROM v", "a")
}

func TestATableIsASinkUntilItIsRead(t *testing.T) {
	f := start(t, 1)
	const definition = " (s STRING) WITH (" + words + earliest + ");"
	f.sql("CREATE TABLE t" + definition + "CREATE TABLE o" + definition + "CREATE TABLE posted (s STRING)")
	f.refuses("SELECT * FROM t", "consumed only once a view or an INSERT reads it")
	f.sql("INSERT INTO o SELECT * FROM posted; INSERT INTO posted VALUES ('a')")
	f.refuses("CREATE VIEW v AS SELECT * FROM o", "define a second table")
	f.refuses("INSERT INTO t VALUES ('b'); SELECT * FROM t", "define a second table")
	f.refuses("CREATE VIEW v AS SELECT * FROM t; INSERT INTO t VALUES ('b')", "define a second table")
	f.whileStopped(func() {})
	if sinks := f.engine.List(enrich.KindSink); len(sinks) != 2 {
		t.Errorf("the sinks are %+v", sinks)
	}
	f.sql("CREATE VIEW v AS SELECT * FROM t")
	f.gives("SELECT * FROM v", "a")
	f.refuses("INSERT INTO t VALUES ('b')", "define a second table")
	f.refuses("ALTER TABLE t SET ('format' = 'changelog-json')", "only one of its old and new formats")
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	broker := testservices.SecureKafka(t, "reader", "hunter2")
	f := startOn(t, broker.Plain, 1)
	f.send(0, "a")
	f.addr = broker.Secure
	read := func(mechanism, password string) {
		f.sql("DROP TABLE IF EXISTS t CASCADE")
		f.read("s STRING", fmt.Sprintf(`%s, 'properties.security.protocol' = 'SASL_SSL', 'properties.ssl.truststore.location' = '%s',
			'properties.sasl.mechanism' = '%s', 'properties.sasl.jaas.config' = 'Module required username="reader" password="%s";'`,
			words+earliest, broker.CAFile, mechanism, password))
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		read(mechanism, "hunter2")
		f.gives("SELECT * FROM v", "a")
	}
	read("PLAIN", "wrong")
	f.shows("SASL_AUTHENTICATION_FAILED")
}

func TestAnUpsertTopicGivesATemporalJoinItsVersions(t *testing.T) {
	f := start(t, 1)
	for i, rate := range []string{`{"rate": 1}`, `{"rate": 2}`, `{"rate": 3}`} {
		f.produce(&kgo.Record{Key: []byte("EUR"), Value: []byte(rate), Timestamp: time.Unix(int64(10*(i+1)), 0)})
	}
	f.sql(`CREATE TABLE rates (currency STRING, rate INT, ts TIMESTAMP(3) METADATA FROM 'timestamp', WATERMARK FOR ts AS ts, PRIMARY KEY (currency) NOT ENFORCED)
			WITH ($UPSERT, 'key.format' = 'raw', 'value.format' = 'json');
		CREATE TABLE orders (id INT, currency STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts);
		CREATE VIEW v AS SELECT o.id, r.rate FROM orders o JOIN rates FOR SYSTEM_TIME AS OF o.ts AS r ON o.currency = r.currency`)
	f.sql(`INSERT INTO orders VALUES (1, 'EUR', TIMESTAMP '1970-01-01 00:00:15'), (2, 'EUR', TIMESTAMP '1970-01-01 00:00:25'), (3, 'USD', TIMESTAMP '1970-01-01 00:00:29')`)
	f.gives("SELECT * FROM v", "1|1", "2|2")
}

func TestAChangelogWithNoKeyKeepsCopiesAndServesJoinsAndWindows(t *testing.T) {
	f := start(t, 1)
	change := func(op string, id, second int) string {
		return fmt.Sprintf(`{"op": "%s", "row": {"id": %d, "ts": "2024-01-01 00:00:%02d"}}`, op, id, second)
	}
	f.read("id INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts", "$KAFKA, 'format' = 'changelog-json', "+earliest)
	f.sql(`CREATE TABLE posted (id INT);
		CREATE VIEW found AS SELECT t.id FROM posted p JOIN t FOR SYSTEM_TIME AS OF PROCTIME() ON p.id = t.id;
		CREATE VIEW windows AS SELECT COUNT(*) AS n FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end`)
	f.send(0, change("+I", 1, 1), change("+I", 1, 1), change("+I", 1, 1))
	f.gives("SELECT id FROM v", "1", "1", "1")
	f.sql("ALTER TABLE t ADD note STRING")
	f.send(0, change("-D", 1, 1), change("+I", 2, 30))
	f.gives("SELECT id FROM v", "1", "1", "2")
	f.gives("SELECT * FROM windows", "2")
	f.sql("INSERT INTO posted VALUES (1)")
	f.gives("SELECT * FROM found", "1", "1")
}

// BenchmarkBacklog reads a backlog of JSON records into a grouped count.
func BenchmarkBacklog(b *testing.B) {
	f := startOn(b, testservices.Kafka(b), 3)
	for sent := 0; sent < b.N; sent += 10_000 {
		var values []string
		for i := sent; i < min(sent+10_000, b.N); i++ {
			values = append(values, fmt.Sprintf(`{"id": %d, "page": "/products/%d", "amount": 12.50, "ts": "2024-01-01 00:00:00.123"}`, i, i%1000))
		}
		f.send(int32(sent/10_000%3), values...)
	}
	b.ResetTimer()
	f.sql(`CREATE TABLE t (id BIGINT, page STRING, amount DECIMAL(10, 2), ts TIMESTAMP(3)) WITH ($KAFKA, 'format' = 'json', ` + earliest + `);
		CREATE VIEW v AS SELECT page, COUNT(*) AS n FROM t GROUP BY page`)
	f.gives("SELECT SUM(n) FROM v", fmt.Sprint(b.N))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
}
