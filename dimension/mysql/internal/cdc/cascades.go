// MariaDB, and MySQL before 9.6, do not log what a foreign key's ON DELETE or ON UPDATE does to the child table. A table
// therefore also watches the tables whose changes can cascade to it, and is read again after such a change.

package cdc

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
)

// maxAncestors bounds the tables whose foreign keys are read for one table. Those beyond it count as hidden.
const maxAncestors = 1000

// tableName is a database and a table.
type tableName = [2]string

func foldName(database, name string) tableName {
	return tableName{strings.ToLower(database), strings.ToLower(name)}
}

// ancestry says which changes to other tables, or to the table itself, can cascade to a table.
type ancestry struct {
	// byName has names in lower case, as the server may log them.
	byName map[tableName][]*ancestor
	// These say that a cascade may come through a table whose foreign keys the account cannot see, and so from any table.
	anyDelete, anyUpdate bool
}

func newAncestry() *ancestry { return &ancestry{byName: map[tableName][]*ancestor{}} }

// ancestor is a table whose deletes matter, or whose updates of some columns do.
type ancestor struct {
	name    tableName
	deletes bool
	// columns are in lower case. anyColumn stands for all of them.
	columns []string
	found   *definition
}

const anyColumn = ""

func (a *ancestor) watchesAny(columns []string) bool {
	return len(a.columns) > 0 && slices.ContainsFunc(columns, func(column string) bool {
		return column == anyColumn || slices.Contains(a.columns, column) || slices.Contains(a.columns, anyColumn)
	})
}

// readAncestry follows foreign keys upwards from the shards, until no more changes are found to matter.
func readAncestry(ctx context.Context, conn *mysqlconn.Conn, shards []*table.Source) (*ancestry, error) {
	all := newAncestry()
	var queue []*ancestor
	for _, shard := range shards {
		queue = append(queue, &ancestor{name: tableName{shard.Database, shard.Name}, deletes: true, columns: []string{anyColumn}})
	}
	for len(queue) > 0 {
		child := queue[0]
		queue = queue[1:]
		if child.found == nil && len(all.byName) > maxAncestors {
			child.found = &definition{hidden: true, versioned: true}
		} else if child.found == nil {
			found, err := readDefinition(ctx, conn, child.name)
			if err != nil {
				return nil, err
			}
			child.found = found
		}
		if child.found.hidden {
			all.anyDelete = true
			all.anyUpdate = all.anyUpdate || len(child.columns) > 0 || child.found.versioned
		}
		for _, key := range child.found.foreignKeys {
			if parent := all.follow(child, key); parent != nil {
				queue = append(queue, parent)
			}
		}
	}
	return all, nil
}

// follow notes which of a parent's changes matter to child through a key. It returns the parent if that is more than before.
func (all *ancestry) follow(child *ancestor, key foreignKey) *ancestor {
	keyMatters := child.watchesAny(key.columns)
	deletes := key.onDelete == "CASCADE" && child.deletes || strings.HasPrefix(key.onDelete, "SET") && keyMatters
	updates := keyMatters && (key.onUpdate == "CASCADE" || strings.HasPrefix(key.onUpdate, "SET"))
	if !deletes && !updates {
		return nil
	}
	folded := foldName(key.parent[0], key.parent[1])
	at := slices.IndexFunc(all.byName[folded], func(a *ancestor) bool { return a.name == key.parent })
	if at < 0 {
		at = len(all.byName[folded])
		all.byName[folded] = append(all.byName[folded], &ancestor{name: key.parent})
	}
	parent := all.byName[folded][at]
	grew := deletes && !parent.deletes
	parent.deletes = parent.deletes || deletes
	for _, column := range key.referenced {
		if updates && !slices.Contains(parent.columns, column) {
			parent.columns = append(parent.columns, column)
			grew = true
		}
	}
	if !grew {
		return nil
	}
	return parent
}

func (all *ancestry) isEmpty() bool { return len(all.byName) == 0 && !all.anyDelete }

func (all *ancestry) watches(database, name string) bool {
	return all.anyDelete || len(all.byName) > 0 && all.byName[foldName(database, name)] != nil
}

func (all *ancestry) isNamedIn(statement *binlog.Statement) bool {
	for name := range all.byName {
		if statement.Reaches(name[0]) && (statement.Names(name[1]) || statement.DropsDatabase()) {
			return true
		}
	}
	return false
}

func (all *ancestry) databases() (databases []string) {
	for _, ancestors := range all.byName {
		for _, a := range ancestors {
			databases = append(databases, a.name[0])
		}
	}
	slices.Sort(databases)
	return slices.Compact(databases)
}

// cascades reports whether rows may have cascaded to the table, whose own names isOwn knows.
func (all *ancestry) cascades(rows *binlog.Rows, isOwn func(database, name string) bool) bool {
	if rows.Kind == binlog.Insert || rows.CascadesLogged || all.isEmpty() {
		return false
	}
	if all.anyUpdate || all.anyDelete && rows.Kind == binlog.Delete {
		isKnown := func(database, name string) bool {
			return isOwn(database, name) || all.byName[foldName(database, name)] != nil
		}
		if rows.MayCascadeTo(isKnown) {
			return true
		}
	}
	return slices.ContainsFunc(all.byName[foldName(rows.Database, rows.Table)], func(a *ancestor) bool { return a.cascades(rows) })
}

func (a *ancestor) cascades(rows *binlog.Rows) bool {
	if rows.Kind == binlog.Delete {
		return a.deletes
	}
	if a.found.versioned && a.deletes { // a delete is logged as an update
		return true
	}
	return slices.ContainsFunc(a.columns, func(column string) bool { return a.mayChange(rows, column) })
}

func (a *ancestor) mayChange(rows *binlog.Rows, column string) bool {
	at := slices.IndexFunc(rows.Names, func(name []byte) bool { return strings.ToLower(string(name)) == column })
	if len(rows.Changes) == 0 {
		return true
	}
	if len(rows.Names) == 0 && len(rows.Changes[0].Before) == len(a.found.columns) {
		at = slices.Index(a.found.columns, column)
	}
	return at < 0 || slices.ContainsFunc(rows.Changes, func(c binlog.Change) bool { return !reflect.DeepEqual(c.Before[at], c.After[at]) })
}
