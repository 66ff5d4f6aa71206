package sink

import (
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A layout is how some columns of a schema are written to a table, as that is now defined.
type layout struct {
	table  string
	schema *row.Schema
	// stored has the table's column for each of the schema's, or nil for one that is not written.
	stored  []*column
	written []int
	// otherUnique lists the unique indexes through which a row could meet that of another key.
	otherUnique []uniqueIndex

	zone               *time.Location
	maxPacket, maxRows int
}

// fit checks that the table can take the named columns.
func (l *layout) fit(table *definition, named []int) error {
	l.stored = make([]*column, len(l.schema.Columns))
	for _, c := range named {
		name := l.schema.Columns[c].Name
		switch stored := table.column(name); {
		case stored == nil:
			return problem.New(problem.SourceFailed, "MySQL table %s has no column %s that the account may write", l.table, row.QuoteName(name))
		case !stored.generated:
			l.stored[c], l.written = stored, append(l.written, c)
		case l.isKey(c):
			return unfit("the key column %s of MySQL table %s is generated, so it cannot be written", row.QuoteName(name), l.table)
		}
	}
	if !l.schema.Keyed() {
		return nil
	}
	return l.fitKey(table)
}

// fitKey refuses a table in which one key could have several rows, or several keys one.
func (l *layout) fitKey(table *definition) error {
	matched := false
	for _, index := range table.unique {
		lacks := func(c int) bool { return !slices.Contains(index.columns, l.stored[c].name) }
		if !index.partial && !slices.ContainsFunc(l.schema.Key, lacks) {
			matched = matched || len(index.columns) == len(l.schema.Key)
		} else {
			l.otherUnique = append(l.otherUnique, index)
		}
	}
	if !matched {
		return unfit("MySQL table %s has no primary or unique key on exactly the sink's key (%s), with each column whole; "+
			"add one, or declare the PRIMARY KEY that the table has", l.table, l.list(l.schema.Key, l.name))
	}
	return nil
}

func (l *layout) isKey(c int) bool { return slices.Contains(l.schema.Key, c) }

func (l *layout) name(c int) string { return row.QuoteName(l.schema.Columns[c].Name) }

func (l *layout) list(columns []int, spell func(c int) string) string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = spell(c)
	}
	return strings.Join(items, ", ")
}

// insert adds rows, and fails on any that is there.
func (l *layout) insert() *template {
	return &template{head: "INSERT INTO " + l.table + " (" + l.list(l.written, l.name) + ") VALUES ", columns: l.written}
}

// upsert adds or updates rows. MySQL updates whichever row it meets in any unique index, under the index's collation.
// So the first assignment changes nothing, but fails the statement by an overflow if that row has another key.
func (l *layout) upsert() *template {
	var same []string
	for _, c := range l.schema.Key {
		same = append(same, l.exact(c, l.name(c))+" <=> "+l.exact(c, "VALUES("+l.name(c)+")"))
	}
	form, first := l.insert(), l.name(l.schema.Key[0])
	form.tail = " ON DUPLICATE KEY UPDATE " + first + " = IF(~0 + (NOT (" + strings.Join(same, " AND ") + ")), " + first + ", " + first + ")"
	for _, c := range l.written {
		if !l.isKey(c) {
			form.tail += ", " + l.name(c) + " = VALUES(" + l.name(c) + ")"
		}
	}
	return form
}

// byKey completes a DELETE or an UPDATE with a condition that finds the rows of exactly the given keys.
func (l *layout) byKey(head string) *template {
	key := l.schema.Key
	form := &template{head: head + " WHERE (" + l.list(key, l.name) + ") IN (", tail: ")", columns: key}
	if slices.ContainsFunc(key, l.isCollated) {
		// The first list uses the index, and the second leaves out keys that only the collation takes for equal.
		form.again = ") AND (" + l.list(key, func(c int) string { return l.exact(c, l.name(c)) }) + ") IN ("
	}
	return form
}

func (l *layout) isCollated(c int) bool {
	return l.schema.Columns[c].Type.Kind.IsText() && l.stored[c].isText()
}

// exact makes an expression of a key column's type compare as Joinery compares that column.
func (l *layout) exact(c int, expression string) string {
	if !l.isCollated(c) {
		return expression
	}
	return "CAST(CONVERT(" + expression + " USING utf8mb4) AS BINARY)"
}
