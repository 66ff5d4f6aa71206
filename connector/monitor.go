package connector

import (
	"context"

	"github.com/joinery/joinery/row"
)

// MonitorFactory is to CREATE MONITOR what a Factory is to CREATE TABLE.
type MonitorFactory func(def Definition) (Monitor, error)

// Monitor finds tables to watch. The engine lists them at every interval, and keeps a dimension
// and perhaps a sink defined for each, through the ordinary connectors.
type Monitor interface {
	// List returns every table that matches now. One that is missing is marked gone, so a partial list must be an error.
	List(ctx context.Context) ([]Member, error)
	Schedule() Schedule
	Close() error
}

// Member is one of a monitor's tables.
type Member struct {
	// Name is the table's own, which the engine puts after the monitor's and a dot.
	Name string
	// Schema is what Describe would give, less any excluded columns.
	Schema row.Schema
	// Err says why this table cannot be followed. The others go on.
	Err error
	// Table gives the options of its dimension, and Sink, if not nil, those of an upsert sink for it.
	Table Derived
	Sink  *Derived
	// Label, if set, names a first column and key part of the sink, which holds Name.
	Label string
}

// Derived is a WITH clause made from a monitor's.
type Derived struct {
	// Inherit names options to copy, if they are set, with their ${NAME}s unexpanded.
	Inherit []string
	// Set gives options that are taken literally, and stored so. They must hold no secret.
	Set map[string]string
}
