package mysql

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// serverRows gives the rows of a query of numbers as cdcEngine.rows does.
func (e *cdcEngine) serverRows(query string) (rows []string) {
	e.t.Helper()
	conn, err := e.db.DB().Conn(e.t.Context())
	e.must(err)
	defer conn.Close()
	records, err := queryText(e.t.Context(), conn, query)
	if err != nil {
		e.t.Fatalf("%v\nin: %s", err, query)
	}
	for _, record := range records {
		rows = append(rows, strings.Join(record, ","))
	}
	slices.Sort(rows)
	return rows
}

func (e *cdcEngine) createCopy(table string) {
	e.sql(fmt.Sprintf("CREATE TABLE %s WITH ('connector' = 'jdbc', %s, 'table-name' = '%[1]s', 'refresh-interval' = 'manual')", table, e.db.Options()))
}

func (e *cdcEngine) refresh(tables ...string) {
	e.t.Helper()
	for _, table := range tables {
		_, err := e.Refresh(e.t.Context(), table, true)
		e.must(err)
	}
}

// comparingQueries has each way of writing a comparison. MySQL and Joinery both take them.
func comparingQueries() []string {
	queries := []string{
		"SELECT id, CASE status WHEN 'OPEN' THEN 1 WHEN 'shut' THEN 2 ELSE 3 END AS n FROM shops",
		"SELECT id FROM (SELECT id, status AS s FROM shops) t WHERE s = 'open'",
		"SELECT id FROM named WHERE s = 'open'",
		"SELECT MIN(id) AS id FROM shops GROUP BY id, status HAVING status = 'open'",
		"SELECT id FROM (SELECT id, status FROM shops UNION ALL SELECT 0, 'OPEN') t WHERE status = 'open'",
		"SELECT s.id, w.id AS w FROM shops s, words w WHERE s.status = w.word",
		"SELECT s.id, w.id AS w FROM shops s JOIN words w ON s.status < w.word",
		"SELECT s.id, w.id AS w FROM shops s JOIN words w ON s.status = w.word OR s.id = w.id",
		"SELECT s.id, w.id AS w FROM shops s JOIN words w ON s.status LIKE w.word",
		"SELECT s.id, COALESCE(w.id, 0) AS w FROM shops s LEFT JOIN words w ON s.status <> w.word AND w.word IN ('SHUT', 'x')",
		"SELECT w.id FROM shops s RIGHT JOIN (SELECT id, word AS status FROM words) w USING (status) WHERE status = 'open'",
		"SELECT id, (SELECT COUNT(*) FROM words WHERE word = status) AS n FROM shops",
		"SELECT id, (SELECT COUNT(*) FROM words WHERE word >= status) AS n FROM shops",
		// Columns of different character sets and collations.
		"SELECT s.id, w.id AS w FROM shops s JOIN words w ON s.status = w.latin",
		"SELECT s.id, w.id AS w FROM shops s JOIN words w ON w.latin = s.status",
		"SELECT s.id, w.id AS w FROM shops s JOIN words w ON w.exact = s.status",
		"SELECT s.id, w.id AS w FROM shops s JOIN words w ON s.status <= w.exact",
	}
	for _, condition := range []string{
		"status = 'open'", "'OPEN ' = status", "status <> 'open'", "NOT (status = 'open')", "status = 'open' OR id = 4",
		"status IN ('open', 'x')", "status NOT IN ('open', 'SHUT')", "status NOT IN ('open', NULL)", "'open' IN (status, 'x')",
		"status < 'open'", "status >= 'Open'", "status BETWEEN 'a' AND 'OPEN'", "status NOT BETWEEN 'OPEN' AND 'p'",
		"status LIKE 'op%'", "status NOT LIKE '%E_'", "status LIKE 'O!%%' ESCAPE '!'", "NULLIF(status, 'open') IS NULL",
		"status IS NOT DISTINCT FROM 'open'", "(status, id) = ('open', 2)", "(status, id) IN (('open', 2), ('SHUT', 4))", "(status, id) > ('open', 2)",
		"status IN (SELECT word FROM words)", "status NOT IN (SELECT word FROM words)", "(status IN (SELECT word FROM words)) IS NULL",
		"'SHUT' IN (SELECT word FROM words WHERE words.id > shops.id)", "EXISTS (SELECT 1 FROM words WHERE word = status)",
		"NOT EXISTS (SELECT 1 FROM words WHERE word > status)", "'open' = (SELECT word FROM words WHERE words.id = shops.id)",
	} {
		queries = append(queries, "SELECT id FROM shops WHERE "+condition)
	}
	return queries
}

func TestEveryComparisonAnswersAsTheServerDoes(t *testing.T) {
	t.Parallel()
	const named = "CREATE VIEW named AS SELECT id, status AS s FROM shops"
	eachCDCEngine(t, `CREATE TABLE shops (id INT PRIMARY KEY, status VARCHAR(9)) COLLATE utf8mb4_general_ci;
		CREATE TABLE words (id INT PRIMARY KEY, word VARCHAR(9), latin VARCHAR(9) COLLATE latin1_bin, exact VARCHAR(9) COLLATE utf8mb4_bin)
			COLLATE utf8mb4_general_ci;
		INSERT INTO shops VALUES (1, 'open'), (2, 'OPEN'), (3, 'Öpen '), (4, 'shut'), (5, NULL), (6, 'Zoo'), (7, 'o%n'), (8, '');
		INSERT INTO words VALUES (1, 'Open', 'Open', 'OPEN '), (2, 'oPEN', 'öpen', 'zoo'), (3, 'Shut', 'x', 'shut'), (4, 'z%', NULL, NULL);`+named,
		func(e *cdcEngine) {
			e.createCopy("shops")
			e.createCopy("words")
			e.sql(named)
			queries := comparingQueries()
			for i, query := range queries {
				e.sql(fmt.Sprintf("CREATE VIEW v%d AS %s", i, query))
			}
			compare := func(when string) {
				for i, query := range queries {
					want := e.serverRows(strings.ReplaceAll(query, "IS NOT DISTINCT FROM", "<=>"))
					if got := e.rows(fmt.Sprint("SELECT * FROM v", i)); !slices.Equal(got, want) {
						e.t.Errorf("%s, %s\ngives %q, but the server gives %q", when, query, got, want)
					}
				}
			}
			compare("at first")
			e.change("UPDATE shops SET status = 'SHUT' WHERE id = 2; UPDATE shops SET status = 'oPen' WHERE id IN (1, 6); DELETE FROM words WHERE id = 1")
			e.refresh("shops", "words")
			compare("after changes")
			e.change("ALTER TABLE shops MODIFY status VARCHAR(9) COLLATE utf8mb4_bin; ALTER TABLE words MODIFY word VARCHAR(9) COLLATE utf8mb4_bin")
			e.refresh("shops", "words")
			compare("after a change of collation")
		})
}

func TestOrderAndLikeAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	common := []string{"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_bin", "latin1_swedish_ci", "latin1_german2_ci", "gbk_chinese_ci"}
	eachCDCEngine(t, "DO 0", func(e *cdcEngine) {
		own := []string{"utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_bin"}
		if e.db.Flavor == "mariadb" {
			own = []string{"utf8mb4_uca1400_ai_ci", "utf8mb4_general_nopad_ci"}
		}
		for seed, name := range slices.Concat(common, own) {
			texts := similarTexts(rand.New(rand.NewPCG(2, uint64(seed))), 20)
			for _, c := range alphabet {
				texts = append(texts, string(c))
			}
			var values []string
			for i, text := range append(texts, "%", "_", "%S%", "a_", "%e", "ss", "ae") {
				values = append(values, fmt.Sprintf("(%d, _utf8mb4 x'%x')", i, strings.ReplaceAll(text, `\`, "")))
			}
			charset, _, _ := strings.Cut(name, "_")
			e.change(fmt.Sprintf(`CREATE TABLE %[1]s (id INT PRIMARY KEY, sent VARCHAR(99) COLLATE utf8mb4_bin, k VARCHAR(99) COLLATE %[1]s);
				INSERT INTO %[1]s (id, sent) VALUES %[2]s; UPDATE IGNORE %[1]s SET k = CONVERT(sent USING %[3]s)`, name, strings.Join(values, ","), charset))
			e.createCopy(name)
			for _, op := range []string{"<", "LIKE"} {
				query := fmt.Sprintf("SELECT a.id, b.id FROM %s a, %[1]s b WHERE a.k %s b.k", name, op)
				if got, want := e.rows(query), e.serverRows(query); !slices.Equal(got, want) {
					e.t.Errorf("%s: only Joinery has %s, and only the server %s", query, e.pairsOnlyIn(name, got, want), e.pairsOnlyIn(name, want, got))
				}
			}
		}
	})
}

// pairsOnlyIn spells out the first few pairs of ids that others lacks.
func (e *cdcEngine) pairsOnlyIn(table string, pairs, others []string) (spelt []string) {
	for _, pair := range pairs {
		if _, found := slices.BinarySearch(others, pair); !found && len(spelt) < 8 {
			spelt = append(spelt, fmt.Sprintf("%+q", e.serverRows("SELECT k FROM "+table+" WHERE id IN ("+pair+")")))
		}
	}
	return spelt
}

func TestAComparisonUnderARefusedCollationIsRefused(t *testing.T) {
	t.Parallel()
	eachCDCEngine(t, "CREATE TABLE towns (name VARCHAR(9) COLLATE utf8mb4_czech_ci); INSERT INTO towns VALUES ('Cheb')", func(e *cdcEngine) {
		e.createCopy("towns")
		for _, condition := range []string{"name = 'cheb'", "name IN ('a', 'b')", "name > 'a'", "name LIKE 'c%'"} {
			e.wantRefusal("SELECT * FROM towns WHERE "+condition, "utf8mb4_czech_ci", "CAST")
		}
		e.awaitRows("towns WHERE CAST(name AS STRING) = 'Cheb' AND name IS NOT NULL", `"Cheb"`)
	})
}
