// Package cost measures how the cost of one change or one read grows with the data, on an embedded engine.
package cost

import (
	"bytes"
	"log/slog"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/format/decode"
	jsonformat "github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/row"
)

// An engine runs on a folder of its own.
type engine struct {
	*enrich.Engine
	b *testing.B
}

func open(b *testing.B) *engine { return openWith(b, enrich.Config{}) }

func openWith(b *testing.B, config enrich.Config) *engine {
	config.Dir, config.Logger = b.TempDir(), slog.New(slog.DiscardHandler)
	opened, err := enrich.Open(config)
	e := &engine{opened, b}
	e.must(err)
	b.Cleanup(func() { e.must(e.Close()) })
	return e
}

func (e *engine) must(err error) {
	e.b.Helper()
	if err != nil {
		e.b.Fatal(err)
	}
}

func (e *engine) sql(script string) []enrich.Result {
	e.b.Helper()
	results, err := e.Exec(e.b.Context(), enrich.Script{SQL: script})
	e.must(err)
	return results
}

// tryPost posts NDJSON.
func (e *engine) tryPost(p enrich.Post, events string) error {
	p.Size = len(events)
	p.Decode = func(schema *row.Schema, into *row.Batch) error {
		_, err := decode.NewDecoder(schema).Decode([]byte(events), decode.Settings{NewParser: jsonformat.NewParser, KeysOnly: p.Delete}, into)
		return err
	}
	_, err := e.Post(e.b.Context(), p)
	return err
}

func (e *engine) post(table, events string) {
	e.b.Helper()
	e.must(e.tryPost(enrich.Post{Table: table}, events))
}

// fill posts count events, a thousand at a time.
func (e *engine) fill(table string, count int, event func(i int) string) {
	var body bytes.Buffer
	for i := range count {
		body.WriteString(event(i) + "\n")
		if (i+1)%1000 == 0 || i == count-1 {
			e.post(table, body.String())
			body.Reset()
		}
	}
}

// cpuTime returns the CPU that the process has used.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// tenfold reports the CPU and the log bytes of one change at a size, and their ratios to those at a tenth of it.
// prepare fills a new engine to a size, and returns the change, which is then made the given number of times.
func tenfold(b *testing.B, size, times int, prepare func(e *engine, size int) (change func(i int))) {
	measure := func(size int) (micros, logged float64) {
		e := open(b)
		change := prepare(e, size)
		runtime.GC()
		cpu, before := cpuTime(b), e.Stats().BytesLogged
		for i := range times {
			change(i)
		}
		micros = float64((cpuTime(b) - cpu).Microseconds()) / float64(times)
		logged = float64(e.Stats().BytesLogged-before) / float64(times)
		e.must(e.Close())
		return micros, logged
	}
	for b.Loop() {
		smallCPU, smallLog := measure(size / 10)
		cpu, logged := measure(size)
		b.ReportMetric(cpu, "µs-CPU")
		b.ReportMetric(cpu/smallCPU, "×CPU")
		if smallLog > 0 {
			b.ReportMetric(logged, "B-logged")
			b.ReportMetric(logged/smallLog, "×logged")
		}
	}
	b.ReportMetric(0, "ns/op")
}
