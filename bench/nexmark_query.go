package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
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

// An eventSet is the input of every query.
type eventSet struct {
	count   int
	step    time.Duration
	bodies  [][]byte
	closing []byte
	crc     uint32
	dir     string // the server's --files
}

func newEventSet(dir string, count int, step time.Duration) (*eventSet, error) {
	events, closing := nexmarkEvents(count, step)
	set := &eventSet{count, step, splitLines(events, eventsPerPost), closing, crc32.ChecksumIEEE(events), dir}
	return set, os.WriteFile(filepath.Join(dir, "side_input.csv"), sideInput(), 0o644)
}

// fingerprint changes with anything that Flink's answer to q depends on.
func (e *eventSet) fingerprint(q query) uint32 {
	return crc32.Update(e.crc, crc32.IEEETable, append(sideInput(), nexmarkSQL("events")+q.sql...))
}

// A queryRun is what Joinery made of one query.
type queryRun struct {
	elapsed, serverCPU time.Duration
	subscriber         *subscriber
	columnTypes        []gjson.Result
}

// run defines q as the view "result", and posts the first so many bodies while a subscriber drains it.
func (e *eventSet) run(ctx context.Context, s *server, q query, bodies int, buffer []byte) (r queryRun, err error) {
	err = s.sql(`DROP TABLE IF EXISTS events CASCADE;
		CREATE TABLE IF NOT EXISTS side_input (id BIGINT PRIMARY KEY NOT ENFORCED, label STRING)
		WITH ('connector' = 'filesystem', 'path' = 'side_input.csv', 'format' = 'csv', 'refresh-interval' = 'never');
		` + nexmarkSQL("events") + "; CREATE VIEW result AS " + q.sql)
	if err != nil {
		return r, err
	}
	if r.subscriber, err = subscribe(s, "", buffer); err != nil {
		return r, err
	}
	defer r.subscriber.stream.Close()
	began, cpu := time.Now(), s.cpuTime()
	if err := e.post(s, e.bodies[:bodies]); err != nil {
		return r, err
	}
	replied := time.Now()
	view, err := s.call(http.MethodGet, "/v1/views/result", "")
	if err != nil {
		return r, err
	}
	status := gjson.GetBytes(view, "status")
	if status.Get("late_rows").Int() > 0 || status.Get("failed_rows").Int() > 0 {
		return r, fmt.Errorf("rows were late or failed: %s", status)
	}
	received, err := r.subscriber.wait(ctx, status.Get("seq").Uint())
	// The last posts may have changed nothing, and they count all the same.
	r.elapsed, r.serverCPU = max(received.Sub(began), replied.Sub(began)), s.cpuTime()-cpu
	r.columnTypes = gjson.GetBytes(view, "columns.#.type").Array()
	return r, err
}

// post sends the bodies, and then the closing event. Posts in flight can overtake each other, so each waits for the
// replies to all that are more than a watermark delay before it: then no row can be late.
func (e *eventSet) post(s *server, bodies [][]byte) error {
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
		replies[c].Go(func() error {
			_, err := posters[c].post(eventsPath, body)
			return err
		})
	}
	for c := range replies {
		err = errors.Join(err, replies[c].Wait())
	}
	if err == nil {
		_, err = posters[0].post(eventsPath, e.closing)
	}
	return err
}

// result folds the subscriber's changes as flink/Checksum.java does: a timestamp counts as its milliseconds, and a decimal as its digits.
func (r queryRun) result() result {
	return r.subscriber.foldBy(func(columns gjson.Result) (h uint64) {
		types := r.columnTypes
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
