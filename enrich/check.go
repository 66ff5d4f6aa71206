package enrich

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/journal"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Preview is what a script would do.
type Preview struct {
	// Results has one entry for each statement that would run without a fault. A SELECT has columns but no rows.
	Results []Result
	// Effects says, by name, what would become of each table, view and sink that the script touches.
	Effects []Effect
	// Problems lists the first fault of every statement that has one, in order.
	Problems []*Error
}

// Effect is what a script does to one table, view or sink.
type Effect struct {
	Kind Kind
	Name string
	// Change is a phrase such as "is created" or "is rebuilt".
	Change string
}

// Check validates a script without loading or writing anything, though it does ask sources for their columns.
// If config.Dir is set, the script is checked against what that folder holds, which a server may be using.
func Check(ctx context.Context, config Config, script Script) (_ Preview, err error) {
	if config.Dir != "" {
		if config.Dir, err = shadow(config.Dir); err != nil {
			return Preview{}, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(config.Dir)) }()
	}
	e, err := load(config, vfs.Default, journal.DefaultSegmentSize)
	if err != nil {
		return Preview{}, err
	}
	defer func() { err = errors.Join(err, e.unload()) }()
	statements, problems := sql.ParseEach(script.SQL)
	d := &draft{engine: e, ctx: ctx, script: script, statements: statements, dry: true}
	d.begin()
	defer d.end()
	preview := d.preview(problems)
	slices.SortStableFunc(preview.Problems, func(a, b *Error) int { return a.Line - b.Line })
	return preview, ctx.Err()
}

func (d *draft) preview(problems []*Error) Preview {
	d.prepare()
	if len(problems) == 0 && d.isUnchanged() {
		return Preview{Effects: d.missingObjects()}
	}
	unparsed, failed := len(problems) > 0, []string(nil)
	for i, statement := range d.statements {
		d.position = i
		if d.alreadyApplied(i) {
			continue
		}
		d.results = append(d.results, Result{})
		result := &d.results[len(d.results)-1]
		err := d.attempt(func() error { return d.run(statement, result) })
		if err == nil {
			continue
		}
		// A statement that fails only for want of what an earlier one should have created is not a fault of its own.
		follows := d.missing != "" && slices.ContainsFunc(failed, func(name string) bool { return strings.EqualFold(name, d.missing) })
		if !follows && !d.declaresFunction(err) && (d.missing == "" || !unparsed) {
			problems = append(problems, problem.From(placed(statement.Position(), err), problem.BadSQL))
		}
		failed, d.missing, d.results = append(failed, result.Name), "", d.results[:len(d.results)-1]
	}
	if err := d.replanStale(); err != nil {
		problems = append(problems, problem.From(err, problem.BadSQL))
	}
	return Preview{d.results, append(d.effects(), d.written...), problems}
}

// declaresFunction reports whether a fault is the want of a function whose CREATE FUNCTION has been refused.
func (d *draft) declaresFunction(err error) bool {
	name, missing := strings.CutPrefix(problem.From(err, "").Detail, "there is no function ")
	name, _, _ = strings.Cut(name, ";")
	declaration, err := regexp.Compile(`(?i)\bFUNCTION\s+(IF\s+NOT\s+EXISTS\s+)?(\S+\.)?\x60?` + regexp.QuoteMeta(name) + `\x60?\s+AS\b`)
	return missing && err == nil && declaration.MatchString(d.script.SQL)
}

// missingObjects lists what an unchanged script has created, but is gone.
func (d *draft) missingObjects() (effects []Effect) {
	for _, statement := range d.statements {
		var effect Effect
		switch s := statement.(type) {
		case *sql.CreateTable:
			effect = Effect{Kind: KindTable, Name: s.Name.String()}
		case *sql.CreateView:
			effect = Effect{Kind: KindView, Name: s.Name.String()}
		case *sql.Drop:
			effects = slices.DeleteFunc(effects, func(e Effect) bool { return strings.EqualFold(e.Name, s.Name.String()) })
		}
		if effect.Name != "" && match(d.relations, effect.Name) == nil {
			effect.Change = "was dropped, and stays so while the script is unchanged"
			effects = append(effects, effect)
		}
	}
	return effects
}

// effects compares the next catalog with the last.
func (d *draft) effects() (effects []Effect) {
	all := maps.Clone(d.base.byName)
	maps.Copy(all, d.relations)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if change := d.effectOn(d.base.byName[name], d.relations[name]); change != "" {
			effects = append(effects, Effect{all[name].Kind, name, change})
		}
	}
	return effects
}

func (d *draft) effectOn(before, after *relation) string {
	const rebuilt = "is rebuilt from the rows that its inputs hold; its readers get a reset"
	switch {
	case before == after:
		return ""
	case before == nil:
		return "is created"
	case after == nil:
		return "is dropped"
	case slices.Contains(d.dropped, after.Name) && before.shared != after.shared:
		return "is dropped, with its rows, and created again"
	case before.query != nil && after.query == nil:
		return "loses its INSERT, and is sent nothing more"
	case d.buildOf(after) == nil && after.link == before.link:
		return ""
	case d.buildOf(after) == nil:
		return "is changed in place"
	case after.Kind == KindTable:
		return "is loaded again; its readers get a reset"
	case after.Kind == KindSink && (before.query == nil || !sameDestination(before, after) || (d.isReplacement(after) && after.isLogged())):
		return "is sent every row"
	case d.isReplacement(after) && after.Kind == KindView:
		return rebuilt
	case before.query != nil && before.isLogged() && after.isLogged() && after.Kind == KindView && !sameSchema(before.schema, after.schema):
		return "gets the columns " + listed(row.Names(after.schema.Columns)) + " and keeps its rows, matched by name; its readers get a reset"
	case before.query != nil && before.isLogged() && after.isLogged():
		return "changes from now on, and keeps the rows that it has given"
	case after.Kind == KindSink:
		return "is sent the difference between its old rows and its new ones"
	}
	return rebuilt
}

// shadow makes a temporary data folder that starts out as dir is now. Files that never change are linked.
// It takes the state before the log, so that the log reaches at least as far.
func shadow(dir string) (shadowed string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(dir, identityFile)); err != nil {
		return "", fmt.Errorf("%s is not a data folder: %w", dir, err)
	}
	if shadowed, err = os.MkdirTemp("", "joinery-"); err != nil {
		return "", err
	}
	for _, pattern := range []string{identityFile, "state*/MANIFEST*", "state*/*", logDir + "/*"} {
		paths, _ := filepath.Glob(filepath.Join(globEscaper.Replace(dir), pattern))
		for i, path := range paths {
			isFull := strings.HasSuffix(path, ".log") && slices.ContainsFunc(paths[i+1:], func(p string) bool { return strings.HasSuffix(p, ".log") })
			err := mirror(path, shadowed+strings.TrimPrefix(path, dir), isFull || strings.HasSuffix(path, ".sst"))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", errors.Join(err, os.RemoveAll(shadowed))
			}
		}
	}
	return shadowed, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func mirror(from, to string, immutable bool) error {
	if _, err := os.Lstat(to); err == nil || filepath.Base(from) == "LOCK" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if !immutable {
		return vfs.Copy(vfs.Default, from, to)
	}
	if os.Link(from, to) == nil {
		return nil
	}
	return os.Symlink(from, to)
}
