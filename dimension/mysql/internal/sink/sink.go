// Package sink writes a changelog to a MySQL or MariaDB table: upserts and deletes by its key, or else inserts.
package sink

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	defaultBatchRows    = 1000
	maxTransactionBytes = 16 << 20
	// connectionIdleTime is shorter than the time after which the server ends a silent session.
	connectionIdleTime = 30 * time.Second
	// checkTimeout bounds how long a script waits to hear about the table.
	checkTimeout = 5 * time.Second

	guaranteeOption   = "sink.delivery-guarantee"
	exactlyOnce       = "exactly-once"
	atLeastOnce       = "at-least-once"
	atLeastOnceAdvice = "accept that with '" + guaranteeOption + "' = '" + atLeastOnce + "'"
)

// SessionSetup is what each of a sink's sessions must run first. It makes the server refuse a value that it would otherwise
// cut or replace, keep a 0 in an AUTO_INCREMENT column, and soon free the locks of a session whose connection is lost.
// It also turns off the modes in which an empty text is stored as NULL, and a CHAR key is compared with its padding.
const SessionSetup = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, " +
	"lock_wait_timeout = 10, innodb_lock_wait_timeout = 10, wait_timeout = 60, sql_select_limit = 18446744073709551615, sql_safe_updates = 0, " +
	"sql_mode = CONCAT_WS(',', NULLIF(REPLACE(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), " +
	"'PAD_CHAR_TO_FULL_LENGTH', 'STRICT_ALL_TABLES'), ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')"

// Target is the table that a sink writes to.
type Target struct {
	Database, Name string
}

type sink struct {
	Target
	// sessions have run SessionSetup, and in them an UPDATE counts the rows that it finds.
	sessions driver.Connector
	// explain words an error of the driver for users.
	explain func(err error) error

	keyed     bool
	metadata  []string
	batchRows int
	guarantee string // empty unless the option is set
	onReplica bool
	zone      *time.Location
	logger    *slog.Logger

	// These are unset until needed, and after a failure.
	db        *sql.DB
	maxPacket int
	protocol  protocol

	folder connector.SinkState
	last   checkpoint
	damage error // why the checkpoint could not be read
	// mayBePrepared says that the server may hold an XA transaction of the sink's that is yet to be ended.
	mayBePrepared bool

	destination, savedDestination destinationState
}

var _ interface {
	connector.TargetChecker
	connector.ColumnWriter
	connector.TransactionWriter
	connector.Finisher
} = (*sink)(nil)

// New reads the 'sink.*' options and returns the sink, with no I/O. It will have a connection of its own.
func New(def connector.Definition, at jdbc.Endpoint, target Target, explain func(error) error) (connector.Sink, error) {
	logger := cmp.Or(def.Logger, slog.Default())
	config := at.Config(logger)
	config.InterpolateParams, config.ClientFoundRows = true, true
	config.MaxAllowedPacket = 0 // which asks the server
	sessions, err := mysqlconn.NewConnector(config, at.ConnectTimeout, SessionSetup)
	if err != nil {
		return nil, err
	}
	s := &sink{
		Target: target, sessions: sessions, explain: explain,
		keyed: def.Schema.Keyed(), metadata: slices.Sorted(maps.Keys(def.Metadata)),
		batchRows: cmp.Or(int(def.Options.Int("sink.buffer-flush.max-rows", 0, 0, 1<<31-1)), defaultBatchRows),
		guarantee: def.Options.Choice(guaranteeOption, "", exactlyOnce, atLeastOnce),
		onReplica: def.Fleet != "", zone: def.Zone, logger: logger,
	}
	// Changes never wait for a batch to fill, and a failed write is retried for ever.
	def.Options.Duration("sink.buffer-flush.interval", 0)
	def.Options.Int("sink.max-retries", 0, 0, 1<<31-1)
	def.Options.Ignore("sink.buffer-flush.interval", "sink.max-retries", "sink.parallelism")
	return s, nil
}

// CheckTarget refuses a table that would get wrong rows. Anything that it cannot find out is checked before each write.
func (s *sink) CheckTarget(ctx context.Context, check connector.TargetCheck) error {
	if len(s.metadata) > 0 {
		return problem.New(problem.BadSQL, "a 'jdbc' sink cannot have the METADATA column %s", s.metadata[0])
	}
	if check.Running || (!s.keyed && s.guarantee == atLeastOnce) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	defer func() { _ = s.Close() }()
	err := s.session(ctx, func(conn *sql.Conn) error {
		if !s.keyed {
			return s.checkProtocol(ctx, conn, check.Dry)
		}
		if err := s.checkSelect(ctx, conn); err != nil {
			return err
		}
		_, err := s.layout(ctx, conn, check.Schema, check.Schema.Key)
		return err
	})
	if errors.Is(err, errUnfit) {
		return problem.New(problem.BadSQL, "%s", err)
	}
	return nil
}

// checkSelect refuses an account that can see the table, but not read it.
func (s *sink) checkSelect(ctx context.Context, conn *sql.Conn) error {
	if _, err := describe(ctx, conn, &s.Target, false); err != nil {
		return err
	}
	_, err := s.readStatus(ctx, conn)
	if mysqlconn.Code(err) == mysqlconn.CodeTableDenied {
		return unfit("a sink with a key must read MySQL table %s; GRANT SELECT, INSERT, UPDATE, DELETE ON %[1]s to the account", s.table())
	}
	return err
}

// MaxTransactionBytes keeps a transaction whole for a key, because its rows may swap the values of a unique index.
func (s *sink) MaxTransactionBytes() int {
	if s.keyed {
		return maxTransactionBytes
	}
	return 0
}

func (s *sink) Write(ctx context.Context, schema *row.Schema, changes []changelog.Change) (int, error) {
	all := make([]int, len(schema.Columns))
	for c := range all {
		all[c] = c
	}
	return s.WriteColumns(ctx, schema, all, changes)
}

func (s *sink) WriteColumns(ctx context.Context, schema *row.Schema, named []int, changes []changelog.Change) (written int, err error) {
	if s.damage != nil {
		return 0, fmt.Errorf("reading the sink's checkpoint: %w", s.damage)
	}
	err = s.session(ctx, func(conn *sql.Conn) (err error) {
		written, err = s.write(ctx, conn, schema, named, changes)
		return err
	})
	switch _, worded := errors.AsType[*problem.Error](err); {
	case err == nil:
		return written, nil
	case ctx.Err() != nil:
		return written, ctx.Err()
	case worded, errors.Is(err, errUnfit), errors.Is(err, connector.ErrEmptied):
		return written, err
	case mysqlconn.Code(err) == mysqlconn.CodeDuplicate && s.keyed && written < len(changes):
		return written, problem.Mark(fmt.Errorf("MySQL table %s refuses a row: %w; the row of another key has that value, "+
			"or one that the column's collation takes for the same", s.table(), err), connector.ErrRejected)
	case blamesRow(err) && written < len(changes):
		return written, problem.Mark(fmt.Errorf("MySQL table %s refuses a row: %w", s.table(), err), connector.ErrRejected)
	}
	return written, s.explain(err)
}

func (s *sink) write(ctx context.Context, conn *sql.Conn, schema *row.Schema, named []int, changes []changelog.Change) (int, error) {
	if err := s.recoverXA(ctx, conn); err != nil {
		return 0, err
	}
	if s.keyed {
		return s.upsert(ctx, conn, schema, named, changes)
	}
	l, err := s.layout(ctx, conn, schema, named)
	if err != nil {
		return 0, err
	}
	return s.appendRows(ctx, conn, l, changes)
}

// session runs work on the sink's connection. A failure closes that, so that the server ends any open transaction.
func (s *sink) session(ctx context.Context, work func(*sql.Conn) error) error {
	if s.db == nil {
		s.db = sql.OpenDB(s.sessions)
		s.db.SetMaxOpenConns(1)
		s.db.SetConnMaxIdleTime(connectionIdleTime)
	}
	conn, err := s.db.Conn(ctx)
	if err == nil {
		err = work(conn)
		_ = conn.Close() // only hands it back
	}
	if err != nil {
		_ = s.Close()
	}
	return err
}

// layout asks the server about the table. That is done for every batch, since the table may be altered at any time.
func (s *sink) layout(ctx context.Context, conn *sql.Conn, schema *row.Schema, named []int) (*layout, error) {
	if s.maxPacket == 0 {
		if err := conn.QueryRowContext(ctx, "SELECT @@max_allowed_packet").Scan(&s.maxPacket); err != nil {
			return nil, err
		}
	}
	table, err := describe(ctx, conn, &s.Target, s.keyed)
	if err != nil {
		return nil, err
	}
	l := &layout{table: s.table(), schema: schema, zone: s.zone, maxPacket: s.maxPacket, maxRows: s.batchRows}
	return l, l.fit(table, named)
}

func (s *sink) Close() error {
	db := s.db
	s.db, s.maxPacket, s.protocol = nil, 0, nil
	if db == nil {
		return nil
	}
	return db.Close()
}

// isDenied reports whether a statement failed for lack of a grant, or because the server has no such feature.
func isDenied(err error) bool {
	const syntaxOrAccess, unsupported = "42", "0A"
	class := mysqlconn.Class(err)
	return class == syntaxOrAccess || class == unsupported || errors.Is(err, errXAOnReplica)
}

// errUnfit says that the table, or the account, would leave the sink's rows wrong.
var errUnfit = errors.New("the table does not suit the sink")

func unfit(format string, args ...any) error {
	return problem.Mark(fmt.Errorf(format, args...), errUnfit)
}

// An unwritableError is a row that no statement can carry.
type unwritableError string

func (e unwritableError) Error() string { return string(e) }

// rowErrors are the server's numbers for faults in a row that their SQLSTATE does not class as such.
var rowErrors = []uint16{
	1118,       // the row is too large
	1265,       // data truncated, as by an ENUM
	1267, 1270, // a key that the column's character set lacks
	1300, 1366, // text that it lacks, or that is not a number
	1364,       // no value for a column that has no default
	1526,       // no partition for the value
	1644,       // a trigger's SIGNAL
	3819,       // a CHECK constraint
	3854, 3988, // MySQL's forms of 1267
}

// blamesRow reports whether a write failed because of its values, so that trying it again cannot help.
func blamesRow(err error) bool {
	const dataException, constraintViolation = "22", "23"
	class := mysqlconn.Class(err)
	_, unwritable := errors.AsType[unwritableError](err)
	return unwritable || class == dataException || class == constraintViolation || slices.Contains(rowErrors, mysqlconn.Code(err))
}
