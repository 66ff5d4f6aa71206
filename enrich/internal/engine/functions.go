package engine

import (
	"fmt"

	"github.com/joinery/joinery/enrich/internal/operator"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/row"
)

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
