package mysql

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/cdc"
	"github.com/joinery/joinery/dimension/mysql/internal/scan"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/row"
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
