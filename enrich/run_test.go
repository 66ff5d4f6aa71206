package enrich

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
)

func TestRunWaitsForItsSourceWhichResumesAfterACrash(t *testing.T) {
	h := newHarness(t)
	h.setSource("words", "{\"word\": \"a\"}\nnonsense\n{\"word\": \"a\"}")
	var reported []string
	script := Script{Trusted: true, SQL: `CREATE TABLE words (word STRING) WITH ('connector' = 'feed');
		CREATE TABLE out (word STRING, n BIGINT) WITH ('connector' = 'topic', 'mode' = 'retract');
		SELECT COUNT(*) FROM words;
		INSERT INTO out SELECT word, COUNT(*) FROM words GROUP BY word`}
	h.must(h.Run(context.Background(), script, func(r Result) {
		reported = append(reported, r.Statement)
		if len(r.Rows) > 0 {
			reported = append(reported, printRow(r.Columns, r.Rows[0]))
		}
	}))
	h.equal("the results", reported, []string{"CREATE TABLE", "CREATE TABLE", "INSERT", "SELECT", "2"})
	h.equal("the sink", h.topic("out").records, []string{"+I a | 1", "-U a | 1", "+U a | 2"})
	h.equal("the errors", h.rows(errorsTable, 10), []string{"words | unreadable | nonsense | 2024-01-31 08:00:00.000"})
	h.setSource("words", "{\"word\": \"a\"}\nnonsense\n{\"word\": \"a\"}\n{\"word\": \"b\"}")
	h.crash(0, 0)
	h.drainSources()
	h.equal("the stream", h.rows("words", 10), []string{"a", "a", "b"})
}

func TestCheckListsEveryFaultAndPreviewsAgainstAFolderInUse(t *testing.T) {
	ctx, config := context.Background(), Config{Dir: t.TempDir(), Logger: slog.New(failOnError{t})}
	e, err := Open(config)
	h := &harness{Engine: e, t: t}
	h.must(err)
	defer func() { h.must(e.Close()) }()
	_, err = e.Exec(ctx, Script{Name: "job", SQL: `CREATE TABLE s (n INT); INSERT INTO s VALUES (1);
		CREATE VIEW a AS SELECT n FROM s; CREATE VIEW b AS SELECT SUM(n) FROM a; CREATE VIEW c AS SELECT MAX(n) FROM s; CREATE VIEW star AS SELECT * FROM s`})
	h.must(err)
	check := func(script string) (lines []string) {
		preview, err := Check(ctx, config, Script{Name: "job", SQL: script})
		h.must(err)
		for _, p := range preview.Problems {
			lines = append(lines, fmt.Sprint(p.Line, " ", p.Code))
		}
		for _, effect := range preview.Effects {
			lines = append(lines, effect.Name+" "+effect.Change)
		}
		return lines
	}
	h.equal("the preview", check(`CREATE TABLE s (n INT, m INT); INSERT INTO s VALUES (1);
		CREATE VIEW a AS SELECT n + 1 AS n FROM s; CREATE VIEW b AS SELECT SUM(n) FROM a; CREATE VIEW c AS SELECT MIN(n) FROM s`),
		[]string{"a changes from now on, and keeps the rows that it has given", "b is kept, with its rows",
			"c is rebuilt from the rows that its inputs hold; its readers get a reset", "s is changed in place; it keeps its rows; it gains the column m",
			"star is kept, with its rows", "star is no longer in job, but is kept; to remove it, run DROP VIEW star"})
	h.equal("the faults", check(`CREATE TABLE s (m INT);
		UPDATE s SET n = 2;
		CREATE VIEW x AS SELECT nope FROM s;
		CREATE VIEW y AS SELECT * FROM x`), []string{"1 bad_sql", "2 unsupported", "3 bad_sql"})
	h.equal("the rows afterwards", h.rows("s", 10), []string{"1"})
}
