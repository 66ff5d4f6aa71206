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
	"sync"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Monitor is a connector.MonitorFactory that finds the tables of one database, and gives them no sinks.
func Monitor(def connector.Definition) (connector.Monitor, error) {
	options := def.Options
	at := readEndpoint(options)
	if at.database == "" {
		options.Fail("url", "names no database; end it with /DATABASE")
	}
	options.Required("tables")
	m := &monitor{
		pattern: readPattern(options, "tables"),
		base: table{
			database: at.database,
			label:    "MySQL database " + row.QuoteName(at.database),
			schedule: options.Schedule(),
			anySize:  options.Choice("lookup.cache", "", "FULL") == "FULL",
			excluded: readPattern(options, excludeOption),
		},
	}
	var err error
	if m.base.server, err = pools.acquire(at, cmp.Or(def.Logger, slog.Default())); err != nil {
		return nil, err
	}
	m.base.release = sync.OnceValue(func() error { return pools.release(m.base.server) })
	return m, nil
}

type monitor struct {
	// base holds what the tables have in common.
	base    table
	pattern *regexp.Regexp

	mu    sync.Mutex
	known listing // nil before the first
}

func (m *monitor) Schedule() connector.Schedule { return m.base.schedule }

func (m *monitor) Close() error { return m.base.Close() }

func (m *monitor) table(name string) *table {
	t := m.base
	t.locate(t.database, name)
	return &t
}

func (m *monitor) List(ctx context.Context) ([]connector.Member, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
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
		if settled[name].view {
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
		Inherit: []string{"url", "username", "password", "refresh-interval", "max-staleness", "lookup.cache"},
		Set:     map[string]string{"connector": "jdbc", "table-name": row.QuoteName(name)},
	}}
	switch {
	case len(found.columns) == 0:
		member.Err = problem.New(problem.SourceFailed, "the columns of %s cannot be read: it is being altered or is damaged, "+
			"or the account has no SELECT grant on it", t.label)
	case found.large:
		member.Err = t.tooLarge()
	default:
		member.Schema, member.Err = t.schemaOf(ctx, conn, found.layout)
	}
	// The option keeps this table's copy in the cache apart from one that has every column.
	if member.Err == nil && len(member.Schema.Columns) < len(found.columns) {
		member.Table.Inherit = append(member.Table.Inherit, excludeOption)
	}
	return member
}
