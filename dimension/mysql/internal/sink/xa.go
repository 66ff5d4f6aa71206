package sink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/retry"
)

// A sink's XA transactions have two names, which it uses in turn. The checkpoint tells which of them is to be committed,
// and the other is to be rolled back. So the sink never lists prepared transactions, which MySQL allows only with a
// grant on the whole server. A named lock keeps all but one of its sessions away from those names.

const (
	// lockWaitSeconds is how long a session waits for an earlier one to end.
	lockWaitSeconds = 10
	// handoverTime lets MariaDB finish closing a session. It frees the session's locks and its transaction's name
	// just before InnoDB lets go of the transaction, which cannot be committed in between.
	handoverTime = 250 * time.Millisecond
)

var errXAOnReplica = errors.New("a replica that is replaced would leave its transaction prepared for ever")

func xaName(writer string) string { return "joinery-" + writer }

func otherBatch(batch string) string {
	if batch == "a" {
		return "b"
	}
	return "a"
}

// xid spells a transaction's name in hexadecimal, since an XA statement takes no argument.
func xid(writer, batch string) string { return fmt.Sprintf("X'%x'", xaName(writer)+"-"+batch) }

// probeXA fails unless the sink may use XA.
func (s *sink) probeXA(ctx context.Context, conn *sql.Conn) error {
	if s.onReplica {
		return errXAOnReplica
	}
	return beginNothing(ctx, conn, xid(rand.Text(), "a"))
}

func beginNothing(ctx context.Context, conn *sql.Conn, id string) error {
	return exec(ctx, conn, "XA START "+id, "XA END "+id, "XA ROLLBACK "+id)
}

// commitWithXA is the protocol that prepares the batch, saves the checkpoint, and then commits.
func (s *sink) commitWithXA(ctx context.Context, conn *sql.Conn, end position, insert func() error) error {
	if !s.last.XA || s.last.Writer != s.folder.ID {
		// From here on, every start looks for a prepared transaction.
		if err := s.save(checkpoint{Writer: s.folder.ID, XA: true, Written: s.last.Written}); err != nil {
			return err
		}
	}
	if err := s.fence(ctx, conn); err != nil {
		return err
	}
	next := checkpoint{Writer: s.folder.ID, XA: true, Batch: otherBatch(s.last.Batch), Written: s.last.Written, Pending: &end}
	id := xid(next.Writer, next.Batch)
	err := exec(ctx, conn, "XA START "+id)
	if mysqlconn.Code(err) == mysqlconn.CodeXAExists {
		s.mayBePrepared = true
	}
	if err != nil {
		return err
	}
	if err := insert(); err != nil {
		return abandon(ctx, conn, err, "XA END "+id, "XA ROLLBACK "+id)
	}
	s.mayBePrepared = true
	err = exec(ctx, conn, "XA END "+id, "XA PREPARE "+id)
	if err == nil {
		err = s.save(next)
	}
	if err == nil {
		err = exec(ctx, conn, "XA COMMIT "+id)
	}
	if err != nil {
		return err
	}
	s.last.resolve(true)
	s.mayBePrepared = false
	return nil
}

// fence makes this the sink's only session. One whose connection broke unnoticed may still hold a transaction, or be sent
// a statement that was delayed. An account may end its own sessions.
func (s *sink) fence(ctx context.Context, conn *sql.Conn) error {
	name := xaName(s.folder.ID)
	var holder, own sql.NullInt64
	if err := conn.QueryRowContext(ctx, "SELECT IS_USED_LOCK(?), CONNECTION_ID()", name).Scan(&holder, &own); err != nil || holder == own {
		return err
	}
	if holder.Valid {
		_ = exec(ctx, conn, fmt.Sprintf("KILL %d", holder.Int64)) // it may be ending by itself
	}
	locked, err := lock(ctx, conn, name, lockWaitSeconds)
	if err == nil && !locked {
		return problem.New(problem.SourceFailed, "waiting for MySQL to end the sink's earlier session, number %d", holder.Int64)
	}
	return err
}

func lock(ctx context.Context, conn *sql.Conn, name string, seconds int) (bool, error) {
	var locked sql.NullBool
	err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, ?)", name, seconds).Scan(&locked)
	return locked.Bool, err
}

// recoverXA ends any transaction that an interrupted write has left prepared.
func (s *sink) recoverXA(ctx context.Context, conn *sql.Conn) error {
	if !s.mayBePrepared {
		return nil
	}
	var err error
	if s.last.Writer == s.folder.ID {
		err = s.endOwnXA(ctx, conn)
	} else {
		err = s.endInheritedXA(ctx, conn)
	}
	if err != nil {
		return err
	}
	// A batch that was prepared and is no longer there has been committed.
	s.last.resolve(true)
	s.mayBePrepared = false
	if s.last.Writer != s.folder.ID {
		return s.save(checkpoint{Written: s.last.Written})
	}
	return nil
}

func (s *sink) endOwnXA(ctx context.Context, conn *sql.Conn) error {
	if err := s.fence(ctx, conn); err != nil {
		return err
	}
	return s.endPrepared(ctx, conn, func(batch string) bool { return batch == s.last.Batch })
}

// endInheritedXA is for a restored backup. The folder that it was made of went on, so anything that this left is
// committed, which loses no row. If that folder is still in use, it ends its own transactions.
func (s *sink) endInheritedXA(ctx context.Context, conn *sql.Conn) error {
	name := xaName(s.last.Writer)
	if locked, err := lock(ctx, conn, name, 0); err != nil || !locked {
		return err
	}
	if err := s.endPrepared(ctx, conn, func(string) bool { return true }); err != nil {
		return err
	}
	_, err := conn.ExecContext(ctx, "DO RELEASE_LOCK(?)", name)
	return err
}

func (s *sink) endPrepared(ctx context.Context, conn *sql.Conn, commits func(batch string) bool) error {
	for _, batch := range []string{"a", "b"} {
		id := xid(s.last.Writer, batch)
		if err := beginNothing(ctx, conn, id); err == nil {
			continue
		} else if mysqlconn.Code(err) != mysqlconn.CodeXAExists {
			return err
		}
		if err := retry.Sleep(ctx, handoverTime); err != nil {
			return err
		}
		statement := "XA ROLLBACK "
		if commits(batch) {
			statement = "XA COMMIT "
		}
		if err := exec(ctx, conn, statement+id); err != nil {
			return err
		}
	}
	return nil
}
