package engine

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/row"
)

// Config says how to open an Engine.
type Config struct {
	// Dir is the data folder. If empty, a temporary one is used and removed by Close.
	Dir string
	// Memory bounds the state held in memory, in bytes; the rest is read from disk. 0 means 256 MiB.
	Memory int64
	// MaxDisk bounds the data folder, in bytes. 0 means no bound but the disk's.
	MaxDisk int64
	// MaxTransactionTime and MaxTransactionSize bound the work of one post, refresh or batch of a source, and the bytes
	// that it logs. Past either it is refused whole. 0 means the default.
	MaxTransactionTime time.Duration
	MaxTransactionSize int64
	// Files is the only folder whose files an untrusted script may name. If empty, it may name none.
	Files string
	// Connectors maps each value of 'connector' but "http" to its factory.
	Connectors map[string]connector.Factory
	// Monitor serves CREATE MONITOR.
	Monitor connector.MonitorFactory
	// Functions and Aggregates add to those built in. A data folder needs the ones that its views call.
	Functions  []Function
	Aggregates []Aggregate
	Logger     *slog.Logger
	// OnFatal, if set, is called once, when storage fails or a transaction panics. From then on every call returns that
	// error, until the folder is closed and opened again. OnFatal must not wait for any call on the engine, even Close.
	OnFatal func(error)
	// Now replaces the clock behind PROCTIME(), retention and expiry.
	Now func() time.Time
	// ScriptsFollow says that the caller will run its named scripts and then call FollowVariables. A table that both
	// a script and a variable have changed then changes once, so that a new destination gets no row of the old query.
	ScriptsFollow bool
}

// Function is a scalar function for SQL to call.
type Function struct {
	Name   string
	Args   []row.Type
	Result row.Type
	// Call must give equal arguments the same result, since it is run again to retract a row. It gets NULLs
	// too, may run on several goroutines at once, and must not keep args. An error fails that row alone.
	Call func(args []row.Value) (row.Value, error)
}

// Aggregate is an aggregate function for SQL to call. Its state in each group
// is a fixed number of values, all NULL at first, which the engine stores.
type Aggregate struct {
	Name   string
	Args   []row.Type
	Result row.Type
	// StateSize is the number of values in the state.
	StateSize int
	// Add updates state for weight copies of a row; a negative weight retracts them, and must undo their
	// insertion exactly. An error leaves the group out of its view until that row is retracted.
	Add func(state, args []row.Value, weight int64) error
	// Value computes the result from the state. It may run on several goroutines at once.
	Value func(state []row.Value) (row.Value, error)
}

func newFunctions(config Config) (*plan.Functions, error) {
	functions := plan.NewFunctions()
	for _, a := range config.Aggregates {
		if a.Name == "" || a.Add == nil || a.Value == nil || a.StateSize < 1 {
			return nil, fmt.Errorf("the aggregate %q needs a Name, a StateSize, Add and Value", a.Name)
		}
		fold := operator.Custom{Name: a.Name, Width: a.StateSize, Accumulate: a.Add, Finish: a.Value}
		if err := functions.AddAggregate(a.Args, a.Result, fold); err != nil {
			return nil, err
		}
	}
	for _, f := range config.Functions {
		if err := functions.Scalar.Register(f.Name, f.Args, f.Result, f.Call); err != nil {
			return nil, err
		}
	}
	return functions, nil
}
