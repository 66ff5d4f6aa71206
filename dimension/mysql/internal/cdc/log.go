package cdc

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/mysql/internal/binlog"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	// statusLifetime is how long one answer about the log's end serves all its tables.
	statusLifetime = 500 * time.Millisecond
	// joinTimeout bounds the wait for a new follower to be at the log's end.
	joinTimeout = 10 * time.Second
)

// ReplicaIDs is the range from which a connection to the binlog takes its id.
type ReplicaIDs struct{ Low, High uint32 }

// sharedLog is a server's binlog, as one account reads it.
type sharedLog struct {
	// client asks for the log's end and settings.
	client *mysqlconn.Client
	stream *binlog.Stream
	ids    atomic.Pointer[ReplicaIDs] // of the table that was defined last

	mu        sync.Mutex
	recent    logStatus
	recentErr error
	askedAt   time.Time
}

func (l *sharedLog) Close() error {
	l.stream.Close()
	return l.client.Close()
}

// Log is one table's use of a binlog. All the tables of an engine that have the same server and account share one connection to it.
type Log struct {
	*sharedLog
	release func() error
}

// OpenLog does no I/O.
func OpenLog(def connector.Definition, at jdbc.Endpoint, ids ReplicaIDs) (*Log, error) {
	at.Database = ""
	shared, release, err := connector.Share(def.Pools, at, func() (*sharedLog, error) {
		client, err := mysqlconn.Open(def, at, "the binlog")
		l := &sharedLog{client: client}
		l.stream = binlog.NewStream(l.locate)
		return l, err
	})
	if err != nil {
		return nil, err
	}
	shared.ids.Store(&ids)
	return &Log{shared, release}, nil
}

// Close ends the connection too if this was its last user.
func (l *Log) Close() error { return l.release() }

// logStatus is what a server says of its binlog.
type logStatus struct {
	asOf                      time.Time
	version, format, rowImage string
	serverID                  string
	end                       binlog.Position
	// logged and unlogged are binlog_do_db and binlog_ignore_db.
	logged, unlogged string
	// appliesUnlogged says that it is a replica which leaves what it applies out of its log.
	appliesUnlogged bool
}

func isMariaDB(version string) bool { return strings.Contains(version, "MariaDB") }

// readReplication finds out whether the server applies another's changes without logging them, as MariaDB does by default.
func (s *logStatus) readReplication(ctx context.Context, conn *mysqlconn.Conn) error {
	statement := "SHOW REPLICA STATUS"
	if isMariaDB(s.version) {
		statement = "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0 OR Variable_name = 'wsrep_cluster_size' AND Value > 1"
	}
	records, err := conn.Query(ctx, statement)
	s.appliesUnlogged = len(records) > 0
	return err
}

// readEnd asks where the log ends.
func (s *logStatus) readEnd(ctx context.Context, conn *mysqlconn.Conn) error {
	statement := "SHOW BINARY LOG STATUS"
	if isMariaDB(s.version) || strings.HasPrefix(s.version, "8.0.") || strings.HasPrefix(s.version, "8.1.") {
		statement = "SHOW MASTER STATUS"
	}
	records, err := conn.Query(ctx, statement)
	if err != nil {
		return err
	} else if len(records) == 0 {
		return errBinlogOff
	}
	offset, err := strconv.ParseUint(records[0][1], 10, 64)
	s.end.File, s.end.Offset = records[0][0], uint32(offset)
	s.logged, s.unlogged = records[0][2], records[0][3]
	return err
}

var errBinlogOff = errors.New("the binlog is off")

func (l *sharedLog) status(ctx context.Context) (logStatus, error) {
	s, err := l.ask(ctx)
	if mysqlconn.Code(err) == mysqlconn.CodePrivilegeNeeded {
		// A session keeps the global privileges that it logged in with, so only a new one sees a GRANT.
		l.client.DropIdle()
		s, err = l.ask(ctx)
	}
	return s, l.explainQuery(ctx, s, err)
}

func (l *sharedLog) ask(ctx context.Context) (logStatus, error) {
	s := logStatus{asOf: time.Now()}
	err := l.client.Use(ctx, func(conn *mysqlconn.Conn) error { return s.read(ctx, conn) })
	return s, err
}

func (s *logStatus) read(ctx context.Context, conn *mysqlconn.Conn) error {
	// Each server reads only its own comments. MariaDB has no UUID, and MySQL logs what it applies by default.
	records, err := conn.Query(ctx, "SELECT @@version, @@log_bin, @@global.binlog_format, @@global.binlog_row_image, "+
		"COALESCE(/*!80026 @@log_replica_updates, */ /*M!100101 @@log_slave_updates, */ 1), @@global.server_id /*!80000 , @@server_uuid */")
	if err != nil {
		return err
	}
	settings := records[0]
	s.version = settings[0]
	s.format, s.rowImage = settings[2], settings[3]
	s.serverID, s.end.Server = settings[5], settings[len(settings)-1]
	err = errBinlogOff
	if settings[1] != "0" {
		err = s.readEnd(ctx, conn)
	}
	if err == nil && settings[4] == "0" {
		err = s.readReplication(ctx, conn)
	}
	return err
}

// recentStatus also notices a log that was reset or a server that was swapped under a connection that still stands.
func (l *sharedLog) recentStatus(ctx context.Context) (logStatus, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.askedAt) < statusLifetime {
		return l.recent, l.recentErr
	}
	s, err := l.status(ctx)
	if ctx.Err() != nil {
		return s, ctx.Err()
	}
	l.askedAt, l.recentErr = time.Now(), err
	if err == nil {
		if known := l.recent.end; known.File != "" && (known.Server != s.end.Server || s.end.Before(known)) {
			l.stream.Reconnect()
		}
		l.recent = s
	}
	return l.recent, err
}

func (l *sharedLog) locate(ctx context.Context) (binlog.Server, error) {
	s, err := l.status(ctx)
	at, ids := l.client.Endpoint, l.ids.Load()
	driver := at.Config(slog.Default())
	return binlog.Server{
		Address: at.Address, User: at.User, Password: at.Password,
		TLS: driver.TLS, TLSOptional: driver.AllowFallbackToPlaintext,
		MariaDB: isMariaDB(s.version), ReplicaID: ids.Low + rand.Uint32N(ids.High-ids.Low+1), End: s.end,
	}, err
}

// await is Follower.Await, with its errors explained. binlog.ErrBehind stays as it is.
func (l *sharedLog) await(ctx context.Context, f *binlog.Follower, timeout time.Duration, end binlog.Position) (binlog.Position, error) {
	at, err := f.Await(ctx, timeout, end)
	if _, explained := errors.AsType[*problem.Error](err); err == nil || explained || errors.Is(err, binlog.ErrBehind) || ctx.Err() != nil {
		return at, err
	}
	address := l.client.Endpoint.Address
	switch refusal, refused := errors.AsType[*binlog.Refusal](err); {
	case !refused:
		return at, dimension.Unreachable(problem.New(problem.SourceFailed,
			"the connection to the binlog of MySQL at %s failed: %v; it is tried again every second", address, err))
	case refusal.Number == mysqlconn.CodeAccessDenied || refusal.Number == mysqlconn.CodePrivilegeNeeded:
		return at, l.missingGrant("REPLICATION SLAVE")
	case refusal.Number == mysqlconn.CodeSameReplicaID:
		return at, problem.New(problem.SourceFailed, "another reader of the binlog of MySQL at %s has the same 'server-id'; "+
			"give each its own, or remove the option", address)
	default:
		return at, problem.New(problem.SourceFailed, "MySQL at %s would not send its binlog: %s", address, refusal.Message)
	}
}

func (l *sharedLog) explainQuery(ctx context.Context, s logStatus, err error) error {
	switch {
	case errors.Is(err, errBinlogOff):
		return l.wrongSetting("log_bin is OFF; start the server with log_bin and binlog_format = ROW")
	case mysqlconn.Code(err) == mysqlconn.CodePrivilegeNeeded && isMariaDB(s.version):
		return l.missingGrant("BINLOG MONITOR")
	case mysqlconn.Code(err) == mysqlconn.CodePrivilegeNeeded:
		return l.missingGrant("REPLICATION CLIENT")
	}
	return l.client.Explain(ctx, err, problem.SourceFailed)
}

func (l *sharedLog) wrongSetting(fault string) error {
	return problem.New(problem.SourceFailed, "cannot follow the binlog of MySQL at %s: %s, or use 'connector' = 'jdbc', which needs only SELECT",
		l.client.Endpoint.Address, fault)
}

func (l *sharedLog) missingGrant(privilege string) error {
	grants := privilege
	if privilege != "REPLICATION SLAVE" {
		grants += ", REPLICATION SLAVE"
	}
	return l.wrongSetting("the account lacks the " + privilege + " privilege; run GRANT " + grants + " ON *.* TO " + row.QuoteName(l.client.Endpoint.User))
}

// fault names the setting that keeps a database's rows out of the log, if there is one.
func (s *logStatus) fault(database string) string {
	switch {
	case s.format != "ROW":
		return "binlog_format is " + s.format + "; set binlog_format = ROW"
	case s.rowImage != "FULL":
		return "binlog_row_image is " + s.rowImage + "; set binlog_row_image = FULL"
	case s.appliesUnlogged && isMariaDB(s.version):
		return "it is a replica that does not log what it applies; start it with log_slave_updates"
	case s.appliesUnlogged:
		return "it is a replica that does not log what it applies; start it with log_replica_updates"
	case s.logged != "" && !slices.Contains(strings.Split(s.logged, ","), database):
		return "binlog_do_db leaves out " + row.QuoteName(database) + "; add it"
	case s.logged == "" && slices.Contains(strings.Split(s.unlogged, ","), database):
		return "binlog_ignore_db lists " + row.QuoteName(database) + "; take it out"
	}
	return ""
}

func (l *sharedLog) checkSettings(s logStatus, databases []string) error {
	for _, database := range databases {
		if fault := s.fault(database); fault != "" {
			return l.wrongSetting(fault)
		}
	}
	return nil
}

// checkTracked is checkSettings for a table that is being followed. A wrong setting may have kept changes out of the
// log, so the whole table counts as changed even after the setting is corrected.
func (l *sharedLog) checkTracked(ctx context.Context, s logStatus, k *tracker) error {
	err := l.checkSettings(s, k.databases())
	if err == nil {
		return nil
	}
	k.markAllChanged(time.Now())
	if k.table.SpansDatabases() || !k.ancestry.Load().isEmpty() {
		_ = k.loadLayouts(ctx) // the log would not tell if the tables at fault were dropped
	}
	return err
}

// Check makes sure that changes to the databases are logged, and that the account may read them.
func (l *sharedLog) Check(ctx context.Context, databases ...string) error {
	s, err := l.status(ctx)
	if err != nil {
		return err
	}
	if err := l.checkSettings(s, databases); err != nil {
		return err
	}
	if ids := l.ids.Load(); ids.Low == ids.High && strconv.FormatUint(uint64(ids.Low), 10) == s.serverID {
		return problem.New(problem.BadSQL, "'server-id' is %s, which is MySQL's own; choose another, or remove the option", s.serverID)
	}
	trial := l.stream.Follow(binlog.Position{}, noTables{})
	defer trial.Close()
	if _, err := l.await(ctx, trial, joinTimeout, binlog.Position{}); !errors.Is(err, binlog.ErrBehind) {
		return err
	}
	return dimension.Unreachable(problem.New(problem.SourceFailed, "MySQL at %s did not send its binlog within %s; try again",
		l.client.Endpoint.Address, joinTimeout))
}

// checkTable is Check for all that a table reads, and all that cascades to it.
func (l *sharedLog) checkTable(ctx context.Context, client *mysqlconn.Client, t *table.Source) error {
	var databases []string
	err := withShards(ctx, client, t, func(conn *mysqlconn.Conn, shards []*table.Source) error {
		for _, shard := range shards {
			if _, err := checkLogged(ctx, conn, shard); err != nil {
				return err
			}
			databases = append(databases, shard.Database)
		}
		ancestors, err := readAncestry(ctx, conn, shards)
		if err == nil {
			databases = append(databases, ancestors.databases()...)
		}
		return err
	})
	if err != nil {
		return err
	}
	return l.Check(ctx, databases...)
}

func withShards(ctx context.Context, client *mysqlconn.Client, t *table.Source, use func(conn *mysqlconn.Conn, shards []*table.Source) error) error {
	err := client.Use(ctx, func(conn *mysqlconn.Conn) error {
		shards, err := t.Shards(ctx, conn)
		if err != nil {
			return err
		}
		return use(conn, shards)
	})
	return client.Explain(ctx, err, problem.SourceFailed)
}

// noTables is a binlog.Handler that follows no table.
type noTables struct{}

func (noTables) Wants(_, _ string) bool           { return false }
func (noTables) Rows(*binlog.Rows)                {}
func (noTables) Statement(*binlog.Statement) bool { return false }
func (noTables) Commit(binlog.Position)           {}
func (noTables) Gap()                             {}
