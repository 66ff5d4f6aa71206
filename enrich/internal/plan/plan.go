// Package plan turns a parsed query into operators: it resolves names, works
// out keys and whether the result can update, and drops unused columns.
package plan

import (
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// MaxColumns bounds the columns of a table or a query.
const MaxColumns = 4096

// Source is a table or view, as a query sees it.
type Source struct {
	ID   uint64
	Name string
	// Stored describes the rows that it holds and emits.
	Stored *row.Schema
	// Columns are those that a query can name, each computed from a stored row.
	Columns []Column
	Updates Updates
	// Endless marks a stream, and a view that one feeds. State made from it grows unless it has a TTL.
	Endless bool
	// Forgets marks a view that can lose rows to a TTL, which those who read it must keep.
	Forgets bool
	// KeyLife, unless it is 0, is the microseconds after which a TTL lets a second row have the key of a first.
	KeyLife int64
	// HintedTTL is set by a STATE_TTL hint on this one use of it.
	HintedTTL *time.Duration
	// Unique, if not nil, is another key of its stored rows.
	Unique []int
	// Streamed marks a stream, and a view that is worked out from streams with no state.
	Streamed bool
	// Grouped is what Query.Grouped says of a view.
	Grouped bool
	// Logged says that its rows are in the log, which keeps them for the Retention, or for ever if that is 0.
	Logged    bool
	Retention time.Duration
	// Static marks a table that never changes.
	Static bool
	// Counts is set on a table that can be looked up, and Primary if its rows can be found by its key.
	Counts  *operator.LookupCounts
	Primary operator.Finder
	// Remote is set on a table whose rows are in another system, and returns its index on some columns.
	Remote func(columns []int) (operator.Finder, error)
	// Early marks a stream, or a view whose changes are all worked out from one ahead of the transaction.
	Early bool
	// Watermark is set on a table that has one. Definition is set on a view, and gives its query and what that reads.
	Watermark  *Watermark
	Definition func() (*sql.Query, Catalog, error)
	// Zone is the session time zone of a view. Rebind gives a table with its columns computed by other functions.
	Zone   *time.Location
	Rebind func(*Functions) (*Source, error)
}

// Column is a column of a Source.
type Column struct {
	Name string
	Expr *expr.Expr
	Role Role
}

// Catalog resolves the name of a table or view.
type Catalog func(name sql.ObjectName) (*Source, error)

// Query is a planned query.
type Query struct {
	Schema  row.Schema
	Roles   []Role
	Updates Updates
	// Sources lists what it reads.
	Sources []*Source
	// Order, Limit and Offset are left for the caller of a one-off query to apply.
	// Its rows may have sort columns after those of Schema.
	Order  operator.Order
	Limit  *int64
	Offset int64

	// TTL bounds the state that a stream feeds; 0 keeps it for ever. It is set before Build.
	TTL time.Duration
	// Idle is how long a table may be silent before its watermark holds no other back; 0 is for ever. It is set before Build.
	Idle time.Duration
	// Target is what takes its rows. It is set before Build.
	Target Target
	// Early says that all of it runs ahead of the transaction, on the events of one stream.
	Early bool

	root node
	// unshared is set by SetSharing.
	unshared bool
}

type planner struct {
	catalog   Catalog
	functions *Functions
	sources   []*Source
	common    []commonTable
	nodes     int
	hints     []sql.Hint // of the SELECT whose FROM is being planned
	oneOff    bool
	// enclosing holds the queries around the subquery being planned, and outOfReach the last refusal of one of their columns.
	enclosing  []relation
	outOfReach error
	discarded  int // what nodes would have counted in plans that were given up
	// inlineErr is why a view could not be planned as a part of the query.
	inlineErr error
	notes     *Notes // nil unless they are wanted
}

// View plans a query that is to be maintained. If names are given, they replace those of its columns.
func View(query *sql.Query, names []sql.Ident, catalog Catalog, functions *Functions) (*Query, error) {
	p := &planner{catalog: catalog, functions: functions}
	result, err := p.query(query)
	if err != nil {
		return nil, err
	}
	if err := result.rename(query.Pos, names); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, column := range result.scope {
		if seen[column.name] {
			return nil, query.Errorf(problem.BadSQL, "two columns are named %s; rename one with AS", column.name)
		}
		seen[column.name] = true
	}
	return p.finish(result), nil
}

// OneOff plans a query that is run once.
func OneOff(query *sql.Query, catalog Catalog, functions *Functions) (*Query, error) {
	p := &planner{catalog: catalog, functions: functions, oneOff: true}
	result, order, err := p.ordered(query)
	if err != nil {
		return nil, err
	}
	q := p.finish(result)
	q.Schema.Columns = operator.DistinctlyNamed(q.Schema.Columns)
	q.Order, q.Limit, q.Offset = order, query.Limit, query.Offset
	return q, nil
}

func (p *planner) finish(result relation) *Query {
	q := &Query{Sources: p.sources, Updates: result.node.updates()}
	for _, column := range result.scope {
		q.Schema.Columns = append(q.Schema.Columns, row.Column{Name: column.name, Type: result.node.columns()[column.index].Type})
		if column.role != ProcessingTime {
			column.role = roleOf(result.node, column.index)
		}
		q.Roles = append(q.Roles, column.role)
	}
	if keys := result.node.keys(); len(keys) > 0 {
		q.Schema.Key = append([]int{}, slices.MinFunc(keys, func(a, b []int) int { return len(a) - len(b) })...)
	}
	q.root, _ = narrow(result.node, everything(result.node))
	q.Early = earlyStream(q.root) != nil
	return q
}

// SameAs reports whether two queries over the same relations compute the same, with the same state.
func (q *Query) SameAs(other *Query) bool {
	return fingerprintOf(q.root) == fingerprintOf(other.root) && slices.Equal(q.specs(), other.specs())
}

// MatchesUnder reports whether the key of any of the query's joins follows a collation.
func (q *Query) MatchesUnder(collation *row.Collation) bool {
	follows := func(q equality) bool { return q.collation != nil && q.collation.Name == collation.Name }
	return anyNode(q.root, func(n node) bool { return slices.ContainsFunc(n.traits().joinKey, follows) })
}

// ComputedColumn binds the expression of a computed column over a table's stored columns.
func ComputedColumn(name string, e sql.Expr, stored []row.Column, functions *Functions) (Column, error) {
	p := &planner{functions: functions}
	source := &Source{Stored: &row.Schema{Columns: stored}}
	r := relation{node: &scan{source: source}}
	for i, column := range stored {
		r.scope = append(r.scope, scopeColumn{name: column.Name, index: i})
	}
	bound, err := p.bind(r, e, "a computed column")
	if err == nil && bound.Type().Kind == row.KindNull {
		err = errUntyped(e.Position(), name)
	}
	return Column{Name: name, Expr: bound, Role: r.role(e)}, err
}

func errUntyped(at sql.Pos, column string) error {
	return at.Errorf(problem.BadSQL, "column %s is a NULL of no type; write CAST(NULL AS type)", column)
}
