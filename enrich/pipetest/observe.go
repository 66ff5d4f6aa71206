package pipetest

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/pipetest/internal/fixture"
	"github.com/joinery/joinery/row"
)

// maxRows bounds the rows or changes that one expectation reads.
const maxRows = 1_000_000

func errTooMany(name string) error {
	return fmt.Errorf("%s has more than a million rows or changes; expect a SELECT that sums them up", name)
}

// columnsOf describes what rowsOf and changesOf return. Another system holds no computed columns.
func (r *run) columnsOf(info enrich.Info) []row.Column {
	if r.engine.IsElsewhere(info.Name) {
		return r.engine.StoredSchema(info.Name).Columns
	}
	return info.Schema.Columns
}

// rowsOf returns the rows of a table or view, or those at a sink's destination.
func (r *run) rowsOf(info enrich.Info) (rows [][]row.Value, err error) {
	if r.engine.IsElsewhere(info.Name) {
		return r.fixtures.Table(info.Name).Rows(r.engine.StoredSchema(info.Name))
	}
	reader, err := r.engine.Reader(info.Kind, info.Name)
	if err != nil {
		return nil, err
	}
	_, err = reader.Snapshot(r.ctx, func(part *changelog.Part) error {
		for _, change := range part.Changes {
			rows = append(rows, fixture.Clone(change.Row))
		}
		if len(rows) > maxRows {
			return errTooMany(info.Name)
		}
		return nil
	})
	return rows, err
}

// A mark is where a subscriber of every table and view would be.
type mark struct {
	seq     uint64
	readers map[string]enrich.Reader
}

func (r *run) markChanges() {
	r.since = mark{r.engine.Stats().Seq, map[string]enrich.Reader{}}
	for _, info := range slices.Concat(r.engine.List(enrich.KindTable), r.engine.List(enrich.KindView)) {
		if reader, err := r.engine.Reader(info.Kind, info.Name); err == nil {
			r.since.readers[info.Name] = reader
		}
	}
	for _, sink := range r.engine.List(enrich.KindSink) {
		r.fixtures.Table(sink.Name).ForgetChanges()
	}
}

// changesOf returns what a subscriber or a sink has been sent since the mark.
func (r *run) changesOf(info enrich.Info) (changes []changelog.Change, err error) {
	if info.Kind == enrich.KindSink {
		return r.fixtures.Table(info.Name).Changes(r.engine.StoredSchema(info.Name))
	}
	reader, err := r.engine.Reader(info.Kind, info.Name)
	if err != nil {
		return nil, err
	}
	if r.since.readers[info.Name] != reader {
		return nil, fmt.Errorf("%s has just been created or rebuilt, so a subscriber would start again from its rows; expect those", info.Name)
	}
	stream := reader.Changes(r.since.seq)
	defer stream.Close()
	for len(changes) <= maxRows {
		part, err := stream.Next()
		if part == nil {
			return changes, err
		}
		for _, change := range part.Changes {
			changes = append(changes, changelog.Change{Op: change.Op, Row: fixture.Clone(change.Row), Seq: part.Seq})
		}
	}
	return nil, errTooMany(info.Name)
}
