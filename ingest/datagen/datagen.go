// Package datagen makes up events, as Flink's connector of that name does.
package datagen

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
	"github.com/joinery/joinery/row"
)

const (
	defaultRate = 10_000
	// Every row is its own transaction at up to eachRate rows a second, and in a run of up to eachRows.
	eachRate, eachRows = 100, 10_000
	// A batch holds at most batchRows rows and about batchBytes, which is also the limit of one row.
	batchRows, batchBytes = 4096, 4 << 20
	// shortestPause makes high rates come in batches.
	shortestPause = 10 * time.Millisecond
	// longestBacklog is how much lost time is made up for after a stall.
	longestBacklog = time.Second

	unbounded = math.MaxInt64
)

// Factory is the connector 'datagen'.
var Factory = connector.Factory{Declare: declare, Open: openTable}

func declare(def connector.Definition) connector.Traits {
	_, counted := def.Options.Lookup("number-of-rows")
	isSequence := func(c row.Column) bool {
		return strings.EqualFold(def.Options.String("fields."+c.Name+".kind", ""), "sequence")
	}
	return connector.Traits{Source: true, Bounded: counted || slices.ContainsFunc(def.Schema.Columns, isSequence)}
}

type source struct {
	rate   float64
	total  int64
	batch  int64
	fields map[string]generator
}

// generator makes a column's value in the row numbered n, from 0.
type generator func(s *state, n int64) row.Value

// state is what the generators of one run share.
type state struct {
	arena row.Arena
	now   time.Time
}

func openTable(def connector.Definition) (connector.Table, error) {
	o := def.Options
	o.Ignore("scan.parallelism")
	s := &source{
		rate:   float64(o.Int("rows-per-second", defaultRate, 1, math.MaxInt64)),
		total:  o.Int("number-of-rows", unbounded, 0, math.MaxInt64),
		fields: map[string]generator{},
	}
	rowBytes := 1.0
	for _, c := range def.Schema.Columns {
		f := field{options: o, prefix: "fields." + c.Name + ".", typ: &c.Type}
		if o.Choice(f.prefix+"kind", "random", "random", "sequence") == "sequence" {
			generate, count := f.sequence()
			s.fields[c.Name], s.total = generate, min(s.total, count)
			rowBytes += scalarBytes
		} else {
			generate, size := f.random()
			s.fields[c.Name], rowBytes = generate, rowBytes+size
		}
	}
	if rowBytes > batchBytes {
		return connector.Table{}, problem.New(problem.BadSQL, "a row of %s could pass the limit of %d MiB; lower a 'fields.#.length'", def.Name, batchBytes>>20)
	}
	s.batch = int64(min(batchRows, batchBytes/rowBytes))
	return connector.Table{Source: s}, nil
}

func (s *source) Close() error { return nil }

// Run's position is the number of rows made so far.
func (s *source) Run(ctx context.Context, schema *row.Schema, position []byte, emit func(connector.Events) error) error {
	generators := make([]generator, len(schema.Columns))
	for i, c := range schema.Columns {
		generators[i] = s.fields[c.Name]
		if generators[i] == nil {
			return fmt.Errorf("column %s was not declared", row.QuoteName(c.Name))
		}
	}
	next, _ := binary.Varint(position)
	events := connector.Events{Rows: &row.Batch{}, Each: s.rate <= eachRate || s.total <= eachRows}
	shared, pace := new(state), pacer{rate: s.rate, due: time.Now()}
	for next < s.total {
		count, err := pace.wait(ctx, min(s.batch, s.total-next))
		if err != nil {
			return err
		}
		shared.now = time.Now()
		events.Rows.Reset(len(generators))
		for end := next + count; next < end; next++ {
			values := events.Rows.Add(1)
			for i, generate := range generators {
				values[i] = generate(shared, next)
			}
		}
		events.Position = binary.AppendVarint(events.Position[:0], next)
		if err = emit(events); err != nil {
			return err
		}
	}
	return nil
}

// pacer spaces rows evenly.
type pacer struct {
	rate float64
	due  time.Time // of the next row
}

// wait returns how many rows, from 1 to most, are due.
func (p *pacer) wait(ctx context.Context, most int64) (int64, error) {
	if early := time.Until(p.due); early > 0 {
		_ = retry.Sleep(ctx, max(early, shortestPause)) // its error is returned below
	}
	now := time.Now()
	if now.Sub(p.due) > longestBacklog {
		p.due = now.Add(-longestBacklog)
	}
	count := min(math.Floor(now.Sub(p.due).Seconds()*p.rate+1e-6)+1, float64(most))
	p.due = p.due.Add(time.Duration(count * float64(time.Second) / p.rate))
	return int64(count), ctx.Err()
}
