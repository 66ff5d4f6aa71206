package api

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/admission"
	"github.com/joinery/joinery/internal/apitest"
	"github.com/joinery/joinery/internal/fdlimit"
	"github.com/joinery/joinery/row"
)

const (
	counts     = "/v1/views/counts/changes"
	logs       = "/v1/tables/logs/changes"
	createLogs = `CREATE TABLE logs (id INT, level STRING, text STRING)`
)

// longLine is an event of about 1 KB, with %d for its id.
var longLine = `{"id":%d,"level":"info","text":"` + strings.Repeat("x", 1000) + `"}`

func TestSnapshotThenLiveThenResume(t *testing.T) {
	f := start(t, wordCount)
	f.Post("words", `{"word": "a"}`).Is(200)
	first := f.Subscribe(counts)
	first.ExpectSnapshot(`+I {"word":"a","n":1}`)
	cursor := first.Cursor
	f.Post("words", `{"word": "a"}`).Is(200)
	update := []string{`-U {"word":"a","n":1}`, `+U {"word":"a","n":2}`}
	first.Expect(update...)

	f.Subscribe(counts + "?from=" + cursor).Expect(update...)
	f.Subscribe(counts+"?from=now", "Last-Event-ID", cursor).Expect(update...)
	f.Subscribe(counts+"?mode=upsert&numbers=string", "Last-Event-ID", cursor).Expect(`+U {"word":"a","n":"2"}`)
	f.Subscribe(counts + "?from=garbage").ExpectSnapshot(`+I {"word":"a","n":2}`)
	start(t, wordCount).Subscribe(counts + "?from=" + cursor).ExpectSnapshot()
}

func TestFromNowGivesACursorAtOnce(t *testing.T) {
	f := start(t, wordCount)
	f.Post("words", `{"word": "a"}`).Is(200)
	stream := f.Subscribe(counts + "?from=now")
	stream.Lines()
	stream.Close()
	f.Post("words", `{"word": "b"}`).Is(200)
	f.Subscribe(counts+"?from=now", "Last-Event-ID", stream.Cursor).Expect(`+I {"word":"b","n":1}`)
}

func TestRowsEnterAndLeaveAFilter(t *testing.T) {
	f := start(t, wordCount)
	stream := f.Subscribe(counts + "?filter=n=2&filter=n=3")
	stream.ExpectSnapshot()
	f.Post("words?each=true", strings.Repeat(`{"word": "a"}`, 5)).Is(200)
	stream.Expect(`+I {"word":"a","n":2}`)
	stream.Expect(`-U {"word":"a","n":2}`, `+U {"word":"a","n":3}`)
	stream.Expect(`-D {"word":"a","n":3}`)
	f.Post("words", `{"word": "b"} {"word": "b"}`).Is(200)
	stream.Expect(`+I {"word":"b","n":2}`)
}

func TestALargeTransactionIsClosedEvenIfItsEndIsFilteredOut(t *testing.T) {
	f := start(t, createLogs)
	stream := f.Subscribe(logs + "?from=now&filter=level=error")
	failure := `{"id":0,"level":"error","text":null}`
	f.Post("logs", failure+numbered(longLine, 1, 3000)).Is(200)
	if got := stream.Next(); got.Messages != 2 || !slices.Equal(got.Changes, []string{"+I " + failure}) {
		t.Errorf("got %+v, want the one row and then an empty last message", got)
	}
	f.Post("logs", numbered(longLine, 1, 3000)).Is(200)
	f.Post("logs", failure).Is(200)
	stream.Expect("+I " + failure)
	f.Subscribe(logs+"?filter=level=error").ExpectSnapshot("+I "+failure, "+I "+failure)
}

func TestTail(t *testing.T) {
	f := start(t, createLogs, func(l *limits) { l.tailBytes = 500_000 })
	f.Post("logs", numbered(longLine, 0, 1000)).Is(200)
	f.Subscribe(logs + "?tail=0").ExpectSnapshot()
	expectLines(t, f.Subscribe(logs+"?tail=300").Next().Changes, 700, 1000)
	capped := f.Subscribe(logs + "?tail=1000").Next().Changes
	if len(capped) < 450 || len(capped) > 500 {
		t.Fatalf("got %d rows of 1 KB within 500 KB", len(capped))
	}
	expectLines(t, capped, 1000-len(capped), 1000)
}

func expectLines(t *testing.T, changes []string, first, end int) {
	t.Helper()
	if len(changes) != end-first {
		t.Fatalf("got %d changes, want %d", len(changes), end-first)
	}
	for i, change := range changes {
		if change != "+I "+fmt.Sprintf(longLine, first+i) {
			t.Fatalf("got %.60s, want id %d", change, first+i)
		}
	}
}

func TestPrintedTextCannotPoseAsAField(t *testing.T) {
	f := start(t, wordCount)
	stream := f.Subscribe(counts + "?format=print&from=now")
	stream.Lines()
	f.Post("words?each=true", `{"word": null} {"word": null} {"word": "a\r\n\nid: 1\rb"}`).Is(200)
	for _, want := range []string{
		"id|data: (true,null,1)", "data: (false,null,1)", "id|data: (true,null,2)", "id|data: (true,a|data: |data: id: 1|data: b,1)",
	} {
		got := strings.Join(stream.Lines(), "|")
		got = strings.Replace(got, "id: "+stream.Cursor, "id", 1)
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAReplacedViewResetsAndADroppedOneEnds(t *testing.T) {
	f := start(t, wordCount)
	f.Post("words", `{"word": "a"}`).Is(200)
	stream := f.Subscribe(counts)
	stream.ExpectSnapshot(`+I {"word":"a","n":1}`)
	f.SQL(`CREATE OR REPLACE VIEW counts AS SELECT COUNT(*) AS total FROM words`)
	stream.ExpectSnapshot(`+I {"total":1}`)
	f.Post("words", `{"word": "a"}`).Is(200)
	stream.Expect(`-U {"total":1}`, `+U {"total":2}`)
	f.SQL(`DROP VIEW counts`)
	stream.ExpectEnd()
}

func TestHeartbeatsMoveAQuietCursor(t *testing.T) {
	f := start(t, wordCount, func(l *limits) { l.heartbeat = 5 * time.Millisecond })
	stream := f.Subscribe(counts + "?filter=word=b")
	stream.ExpectSnapshot()
	if lines := stream.Lines(); lines[0] != ": heartbeat" {
		t.Errorf("got %q, want a comment", lines)
	}
	before := stream.Cursor
	f.Post("words", `{"word": "a"}`).Is(200)
	apitest.Eventually(t, "the cursor moves", func() bool { return stream.Lines() != nil && stream.Cursor != before })
}

func TestSubscribersShareOneEncoding(t *testing.T) {
	f := start(t, wordCount)
	streams := make([]*apitest.Stream, 1000)
	for i := range streams {
		streams[i] = f.Subscribe(counts)
		streams[i].ExpectSnapshot()
	}
	const posts = 5
	for i := range posts {
		f.Post("words", fmt.Sprintf(`{"word": "%d"}`, i)).Is(200)
	}
	for _, stream := range streams {
		for i := range posts {
			stream.Expect(fmt.Sprintf(`+I {"word":"%d","n":1}`, i))
		}
	}
	f.Get("/metrics").Is(200, fmt.Sprintf("joinery_sse_encodings_total %d\n", posts), "joinery_sse_subscribers 1000\n")
}

func TestAStalledSubscriberDelaysNobodyAndMissesNothing(t *testing.T) {
	const ring, rounds, size = 256 << 10, 4, 2000
	f := start(t, createLogs, func(l *limits) { l.feedBytes = ring })
	feeds := &f.handler.server.feeds
	quick, stalled := f.Subscribe(logs+"?from=now"), f.Subscribe(logs+"?from=now")
	for round := range rounds {
		f.Post("logs", numbered(longLine, round*size, (round+1)*size)).Is(200)
		expectLines(t, quick.Next().Changes, round*size, (round+1)*size)
	}
	if held := feeds.bytes.Load(); held > rounds*size*1000/2 {
		t.Errorf("%d bytes are held for a stalled subscriber", held)
	}
	for round := range rounds {
		expectLines(t, stalled.Next().Changes, round*size, (round+1)*size)
	}

	before := feeds.encodings.Load()
	f.Post("logs", numbered(longLine, 0, 1)).Is(200)
	expectLines(t, quick.Next().Changes, 0, 1)
	expectLines(t, stalled.Next().Changes, 0, 1)
	if encodings := feeds.encodings.Load() - before; encodings != 1 {
		t.Errorf("having caught up, two subscribers cost %d encodings", encodings)
	}
}

func TestANewSubscriberDoesNotWaitForAStalledOne(t *testing.T) {
	f := start(t, createLogs)
	stalled := f.Subscribe(logs + "?from=now")
	f.Post("logs", numbered(longLine, 0, 10_000)).Is(200)
	fresh := f.Subscribe(logs + "?from=now")
	f.Post("logs", numbered(longLine, 10_000, 10_001)).Is(200)
	expectLines(t, fresh.Next().Changes, 10_000, 10_001)
	expectLines(t, stalled.Next().Changes, 0, 10_000)
	expectLines(t, stalled.Next().Changes, 10_000, 10_001)
}

func TestASubscriberThatNeverReadsIsCutOff(t *testing.T) {
	f := start(t, createLogs, func(l *limits) { l.writeTimeout = 200 * time.Millisecond })
	f.Subscribe(logs + "?from=now")
	f.Post("logs", numbered(longLine, 0, 10_000)).Is(200)
	apitest.Eventually(t, "it is gone", func() bool { return f.handler.server.subscribers.count() == 0 })
}

func TestSubscriberLimit(t *testing.T) {
	f := start(t, wordCount, func(l *limits) { l.subscribers = 1 })
	first := f.Subscribe(counts)
	first.ExpectSnapshot()
	f.Get(counts).Is(503, "limit of 1 subscribers")
	if lines := f.Subscribe(counts, "Last-Event-ID", first.Cursor).Lines(); !slices.Contains(lines, "retry: 5000") {
		t.Errorf("a reconnecting client got %q, want to be told to retry", lines)
	}
	first.Close()
	apitest.Eventually(t, "there is room", func() bool { return f.handler.server.subscribers.count() == 0 })
	f.Subscribe(counts).ExpectSnapshot()
}

func TestSubscribersCountAgainstMemory(t *testing.T) {
	f := start(t, wordCount, func(l *limits) { l.subscribersBytes = 2 * hijackedBytes * 11 / 10 })
	f.Subscribe(counts).ExpectSnapshot()
	f.Get(counts+"?filter=word="+strings.Repeat("x", hijackedBytes)).Is(503, "--memory")
	f.Subscribe(counts + "?filter=word=a").ExpectSnapshot()
	f.Get(counts).Is(503, "--memory")
}

func TestTheDefaultsHaveRoomForEverySubscriber(t *testing.T) {
	defaults := limitsFor(256<<20, fdlimit.Divide(16_384))
	all := subscribers{limits: &defaults, account: admission.NewAccount(defaults.clientsBytes)}
	request := httptest.NewRequest("GET", counts+"?mode=upsert&filter=word="+strings.Repeat("x", 100), nil)
	request.Header.Set("Last-Event-ID", strings.Repeat("x", 64))
	for range MaxSubscribers {
		if err := all.enter(subscriberBytes(request, enrich.Filter{{Values: make([]row.Value, 1)}}, true)); err != nil {
			t.Fatal(err)
		}
	}
}
