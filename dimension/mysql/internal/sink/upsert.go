package sink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/row"
)

// maxLeftOut bounds how many refused keys of one transaction are left out so that the others can go together.
const maxLeftOut = 20

// A refusedRow is a row's fault, with the row.
type refusedRow struct {
	error
	values []row.Value
}

func (r refusedRow) Unwrap() error { return r.error }

// upsert writes changes by their key, and returns how many from the start are committed.
func (s *sink) upsert(ctx context.Context, conn *sql.Conn, schema *row.Schema, named []int, changes []changelog.Change) (int, error) {
	commit := func(changes []changelog.Change) error {
		return transact(ctx, conn, func() error {
			seen, err := s.readStatus(ctx, conn) // this comes first, so that the indexes stay as they are read next
			if err != nil {
				return err
			}
			l, err := s.layout(ctx, conn, schema, named)
			if err != nil {
				return err
			}
			if err := s.checkDestination(l, seen, len(changes) > 0); err != nil {
				return err
			}
			// The spellings are saved before the commit, so that they cover every key that the table may have.
			spelled := spellings{}
			if seen.hasRows {
				maps.Copy(spelled, s.destination.Spellings)
			}
			if err := (&upserter{l, conn, &s.Target, spelled}).apply(ctx, changes); err != nil || len(spelled) == 0 {
				return err
			}
			s.destination.Spellings = spelled
			return s.saveDestination()
		})
	}
	if len(changes) == 0 {
		return 0, commit(nil)
	}
	for written := 0; ; {
		n, err := isolate(changes[written:], commit)
		written += n
		if mysqlconn.Code(err) != mysqlconn.CodeDuplicate {
			return written, err
		}
		n, err = commitTogether(schema, changes[written:], commit, err)
		written += n
		if err != nil {
			return written, err
		}
	}
}

// commitTogether is for a first change that was refused by itself, for the given cause. Another change of its transaction may
// free the value that it needs, so all of those are committed with it, except any that are refused too.
func commitTogether(schema *row.Schema, changes []changelog.Change, commit func([]changelog.Change) error, cause error) (int, error) {
	if end := slices.IndexFunc(changes, func(c changelog.Change) bool { return c.Seq != changes[0].Seq }); end >= 0 {
		changes = changes[:end]
	}
	written, rest := len(changes), slices.Clone(changes)
	for range maxLeftOut {
		err := commit(rest)
		if err == nil {
			return written, nil
		}
		refused, ok := errors.AsType[refusedRow](err)
		if !ok {
			return 0, err
		}
		key := string(row.AppendKey(nil, refused.values, schema.Key))
		hasKey := func(c changelog.Change) bool { return string(row.AppendKey(nil, c.Row, schema.Key)) == key }
		written, rest = min(written, slices.IndexFunc(changes, hasKey)), slices.DeleteFunc(rest, hasKey)
		if written == 0 {
			break
		}
	}
	return 0, cause
}

// An upserter applies changes within one transaction of the server.
type upserter struct {
	*layout
	conn    *sql.Conn
	target  *Target
	spelled spellings
}

// apply deletes first, which frees the unique values of the deleted rows.
func (u *upserter) apply(ctx context.Context, changes []changelog.Change) error {
	deleted, written := netEffect(u.schema, changes)
	// A key that cannot be stored has no row, and could match that of another.
	deleted = slices.DeleteFunc(deleted, func(values []row.Value) bool {
		return u.checkKey(values) != nil || u.checkSpelling(u.spelled, values, false) != nil
	})
	for _, values := range written {
		if err := u.checkKey(values); err != nil {
			return refusedRow{err, values}
		}
		if err := u.checkSpelling(u.spelled, values, true); err != nil {
			return refusedRow{err, values}
		}
	}
	remove, upsert := u.byKey("DELETE FROM "+u.table), u.upsert()
	err := u.inBulk(ctx, remove, deleted, func(values []row.Value) error { return u.execute(ctx, u.conn, remove, values) })
	if err != nil {
		return err
	}
	var blocked [][]row.Value
	err = u.inBulk(ctx, upsert, written, func(values []row.Value) error {
		err := u.put(ctx, values)
		if mysqlconn.Code(err) == mysqlconn.CodeDuplicate {
			blocked = append(blocked, values)
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return u.unblock(ctx, blocked)
}

// inBulk runs a template for the rows. Those of a statement that is refused go to single, one at a time.
func (u *upserter) inBulk(ctx context.Context, form *template, rows [][]row.Value, single func([]row.Value) error) error {
	for chunk := range slices.Chunk(rows, u.maxRows) {
		err := u.execute(ctx, u.conn, form, chunk...)
		if blamesRow(err) {
			err = eachRow(chunk, single)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func eachRow(rows [][]row.Value, write func([]row.Value) error) error {
	for _, values := range rows {
		if err := write(values); blamesRow(err) {
			return refusedRow{err, values}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// put updates the row of a key, or else inserts it. Unlike an upsert, it gets the server's own words for a duplicate,
// and can update a row although a column that it does not write has no default.
func (u *upserter) put(ctx context.Context, values []row.Value) error {
	update := statement{text: []byte("UPDATE " + u.table + " SET ")}
	for i, c := range u.written {
		if i > 0 {
			update.text = append(update.text, ", "...)
		}
		update.text = append(update.text, u.name(c)+" = "...)
		if err := u.addValue(&update, c, values[c]); err != nil {
			return err
		}
	}
	if found, err := u.update(ctx, &update, values); err != nil || found > 0 {
		return err
	}
	return u.execute(ctx, u.conn, u.insert(), values)
}

// update runs an UPDATE, which has no WHERE yet, on the row of a key.
func (u *upserter) update(ctx context.Context, s *statement, values []row.Value) (found int64, err error) {
	if err := u.fill(s, u.byKey(""), [][]row.Value{values}); err != nil {
		return 0, err
	}
	return s.run(ctx, u.conn)
}

// unblock writes rows that have met a duplicate. One pass backwards does for a value that is handed on along the rows.
// If any are left, they may hold each other's values, so they give those up before further passes.
func (u *upserter) unblock(ctx context.Context, blocked [][]row.Value) error {
	for pass := 0; len(blocked) > 0; pass++ {
		if pass == 1 {
			if err := u.vacate(ctx, blocked); err != nil {
				return err
			}
		}
		var left [][]row.Value
		var cause error
		slices.Reverse(blocked)
		err := eachRow(blocked, func(values []row.Value) error {
			err := u.put(ctx, values)
			if mysqlconn.Code(err) != mysqlconn.CodeDuplicate {
				return err
			}
			left, cause = append(left, values), refusedRow{err, values}
			return nil
		})
		if err != nil {
			return err
		}
		if len(left) == len(blocked) && (pass > 0 || len(left) == 1) {
			return cause
		}
		blocked = left
	}
	return nil
}

// vacate gives the rows unused values in their other unique indexes, until they are written later in the transaction.
// Deleting them instead would lose the columns that the sink does not write, and the rows that refer to them.
func (u *upserter) vacate(ctx context.Context, rows [][]row.Value) error {
	if engine, err := engineWithoutRollback(ctx, u.conn, u.target); err != nil || engine != "" {
		return err
	}
	for _, index := range u.otherUnique {
		c, ok := u.columnToVacate(index)
		if !ok {
			continue
		}
		if stored := u.stored[c]; !stored.nullable && !stored.isText() && !stored.isBinary() {
			if _, err := u.conn.ExecContext(ctx, "SET @highest = (SELECT MAX("+u.name(c)+") FROM "+u.table+")"); err != nil {
				return err
			}
		}
		for i, values := range rows {
			update := statement{text: []byte("UPDATE " + u.table + " SET " + u.name(c) + " = " + u.stored[c].unusedValue(i+1))}
			// A row that a constraint keeps from moving may not need to.
			if _, err := u.update(ctx, &update, values); err != nil && !blamesRow(err) {
				return err
			}
		}
	}
	return nil
}

// columnToVacate picks a written column of an index, and prefers one that can be NULL.
func (u *upserter) columnToVacate(index uniqueIndex) (column int, ok bool) {
	for _, c := range u.written {
		stored := u.stored[c]
		if u.isKey(c) || !slices.Contains(index.columns, stored.name) || stored.unusedValue(1) == "" {
			continue
		}
		if stored.nullable {
			return c, true
		}
		column, ok = c, true
	}
	return column, ok
}

// unusedValue returns an expression for the nth value that no row is likely to have, or "" if the type has none.
func (c *column) unusedValue(n int) string {
	switch {
	case c.nullable:
		return "NULL"
	case c.isText(), c.isBinary():
		text := rand.Text()
		if c.size > 0 {
			text = text[:min(c.size, len(text))]
		}
		return "'" + text + "'"
	case c.isInteger(), c.kind == "decimal", c.kind == "float", c.kind == "double":
		return fmt.Sprintf("@highest + %d", n)
	case c.kind == "date", c.kind == "datetime", c.kind == "timestamp":
		return fmt.Sprintf("@highest + INTERVAL %d DAY", n)
	case c.kind == "time":
		return fmt.Sprintf("ADDTIME(@highest, SEC_TO_TIME(%d))", n)
	case c.kind == "uuid":
		return "UUID()"
	}
	return ""
}

// netEffect keeps the last change of each key, in order.
func netEffect(schema *row.Schema, changes []changelog.Change) (deleted, written [][]row.Value) {
	seen := map[string]bool{}
	var key []byte
	for _, c := range slices.Backward(changes) {
		key = row.AppendKey(key[:0], c.Row, schema.Key)
		if seen[string(key)] {
			continue
		}
		seen[string(key)] = true
		// An UpdateBefore gets here only if its update spells the key differently.
		if c.Op.Retracts() {
			deleted = append(deleted, c.Row)
		} else {
			written = append(written, c.Row)
		}
	}
	slices.Reverse(written)
	return deleted, written
}
