// Package pipetest runs the test files of joinery test, which docs/testing.md describes. A program that embeds the
// engine can call Run from a Go test, with functions and connectors of its own.
package pipetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/pipetest/internal/testfile"
)

// Extension marks the test files in a folder.
const Extension = ".test"

// ErrFailed says that a case has failed, which the report explains.
var ErrFailed = errors.New("a test failed")

// Find returns the test files that paths name. A folder stands for those in it and below it, and must have some.
func Find(paths ...string) (files []string, err error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the tests: %w", err)
		}
		if !info.IsDir() {
			files = append(files, path)
			continue
		}
		before := len(files)
		err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || name == ".":
				return err
			case entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
				return fs.SkipDir
			case !entry.IsDir() && entry.Name()[0] != '.' && strings.EqualFold(filepath.Ext(name), Extension):
				files = append(files, filepath.Join(path, name))
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("cannot read the tests in %s: %w", path, err)
		}
		if len(files) == before {
			return nil, fmt.Errorf("the folder %s has no file that ends with %s", path, Extension)
		}
	}
	return files, nil
}

// Run runs every case of the files, each on an engine of its own, and reports on out. It returns ErrFailed unless all pass.
// The engines have config's functions, and stand-ins for its connectors.
func Run(ctx context.Context, config enrich.Config, out io.Writer, files ...string) error {
	passed, failed := 0, 0
	report := func(title string, err error) {
		if err == nil {
			passed++
			fmt.Fprintf(out, "ok    %s\n", printable(title))
			return
		}
		failed++
		fmt.Fprintf(out, "FAIL  %s\n\n", printable(title))
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(out, strings.TrimRight("      "+printable(line), " "))
		}
		fmt.Fprintln(out)
	}
	for _, file := range files {
		cases, err := testfile.Read(file)
		if err != nil {
			report(file, err)
		}
		for _, c := range cases {
			if c.Err == nil {
				c.Err = runCase(ctx, config, c)
			}
			if ctx.Err() != nil {
				return fmt.Errorf("the tests were interrupted at %s", c.Place)
			}
			report(file+": "+c.Name, c.Err)
		}
	}
	fmt.Fprintf(out, "%d passed, %d failed\n", passed, failed)
	if failed > 0 || passed == 0 {
		return ErrFailed
	}
	return nil
}
