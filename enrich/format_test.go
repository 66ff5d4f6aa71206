package enrich

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/internal/disk"
)

var writeFolder = flag.Bool("write-folder", false, "write testdata/format-N for the current format; a released one must never be written again")

// storedScript has what a folder holds besides operators' state, which testdata/operators covers.
const storedScript = `
	CREATE TABLE orders (id BIGINT, user_id INT, amount DECIMAL(10,2), tags ARRAY<STRING>, pt AS PROCTIME()) WITH ('dedup-key' = 'id');
	CREATE TABLE users (id INT PRIMARY KEY, city STRING) WITH ('connector' = 'memory', 'refresh-interval' = 'manual');
	CREATE TABLE staff (id INT PRIMARY KEY, city STRING, pay DOUBLE);
	CREATE VIEW enriched AS SELECT o.id, tags[1] AS tag, u.city FROM orders o LEFT JOIN users FOR SYSTEM_TIME AS OF o.pt u ON o.user_id = u.id;
	CREATE VIEW by_city AS SELECT city, SUM(amount) AS total, MAX(amount) AS most, COUNT(DISTINCT user_id) AS buyers
		FROM orders o JOIN users u ON o.user_id = u.id GROUP BY city;
	CREATE VIEW served AS SELECT s.id, u.id AS user_id FROM staff s JOIN users FOR SYSTEM_TIME AS OF PROCTIME() u ON s.city = u.city;
	CREATE VIEW payroll AS SELECT SUM(pay) AS pay, LISTAGG(city) AS cities, COLLECT(city) AS counts, MIN(10 / id) AS least FROM staff;
	CREATE TABLE newest (city STRING PRIMARY KEY, id INT) WITH ('connector' = 'topic');
	INSERT INTO newest SELECT city, id FROM staff;
	SET 'table.exec.state.ttl' = '1 h';
	CREATE VIEW recent AS SELECT user_id, COUNT(*) AS n FROM orders GROUP BY user_id`

func postOrder(h *harness, key, event string) string {
	reply, err := h.Post(context.Background(), Post{
		Table: "orders", IdempotencyKey: key, Decode: decodeJSON(event, false),
		Reply: func(o *Outcome) []byte { return fmt.Append(nil, key, " took ", o.Accepted) },
	})
	h.must(err)
	return string(reply)
}

// saveFolder leaves a checkpoint, deltas after it, and changes that a sink has not had.
func saveFolder(t *testing.T, to string) {
	h := newHarness(t)
	h.topic("newest").down = true
	h.setSource("users", `{"id": 1, "city": "Oslo"} {"id": 2, "city": "Rome"}`)
	_, err := h.Exec(context.Background(), Script{SQL: storedScript, Name: "job.sql"})
	h.must(err)
	postOrder(h, "first", `{"id": 1, "user_id": 1, "amount": 12.50, "tags": ["gift"]} {"id": 2, "user_id": 2, "amount": 7}`)
	h.must(h.post(Post{Table: "staff"}, `{"id": 1, "city": "Oslo", "pay": 0.1} {"id": 2, "city": "Oslo", "pay": 0.2}`))
	h.checkpoint()
	postOrder(h, "second", `{"id": 3, "user_id": 1, "amount": 0.25}`)
	h.must(h.post(Post{Table: "staff"}, `{"id": 0, "city": "Rome"}`))
	h.must(os.RemoveAll(to))
	_, err = vfs.Clone(h.files.CrashClone(vfs.CrashCloneCfg{}), vfs.Default, h.config.Dir, to)
	h.must(err)
}

// startingFrom has a harness open a copy of a saved folder.
func startingFrom(folder string) func(*harness) {
	return func(h *harness) {
		saved := os.DirFS(folder)
		h.must(fs.WalkDir(saved, ".", func(name string, entry fs.DirEntry, err error) error {
			path := filepath.Join(h.config.Dir, name)
			if err != nil || entry.IsDir() {
				return cmp.Or(err, disk.MakeDir(h.files, path))
			}
			content, err := fs.ReadFile(saved, name)
			return cmp.Or(err, disk.WriteSynced(h.files, path, func(w io.Writer) error {
				_, err := w.Write(content)
				return err
			}))
		}))
	}
}

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	if *writeFolder {
		saveFolder(t, fmt.Sprint("testdata/format-", currentFormat))
	}
	for version := 1; version <= currentFormat; version++ {
		h := newHarness(t, startingFrom(fmt.Sprint("testdata/format-", version)))
		if stamp, err := disk.ReadFile(h.files, filepath.Join(h.config.Dir, "joinery.json")); !strings.Contains(string(stamp), fmt.Sprint(`"format":`, currentFormat)) {
			t.Errorf("an older release would still open the folder: %s, %v", stamp, err)
		}
		results, err := h.Exec(context.Background(), Script{SQL: storedScript, Name: "job.sql"})
		h.must(err)
		if len(results) > 0 || len(h.rows(errorsTable, 10)) != 1 {
			t.Fatalf("the unchanged script ran %d statements, and %s has %q", len(results), errorsTable, h.rows(errorsTable, 10))
		}
		h.equal("a repeat", []string{postOrder(h, "first", ""), postOrder(h, "third", `{"id": 1} {"id": 4, "user_id": 2, "amount": 1}`)}, []string{"first took 2", "third took 1"})
		h.setSource("users", `{"id": 1, "city": "Rome"} {"id": 2, "city": "Rome"}`)
		h.refreshed("users")
		h.must(h.post(Post{Table: "staff", Delete: true}, `{"id": 0} {"id": 2}`))
		for name, want := range map[string][]string{
			"enriched": {"1 | gift | Oslo", "2 | NULL | Rome", "3 | NULL | Oslo", "4 | NULL | Rome"},
			"by_city":  {"Rome | 20.75 | 12.50 | 2"}, "served": {"1 | 1"}, "payroll": {"0.1 | Oslo | {Oslo=1} | 10"},
			"recent": {"1 | 2", "2 | 2"}, errorsTable: nil,
		} {
			h.equal(name, h.rows(name, 10), want)
		}
		h.equal("the topic", slices.Collect(maps.Values(h.delivered("newest").latest)), []string{"Oslo | 1"})
	}
}
