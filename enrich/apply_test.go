package enrich

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/commit"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// applyFiles is the apply command of a .test file.
func (r *scriptRun) applyFiles(c command) {
	r.t.Helper()
	first := Script{Name: c.words[1], Trusted: !slices.Contains(c.words, "http"), ForceRebuild: slices.Contains(c.words, "force")}
	scripts := []Script{first}
	for _, line := range c.body {
		if name, starts := strings.CutPrefix(line, "=== "); starts {
			first.Name = name
			scripts = append(scripts, first)
		} else {
			scripts[len(scripts)-1].SQL += line + "\n"
		}
	}
	done, err := r.applyChecked(r.place, scripts...)
	r.results, r.plan, r.err = done.Results, done.Effects, err
	if known, ok := errors.AsType[*Error](err); ok {
		r.err = fmt.Errorf("%s: %w", known.File, err)
	}
}

// applyChecked applies scripts, and fails the test unless Check foresaw the outcome and a second apply does nothing.
func (h *harness) applyChecked(place string, scripts ...Script) (Preview, error) {
	h.t.Helper()
	ctx := context.Background()
	preview := h.Check(ctx, scripts...)
	done, err := h.Apply(ctx, scripts...)
	if err != nil {
		if len(preview.Problems) == 0 || *preview.Problems[0] != *problem.From(err, "") {
			h.t.Fatalf("%s: the apply failed with %v, but the check said %v", place, err, preview.Problems)
		}
		return done, err
	}
	if len(preview.Problems) > 0 {
		h.t.Fatalf("%s: the check refused what was applied: %v", place, preview.Problems)
	}
	h.equal(place+": the check's plan", planLines(preview.Effects, nil), planLines(done.Effects, nil))
	before := h.parts.DB.Catalog()
	_, err = h.Apply(ctx, scripts...)
	if err != nil || h.parts.DB.Catalog() != before {
		h.t.Fatalf("%s: a second apply changed the catalog, or failed: %v", place, err)
	}
	return done, nil
}

func planLines(effects []Effect, results []Result) (lines []string) {
	for _, effect := range effects {
		lines = append(lines, effect.Name+" "+effect.Change)
	}
	for _, result := range results {
		lines = append(lines, result.Warnings...)
	}
	return lines
}

func (h *harness) applyFile(script string) []string {
	h.t.Helper()
	done, err := h.applyChecked("job.sql", Script{Name: "job.sql", Trusted: true, SQL: script})
	h.must(err)
	return planLines(done.Effects, done.Results)
}

// A database gives the 'inferred' connector the columns of each table, as "id INT PRIMARY KEY, name STRING".
type database struct {
	columns sync.Map
	silent  atomic.Bool
	asked   atomic.Int64
}

type inferredDimension struct {
	*memoryDimension
	*database
}

func (d inferredDimension) Describe(context.Context) (row.Schema, error) {
	d.asked.Add(1)
	if d.silent.Load() {
		return row.Schema{}, errors.New("no answer")
	}
	if len(d.def.Schema.Columns) > 0 {
		return d.def.Schema, nil
	}
	columns, _ := d.columns.Load(d.def.Name)
	return ParseColumns(columns.(string))
}

func (db *database) connect(h *harness) {
	h.config.Connectors["inferred"] = connector.Factory{
		AddressOptions: []string{"url"},
		Declare: func(def connector.Definition) connector.Traits {
			traits := declareSink(def)
			traits.Dimension, traits.InfersColumns, traits.Rows = true, true, connector.Identity{"table": def.Name}
			return traits
		},
		Open: func(def connector.Definition) (connector.Table, error) {
			table, err := h.sink(def)
			table.Dimension = inferredDimension{&memoryDimension{h: h, def: def}, db}
			return table, err
		},
	}
}

const usersScript = `CREATE TABLE users WITH ('connector' = 'inferred'); CREATE VIEW everyone AS SELECT * FROM users;`

func newUsers(t *testing.T, columns string) (*harness, *database) {
	db := new(database)
	h := newHarness(t, db.connect)
	db.columns.Store("users", columns)
	h.setSource("users", `{"id": 1, "name": "Ann", "tier": "gold"}`)
	return h, db
}

func TestANewColumnOfASourceCanBeUsedOnAnOldFolderAndOnAFreshOne(t *testing.T) {
	const tiers = `CREATE VIEW tiers AS SELECT id, tier FROM users;`
	for _, edit := range []string{tiers, `ALTER TABLE users ADD tier STRING;` + tiers, tiers + `ALTER TABLE users ADD tier STRING`} {
		old, db := newUsers(t, "id INT PRIMARY KEY, name STRING")
		old.applyFile(usersScript)
		db.columns.Store("users", "id INT PRIMARY KEY, tier STRING, name STRING")
		old.restart()
		fresh, _ := newUsers(t, "id INT PRIMARY KEY, tier STRING, name STRING")
		for _, h := range []*harness{old, fresh} {
			h.applyFile(usersScript + edit)
			h.equal(edit, h.rows("tiers", 10), []string{"1 | gold"})
			h.equal("the table", h.rows("users", 10), []string{"1 | gold | Ann"})
		}
		old.equal("the earlier SELECT *", old.rows("everyone", 10), []string{"1 | Ann"})
	}
}

func TestAStoredPipelineIsAppliedWhileItsSourceIsSilent(t *testing.T) {
	h, db := newUsers(t, "id INT PRIMARY KEY, name STRING")
	db.columns.Store("staff", "id INT PRIMARY KEY")
	h.setSource("staff", `{"id": 1}`)
	script := Script{Name: "job.sql", SQL: usersScript + `CREATE TABLE staff WITH ('connector' = 'inferred'); ALTER TABLE staff ADD tier STRING;`}
	_, err := h.Apply(t.Context(), script)
	h.must(err)
	db.silent.Store(true)
	db.asked.Store(0)
	done, err := h.Apply(t.Context(), script)
	h.must(err)
	if len(done.Effects) > 0 || db.asked.Load() != 1 {
		t.Fatalf("the plan is %v, and the silent server was asked %d times", done.Effects, db.asked.Load())
	}
	_, err = h.Apply(t.Context(), Script{Name: "job.sql", SQL: usersScript + `CREATE VIEW tiers AS SELECT tier FROM users`})
	if err == nil || !strings.Contains(err.Error(), "users has only the columns that it had before") {
		t.Fatalf("a column that is not known yet gives %v", err)
	}
}

func TestAChangeAtASourceThatTheScriptCannotTakeStopsNoStart(t *testing.T) {
	h, db := newUsers(t, "id INT PRIMARY KEY, name STRING")
	db.columns.Store("copy", "id INT PRIMARY KEY, name STRING")
	const script = usersScript + `CREATE TABLE copy WITH ('connector' = 'inferred'); INSERT INTO copy SELECT id, name%s FROM users;`
	h.applyFile(fmt.Sprintf(script, ""))
	db.columns.Store("copy", "id INT PRIMARY KEY, name STRING, tier STRING")
	db.columns.Store("users", "id INT PRIMARY KEY, name STRING, tier STRING")
	plan := strings.Join(h.applyFile(fmt.Sprintf(script, "")+`CREATE VIEW tiers AS SELECT tier FROM users`), "\n")
	if !strings.Contains(plan, "its columns have changed at its source, but it keeps those that it has") {
		t.Fatalf("the plan is %s", plan)
	}
	h.equal("the other table's new column", h.rows("tiers", 10), []string{"gold"})
	h.applyFile(fmt.Sprintf(script, ", tier"))
	h.equal("the sink", h.latest("copy"), []string{"1 | Ann | gold"})
	db.columns.Store("users", "id INT PRIMARY KEY, name STRING")
	h.applyFile(fmt.Sprintf(script, ", tier"))
	h.equal("a column that the source has lost", h.rows("tiers", 10), []string{"gold"})
}

func TestAFolderOfAnEarlierReleaseRepeatsNothingAndHasNoConsentLeft(t *testing.T) {
	const create = "CREATE TABLE s ( n INT ) WITH ( 'retention' = '1 h' )"
	statements := []string{"SET 'joinery.force-rebuild' = 'true'", "DROP TABLE IF EXISTS s", create, "INSERT INTO s VALUES ( 1 )", "CREATE VIEW v AS SELECT SUM ( n ) FROM s"}
	script := strings.Join(statements, ";")
	for _, name := range []string{"job.sql", "renamed.sql"} {
		h := newHarness(t)
		h.sql(script)
		var prints []string
		for _, statement := range statements {
			prints = append(prints, fmt.Sprintf("%.16x", sha256.Sum256([]byte(statement))))
		}
		h.parts.DB.Write(func(tx *commit.WriteTx) { tx.Put(catalog.ScriptsMap, []byte("job.sql"), catalog.MustMarshal(prints)) })
		h.pass(2 * time.Hour)
		h.must(h.post(Post{Table: "s"}, `{"n": 2}`))
		if _, err := h.applyChecked(name, Script{Name: name, SQL: script + " WHERE n > 0"}); err == nil || !strings.Contains(err.Error(), "consent again") {
			t.Fatalf("an edit under the old consent gives %v", err)
		}
		_, err := h.applyChecked(name, Script{Name: name, SQL: script})
		h.must(err)
		h.equal(name, h.rows("v", 10), []string{"3"})
	}
}

func TestSettingsTakeVariablesAndShowNoSecret(t *testing.T) {
	h := newHarness(t)
	const script = `CREATE TABLE t (s BIGINT PRIMARY KEY); INSERT INTO t VALUES (0);
		SET 'table.local-time-zone' = '${ZONE:-Asia/Tokyo}'; CREATE VIEW hours AS SELECT FROM_UNIXTIME(s, 'HH') FROM t`
	h.applyFile(script)
	t.Setenv("ZONE", "Asia/Tokyo")
	h.equal("the plan for the same value", h.applyFile(script), nil)
	t.Setenv("ZONE", "Asia/Dubai")
	h.applyFile(script)
	h.equal("another value", h.rows("hours", 10), []string{"04"})

	t.Setenv("JOINERY_SECRET_PIN", "731")
	for text, want := range map[string]string{
		`SET 'table.local-time-zone' = '${ZONE}'`:               "may use only variables that start with JOINERY_SECRET_",
		`SET 'table.local-time-zone' = '${JOINERY_SECRET_PIN}'`: "cannot take the value of '${JOINERY_SECRET_PIN}'",
	} {
		if _, err := h.Exec(t.Context(), Script{SQL: text}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "731") {
			t.Errorf("%s gives %v", text, err)
		}
	}
	shown := ""
	for _, result := range h.sql(`SET 'table.exec.state.ttl' = '${JOINERY_SECRET_PIN}'; CREATE VIEW n AS SELECT COUNT(*) FROM t GROUP BY s; SET; SHOW CREATE VIEW n`) {
		shown += fmt.Sprint(result.Warnings)
		for _, values := range result.Rows {
			shown += values[0].Text()
		}
	}
	if strings.Contains(shown, "731") || strings.Count(shown, "${JOINERY_SECRET_PIN}") != 2 {
		t.Errorf("the settings are shown as %s", shown)
	}
}

func TestTheTextOfShowCreateChangesNothing(t *testing.T) {
	h := newHarness(t)
	h.sql(`CREATE TABLE s (k INT, at TIMESTAMP_LTZ(3));
		SET 'table.local-time-zone' = 'Asia/Tokyo'; SET 'table.exec.state.ttl' = '90 min'; SET 'table.exec.source.idle-timeout' = '0';
		CREATE VIEW days AS SELECT CAST(at AS DATE) AS d, COUNT(*) AS n FROM s GROUP BY CAST(at AS DATE);
		CREATE TABLE out (PRIMARY KEY (d) NOT ENFORCED) WITH ('connector' = 'topic') AS SELECT * FROM days`)
	const settings = "SET 'table.local-time-zone' = 'Asia/Tokyo';\nSET 'table.exec.state.ttl' = '90 min';\nSET 'table.exec.source.idle-timeout' = '0 d';\n"
	for _, object := range []string{"VIEW days", "TABLE out"} {
		text := h.sql("SHOW CREATE " + object)[0].Rows[0][0].Text()
		done, err := h.Apply(t.Context(), Script{Name: object, SQL: text})
		if err != nil || len(done.Effects) > 0 || !strings.Contains(text, settings) {
			t.Errorf("%s\ngives %v, %v", text, done.Effects, err)
		}
	}
}

func TestNoPostIsRefusedOrLostDuringAnApply(t *testing.T) {
	h := newHarness(t)
	const script = `CREATE TABLE s (n INT%s); CREATE VIEW total AS SELECT SUM(n) + %d AS total FROM s`
	h.applyFile(fmt.Sprintf(script, "", 0))
	var posters sync.WaitGroup
	var posted atomic.Int64
	var stop atomic.Bool
	for range 3 {
		posters.Go(func() {
			for !stop.Load() {
				if err := h.post(Post{Table: "s"}, `{"n": 1}`); err != nil {
					t.Error(err)
					return
				}
				posted.Add(1)
			}
		})
	}
	columns := ""
	for i := range 10 {
		columns += fmt.Sprintf(", c%d INT", i)
		_, err := h.Apply(t.Context(), Script{Name: "job.sql", SQL: fmt.Sprintf(script, columns, i)})
		if err != nil {
			t.Error(err)
		}
	}
	stop.Store(true)
	posters.Wait()
	h.must(h.post(Post{Table: "s"}, `{"n": 1}`))
	h.equal("the total", h.rows("total", 10), []string{fmt.Sprint(posted.Load() + 1 + 9)})
}

func TestRunTakesSeveralScriptsAndLooksAtATableBeforeItIsAltered(t *testing.T) {
	h := newHarness(t)
	var got []string
	h.must(h.RunAll(t.Context(), func(result Result) {
		for _, values := range result.Rows {
			got = append(got, result.File+" "+printRow(result.Columns, values))
		}
	}, Script{Name: "a.sql", SQL: `SET 'table.local-time-zone' = 'Asia/Tokyo'; CREATE TABLE t (s BIGINT); INSERT INTO t VALUES (0); SELECT * FROM t`},
		Script{Name: "b.sql", SQL: `ALTER TABLE t ADD n INT; SELECT FROM_UNIXTIME(s, 'HH'), n FROM t`}))
	h.equal("the rows", got, []string{"a.sql 0", "b.sql 00 | NULL"})
}
