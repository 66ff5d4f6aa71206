package sink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/row"
)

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
