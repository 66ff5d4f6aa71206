package soak

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

// A bag counts the copies of each row, written as JSON.
type bag map[string]int

func (b bag) add(row string, copies int) {
	b[row] += copies
	if b[row] == 0 {
		delete(b, row)
	}
}

func (b bag) mustEqual(what string, want bag) error {
	if maps.Equal(b, want) {
		return nil
	}
	surplus := maps.Clone(b)
	for row, copies := range want {
		surplus.add(row, -copies)
	}
	return fmt.Errorf("%s: %d rows are surplus or missing: %.800s", what, len(surplus), fmt.Sprintf("%.80v", surplus))
}

type change struct {
	row    string
	weight int
}

// readTransaction passes on changes up to the next id, which it returns. It cuts messages up by hand, which
// is enough for flat rows with no brace in them, so that hundreds of subscribers leave the server some CPU.
func readTransaction(stream *bufio.Reader, each func(change)) (cursor string, reset bool, err error) {
	for {
		line, err := stream.ReadBytes('\n')
		if err != nil {
			return "", false, err
		}
		if len(line) == 1 && cursor != "" {
			return cursor, reset, nil
		}
		if id, ok := bytes.CutPrefix(line, []byte("id: ")); ok {
			cursor = string(bytes.TrimSpace(id))
		}
		parts := bytes.Split(line, []byte(`{"op":"`))
		reset = reset || bytes.Contains(parts[0], []byte(`"reset":true`))
		for _, part := range parts[1:] {
			c := change{row: string(part[bytes.IndexByte(part, '{') : bytes.IndexByte(part, '}')+1]), weight: 1}
			if part[0] == '-' {
				c.weight = -1
			}
			each(c)
		}
	}
}

// subscribe opens the changes of "tables/NAME" or "views/NAME".
func (s *server) subscribe(relation, query, cursor string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.base()+"/v1/"+relation+"/changes?"+query, nil)
	if err != nil {
		return nil, err
	}
	if cursor != "" {
		request.Header.Set("Last-Event-ID", cursor)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("subscribing to %s: %s", relation, response.Status)
	}
	return response.Body, nil
}

// A follower keeps a copy of a relation by the rules in docs/http.md, and reconnects until the test ends.
type follower struct {
	mu     sync.Mutex // whoever holds it stalls the follower
	rows   bag
	resets int
	cursor string
}

// follow returns once the follower has its first snapshot.
func (s *server) follow(relation string) *follower {
	f := new(follower)
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	running.Go(func() {
		for ; s.t.Context().Err() == nil; time.Sleep(pause) {
			if body, err := s.subscribe(relation, "", f.cursor); err == nil {
				if err := f.fold(bufio.NewReaderSize(body, 64<<10)); err != nil {
					s.t.Error(err)
				}
				_ = body.Close()
			}
		}
	})
	await(s.t, func() error {
		if f.snapshots() == 0 {
			return fmt.Errorf("no snapshot of %s came", relation)
		}
		return nil
	})
	return f
}

// fold applies whole transactions until the connection drops.
func (f *follower) fold(stream *bufio.Reader) error {
	for {
		var changes []change
		cursor, reset, dropped := readTransaction(stream, func(c change) { changes = append(changes, c) })
		if dropped != nil {
			return nil
		}
		if err := f.apply(cursor, reset, changes); err != nil {
			return err
		}
	}
}

func (f *follower) apply(cursor string, reset bool, changes []change) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursor = cursor
	if reset {
		f.rows = bag{}
		f.resets++
	}
	for _, c := range changes {
		f.rows.add(c.row, c.weight)
		if f.rows[c.row] < 0 {
			return fmt.Errorf("at %s a subscriber was told to remove a row that it lacks: %.200s", cursor, c.row)
		}
	}
	return nil
}

func (f *follower) snapshots() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.resets
}

func (s *server) rows(relation string) bag {
	rows := bag{}
	for query := ""; ; {
		var page struct {
			Rows []json.RawMessage
			Next string
		}
		s.api().Get("/v1/" + relation + "/rows" + query).Is(http.StatusOK).Decode(&page)
		for _, row := range page.Rows {
			rows.add(string(row), 1)
		}
		if page.Next == "" {
			return rows
		}
		query = "?after=" + url.QueryEscape(page.Next)
	}
}

// expect requires a relation's rows to be want now, and every follower's copy to become so.
func (s *server) expect(relation string, want bag, followers ...*follower) {
	s.t.Helper()
	must(s.t, s.rows(relation).mustEqual(relation, want))
	for _, f := range followers {
		await(s.t, func() error {
			f.mu.Lock()
			defer f.mu.Unlock()
			return f.rows.mustEqual("a subscriber to "+relation, want)
		})
	}
}

// publish sends a relation to a compacted topic, through a sink. Both are named "out".
func (s *server) publish(broker *testservices.FakeBroker, from, columns string) {
	s.api().SQL(fmt.Sprintf(`CREATE TABLE out (%s) WITH ('connector' = 'upsert-kafka', 'topic' = 'out',
		'properties.bootstrap.servers' = '%s', 'key.format' = 'json', 'value.format' = 'json');
		INSERT INTO out SELECT * FROM %s`, columns, broker.Addr, from))
}

func (s *server) awaitDelivery() {
	await(s.t, func() error {
		if lag := s.metric(`sink_lag\{.*\}`); lag > 0 {
			return fmt.Errorf("the sink's lag is %v: %s", lag, s.api().Get("/v1/sinks/out").Body)
		}
		return nil
	})
}

func (s *server) expectTopic(broker *testservices.FakeBroker, want bag) {
	s.t.Helper()
	s.awaitDelivery()
	await(s.t, func() error {
		latest := bag{}
		for _, value := range testservices.ReadCompacted(s.t, broker.Addr, "out") {
			latest.add(value, 1)
		}
		return latest.mustEqual("the compacted topic", want)
	})
}
