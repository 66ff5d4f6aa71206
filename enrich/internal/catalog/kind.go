package catalog

// Class is what a user calls a relation. Tables, views, sinks, monitors and indexes share one namespace.
type Class string

// The classes.
const (
	ClassTable   Class = "table"
	ClassView    Class = "view"
	ClassSink    Class = "sink"
	ClassMonitor Class = "monitor"
	ClassIndex   Class = "index"
)

// Kind says what a relation is, and so where its rows are. Every relation has exactly one.
type Kind uint8

// The kinds.
const (
	// OneOff is a query that runs once, and is in no catalog.
	OneOff Kind = iota
	// NewTable is a table whose connector has yet to decide its kind. It is in no catalog either.
	NewTable
	// Stream is a table of events, posted or from a source. Its rows are in its channel of the log.
	Stream
	// Updating is a table whose rows are posted or come from a source, and can change. They are in a map.
	Updating
	// Dimension is a copy of another system's table, held in a map and refreshed by scans.
	Dimension
	// Remote is a table whose rows stay in another system, and are looked up there.
	Remote
	// System is joinery_errors, whose rows are in a map.
	System
	// View is a named query. If it only appends, its rows are in the log; otherwise they derive from its state.
	View
	// Sink is a table that is written to. Its channel holds the changes of its INSERT.
	Sink
	// Monitor has no rows. It keeps a dimension, and perhaps a sink, defined for each table that it finds.
	Monitor
	// Index is a query that gives no rows. Its state holds those of one table or view by some columns, for readers.
	Index
)

// Class returns what users call relations of this kind.
func (k Kind) Class() Class {
	switch k {
	case OneOff, View:
		return ClassView
	case Sink:
		return ClassSink
	case Monitor:
		return ClassMonitor
	case Index:
		return ClassIndex
	}
	return ClassTable
}

// IsTable reports whether this is a kind of table that can be read.
func (k Kind) IsTable() bool { return k.Class() == ClassTable }

// WithArticle returns "a table", "an index" and so on.
func (c Class) WithArticle() string {
	if c == ClassIndex {
		return "an index"
	}
	return "a " + string(c)
}

func (k Kind) String() string { return string(k.Class()) }
