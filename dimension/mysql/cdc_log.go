package mysql

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/internal/binlog"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

const (
	errPrivilegeNeeded = 1227
	errSameReplicaID   = 4052

	// surveyLifetime is how long one answer about the log's end serves all its tables.
	surveyLifetime = 500 * time.Millisecond
	// joinPatience bounds the wait for a new follower to be at the log's end.
	joinPatience = 10 * time.Second
)

// binlogs is one for the process, so that all tables of a server and account share a connection.
var binlogs = sharedLogs{open: map[jdbc.Endpoint]*serverLog{}}

type sharedLogs struct {
	mu   sync.Mutex
	open map[jdbc.Endpoint]*serverLog
}

// serverLog is a server's binlog, as one account reads it.
type serverLog struct {
	// base has the pool through which the log's end and settings are asked for.
	base   table
	stream *binlog.Stream
	users  int                        // guarded by sharedLogs.mu
	ids    atomic.Pointer[replicaIDs] // of the table that was defined last

	mu        sync.Mutex
	recent    survey
	recentErr error
	askedAt   time.Time
}

// logShare is one user's hold on a serverLog.
type logShare struct {
	*serverLog
	release func() error
}

func (s *sharedLogs) acquire(at jdbc.Endpoint, ids replicaIDs, logger *slog.Logger) (logShare, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at.Database = ""
	l := s.open[at]
	if l == nil {
		pool, err := pools.acquire(at, logger)
		if err != nil {
			return logShare{}, err
		}
		l = &serverLog{base: table{server: pool, label: "the binlog"}}
		l.stream, s.open[at] = binlog.NewStream(l.locate), l
	}
	l.users++
	l.ids.Store(&ids)
	return logShare{l, sync.OnceValue(func() error { return s.release(l) })}, nil
}

func (s *sharedLogs) release(l *serverLog) error {
	s.mu.Lock()
	l.users--
	last := l.users == 0
	if last {
		delete(s.open, l.base.server.at)
	}
	s.mu.Unlock()
	if !last {
		return nil
	}
	l.stream.Close()
	return pools.release(l.base.server)
}

// survey is what a server says of its binlog.
type survey struct {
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
func (s *survey) readReplication(ctx context.Context, conn *sql.Conn) error {
	if isMariaDB(s.version) {
		records, err := queryText(ctx, conn, "SHOW GLOBAL STATUS WHERE "+
			"Variable_name = 'Slaves_running' AND Value > 0 OR Variable_name = 'wsrep_cluster_size' AND Value > 1")
		s.appliesUnlogged = len(records) > 0
		return err
	}
	records, err := queryText(ctx, conn, "SHOW REPLICA STATUS")
	s.appliesUnlogged = len(records) > 0
	return err
}

// readEnd asks where the log ends.
func (s *survey) readEnd(ctx context.Context, conn *sql.Conn) error {
	statement := "SHOW BINARY LOG STATUS"
	if isMariaDB(s.version) || strings.HasPrefix(s.version, "8.0.") || strings.HasPrefix(s.version, "8.1.") {
		statement = "SHOW MASTER STATUS"
	}
	records, err := queryText(ctx, conn, statement)
	if err != nil {
		return err
	} else if len(records) == 0 {
		return errBinlogOff
	}
	offset, err := strconv.ParseUint(records[0][1], 10, 64)
	s.end.File, s.end.Offset, s.logged, s.unlogged = records[0][0], uint32(offset), records[0][2], records[0][3]
	return err
}

var errBinlogOff = errors.New("the binlog is off")

func (l *serverLog) survey(ctx context.Context) (survey, error) {
	s, err := l.ask(ctx)
	if serverError(err).Number == errPrivilegeNeeded {
		// A session keeps the global privileges that it logged in with, so only a new one sees a GRANT.
		l.base.server.dropIdle()
		s, err = l.ask(ctx)
	}
	if err != nil {
		return s, l.explainQuery(ctx, s, err)
	}
	return s, nil
}

func (l *serverLog) ask(ctx context.Context) (survey, error) {
	s := survey{asOf: time.Now()}
	conn, err := l.base.server.connect(ctx)
	if err != nil {
		return s, err
	}
	defer func() { _ = conn.Close() }()
	// Each server reads only its own comments. MariaDB has no UUID, and MySQL logs what it applies by default.
	records, err := queryText(ctx, conn, "SELECT @@version, @@log_bin, @@global.binlog_format, @@global.binlog_row_image, "+
		"COALESCE(/*!80026 @@log_replica_updates, */ /*M!100101 @@log_slave_updates, */ 1), @@global.server_id /*!80000 , @@server_uuid */")
	if err != nil {
		return s, err
	}
	settings := records[0]
	s.version, s.format, s.rowImage, s.serverID, s.end.Server = settings[0], settings[2], settings[3], settings[5], settings[len(settings)-1]
	err = errBinlogOff
	if settings[1] != "0" {
		err = s.readEnd(ctx, conn)
	}
	if err == nil && settings[4] == "0" {
		err = s.readReplication(ctx, conn)
	}
	return s, err
}

// recentSurvey also notices a log that was reset or a server that was swapped under a connection that still stands.
func (l *serverLog) recentSurvey(ctx context.Context) (survey, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.askedAt) < surveyLifetime {
		return l.recent, l.recentErr
	}
	s, err := l.survey(ctx)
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

func (l *serverLog) locate(ctx context.Context) (binlog.Server, error) {
	s, err := l.survey(ctx)
	at, ids := l.base.server.at, l.ids.Load()
	driver := at.Config(slog.Default())
	return binlog.Server{
		Address: at.Address, User: at.User, Password: at.Password,
		TLS: driver.TLS, TLSOptional: driver.AllowFallbackToPlaintext,
		MariaDB: isMariaDB(s.version), ReplicaID: ids.low + rand.Uint32N(ids.high-ids.low+1), End: s.end,
	}, err
}

// await is Follower.Await, with its errors explained. binlog.ErrBehind stays as it is.
func (l *serverLog) await(ctx context.Context, f *binlog.Follower, patience time.Duration, end binlog.Position) (binlog.Position, error) {
	at, err := f.Await(ctx, patience, end)
	if _, explained := errors.AsType[*problem.Error](err); err == nil || explained || errors.Is(err, binlog.ErrBehind) || ctx.Err() != nil {
		return at, err
	}
	address := l.base.server.at.Address
	switch refusal, refused := errors.AsType[*binlog.Refusal](err); {
	case !refused:
		return at, dimension.Unreachable(problem.New(problem.SourceFailed,
			"the connection to the binlog of MySQL at %s failed: %v; it is tried again every second", address, err))
	case refusal.Number == errAccessDenied || refusal.Number == errPrivilegeNeeded:
		return at, l.missingGrant("REPLICATION SLAVE")
	case refusal.Number == errSameReplicaID:
		return at, problem.New(problem.SourceFailed, "another reader of the binlog of MySQL at %s has the same 'server-id'; "+
			"give each its own, or remove the option", address)
	default:
		return at, problem.New(problem.SourceFailed, "MySQL at %s would not send its binlog: %s", address, refusal.Message)
	}
}

func (l *serverLog) explainQuery(ctx context.Context, s survey, err error) error {
	switch {
	case errors.Is(err, errBinlogOff):
		return l.wrongSetting("log_bin is OFF; start the server with log_bin and binlog_format = ROW")
	case serverError(err).Number == errPrivilegeNeeded && isMariaDB(s.version):
		return l.missingGrant("BINLOG MONITOR")
	case serverError(err).Number == errPrivilegeNeeded:
		return l.missingGrant("REPLICATION CLIENT")
	}
	return l.base.explain(ctx, err, problem.SourceFailed)
}

func (l *serverLog) wrongSetting(fault string) error {
	return problem.New(problem.SourceFailed, "cannot follow the binlog of MySQL at %s: %s, or use 'connector' = 'jdbc', which needs only SELECT",
		l.base.server.at.Address, fault)
}

func (l *serverLog) missingGrant(privilege string) error {
	grants := privilege
	if privilege != "REPLICATION SLAVE" {
		grants += ", REPLICATION SLAVE"
	}
	return l.wrongSetting("the account lacks the " + privilege + " privilege; run GRANT " + grants + " ON *.* TO " + row.QuoteName(l.base.server.at.User))
}

// fault names the setting that keeps a database's rows out of the log, if there is one.
func (s *survey) fault(database string) string {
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

func (l *serverLog) checkSettings(s survey, databases []string) error {
	for _, database := range databases {
		if fault := s.fault(database); fault != "" {
			return l.wrongSetting(fault)
		}
	}
	return nil
}

// checkTracked is checkSettings for a table that is being followed. A fault is a loss, which outlasts it.
func (l *serverLog) checkTracked(ctx context.Context, s survey, k *tracker) error {
	err := l.checkSettings(s, k.databases())
	if err == nil {
		return nil
	}
	k.doubtAll(time.Now())
	if k.table.spansDatabases() || !k.ancestry.Load().isEmpty() {
		_ = k.loadLayouts(ctx) // the log would not tell if the tables at fault were dropped
	}
	return err
}

// check makes sure that changes to the databases are logged, and that the account may read them.
func (l *serverLog) check(ctx context.Context, databases ...string) error {
	s, err := l.survey(ctx)
	if err != nil {
		return err
	}
	if err := l.checkSettings(s, databases); err != nil {
		return err
	}
	if ids := l.ids.Load(); ids.low == ids.high && strconv.FormatUint(uint64(ids.low), 10) == s.serverID {
		return problem.New(problem.BadSQL, "'server-id' is %s, which is MySQL's own; choose another, or remove the option", s.serverID)
	}
	trial := l.stream.Follow(binlog.Position{}, bystander{})
	defer trial.Close()
	if _, err := l.await(ctx, trial, joinPatience, binlog.Position{}); !errors.Is(err, binlog.ErrBehind) {
		return err
	}
	return dimension.Unreachable(problem.New(problem.SourceFailed, "MySQL at %s did not send its binlog within %s; try again",
		l.base.server.at.Address, joinPatience))
}

// checkTable is check for all that a table reads, and all that cascades to it.
func (l *serverLog) checkTable(ctx context.Context, t *table) error {
	var databases []string
	err := t.withShards(ctx, func(conn *sql.Conn, shards []*table) error {
		for _, shard := range shards {
			if _, err := shard.checkLogged(ctx, conn); err != nil {
				return err
			}
			databases = append(databases, shard.database)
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
	return l.check(ctx, databases...)
}

func (t *table) withShards(ctx context.Context, use func(conn *sql.Conn, shards []*table) error) error {
	conn, err := t.server.connect(ctx)
	if err != nil {
		return t.explain(ctx, err, problem.SourceFailed)
	}
	defer func() { _ = conn.Close() }()
	shards, err := t.shards(ctx, conn)
	if err == nil {
		err = use(conn, shards)
	}
	if err != nil {
		return t.explain(ctx, err, problem.SourceFailed)
	}
	return nil
}

// bystander follows no table.
type bystander struct{}

func (bystander) Wants(_, _ string) bool           { return false }
func (bystander) Rows(*binlog.Rows)                {}
func (bystander) Statement(*binlog.Statement) bool { return false }
func (bystander) Commit(binlog.Commit)             {}
func (bystander) Gap()                             {}
