package enrich

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/store"
	"github.com/joinery/joinery/row"
)

// A relation is a running table, view or sink. It does not change once it is
// in a catalog: a new definition makes a new one, which may share its state.
//
// Its rows are in one of three places. A pushed table or a dimension has them in
// a map; a stream or an append-only view, in its channel of the log; and an
// updating view derives them from the state of its operators.
type relation struct {
	definition
	schema *row.Schema // of the rows that it stores and emits
	source plan.Source
	link   *link
	rows   *store.Map

	query   *plan.Query
	program *plan.Program
	inputs  []*relation

	// retention is how long the log keeps its rows; 0 is for ever.
	retention time.Duration
	// expiredBefore is the time before which its rows had expired when its retention last changed.
	expiredBefore int64
	// migrated says that its definition was brought up to date when it was loaded.
	migrated bool

	reader *Reader
	shared *shared
}

// shared is what a relation keeps when it is redefined in place.
type shared struct {
	lastChange atomic.Uint64
	changes    atomic.Int64
	failedRows atomic.Int64
	rowCount   atomic.Int64
	lookups    operator.LookupCounts
	lastError  atomic.Pointer[string]
	freshness  freshness
	notes      atomic.Pointer[[]string] // what is amiss with a monitor's tables
	// loadedBy is the link that has read a connector.Loader's backlog, which was all committed by transaction loadedAt.
	loadedBy atomic.Pointer[link]
	loadedAt atomic.Uint64
	// forgetful is the relation's ID once its query has lost a row to a TTL. A sink keeps its shared when it gets a new ID.
	forgetful atomic.Uint64
	// working is held by the one scan or delivery that may run for it.
	working turn
}

func (s *shared) setError(err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	s.lastError.Store(&text)
}

func (r *relation) isDimension() bool { return r.Scanned }
func (r *relation) isLookedUp() bool  { return r.LookedUp }
func (r *relation) isStream() bool    { return r.Kind == KindTable && r.rows == nil && !r.LookedUp }
func (r *relation) isLogged() bool    { return r.rows == nil && r.updatedBy() == "" }

func (r *relation) updatedBy() string {
	switch {
	case r.query != nil:
		return r.query.UpdatedBy
	case r.rows == nil, r.isDimension() && r.link.schedule.Never:
		return ""
	case r.isDimension():
		return "the refreshed table " + r.Name
	case r.ID == idFailures || r.link.Source != nil:
		return "the table " + r.Name
	}
	return "the pushed table " + r.Name
}

func (r *relation) maps() []*store.Map {
	switch {
	case r.rows != nil:
		return []*store.Map{r.rows}
	case r.program != nil:
		return r.program.State
	}
	return nil
}

// dependsOn reports whether r reads the named relation, directly or not.
func (r *relation) dependsOn(name string) bool {
	seen := map[*relation]bool{}
	var reads func(r *relation) bool
	reads = func(r *relation) bool {
		if seen[r] {
			return false
		}
		seen[r] = true
		return slices.ContainsFunc(r.inputs, func(input *relation) bool { return input.Name == name || reads(input) })
	}
	return reads(r)
}

func storedColumn(schema *row.Schema, i int) plan.Column {
	return plan.Column{Name: schema.Columns[i].Name, Expr: expr.Column(i, schema.Columns[i].Type)}
}

// bindColumns sets a table's schema and binds its computed columns and its watermark.
func (e *Engine) bindColumns(r *relation, watermark *sql.Watermark) error {
	return r.bindColumns(e.functions, watermark)
}

func (r *relation) bindColumns(functions *plan.Functions, watermark *sql.Watermark) error {
	schema := r.Schema
	r.schema, r.source.Columns = &schema, nil
	stored := map[string]int{}
	for i, column := range slices.Backward(schema.Columns) {
		stored[column.Name] = i
	}
	for _, column := range r.Columns {
		if column.Expr == "" {
			r.source.Columns = append(r.source.Columns, storedColumn(r.schema, stored[column.Name]))
			continue
		}
		parsed, err := sql.ParseExpr(column.Expr)
		if err != nil {
			return err
		}
		computed, err := plan.ComputedColumn(column.Name, parsed, schema.Columns, functions)
		if err != nil {
			return err
		}
		r.source.Columns = append(r.source.Columns, computed)
	}
	return r.bindWatermark(functions, watermark)
}

// complete derives the rest of a relation from its definition and plan. Readers of previous carry on if they can.
func (e *Engine) complete(r, previous *relation) {
	columns := r.source.Columns
	if r.Kind == KindView {
		columns = nil
		for i, role := range r.query.Roles {
			columns = append(columns, storedColumn(r.schema, i))
			columns[i].Role = role
		}
	}
	r.source = plan.Source{ID: r.ID, Name: r.Name, Stored: r.schema, Columns: columns, UpdatedBy: r.updatedBy(), Watermark: r.source.Watermark}
	if r.rows != nil {
		r.source.Counts, r.source.Static = &r.shared.lookups, r.updatedBy() == ""
		if r.schema.Keyed() {
			r.source.Primary = operator.PrimaryIndex{Rows: r.rows}
		}
	}
	if r.isLookedUp() {
		r.source.Counts, r.source.Remote = &r.shared.lookups, e.remoteIndexes(r)
	}
	if topic := e.topicOf(r.Name); topic != nil {
		r.source.Unique = topic.Unique
	}
	r.source.Endless = r.isStream()
	if r.program != nil {
		r.source.Forgets, r.source.KeyLife = r.program.Forgets, r.program.KeyLife
	}
	r.source.Streamed = r.isStream() || (r.query != nil && r.query.Streamed())
	r.source.Grouped = r.query != nil && r.query.Grouped()
	r.source.Early = r.isStream() || (r.query != nil && r.query.Early)
	r.retention = 0
	if r.isStream() {
		r.retention = r.link.traits.Retention
	}
	for _, input := range r.inputs {
		r.retention, r.source.Endless = max(r.retention, input.retention), r.source.Endless || input.source.Endless
	}
	if r.isRewritten() {
		r.retention = 0 // its file is written from its log, and must not lose what it has had
	}
	r.reader = newReader(e, r)
	if previous != nil && previous.reader.token == r.reader.token && previous.reader.schema.Keyed() == r.reader.schema.Keyed() {
		r.reader = previous.reader
	}
}

// sourceWith returns the relation as a query sees it that was written when a table had the given columns.
func (r *relation) sourceWith(visible []string) *plan.Source {
	source := r.source
	if r.Kind != KindTable || visible == nil {
		return &source
	}
	source.Columns = nil
	for _, name := range visible {
		if i := slices.IndexFunc(r.source.Columns, func(c plan.Column) bool { return c.Name == name }); i >= 0 {
			source.Columns = append(source.Columns, r.source.Columns[i])
		}
	}
	return &source
}
