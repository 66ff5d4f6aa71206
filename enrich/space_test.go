package enrich

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/disk/disktest"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
)

// withDisk puts the data folder on a disk of a size.
func withDisk(size int64) func(*harness) {
	return func(h *harness) {
		h.disk, h.segmentSize = disktest.New(h.files, h.config.Dir, size), journal.DefaultSegmentSize
	}
}

// withCap gives the data folder a MaxDisk, on a disk with room to spare.
func withCap(size int64) func(*harness) {
	return func(h *harness) {
		withDisk(1 << 30)(h)
		h.config.MaxDisk = size
	}
}

// bulky returns rows with consecutive ids and 4 KB of text that does not compress.
func bulky(first, count int) string {
	random, filler := rand.NewChaCha8([32]byte{byte(first), byte(first >> 8)}), make([]byte, 3000)
	return lines(count, func(i int) string {
		_, _ = random.Read(filler) // it never fails
		return fmt.Sprintf(`{"id": %d, "k": %d, "filler": "%s"}`, first+i, i%3, base64.StdEncoding.EncodeToString(filler))
	})
}

// fillUp posts to a table until even a tidy folder refuses that. It returns the rows that were taken, and the refusal.
func (h *harness) fillUp(table string, afterEach func()) (rows int, refusal error) {
	h.t.Helper()
	const batch = 25
	for isTidy := false; rows < 20_000; {
		refusal = h.post(Post{Table: table}, bulky(rows, batch))
		switch {
		case refusal == nil:
			rows, isTidy = rows+batch, false
			afterEach()
		case isTidy:
			h.refused(refusal, problem.DiskFull, "")
			return rows, refusal
		default:
			h.tidy()
			isTidy = true
		}
	}
	h.t.Fatal("the folder never filled")
	return 0, nil
}

// recovers waits until the folder is well under its bound, and takes a post again.
func (h *harness) recovers(table string) {
	h.t.Helper()
	h.eventually("there is room", func() bool {
		h.tidy()
		stats := h.Stats()
		return stats.DiskBytes < stats.DiskLimit*3/4
	})
	h.must(h.post(Post{Table: table}, bulky(50_000, 1)))
}

func (h *harness) tryScript(script string) error {
	_, err := h.Exec(context.Background(), Script{SQL: script})
	return err
}

const bulkyColumns = "(id INT, k INT, filler STRING)"

func TestADiskThatSomethingElseFillsRefusesPostsAndLosesNothing(t *testing.T) {
	for _, greedy := range []bool{false, true} {
		t.Run(fmt.Sprint("greedy ", greedy), func(t *testing.T) {
			h := newHarness(t, withDisk(1<<30))
			h.sql(`CREATE TABLE t (id INT PRIMARY KEY, k INT, filler STRING); CREATE VIEW total AS SELECT COUNT(*) AS n FROM t;
				CREATE VIEW spare AS SELECT k, COUNT(*) AS n FROM t GROUP BY k`)
			h.must(h.post(Post{Table: "t"}, bulky(0, 100)))
			h.disk.Fill(greedy)
			if !greedy { // this one is too large for the reserve
				h.refused(h.post(Post{Table: "t"}, bulky(100, 1000)), problem.DiskFull, "room")
			}
			// A post that was let in before anything could know is finished from the reserve.
			rows := 100
			if h.post(Post{Table: "t"}, bulky(rows, 20)) == nil {
				rows += 20
			}
			check := func() {
				t.Helper()
				h.refused(h.post(Post{Table: "t"}, bulky(rows, 1)), problem.DiskFull, "make room on the disk")
				h.equal("the total", h.rows("total", 10), []string{fmt.Sprint(rows)})
				h.equal("a query", h.selected("SELECT COUNT(*) FROM t"), []string{fmt.Sprint(rows)})
			}
			check()
			h.refused(h.tryScript("CREATE VIEW copy AS SELECT id, MAX(filler) FROM t GROUP BY id"), problem.DiskFull, "the disk is nearly full")
			h.must(h.Close())
			h.disk.Fill(false)
			h.open()
			check()
			h.sql("DROP VIEW spare")

			h.disk.Clear()
			h.recovers("t")
			h.restart()
			h.equal("the total", h.rows("total", 10), []string{fmt.Sprint(rows + 1)})
			if held := h.reserveBytes(); held < 4<<20 {
				t.Fatalf("the reserve has grown back only to %d bytes", held)
			}
		})
	}
}

// The disk fills before a random step of work that spills, checkpoints, compacts and trims.
func TestADiskMayFillAtAnyMoment(t *testing.T) {
	for seed := range seeds(5) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		h := newHarness(t, withDisk(256<<20), func(h *harness) { h.config.Memory = 256 << 10 })
		h.sql("CREATE TABLE e " + bulkyColumns + "; CREATE VIEW longest AS SELECT id, MAX(filler) AS filler FROM e GROUP BY id")
		rows, fillAt := 0, random.IntN(8)
		for step := range 10 {
			if step == fillAt {
				h.disk.Fill(false)
			}
			var err error
			switch random.IntN(4) {
			case 0:
				h.tidy()
			case 1:
				err = h.tryScript("DROP VIEW IF EXISTS copy; CREATE VIEW copy AS SELECT filler, COUNT(*) FROM e GROUP BY filler")
			default:
				size := 1 + random.IntN(60)
				err = h.post(Post{Table: "e"}, bulky(rows, size))
				if err == nil {
					rows += size
				}
			}
			if err != nil {
				h.refused(err, problem.DiskFull, "the disk is nearly full")
			}
		}
		h.restart()
		h.equal("the rows", h.selected("SELECT COUNT(*) FROM longest"), []string{fmt.Sprint(rows)})
		h.disk.Clear()
		h.recovers("e")
		h.must(h.Close())
	}
}

func TestAFolderThatFillsItsDiskIsStillTrimmed(t *testing.T) {
	h := newHarness(t, withDisk(16<<20))
	h.sql("CREATE TABLE e " + bulkyColumns + "; CREATE TABLE few " + bulkyColumns)
	few := 0
	_, refusal := h.fillUp("e", func() { // every file of the log then has something that must be copied
		if h.post(Post{Table: "few"}, bulky(few, 4)) == nil {
			few += 4
		}
	})
	h.refused(refusal, problem.DiskFull, "the events of the stream e")
	h.disk.Fill(false)
	h.sql("ALTER TABLE e SET ('retention' = '1 s')")
	h.pass(time.Minute)
	h.recovers("e")
	h.equal("the other stream", h.selected("SELECT COUNT(*) FROM few"), []string{fmt.Sprint(few)})

	h.sql("ALTER TABLE e SET ('retention' = '7 d')")
	h.restart()
	h.equal("the events after their retention was raised again", h.selected("SELECT id FROM e"), []string{"50000"})
}

func TestAFullFolderTakesDeletes(t *testing.T) {
	h := newHarness(t, withCap(2<<20))
	h.sql("CREATE TABLE t (id INT PRIMARY KEY, k INT, filler STRING)")
	rows, refusal := h.fillUp("t", func() {})
	h.refused(refusal, problem.DiskFull, "--max-disk (2 MB); raise that, or shrink what holds the most: the rows of the table t, ")
	h.refused(refusal, problem.DiskFull, "op=delete")
	h.must(h.post(Post{Table: "t", Delete: true}, lines(rows/2, func(i int) string { return fmt.Sprintf(`{"id": %d}`, 2*i) })))
	h.recovers("t")
}

func TestScatteredDeletesFreeADiskThatCannotHoldTheTableTwice(t *testing.T) {
	h := newHarness(t, withDisk(24<<20))
	h.sql("CREATE TABLE t (id INT PRIMARY KEY, k INT, filler STRING)")
	rows, _ := h.fillUp("t", func() {})
	h.must(h.post(Post{Table: "t", Delete: true}, lines(rows/32, func(i int) string { return fmt.Sprintf(`{"id": %d}`, 32*i) })))
	h.eventually("a post is taken", func() bool {
		h.tidy()
		return h.post(Post{Table: "t"}, bulky(0, 1)) == nil
	})
}

func TestAFullFolderTakesARefreshThatDeletes(t *testing.T) {
	h := newHarness(t, withCap(2<<20))
	h.setSource("d", bulky(0, 300))
	h.sql("CREATE TABLE d (id INT PRIMARY KEY, k INT, filler STRING) WITH ('connector' = 'memory', 'refresh-interval' = 'manual'); CREATE TABLE e " + bulkyColumns)
	_, refusal := h.fillUp("e", func() {})
	h.refused(refusal, problem.DiskFull, "--max-disk")
	h.setSource("d", bulky(0, 301))
	_, err := h.Refresh(t.Context(), "d", true)
	h.refused(err, problem.DiskFull, "the rows of the table d")
	h.setSource("d", bulky(0, 10))
	h.refreshed("d")
	h.recovers("e")
}

func TestAFullFolderTakesTheEditsThatFreeSpace(t *testing.T) {
	const (
		join   = "VIEW j AS SELECT e.id, e.filler, d.name FROM e JOIN d ON e.k = d.k;"
		lookup = "VIEW j AS SELECT e.id, e.filler, d.name FROM e JOIN d FOR SYSTEM_TIME AS OF e.pt ON e.k = d.k;"
		force  = "SET 'joinery.force-rebuild' = 'true';"
	)
	for name, script := range map[string]string{
		"a TTL":           "SET 'table.exec.state.ttl' = '1 min'; CREATE OR REPLACE " + join,
		"a lookup":        force + "CREATE OR REPLACE " + lookup,
		"drop and create": "DROP VIEW j CASCADE; CREATE " + lookup,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, withCap(2<<20))
			h.sql(`CREATE TABLE e (id INT, k INT, filler STRING, pt AS PROCTIME()) WITH ('retention' = '1 s');
				CREATE TABLE d (k INT PRIMARY KEY, name STRING); INSERT INTO d VALUES (0, 'a'), (1, 'b'), (2, 'c');
				CREATE ` + join + "CREATE VIEW total AS SELECT COUNT(*) AS n FROM j")
			rows, refusal := h.fillUp("e", func() { h.pass(2 * time.Second) })
			h.refused(refusal, problem.DiskFull, "holds the most: the state of the view j, ")
			h.refused(refusal, problem.DiskFull, "give it a state TTL")
			h.refused(h.tryScript("CREATE VIEW more AS SELECT id, MAX(filler) FROM j GROUP BY id"), problem.DiskFull, "what this script builds")
			h.sql(script)
			h.pass(time.Hour)
			h.recovers("e")
			if name == "a TTL" {
				h.equal("the total", h.rows("total", 10), []string{fmt.Sprint(rows + 1)})
			}
		})
	}
}

func TestAScriptIsRefusedBeforeItPassesTheCap(t *testing.T) {
	const limit = 8 << 20
	h := newHarness(t, withCap(limit), func(h *harness) { h.config.Memory = 1 << 20 })
	h.sql("CREATE TABLE e (n INT)")
	for first := 0; first < 40_000; first += 1000 {
		h.must(h.post(Post{Table: "e"}, lines(1000, func(i int) string { return fmt.Sprintf(`{"n": %d}`, first+i) })))
	}
	wide := "CONCAT(" + strings.Join(slices.Repeat([]string{"SHA512(CAST(n AS STRING))"}, 4), ", ") + ")"
	h.refused(h.tryScript("CREATE VIEW v AS SELECT "+wide+" FROM e"), problem.DiskFull, "what this script builds")
	if used := h.disk.Used(); used > limit {
		t.Fatalf("the folder holds %d bytes", used)
	}
	h.sql("CREATE VIEW v AS SELECT n FROM e")
	h.must(h.post(Post{Table: "e"}, `{"n": 1}`))
}

func TestALargeReplyIsStoredCompressed(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE s (n INT)")
	body := lines(1000, func(i int) string { return fmt.Sprintf(`{"op":"+I","row":{"order_id":%d,"city":"Oslo"}}`, i) })
	send := func(reply string) string {
		got, err := h.Post(t.Context(), Post{Table: "s", Decode: decodeJSON(`{"n": 1}`, false), IdempotencyKey: "k", Reply: func(*Outcome) []byte { return []byte(reply) }})
		h.must(err)
		return string(got)
	}
	before := h.Stats().BytesLogged
	send(body)
	if logged := h.Stats().BytesLogged - before; logged > int64(len(body)/3) {
		t.Errorf("a reply of %d bytes took %d", len(body), logged)
	}
	h.restart()
	if send("another") != body {
		t.Error("the retry got another reply")
	}
}
