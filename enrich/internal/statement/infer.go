package statement

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/link"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Each apply asks the sources again for the columns that a script leaves to them. Neither an outage nor a change at a
// source may keep a stored pipeline from starting, so in both cases a table can stay with the columns that it has.

// briefWait is how long a source is given at first to describe a table that has stored columns.
const briefWait = 2 * time.Second

// An inference is what the sources have said during one apply, which may take several attempts.
type inference struct {
	answers map[string]answer
	// outages lists the servers that have failed, so that a start waits for each only once.
	outages []outage
	patient bool
	// changed holds the classes of the tables whose columns have changed at their source, and ignored those that
	// are to stay as they are all the same, because of refusal.
	changed, ignored map[catalog.Class]bool
	refusal          *problem.Error
}

func newInference() *inference {
	return &inference{answers: map[string]answer{}, changed: map[catalog.Class]bool{}, ignored: map[catalog.Class]bool{}}
}

type outage struct {
	options catalog.Options
	cause   error
}

type answer struct {
	schema row.Schema
	err    error
}

// An attempt is the outcome of running the scripts once.
type attempt struct {
	Preview
	err error
	// reached is the position of the first fault.
	reached int
}

// bestAttempt runs the scripts until they succeed, each time under another inference. If they never do, it returns
// the attempt that got furthest, whose fault is the one that the user must mend.
func bestAttempt(ctx context.Context, run func(*inference) attempt) attempt {
	in := newInference()
	ignore := func(class catalog.Class) func() bool {
		return func() bool {
			in.ignored[class] = in.changed[class]
			return in.changed[class]
		}
	}
	best := run(in)
	for _, relax := range []func() bool{in.waitLonger, ignore(catalog.ClassSink), ignore(catalog.ClassTable)} {
		if best.err == nil || ctx.Err() != nil {
			break
		}
		in.refusal = problem.From(best.err, "")
		if !relax() {
			continue
		}
		if next := run(in); next.err == nil || next.reached > best.reached {
			best = next
		}
	}
	return best
}

// waitLonger has each table of a server that has failed asked again, with all the time that it needs.
func (in *inference) waitLonger() bool {
	if len(in.outages) == 0 {
		return false
	}
	in.outages, in.patient = nil, true
	maps.DeleteFunc(in.answers, func(_ string, a answer) bool { return a.err != nil })
	return true
}

// explain adds to a fault that it may come of an outage.
func (in *inference) explain(err error) error {
	known, ok := errors.AsType[*problem.Error](err)
	if !ok || known.Code != problem.BadSQL {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(in.answers)) {
		if failure := in.answers[name].err; failure != nil && problem.From(failure, "").Code == problem.SourceFailed {
			explained := *known
			explained.Detail += " (" + name + " has only the columns that it had before, since its source cannot be asked now)"
			return &explained
		}
	}
	return err
}

func infersColumns(def *catalog.Definition) bool {
	return len(def.Declared.Columns) == len(def.MetadataKeys())
}

// declareColumns writes inferred columns into a definition, as if its statement had listed them.
func declareColumns(def *catalog.Definition, schema row.Schema) {
	if len(schema.Columns) == 0 {
		return
	}
	def.Columns, def.Declared = inferredColumns(def, row.Names(schema.Columns)), catalog.Declaration(schema)
}

// inferredColumns lists the stored columns that a source has given, and then a definition's computed ones.
func inferredColumns(def *catalog.Definition, names []string) (columns []catalog.ColumnDefinition) {
	metadata := def.MetadataKeys()
	for _, name := range names {
		columns = append(columns, catalog.ColumnDefinition{Name: name, Metadata: metadata[name]})
	}
	return append(columns, slices.DeleteFunc(slices.Clone(def.Columns), func(column catalog.ColumnDefinition) bool { return column.Expr == "" })...)
}

// hasInferable reports whether a table, which may be nil, has columns that a source could have given it.
func hasInferable(table *catalog.Relation) bool {
	return table != nil && (table.Kind == catalog.Dimension || table.Kind == catalog.Remote || table.Link.Traits.InfersColumns)
}

// inferColumns returns the columns that a table is to have, and whether they have come from its source just now.
func (s *Session) inferColumns(c tableChange) (schema row.Schema, isNew bool, err error) {
	in, previous := s.inference, c.previous
	hasStored := hasInferable(previous)
	said, asked := in.answers[c.Name]
	if !asked || !hasStored {
		def := c.Definition
		if hasStored && def.Options.SameIn(previous.Options, s.Executor.Links.AddressOptions()...) {
			def.Schema = previous.Schema
		}
		said = s.askSource(def, hasStored && !in.patient)
	}
	if !hasStored {
		return said.schema, false, c.explainOption(said.err)
	}
	in.answers[c.Name] = said
	stored, class := storedColumns(previous), previous.Kind.Class()
	if said.err != nil {
		c.result.note(c.Name, "it keeps the columns that it has, since they cannot be inferred again: %s", problem.From(said.err, "").Detail)
		return stored, false, nil
	}
	if sameOptions(c.Options, previous) && !catalog.SameDeclaration(catalog.Declaration(said.schema), catalog.Declaration(stored)) {
		in.changed[class] = true
		if in.ignored[class] {
			c.result.note(c.Name, "its columns have changed at its source, but it keeps those that it has, since with the new ones %s", in.refusal.Detail)
			return stored, false, nil
		}
	}
	return said.schema, true, nil
}

// storedColumns returns a table's stored columns in the order that queries see them.
func storedColumns(table *catalog.Relation) (schema row.Schema) {
	names := row.Names(table.Schema.Columns)
	for _, column := range table.Columns {
		if column.Expr == "" {
			schema.Columns = append(schema.Columns, table.Schema.Columns[slices.Index(names, column.Name)])
		}
	}
	for _, name := range catalog.KeyNames(&table.Schema) {
		schema.Key = append(schema.Key, slices.Index(row.Names(schema.Columns), name))
	}
	return schema
}

var errSilent = problem.New(problem.SourceFailed, "its source has not answered within %s", briefWait)

// askSource uses a link of its own, since the table's may be in the middle of a scan. A connector that infers nothing gives no columns.
func (s *Session) askSource(def catalog.Definition, briefly bool) answer {
	in, links, ctx := s.inference, s.Executor.Links, s.Draft.Context
	if briefly {
		if i := slices.IndexFunc(in.outages, func(o outage) bool { return o.options.SameIn(def.Options, links.AddressOptions()...) }); i >= 0 {
			return answer{err: in.outages[i].cause}
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, briefWait)
		defer cancel()
	}
	l, _, err := links.Connect(&def)
	if err != nil {
		return answer{err: err}
	}
	defer link.Close(l)
	schema, err := l.Describe(ctx)
	if err == nil {
		return answer{schema: schema}
	}
	cause := l.SourceProblem(def.Name, err, false)
	cause.Line, cause.Column = 0, 0 // they would be a place in a file, not in the script
	if briefly && ctx.Err() != nil {
		cause = errSilent
	}
	if cause.Code == problem.SourceFailed {
		in.outages = append(in.outages, outage{def.Options, cause})
	}
	return answer{err: cause}
}
