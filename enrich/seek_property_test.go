package enrich

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

const soughtTables = `
	CREATE TABLE users (id INT PRIMARY KEY, city STRING, score DOUBLE, twice AS id * 2);
	CREATE TABLE orders (shop DECIMAL(6, 1), id BIGINT, user_id INT, code STRING, PRIMARY KEY (id, shop));
	CREATE TABLE clicks (user_id INT, code STRING, n INT) WITH ('retention' = '1 h');
	CREATE TABLE codes (code STRING PRIMARY KEY, n INT) WITH ('connector' = 'memory', 'collated' = 'code');
	CREATE TABLE tags (code STRING, n INT) WITH ('connector' = 'memory', 'collated' = 'code');`

// soughtViews come in an order in which they can be created. Those with a ! have a state TTL.
var soughtViews = [][2]string{
	{"by_city", "SELECT COUNT(*) AS n, city FROM users GROUP BY city HAVING COUNT(*) <> 3"},
	{"by_score", "SELECT score, city, MAX(id) AS id FROM users GROUP BY city, score"},
	{"by_user", "!SELECT user_id, SUM(n) AS n FROM clicks GROUP BY user_id"},
	{"widened", "SELECT CAST(user_id AS DECIMAL(12, 2)) AS id, CAST(n AS TINYINT) AS n FROM by_user WHERE n <> 2"},
	{"by_code", "SELECT code, SUM(n) AS n FROM tags GROUP BY code"},
	{"best_tags", "SELECT * FROM (SELECT code, n, ROW_NUMBER() OVER (PARTITION BY code ORDER BY n) AS r FROM tags) WHERE r <= 2"},
	{"all_codes", "SELECT code, n FROM codes UNION ALL SELECT code, COUNT(*) FROM tags GROUP BY code, n HAVING COUNT(*) <> 2"},
	{"code_clicks", "!SELECT c.code, COUNT(*) AS n FROM clicks k JOIN codes FOR SYSTEM_TIME AS OF PROCTIME() AS c ON k.n = c.n GROUP BY c.code"},
	{"code_users", "SELECT c.code, t.code AS tag, id FROM code_clicks c FULL JOIN users ON id = n LEFT JOIN (SELECT code, MAX(n) AS m FROM tags GROUP BY code) t ON m = id"},
	{"any_code", "SELECT code, n FROM codes UNION ALL SELECT city, n FROM by_city"},
	{"twins", "SELECT t.code, c.code AS twin, t.n FROM tags t FULL JOIN codes c ON CAST(t.code AS STRING) = CAST(c.code AS STRING)"},
	{"latest", "!SELECT user_id, code, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY user_id ORDER BY PROCTIME() DESC) AS r FROM clicks) WHERE r = 1"},
	{"best", "SELECT * FROM (SELECT city, id, ROW_NUMBER() OVER (PARTITION BY city ORDER BY score, id) AS r FROM users) WHERE r <= 3"},
	{"placed", "SELECT o.id, shop, user_id, u.id AS uid, city FROM orders o JOIN users u ON user_id = u.id AND o.id <> u.id"},
	{"both_ways", "SELECT u.id AS uid, city, o.id, shop, user_id FROM users u FULL JOIN orders o ON user_id = u.id AND score < 2"},
	{"clicked", "!SELECT user_id, n, id, city FROM clicks LEFT JOIN users ON user_id = id"},
	{"coded", "SELECT id, shop, o.code, c.code AS spelled FROM orders o LEFT JOIN codes c ON o.code = c.code"},
	{"neighbours", "SELECT a.id, b.id AS other, a.city FROM users a JOIN users b ON a.city = b.city AND a.id < b.id"},
	{"ranged", "SELECT u.id, n FROM users u JOIN by_user ON u.id BETWEEN user_id AND user_id + 1"},
	{"totals", "SELECT id, u.city, n, SUM(id) AS total FROM users u JOIN by_city c ON u.city = c.city GROUP BY id, u.city, n"},
	{"ranked", "SELECT id, b.city, r, n FROM best b LEFT JOIN by_user ON id = user_id"},
	{"buyers", "SELECT id, city FROM users WHERE id NOT IN (SELECT COALESCE(user_id, 0) FROM orders) OR EXISTS (SELECT * FROM orders WHERE code = city)"},
	{"looked_up", "SELECT o.id, shop, city FROM orders o LEFT JOIN users FOR SYSTEM_TIME AS OF PROCTIME() AS u ON user_id = u.id"},
	{"together", "SELECT id, city FROM users UNION ALL SELECT user_id, code FROM latest"},
	{"mixed", "SELECT id FROM users UNION ALL SELECT user_id FROM clicks"},
	{"heavy", "SELECT code, user_id FROM clicks WHERE n > 0"},
}

func createSought(view [2]string, filter string) string {
	query, expires := strings.CutPrefix(view[1], "!")
	ttl := map[bool]string{false: "0", true: "30 min"}[expires]
	if filter != "" {
		query = "SELECT * FROM (" + query + ") WHERE " + filter
	}
	return fmt.Sprintf("SET 'table.exec.state.ttl' = '%s'; CREATE OR REPLACE VIEW %s AS %s;", ttl, view[0], query)
}

// A seeker changes an engine at random, and compares its filtered reads with scans.
type seeker struct {
	*harness
	random *rand.Rand
	names  []string
}

func (s *seeker) any(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *seeker) number(below int) string {
	if n := s.random.IntN(below + 1); n < below {
		return fmt.Sprint(n)
	}
	return "null"
}

func (s *seeker) code() string { return s.any(`"a"`, `"A"`, `"a "`, `"ö"`, `"O"`, `""`, "null") }

func (s *seeker) write(table string) {
	events := lines(1+s.random.IntN(25), func(int) string {
		return fmt.Sprintf(`{"id": %d, "shop": %s, "user_id": %s, "city": %s, "code": %s, "score": %s, "n": %s}`,
			s.random.IntN(24), s.any("1", "2.5"), s.number(6), s.code(), s.code(), s.any("0.0", "-0.0", "1.5", "2", "null"), s.number(4))
	})
	s.must(s.post(Post{Table: table, Delete: table != "clicks" && s.random.IntN(4) == 0}, events))
}

func (s *seeker) setSources() {
	s.setSource("tags", lines(12, func(int) string { return fmt.Sprintf(`{"code": %s, "n": %s}`, s.code(), s.number(2)) }))
	codes := []string{"a", "A", "ö", "b"}[s.random.IntN(2):]
	s.setSource("codes", lines(len(codes), func(i int) string { return fmt.Sprintf(`{"code": %q, "n": %s}`, codes[i], s.number(3)) }))
}

func (s *seeker) change() {
	const forced = "SET 'joinery.force-rebuild' = 'true';"
	switch s.random.IntN(16) {
	case 0:
		s.crash(50, s.random.Uint64())
	case 1:
		s.checkpoint()
	case 2, 3:
		s.pass(25 * time.Minute)
	case 4:
		s.setSources()
		s.refreshed(s.any("codes", "tags"))
	case 5:
		s.sql(forced + createSought(soughtViews[s.random.IntN(len(soughtViews))], s.any("", "TRUE OR 1 = 1", "RAND() < 2")))
	case 6:
		s.sql(forced + s.any("ERASE FROM clicks WHERE user_id = 1", "ERASE FROM users WHERE id < 3", "ERASE FROM orders WHERE code = 'A'"))
	case 7:
		s.sql("ALTER TABLE clicks SET ('retention' = '" + s.any("20 min", "1 h", "2 h") + "')")
	default:
		s.write(s.any("users", "orders", "clicks"))
	}
}

// columns picks one or two of a relation's.
func (s *seeker) columns(name string) []int {
	columns := s.random.Perm(len(s.reader(name).Schema().Columns))
	return columns[:min(len(columns), 1+s.random.IntN(2))]
}

func (s *seeker) toggleIndex(name string) {
	var names []string
	for _, column := range s.columns(name) {
		names = append(names, s.reader(name).Schema().Columns[column].Name)
	}
	if !slices.Contains(names, "twice") {
		s.sql(fmt.Sprintf("DROP INDEX IF EXISTS %s_%d; CREATE INDEX %[1]s_%d ON %[1]s (%[3]s)", name, s.random.IntN(2), commas(names)))
	}
}

// filterOn returns a filter whose values are mostly those of some rows, and the same as SQL. It is empty if there are none.
func (s *seeker) filterOn(name string) (filter Filter, where string) {
	reader := s.reader(name)
	all, err := reader.Page(s.t.Context(), "", 10_000, nil)
	s.must(err)
	var terms []string
	for _, column := range s.columns(name) {
		c := Condition{Column: column, Type: &reader.Schema().Columns[column].Type}
		var literals []string
		for range min(len(all.Rows), 1+s.random.IntN(3)) {
			if v := all.Rows[s.random.IntN(len(all.Rows))][column]; !v.IsNull() {
				c.Values, literals = append(c.Values, v), append(literals, s.literal(c.Type, v))
			}
		}
		if len(literals) > 0 {
			filter, terms = append(filter, c), append(terms, reader.Schema().Columns[column].Name+" IN ("+commas(literals)+")")
		}
	}
	return filter, strings.Join(terms, " AND ")
}

func (s *seeker) literal(t *row.Type, v row.Value) string {
	text := string(codec.AppendText(nil, t, v))
	switch {
	case t.Kind.IsText():
		return "'" + s.any(text, text, strings.ToUpper(text), text+" ") + "'"
	case t.Kind.IsInteger():
		return text + s.any("", "", ".0", ".5", "e0")
	}
	return text + s.any("", "0")
}

// pagesWhere reads every page of a filter, and returns the rows in order.
func (h *harness) pagesWhere(name string, filter Filter, size int, between func()) (rows []string) {
	h.t.Helper()
	for after := ""; ; between() {
		reader := h.reader(name)
		page, err := reader.PageWhere(h.t.Context(), filter, after, size)
		h.must(err)
		rows = append(rows, printRows(reader.Schema().Columns, page.Rows)...)
		after = page.Next
		if after == "" {
			return rows
		}
	}
}

func (h *harness) snapshotWhere(name string, filter Filter) (rows []string) {
	h.t.Helper()
	reader := h.reader(name)
	_, err := reader.SnapshotWhere(h.t.Context(), filter, func(part *changelog.Part) error {
		for _, change := range part.Changes {
			rows = append(rows, printRow(reader.Schema().Columns, change.Row))
		}
		return nil
	})
	h.must(err)
	return rows
}

func printRows(columns []row.Column, rows [][]row.Value) (printed []string) {
	for _, values := range rows {
		printed = append(printed, printRow(columns, values))
	}
	return printed
}

func (h *harness) resultOf(script string) []string {
	h.t.Helper()
	results := h.sql(script)
	return printRows(results[len(results)-1].Columns, results[len(results)-1].Rows)
}

// checkFiltered compares each way to read a filter with a scan. Only the rows of an append-only relation have an order.
func (h *harness) checkFiltered(name string, filter Filter, where string, pageSize int) {
	h.t.Helper()
	reader := h.reader(name)
	same := func(way string, got, want []string) {
		h.t.Helper()
		if !reader.Info().AppendOnly {
			got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
		}
		h.equal(way+" of "+name+" where "+where, got, want)
	}
	scan, err := reader.Page(h.t.Context(), "", 1_000_000, filter.Keeps)
	h.must(err)
	want := printRows(reader.Schema().Columns, scan.Rows)
	same("the pages", h.pagesWhere(name, filter, pageSize, func() {}), want)
	same("a snapshot", h.snapshotWhere(name, filter), want)
	// The planner does not look into IS TRUE. A script with a second statement reads from a snapshot.
	want = h.resultOf("SELECT * FROM " + name + " WHERE (" + where + ") IS TRUE")
	same("a SELECT", h.resultOf("SELECT * FROM "+name+" WHERE "+where), want)
	same("a script's SELECT", h.resultOf("SHOW VIEWS; SELECT * FROM "+name+" WHERE "+where), want)
}

func TestAReadByKeyOrIndexEqualsAFilteredScan(t *testing.T) {
	for seed := range uint64(seeds(2)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// Every other run has too little memory for its state.
			h := newHarness(t, func(h *harness) { h.config.Memory, h.segmentSize = int64(seed%2)<<17, 1<<20 })
			s := &seeker{h, rand.New(rand.NewPCG(seed, 17)), []string{"users", "orders", "clicks", "codes", "tags"}}
			s.setSources()
			script := soughtTables
			for _, view := range soughtViews {
				script, s.names = script+createSought(view, ""), append(s.names, view[0])
			}
			s.sql(script)
			for range 25 {
				s.change()
				s.write(s.any("users", "orders", "clicks"))
				s.toggleIndex(s.any(s.names...))
				for range 12 {
					name := s.any(s.names...)
					if filter, where := s.filterOn(name); filter != nil {
						s.checkFiltered(name, filter, where, 1+s.random.IntN(9))
					}
				}
			}
		})
	}
}

// equals is the filter column = any of some whole numbers.
func (h *harness) equals(name, column string, numbers ...int) Filter {
	columns := h.reader(name).Schema().Columns
	c := Condition{Column: slices.Index(row.Names(columns), column)}
	c.Type = &columns[c.Column].Type
	for _, n := range numbers {
		c.Values = append(c.Values, row.Int(int64(n)))
	}
	return Filter{c}
}

// These reads are too long for the live state, and some have too many rows to seek by.
func TestAKeyWithManyRowsIsReadLikeAnyOther(t *testing.T) {
	testservices.NotShort(t)
	h := newHarness(t, func(h *harness) { h.segmentSize = 4 << 20 })
	h.sql(`CREATE TABLE kinds (kind INT PRIMARY KEY); CREATE TABLE items (id INT PRIMARY KEY, kind INT, shelf INT);
		CREATE TABLE moves (id INT, kind INT); CREATE INDEX ON items (shelf); CREATE INDEX ON moves (kind);
		CREATE VIEW stocked AS SELECT id, shelf, kind FROM items JOIN kinds USING (kind);
		CREATE VIEW moved AS SELECT id, kind FROM moves LEFT JOIN kinds USING (kind)`)
	h.must(h.post(Post{Table: "kinds"}, `{"kind": 0} {"kind": 1}`))
	events := lines(11_000, func(i int) string { return fmt.Sprintf(`{"id": %d, "kind": %d, "shelf": %d}`, i, i%2, min(i%50, 1)) })
	h.must(h.post(Post{Table: "items"}, events))
	h.must(h.post(Post{Table: "moves"}, events))
	for _, read := range [][2]string{{"items", "shelf"}, {"stocked", "shelf"}, {"moves", "kind"}, {"moved", "kind"}} {
		h.checkFiltered(read[0], h.equals(read[0], read[1], 1), read[1]+" = 1", 4500)
	}
}

func TestPagesOfAnIndexHaveEachLastingRowOnceWhileOthersComeAndGo(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE items (id INT PRIMARY KEY, shelf INT, version INT); CREATE INDEX by_shelf ON items (shelf)")
	version := 0
	items := func(first, count int) string {
		return lines(count, func(i int) string {
			return fmt.Sprintf(`{"id": %d, "shelf": %d, "version": %d}`, first+i, (i+version)%2, version)
		})
	}
	const lasting = 100
	h.must(h.post(Post{Table: "items"}, items(0, lasting)))
	var seen []string
	for _, printed := range h.pagesWhere("items", h.equals("items", "shelf", 0, 1), 7, func() {
		version++
		h.must(h.post(Post{Table: "items"}, items(0, lasting)))
		h.must(h.post(Post{Table: "items", Delete: version%2 == 0}, items(1000, 400)))
		h.sql(fmt.Sprintf("CREATE INDEX IF NOT EXISTS another_%d ON items (shelf)", version%3))
	}) {
		if id, _, _ := strings.Cut(printed, " "); len(id) < len("1000") {
			seen = append(seen, id)
		}
	}
	h.equal("the lasting rows", slices.Sorted(slices.Values(seen)), slices.Sorted(slices.Values(strings.Fields(lines(lasting, func(i int) string { return fmt.Sprint(i) })))))
}

func TestAPageCannotGoOnFromAnIndexThatIsDropped(t *testing.T) {
	h := newHarness(t)
	h.sql("CREATE TABLE items (id INT PRIMARY KEY, shelf INT); INSERT INTO items VALUES (1, 1), (2, 1), (3, 1)")
	filter := h.equals("items", "shelf", 1)
	h.equal("the pages of a scan", h.pagesWhere("items", filter, 1, func() { h.sql("CREATE INDEX IF NOT EXISTS ON items (shelf)") }), []string{"1 | 1", "2 | 1", "3 | 1"})
	page, err := h.reader("items").PageWhere(t.Context(), filter, "", 1)
	h.must(err)
	h.sql("DROP INDEX items_shelf_idx")
	_, err = h.reader("items").PageWhere(t.Context(), filter, page.Next, 1)
	h.refused(err, problem.BadRequest, "start again")
}
