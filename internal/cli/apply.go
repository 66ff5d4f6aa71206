package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/joinery/joinery/api/client"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
)

// Apply is the apply command.
type Apply struct {
	Remote
	Streams
	DryRun, ForceRebuild bool
}

// Run sends the scripts to the server as one apply, and prints its plan.
func (a Apply) Run(ctx context.Context, paths []string) error {
	files, err := readScripts(paths)
	if err != nil {
		return err
	}
	sent := make([]client.ScriptFile, len(files))
	for i, file := range files {
		if !utf8.ValidString(file.SQL) { // JSON would replace its bytes unnoticed
			return fmt.Errorf("%s is not UTF-8; save it in that encoding", file.path)
		}
		sent[i] = client.ScriptFile{Name: file.Name, SQL: file.SQL}
	}
	server, err := a.connect(nil)
	if err != nil {
		return err
	}
	var reply struct {
		Plan    []client.Effect
		Results []sqlResult
	}
	response, err := server.ApplyScripts(ctx, &client.ApplyScriptsParams{DryRun: &a.DryRun, ForceRebuild: &a.ForceRebuild}, client.Scripts{Files: &sent})
	if err := server.readJSON(response, err, &reply, maxResultBytes); err != nil {
		return a.explainFailure(ctx, files, err)
	} else if reply.Plan == nil {
		return errNotJoinery
	}
	for _, result := range reply.Results {
		files.named(result.File).printWarnings(a.Err, enrich.Result{Name: result.Name, Warnings: result.Warnings})
	}
	printPlan(a.Out, "", reply.Plan)
	switch {
	case len(reply.Plan) == 0:
		fmt.Fprintln(a.Out, "every table, view and sink is already as the scripts say")
	case a.DryRun:
		fmt.Fprintln(a.Out, "this was a dry run, so nothing has changed")
	default:
		fmt.Fprintln(a.Out, "applied", files)
	}
	return nil
}

// explainFailure prints each problem of the scripts at its place, and returns the last line.
func (a Apply) explainFailure(ctx context.Context, files scriptFiles, err error) error {
	if cut, ok := errors.AsType[*unanswered](err); ok && !cut.unsent() && !a.DryRun {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		return fmt.Errorf("%w; the scripts were applied whole or not at all, and --dry-run shows which", err)
	}
	first, ok := errors.AsType[refused](err)
	if !ok || first.File == nil && first.Line == nil && first.Others == nil {
		return err
	}
	problems := append([]client.ScriptProblem{{Detail: first.Detail, File: first.File, Line: first.Line, Column: first.Column}}, orZero(first.Others)...)
	for _, p := range problems {
		located := files.locate(&problem.Error{Detail: p.Detail, File: orZero(p.File), Line: orZero(p.Line), Column: orZero(p.Column)})
		fmt.Fprintln(a.Err, printable(located.Error()))
	}
	if a.DryRun {
		return files.refusal(len(problems))
	}
	return errors.New("nothing was applied")
}

func printPlan(out io.Writer, indent string, plan []client.Effect) {
	for _, effect := range plan {
		fmt.Fprintln(out, indent+printable(effect.Kind+" "+effect.Name+" "+effect.Change))
	}
}
