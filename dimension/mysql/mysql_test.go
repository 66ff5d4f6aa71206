package mysql

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func scanWith(t testing.TB, d connector.Dimension, schema *row.Schema, emit func(*row.Batch) error) error {
	_, err := d.Scan(t.Context(), connector.Scan{Schema: schema}, emit)
	return err
}

func number(name string) row.Column { return row.Column{Name: name, Type: row.IntType} }

func TestKeysAreInferredWhereAllTheirColumnsAreRead(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE fees (a INT, b INT, c INT NOT NULL, PRIMARY KEY (b, a)); CREATE VIEW v AS SELECT * FROM fees")
		for _, c := range []struct {
			source   with
			declared []row.Column
			key      []int
		}{
			{with{"table-name": "fees"}, nil, []int{1, 0}},
			{with{"table-name": db.Name + ".`fees`"}, []row.Column{number("B"), number("A")}, []int{0, 1}},
			{with{"table-name": "fees"}, []row.Column{number("a"), number("c")}, nil},
			{with{"table-name": "v"}, nil, nil},
			{with{"query": "WITH f AS (SELECT * FROM fees) SELECT * FROM f"}, nil, nil},
		} {
			if schema := describe(t, open(t, db, c.source, c.declared...)); !slices.Equal(schema.Key, c.key) || schema.Keyed() != (c.key != nil) {
				t.Errorf("%v %v: key = %v, want %v", c.source, c.declared, schema.Key, c.key)
			}
		}
	})
}

func TestFaultsInADefinitionAreNamed(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY, visits INT)")
		for _, c := range []struct {
			source   with
			declared []row.Column
			want     string
		}{
			{with{"table-name": "usres"}, nil, "did you mean users?"},
			{with{"table-name": "users; DROP TABLE users"}, nil, "does not exist"},
			{with{"table-name": "users"}, []row.Column{number("vists")}, "did you mean visits?"},
			{with{"table-name": "users"}, []row.Column{{Name: "id", Type: row.DateType}}, "declare it as INT"},
			{with{"table-name": "users", "url": "jdbc:mysql://" + db.Addr + "/nowhere"}, nil, "nowhere"},
			{with{"query": "SELECT nope FROM users"}, nil, "nope"},
			{with{"query": "SELECT id, id FROM users"}, nil, "Duplicate column"},
			{with{"query": "DELETE FROM users"}, nil, "syntax"},
		} {
			_, err := open(t, db, c.source, c.declared...).Describe(t.Context())
			wantProblem(t, err, problem.BadSQL, c.want)
		}
	})
}

func TestAHugeTableMustBeAskedFor(t *testing.T) {
	t.Parallel()
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE huge (n TINYINT) ENGINE MyISAM SELECT 1 AS n FROM seq_1_to_5000001")
	_, err := open(t, db, with{"table-name": "huge"}).Describe(t.Context())
	wantProblem(t, err, problem.BadSQL, "over 5000000 rows", "'lookup.cache' = 'FULL'")
	describe(t, open(t, db, with{"table-name": "huge", "lookup.cache": "full"}))

	wantProblem(t, list(t, watch(t, db, with{"tables": "huge"}))[0].Err, problem.BadSQL, "`huge`", "'lookup.cache' = 'FULL'")
	if err := list(t, watch(t, db, with{"tables": "huge", "lookup.cache": "full"}))[0].Err; err != nil {
		t.Errorf("a monitor that asks for it gets %v", err)
	}
}

func TestScansFollowAnAlteredTable(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY, age INT); INSERT INTO users VALUES (1, 31)")
		d := open(t, db, with{"table-name": "users"})
		schema := describe(t, d)
		db.Exec(t, "ALTER TABLE users ADD added INT FIRST, MODIFY age DECIMAL(5,2)")
		wantRows(t, d, schema, "1,31")
		db.Exec(t, "ALTER TABLE users DROP age")
		_, err := scanRows(t, d, schema)
		wantProblem(t, err, problem.SourceFailed, "no longer has the column `age`")
		db.Exec(t, "DROP TABLE users")
		_, err = scanRows(t, d, schema)
		wantProblem(t, err, problem.SourceFailed, "users")
	})
}

func TestAScanIsOneVersionOrAnError(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		fill(t, db, 3)
		relay := testservices.NewRelay(t, db.Addr)
		// Wide rows keep the result from fitting in the sockets' buffers.
		d := open(t, db.Through(relay), with{"query": "SELECT id, REPEAT(name, 120) AS wide FROM big"})
		schema := describe(t, d)

		err := scanWith(t, d, schema, func(*row.Batch) error { relay.Cut(); return nil })
		wantProblem(t, err, problem.SourceFailed, "cut")
		if !errors.Is(err, dimension.ErrUnreachable) {
			t.Errorf("a cut is not unreachable: %v", err)
		}
		relay.Restore()

		stop := errors.New("stop")
		if err := scanWith(t, d, schema, func(*row.Batch) error { return stop }); !errors.Is(err, stop) {
			t.Errorf("emit's error became %v", err)
		}

		rows := 0
		err = scanWith(t, d, schema, func(batch *row.Batch) error {
			if rows == 0 {
				db.Exec(t, "DELETE FROM big")
			}
			rows += batch.Len()
			return nil
		})
		if err != nil || rows != 4096 {
			t.Errorf("read %d rows, %v; want all 4096 from before the delete", rows, err)
		}

		relay.Cut()
		relay.Restore()
		wantRows(t, d, schema)
	})
}

func TestASilentServerIsUnreachable(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	url := fmt.Sprintf("jdbc:mysql://%s/shop?connectTimeout=100", listener.Addr())
	_, err = open(t, &testservices.Database{}, with{"url": url, "username": "u", "table-name": "t"}).Describe(t.Context())
	wantProblem(t, err, problem.SourceFailed, "did not answer")
	if !errors.Is(err, dimension.ErrUnreachable) {
		t.Errorf("%v is not unreachable", err)
	}
}

func TestTablesShareABoundedPool(t *testing.T) {
	t.Parallel()
	const maxConnections = 8
	db, factory := testservices.MariaDB(t), Factory(nil)
	schema := &row.Schema{Columns: []row.Column{number("id")}}
	var group sync.WaitGroup
	var ids sync.Map
	for range 3 * maxConnections {
		d := define(t, factory, db, with{"query": "SELECT CONNECTION_ID() + SLEEP(0.02) AS id"}, *schema)
		group.Go(func() {
			rows, err := scanRows(t, d, schema)
			if err != nil {
				t.Error(err)
			}
			ids.Store(strings.Join(rows, ""), true)
		})
	}
	group.Wait()
	used := 0
	for range ids.Range {
		used++
	}
	if used > maxConnections {
		t.Errorf("%d connections were used", used)
	}
}

func TestANewServerStartsFromRedisOnlyIfMySQLIsUnreachable(t *testing.T) {
	t.Parallel()
	cache, err := redis.Open(testservices.Redis(t).URL)
	if err != nil {
		t.Fatal(err)
	}
	defer cache.Close()
	db := testservices.MariaDB(t)
	db.Exec(t, "CREATE TABLE cities (name VARCHAR(9) PRIMARY KEY) COLLATE latin1_swedish_ci; INSERT INTO cities VALUES ('Oslo')")
	relay := testservices.NewRelay(t, db.Addr)
	newServer := func(password string) connector.Dimension {
		return define(t, Factory(cache), db.Through(relay), with{"table-name": "cities", "password": password}, row.Schema{})
	}
	first := newServer(db.Reader.Password)
	wantRows(t, first, describe(t, first), `"Oslo"`)
	_ = first.Close()

	relay.Cut()
	second := newServer(db.Reader.Password)
	schema := describe(t, second)
	wantRows(t, second, schema, `"Oslo"`)
	if c := schema.Columns[0].Type.Collation; string(c.AppendKey(nil, "OSLO")) != string(c.AppendKey(nil, "oslo")) {
		t.Error("the collation did not come through Redis")
	}
	_, err = newServer("wrong-secret").Describe(t.Context())
	wantProblem(t, err, problem.SourceFailed)

	relay.Restore()
	db.Exec(t, "ALTER USER '"+db.Reader.Username+"'@'%' IDENTIFIED BY 'changed'")
	_, err = newServer(db.Reader.Password).Describe(t.Context())
	wantProblem(t, err, problem.SourceFailed, "refused the account")
	if strings.Contains(fmt.Sprint(err), db.Reader.Password) {
		t.Errorf("%v holds the password", err)
	}
}
