package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
)

const shownFailures = 5

// Run is the run command: it takes a script to its end in a temporary data folder, and prints its results on out.
// Cancelling ctx is the normal end of an endless script, and a failure of any other.
func Run(ctx context.Context, config enrich.Config, path string, out, warnings io.Writer) (err error) {
	file, err := readScript(path)
	if err != nil {
		return err
	}
	endless := watchForEndless(&config)
	engine, err := enrich.Open(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()

	var unprinted error
	err = engine.Run(ctx, file.Script, func(result enrich.Result) {
		file.printWarnings(warnings, result)
		if result.Rows != nil && unprinted == nil {
			unprinted = printTable(out, result.Columns, result.Rows)
		}
	})
	switch {
	case err == nil, ctx.Err() != nil && endless.Load():
		return errors.Join(unprinted, failedRows(context.WithoutCancel(ctx), engine, file))
	case ctx.Err() != nil:
		return fmt.Errorf("%s was interrupted before its end, so its output is incomplete", path)
	default:
		return file.locate(err)
	}
}

// watchForEndless returns a flag that is set once config's connectors make a monitor or a source with no end.
func watchForEndless(config *enrich.Config) *atomic.Bool {
	endless, inner := new(atomic.Bool), *config
	config.Connectors = map[string]connector.Factory{}
	for name, factory := range inner.Connectors {
		watched := factory
		watched.Declare = func(def connector.Definition) connector.Traits {
			traits := factory.Declare(def)
			if traits.Source && !traits.Bounded {
				endless.Store(true)
			}
			return traits
		}
		config.Connectors[name] = watched
	}
	if inner.Monitor != nil {
		config.Monitor = func(def connector.Definition) (connector.Monitor, error) {
			endless.Store(true)
			return inner.Monitor(def)
		}
	}
	return endless
}

// failedRows makes an error of the rows in joinery_errors, which would otherwise vanish with the data folder.
func failedRows(ctx context.Context, engine *enrich.Engine, file scriptFile) error {
	results, err := engine.Exec(ctx, enrich.Script{SQL: "SELECT view_name, detail, `input` FROM joinery_errors ORDER BY failed_at, `input`"})
	if err != nil {
		return fmt.Errorf("cannot read joinery_errors: %w", err)
	}
	rows := results[0].Rows
	if len(rows) == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("%s left out input that failed; joinery_errors has %s:", file.path, counted(len(rows), "row"))}
	for _, failure := range rows[:min(len(rows), shownFailures)] {
		lines = append(lines, printable(fmt.Sprintf("  %s: %s; input: %s", failure[0].Text(), failure[1].Text(), failure[2].Text())))
	}
	if len(rows) > shownFailures {
		lines = append(lines, fmt.Sprintf("  and %d more", len(rows)-shownFailures))
	}
	return errors.New(strings.Join(lines, "\n"))
}
