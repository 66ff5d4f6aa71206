package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	mysqlsink "github.com/joinery/joinery/changelog/mysql"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Monitor is a connector.MonitorFactory that finds the tables of one database, and gives them no sinks.
func Monitor(def connector.Definition) (connector.Monitor, error) {
	options := def.Options
	logger := cmp.Or(def.Logger, slog.Default())
	at, derived, ids := readMonitorSource(options)
	if at.Database == "" {
		options.Fail("url", "names no database; end it with /DATABASE")
	}
	options.Required("tables")
	m := &monitor{
		pattern: readPattern(options, "tables"),
		derived: derived,
		base: table{
			database: at.Database,
			label:    "MySQL database " + row.QuoteName(at.Database),
			schedule: options.Schedule(),
			anySize:  options.Choice("lookup.cache", "", "FULL") == "FULL",
			excluded: readExclusion(options),
		},
	}
	if ids == nil { // the interval is then that of its tables too
		options.CheckStaleness(m.base.schedule)
	}
	var err error
	if m.base.server, err = pools.acquire(at, logger); err != nil {
		return nil, err
	}
	m.base.release = sync.OnceValue(func() error { return pools.release(m.base.server) })
	if ids != nil {
		if m.log, err = binlogs.acquire(at, *ids, logger); err != nil {
			return nil, errors.Join(err, m.base.Close())
		}
	}
	return m, nil
}

// readMonitorSource returns the options that a monitor gives all its tables, and ids if those follow the binlog.
func readMonitorSource(options *connector.Options) (at jdbc.Endpoint, derived connector.Derived, ids *replicaIDs) {
	kind := options.Choice("connector", "jdbc", "jdbc", cdcConnector)
	derived.Set = map[string]string{"connector": kind}
	if kind != cdcConnector {
		derived.Inherit = []string{"url", "username", "password", "refresh-interval", "max-staleness", "lookup.cache"}
		return jdbc.ReadOptions(options), derived, nil
	}
	derived.Inherit = slices.Concat([]string{"url", "username", "password", "max-staleness", "lookup.cache"},
		cdcAddressOptions, options.Keys(propertyPrefix))
	const key = reconcileOption
	if text, set := options.Lookup(key); set {
		derived.Set["refresh-interval"] = text
		if !strings.EqualFold(text, "manual") && options.Duration(key, 0) == 0 {
			options.Fail(key, "must be 'manual' or a duration above zero")
		}
	}
	at, given := readCDCOptions(options)
	return at, derived, &given
}

type monitor struct {
	// base holds what the tables have in common.
	base    table
	pattern *regexp.Regexp
	derived connector.Derived
	log     logShare // zero unless the tables follow the binlog

	mu    sync.Mutex
	known listing // nil before the first
}

func (m *monitor) Schedule() connector.Schedule { return m.base.schedule }

func (m *monitor) Close() error {
	if m.log.serverLog == nil {
		return m.base.Close()
	}
	return errors.Join(m.log.release(), m.base.Close())
}

func (m *monitor) table(name string) *table {
	t := m.base
	t.locate(t.database, name)
	return &t
}

func (m *monitor) List(ctx context.Context) ([]connector.Member, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.log.serverLog != nil && m.known == nil {
		if err := m.log.check(ctx, m.base.database); err != nil {
			return nil, err
		}
	}
	members, err := m.list(ctx)
	if err != nil {
		return nil, m.base.explain(ctx, err, problem.BadSQL)
	}
	return members, nil
}

func (m *monitor) list(ctx context.Context) ([]connector.Member, error) {
	conn, err := m.base.server.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	settled, err := m.readSettled(ctx, conn)
	if err != nil {
		return nil, err
	}
	m.known = settled
	members := make([]connector.Member, 0, len(settled))
	for _, name := range slices.Sorted(maps.Keys(settled)) {
		if settled[name].view || name == mysqlsink.CommitTable {
			continue
		}
		member := m.member(ctx, conn, name, settled[name])
		if _, own := errors.AsType[*problem.Error](member.Err); member.Err != nil && !own {
			return nil, member.Err
		}
		members = append(members, member)
	}
	return members, nil
}

func (m *monitor) member(ctx context.Context, conn *sql.Conn, name string, found entry) connector.Member {
	t := m.table(name)
	member := connector.Member{Name: name, Table: connector.Derived{
		Inherit: slices.Clone(m.derived.Inherit), Set: maps.Clone(m.derived.Set),
	}}
	member.Table.Set["table-name"] = row.QuoteName(name)
	switch {
	case len(found.columns) == 0:
		member.Err = problem.New(problem.SourceFailed, "the columns of %s cannot be read: it is being altered or is damaged, "+
			"or the account has no SELECT grant on it", t.label)
	case found.large:
		member.Err = t.tooLarge()
	default:
		var kept []sourceColumn
		kept, member.Err = t.keptColumns(found.layout, []*table{t})
		if member.Err == nil {
			member.Schema, member.Err = t.schemaOf(ctx, conn, kept, found.key)
		}
	}
	// The option keeps this table's copy in the cache apart from one that has every column.
	if member.Err == nil && len(member.Schema.Columns) < len(found.columns) {
		member.Table.Inherit = append(member.Table.Inherit, excludeOption)
	}
	return member
}
