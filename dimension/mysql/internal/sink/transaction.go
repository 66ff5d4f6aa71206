package sink

import (
	"context"
	"database/sql"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/row"
)

// exec runs statements until one fails.
func exec(ctx context.Context, conn *sql.Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// transact commits what work does, or none of it.
func transact(ctx context.Context, conn *sql.Conn, work func() error) error {
	if err := exec(ctx, conn, "START TRANSACTION"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return abandon(ctx, conn, err, "ROLLBACK")
	}
	return exec(ctx, conn, "COMMIT")
}

// abandon rolls back a transaction in which a row was refused, so that the session can go on with other rows.
// After any other failure the session is closed.
func abandon(ctx context.Context, conn *sql.Conn, cause error, rollback ...string) error {
	if !blamesRow(cause) {
		return cause
	}
	if err := exec(ctx, conn, rollback...); err != nil {
		return err
	}
	return cause
}

// isolate commits the changes, and returns how many. If a row is refused, it halves them until all before that row are in.
func isolate(changes []changelog.Change, commit func([]changelog.Change) error) (int, error) {
	if len(changes) == 0 {
		return 0, nil
	}
	err := commit(changes)
	if err == nil {
		return len(changes), nil
	}
	half := len(changes) / 2
	if half > 0 && changes[half-1].Op == changelog.UpdateBefore {
		half++
	}
	if !blamesRow(err) || half == 0 || half == len(changes) {
		return 0, err
	}
	if written, err := isolate(changes[:half], commit); err != nil {
		return written, err
	}
	written, err := isolate(changes[half:], commit)
	return half + written, err
}

func rowsOf(changes []changelog.Change) [][]row.Value {
	rows := make([][]row.Value, len(changes))
	for i, c := range changes {
		rows[i] = c.Row
	}
	return rows
}
