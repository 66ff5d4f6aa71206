package catalog

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/secret"
	"github.com/joinery/joinery/row"
)

// HTTPConnector is the engine's own connector, of the tables that are posted to.
const HTTPConnector = "http"

// A Link is a table's connection to another system, and the background work that uses it.
type Link struct {
	connector.Table
	Monitor   connector.Monitor
	Connector string
	Traits    Traits
	Schedule  connector.Schedule
	Secrets   secret.Set
	// ValuesDigest is that of the options as they were expanded, and shows whether a secret's file has changed since.
	ValuesDigest [32]byte
	Logger       *slog.Logger

	// Failure is why a stand-in cannot be used, and Outdated says that this is because a variable has changed.
	Failure  atomic.Pointer[error]
	Outdated bool
	// Redefined says that a statement made the link, and not a start.
	Redefined bool

	// Finder gives the way for queries to look rows up by some columns of a Remote table.
	Finder func(table *Relation, columns []int) (operator.Finder, error)

	// Exhausted says that a bounded Source has ended, and Prepared that a Rewriter has no first write to make.
	Exhausted, Prepared atomic.Bool

	// Stuck says that a sink has met a change which it can never take, and Skip tells it to pass over that change.
	Stuck atomic.Bool
	Skip  chan chan<- Skipped

	// Tried is closed once a Source has committed or failed for the first time.
	Tried chan struct{}
	// Emitted is the transaction of a Source's last events. Only its own goroutine uses it.
	Emitted uint64

	Started bool
	Context context.Context
	Stop    context.CancelFunc
}

// Traits is all that the engine knows of a table without opening it: what its connector declares, and the options
// that are the engine's own. It is stored with the definition, for a start at which a variable is unset or has changed.
type Traits struct {
	connector.Traits
	// These are digests of the connector's identities, whose values may come from secret variables.
	RowsKey        string `json:"rows_key,omitempty"`
	DestinationKey string `json:"destination_key,omitempty"`
	KeysKey        string `json:"keys_key,omitempty"`
	// WayBack is the destination itself, unless it holds a secret. It leads there after the variables have changed.
	WayBack connector.Identity `json:"way_back,omitempty"`

	Retention   time.Duration `json:"retention,omitempty"`
	IdleTimeout time.Duration `json:"idle_timeout,omitempty"`
	MaxAhead    time.Duration `json:"max_ahead,omitempty"`
	DedupKey    []string      `json:"dedup_key,omitempty"`
}

// SameTable reports whether what is stored under one set of traits is still right under the other.
func (t *Traits) SameTable(other *Traits) bool {
	essence := func(t *Traits) [11]any {
		return [...]any{
			t.Dimension, t.Lookup, t.Source, t.Sink, t.Retracts, t.Schedule.Never, t.SinkMode,
			t.RowsKey, t.ColumnFilter, t.DestinationKey, t.KeysKey,
		}
	}
	return essence(t) == essence(other)
}

// Describe asks a dimension's or a remote table's source for its columns. Any other link has none.
func (l *Link) Describe(ctx context.Context) (row.Schema, error) {
	switch {
	case l.Dimension != nil:
		return l.Dimension.Describe(ctx)
	case l.Lookup != nil:
		return l.Lookup.Describe(ctx)
	}
	return row.Schema{}, nil
}

// SourceProblem makes a source's error safe to show. Once a table exists, any fault is the source's.
func (l *Link) SourceProblem(table string, err error, exists bool) *problem.Error {
	cause := l.SafeError(err, problem.SourceFailed)
	switch {
	case cause.Code == problem.RefreshHeld || cause.Code == problem.DiskFull || cause.Code == problem.OverBudget:
		return cause
	case exists || cause.Code == problem.BadEvent:
		cause.Code = problem.SourceFailed
	}
	return cause.Within("reading %s: ", table)
}

func (l *Link) SecondTableHint() string {
	if !l.Traits.Consumable {
		return ""
	}
	return "; define a second table with the same options, and read one and write to the other"
}

// SameRows reports whether two definitions of a table read the same rows.
func SameRows(a, b *Relation) bool { return a.Link.Traits.RowsKey == b.Link.Traits.RowsKey }

// SameDestination reports whether two definitions of a sink write to the same place.
func SameDestination(a, b *Relation) bool {
	return a.Link.Traits.DestinationKey == b.Link.Traits.DestinationKey
}

// SameKeys reports whether a row has the same key at the destination under both.
func SameKeys(a, b *Relation) bool {
	keyOf := func(r *Relation) (columns []row.Column) {
		for _, c := range r.Stored.Key {
			columns = append(columns, r.Stored.Columns[c])
		}
		return columns
	}
	return SameColumns(keyOf(a), keyOf(b)) && a.Link.Traits.KeysKey == b.Link.Traits.KeysKey
}

// Skipped identifies a change that a sink has passed over, and says why it could not take it.
type Skipped struct {
	Seq    uint64
	Index  int
	Detail string
}

// SafeError turns a connector's error into one that has none of the link's secrets, and has the code unless it has its own.
func (l *Link) SafeError(err error, code problem.Code) *problem.Error {
	safe := *problem.From(err, code)
	safe.Detail = l.Secrets.Hide(safe.Detail)
	return &safe
}
