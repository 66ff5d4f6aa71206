package catalog

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/changelog"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A Relation is a running table, view or sink. It does not change once it is in a catalog: a new definition makes
// a new one, which may share its state.
type Relation struct {
	Definition
	Stored *row.Schema // of the rows that it stores and emits
	Source plan.Source
	Link   *Link
	Rows   *store.Map

	Query   *plan.Query
	Program *plan.Program
	Inputs  []*Relation

	// Retention is how long the log keeps its rows; 0 is for ever.
	Retention time.Duration
	// ExpiredBefore is the time before which its rows had expired when its retention last changed.
	ExpiredBefore int64
	// Outdated says that its stored state does not fit its plan. It is rebuilt or stopped before the engine starts.
	Outdated bool
	// Unplanned says that its stored SQL could not be planned, so it is stopped and Query is only a stand-in.
	Unplanned bool

	Output  *Output
	Runtime *Runtime
}

// IsLogged reports whether r's rows are the records of its channel, which only ever grow.
func (r *Relation) IsLogged() bool { return r.Rows == nil && r.Updates().AppendOnly() }

func (r *Relation) Updates() plan.Updates {
	switch {
	case r.Query != nil:
		return r.Query.Updates
	case r.Rows == nil, r.Kind == Dimension && r.Link.Schedule.Never:
		return plan.Updates{}
	case r.Kind == Dimension:
		return plan.UpdatedBy("the refreshed table " + r.Name)
	case r.Kind == System || r.Link.Source != nil:
		return plan.UpdatedBy("the table " + r.Name)
	}
	return plan.UpdatedBy("the pushed table " + r.Name)
}

// IsStopped reports whether r is a query that does not run, for want of state that fits its plan.
func (r *Relation) IsStopped() bool {
	return r.Outdated || (r.Statement != nil && r.Statement.Stopped != "")
}

// CheckRunning refuses the use of a stopped query, whose rows are out of date.
func (r *Relation) CheckRunning() error {
	if !r.IsStopped() {
		return nil
	}
	reason := problem.Hint(" (" + r.Statement.Stopped + ")") // it may name other relations
	return problem.New(problem.QueryFailed, "the %s %s was stopped by an upgrade, and must be defined again%s", r.Kind, r.Name, reason)
}

// CheckInputs refuses a query that reads a stopped one.
func (r *Relation) CheckInputs() error {
	if i := slices.IndexFunc(r.Inputs, (*Relation).IsStopped); i >= 0 {
		return r.Inputs[i].CheckRunning()
	}
	return nil
}

func (r *Relation) Maps() []*store.Map {
	switch {
	case r.Rows != nil:
		return []*store.Map{r.Rows}
	case r.Program != nil:
		return r.Program.State
	}
	return nil
}

// DependsOn reports whether r reads the named relation, directly or not.
func (r *Relation) DependsOn(name string) bool {
	return slices.ContainsFunc(r.Upstream(), func(input *Relation) bool { return input.Name == name })
}

// MayHoldRowsOf reports whether r reads the named table, or whether an earlier definition of it or of something that it reads did.
func (r *Relation) MayHoldRowsOf(table string) bool {
	return r.DependsOn(table) || slices.ContainsFunc(append(r.Upstream(), r), func(q *Relation) bool { return slices.Contains(q.FormerSources, table) })
}

// LooksUp reports whether r is a query that has a lookup join or a temporal join to a table.
func (r *Relation) LooksUp(table *Relation) bool {
	return r.Query != nil && slices.ContainsFunc(r.Query.Consulted(), func(join plan.Lookup) bool { return join.Table == table.ID })
}

// Upstream lists all that r reads, directly or not. A direct input may be listed twice.
func (r *Relation) Upstream() []*Relation {
	upstream, seen := slices.Clone(r.Inputs), map[*Relation]bool{}
	for i := 0; i < len(upstream); i++ {
		for _, input := range upstream[i].Inputs {
			if !seen[input] {
				seen[input] = true
				upstream = append(upstream, input)
			}
		}
	}
	return upstream
}

// ChangingInputs lists the inputs whose changes r takes in. The others it only looks up, and they may be in other pipelines.
func (r *Relation) ChangingInputs() []*Relation {
	return slices.DeleteFunc(slices.Clone(r.Inputs), func(input *Relation) bool { return r.Program == nil || !slices.Contains(r.Program.Reads, input.ID) })
}

func (r *Relation) InputByID(id uint64) *Relation {
	return r.Inputs[slices.IndexFunc(r.Inputs, func(input *Relation) bool { return input.ID == id })]
}

// Channels lists where in the log a relation has changes.
func (r *Relation) Channels() []uint64 {
	channels := []uint64{r.ID}
	for _, earlier := range r.Earlier {
		channels = append(channels, earlier.ID)
	}
	return channels
}

// Expires reports whether a state TTL applies to r or to anything that it reads.
func (r *Relation) Expires() bool {
	return slices.ContainsFunc(append(r.Upstream(), r), func(r *Relation) bool { return r.Program != nil && r.Program.Expires })
}

// HoldsOnlyCopy reports whether r is a table whose rows no other system could give again.
func (r *Relation) HoldsOnlyCopy() bool {
	return r.Kind == Stream || r.Kind == Updating || r.Kind == System
}

// HasHistory reports whether r is a table that can be looked up, and whose past is therefore kept.
func (r *Relation) HasHistory() bool {
	return r.Kind == Updating || r.Kind == Dimension || r.Kind == Remote
}

// IsRewritten reports whether r is a sink that is given all its rows again after each change, as a file is.
func (r *Relation) IsRewritten() bool {
	return r.Kind == Sink && r.Link.Traits.Rewrites
}

// KeepsRowsInLog reports whether old records are rows rather than history. An append-only INSERT's
// are needed only by a sink that is rewritten, or has a key and may have to delete them.
func (r *Relation) KeepsRowsInLog() bool {
	return r.Unplanned || r.IsLogged() && (r.Kind != Sink || r.Stored.Keyed() || r.IsRewritten())
}

// IsEndless reports whether r's source or monitor never ends.
func (r *Relation) IsEndless() bool {
	return r.Link != nil && (r.Link.Monitor != nil || (r.Link.Source != nil && !r.Link.Traits.Bounded))
}

// Target says what takes the rows of r's query.
func (r *Relation) Target() plan.Target {
	switch {
	case r.Kind != Sink:
		return plan.ToView
	case r.IsRewritten():
		return plan.ToFile
	case r.Link.Traits.SinkMode == changelog.Retract && r.Stored.Keyed():
		return plan.ToKeyedChangelog
	}
	return plan.ToSink
}

func (r *Relation) CheckWritable() error {
	switch {
	case r.Kind == System:
		return problem.New(problem.BadRequest, "%s is a system table, and cannot be written to", r.Name)
	case r.Link.Connector != HTTPConnector:
		return problem.New(problem.BadRequest, "%s gets its rows from its '%s' connector; only an 'http' table can be written to", r.Name, r.Link.Connector)
	}
	return nil
}

// StatementKind is the word by which SQL refers to the relation.
func (r *Relation) StatementKind() string {
	if r.Kind == Sink {
		return string(sql.KindTable)
	}
	return strings.ToUpper(r.Kind.String())
}

func DropStatement(r *Relation) string { return "DROP " + r.StatementKind() + " " + r.Name }

// StoredRow returns the row that an entry of a table's map stands for, and its count. The map holds each row under
// its key or, where there is none, each distinct row with its count.
func StoredRow(table *Relation, key, value []byte) ([]byte, int64) {
	if table.Stored.Keyed() {
		return value, 1
	}
	count, _ := binary.Varint(value)
	return key, count
}

// EncodeRow returns a row and its key in a table's map.
func EncodeRow(schema *row.Schema, key, encoded []byte, values []row.Value) (_, _ []byte) {
	encoded = row.AppendRow(encoded[:0], values)
	if !schema.Keyed() {
		return append(key[:0], encoded...), encoded
	}
	return row.AppendKey(key[:0], values, schema.Key), encoded
}

func (r *Relation) DeclaredColumns() (columns []row.Column) {
	for _, c := range r.Source.Columns {
		columns = append(columns, row.Column{Name: c.Name, Type: c.Expr.Type()})
	}
	return columns
}

// Computed gives the SQL of each computed column.
func (r *Relation) Computed() map[string]string {
	sources := map[string]string{}
	for _, c := range r.Columns {
		if c.Expr != "" {
			sources[c.Name] = c.Expr
		}
	}
	return sources
}

// StoredInDeclaredOrder names the columns that an INSERT with no list fills.
func (r *Relation) StoredInDeclaredOrder() (names []string) {
	for _, column := range r.Columns {
		if column.Expr == "" && !column.IsVirtual() {
			names = append(names, column.Name)
		}
	}
	return names
}

// FilledColumns gives an INSERT with no list of columns one that leaves out the VIRTUAL ones.
func (r *Relation) FilledColumns(written []sql.Ident) []sql.Ident {
	if len(written) > 0 || !slices.ContainsFunc(r.Columns, ColumnDefinition.IsVirtual) {
		return written
	}
	return Identifiers(r.StoredInDeclaredOrder())
}

// NamedColumns returns the stored columns that a planned INSERT with this list fills, in rising order.
func (r *Relation) NamedColumns(list []sql.Ident) (columns []int) {
	names := row.Names(r.Stored.Columns)
	list = r.FilledColumns(list)
	if len(list) == 0 {
		list = Identifiers(names)
	}
	for _, name := range list {
		columns = append(columns, row.Match(names, name.Name))
	}
	slices.Sort(columns)
	return columns
}

// QueryColumns returns the columns that a sink's standing INSERT fills, or all if it has none.
func (r *Relation) QueryColumns() []int {
	if r.Statement == nil {
		return r.NamedColumns(nil)
	}
	return r.NamedColumns(Identifiers(r.Statement.Names))
}

// CheckFilled refuses an INSERT that would put NULL in a NOT NULL column by leaving it out.
func (r *Relation) CheckFilled(list []sql.Ident, at sql.Pos) error {
	named := r.NamedColumns(list)
	for i, column := range r.Stored.Columns {
		leftAlone := r.Kind == Sink && r.Link.Traits.WritesColumns && !slices.Contains(r.Stored.Key, i)
		if column.Type.NotNull && !leftAlone && !slices.Contains(named, i) {
			return at.Errorf(problem.BadSQL, "column %s: it is NOT NULL, so the INSERT must fill it", column.Name)
		}
	}
	return nil
}
