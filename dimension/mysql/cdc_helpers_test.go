package mysql

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/cdc"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/codec"
	"github.com/joinery/joinery/internal/testservices"
)

// cdcEngine is an engine beside a database whose Reader may read the binlog.
type cdcEngine struct {
	*enrich.Engine
	t   *testing.T
	db  *testservices.Database
	dir string
	// visibilityTimeout is an hour unless it is set, so that a test can tell a rescan from its absence.
	visibilityTimeout time.Duration
}

func eachCDCEngine(t *testing.T, tables string, test func(e *cdcEngine)) {
	testservices.EachMySQLAtOnce(t, func(t *testing.T, db *testservices.Database) { test(newCDCEngine(t, db, tables)) })
}

func newCDCEngine(t *testing.T, db *testservices.Database, tables string) *cdcEngine {
	db.Exec(t, tables+"; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+db.Reader.Username)
	e := &cdcEngine{t: t, db: db, dir: t.TempDir()}
	e.start()
	t.Cleanup(func() { e.must(e.Close()) })
	return e
}

func (e *cdcEngine) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *cdcEngine) start() {
	factory := CDCFactory(nil)
	openTable, patience := factory.Open, cmp.Or(e.visibilityTimeout, time.Hour)
	factory.Open = func(def connector.Definition) (connector.Table, error) {
		table, err := openTable(def)
		if whole, ok := table.Dimension.(*cdc.Table); ok {
			whole.VisibilityTimeout = patience
		} else if cached, ok := table.Lookup.(*cdc.Lookup); ok {
			cached.VisibilityTimeout = patience
		}
		return table, err
	}
	var err error
	e.Engine, err = enrich.Open(enrich.Config{
		Dir: e.dir, Logger: slog.New(slog.DiscardHandler), Monitor: Monitor,
		Connectors: map[string]connector.Factory{"jdbc": Factory(nil), cdcConnector: factory},
	})
	e.must(err)
}

func (e *cdcEngine) try(script string) ([]enrich.Result, error) {
	return e.Exec(e.t.Context(), enrich.Script{SQL: script})
}

func (e *cdcEngine) sql(script string) []enrich.Result {
	e.t.Helper()
	results, err := e.try(script)
	e.must(err)
	return results
}

func (e *cdcEngine) change(statements string) {
	e.t.Helper()
	e.db.Exec(e.t, statements)
}

// changeUnlogged makes a change that only a rescan can find. A test that calls it must not be parallel, since some
// of those that are bring on a rescan of every table of the server.
func (e *cdcEngine) changeUnlogged(statements string) {
	e.t.Helper()
	e.change("SET sql_log_bin = 0; " + statements + "; SET sql_log_bin = 1")
}

func (e *cdcEngine) options() string {
	host, port, _ := net.SplitHostPort(e.db.Addr)
	return fmt.Sprintf("'connector' = 'mysql-cdc', 'hostname' = '%s', 'port' = '%s', 'database-name' = '%s', "+
		"'username' = '%s', 'password' = '%s'", host, port, e.db.Name, e.db.Reader.Username, e.db.Reader.Password)
}

func (e *cdcEngine) definition(table, extra string) string {
	return fmt.Sprintf("CREATE TABLE %s WITH (%s, 'table-name' = '%[1]s'%[3]s)", table, e.options(), extra)
}

// follow creates a table, and waits until no rescan of its start is left.
func (e *cdcEngine) follow(table string) {
	e.t.Helper()
	e.sql(e.definition(table, ""))
	e.awaitCurrent()
}

func (e *cdcEngine) status(table string) enrich.Status {
	info, err := e.Info(enrich.KindTable, table)
	e.must(err)
	return info.Status
}

func (e *cdcEngine) eventually(what string, holds func() bool) {
	e.t.Helper()
	for deadline := time.Now().Add(15 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.t.Fatalf("never true: %s; tables: %+v", what, e.List(enrich.KindTable))
		}
	}
}

func (e *cdcEngine) awaitCurrent() {
	e.t.Helper()
	now := time.Now()
	e.eventually("every table is current", func() bool {
		return !slices.ContainsFunc(e.List(enrich.KindTable), func(table enrich.Info) bool {
			return table.Connector == cdcConnector && table.Status.RefreshInterval > 0 && table.Status.RefreshedAt.Before(now)
		})
	})
}

func (e *cdcEngine) rows(query string) (rows []string) {
	results, err := e.try(query)
	if err != nil {
		return []string{err.Error()}
	}
	for _, values := range results[0].Rows {
		var text []byte
		for i, v := range values {
			text = codec.AppendJSON(append(text, ','), &results[0].Columns[i].Type, v, codec.Style{})
		}
		rows = append(rows, string(text[1:]))
	}
	slices.Sort(rows)
	return rows
}

func (e *cdcEngine) awaitRows(table string, want ...string) {
	e.t.Helper()
	var got []string
	defer func() {
		if e.t.Failed() {
			e.t.Logf("%s has %s", table, strings.Join(got, " | "))
		}
	}()
	e.eventually(table+" has "+strings.Join(want, " | "), func() bool {
		got = e.rows("SELECT * FROM " + table)
		return slices.Equal(got, want)
	})
}

// awaitInTime is awaitRows for rows that MySQL already has. It fails if the table claims to be current without them.
func (e *cdcEngine) awaitInTime(table string, want ...string) {
	e.t.Helper()
	since := time.Now()
	e.eventually(table+" has "+strings.Join(want, " | "), func() bool {
		current, got := e.status(table).RefreshedAt.After(since), e.rows("SELECT * FROM "+table)
		if current && !slices.Equal(got, want) {
			e.t.Fatalf("%s claims to be current with %q, want %q", table, got, want)
		}
		return slices.Equal(got, want)
	})
}

// followBoth creates a table, and another named cached that looks up the same by id.
func (e *cdcEngine) followBoth(table string) {
	e.t.Helper()
	e.sql("CREATE TABLE cached WITH (" + e.options() + ", 'table-name' = '" + table + "', 'lookup.cache.ttl' = '1 h')")
	e.follow(table)
}

// awaitCached waits for the rows in the cache of followBoth. Their ids must be from 1 to 4.
func (e *cdcEngine) awaitCached(want ...string) {
	e.t.Helper()
	e.eventually("the cache has "+strings.Join(want, " | "), func() bool {
		return slices.Equal(want, e.rows(
			"SELECT c.* FROM (VALUES (1), (2), (3), (4)) AS v (id) JOIN cached FOR SYSTEM_TIME AS OF PROCTIME() AS c ON c.id = v.id"))
	})
}

func (e *cdcEngine) awaitBoth(table string, want ...string) {
	e.t.Helper()
	e.awaitInTime(table, want...)
	e.awaitCached(want...)
}

func (e *cdcEngine) wantRefusal(script string, parts ...string) {
	e.t.Helper()
	_, err := e.try(script)
	if err == nil || strings.Contains(err.Error(), e.db.Reader.Password) ||
		slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		e.t.Errorf("error = %v, want one with %q", err, parts)
	}
}
