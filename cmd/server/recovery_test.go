package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/testservices"
)

func TestBackupUnderLoadRestoresTheSameRows(t *testing.T) {
	server := launch(t, nil, "--admin-token", "admin", "--read-token", "read")
	admin, file, data := server.As("admin"), filepath.Join(t.TempDir(), "backup.tar"), filepath.Join(t.TempDir(), "data")
	admin.SQL(wordCount)
	admin.Post("words", `{"word": "before"}`).Is(200)
	stream := admin.Subscribe("/v1/views/counts/changes")
	stream.ExpectSnapshot(`+I {"word":"before","n":1}`)
	stream.Close()

	loading, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	var seqs []uint64
	started := make(chan struct{})
	load.Go(func() {
		begin := sync.OnceFunc(func() { close(started) })
		defer begin()
		for loading.Err() == nil {
			var reply struct{ Seq uint64 }
			admin.Post("words", strings.Repeat(`{"word": "during"}`, 100)).Is(200).Decode(&reply)
			seqs = append(seqs, reply.Seq)
			begin()
		}
	})
	<-started
	run(t, false, "--token", "backup", file, "--url", server.URL)
	run(t, false, "needs an admin token", "backup", file, "--url", server.URL, "--admin-token", "read")
	output, err := command(t, []string{"JOINERY_ADMIN_TOKEN=admin"}, "backup", file, "--url", server.URL).CombinedOutput()
	stop()
	load.Wait()
	var asOf uint64
	_, number, _ := strings.Cut(string(output), "as of transaction ")
	if _, unread := fmt.Sscan(number, &asOf); err != nil || unread != nil {
		t.Fatalf("%v: %s", err, output)
	}
	events := 0
	for _, seq := range seqs {
		if seq <= asOf {
			events += 100
		}
	}

	run(t, true, "restored", "restore", file, "--data", data)
	run(t, false, "not empty", "restore", file, "--data", data)
	restored := launch(t, nil, "--data", data)
	restored.SQL("SELECT COUNT(*) AS n FROM words").Is(200, fmt.Sprintf(`{"n":%d}`, events+1))
	restored.Subscribe("/v1/views/counts/changes", "Last-Event-ID", stream.Cursor).
		ExpectSnapshot(`+I {"word":"before","n":1}`, fmt.Sprintf(`+I {"word":"during","n":%d}`, events))
}

func TestBackupTakesItsTokenUnderEitherName(t *testing.T) {
	server := launch(t, nil, "--admin-token", "admin", "--read-token", "read")
	for _, given := range []struct{ env, flags string }{
		{"", "--token admin"},
		{"JOINERY_TOKEN=admin", ""},
		{"JOINERY_TOKEN=read", "--admin-token admin"},
		{"JOINERY_ADMIN_TOKEN=stale", "--token admin"},
		{"JOINERY_TOKEN=read JOINERY_ADMIN_TOKEN=admin;another", ""},
	} {
		args := append([]string{"backup", "backup.tar", "--url", server.address()}, strings.Fields(given.flags)...)
		if output, err := command(t, strings.Fields(given.env), args...).CombinedOutput(); err != nil {
			t.Errorf("with %+v: %v: %s", given, err, output)
		}
	}
}

func TestABadDownloadKeepsTheEarlierBackup(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a web page") }))
	defer other.Close()
	folder := t.TempDir()
	file := writeFile(t, filepath.Join(folder, "backup.tar"), "earlier")
	run(t, false, "not a whole Joinery backup", "backup", file, "--url", other.URL)
	entries, _ := os.ReadDir(folder)
	if text, _ := os.ReadFile(file); string(text) != "earlier" || len(entries) != 1 {
		t.Errorf("the folder has %v, and the file %q", entries, text)
	}
}

func TestARecordTooLargeForKafkaIsShownAndSkipped(t *testing.T) {
	broker, topic, server := testservices.Kafka(t), testservices.Topic(), launch(t, nil)
	server.SQL(fmt.Sprintf(`CREATE TABLE notes (id INT, note STRING);
		CREATE TABLE copies (id INT, note STRING, PRIMARY KEY (id) NOT ENFORCED) WITH ('connector' = 'upsert-kafka',
			'topic' = '%s', 'properties.bootstrap.servers' = '%s', 'key.format' = 'json', 'value.format' = 'json');
		INSERT INTO copies SELECT * FROM notes`, topic, broker))
	server.Do("POST", "/v1/sinks/copies/skip", "").Is(400, "not stuck")
	server.Post("notes", `{"id": 1, "note": "a"} {"id": 2, "note": "`+strings.Repeat("x", 2<<20)+`"} {"id": 3, "note": "c"}`).Is(200)
	apitest.Eventually(t, "the sink is stuck", func() bool { return strings.Contains(server.Get("/v1/sinks/copies").Body, `"stuck":true`) })
	server.Get("/metrics").Is(200, `joinery_sink_stuck{kind="sink",name="copies"} 1`)

	server.Do("POST", "/v1/sinks/copies/skip", "").Is(200, `"index":1`, "max.message.bytes")
	want := map[string]string{`{"id":1}`: `{"id":1,"note":"a"}`, `{"id":3}`: `{"id":3,"note":"c"}`}
	apitest.Eventually(t, "the topic has the rest", func() bool { return maps.Equal(testservices.ReadCompacted(t, broker, topic), want) })
	server.Get("/metrics").Is(200, `joinery_sink_stuck{kind="sink",name="copies"} 0`)
	server.Get("/v1/tables/joinery_errors/rows").Is(200, "skipped: ")
}
