package api

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/apitest"
)

func TestAPostCostsNothingForFiltersThatItDoesNotMeet(t *testing.T) {
	f := start(t, createLogs)
	routers := &f.handler.server.routers
	var streams []*apitest.Stream
	for _, subscribers := range []int{30, 300} {
		for id := len(streams); id < subscribers; id++ {
			streams = append(streams, f.Subscribe(fmt.Sprintf("%s?from=now&filter=level=info&filter=id=%d", logs, id)))
		}
		apitest.Eventually(t, "all have joined", func() bool { return f.inboxes() == subscribers })
		tests, encodings, private := routers.tests.Load(), routers.encodings.Load(), f.handler.server.feeds.encodings.Load()
		f.Post("logs", numbered(`{"id":%d,"level":"info"}`, -990, 10)).Is(200)
		for id := range 10 {
			streams[id].Expect(fmt.Sprintf(`+I {"id":%d,"level":"info","text":null}`, id))
		}
		tests, encodings = routers.tests.Load()-tests, routers.encodings.Load()-encodings
		private = f.handler.server.feeds.encodings.Load() - private
		if tests != 10 || encodings != 10 || private != 0 {
			t.Errorf("10 matches among %d subscribers cost %d tests, %d encodings and %d private reads", subscribers, tests, encodings, private)
		}
	}
}

// inboxes counts the filtered subscribers that have joined their routers.
func (f fixture) inboxes() (attached int) {
	routers := &f.handler.server.routers
	routers.mu.Lock()
	defer routers.mu.Unlock()
	for box := range routers.inboxes {
		if box.isAttached() {
			attached++
		}
	}
	return attached
}

func TestEqualValuesAreRoutedAlike(t *testing.T) {
	f := start(t, `CREATE TABLE t (x DOUBLE, d DECIMAL(30, 2), at_time TIMESTAMP(9))`)
	filters := []string{"x=0", "x=-0", "d=1234567890123456789012.5", "at_time=2024-01-02T03:04:05.000000007"}
	var streams []*apitest.Stream
	for _, filter := range filters {
		streams = append(streams, f.Subscribe("/v1/tables/t/changes?from=now&filter="+filter))
	}
	apitest.Eventually(t, "all have joined", func() bool { return f.inboxes() == len(filters) })
	f.Post("t", `{"x":-0.0,"d":1234567890123456789012.50,"at_time":"2024-01-02 03:04:05.000000007"} {"x":1}`).Is(200)
	for i, stream := range streams {
		if got := stream.Next().Changes; len(got) != 1 {
			t.Errorf("%s got %q, want one row", filters[i], got)
		}
	}
}

// The subscribers join at any time, stall until the end, and have little memory, so they move between inboxes and the log.
func TestFilteredSubscribersAgreeWithTheRows(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 1))
		f := startWith(t, Config{HijackStreams: seed != 1}, `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, a INT, b INT, pad STRING)`,
			func(l *limits) {
				l.feedBytes, l.inboxesBytes, l.stall = 4<<10<<(4*seed), 16<<10<<(4*seed), time.Minute
			})
		type follower struct {
			query  string
			stream *apitest.Stream
		}
		var followers []follower
		for round := range 12 {
			query := fmt.Sprintf("filter=a=0&filter=a=%d", random.IntN(4))
			if random.IntN(2) == 0 {
				query += fmt.Sprintf("&filter=b=0&filter=b=%d", random.IntN(4))
			}
			followers = append(followers, follower{query, f.Subscribe("/v1/tables/t/changes?" + query)})
			var events strings.Builder
			for range 1 + random.IntN(600)*(round%2) {
				fmt.Fprintf(&events, `{"id":%d,"a":%d,"b":%d,"pad":"%0200d"}`, random.IntN(500), random.IntN(4), random.IntN(4), round)
			}
			f.Post("t", events.String()).Is(200)
		}
		const last = `{"id":-1,"a":0,"b":0,"pad":null}`
		f.Post("t", last).Is(200)
		for _, follower := range followers {
			held := foldUntil(t, follower.stream, last)
			if want := foldUntil(t, f.Subscribe("/v1/tables/t/changes?"+follower.query), last); !slices.Equal(held, want) {
				t.Errorf("seed %d, %s: the subscriber holds %d rows, and a snapshot has %d", seed, follower.query, len(held), len(want))
			}
		}
	}
}

// foldUntil applies a stream's transactions until it holds a row, and returns all that it holds, sorted.
func foldUntil(t *testing.T, stream *apitest.Stream, last string) (held []string) {
	t.Helper()
	for !slices.Contains(held, last) {
		for _, change := range stream.Next().Changes {
			at, found := slices.BinarySearch(held, change[3:])
			switch adds := change[0] == '+'; {
			case adds == found:
				t.Fatalf("%.60s does not fit the rows held", change)
			case adds:
				held = slices.Insert(held, at, change[3:])
			default:
				held = slices.Delete(held, at, at+1)
			}
		}
	}
	return held
}

func TestAStalledFilteredSubscriberHoldsLittleAndMissesNothing(t *testing.T) {
	const rounds, size = 3, 1000
	f := start(t, createLogs, func(l *limits) { l.inboxesBytes, l.stall = 1<<20, time.Minute })
	quick, stalled := f.Subscribe(logs+"?from=now&filter=level=info"), f.Subscribe(logs+"?from=now&filter=level=info&filter=level=x")
	for round := range rounds {
		f.Post("logs", numbered(longLine, round*size, (round+1)*size)).Is(200)
		expectLines(t, quick.Next().Changes, round*size, (round+1)*size)
		if held := f.handler.server.routers.bytes.Load(); held > 3<<19 {
			t.Errorf("%d bytes are held for a stalled subscriber", held)
		}
	}
	for round := range rounds {
		expectLines(t, stalled.Next().Changes, round*size, (round+1)*size)
	}
	apitest.Eventually(t, "both are back with the router", func() bool { return f.inboxes() == 2 && f.engine.Stats().ReadBytes == 0 })
}

func TestAFilteredSubscriberResumesResetsAndEnds(t *testing.T) {
	f := start(t, wordCount)
	first := f.Subscribe(counts + "?filter=word=a")
	first.ExpectSnapshot()
	cursor := first.Cursor
	f.Post("words", `{"word": "a"} {"word": "b"}`).Is(200)
	first.Expect(`+I {"word":"a","n":1}`)
	resumed := f.Subscribe(counts+"?filter=word=b", "Last-Event-ID", cursor)
	resumed.Expect(`+I {"word":"b","n":1}`)

	f.SQL(`CREATE OR REPLACE VIEW counts AS SELECT word, 2 * COUNT(*) AS twice FROM words GROUP BY word`)
	first.ExpectSnapshot(`+I {"word":"a","twice":2}`)
	resumed.ExpectSnapshot(`+I {"word":"b","twice":2}`)
	f.Post("words", `{"word": "b"}`).Is(200)
	if err := f.handler.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	first.ExpectEnd()
	resumed.Expect(`-U {"word":"b","twice":2}`, `+U {"word":"b","twice":4}`)
	resumed.ExpectEnd()
}

func TestAFilteredCursorPassesOtherTablesTransactions(t *testing.T) {
	f := start(t, wordCount+createLogs, func(l *limits) { l.heartbeat = 5 * time.Millisecond })
	stream := f.Subscribe(counts + "?filter=word=b")
	stream.ExpectSnapshot()
	f.Post("logs", `{"id": 1}`).Is(200)
	want := fmt.Sprintf("-%d", f.engine.Stats().Seq)
	apitest.Eventually(t, "the cursor moves", func() bool { return stream.Lines() != nil && strings.HasSuffix(stream.Cursor, want) })
}
