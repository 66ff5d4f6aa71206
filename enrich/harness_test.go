package enrich

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/disk/disktest"
	"github.com/joinery/joinery/internal/format/decode"
	jsonformat "github.com/joinery/joinery/internal/format/json"
	"github.com/joinery/joinery/row"
)

// A harness runs an engine on a file system that can lose power, with dimensions and sinks in memory.
type harness struct {
	*Engine
	t           testing.TB
	config      Config
	files       *vfs.MemFS
	faults      errorfs.Injector // if set, fails operations on files
	disk        *disktest.Disk   // if set, holds the files
	segmentSize int64
	clock       atomic.Int64
	abandoning  *rand.Rand // if set, it picks posts to be abandoned midway and sent again
	timePassed  bool
	followers   map[string]*follower

	mu      sync.Mutex
	sources map[string]string // NDJSON by table; absent means down
	topics  map[string]*topic
	asked   []string // a line for each remote lookup
}

type topic struct {
	down    bool
	records []string
	latest  map[string]string // by key
	sent    map[[2]uint64]bool
}

func newHarness(t testing.TB, adjust ...func(*harness)) *harness {
	h := &harness{
		t: t, files: vfs.NewCrashableMem(), segmentSize: 4 << 10,
		followers: map[string]*follower{}, sources: map[string]string{}, topics: map[string]*topic{},
	}
	h.clock.Store(time.Date(2024, 1, 31, 8, 0, 0, 0, time.UTC).UnixMicro())
	h.config = Config{
		Dir: t.TempDir(), Logger: slog.New(failOnError{t}), Now: func() time.Time { return time.UnixMicro(h.clock.Load()) },
		Connectors: h.connectors(), MaxTransactionTime: time.Hour, // so that a busy machine fails no test
	}
	for _, f := range adjust {
		f(h)
	}
	h.open()
	t.Cleanup(func() { h.must(h.Close()) })
	return h
}

type failOnError struct{ t testing.TB }

func (failOnError) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }
func (f failOnError) WithAttrs([]slog.Attr) slog.Handler             { return f }
func (f failOnError) WithGroup(string) slog.Handler                  { return f }

func (f failOnError) Handle(_ context.Context, r slog.Record) error {
	text := r.Message
	r.Attrs(func(a slog.Attr) bool {
		text += " " + a.String()
		return true
	})
	f.t.Error(text)
	return nil
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) open() {
	h.t.Helper()
	e, err := h.tryOpen()
	h.must(err)
	h.Engine = e
}

func (h *harness) restart() {
	h.t.Helper()
	h.must(h.Close())
	h.open()
}

// crash cuts the power, keeping the given share of what was not synced.
func (h *harness) crash(percent int, seed uint64) {
	h.t.Helper()
	h.silence(func() {
		survived := h.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(seed, 0))})
		h.stopWork()
		h.must(h.Close())
		h.files = survived
	})
	h.open()
}

// silence cuts off the topics, so that an engine which has notionally died delivers nothing more.
func (h *harness) silence(during func()) {
	h.mu.Lock()
	wasDown := map[*topic]bool{}
	for _, topic := range h.topics {
		wasDown[topic], topic.down = topic.down, true
	}
	h.mu.Unlock()
	during()
	h.mu.Lock()
	defer h.mu.Unlock()
	for topic, down := range wasDown {
		topic.down = down
	}
}

func (h *harness) sql(script string) []Result {
	h.t.Helper()
	results, err := h.Exec(context.Background(), Script{SQL: script})
	if err != nil {
		h.t.Fatalf("%v\nin: %s", err, script)
	}
	return results
}

func decodeJSON(events string, keysOnly bool) func(*row.Schema, *row.Batch) error {
	return func(schema *row.Schema, into *row.Batch) error {
		if strings.TrimSpace(events) == "" {
			return nil
		}
		_, err := decode.NewDecoder(schema).Decode([]byte(events), decode.Settings{NewParser: jsonformat.NewParser, KeysOnly: keysOnly}, into)
		return err
	}
}

func (h *harness) post(p Post, events string) error {
	p.Decode = decodeJSON(events, p.Delete)
	if tried, err := h.tryAbandoning(p); tried {
		return err
	}
	_, err := h.Post(context.Background(), p)
	return err
}

func (h *harness) setSource(table, rows string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sources[table] = rows
}

// eventually polls until a condition holds, and fails the test if that takes too long.
func (h *harness) eventually(what string, holds func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			h.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// delivered waits for the sinks, and returns a topic.
func (h *harness) delivered(name string) *topic {
	h.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		err := h.sinksBehind()
		if err == nil {
			return h.topic(name)
		}
		if time.Now().After(deadline) {
			h.t.Fatal(err)
		}
	}
}

func commas(names []string) string { return strings.Join(names, ", ") }

func printRow(columns []row.Column, values []row.Value) string {
	parts := make([]string, len(values))
	for i, v := range values {
		parts[i] = "NULL"
		if !v.IsNull() {
			parts[i] = string(codec.AppendText(nil, &columns[i].Type, v))
		}
	}
	return strings.Join(parts, " | ")
}

func (h *harness) reader(name string) Reader {
	h.t.Helper()
	reader, err := h.Reader(KindView, name)
	if err != nil {
		reader, err = h.Reader(KindTable, name)
	}
	h.must(err)
	return reader
}

// rows pages through a table or view, and returns its rows sorted.
func (h *harness) rows(name string, pageSize int) (rows []string) {
	h.t.Helper()
	reader := h.reader(name)
	for after := ""; ; {
		page, err := reader.Page(context.Background(), after, pageSize, nil)
		h.must(err)
		for _, values := range page.Rows {
			rows = append(rows, printRow(reader.Schema().Columns, values))
		}
		after = page.Next
		if after == "" {
			slices.Sort(rows)
			return rows
		}
	}
}

// A follower is a subscriber that resumes from its cursor at every look, and holds the changelog to its rules.
type follower struct {
	cursor string
	held   map[string]int
	seen   []string
}

func (f *follower) rows() (rows []string) {
	for text, count := range f.held {
		rows = append(rows, slices.Repeat([]string{text}, count)...)
	}
	slices.Sort(rows)
	return rows
}

func (h *harness) follow(name string) *follower {
	h.t.Helper()
	reader, f := h.reader(name), h.followers[name]
	if f == nil {
		f = &follower{}
		h.followers[name] = f
	}
	seq, resumes := reader.Resume(f.cursor)
	if !resumes {
		f.held = map[string]int{}
		if f.cursor != "" {
			f.seen = append(f.seen, "reset")
		}
		var err error
		seq, err = reader.Snapshot(context.Background(), func(part *changelog.Part) error {
			for _, c := range part.Changes {
				f.held[printRow(reader.Schema().Columns, c.Row)]++
			}
			return nil
		})
		h.must(err)
	}
	stream := reader.Changes(seq)
	defer stream.Close()
	for signs := map[string]bool{}; ; {
		part, err := stream.Next()
		h.must(err)
		if part == nil {
			f.cursor = reader.Cursor(stream.Seq())
			return f
		}
		if err := f.take(reader, part, signs); err != nil {
			h.t.Fatalf("%s: %v", name, err)
		}
		if !part.More {
			clear(signs)
		}
	}
}

func (f *follower) take(reader Reader, part *changelog.Part, signs map[string]bool) error {
	schema, appendOnly := reader.Schema(), reader.Info().AppendOnly
	for i, c := range part.Changes {
		text := printRow(schema.Columns, c.Row)
		if retracts, again := signs[text]; again && retracts != c.Op.Retracts() {
			return fmt.Errorf("a pair that cancels: %s", text)
		}
		signs[text], f.seen = c.Op.Retracts(), append(f.seen, c.Op.String()+" "+text)
		if !c.Op.Retracts() {
			f.held[text]++
		} else if f.held[text] > 0 && !appendOnly {
			f.held[text]--
		} else {
			return fmt.Errorf("%s %s, which is not held or is append-only", c.Op, text)
		}
		if c.Op == changelog.UpdateBefore {
			after := part.Changes[i+1]
			if after.Op != changelog.UpdateAfter || string(row.AppendKey(nil, c.Row, schema.Key)) != string(row.AppendKey(nil, after.Row, schema.Key)) {
				return fmt.Errorf("-U %s is not followed by its +U", text)
			}
		}
	}
	return nil
}

func (h *harness) equal(what string, got, want []string) {
	h.t.Helper()
	if !slices.Equal(got, want) {
		h.t.Fatalf("%s:\ngot:\n  %s\nwant:\n  %s", what, strings.Join(got[:min(len(got), 60)], "\n  "), strings.Join(want[:min(len(want), 60)], "\n  "))
	}
}

func (h *harness) info(kind Kind, name string) Info {
	h.t.Helper()
	info, err := h.Info(kind, name)
	h.must(err)
	return info
}
