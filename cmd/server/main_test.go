package main

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

const wordCount = `CREATE TABLE words (word STRING);
CREATE VIEW counts AS SELECT word, COUNT(*) AS n FROM words GROUP BY word;`

func TestCommandLine(t *testing.T) {
	run(t, true, "joinery ", "version")
	run(t, true, "$JOINERY_MAX_DISK", "serve", "--help")
	run(t, false, "--insecure", "--listen", "0.0.0.0:0")
	run(t, false, "256MB", "--listen", "127.0.0.1:0", "--memory", "lots")
	run(t, false, "missing.sql", "--listen", "127.0.0.1:0", "--sql", "missing.sql")
	bad := writeFile(t, filepath.Join(t.TempDir(), "bad.sql"), "CREATE TABLE t (id INT);\n  CREAT VIEW v")
	run(t, false, bad+":2:3: ", "--listen", "127.0.0.1:0", "--sql", bad)

	server := launch(t, nil, "--insecure")
	server.Get("/v1/tables", "Host", "joinery.example").Is(200)
	run(t, true, "", "health", "--listen", server.address())
	run(t, false, "choose another address", "--listen", server.address())
}

func TestSIGTERMFinishesPostsThenEndsStreams(t *testing.T) {
	data := t.TempDir()
	server := launch(t, nil, "--data", data)
	server.SQL(wordCount)
	stream := server.Subscribe("/v1/views/counts/changes")
	stream.ExpectSnapshot()

	// The interim reply shows that the post is in progress, and its body is held back until the drain has begun.
	conn, err := net.Dial("tcp", server.address())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	replies := bufio.NewReader(conn)
	expectStatus := func(want int) {
		if reply, err := http.ReadResponse(replies, nil); err != nil || reply.StatusCode != want {
			t.Fatalf("got %v, %v; want %d", reply, err, want)
		}
	}
	event := `{"word": "a"}`
	fmt.Fprintf(conn, "POST /v1/tables/words/events HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(event))
	expectStatus(http.StatusContinue)

	if err := server.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	apitest.Eventually(t, "it is not ready", func() bool { return server.Get("/readyz").Status == 503 })
	run(t, false, "503", "health", "--listen", server.address())
	server.Post("words", `{"word": "late"}`).Is(503, "shutting_down")
	fmt.Fprint(conn, event)
	expectStatus(http.StatusOK)
	stream.Expect(`+I {"word":"a","n":1}`)
	stream.ExpectEnd()
	if err := server.cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	launch(t, nil, "--data", data).Get("/v1/views/counts/rows").Is(200, `[{"word":"a","n":1}]`)
}

func TestKillLosesNothingAndStreamsResume(t *testing.T) {
	args := []string{"--data", t.TempDir(), "--sql", writeFile(t, filepath.Join(t.TempDir(), "words.sql"), wordCount)}
	server := launch(t, nil, args...)
	stream := server.Subscribe("/v1/views/counts/changes")
	stream.ExpectSnapshot()
	first := server.Post("words", `{"word": "a"}`, "Idempotency-Key", "one").Is(200)
	server.kill()

	server = launch(t, nil, args...)
	server.Post("words", `{"word": "a"}`, "Idempotency-Key", "one").Is(200, first.Body)
	server.Post("words", `{"word": "a"}`).Is(200)
	stream = server.Subscribe("/v1/views/counts/changes", "Last-Event-ID", stream.Cursor)
	stream.Expect(`+I {"word":"a","n":1}`)
	stream.Expect(`-U {"word":"a","n":1}`, `+U {"word":"a","n":2}`)
}

func TestThePrintedCommandsShowARetractionInTheShop(t *testing.T) {
	folder := t.TempDir()
	copyExample(t, "users.csv", folder)
	server := launch(t, nil, "--sql", copyExample(t, "shop.sql", folder))
	hints := server.awaitLog(`curl -N http://[^/]+(\S+)\n +curl http://[^/]+(\S+) -d '(.*)'\n`)
	stream := server.Subscribe(hints[1])
	stream.ExpectSnapshot()
	if reply := server.Do("POST", hints[2], hints[3]).Is(200); strings.Contains(reply.Body, "ignored") {
		t.Errorf("the sample event %s got %s", hints[3], reply.Body)
	}
	stream.Expect(`+I {"city":"Oslo","total":12.50}`)
	copyExample(t, "users.csv", folder, "34,Oslo", "34,Lima")
	stream.Expect(`-D {"city":"Oslo","total":12.50}`, `+I {"city":"Lima","total":12.50}`)
}

// sampleDatabase returns a database to which the binary has applied its migrations.
func sampleDatabase(t *testing.T) *testservices.Database {
	db := testservices.MariaDB(t)
	migrate := []string{"migrate", "--url", db.URL(), "--username", db.Writer.Username, "--password", db.Writer.Password}
	run(t, true, "applied 00001", migrate...)
	run(t, true, "up to date", migrate...)
	return db
}

func TestTheShopOnMariaDBRedisAndKafka(t *testing.T) {
	db, broker, topic := sampleDatabase(t), testservices.Kafka(t), testservices.Topic()
	script := copyExample(t, "mysql.sql", t.TempDir(), "'topic' = 'totals'", "'topic' = '"+topic+"'")
	server := launch(t, []string{
		"SHOP_URL=" + db.URL(), "SHOP_USER=" + db.Reader.Username, "JOINERY_SECRET_DB=" + db.Reader.Password,
		"KAFKA_BROKERS=" + broker, "JOINERY_REDIS=" + testservices.Redis(t).URL,
	}, "--sql", script)

	server.Post("orders?return=enriched", `
		{"order_id": 1, "user_id": 1, "amount": 12.50}
		{"order_id": 2, "user_id": 2, "amount": 7.25}
		{"order_id": 3, "user_id": 99, "amount": 1}`).Is(200, `"user_name":"Ann"`, `"user_name":null`)
	stream := server.Subscribe("/v1/views/by_city/changes")
	stream.ExpectSnapshot(`+I {"city":"Oslo","total":12.50}`, `+I {"city":"Rome","total":7.25}`)
	db.Exec(t, "UPDATE users SET city = 'Oslo' WHERE id = 2")
	stream.Expect(`-U {"city":"Oslo","total":12.50}`, `+U {"city":"Oslo","total":19.75}`, `-D {"city":"Rome","total":7.25}`)

	want := map[string]string{`{"city":"Oslo"}`: `{"city":"Oslo","total":19.75}`}
	apitest.Eventually(t, "the topic has the totals", func() bool { return maps.Equal(testservices.ReadCompacted(t, broker, topic), want) })
	server.Get("/v1/sinks/totals").Is(200, `"connector":"upsert-kafka"`)
	if strings.Contains(server.log()+server.Get("/v1/tables").Body, db.Reader.Password) {
		t.Error("the password is in the log or the catalog")
	}
}

func TestANewServerStartsWarmFromRedisWithMySQLCut(t *testing.T) {
	db := sampleDatabase(t)
	relay := testservices.NewRelay(t, db.Addr)
	script := writeFile(t, filepath.Join(t.TempDir(), "users.sql"),
		"CREATE TABLE users WITH ('connector' = 'jdbc', 'table-name' = 'users', "+db.Through(relay).Options()+")")
	redis := testservices.Redis(t)
	first := launch(t, nil, "--sql", script, "--redis", redis.URL)
	first.Get("/v1/tables/users").Is(200, `"tier":"mysql"`)
	// A clean stop waits for the copy to be published.
	if err := first.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := first.cmd.Wait(); err != nil {
		t.Fatal(err)
	}

	relay.Cut()
	second := launch(t, nil, "--sql", script, "--redis", redis.URL)
	second.Get("/v1/tables/users").Is(200, `"tier":"redis"`)
	second.Get("/v1/tables/users/rows?filter=id=1").Is(200, `"user_name":"Ann"`)
	second.Do("POST", "/v1/tables/users/refresh", "").Is(502, "source_failed")
}
