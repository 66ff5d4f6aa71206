package cdc

import (
	"reflect"
	"strings"
	"testing"

	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
)

func TestForeignKeysAreReadWhateverTheirNames(t *testing.T) {
	got := parseForeignKeys("shop", "CONSTRAINT `x` FOREIGN KEY (`A`, `b``)`) REFERENCES `my.db`.`T` (`c`, `d`) ON UPDATE CASCADE,\n"+
		`CONSTRAINT "y" FOREIGN KEY ("e") REFERENCES "u""" ("f") ON DELETE SET NULL ON UPDATE NO ACTION`)
	want := []foreignKey{
		{tableName{"my.db", "T"}, []string{"a", "b`)"}, []string{"c", "d"}, "", "CASCADE"},
		{tableName{"shop", `u"`}, []string{"e"}, []string{"f"}, "SET NULL", "NO ACTION"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("keys = %q", got)
	}
}

// By default the log does not name the columns, as it does on the tests' servers.
func TestAParentsKeyIsFoundByItsPlace(t *testing.T) {
	parent := &ancestor{columns: []string{"id"}, found: &definition{columns: []string{"note", "id"}}}
	for _, c := range []struct {
		before, after []any
		want          bool
	}{
		{[]any{1, []byte("a")}, []any{2, []byte("a")}, false},
		{[]any{1, []byte("a")}, []any{1, []byte("A")}, true},
		{[]any{1, 5, 5}, []any{2, 5, 5}, true},
	} {
		if got := parent.cascades(&binlog.Rows{Changes: []binlog.Change{{Before: c.before, After: c.after}}}); got != c.want {
			t.Errorf("%v to %v cascades: %v", c.before, c.after, got)
		}
	}
}

// The settings are global, so changing them on the shared servers would disturb other tests.
func TestCDCNamesTheWrongSetting(t *testing.T) {
	for want, s := range map[string]logStatus{
		"binlog_format is MIXED":      {format: "MIXED", rowImage: "FULL"},
		"binlog_row_image is MINIMAL": {format: "ROW", rowImage: "MINIMAL"},
		"it is a replica":             {format: "ROW", rowImage: "FULL", appliesUnlogged: true},
		"binlog_do_db":                {format: "ROW", rowImage: "FULL", logged: "a,b"},
		"binlog_ignore_db":            {format: "ROW", rowImage: "FULL", unlogged: "a,shop"},
	} {
		if got := s.fault("shop"); !strings.HasPrefix(got, want) {
			t.Errorf("fault = %q, want %q", got, want)
		}
	}
}
