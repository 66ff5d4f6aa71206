package enrich

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/row"
)

// brokers stands behind the tables with 'connector' = 'partitioned'. Each reads what a test tells it to, when it does.
type brokers struct{ byTable sync.Map }

type partitionedSource struct {
	names []string
	reads chan partitionedRead
}

// A partitionedRead is one round of a source. Each record is a partition's name, a space and JSON.
type partitionedRead struct {
	records, busy, ended []string
	listened             time.Duration
	fails                bool
	done                 chan error
}

func (b *brokers) connect(h *harness) {
	h.config.Connectors["partitioned"] = connector.Factory{
		Declare: declaring(connector.Traits{Source: true}),
		Open: func(def connector.Definition) (connector.Table, error) {
			return connector.Table{Source: b.source(def.Name)}, nil
		},
	}
}

func (b *brokers) source(table string) *partitionedSource {
	source, _ := b.byTable.LoadOrStore(table, &partitionedSource{reads: make(chan partitionedRead)})
	return source.(*partitionedSource)
}

// run carries out a command of a script.
func (b *brokers) run(c command) (err error) {
	source, read := b.source(c.words[1]), partitionedRead{records: c.body}
	for _, word := range c.words[2:] {
		if names, ok := strings.CutPrefix(word, "busy="); ok {
			read.busy = strings.Split(names, ",")
		} else if names, ok := strings.CutPrefix(word, "ended="); ok {
			read.ended = strings.Split(names, ",")
		}
	}
	switch c.words[0] {
	case "partitions":
		source.names = c.words[2:]
	case "silence":
		read.listened, err = time.ParseDuration(c.words[2])
	case "outage":
		err = source.read(partitionedRead{fails: true})
	}
	return errors.Join(err, source.read(read))
}

func (s *partitionedSource) read(read partitionedRead) error {
	read.done = make(chan error)
	s.reads <- read
	return <-read.done
}

func (*partitionedSource) Close() error                             { return nil }
func (*partitionedSource) InterleaveBy(func([]row.Value) row.Value) {}

func (s *partitionedSource) Run(ctx context.Context, schema *row.Schema, _ []byte, emit func(connector.Events) error) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case read := <-s.reads:
			if read.fails {
				read.done <- nil
				return errors.New("the broker is down")
			}
			events, err := s.events(schema, read)
			if err == nil {
				err = emit(events)
			}
			read.done <- err
		}
	}
}

func (s *partitionedSource) places(names []string) (places []int32) {
	for _, name := range names {
		places = append(places, int32(slices.Index(s.names, name)))
	}
	return places
}

func (s *partitionedSource) events(schema *row.Schema, read partitionedRead) (connector.Events, error) {
	report := &connector.Partitions{Names: s.names, Busy: s.places(read.busy), Ended: s.places(read.ended), Listened: read.listened}
	events := connector.Events{Partitions: report}
	if len(read.records) == 0 {
		return events, nil
	}
	var names, values []string
	for _, record := range read.records {
		name, value, _ := strings.Cut(record, " ")
		names, values = append(names, name), append(values, value)
	}
	report.OfRow, events.Rows = s.places(names), &row.Batch{Width: len(schema.Columns)}
	return events, decodeJSON(strings.Join(values, "\n"), false)(schema, events.Rows)
}

// postForLate returns, sorted, each view that found events late and how many.
func (h *harness) postForLate(p Post, events string) (late []string, err error) {
	p.Reply = func(outcome *Outcome) []byte {
		for _, found := range outcome.Late {
			late = append(late, fmt.Sprint(found.View, " ", found.Events))
		}
		return nil
	}
	err = h.post(p, events)
	slices.Sort(late)
	return late, err
}

// checkReplay creates a view again under another name, which must give the same rows.
func (h *harness) checkReplay(place, view string) {
	h.t.Helper()
	h.copyView(view, "replayed")
	h.equal(place+": "+view+" created later", h.rows("replayed", 100), h.rows(view, 100))
	h.sql("DROP VIEW replayed")
}
