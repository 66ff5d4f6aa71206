package enrich

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

func TestMain(m *testing.M) { testservices.Main(m) }

// TestRandomQueriesAgainstMySQL is TestRandomPipelines over every relational operator, with MySQL working out the rows.
func TestRandomQueriesAgainstMySQL(t *testing.T) {
	checkProperty(t, 30, func(t *trial) {
		p := newPipeline(t)
		j, g := newJudge(p), &twinGenerator{pipeline: p}
		p.generate = func(view string) naiveQuery { return j.judged(view, g.view(view)) }
		p.run(3, 30, func() {
			j.load()
			p.check()
		})
	})
}

// A judge keeps a pipeline's tables in MySQL too.
type judge struct {
	*pipeline
	conn   *sql.Conn
	loaded map[string]string
}

func newJudge(p *pipeline) *judge {
	conn, err := testservices.MySQL(p).DB().Conn(p.Context())
	p.h.must(err)
	p.Cleanup(func() { p.h.must(conn.Close()) })
	j := &judge{pipeline: p, conn: conn, loaded: map[string]string{}}
	// The judge should follow the definitions, and not rewrite the query.
	j.exec("SET sql_log_bin = 0, sql_mode = '', optimizer_switch = 'semijoin=off,materialization=off,derived_merge=off,derived_condition_pushdown=off,hash_set_operations=off'")
	for _, name := range pipelineTables {
		j.exec("CREATE TABLE `" + name + "` (c0 INT, c1 INT, c2 INT, arrival INT) ENGINE = MEMORY")
	}
	return j
}

func (j *judge) exec(statement string) {
	j.Helper()
	if _, err := j.conn.ExecContext(j.Context(), statement); err != nil {
		j.Fatalf("%v\nin: %s", err, statement)
	}
}

func (j *judge) load() {
	for _, name := range pipelineTables {
		var rows []string
		for i, r := range j.tables[name] {
			rows = append(rows, fmt.Sprintf("(%v, %v, %v, %d)", (*r)[0], (*r)[1], (*r)[2], i))
		}
		values := strings.ReplaceAll(strings.Join(rows, ", "), "<nil>", "NULL")
		if values == j.loaded[name] {
			continue
		}
		j.loaded[name] = values
		j.exec("DELETE FROM `" + name + "`")
		if values != "" {
			j.exec("INSERT INTO `" + name + "` VALUES " + values)
		}
	}
}

// judged returns a query whose rows MySQL works out.
func (j *judge) judged(view string, q twin) naiveQuery {
	j.do("in MySQL, %s is %s", view, q.mysql)
	return naiveQuery{sql: q.flink, rows: func() (result []naiveRow) {
		rows, err := j.conn.QueryContext(j.Context(), q.mysql)
		if err != nil {
			j.Fatalf("%v\nin: %s", err, q.mysql)
		}
		defer func() { j.h.must(rows.Close()) }()
		for rows.Next() {
			var values [3]sql.NullInt64
			j.h.must(rows.Scan(&values[0], &values[1], &values[2]))
			r := make(naiveRow, len(values))
			for i, v := range values {
				if v.Valid {
					r[i] = int(v.Int64)
				}
			}
			result = append(result, r)
		}
		j.h.must(rows.Err())
		return result
	}}
}
