package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/fleet"
	"github.com/joinery/joinery/internal/problem"
)

// scriptFile is a script and the path by which the user knows it.
type scriptFile struct {
	enrich.Script
	path string
	// derived marks the replicas' half of a split, whose lines are not the file's.
	derived bool
}

// readScript names a script by its base name, so that its folder can move without it being applied afresh.
func readScript(path string) (scriptFile, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return scriptFile{}, fmt.Errorf("cannot read the script: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	return scriptFile{enrich.Script{SQL: string(text), Trusted: true, Dir: dir, Name: filepath.Base(path)}, path, false}, err
}

func readScripts(paths []string) ([]scriptFile, error) {
	var files []scriptFile
	pathOf := map[string]string{}
	for _, path := range paths {
		file, err := readScript(path)
		if err != nil {
			return nil, err
		}
		if other, taken := pathOf[file.Name]; taken {
			return nil, fmt.Errorf("--sql %s and --sql %s have the same file name, by which the data folder "+
				"remembers what a script has done; rename one of them", other, path)
		}
		pathOf[file.Name], files = path, append(files, file)
	}
	return files, nil
}

// locate words an error as file:line:column, which editors can follow.
func (f scriptFile) locate(err error) error {
	known, ok := errors.AsType[*problem.Error](err)
	if ok && f.derived {
		return fmt.Errorf("%s: %s", f.path, known.Detail)
	}
	if !ok || known.Line == 0 {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return fmt.Errorf("%s:%d:%d: %s", f.path, known.Line, max(known.Column, 1), known.Detail)
}

func (f scriptFile) printWarnings(out io.Writer, result enrich.Result) {
	for _, warning := range result.Warnings {
		if result.Name != "" {
			warning = result.Name + ": " + warning
		}
		fmt.Fprintf(out, "%s: warning: %s\n", f.path, printable(warning))
	}
}

// counted returns a phrase such as "1 row" or "2 rows".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Check is the check command. It lists a script's problems and effects on out, and fails if it has a problem.
func Check(ctx context.Context, config enrich.Config, path string, out, warnings io.Writer) error {
	file, err := readScript(path)
	if err != nil {
		return err
	}
	preview, err := enrich.Check(ctx, config, file.Script)
	if err != nil {
		return fmt.Errorf("cannot check %s: %w", path, err)
	}
	for _, result := range preview.Results {
		file.printWarnings(warnings, result)
	}
	for _, problem := range preview.Problems {
		fmt.Fprintln(out, printable(file.locate(problem).Error()))
	}
	for _, effect := range preview.Effects {
		fmt.Fprintln(out, effect.Kind, printable(effect.Name), effect.Change)
	}
	if len(preview.Problems) > 0 {
		return fmt.Errorf("%s has %s, so none of it would be applied", path, counted(len(preview.Problems), "problem"))
	}
	if len(preview.Effects) == 0 {
		fmt.Fprintln(out, "no table, view or sink would be created, redefined or dropped")
	}
	return nil
}

// Export is the export command. It prints the Flink job that a script's replicas would submit.
func Export(ctx context.Context, settings fleet.Settings, config enrich.Config, path string, out, warnings io.Writer) error {
	file, err := readScript(path)
	if err != nil {
		return err
	}
	job, notes, err := fleet.Export(ctx, settings, config, file.Script)
	if err != nil {
		return file.locate(err)
	}
	file.printWarnings(warnings, enrich.Result{Warnings: notes})
	_, err = fmt.Fprint(out, job)
	return err
}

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
