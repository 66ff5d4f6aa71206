package mysql

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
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

// notInRows lists the options that say who reads a table, or how, but not what its rows are.
var notInRows = slices.Concat(tuningOptions, cdcTuningOptions, []string{
	"username", "password", propertyPrefix, "lookup.", "sink.", "server-id", "connect.timeout",
	refreshColumnOption, overlapOption, reconcileOption,
})

func declareJDBC(def connector.Definition) connector.Traits {
	t := &table{metadata: def.Metadata, schedule: def.Options.Schedule()}
	traits := t.declareReading(def)
	t.readSource(def.Options, jdbc.ReadOptions(def.Options))
	if t.name == "" {
		return traits
	}
	traits.Sink, traits.InfersColumns, traits.WritesColumns = true, true, true
	// The host is no part of the destination: it may change, as in a failover, and still lead to the same rows.
	traits.Destination = connector.Identity{"table-name": t.from}
	if def.Schema.Keyed() {
		traits.SinkMode = changelog.Upsert
	} else {
		traits.SinkMode, traits.UpdateAdvice = changelog.Append, "declare the table's PRIMARY KEY"
	}
	return traits
}

// declareCDC asks for a scan every second, which keeps the age true. The table itself times the rescans of 'refresh-interval'.
func declareCDC(def connector.Definition) connector.Traits {
	t := &table{schedule: connector.Schedule{Interval: ageInterval, MaxStaleness: def.Options.Schedule().MaxStaleness}}
	return t.declareReading(def)
}

func (t *table) declareReading(def connector.Definition) connector.Traits {
	traits := connector.Traits{
		Rows:         rowsIdentity(def.Options),
		ColumnFilter: def.Options.String(excludeOption, ""),
		Zoned:        slices.ContainsFunc(def.Schema.Columns, mayHoldWallClock),
	}
	_, traits.Lookup = t.readPolicy(def.Options)
	if !traits.Lookup {
		traits.Dimension, traits.Schedule = true, t.schedule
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
