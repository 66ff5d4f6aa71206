package mysql

import (
	"context"
	"maps"
	"slices"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/mysql/internal/collation"
	"github.com/joinery/joinery/dimension/mysql/internal/sqltype"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/row"
)

// Tests of pipelines have no server. They say what columns a table has, and this file gives what the connectors would make of those.

// KnownCollation returns one of the common collations, as it was learnt from a server.
func KnownCollation(name string) (*row.Collation, error) { return collation.Known(name) }

// DescribeOffline is a table's Describe, for a source that has the given columns.
func DescribeOffline(def connector.Definition, has row.Schema) (row.Schema, error) {
	at, _, _ := jdbc.Parse(def.Options.String("url", "")) // it was checked when the table was opened
	source := table.New(def, def.Options.String("database-name", at.Database))
	schema, err := source.Schema(context.Background(), nil, layoutOf(has), []*table.Source{source})
	retype(source, schema, has, len(def.Schema.Columns) == len(def.Metadata))
	return schema, err
}

// layoutOf gives the columns no type, and so no collation that would have to be asked for.
func layoutOf(has row.Schema) (layout table.Layout) {
	for _, column := range has.Columns {
		layout.Columns = append(layout.Columns, sqltype.Column{Name: column.Name, Family: sqltype.Null})
	}
	for _, i := range has.Key {
		layout.Key = append(layout.Key, has.Columns[i].Name)
	}
	return layout
}

// retype puts back what layoutOf left out.
func retype(source *table.Source, schema, has row.Schema, inferred bool) {
	for i, column := range schema.Columns {
		at, typ := row.Match(row.Names(has.Columns), column.Name), &schema.Columns[i].Type
		if at < 0 || source.IsMetadata(column.Name) {
			continue
		}
		given := has.Columns[at].Type
		if inferred {
			switch { // text and bytes are inferred with no length
			case given.Kind.IsText():
				*typ = row.StringType
			case given.Kind.IsBinary():
				*typ = row.BytesType
			default:
				*typ = given
			}
			typ.NotNull = column.Type.NotNull
		}
		if typ.Kind.IsText() {
			typ.Collation = given.Collation
		}
	}
}

// MonitorOffline is Monitor, for a database that has the given tables and never changes.
func MonitorOffline(def connector.Definition, tables map[string]row.Schema) (connector.Monitor, error) {
	opened, err := Monitor(def)
	if err != nil {
		return nil, err
	}
	return offlineMonitor{opened.(*monitor), tables}, nil
}

type offlineMonitor struct {
	*monitor
	tables map[string]row.Schema
}

func (offlineMonitor) Schedule() connector.Schedule { return connector.Schedule{} }

func (m offlineMonitor) List(ctx context.Context) (members []connector.Member, err error) {
	for _, name := range slices.Sorted(maps.Keys(m.tables)) {
		if !m.pattern.MatchString(name) {
			continue
		}
		member := m.member(ctx, nil, name, entry{Layout: layoutOf(m.tables[name])})
		if member.Err != nil {
			return nil, member.Err
		}
		retype(m.table(name), member.Schema, m.tables[name], true)
		members = append(members, member)
	}
	return members, nil
}
