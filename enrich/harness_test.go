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

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/ingest"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A harness runs an engine on a file system that can lose power, with dimensions and sinks in memory.
type harness struct {
	*Engine
	t           testing.TB
	config      Config
	files       *vfs.MemFS
	segmentSize int64
	clock       atomic.Int64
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
		Connectors: h.connectors(),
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
		_, err := ingest.NewDecoder(schema).Decode([]byte(events), ingest.Options{Format: ingest.JSON, KeysOnly: keysOnly}, into)
		return err
	}
}

func (h *harness) post(p Post, events string) error {
	p.Decode = decodeJSON(events, p.Delete)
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

func (h *harness) reader(name string) *Reader {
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

func (f *follower) take(reader *Reader, part *changelog.Part, signs map[string]bool) error {
	schema, appendOnly := reader.Schema(), reader.Info().AppendOnly
	for i, c := range part.Changes {
		text := printRow(schema.Columns, c.Row)
		if retracts, again := signs[text]; again && retracts != c.Op.Retracts() {
			return fmt.Errorf("a pair that cancels: %s", text)
		}
		signs[text], f.seen = c.Op.Retracts(), append(f.seen, c.Op.String()+" "+text)
		if !c.Op.Retracts() {
			f.held[text]++
		} else if f.held[text]--; f.held[text] < 0 || appendOnly {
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

// What follows is all that the tests use of the engine's internals.

const (
	currentFormat = formatVersion
	errorsTable   = failuresName
)

func (h *harness) tryOpen() (*Engine, error) { return open(h.config, h.files, h.segmentSize) }
func (h *harness) stopWork()                 { h.stop() }
func (h *harness) checkpoint()               { h.Engine.checkpoint() }
func (h *harness) trim(tight bool)           { h.Engine.trim(tight) }
func (h *harness) measureSpace()             { h.Engine.measureSpace() }
func (h *harness) rotateLog()                { h.journal.Rotate() }
func (h *harness) logBytes() int             { return int(h.journal.Bytes()) }
func (h *harness) sinksBehind() error        { return h.awaitSinks(context.Background(), 0) }
func (h *harness) drainSinks()               { h.must(h.awaitSinks(context.Background(), runPatience)) }
func (h *harness) drainSources()             { h.must(h.awaitSources(context.Background())) }

func (h *harness) relation(name string) *relation { return h.catalog.Load().byName[name] }
func (h *harness) relationID(name string) uint64  { return h.relation(name).ID }
func (h *harness) hasCaughtUp(sink string) bool   { return h.isDelivered(h.relationID(sink)) }
func (h *harness) isRewritten(sink string) bool   { return h.relation(sink).isRewritten() }
func (h *harness) sinkReader(sink string) *Reader { return h.relation(sink).reader }
func (h *harness) progressBytes(table uint64) int64 {
	return h.journal.Extent(progressChannel(table)).Bytes
}

func forgePageToken(r *Reader, position string, skip int64) string {
	return r.pageToken([]byte(position), skip)
}

func (h *harness) stampFormat(format int) {
	h.must(identity{Format: format}.write(h.files, h.config.Dir))
}

// sweepKeys removes the idempotency and deduplication keys that have expired.
func (h *harness) sweepKeys() {
	h.sweep(context.Background(), idReplies, h.isDayOld)
	h.sweep(context.Background(), idDedupKeys, h.isDayOld)
}

// storedKeys counts the idempotency and deduplication keys.
func (h *harness) storedKeys() (keys int) {
	h.commit(func() { keys = countEntries(h.store.Live.Map(idReplies), h.store.Live.Map(idDedupKeys)) })
	return keys
}

func (h *harness) stateEntries(view string) (entries int) {
	h.commit(func() { entries = countEntries(h.relation(view).maps()...) })
	return entries
}

func countEntries(maps ...*store.Map) (entries int) {
	for _, m := range maps {
		scanMap(m, func(_, _ []byte) bool {
			entries++
			return true
		})
	}
	return entries
}

func (h *harness) hasSinkState(sink string) (has bool) {
	h.commit(func() { has = h.store.Live.Map(idCursors).Get(destinationKey(sink)) != nil })
	return has
}

func (h *harness) storedPartitions(table uint64) (names []string) {
	h.commit(func() { names = partitionNames(h.store.Live.Map(idCursors), table) })
	return names
}

// copyView creates a view with another's query and idle timeout.
func (h *harness) copyView(view, name string) {
	h.t.Helper()
	def, setting := h.relation(view).Statement, ""
	if def.Idle > 0 {
		setting = fmt.Sprintf("SET '%s' = '%d ms';", idleTimeoutKey, def.Idle.Milliseconds())
	}
	h.sql(setting + "CREATE VIEW " + name + " AS " + def.SQL)
}

// storeShortWatermarks stores only the first 16 bytes of each watermark, as older releases did.
func (h *harness) storeShortWatermarks() {
	h.commit(func() {
		for _, q := range h.catalog.Load().timed {
			state := q.program.Timeline.Clocks[0].State
			state.Put(nil, slices.Clone(state.Get(nil)[:16]))
		}
	})
}

// storeWithoutExpiredMaps stores every query as the first release did, with no maps about forgotten rows.
func (h *harness) storeWithoutExpiredMaps() (removed int) {
	h.journal.Await(h.commit(func() {
		for _, r := range h.catalog.Load().ordered {
			if r.Statement == nil {
				continue
			}
			older, def := *r, *r.Statement
			older.Statement, def.Layout, def.State = &def, nil, nil
			for i, layout := range r.Statement.Layout {
				if !plan.MayStartEmpty(layout) {
					def.Layout, def.State = append(def.Layout, layout), append(def.State, r.Statement.State[i])
				}
			}
			removed += len(r.Statement.State) - len(def.State)
			h.saveDefinition(&older)
		}
	}))
	return removed
}

// forgetTraits makes the stored definitions those of a format-1 folder.
func (h *harness) forgetTraits() {
	h.journal.Await(h.commit(func() {
		for _, r := range h.catalog.Load().ordered {
			if bare := *r; r.Traits != nil {
				bare.Traits = nil
				h.saveDefinition(&bare)
			}
		}
	}))
}

func (h *harness) lastError(name string) string {
	if cause := h.relation(name).shared.lastError.Load(); cause != nil {
		return *cause
	}
	return ""
}

func (h *harness) pass(d time.Duration) {
	h.clock.Add(d.Microseconds())
	h.timePassed = true
	h.expireState(context.Background())
	h.fireTimers(operator.Ticking)
}
