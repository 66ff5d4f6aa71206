package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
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

// scriptFiles are the scripts of one transaction.
type scriptFiles []scriptFile

func readScripts(paths []string) (files scriptFiles, _ error) {
	for _, path := range paths {
		file, err := readScript(path)
		if err != nil {
			return nil, err
		}
		if i := files.index(file.Name); i >= 0 {
			return nil, fmt.Errorf("%s and %s have the same file name, by which the data folder "+
				"remembers what a script has done; rename one of them", files[i].path, path)
		}
		files = append(files, file)
	}
	return files, nil
}

func (files scriptFiles) index(name string) int {
	return slices.IndexFunc(files, func(f scriptFile) bool { return f.Name == name })
}

// named returns the file that a result or a problem names. If it names none, one that stands for them all is returned.
func (files scriptFiles) named(name string) scriptFile {
	if i := files.index(name); i >= 0 {
		return files[i]
	} else if len(files) == 1 {
		return files[0]
	}
	return scriptFile{path: files.String()}
}

func (files scriptFiles) String() string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.path
	}
	return strings.Join(paths, ", ")
}

func (files scriptFiles) scripts(forceRebuild bool) []enrich.Script {
	scripts := make([]enrich.Script, len(files))
	for i, file := range files {
		scripts[i] = file.Script
		scripts[i].ForceRebuild = forceRebuild
	}
	return scripts
}

func (files scriptFiles) locate(err error) error {
	if len(files) == 0 {
		return err
	}
	return files.named(problem.From(err, "").File).locate(err)
}

// refusal ends a list of problems.
func (files scriptFiles) refusal(problems int) error {
	if len(files) > 1 {
		return fmt.Errorf("%s have %s, so none of them would be applied", files, counted(problems, "problem"))
	}
	return fmt.Errorf("%s has %s, so none of it would be applied", files, counted(problems, "problem"))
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

// Check is the check command. It lists the scripts' problems and effects on out, and fails if they have a problem.
func Check(ctx context.Context, config enrich.Config, paths []string, forceRebuild bool, out, warnings io.Writer) error {
	files, err := readScripts(paths)
	if err != nil {
		return err
	}
	preview, err := enrich.Check(ctx, config, files.scripts(forceRebuild)...)
	if err != nil {
		return fmt.Errorf("cannot check %s: %w", files, err)
	}
	for _, result := range preview.Results {
		files.named(result.File).printWarnings(warnings, result)
	}
	for _, problem := range preview.Problems {
		fmt.Fprintln(out, printable(files.locate(problem).Error()))
	}
	for _, effect := range preview.Effects {
		fmt.Fprintln(out, effect.Kind, printable(effect.Name), printable(effect.Change))
	}
	if len(preview.Problems) > 0 {
		return files.refusal(len(preview.Problems))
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

// Run is the run command: it takes scripts to their end in a temporary data folder, and prints their results on out.
// Cancelling ctx is the normal end of an endless script, and a failure of any other.
func Run(ctx context.Context, config enrich.Config, paths []string, out, warnings io.Writer) (err error) {
	files, err := readScripts(paths)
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
	err = engine.RunAll(ctx, func(result enrich.Result) {
		files.named(result.File).printWarnings(warnings, result)
		if result.Rows != nil && unprinted == nil {
			unprinted = printTable(out, result.Columns, result.Rows)
		}
	}, files.scripts(false)...)
	switch {
	case err == nil, ctx.Err() != nil && endless.Load():
		return errors.Join(unprinted, failedRows(context.WithoutCancel(ctx), engine, files))
	case ctx.Err() != nil:
		return fmt.Errorf("%s was interrupted before its end, so its output is incomplete", files)
	default:
		return files.locate(err)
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
func failedRows(ctx context.Context, engine *enrich.Engine, files scriptFiles) error {
	results, err := engine.Exec(ctx, enrich.Script{SQL: "SELECT view_name, detail, `input` FROM joinery_errors ORDER BY failed_at, `input`"})
	if err != nil {
		return fmt.Errorf("cannot read joinery_errors: %w", err)
	}
	rows := results[0].Rows
	if len(rows) == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("%s left out input that failed; joinery_errors has %s:", files, counted(len(rows), "row"))}
	for _, failure := range rows[:min(len(rows), shownFailures)] {
		lines = append(lines, printable(fmt.Sprintf("  %s: %s; input: %s", failure[0].Text(), failure[1].Text(), failure[2].Text())))
	}
	if len(rows) > shownFailures {
		lines = append(lines, fmt.Sprintf("  and %d more", len(rows)-shownFailures))
	}
	return errors.New(strings.Join(lines, "\n"))
}
