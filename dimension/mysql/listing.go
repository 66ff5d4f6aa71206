package mysql

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

const (
	// maxMonitoredTables bounds the tables and views that one pattern may match.
	maxMonitoredTables = 10_000
	// settlePause lies between the two readings that must agree on a change.
	settlePause = 100 * time.Millisecond
)

// listing is what information_schema says of the names that match.
type listing map[string]entry

type entry struct {
	layout
	view, large bool
}

func (e entry) equal(other entry) bool {
	return e.view == other.view && e.large == other.large && slices.Equal(e.columns, other.columns) && slices.Equal(e.key, other.key)
}

// readSettled believes a change only once it has seen it twice. information_schema is no snapshot:
// while a table is altered or swapped by RENAME, it may leave out the table, its columns or its key.
func (m *monitor) readSettled(ctx context.Context, conn *sql.Conn) (listing, error) {
	first, err := m.read(ctx, conn)
	if err != nil || m.known != nil && maps.EqualFunc(first, m.known, entry.equal) {
		return first, err
	}
	if err := retry.Sleep(ctx, settlePause); err != nil {
		return nil, err
	}
	second, err := m.read(ctx, conn)
	if err != nil {
		return nil, err
	}
	settled := listing{}
	for _, reading := range []listing{first, second} {
		for name := range reading {
			settled[name] = m.known[name]
			if first[name].equal(second[name]) {
				settled[name] = second[name]
			}
		}
	}
	return settled, m.confirmLosses(ctx, conn, settled)
}

// confirmLosses asks by name after each table that has just vanished or lost its key. Such a question
// waits for a RENAME to finish.
func (m *monitor) confirmLosses(ctx context.Context, conn *sql.Conn, settled listing) error {
	for name, before := range m.known {
		now := settled[name]
		if lost := before.columns != nil && now.columns == nil || before.key != nil && now.key == nil; !lost || now.view {
			continue
		}
		var err error
		switch now.layout, err = m.table(name).readLayout(ctx, conn); serverError(err).Number {
		case 0:
			if err != nil {
				return err
			}
			settled[name] = now
		case errUnknownTable, errTableDenied:
			delete(settled, name)
		default:
			settled[name] = before
		}
	}
	return nil
}

// read takes three queries, however many tables there are.
func (m *monitor) read(ctx context.Context, conn *sql.Conn) (listing, error) {
	found, err := m.readNames(ctx, conn)
	if err != nil || len(found) == 0 {
		return found, err
	}
	// Naming the tables keeps MariaDB from opening all the others.
	where := " WHERE TABLE_SCHEMA = ? AND TABLE_NAME IN (?" + strings.Repeat(", ?", len(found)-1) + ")"
	args := []any{m.base.database}
	for name := range found {
		args = append(args, name)
	}
	columns, err := queryText(ctx, conn, "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME "+
		"FROM information_schema.COLUMNS"+where+" ORDER BY ORDINAL_POSITION", args...)
	if err != nil {
		return nil, err
	}
	found.add(columns, func(e *entry, cells []string) {
		e.columns = append(e.columns, tableColumn(cells[0], cells[1], cells[2]))
	})
	keys, err := queryText(ctx, conn, "SELECT TABLE_NAME, COLUMN_NAME "+
		"FROM information_schema.STATISTICS"+where+" AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX", args...)
	found.add(keys, func(e *entry, cells []string) { e.key = append(e.key, cells[0]) })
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

func (m *monitor) readNames(ctx context.Context, conn *sql.Conn) (listing, error) {
	records, err := queryText(ctx, conn,
		"SELECT TABLE_NAME, TABLE_TYPE, TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = ?", m.base.database)
	if err != nil {
		return nil, err
	}
	found := listing{}
	for _, record := range records {
		if name, kind := record[0], record[1]; m.pattern.MatchString(name) {
			found[name] = entry{view: kind != "BASE TABLE" && kind != systemVersioned, large: !m.base.anySize && isLarge(record[2])}
		}
	}
	if len(found) > maxMonitoredTables {
		return nil, problem.New(problem.BadSQL, "'tables' matches %d tables, and a monitor follows at most %d; narrow the pattern",
			len(found), maxMonitoredTables)
	}
	return found, nil
}
