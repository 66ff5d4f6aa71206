package mysql

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/cdc"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/scan"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Monitor is a connector.MonitorFactory that finds the tables of one database, and gives them no sinks.
func Monitor(def connector.Definition) (connector.Monitor, error) {
	options := def.Options
	at, derived, ids := readMonitorSource(options)
	if at.Database == "" {
		options.Fail("url", "names no database; end it with /DATABASE")
	}
	options.Required("tables")
	m := &monitor{
		pattern:  table.ReadPattern(options, "tables"),
		derived:  derived,
		database: at.Database,
		schedule: options.Schedule(),
		anySize:  options.Choice("lookup.cache", "", "FULL") == "FULL",
		table:    table.Monitored(options, at.Database),
	}
	if ids == nil { // the interval is then that of its tables too
		options.CheckStaleness(m.schedule)
	}
	var err error
	if m.client, err = mysqlconn.Open(def, at, "MySQL database "+row.QuoteName(at.Database)); err != nil {
		return nil, err
	}
	if ids != nil {
		if m.log, err = cdc.OpenLog(def, at, *ids); err != nil {
			return nil, errors.Join(err, m.client.Close())
		}
	}
	return m, nil
}

// readMonitorSource returns the options that a monitor gives all its tables, and ids if those follow the binlog.
func readMonitorSource(options *connector.Options) (at jdbc.Endpoint, derived connector.Derived, ids *cdc.ReplicaIDs) {
	kind := options.Choice("connector", "jdbc", "jdbc", cdcConnector)
	derived.Set = map[string]string{"connector": kind}
	if kind != cdcConnector {
		derived.Inherit = []string{"url", "username", "password", "refresh-interval", "max-staleness", "lookup.cache"}
		return jdbc.ReadOptions(options), derived, nil
	}
	derived.Inherit = slices.Concat([]string{"url", "username", "password", "max-staleness", "lookup.cache"},
		cdcAddressOptions, options.Keys(propertyPrefix))
	const key = scan.ReconcileOption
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
	client   *mysqlconn.Client
	database string
	schedule connector.Schedule
	// anySize lifts the limit on the rows of a table.
	anySize bool
	table   func(name string) *table.Source
	pattern *regexp.Regexp
	derived connector.Derived
	log     *cdc.Log // nil unless the tables follow the binlog

	mu    sync.Mutex
	known listing // nil before the first
}

func (m *monitor) Schedule() connector.Schedule { return m.schedule }

func (m *monitor) Close() error {
	if m.log == nil {
		return m.client.Close()
	}
	return errors.Join(m.log.Close(), m.client.Close())
}

func (m *monitor) List(ctx context.Context) (members []connector.Member, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.log != nil && m.known == nil {
		if err := m.log.Check(ctx, m.database); err != nil {
			return nil, err
		}
	}
	err = m.client.Use(ctx, func(conn *mysqlconn.Conn) (err error) {
		members, err = m.list(ctx, conn)
		return err
	})
	return members, m.client.Explain(ctx, err, problem.BadSQL)
}

func (m *monitor) list(ctx context.Context, conn *mysqlconn.Conn) ([]connector.Member, error) {
	confirmed, err := m.readConfirmed(ctx, conn)
	if err != nil {
		return nil, err
	}
	m.known = confirmed
	members := make([]connector.Member, 0, len(confirmed))
	for _, name := range slices.Sorted(maps.Keys(confirmed)) {
		if confirmed[name].view || name == table.CommitTable {
			continue
		}
		member := m.member(ctx, conn, name, confirmed[name])
		if _, own := errors.AsType[*problem.Error](member.Err); member.Err != nil && !own {
			return nil, member.Err
		}
		members = append(members, member)
	}
	return members, nil
}

func (m *monitor) member(ctx context.Context, conn *mysqlconn.Conn, name string, found entry) connector.Member {
	t := m.table(name)
	member := connector.Member{Name: name, Table: connector.Derived{
		Inherit: slices.Clone(m.derived.Inherit), Set: maps.Clone(m.derived.Set),
	}}
	member.Table.Set["table-name"] = row.QuoteName(name)
	switch {
	case len(found.Columns) == 0:
		member.Err = problem.New(problem.SourceFailed, "the columns of %s cannot be read: it is being altered or is damaged, "+
			"or the account has no SELECT grant on it", t.Label)
	case found.tooLarge:
		member.Err = t.TooLarge()
	default:
		member.Schema, member.Err = t.Schema(ctx, conn, found.Layout, []*table.Source{t})
	}
	// The option keeps this table's copy in the cache apart from one that has every column.
	if member.Err == nil && len(member.Schema.Columns) < len(found.Columns) {
		member.Table.Inherit = append(member.Table.Inherit, table.ExcludeOption)
	}
	return member
}
