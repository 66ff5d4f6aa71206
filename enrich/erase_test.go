package enrich

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/internal/disk"
)

// The values that are erased, one from each kind of table. They sort last, so that they are the bounds of Pebble's tables.
const (
	eventMarker     = "zzz-event-7f3a"
	pushedMarker    = "zzz-pushed-91c4"
	dimensionMarker = "zzz-dimension-5be8"
	remoteMarker    = "zzz-remote-20d6"
)

var erasures = []struct{ marker, statement string }{
	{eventMarker, "ERASE FROM orders WHERE email = '" + eventMarker + "'"},
	{pushedMarker, "ERASE FROM accounts WHERE owner = '" + pushedMarker + "'"},
	{dimensionMarker, "ERASE FROM users WHERE city = '" + dimensionMarker + "'"},
	{remoteMarker, "ERASE FROM scores WHERE grade = '" + remoteMarker + "'"},
}

const erasedPipeline = `
CREATE TABLE orders (id INT, customer INT, email STRING, ts TIMESTAMP(3), pt AS PROCTIME(), WATERMARK FOR ts AS ts) WITH ('dedup-key' = 'email, id');
CREATE TABLE accounts (owner STRING PRIMARY KEY, customer INT, since TIMESTAMP(3), WATERMARK FOR since AS since);
CREATE TABLE users (id INT PRIMARY KEY, city STRING) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
CREATE TABLE scores (email STRING PRIMARY KEY, grade STRING) WITH ('connector' = 'remote');
CREATE VIEW enriched AS SELECT o.id, o.email, u.city, a.owner, s.grade FROM orders o
  LEFT JOIN users FOR SYSTEM_TIME AS OF o.pt u ON u.id = o.customer
  LEFT JOIN accounts FOR SYSTEM_TIME AS OF o.pt a ON a.customer = o.customer
  LEFT JOIN scores FOR SYSTEM_TIME AS OF o.pt s ON s.email = o.email;
CREATE VIEW joined AS SELECT o.id, o.email, u.city, a.owner FROM orders o JOIN users u ON u.id = o.customer JOIN accounts a ON a.customer = o.customer;
CREATE VIEW windows AS SELECT email, window_start, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY email, window_start, window_end;
CREATE VIEW highest AS SELECT MAX(email) AS email, MAX(city) AS city, MAX(owner) AS owner, MAX(grade) AS grade FROM enriched;
CREATE VIEW cities AS SELECT city, COUNT(*) AS n FROM users GROUP BY city;
CREATE VIEW failing AS SELECT CAST(email AS INT) AS n FROM orders WHERE customer < 2;
CREATE VIEW failing_cities AS SELECT CAST(city AS INT) AS n FROM users WHERE id < 2;
CREATE VIEW failures AS SELECT input FROM joinery_errors;
CREATE VIEW dropped AS SELECT email, city, owner, grade, COUNT(*) AS n FROM enriched GROUP BY email, city, owner, grade;
CREATE TABLE counts (email STRING PRIMARY KEY, n BIGINT) WITH ('connector' = 'topic');
INSERT INTO counts SELECT email, COUNT(*) FROM orders GROUP BY email;
CREATE TABLE by_id (id INT PRIMARY KEY, email STRING, city STRING, owner STRING, grade STRING) WITH ('connector' = 'topic');
INSERT INTO by_id SELECT * FROM enriched;
CREATE TABLE appended (email STRING, city STRING) WITH ('connector' = 'topic', 'mode' = 'append');
INSERT INTO appended SELECT email, city FROM enriched`

// An erasureRun is a pipeline that has taken in the markers among other values, or a twin that never has.
type erasureRun struct {
	*harness
	posts []Post
	sent  []string
}

func newErasureRun(t *testing.T, marked, checkpoints bool, adjust ...func(*harness)) *erasureRun {
	r := &erasureRun{harness: newHarness(t, adjust...)}
	only := func(text string) string { return map[bool]string{true: text}[marked] }
	others := lines(20, func(i int) string { return fmt.Sprintf(`{"id": %d, "city": "city %d"}`, i+3, i) })
	r.setSource("users", others+`{"id": 1, "city": "Oslo"}`+only(`{"id": 2, "city": "`+dimensionMarker+`"}`))
	r.setSource("scores", `{"email": "`+eventMarker+`", "grade": "A"} {"email": "e3", "grade": "B"}`+only(`{"email": "e2", "grade": "`+remoteMarker+`"}`))
	r.sql(erasedPipeline)
	for round := range 4 {
		account := func(owner string, customer int) string {
			return fmt.Sprintf(`{"owner": %q, "customer": %d, "since": "2024-01-31 0%d:00:00"}`, owner, customer, round)
		}
		r.postOnce("accounts", "accounts", account("Ann", 1)+account("Bo", 3)+only(account(pushedMarker, 9)+account(pushedMarker, 2)))
		order := func(i, customer int, email string) string {
			return fmt.Sprintf(`{"id": %d, "customer": %d, "email": %q, "ts": "2024-01-31 08:0%d:00"}`, 100*round+i, customer, email, round)
		}
		events := lines(40, func(i int) string { return order(i, i%5, fmt.Sprint("e", i%5)) })
		r.postOnce("orders", "enriched", only(order(50, 1, eventMarker))+events+only(order(51, 3, eventMarker)))
		r.postOnce("orders", "highest", order(52, 2, "e2"))
		if checkpoints {
			r.checkpoint()
		}
	}
	r.setSource("users", others+`{"id": 1, "city": "Oslo"} {"id": 2, "city": "Rome"}`)
	_, err := r.Refresh(t.Context(), "users", true)
	r.must(err)
	r.sql("DROP VIEW dropped")
	r.drainSinks()
	if checkpoints {
		r.checkpoint()
	}
	return r
}

func (r *erasureRun) postOnce(table, returned, events string) {
	p := Post{Table: table, Return: returned, IdempotencyKey: fmt.Sprint(len(r.posts)), Decode: decodeJSON(events, false), Reply: printOutcome}
	reply, err := r.Post(context.Background(), p)
	r.must(err)
	r.posts, r.sent = append(r.posts, p), append(r.sent, string(reply))
}

func printOutcome(o *Outcome) []byte {
	reply := fmt.Appendf(nil, "%d accepted in %d: %v", o.Accepted, o.Seq, o.Failures)
	for _, c := range o.Changes {
		reply = append(reply, printRow(o.Schema.Columns, c.Row)...)
	}
	return reply
}

// everything gives the rows of each table, view and keyed sink.
func (r *erasureRun) everything() (all []string) {
	for _, name := range []string{"orders", "accounts", "users", "enriched", "joined", "windows", "highest", "cities", "failures"} {
		all = append(append(all, name), r.rows(name, 1000)...)
	}
	for _, name := range []string{"counts", "by_id"} {
		latest := r.delivered(name).latest
		r.mu.Lock()
		all = append(append(all, name), slices.Sorted(maps.Values(latest))...)
		r.mu.Unlock()
	}
	return all
}

// filesWith lists the files under a folder that hold a marker, as they are or, in Pebble's tables, once they are decoded.
// The log's records hold rows as they are, with no compression.
func filesWith(t testing.TB, files vfs.FS, dir, marker string) (found []string) {
	names, err := files.List(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		path := files.PathJoin(dir, name)
		info, err := files.Stat(path)
		if err == nil && info.IsDir() {
			found = append(found, filesWith(t, files, path, marker)...)
			continue
		}
		content, err := disk.ReadFile(files, path)
		if err == nil && strings.HasSuffix(name, ".sst") {
			content = append(content, decodeTable(t, content)...)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			t.Fatal(err)
		}
		if bytes.Contains(content, []byte(marker)) {
			found = append(found, path)
		}
	}
	return found
}

// decodeTable returns the key and value of every entry, the shadowed ones and the tombstones too.
func decodeTable(t testing.TB, content []byte) (decoded []byte) {
	reader, err := sstable.NewMemReader(content, sstable.ReaderOptions{})
	if err != nil {
		return nil // it is still being written
	}
	defer reader.Close()
	entries, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		t.Fatal(err)
	}
	defer entries.Close()
	for entry := entries.First(); entry != nil; entry = entries.Next() {
		value, _, err := entry.Value(nil)
		if err != nil {
			t.Fatal(err)
		}
		decoded = append(append(decoded, entry.K.UserKey...), value...)
	}
	return decoded
}

// holders searches the folder as it is, and as a power loss would leave it.
func (h *harness) holders(marker string) []string {
	return append(filesWith(h.t, h.files, h.config.Dir, marker), filesWith(h.t, h.files.CrashClone(vfs.CrashCloneCfg{}), h.config.Dir, marker)...)
}

func hasSuffix(paths []string, suffix string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix(path, suffix) })
}

func TestErasedValuesAreInNoFile(t *testing.T) {
	for name, c := range map[string]struct {
		checkpoints bool
		memory      int64
	}{"in memory": {}, "checkpointed": {checkpoints: true}, "spilled": {true, 32 << 10}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newErasureRun(t, true, c.checkpoints, func(h *harness) { h.config.Memory = c.memory })
			for _, e := range erasures {
				if before := r.holders(e.marker); !hasSuffix(before, ".log") || (c.checkpoints && !hasSuffix(before, ".sst")) {
					t.Fatalf("before it is erased, %s is found only in %v", e.marker, before)
				}
				if result := r.sql(e.statement)[0]; result.Rows[0][0].Int() == 0 || !result.Rows[0][2].Bool() {
					t.Fatalf("%s gave %s", e.statement, printRow(result.Columns, result.Rows[0]))
				}
				r.equal("the files with "+e.marker, r.holders(e.marker), nil)
			}
			want := newErasureRun(t, false, false).everything()
			r.equal("what is left", r.everything(), want)
			r.crash(0, 0)
			for i, p := range r.posts {
				reply, err := r.Post(t.Context(), p)
				r.must(err)
				if head, _, _ := strings.Cut(r.sent[i], ":"); !strings.HasPrefix(string(reply), head+":") || strings.Contains(string(reply), "zzz") {
					t.Fatalf("a retry got %s, after %s", reply, r.sent[i])
				}
			}
			r.equal("what is left after the retries", r.everything(), want)
			for _, e := range erasures {
				r.equal("after a crash, the files with "+e.marker, r.holders(e.marker), nil)
			}
		})
	}
}

// The rows fill several records of one transaction, and several batches.
func TestALargeErasure(t *testing.T) {
	h := newHarness(t, func(h *harness) {
		h.config.Files, h.config.Connectors["filesystem"] = t.TempDir(), file.Factory
	})
	h.sql(`CREATE TABLE s (id INT, text STRING); CREATE TABLE p (id INT PRIMARY KEY, text STRING);
		CREATE VIEW counted AS SELECT COUNT(*) AS n FROM p;
		CREATE TABLE out (id INT, text STRING) WITH ('connector' = 'filesystem', 'path' = 'out.csv', 'format' = 'csv');
		INSERT INTO out SELECT * FROM s WHERE id < 4`)
	rows := lines(3000, func(i int) string {
		return fmt.Sprintf(`{"id": %d, "text": "%s%0200d"}`, i, []string{"kept", eventMarker}[i%2], i)
	})
	h.must(errors.Join(h.post(Post{Table: "s"}, rows), h.post(Post{Table: "p"}, rows)))
	h.sql("ERASE FROM s WHERE id % 2 = 1")
	written, err := os.ReadFile(filepath.Join(h.config.Files, "out.csv"))
	if err != nil || bytes.Count(written, []byte("kept")) != 2 || bytes.Contains(written, []byte(eventMarker)) {
		t.Fatalf("the file has %s (%v)", written, err)
	}
	h.sql("ERASE FROM p WHERE id % 2 = 1")
	h.equal("the files with the marker", h.holders(eventMarker), nil)
	h.crash(0, 0)
	h.equal("the count", h.rows("counted", 1), []string{"1500"})
	h.equal("the stream", h.rows("s", 1000), h.rows("p", 1000))
}

func TestRecordsThatCouldNotBeReadGoWithAnErasure(t *testing.T) {
	h := newHarness(t)
	h.setSource("s", `{"n": "`+eventMarker+`"}`+"\n"+`{"n": 1}`)
	h.sql("CREATE TABLE s (n INT) WITH ('connector' = 'feed')")
	h.drainSources()
	if warnings := commas(h.sql("ERASE FROM s WHERE n = 2")[0].Warnings); !strings.Contains(warnings, "cannot be matched") || h.holders(eventMarker) == nil {
		t.Fatalf("an erasure that matches nothing must leave the record, and say so: %s", warnings)
	}
	h.sql("SET 'joinery.force-rebuild' = 'true'; ERASE FROM s WHERE n = 2")
	h.equal("the files with the marker", h.holders(eventMarker), nil)
	h.restart()
	h.drainSources()
	h.equal("the rows", append(h.rows("s", 10), h.rows(errorsTable, 10)...), []string{"1"})
}

func TestACheckErasesNothing(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE s (n INT); CREATE VIEW v AS SELECT n FROM s")
	h.must(h.post(Post{Table: "s"}, `{"n": 41} {"n": 41} {"n": 2}`))
	preview := h.Check(t.Context(), Script{SQL: "ERASE FROM s WHERE n = 41", Name: "erase.sql"})
	if plan := fmt.Sprint(preview.Effects); len(preview.Problems) > 0 || !strings.Contains(plan, "rows: 2") || !strings.Contains(plan, "v is rebuilt") {
		t.Fatalf("the plan is %s, with %v", plan, preview.Problems)
	}
	h.equal("the rows", h.rows("v", 10), []string{"2", "41", "41"})
}

func TestAnErasureKeepsTheRepliesOfOtherEvents(t *testing.T) {
	r := &erasureRun{harness: newHarness(t)}
	r.sql("CREATE TABLE s (name STRING); CREATE VIEW upper AS SELECT UPPER(name) AS name FROM s")
	r.postOnce("s", "upper", `{"name": "ann"}`)
	r.postOnce("s", "upper", `{"name": "bo"}`)
	r.sql("ERASE FROM s WHERE name = 'ann'")
	for i, want := range []string{strings.TrimSuffix(r.sent[0], "ANN"), r.sent[1]} {
		reply, err := r.Post(t.Context(), r.posts[i])
		r.must(err)
		r.equal("the reply", []string{string(reply)}, []string{want})
	}
	r.equal("the view", r.rows("upper", 10), []string{"BO"})
}

// Wherever the storage fails, the next start has either none of the erasure, or all of it with no further statement.
func TestACrashLeavesNoHalfOfAnErasure(t *testing.T) {
	const script = "ERASE FROM orders WHERE email = '" + eventMarker + "'; ERASE FROM accounts WHERE owner = '" + pushedMarker + "'"
	var before, after []string
	// crashAt fails the nth write of the erasure, or none if that is 0. It returns how many there were.
	crashAt := func(t *testing.T, nth int64) (writes int64, erased bool) {
		var armed atomic.Bool
		var seen atomic.Int64
		r := newErasureRun(t, true, true, func(h *harness) {
			h.config.Logger = slog.New(slog.DiscardHandler)
			h.faults = errorfs.InjectorFunc(func(op errorfs.Op) error {
				if armed.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose && seen.Add(1) >= nth && nth > 0 {
					return errorfs.ErrInjected
				}
				return nil
			})
		})
		before = r.everything()
		armed.Store(true)
		_, err := r.Exec(t.Context(), Script{SQL: script})
		writes = seen.Load()
		_ = r.Close() // it fails, as the storage has
		r.files, r.faults = r.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(uint64(nth), 0))}), nil
		r.open()
		got := r.everything()
		if nth == 0 {
			after = got
		} else if err != nil && slices.Equal(got, before) {
			return writes, false
		}
		r.equal("after the crash", got, after)
		r.eventually("the erasure is finished", func() bool { return !r.db().IsErasing() })
		r.equal("the files with the markers", append(r.holders(eventMarker), r.holders(pushedMarker)...), nil)
		return writes, true
	}
	writes, _ := crashAt(t, 0)
	outcomes, points := map[bool]bool{}, int64(max(seeds(12), 4))
	for i := range points {
		nth := 1 + i*writes/points
		t.Run(fmt.Sprint(nth), func(t *testing.T) {
			_, erased := crashAt(t, nth)
			outcomes[erased] = true
		})
	}
	if len(outcomes) != 2 || slices.Equal(before, after) {
		t.Fatalf("the crashes all fell on one side of the commit: %v", outcomes)
	}
}

func TestALaterBackupHoldsNoErasedValue(t *testing.T) {
	h := onDisk(t, t.TempDir())
	h.sql("CREATE TABLE s (name STRING); CREATE VIEW names AS SELECT name, COUNT(*) AS n FROM s GROUP BY name")
	h.must(h.post(Post{Table: "s"}, `{"name": "Ann"} {"name": "`+eventMarker+`"}`))
	h.checkpoint()
	restore := func() string {
		var backup bytes.Buffer
		_, err := h.Backup(t.Context(), &backup)
		h.must(err)
		dir := filepath.Join(t.TempDir(), "restored")
		_, err = Restore(&backup, dir)
		h.must(err)
		return dir
	}
	if found := filesWith(t, vfs.Default, restore(), eventMarker); !hasSuffix(found, ".log") || !hasSuffix(found, ".sst") {
		t.Fatalf("an earlier backup has the marker only in %v", found)
	}
	h.sql("ERASE FROM s WHERE name <> 'Ann'")
	dir := restore()
	h.equal("the backup's files with the marker", filesWith(t, vfs.Default, dir, eventMarker), nil)
	h.equal("the restored view", onDisk(t, dir).rows("names", 10), []string{"Ann | 1"})
}

func TestAnErasureOutlastsASinkThatIsDown(t *testing.T) {
	t.Parallel()
	r := newErasureRun(t, true, true)
	setDown := func(down bool) {
		counts := r.topic("counts")
		r.mu.Lock()
		defer r.mu.Unlock()
		counts.down = down
	}
	setDown(true)
	result := r.sql(erasures[0].statement)[0]
	if result.Rows[0][2].Bool() || !strings.Contains(commas(result.Warnings), "not finished") || !strings.Contains(commas(result.Warnings), "the sink counts") {
		t.Fatalf("got %s, with %v", printRow(result.Columns, result.Rows[0]), result.Warnings)
	}
	if _, err := r.Backup(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "the sink counts") {
		t.Fatalf("a backup gave %v", err)
	}
	r.crash(0, 0)
	if found := r.holders(eventMarker); !hasSuffix(found, ".log") || hasSuffix(found, ".sst") {
		t.Fatalf("the sink's changes alone should have the marker, which is in %v", found)
	}
	setDown(false)
	r.eventually("the erasure is finished", func() bool { return !r.db().IsErasing() })
	r.equal("the files with the marker", r.holders(eventMarker), nil)
	if rows := commas(r.everything()); strings.Contains(rows, eventMarker) {
		t.Fatalf("a view or a keyed sink still has the marker: %s", rows)
	}
}

func TestAResyncCopiesNoErasedChange(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.topic("out").down = true
	h.sql(`CREATE TABLE s (id INT); CREATE TABLE out (id INT PRIMARY KEY) WITH ('connector' = 'topic', 'mode' = 'retract');
		INSERT INTO out SELECT * FROM s; INSERT INTO s VALUES (1)`)
	h.sql("ERASE FROM s WHERE id = 1")
	if _, err := h.Resync(t.Context(), "out", false); err == nil || !strings.Contains(err.Error(), "an ERASE has yet to remove") {
		t.Fatalf("the resync gave %v", err)
	}
	h.sql("DROP TABLE out")
	h.eventually("dropping the sink has finished the erasure", func() bool { return !h.db().IsErasing() })
}

func TestAnErasureWaitsForAnEarlierReader(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE people (name STRING PRIMARY KEY)")
	h.must(h.post(Post{Table: "people"}, lines(3000, func(i int) string { return fmt.Sprintf(`{"name": "%d"}`, i) })+`{"name": "`+pushedMarker+`"}`))
	h.checkpoint()
	var eraser sync.WaitGroup
	checkpoints := h.Stats().Checkpoints
	erase := sync.OnceFunc(func() {
		eraser.Go(func() { h.sql("ERASE FROM people WHERE name LIKE 'zzz%'") })
		h.eventually("the erasure has got to the state", func() bool { return h.Stats().Checkpoints > checkpoints })
	})
	_, err := h.reader("people").Snapshot(t.Context(), func(*changelog.Part) error {
		erase()
		return nil
	})
	h.must(err)
	eraser.Wait()
	h.equal("the files with the marker", h.holders(pushedMarker), nil)
}

// Posts go on, also to the keys that are being erased, and every view still equals one that is made afterwards.
func TestPostsGoOnDuringAnErasure(t *testing.T) {
	const (
		looked = "SELECT e.n, p.version FROM events e LEFT JOIN people FOR SYSTEM_TIME AS OF e.pt p ON p.id = e.person"
		joined = "SELECT p.id, p.version, COUNT(*) AS n FROM events e JOIN people p ON p.id = e.person GROUP BY p.id, p.version"
	)
	h := newHarness(t, func(h *harness) { h.segmentSize = 1 << 20 })
	h.sql(`CREATE TABLE events (n INT, person INT, pt AS PROCTIME()); CREATE TABLE people (id INT PRIMARY KEY, version INT);
		CREATE VIEW looked AS ` + looked + "; CREATE VIEW joined AS " + joined)
	var posted atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 0; ctx.Err() == nil && n < 3000; n++ {
			err := errors.Join(h.post(Post{Table: "people"}, fmt.Sprintf(`{"id": %d, "version": %d}`, n%3, n)),
				h.post(Post{Table: "events"}, fmt.Sprintf(`{"n": %d, "person": %d} {"n": -1, "person": 0}`, n, n%4)))
			if err != nil {
				t.Error(err)
			}
			posted.Add(1)
		}
	})
	h.eventually("there are events", func() bool { return posted.Load() > 100 })
	for range 2 {
		h.sql("ERASE FROM people WHERE version % 2 = 0 OR id = 1; ERASE FROM events WHERE n < 0")
	}
	stop()
	writer.Wait()
	h.sql("CREATE VIEW looked_twin AS " + looked + "; CREATE VIEW joined_twin AS " + joined)
	h.equal("the lookups", h.rows("looked", 1000), h.rows("looked_twin", 1000))
	h.equal("the join", h.rows("joined", 1000), h.rows("joined_twin", 1000))
	if kept := h.sql("SELECT COUNT(*) FROM events WHERE n >= 0")[0].Rows[0][0].Int(); kept != posted.Load() {
		t.Fatalf("%d of %d events are left", kept, posted.Load())
	}
	if counted, rows := h.info(KindTable, "people").Status.Rows, h.rows("people", 10); int(counted) != len(rows) {
		t.Fatalf("people counts %d rows, and has %v", counted, rows)
	}
}
