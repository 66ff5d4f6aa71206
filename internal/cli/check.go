package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/joinery/joinery/enrich"
)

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
