package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

func kafkaTable(name, columns, broker, topic, more string) string {
	return fmt.Sprintf("CREATE TABLE %s (%s) WITH ('connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s', 'format' = 'json'%s);\n",
		name, columns, topic, broker, more)
}

func TestReplicaFlagsAreChecked(t *testing.T) {
	redis, script := testservices.Redis(t), writeFile(t, filepath.Join(t.TempDir(), "words.sql"), wordCount)
	for prints, args := range map[string][]string{
		"add --redis URL":            {"--replica", "--sql", script},
		"give --sql FILE once":       {"--replica", "--redis", redis.URL},
		"must be embedded or flink":  {"--engine", "spark"},
		"need --engine flink":        {"--flink-url", redis.URL},
		"set one with --fleet":       {"--replica", "--redis", redis.URL, "--sql", script, "--fleet", "a b"},
		"choose it with --kafka":     {"--engine", "flink", "--redis", redis.URL, "--sql", script},
		"the form http://HOST:PORT":  {"--engine", "flink", "--redis", redis.URL, "--sql", script, "--kafka", redis.Addr, "--flink-url", "flink:8083"},
		"unknown option 'properties": {"--engine", "flink", "--redis", redis.URL, "--sql", script, "--kafka", redis.Addr, "--kafka-option", "colour=red"},
	} {
		run(t, false, prints, append(args, "--listen", "127.0.0.1:0")...)
	}
}

func TestReplicasRefuseWhatNeedsEveryEvent(t *testing.T) {
	redis := testservices.Redis(t)
	refused := func(script, prints string, more ...string) {
		t.Helper()
		run(t, false, prints, slices.Concat(newFleet(t, redis, script, "--replica").args, more, []string{"--listen", "127.0.0.1:0"})...)
	}
	refused(wordCount, "fleet.sql:2:1: the view counts keeps state, but a replica sees only its share of the events; to run it on replicas, add --engine flink")
	refused("CREATE TABLE prices (id INT PRIMARY KEY NOT ENFORCED)", "the pushed table prices would reach one replica alone")
	refused("CREATE TABLE hooks (id INT) WITH ('dedup-key' = 'id')", "Idempotency-Key")
	refused("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)", "replicas take no VALUES")
	refused(fmt.Sprintf(`CREATE TABLE ids (id INT) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '%s');
		CREATE TABLE copied (id INT) WITH ('connector' = 'print'); INSERT INTO copied SELECT * FROM ids`,
		writeFile(t, filepath.Join(t.TempDir(), "ids.csv"), "1\n")), "every replica would write the same rows to copied")

	// A folder may have such a view from when its server stood alone.
	data := t.TempDir()
	alone := launch(t, nil, "--data", data)
	alone.SQL(wordCount)
	alone.kill()
	refused("CREATE TABLE other (id INT)", "the view counts keeps state", "--data", data)
	refused(wordCount, "give --data a new folder", "--data", data, "--engine", "flink")

	server := newFleet(t, redis, "CREATE TABLE t (id INT)", "--replica").start()
	server.Do(http.MethodPost, "/v1/sql", "CREATE VIEW v AS SELECT * FROM t").Is(400, "unsupported", "--sql file", "--engine flink")
	server.Do(http.MethodPost, "/v1/sql", "DROP TABLE t").Is(400, "unsupported")
	server.Do(http.MethodPost, "/v1/apply?dry_run=true", "CREATE TABLE t (id INT)").Is(400, "unsupported", "replicas")
	server.Do(http.MethodPost, "/v1/sinks/any/resync", "").Is(400, "unsupported", "replicas")
	server.mustReload("reloaded")
	server.SQL("SHOW TABLES").Is(200, `"t"`)
}

func TestReplicasShareIdempotencyKeys(t *testing.T) {
	redis := testservices.Redis(t)
	fleet := newFleet(t, redis, "CREATE TABLE t (id INT); CREATE VIEW v AS SELECT id + 1 AS next FROM t", "--replica")
	a, b := fleet.start(), fleet.start()
	first := a.Post("t?return=v", `{"id": 1}`, "Idempotency-Key", "one").Is(200, `"next":2`)
	if again := b.Post("t?return=v", `{"id": 1}`, "Idempotency-Key", "one").Is(200); again.Body != first.Body {
		t.Errorf("the repeat got %s, not %s", again.Body, first.Body)
	}
	b.Post("t", `{"id": 2}`, "Idempotency-Key", "one").Is(422, "idempotency_reused")
	a.Post("t", `{"id": "x"}`, "Idempotency-Key", "two").Is(400)
	b.Post("t", `{"id": 2}`, "Idempotency-Key", "two").Is(200)

	var racing sync.WaitGroup
	for i := range 80 {
		racing.Go(func() {
			[]*process{a, b}[i%2].Post("t", fmt.Sprintf(`{"id": %d}`, 100+i/4), "Idempotency-Key", fmt.Sprint(i/4)).Is(200)
		})
	}
	racing.Wait()
	if rows := append(allRows(a, "tables/t", 100), allRows(b, "tables/t", 100)...); len(rows) != 22 {
		t.Errorf("22 requests left the rows %s", rows)
	}

	redis.Stop()
	a.Post("t", `{"id": 3}`, "Idempotency-Key", "three").Is(503, "unavailable", "Redis")
	a.Post("t", `{"id": 3}`).Is(200)
}

func TestAFleetsOutputIsFollowedFromAnyReplica(t *testing.T) {
	broker, topic := testservices.Kafka(t), testservices.Topic()
	fleet := newFleet(t, testservices.Redis(t), "CREATE TABLE t (id INT);"+kafkaTable("output", "id INT", broker, topic, "")+
		kafkaTable("everything", "id INT, twice AS id * 2", broker, topic, "")+"INSERT INTO output SELECT * FROM t", "--replica")
	a, b := fleet.start(), fleet.start()
	var want []string
	post := func(server *process, id int) string {
		server.Post("t", fmt.Sprintf(`{"id": %d}`, id)).Is(200)
		want = append(want, fmt.Sprintf(`{"id":%d,"twice":%d}`, id, 2*id))
		apitest.Eventually(t, "the topic has it", func() bool { return len(testservices.ReadTopic(t, broker, topic)) == len(want) })
		return "+I " + want[len(want)-1]
	}
	const changes = "/v1/tables/everything/changes"
	one, two := post(a, 1), post(b, 2)
	stream, fromNow := a.Subscribe(changes), b.Subscribe(changes+"?from=now&filter=id=4")
	stream.ExpectSnapshot(one, two)
	stream.Expect(post(b, 3))
	stream.Close()
	four := post(a, 4)
	fromNow.Expect(four)

	// A replica that has never seen the cursor, nor those rows, goes on from it.
	a.kill()
	c := fleet.start()
	resumed := c.Subscribe(changes, "Last-Event-ID", stream.Cursor)
	resumed.Expect(four)
	five := post(b, 5)
	resumed.Expect(five)
	c.Subscribe(changes+"?tail=2").ExpectSnapshot(four, five)
	for _, stale := range []string{"nonsense", "AA0", stream.Cursor + "A", stream.Cursor[:len(stream.Cursor)-2]} {
		if got := c.Subscribe(changes, "Last-Event-ID", stale).Next(); !got.Reset || len(got.Changes) != len(want) {
			t.Errorf("the cursor %s gives %+v", stale, got)
		}
	}
	if rows := allRows(c, "tables/everything", 2); !slices.Equal(rows, want) {
		t.Errorf("the pages have %s", rows)
	}
	c.Get("/v1/tables/everything/rows?after=nonsense").Is(400, "start again")
	c.Get("/v1/openapi.json").Is(200, "/v1/tables/output/changes", "/v1/tables/everything/rows")
	c.Get("/v1/tables").Is(200, `"everything"`)
	c.Get("/v1/tables/everything").Is(200, `"kind":"table"`)
	origins := map[string]bool{}
	for _, record := range testservices.ReadTopic(t, broker, topic) {
		origins[record.Headers["joinery-origin"]] = true
	}
	if len(origins) != 2 {
		t.Errorf("two replicas wrote as %v", origins)
	}
}

// produceNumbers writes {"n": …} from one number up to another, over all of a topic's partitions.
func produceNumbers(t *testing.T, broker, topic string, from, to int) {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var records []*kgo.Record
	for n := from; n < to; n++ {
		records = append(records, kgo.KeyStringRecord(fmt.Sprint(n), fmt.Sprintf(`{"n": %d}`, n)))
	}
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func createTopic(t *testing.T, broker string) string {
	topic := testservices.Topic()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: testservices.DefaultPartitions, ReplicationFactor: 1}}
	reply, err := request.RequestWith(t.Context(), client)
	if err == nil {
		err = kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	}
	if err != nil {
		t.Fatal(err)
	}
	return topic
}

func TestReplicasSplitAKafkaSource(t *testing.T) {
	t.Parallel()
	broker, out := testservices.Kafka(t), testservices.Topic()
	in := createTopic(t, broker)
	produceNumbers(t, broker, in, 0, 100)
	fleet := newFleet(t, testservices.Redis(t), kafkaTable("numbers", "n INT", broker, in, ", 'scan.startup.mode' = 'earliest-offset'")+
		kafkaTable("output", "n INT", broker, out, "")+"INSERT INTO output SELECT * FROM numbers", "--replica")
	a, _ := fleet.start(), fleet.start()
	sent := 100
	// written waits until each number has been written, and returns how often, and by whom the last hundred were.
	written := func() (records int, origins map[string]bool) {
		apitest.Eventually(t, "every number is in the output", func() bool {
			all, numbers := testservices.ReadTopic(t, broker, out), map[int]bool{}
			records, origins = len(all), map[string]bool{}
			for _, record := range all {
				var n int
				if _, err := fmt.Sscanf(strings.TrimPrefix(string(record.Value), `{"n":`), "%d", &n); err == nil && n >= sent-100 {
					origins[record.Headers["joinery-origin"]] = true
				}
				numbers[n] = true
			}
			return len(numbers) == sent
		})
		return records, origins
	}
	apitest.Eventually(t, "both replicas have partitions", func() bool {
		produceNumbers(t, broker, in, sent, sent+100)
		sent += 100
		records, origins := written()
		if records != sent {
			t.Fatalf("%d numbers were written %d times", sent, records)
		}
		return len(origins) == 2
	})
	a.kill()
	produceNumbers(t, broker, in, sent, sent+100)
	sent += 100
	if _, origins := written(); len(origins) != 1 {
		t.Errorf("one replica is left, but %v wrote", origins)
	}
}

// The replicas' half of a split needs no Flink.
func TestANewReplicaLooksUpEveryPushedRowAtOnce(t *testing.T) {
	const rows = 50_000
	fleet := newFleet(t, testservices.Redis(t), `CREATE TABLE prices (id INT PRIMARY KEY NOT ENFORCED, price INT); CREATE TABLE sales (id INT);
		CREATE VIEW priced AS SELECT price FROM sales s LEFT JOIN prices FOR SYSTEM_TIME AS OF PROCTIME() AS p ON p.id = s.id`,
		"--engine", "flink", "--kafka", testservices.Kafka(t))
	var prices strings.Builder
	for id := range rows {
		fmt.Fprintf(&prices, `{"id": %d, "price": %[1]d}`, id)
	}
	first := fleet.start()
	first.Post("prices", prices.String()).Is(200)
	first.Post("prices?op=delete", `{"id": 0}`).Is(200)
	first.Post("prices?return=prices", `{"id": 0}`).Is(400, "changes only once Kafka has the post")
	apitest.Eventually(t, "Kafka shows the delete", func() bool {
		return strings.Contains(first.Get("/v1/tables/prices").Body, fmt.Sprintf(`"rows":%d`, rows-1))
	})
	fleet.start().Post("sales?return=priced", fmt.Sprintf(`{"id": %d} {"id": 0}`, rows-1)).Is(200, fmt.Sprintf(`{"price":%d}`, rows-1), `{"price":null}`)
	apitest.Eventually(t, "the other replica shows both rows", func() bool { return len(allRows(first, "views/priced", 10)) == 2 })
	first.Post("joinery_result_priced", `{"id": 1}`).Is(404)
}

func TestAReplicaShowsTheScriptsOwnNamesAndKeepsTimelessEventsFromFlink(t *testing.T) {
	server := newFleet(t, testservices.Redis(t), `CREATE TABLE stored (ts TIMESTAMP(3), WATERMARK FOR ts AS ts);
		CREATE TABLE computed (text STRING, ts AS TO_TIMESTAMP(text), WATERMARK FOR ts AS ts);
		CREATE VIEW a AS SELECT COUNT(*) AS n FROM stored GROUP BY TUMBLE(ts, INTERVAL '1' DAY);
		CREATE VIEW b AS SELECT COUNT(*) AS n FROM computed GROUP BY TUMBLE(ts, INTERVAL '1' DAY)`,
		"--engine", "flink", "--kafka", testservices.Kafka(t)).start()
	server.Post("stored", `{"ts": null}`).Is(400, `"field":"ts"`)
	server.Post("computed", `{"text": "2026-01-01 00:00:00"} {"text": null}`).Is(400, "the event time ts is NULL")
	server.Post("computed", `{"text": "2026-01-01 00:00:00"}`).Is(200)
	apitest.Eventually(t, "the topic has the other event", func() bool { return len(allRows(server, "tables/computed", 10)) == 1 })
	if shown := server.SQL("SHOW TABLES").Body + server.Get("/v1/openapi.json").Body; strings.Contains(shown, "joinery_result") || strings.Contains(shown, "/events/a") {
		t.Errorf("the split shows: %.2000s", shown)
	}
	if strings.Contains(server.log(), "level=WARN") {
		t.Error("a first start warns")
	}
}

func TestAViewThatWouldLackEarlierEventsIsRefused(t *testing.T) {
	const table, view = "CREATE TABLE t (id INT);", "CREATE VIEW v AS SELECT id FROM t"
	fleet := newFleet(t, testservices.Redis(t), table, "--engine", "flink", "--kafka", testservices.Kafka(t))
	fleet.start().Post("t", `{"id": 1}`).Is(200)
	writeFile(t, fleet.script, table+view)
	run(t, false, "the view v is new on the replicas", append(slices.Clone(fleet.args), "--data", t.TempDir(), "--listen", "127.0.0.1:0")...)
	writeFile(t, fleet.script, "SET 'joinery.force-rebuild' = 'true';"+table+view)
	fleet.start().Post("t?return=v", `{"id": 2}`).Is(200, `{"id":2}`)
}
