package kafka_test

import (
	"errors"
	"slices"
	"testing"

	sinks "github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/ingest/kafka"
	"github.com/joinery/joinery/row"
)

func TestTheGroupIsGivenOnlyOffsetsThatAreOnDisk(t *testing.T) {
	const records = 30_000
	f := start(t, 1)
	f.send(0, slices.Repeat([]string{"a"}, records)...)
	schema := row.Schema{Columns: []row.Column{{Name: "s", Type: row.StringType}}}
	options := connector.NewOptions(map[string]string{
		"topic": f.topic, "properties.bootstrap.servers": f.addr, "format": "raw", "properties.group.id": f.topic,
		"scan.startup.mode": "earliest-offset", "scan.bounded.mode": "latest-offset",
	})
	table, err := kafka.Factory(sinks.Factory).Open(connector.Definition{Name: "t", Schema: schema, Options: options, Consumed: true})
	f.must(err)

	// This stands in for the engine, and has no more on disk than it must.
	var emitted, synced int64
	var position []byte
	emit := func(events connector.Events) error {
		synced = emitted
		if events.Rows != nil {
			emitted += int64(events.Rows.Len())
			position = events.Position
		}
		if !events.Pipelined {
			synced = emitted
		}
		return nil
	}
	stopped := errors.New("stopped")
	err = table.Source.Run(t.Context(), &schema, nil, func(events connector.Events) error {
		if synced > 0 && synced < emitted {
			return stopped
		}
		return emit(events)
	})
	if !errors.Is(err, stopped) {
		t.Fatalf("the source waited for every sync of its backlog, and ended with %v", err)
	}
	if offset := f.groupOffset(f.topic); offset != synced {
		t.Errorf("the group has offset %d, when %d records of %d are on disk", offset, synced, emitted)
	}

	f.must(table.Source.Run(t.Context(), &schema, position, emit))
	if offset := f.groupOffset(f.topic); emitted != records || synced != records || offset != records {
		t.Errorf("at the end the group has offset %d, and %d records of %d are on disk", offset, synced, emitted)
	}
}
