package api

import (
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/apitest"
)

const (
	// leastMemory has room for scansOfATable.
	leastMemory   = 64 << 20
	scansOfATable = 8
	keyedLogs     = `CREATE TABLE logs (id INT PRIMARY KEY NOT ENFORCED, level STRING, text STRING);`
)

// stallSnapshots fills logs, and leaves as many snapshots of it stalled as there is room for.
func stallSnapshots(t *testing.T, script string, stall time.Duration) (f fixture, stalled []*apitest.Stream) {
	f = startWith(t, Config{Memory: leastMemory, HijackStreams: true}, script, func(l *limits) { l.stall = stall })
	f.Post("logs", numbered(longLine, 0, 3000)).Is(200)
	for range scansOfATable {
		stream := f.Subscribe(logs)
		stream.Lines() // it has been admitted
		stalled = append(stalled, stream)
	}
	return f, stalled
}

func TestScansQueueWhileOtherReadsGoOn(t *testing.T) {
	f, stalled := stallSnapshots(t, keyedLogs+wordCount, time.Minute)
	const query = "SELECT COUNT(*) FROM logs"
	queued := []net.Conn{
		f.send("GET /v1/tables/logs/rows?filter=level=none HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		f.send("POST /v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(query), query),
		f.send("GET %s?filter=level=none HTTP/1.1\r\nHost: localhost\r\n\r\n", logs),
	}
	apitest.Eventually(t, "each kind of scan waits", func() bool { return f.engine.Stats().ReadsWaiting == int64(len(queued)) })

	f.Get("/v1/tables/logs/rows?filter=id=7").Is(200, `"id":7`)
	f.Do("POST", "/v1/sql", "SELECT id FROM logs WHERE id = 7").Is(200, `"id":7`)
	f.Subscribe(logs + "?filter=id=7").ExpectSnapshot("+I " + fmt.Sprintf(longLine, 7))
	f.Post("words", `{"word": "a"}`).Is(200)
	f.Get("/v1/views/counts/rows").Is(200, `"n":1`)

	visited := f.engine.Stats().RowsVisited
	for _, conn := range queued {
		_ = conn.Close()
	}
	apitest.Eventually(t, "those whose clients left are gone", func() bool { return f.engine.Stats().ReadsWaiting == 0 })
	if more := f.engine.Stats().RowsVisited - visited; more != 0 {
		t.Errorf("they visited %d rows", more)
	}
	for _, stream := range stalled {
		stream.Close()
	}
	apitest.Eventually(t, "the memory is free", func() bool { return f.engine.Stats().ReadBytes == 0 })
}

func TestAStalledSnapshotMakesWayOnlyForAReadThatWaits(t *testing.T) {
	f, _ := stallSnapshots(t, createLogs, 20*time.Millisecond)
	time.Sleep(60 * time.Millisecond)
	f.Get("/metrics").Is(200, "joinery_stalled_clients_total 0\n")
	f.Do("POST", "/v1/sql", "SELECT COUNT(*) AS n FROM logs").Is(200, `"n":3000`)
	if strings.Contains(f.Get("/metrics").Body, "joinery_stalled_clients_total 0\n") {
		t.Error("the read was let in although nobody made way")
	}
}

func TestAResultCountsUntilItIsSent(t *testing.T) {
	f := start(t, keyedLogs)
	f.Post("logs", numbered(longLine, 0, 2000)).Is(200)
	const query = "SELECT * FROM logs"
	for _, request := range []string{
		"GET /v1/tables/logs/rows?limit=2000 HTTP/1.1\r\nHost: localhost\r\n\r\n",
		fmt.Sprintf("POST /v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(query), query),
	} {
		visited, conn := f.engine.Stats().RowsVisited, f.send("%s", request)
		apitest.Eventually(t, "the rows are read, and still count", func() bool {
			stats := f.engine.Stats()
			return stats.RowsVisited >= visited+2000 && stats.ReadBytes >= 1800_000
		})
		_ = conn.Close()
		apitest.Eventually(t, "the memory is free", func() bool { return f.engine.Stats().ReadBytes == 0 })
	}
	if body := f.Do("POST", "/v1/sql", query).Is(200).Body; strings.Count(body, `"id":`) != 2000 {
		t.Errorf("a reply in several writes has %d rows", strings.Count(body, `"id":`))
	}
}

// pauseUpload sends all of a body but its last byte.
func (f fixture) pauseUpload(table string, size int) {
	bodies := &f.handler.server.account.Bodies
	before := bodies.Load()
	f.send("POST /v1/tables/%s/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", table, size, strings.Repeat(" ", size-1))
	apitest.Eventually(f.T, "the upload has its memory", func() bool { return bodies.Load() > before+int64(size) })
}

func TestBodiesAndResultsShareOneAccount(t *testing.T) {
	const memory = 48 << 20
	f := start(t, keyedLogs+wordCount, func(l *limits) { l.clientsBytes, l.stall = memory, time.Minute })
	f.Post("logs", numbered(longLine, 0, 20_000)).Is(200)
	const query = "SELECT * FROM logs"
	unread := f.send("POST /v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(query), query)
	account := f.handler.server.account
	apitest.Eventually(t, "the result waits to be sent", func() bool { return account.Results.Load() > memory/3 && account.Scans.Load() == 0 })

	large := `{"word": "a"}` + strings.Repeat(" ", memory*3/4)
	f.Do("POST", "/v1/sql", "SELECT text, text AS again FROM logs").Is(503, "all clients together")
	if _, err := f.handler.server.readAll(httptest.NewRecorder(), strings.NewReader(large), len(large), memory, false); err == nil || !strings.Contains(err.Error(), "all clients together") {
		t.Errorf("a large body beside the result gave %v", err)
	}
	f.Post("words", `{"word": "a"}`).Is(200)
	f.Subscribe(counts).ExpectSnapshot(`+I {"word":"a","n":1}`)
	f.Do("POST", "/v1/sql", "SELECT COUNT(*) AS n FROM logs").Is(200, `"n":20000`)

	_ = unread.Close()
	apitest.Eventually(t, "the result is freed", func() bool { return account.Results.Load() == 0 })
	f.Post("words", large).Is(200)
}

func TestAPausedUploadMakesWayForAResult(t *testing.T) {
	const memory = 48 << 20
	f := start(t, keyedLogs, func(l *limits) { l.clientsBytes = memory })
	f.Post("logs", numbered(longLine, 0, 20_000)).Is(200)
	f.pauseUpload("logs", memory*3/4)
	apitest.Eventually(t, "the result has room", func() bool { return f.Do("POST", "/v1/sql", "SELECT * FROM logs").Status == 200 })
	if held := f.handler.server.account.Bodies.Load(); held != 0 {
		t.Errorf("bodies still hold %d bytes", held)
	}
}

func TestDecodedRowsCountButAPostAloneIsLetIn(t *testing.T) {
	const memory = 32 << 20
	f := start(t, keyedLogs+"CREATE TABLE numbers (n INT)", func(l *limits) { l.clientsBytes, l.stall, l.rowsPatience = memory, time.Minute, 100*time.Millisecond })
	tiny := "n\n" + strings.Repeat("1\n", 1_500_000) // 3 MB, and 36 MB once decoded
	f.Post("numbers", tiny, "Content-Type", "text/csv").Is(200, `"accepted":1500000`)

	f.Post("logs", numbered(longLine, 0, 8000)).Is(200)
	const query = "SELECT * FROM logs"
	f.send("POST /v1/sql HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(query), query)
	apitest.Eventually(t, "the result waits to be sent", func() bool { return f.handler.server.account.Results.Load() > 7<<20 })
	f.Post("numbers", tiny, "Content-Type", "text/csv").Is(503, "all clients together")
	f.Post("numbers", tiny[:200_000], "Content-Type", "text/csv").Is(200)
	f.Do("POST", "/v1/sql", "SELECT COUNT(*) AS n FROM numbers").Is(200, `"n":1599999`)
}

func TestLargePostsTakeTurnsForTheMemoryOfTheirRows(t *testing.T) {
	f := start(t, "CREATE TABLE numbers (n INT)", func(l *limits) { l.clientsBytes, l.rowsPatience = 32<<20, time.Minute })
	var posts sync.WaitGroup
	for range 4 {
		posts.Go(func() { f.Post("numbers", "n\n"+strings.Repeat("1\n", 800_000), "Content-Type", "text/csv").Is(200) })
	}
	posts.Wait()
}
