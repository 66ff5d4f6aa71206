package mysql

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// maxMonitoredTables bounds the tables and views that one pattern may match.
	maxMonitoredTables = 10_000
	// confirmPause lies between the two readings that must agree on a change.
	confirmPause = 100 * time.Millisecond
)

// listing is what information_schema says of the names that match.
type listing map[string]entry

type entry struct {
	table.Layout
	view, tooLarge bool
}

func (e entry) equal(other entry) bool {
	return e.view == other.view && e.tooLarge == other.tooLarge && slices.Equal(e.Columns, other.Columns) && slices.Equal(e.Key, other.Key)
}

// readConfirmed accepts a change only once it has seen it twice. information_schema is no snapshot:
// while a table is altered or swapped by RENAME, it may leave out the table, its columns or its key.
func (m *monitor) readConfirmed(ctx context.Context, conn *mysqlconn.Conn) (listing, error) {
	first, err := m.read(ctx, conn)
	if err != nil || m.known != nil && maps.EqualFunc(first, m.known, entry.equal) {
		return first, err
	}
	if err := retry.Sleep(ctx, confirmPause); err != nil {
		return nil, err
	}
	second, err := m.read(ctx, conn)
	if err != nil {
		return nil, err
	}
	confirmed := listing{}
	for _, reading := range []listing{first, second} {
		for name := range reading {
			confirmed[name] = m.known[name]
			if first[name].equal(second[name]) {
				confirmed[name] = second[name]
			}
		}
	}
	return confirmed, m.confirmLosses(ctx, conn, confirmed)
}

// confirmLosses asks by name after each table that has just vanished or lost its key. Such a question
// waits for a RENAME to finish.
func (m *monitor) confirmLosses(ctx context.Context, conn *mysqlconn.Conn, confirmed listing) error {
	for name, before := range m.known {
		now := confirmed[name]
		if lost := before.Columns != nil && now.Columns == nil || before.Key != nil && now.Key == nil; !lost || now.view {
			continue
		}
		var err error
		now.Layout, err = m.table(name).ReadLayout(ctx, conn)
		switch mysqlconn.Code(err) {
		case 0:
			if err != nil {
				return err
			}
			confirmed[name] = now
		case mysqlconn.CodeUnknownTable, mysqlconn.CodeTableDenied:
			delete(confirmed, name)
		default:
			confirmed[name] = before
		}
	}
	return nil
}

// read takes three queries, however many tables there are.
func (m *monitor) read(ctx context.Context, conn *mysqlconn.Conn) (listing, error) {
	found, err := m.readNames(ctx, conn)
	if err != nil || len(found) == 0 {
		return found, err
	}
	// Naming the tables keeps MariaDB from opening all the others.
	where := " WHERE TABLE_SCHEMA = ? AND TABLE_NAME IN (?" + strings.Repeat(", ?", len(found)-1) + ")"
	args := []any{m.database}
	for name := range found {
		args = append(args, name)
	}
	columns, err := conn.Query(ctx, "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME "+
		"FROM information_schema.COLUMNS"+where+" ORDER BY ORDINAL_POSITION", args...)
	if err != nil {
		return nil, err
	}
	found.add(columns, func(e *entry, cells []string) {
		e.Columns = append(e.Columns, sqltype.Parse(cells[0], cells[1], cells[2]))
	})
	keys, err := conn.Query(ctx, "SELECT TABLE_NAME, COLUMN_NAME "+
		"FROM information_schema.STATISTICS"+where+" AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX", args...)
	found.add(keys, func(e *entry, cells []string) { e.Key = append(e.Key, cells[0]) })
	return found, err
}

// add hands each record to the entry that its first cell names. The server may have ignored case in choosing them.
func (l listing) add(records [][]string, to func(e *entry, cells []string)) {
	for _, record := range records {
		if e, listed := l[record[0]]; listed && !e.view {
			to(&e, record[1:])
			l[record[0]] = e
		}
	}
}

func (m *monitor) readNames(ctx context.Context, conn *mysqlconn.Conn) (listing, error) {
	records, err := conn.Query(ctx,
		"SELECT TABLE_NAME, TABLE_TYPE, TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = ?", m.database)
	if err != nil {
		return nil, err
	}
	found := listing{}
	for _, record := range records {
		if name, kind := record[0], record[1]; m.pattern.MatchString(name) {
			rows, _ := strconv.ParseUint(record[2], 10, 64) // a view has none
			found[name] = entry{view: kind != "BASE TABLE" && kind != table.SystemVersioned, tooLarge: !m.anySize && rows > table.MaxUnaskedRows}
		}
	}
	if len(found) > maxMonitoredTables {
		return nil, problem.New(problem.BadSQL, "'tables' matches %d tables, and a monitor follows at most %d; narrow the pattern",
			len(found), maxMonitoredTables)
	}
	return found, nil
}
