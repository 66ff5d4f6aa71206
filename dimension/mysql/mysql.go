// Package mysql has the connectors 'jdbc' and 'mysql-cdc', which read and write MySQL and MariaDB tables, and the
// listing behind CREATE MONITOR. It reads their options, and composes each table from the packages under internal.
package mysql

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/cdc"
	"github.com/joinery/joinery/dimension/mysql/internal/lookup"
	"github.com/joinery/joinery/dimension/mysql/internal/mysqlconn"
	"github.com/joinery/joinery/dimension/mysql/internal/scan"
	"github.com/joinery/joinery/dimension/mysql/internal/sink"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/row"
)

// Factory returns the 'jdbc' connector. Its tables share connections, and keep
// a copy of their rows in cache, which may be nil.
func Factory(cache dimension.Cache) connector.Factory {
	return connector.Factory{
		Declare:        declareJDBC,
		Open:           func(def connector.Definition) (connector.Table, error) { return openJDBC(def, cache) },
		AddressOptions: []string{"url"},
	}
}

// CDCFactory returns the 'mysql-cdc' connector: the tables of Factory, kept fresh from the binlog. Only those
// with a PARTIAL cache use cache, which may be nil. A shared copy of a whole table would be older than the log.
func CDCFactory(cache dimension.Cache) connector.Factory {
	return connector.Factory{
		Declare:        declareCDC,
		Open:           func(def connector.Definition) (connector.Table, error) { return openCDC(def, cache) },
		AddressOptions: []string{"url", "hostname", "port"},
	}
}

func openJDBC(def connector.Definition, cache dimension.Cache) (connector.Table, error) {
	at := jdbc.ReadOptions(def.Options)
	r, err := openReader(def, at)
	if err != nil {
		return connector.Table{}, err
	}
	opened := connector.Table{Metadata: table.MetadataKeys}
	if r.source.Name != "" {
		opened.Sink, err = sink.New(def, at, sink.Target{Database: r.source.Database, Name: r.source.Name}, r.client.ExplainWrite)
		if err != nil {
			return connector.Table{}, errors.Join(err, r.client.Close())
		}
	}
	polling := scan.ReadPolling(def.Options)
	if polling != nil {
		r.id.Definition += polling.Identity()
	}
	caching := partial.ReadOptions(def.Options, r.schedule)
	if caching.LookedUp {
		if polling != nil {
			def.Options.Fail(scan.ColumnOption, "applies only to a table that is copied whole; remove it, or set 'lookup.cache' = 'FULL'")
		}
		opened.Lookup = lookup.New(r.client, r.source, caching.Policy, cache, r.id, r.logger)
		return opened, nil
	}
	opened.Dimension = r.newCopy(def, caching, polling)
	if cache != nil {
		opened.Dimension = cache.Wrap(opened.Dimension, r.id, r.logger)
	}
	return opened, nil
}

// reader is what every kind of table is made from. Whatever is made of it closes its client.
type reader struct {
	client   *mysqlconn.Client
	source   *table.Source
	id       dimension.Identity
	schedule connector.Schedule
	logger   *slog.Logger
}

// openReader reads the options that say which rows a table has.
func openReader(def connector.Definition, at jdbc.Endpoint) (r reader, err error) {
	r = reader{schedule: def.Options.Schedule(), source: table.New(def, at.Database), logger: cmp.Or(def.Logger, slog.Default())}
	if r.source.SpansDatabases() {
		at.Database = "" // a pattern cannot be a connection's default
	}
	for _, key := range def.Options.Given(partitionOptions...) {
		def.Options.Unsupported(key, "is not supported; remove it, or limit the rows with a WHERE in 'query'")
	}
	def.Options.Ignore(tuningOptions...)
	excluded := def.Options.String(table.ExcludeOption, "")
	definition, err := json.Marshal([]any{at.Database, r.source.From, r.source.MayBeSharded(), def.Schema, def.Metadata, excluded})
	if err != nil {
		return r, err
	}
	r.id = dimension.Identity{Account: at.User + "@" + at.Address, Secret: at.Password}
	r.id.Definition = string(definition) + r.source.ZoneName() + at.Variables
	r.client, err = mysqlconn.Open(def, at, r.source.Label)
	return r, err
}

func (r reader) newCopy(def connector.Definition, caching partial.Options, polling *scan.Polling) *scan.Table {
	return &scan.Table{
		Client: r.client, Source: r.source,
		Refresh: caching.Schedule, Polling: polling, AnySize: caching.Chosen, Monitored: def.Monitored,
	}
}

var (
	tuningOptions = []string{
		"driver", "compatible-mode", "connection.max-retry-timeout",
		"scan.fetch-size", "scan.auto-commit", "scan.partition.num", "scan.parallelism", "filter.handling.policy",
	}
	// Flink reads only the rows between the bounds, so ignoring these could change a result.
	partitionOptions = []string{"scan.partition.column", "scan.partition.lower-bound", "scan.partition.upper-bound"}
)

// notInRows lists the options that say who reads a table, or how, but not what its rows are.
var notInRows = slices.Concat(tuningOptions, cdcTuningOptions, []string{
	"username", "password", propertyPrefix, "lookup.", "sink.", "server-id", "connect.timeout",
	scan.ColumnOption, scan.OverlapOption, scan.ReconcileOption,
})

func declareJDBC(def connector.Definition) connector.Traits {
	traits := declareReading(def, def.Options.Schedule())
	t := table.New(def, jdbc.ReadOptions(def.Options).Database)
	if t.Name == "" {
		return traits
	}
	traits.Sink, traits.InfersColumns, traits.WritesColumns = true, true, true
	// The host is no part of the destination: it may change, as in a failover, and still lead to the same rows.
	traits.Destination = connector.Identity{"table-name": t.From}
	if def.Schema.Keyed() {
		traits.SinkMode = changelog.Upsert
	} else {
		traits.SinkMode, traits.UpdateAdvice = changelog.Append, "declare the table's PRIMARY KEY"
	}
	return traits
}

// declareCDC asks for a scan every second, which keeps the age true. The table itself times the rescans of 'refresh-interval'.
func declareCDC(def connector.Definition) connector.Traits {
	return declareReading(def, connector.Schedule{Interval: cdc.AgeInterval, MaxStaleness: def.Options.Schedule().MaxStaleness})
}

func declareReading(def connector.Definition, schedule connector.Schedule) connector.Traits {
	traits := connector.Traits{
		Rows:         rowsIdentity(def.Options),
		ColumnFilter: def.Options.String(table.ExcludeOption, ""),
		Zoned:        slices.ContainsFunc(def.Schema.Columns, mayHoldWallClock),
	}
	if caching := partial.ReadOptions(def.Options, schedule); caching.LookedUp {
		traits.Lookup = true
	} else {
		traits.Dimension, traits.Schedule = true, caching.Schedule
	}
	return traits
}

// rowsIdentity keeps only the server, the database and the session variables of a URL, or of the options that stand for one.
// No other parameter can change a row.
func rowsIdentity(options *connector.Options) connector.Identity {
	rows := options.RowsIdentity(notInRows...)
	if at, _, err := jdbc.Parse(rows["url"]); err == nil {
		rows["url"], rows["sessionVariables"] = at.Address+"/"+at.Database, at.Variables
	} else {
		rows["url"] = connector.WithoutCredentials(rows["url"])
	}
	for key, value := range options.Identity(propertyPrefix) {
		if strings.EqualFold(key, propertyPrefix+"sessionVariables") {
			rows["sessionVariables"] = value
		}
	}
	return rows
}

// mayHoldWallClock reports whether a MySQL TIMESTAMP can be declared as the column, and then depends on the zone.
func mayHoldWallClock(c row.Column) bool {
	return c.Type.Kind == row.KindTimestamp || c.Type.Kind == row.KindDate || c.Type.Kind.IsText()
}
