package mysql

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/testservices"
	"github.com/joinery/joinery/row"
)

func watch(t *testing.T, db *testservices.Database, extra with) connector.Monitor {
	t.Helper()
	values := with{"url": db.URL(), "username": db.Reader.Username, "password": db.Reader.Password}
	maps.Copy(values, extra)
	options := connector.NewOptions(values)
	m, err := Monitor(connector.Definition{Options: options, Pools: &pools})
	if err == nil {
		_, err = options.Check()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func list(t *testing.T, m connector.Monitor) []connector.Member {
	t.Helper()
	members, err := m.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return members
}

func TestAListAgreesWithDescribe(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		names := []string{"Users", "a.b", "it`s ${X}", "städte 表", "users"}
		for i, name := range names {
			db.Exec(t, fmt.Sprintf("CREATE TABLE %s (a INT UNSIGNED, b VARCHAR(9), secret TEXT, d DECIMAL(8, %d), e BIT(1), f TIMESTAMP(3) NULL, "+
				"g JSON, h ENUM('x'), i INT INVISIBLE, PRIMARY KEY (b, a))", row.QuoteName(name), i))
		}
		db.Exec(t, "CREATE TABLE with_unique (id INT NOT NULL UNIQUE); CREATE VIEW seen AS SELECT 1 AS one")
		exclude := `users\.secret`
		m := watch(t, db, with{"tables": ".*", table.ExcludeOption: exclude})
		members := list(t, m)
		var got []string
		for _, member := range members {
			got = append(got, member.Name)
			options := with{"table-name": member.Table.Set["table-name"]}
			if slices.Contains(member.Table.Inherit, table.ExcludeOption) {
				options[table.ExcludeOption] = exclude
			}
			if want := describe(t, open(t, db, options)); member.Err != nil || !reflect.DeepEqual(&member.Schema, want) {
				t.Errorf("%s has %v, %v\nwant %v", member.Name, member.Schema, member.Err, want)
			}
			if has := slices.Contains(row.Names(member.Schema.Columns), "secret"); member.Schema.Keyed() && has == (member.Name == "users") {
				t.Errorf("%s has the column secret: %v", member.Name, has)
			}
		}
		if !slices.Equal(got, append(names, "with_unique")) {
			t.Errorf("listed %q", got)
		}
		if again := list(t, m); !reflect.DeepEqual(again, members) {
			t.Errorf("the second list is %v\nthe first was %v", again, members)
		}
	})
}

func TestASwappedTableNeverLooksGone(t *testing.T) {
	t.Parallel()
	testservices.EachMySQL(t, func(t *testing.T, db *testservices.Database) {
		db.Exec(t, "CREATE TABLE stock (id INT PRIMARY KEY); CREATE TABLE copy LIKE stock")
		m := watch(t, db, with{"tables": "stock"})
		want := list(t, m)
		swapped := make(chan struct{})
		go func() {
			defer close(swapped)
			for range 60 {
				if _, err := db.DB().ExecContext(t.Context(), "RENAME TABLE stock TO old, copy TO stock, old TO copy"); err != nil {
					t.Error(err)
				}
			}
		}()
		for {
			if got := list(t, m); !reflect.DeepEqual(got, want) {
				t.Errorf("listed %v", got)
			}
			select {
			case <-swapped:
				return
			default:
			}
		}
	})
}
