package catalog

import (
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// A Definition is what the data folder keeps about a table, view or sink:
// enough to start it again with every other system down.
type Definition struct {
	Name string `json:"name"`
	Kind Kind   `json:"-"`
	// ID numbers its channel in the log. A rebuild gives it a new one.
	ID uint64 `json:"id"`

	// Declared is the stored columns as written, and Schema as resolved, in the order that they are stored.
	Declared row.Schema `json:"declared,omitzero"`
	Schema   row.Schema `json:"schema,omitzero"`
	// Columns lists stored and computed columns in the order that queries see them.
	Columns   []ColumnDefinition   `json:"columns,omitempty"`
	Options   Options              `json:"options,omitempty"`
	Watermark *WatermarkDefinition `json:"watermark,omitempty"`
	// Zone is 'table.local-time-zone' as it was set for a table's CREATE, and empty for UTC.
	Zone string `json:"zone,omitempty"`
	// SecretZone is that setting as it was written, if it came from a secret variable.
	SecretZone string `json:"secret_zone,omitempty"`
	// Comment is the statement's COMMENT, and Comments those of its columns.
	Comment  string            `json:"comment,omitempty"`
	Comments map[string]string `json:"comments,omitempty"`
	// Traits are those that a table or sink had when it was last opened. A format-1 folder may lack them.
	Traits *Traits `json:"traits,omitempty"`
	// RowsMap is the map that holds a pushed table or a dimension.
	RowsMap uint64 `json:"rows,omitempty"`
	// Erasures counts those that have changed a table's past, each of which resets its readers.
	Erasures int `json:"erasures,omitempty"`
	// FormerSources names the tables that a query no longer reads, but whose rows may still be in its channel.
	FormerSources []string `json:"former_sources,omitempty"`
	// Former lists, oldest first, the types that the table's records in the log may have besides those of Schema.
	Former []FormerTypes `json:"former_types,omitempty"`
	// Amended marks an append-only query that has kept rows which an earlier definition gave.
	Amended bool `json:"amended,omitempty"`

	// Consumed marks a table that is a source although its connector could make it a sink.
	Consumed bool `json:"consumed,omitempty"`
	// Collations gives, for each column of Schema, the key under which its collation is stored, since many share one.
	Collations []string `json:"collations,omitempty"`

	// Monitor names the monitor that defined it, and Gone says that this no longer finds its table.
	Monitor string `json:"monitor,omitempty"`
	Gone    bool   `json:"gone,omitempty"`

	// Statement is a view's query, or the INSERT into a sink.
	Statement *QueryDefinition `json:"query,omitempty"`
	// Indexed is set on an index, whose Statement follows from it.
	Indexed *IndexDefinition `json:"index,omitempty"`
	// Checkpointed marks a sink that was defined since sinks have had checkpoints; see connector.SinkState.Legacy.
	Checkpointed bool `json:"checkpointed,omitempty"`
	// IdleSince is the transaction in which an append-only sink lost its INSERT, for as long as it has none.
	IdleSince uint64 `json:"idle_since,omitempty"`
	// Earlier lists what a sink was before, for as long as changes written for that are undelivered.
	Earlier []Definition `json:"earlier,omitempty"`
}

// AsWritten returns a copy of what a table's statements said, without what was made of it, so that it can be defined again.
func (def *Definition) AsWritten() Definition {
	return Definition{
		Name: def.Name, Kind: NewTable, Declared: def.Declared, Columns: slices.Clone(def.Columns), Options: def.Options,
		Watermark: def.Watermark, Zone: def.Zone, SecretZone: def.SecretZone, Comment: def.Comment, Comments: maps.Clone(def.Comments), Monitor: def.Monitor,
	}
}

// ColumnDefinition is a stored or computed column, as it was written.
type ColumnDefinition struct {
	Name string `json:"name"`
	// Expr is empty for a stored column.
	Expr string `json:"expr,omitempty"`
	// Metadata is the key of a stored column that the connector fills with something about the row.
	Metadata string `json:"metadata,omitempty"`
	// Persisted marks a METADATA column that is not VIRTUAL.
	Persisted bool `json:"persisted,omitempty"`
}

func (c ColumnDefinition) IsVirtual() bool { return c.Metadata != "" && !c.Persisted }

type WatermarkDefinition struct {
	Column string `json:"column"`
	Expr   string `json:"expr"`
}

// QueryDefinition is a view's query or a sink's INSERT, with the settings that held for it.
type QueryDefinition struct {
	SQL string `json:"sql"`
	// Names is the column list of the statement.
	Names []string `json:"names,omitempty"`
	// Scope is the database that USE had chosen.
	Scope Scope `json:"scope,omitzero"`
	// Visible lists each table's columns when the query was written, so that SELECT * stays as it was.
	Visible map[string][]string `json:"visible,omitempty"`
	// TTL is 'table.exec.state.ttl' as it was set for the statement.
	TTL time.Duration `json:"ttl,omitempty"`
	// Lingers marks a query that runs under plan.Lingering, because its TTL was removed.
	Lingers bool `json:"lingers,omitempty"`
	// Idle is 'table.exec.source.idle-timeout', likewise.
	Idle time.Duration `json:"idle,omitempty"`
	// Zone is 'table.local-time-zone', likewise, and empty for UTC.
	Zone string `json:"zone,omitempty"`
	// CurrentAsOf is the transaction of its last REBUILD WITH CURRENT ROWS. Older events see tables as they were then.
	CurrentAsOf uint64 `json:"current_as_of,omitempty"`
	// Secrets gives, as they were written, those of the settings that came from secret variables.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Late lists its aggregate calls that cover fewer events than the others.
	Late []plan.LateCall `json:"late,omitempty"`
	// State numbers the maps that Layout describes.
	State  []uint64 `json:"state,omitempty"`
	Layout []string `json:"layout,omitempty"`
	// Stopped, if set, says why the query could not be rebuilt when its state no longer fitted its plan.
	Stopped string `json:"stopped,omitempty"`
	// Former marks a query whose state was made before the present queryRevision.
	Former bool `json:"-"`
}

// Resolved returns the input that a name stood for when the query was written, whatever has been created since.
func (q *QueryDefinition) Resolved(name string) string {
	var inputs []string
	for input := range q.Visible {
		inputs = append(inputs, input)
	}
	if i := row.Match(inputs, name); i >= 0 {
		return inputs[i]
	}
	return ""
}

// MetadataKeys gives the key of each column that is declared METADATA.
func (def *Definition) MetadataKeys() map[string]string {
	keys := map[string]string{}
	for _, column := range def.Columns {
		if column.Metadata != "" && slices.Contains(row.Names(def.Declared.Columns), column.Name) {
			keys[column.Name] = column.Metadata
		}
	}
	return keys
}

func (def *Definition) PersistedColumns() (names []string) {
	for _, column := range def.Columns {
		if column.Persisted {
			names = append(names, column.Name)
		}
	}
	return names
}

func (def *Definition) setComment(column, comment string) {
	if comment == "" {
		return
	}
	if def.Comments == nil {
		def.Comments = map[string]string{}
	}
	def.Comments[column] = comment
}

func (def *Definition) AddColumns(columns []sql.ColumnDef) error {
	taken := map[string]bool{}
	for _, c := range def.Columns {
		taken[c.Name] = true
	}
	for _, c := range columns {
		switch {
		case len(def.Columns) >= plan.MaxColumns:
			return c.Errorf(problem.BadSQL, "a table may have at most %d columns", plan.MaxColumns)
		case taken[c.Name]:
			return c.Errorf(problem.BadSQL, "%s has two columns named %s", def.Name, c.Name)
		case c.Expr == nil:
			def.Declared.Columns = append(def.Declared.Columns, row.Column{Name: c.Name, Type: c.Type})
		}
		def.setComment(c.Name, c.Comment)
		def.Columns, taken[c.Name] = append(def.Columns, ColumnDefinition{c.Name, c.ExprSource, c.MetadataKey, c.Metadata && !c.Virtual}), true
	}
	return nil
}

func (def *Definition) SetKey(key []sql.Ident) error {
	names := row.Names(def.Declared.Columns)
	for _, name := range key {
		i := row.Match(names, name.Name)
		if i < 0 {
			return name.Errorf(problem.BadSQL, "the primary key names %s, which is not a stored column%s", name.Name, problem.Suggest(name.Name, names))
		}
		if slices.Contains(def.Declared.Key, i) {
			return name.Errorf(problem.BadSQL, "the primary key names %s twice", name.Name)
		}
		def.Declared.Key, def.Declared.Columns[i].Type.NotNull = append(def.Declared.Key, i), true
	}
	return nil
}

func StoredDefinitions(columns []row.Column) (definitions []ColumnDefinition) {
	for _, column := range columns {
		definitions = append(definitions, ColumnDefinition{Name: column.Name})
	}
	return definitions
}

func Identifiers(names []string) []sql.Ident {
	idents := make([]sql.Ident, len(names))
	for i, name := range names {
		idents[i].Name = name
	}
	return idents
}

func NamesOf(idents []sql.Ident) (names []string) {
	for _, ident := range idents {
		names = append(names, ident.Name)
	}
	return names
}

// The settings that the engine heeds.
const (
	ForceRebuildKey = "joinery.force-rebuild"
	StateTTLKey     = "table.exec.state.ttl"
	IdleTimeoutKey  = "table.exec.source.idle-timeout"
	TimeZoneKey     = "table.local-time-zone"
)
