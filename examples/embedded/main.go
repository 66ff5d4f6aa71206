// Command embedded runs the engine inside a Go program, with a scalar and an aggregate function of its own.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"strings"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/row"
)

var domainOf = enrich.Function{
	Name: "domain_of", Args: []row.Type{row.StringType}, Result: row.StringType,
	Call: func(args []row.Value) (row.Value, error) {
		if args[0].IsNull() {
			return row.Null, nil
		}
		_, domain, found := strings.Cut(args[0].Text(), "@")
		if !found {
			return row.Null, errors.New("an email address needs an @")
		}
		return row.String(strings.ToLower(domain)), nil
	},
}

// weightedMean keeps two sums, which a negative number of copies undoes exactly.
var weightedMean = enrich.Aggregate{
	Name: "weighted_mean", Args: []row.Type{row.IntType, row.IntType}, Result: row.DoubleType, StateSize: 2,
	Add: func(state, args []row.Value, copies int64) error {
		if value, weight := args[0], args[1]; !value.IsNull() && !weight.IsNull() {
			state[0] = row.Int(state[0].Int() + copies*weight.Int()*value.Int())
			state[1] = row.Int(state[1].Int() + copies*weight.Int())
		}
		return nil
	},
	Value: func(state []row.Value) (row.Value, error) {
		if state[1].Int() == 0 {
			return row.Null, nil
		}
		return row.Float(float64(state[0].Int()) / float64(state[1].Int())), nil
	},
}

// With no Dir, the state is in a temporary folder that Close removes.
var config = enrich.Config{
	Functions:  []enrich.Function{domainOf},
	Aggregates: []enrich.Aggregate{weightedMean},
	Logger:     slog.New(slog.DiscardHandler),
}

//go:embed ratings.sql
var pipeline string

const (
	rate   = `INSERT INTO ratings VALUES ('a@example.com', 5, 3), ('b@EXAMPLE.com', 1, 1), ('c@example.org', 2, 4)`
	revise = `INSERT INTO ratings VALUES ('b@EXAMPLE.com', 3, 1)`
	query  = `SELECT site, stars FROM by_domain ORDER BY site`
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	engine, err := enrich.Open(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()

	for step, script := range []string{pipeline + rate, revise} {
		if _, err := engine.Exec(ctx, enrich.Script{SQL: script}); err != nil {
			return err
		}
		results, err := engine.Exec(ctx, enrich.Script{SQL: query})
		if err != nil {
			return err
		}
		for _, values := range results[0].Rows {
			fmt.Printf("step %d: %s has %.1f stars\n", step+1, values[0].Text(), values[1].Float())
		}
	}
	return nil
}
