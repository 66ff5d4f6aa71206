package sink

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/row"
)

// A sink with no key must not repeat an INSERT. Just before each commit it saves a checkpoint in the data folder that
// names the batch and its last change. So only that batch can ever be in doubt, and the server can tell whether it was
// committed: by a row that was committed with it, or because it had been prepared (xa.go).

// A position is that of a change in the log.
type position struct {
	Seq   uint64 `json:"seq"`
	Index int    `json:"index"`
}

func (p position) isBefore(c changelog.Change) bool {
	return cmp.Or(cmp.Compare(p.Seq, c.Seq), cmp.Compare(p.Index, c.Index)) < 0
}

// A checkpoint is what the data folder knows of the last batch.
type checkpoint struct {
	// Writer is the sink's ID when it wrote the batch. A restored backup has another.
	Writer string `json:"writer"`
	XA     bool   `json:"xa,omitempty"`
	Batch  string `json:"batch"`
	// Written is the last change that is known to be in the table, and Pending the last of the batch while that is in doubt.
	Written position  `json:"written"`
	Pending *position `json:"pending,omitempty"`
}

// resolve ends the doubt about the last batch.
func (c *checkpoint) resolve(committed bool) {
	if committed && c.Pending != nil {
		c.Written = *c.Pending
	}
	c.Pending = nil
}

// A protocol commits rows so that each is inserted once. insert writes them, and end is the last one's position.
type protocol func(ctx context.Context, conn *sql.Conn, end position, insert func() error) error

// Restore implements connector.StatefulSink.
func (s *sink) Restore(stored connector.SinkState) {
	s.folder = stored
	if stored.Progress.Saved != nil {
		s.damage = json.Unmarshal(stored.Progress.Saved, &s.last)
	}
	s.mayBePrepared = s.last.XA
	s.restoreDestination(stored)
}

func (s *sink) save(next checkpoint) error {
	state, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := s.folder.Progress.Save(state); err != nil {
		return err
	}
	s.last = next
	return nil
}

// appendRows inserts those of the changes that are not in the table yet, and returns how many from the start then are.
func (s *sink) appendRows(ctx context.Context, conn *sql.Conn, l *layout, changes []changelog.Change) (int, error) {
	commit, err := s.chooseProtocol(ctx, conn)
	if err != nil || len(changes) == 0 {
		return 0, err
	}
	if pending := s.last.Pending; pending != nil && pending.isBefore(changes[0]) {
		s.last.resolve(true) // the engine has moved past it
	} else if pending != nil && s.guarantee != atLeastOnce {
		if err := s.recoverFromTable(ctx, conn); err != nil {
			return 0, err
		}
	}
	repeated := slices.IndexFunc(changes, s.last.Written.isBefore)
	if repeated < 0 {
		return len(changes), nil
	}
	form := l.insert()
	written, err := isolate(changes[repeated:], func(batch []changelog.Change) error {
		last := batch[len(batch)-1]
		return commit(ctx, conn, position{last.Seq, last.Index}, func() error { return l.execute(ctx, conn, form, rowsOf(batch)...) })
	})
	return repeated + written, err
}

// chooseProtocol returns the way to commit batches. It looks again only after a failure, or if the table has lost its transactions.
func (s *sink) chooseProtocol(ctx context.Context, conn *sql.Conn) (protocol, error) {
	plainly := func(ctx context.Context, conn *sql.Conn, _ position, insert func() error) error {
		return transact(ctx, conn, insert)
	}
	if s.guarantee == atLeastOnce {
		return plainly, nil
	}
	err := s.checkRollback(ctx, conn)
	if err == nil && s.protocol == nil {
		s.protocol, err = s.findProtocol(ctx, conn)
	}
	if errors.Is(err, errUnfit) && s.folder.Legacy && s.guarantee == "" {
		s.logger.Warn("this sink may insert a row twice after a crash", "cause", err)
		s.guarantee = atLeastOnce
		return plainly, nil
	}
	return s.protocol, err
}

// findProtocol prefers the commit table, because a prepared XA transaction holds its locks for as long as Joinery is down.
func (s *sink) findProtocol(ctx context.Context, conn *sql.Conn) (protocol, error) {
	noTable := s.openCommitTable(ctx, conn, true)
	if !isDenied(noTable) {
		return s.commitWithRow, noTable
	}
	noXA := s.probeXA(ctx, conn)
	if !isDenied(noXA) {
		return s.commitWithXA, noXA
	}
	return nil, s.errNoProtocol(noTable, noXA)
}

// checkProtocol is findProtocol for a script, which creates the commit table only if nothing else will do.
func (s *sink) checkProtocol(ctx context.Context, conn *sql.Conn, dry bool) error {
	if err := s.checkRollback(ctx, conn); err != nil {
		return err
	}
	noXA := s.probeXA(ctx, conn)
	if !isDenied(noXA) {
		return noXA
	}
	noTable := s.openCommitTable(ctx, conn, !dry)
	if !isDenied(noTable) {
		return noTable
	}
	return s.errNoProtocol(noTable, noXA)
}

func (s *sink) checkRollback(ctx context.Context, conn *sql.Conn) error {
	tables, err := tablesBehind(ctx, conn, &s.Target, false)
	if err != nil {
		return err
	}
	if len(tables) == 0 {
		return unfit("the account cannot see whether the table behind MySQL view %s has transactions, so a sink with no key could insert a row twice; "+
			"write to that table, or grant SHOW VIEW and SELECT on the view and SELECT on its tables, or %s", s.table(), atLeastOnceAdvice)
	}
	for _, table := range tables {
		if engine, err := engineWithoutRollback(ctx, conn, table); err != nil {
			return err
		} else if engine != "" {
			return unfit("MySQL table %s uses %s, which has no transactions, so a sink with no key could insert a row twice; "+
				"run ALTER TABLE %[1]s ENGINE = InnoDB, or %[3]s", table.table(), engine, atLeastOnceAdvice)
		}
	}
	return nil
}

func (s *sink) errNoProtocol(noTable, noXA error) error {
	return unfit("a sink with no key could insert a row twice into MySQL table %s, since it can use neither XA (%v) nor a commit table (%v); "+
		"GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON %s to the account, or %s", s.table(), noXA, noTable, s.commitTable(), atLeastOnceAdvice)
}

// Finish implements connector.Finisher.
func (s *sink) Finish(ctx context.Context) error {
	if !s.last.XA {
		if s.last.Writer == s.folder.ID {
			_ = s.session(ctx, func(conn *sql.Conn) error { return s.removeCommitRow(ctx, conn) }) // a row that is left does no harm
		}
		return nil
	}
	if s.mayBePrepared {
		if err := s.session(ctx, func(conn *sql.Conn) error { return s.recoverXA(ctx, conn) }); err != nil {
			return fmt.Errorf("a prepared XA transaction whose name starts with %s may still hold locks: %w", xaName(s.last.Writer), s.explain(err))
		}
	}
	return s.save(checkpoint{Written: s.last.Written})
}

func (s *sink) commitTable() string { return row.QuoteName(s.Database) + "." + table.CommitTable }

// openCommitTable fails unless the account may use the table. A missing one is no fault, and is created if create is set.
func (s *sink) openCommitTable(ctx context.Context, conn *sql.Conn, create bool) error {
	table := s.commitTable()
	err := exec(ctx, conn, "INSERT INTO "+table+" (sink, batch) SELECT sink, batch FROM "+table+" WHERE FALSE",
		"UPDATE "+table+" SET batch = batch WHERE sink = ''")
	if mysqlconn.Code(err) != mysqlconn.CodeUnknownTable {
		return err
	}
	if !create {
		return nil
	}
	err = exec(ctx, conn, "CREATE TABLE IF NOT EXISTS "+table+" (sink VARBINARY(64) PRIMARY KEY, batch VARBINARY(64) NOT NULL) "+
		"ENGINE = InnoDB COMMENT 'Lets Joinery insert each row once'")
	if err != nil {
		return err
	}
	return s.openCommitTable(ctx, conn, false)
}

// commitWithRow is the protocol that commits the batch's name with its rows. The name is random, so that the row
// cannot vouch for another batch after the data folder has been set back to an older copy.
func (s *sink) commitWithRow(ctx context.Context, conn *sql.Conn, end position, insert func() error) error {
	next := checkpoint{Writer: s.folder.ID, Batch: rand.Text(), Written: s.last.Written, Pending: &end}
	err := transact(ctx, conn, func() error {
		if err := insert(); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "INSERT INTO "+s.commitTable()+" (sink, batch) VALUES (?, ?) ON DUPLICATE KEY UPDATE batch = ?",
			next.Writer, next.Batch, next.Batch)
		if err != nil {
			return err
		}
		return s.save(next)
	})
	if err == nil {
		s.last.resolve(true)
	}
	return err
}

// recoverFromTable finds out whether the batch in doubt was committed. The lock waits for a commit that is still on its way.
func (s *sink) recoverFromTable(ctx context.Context, conn *sql.Conn) error {
	var batch string
	err := conn.QueryRowContext(ctx, "SELECT batch FROM "+s.commitTable()+" WHERE sink = ? FOR UPDATE", s.last.Writer).Scan(&batch)
	if err != nil && !errors.Is(err, sql.ErrNoRows) && mysqlconn.Code(err) != mysqlconn.CodeUnknownTable {
		return err
	}
	s.last.resolve(batch == s.last.Batch)
	return nil
}

// removeCommitRow deletes the sink's row, once the data folder no longer needs it.
func (s *sink) removeCommitRow(ctx context.Context, conn *sql.Conn) error {
	if s.last.Pending != nil {
		if err := s.recoverFromTable(ctx, conn); err != nil {
			return err
		}
	}
	if err := s.save(checkpoint{Written: s.last.Written}); err != nil {
		return err
	}
	_, err := conn.ExecContext(ctx, "DELETE FROM "+s.commitTable()+" WHERE sink = ?", s.folder.ID)
	return err
}
