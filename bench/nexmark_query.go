package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

//go:embed nexmark/*.sql
var nexmarkFiles embed.FS

const (
	nexmarkQueryCount = 23
	eventsPath        = "/v1/tables/events/events"
	bodiesPerPass     = 1000
)

// A query is one of nexmark/q*.sql, behind the WITH clause that they share.
type query struct{ name, sql string }

func nexmarkSQL(name string) string {
	text, err := nexmarkFiles.ReadFile("nexmark/" + name + ".sql")
	if err != nil {
		panic(err) // the names are this program's own
	}
	return string(text)
}

func nexmarkQueries() (all []query) {
	for n := range nexmarkQueryCount {
		name := "q" + strconv.Itoa(n)
		all = append(all, query{name, nexmarkSQL("streams") + nexmarkSQL(name)})
	}
	return all
}

// A queryRun is what Joinery made of one query.
type queryRun struct {
	passCost
	result
	// received is the most bytes that the subscriber got in one pass.
	received int
}

// run defines q as the view "result", and posts the first so many bodies while a subscriber drains it. The subscriber's
// changes must fit in memory, so a long run is made in passes. The server stands still while one is checked, lest it
// catch up on its checkpoints with the clock stopped.
func (e *eventSet) run(ctx context.Context, s *server, q query, bodies int, buffer []byte) (r queryRun, err error) {
	err = s.sql(`DROP TABLE IF EXISTS events CASCADE;
		CREATE TABLE IF NOT EXISTS side_input (id BIGINT PRIMARY KEY NOT ENFORCED, label STRING)
		WITH ('connector' = 'filesystem', 'path' = 'side_input.csv', 'format' = 'csv', 'refresh-interval' = 'never');
		` + nexmarkSQL("events") + "; CREATE VIEW result AS " + q.sql)
	passes := (bodies + bodiesPerPass - 1) / bodiesPerPass
	for pass := 0; pass < passes && err == nil; pass++ {
		var check func()
		isLast := pass == passes-1
		check, err = e.pass(ctx, s, e.bodies[bodies*pass/passes:bodies*(pass+1)/passes], isLast, buffer, &r)
		if err == nil && isLast {
			check()
		} else if err == nil {
			err = s.paused(check)
		}
	}
	return r, err
}

// pass adds its cost to the run, and returns what adds its changes to the result.
func (e *eventSet) pass(ctx context.Context, s *server, bodies []extent, closes bool, buffer []byte, r *queryRun) (check func(), err error) {
	sub, err := subscribe(s, "?from=now", buffer)
	if err != nil {
		return nil, err
	}
	defer sub.stream.Close()
	began, serverCPU, clientCPU := time.Now(), s.cpuTime(), cpuTime(os.Getpid())
	if err := e.post(s, bodies, closes); err != nil {
		return nil, err
	}
	replied := time.Now()
	view, err := s.call(http.MethodGet, "/v1/views/result", "")
	if err != nil {
		return nil, err
	}
	status := gjson.GetBytes(view, "status")
	if status.Get("late_rows").Int() > 0 || status.Get("failed_rows").Int() > 0 {
		return nil, fmt.Errorf("rows were late or failed: %s", status)
	}
	received, err := sub.wait(ctx, status.Get("seq").Uint())
	// The last posts may have changed nothing, and they count all the same.
	r.elapsed += max(received.Sub(began), replied.Sub(began))
	r.server += s.cpuTime() - serverCPU
	r.client += cpuTime(os.Getpid()) - clientCPU
	r.received = max(r.received, len(sub.received))
	return func() {
		folded := foldTyped(sub, gjson.GetBytes(view, "columns.#.type").Array())
		r.Rows += folded.Rows
		r.Checksum += folded.Checksum
	}, err
}

// post sends the bodies, and then the closing event if asked to. Posts in flight can overtake each other, so each waits
// for the replies to all that are more than a watermark delay before it: then no row can be late.
func (e *eventSet) post(s *server, bodies []extent, closes bool) error {
	width := min(s.connections, (int(watermarkDelay/e.step)-shuffleSpan)/eventsPerPost)
	posters, replies := make([]*poster, width), make([]errgroup.Group, width)
	for c := range posters {
		p, err := dial(s.address)
		if err != nil {
			return err
		}
		defer p.Close()
		posters[c] = p
	}
	var err error
	for i, body := range bodies {
		c := i % width
		if replies[c].Wait() != nil {
			break
		}
		replies[c].Go(func() error { return body.post(posters[c]) })
	}
	for c := range replies {
		err = errors.Join(err, replies[c].Wait())
	}
	if err == nil && closes {
		_, err = posters[0].post(eventsPath, e.closing)
	}
	return err
}

// foldTyped folds the subscriber's changes as flink/Checksum.java does: a timestamp counts as its milliseconds, and a decimal as its digits.
func foldTyped(sub *subscriber, columnTypes []gjson.Result) result {
	return sub.foldBy(func(columns gjson.Result) (h uint64) {
		types := columnTypes
		columns.ForEach(func(_, column gjson.Result) bool {
			h, types = mix(h, columnValue(column, types[0].Str)), types[1:]
			return true
		})
		return h
	})
}

// columnValue gives 0 for a value that it cannot read, which spoils the checksum.
func columnValue(column gjson.Result, sqlType string) uint64 {
	switch {
	case column.Type == gjson.Null:
		return ^uint64(0)
	case strings.HasPrefix(sqlType, "TIMESTAMP"):
		at, _ := time.Parse(timeLayout, column.Str)
		return uint64(at.UnixMilli())
	case column.Type == gjson.String:
		return uint64(crc32.ChecksumIEEE([]byte(column.Str)))
	}
	digits, _ := strconv.ParseInt(strings.Replace(column.Raw, ".", "", 1), 10, 64)
	return uint64(digits)
}
