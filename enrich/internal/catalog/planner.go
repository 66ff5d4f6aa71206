package catalog

import (
	"fmt"
	"slices"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// A Planner plans queries and computed columns, with the built-in functions and the program's own.
type Planner struct{ Functions *plan.Functions }

// FunctionsIn returns the functions as they work in a time zone, whose name has been checked.
func (p Planner) FunctionsIn(name string) *plan.Functions {
	zone, _ := expr.ParseZone(name)
	return p.Functions.InZone(zone)
}

func (p Planner) functionsOf(def *QueryDefinition) *plan.Functions {
	if def.Former {
		return p.FunctionsIn(def.Zone).Former()
	}
	return p.FunctionsIn(def.Zone)
}

// PlanQuery plans a view or an INSERT.
func (p Planner) PlanQuery(r *Relation, parsed *sql.Query, names []sql.Ident, def *QueryDefinition, sources plan.Catalog) (err error) {
	if r.Kind == Index {
		r.Stored = &row.Schema{}
		r.Query, err = planIndex(r, parsed, sources)
		return err
	}
	if r.Kind == Sink {
		r.Query, err = plan.Insert(parsed, r.FilledColumns(names), r.Stored, sources, p.functionsOf(def))
	} else if r.Query, err = plan.View(parsed, names, sources, p.functionsOf(def)); err == nil {
		r.Stored = &r.Query.Schema
	}
	if err == nil {
		r.Query.TTL, r.Query.Idle = def.TTL, def.Idle
		if def.Lingers {
			r.Query.TTL = plan.Lingering
		}
		r.Query.Target = r.Target()
	}
	return err
}

// planIndex takes a key index's columns from its input, so that no edit of that is refused for its sake.
func planIndex(r *Relation, parsed *sql.Query, sources plan.Catalog) (*plan.Query, error) {
	if !r.IsKeyIndex() {
		return plan.Index(parsed, sources)
	}
	source, err := sources(parsed.Body.(*sql.Select).From.(*sql.TableRef).Name)
	if err != nil {
		return nil, err
	}
	return plan.KeyIndex(source, r.Inputs[0].CollatedKey()), nil
}

// Sources returns the catalog for planning r's query, which notes its inputs. Tables named in visible show only those columns.
func (r *Relation) Sources(visible map[string][]string, find func(sql.ObjectName) (*Relation, error)) plan.Catalog {
	r.Inputs = nil
	return r.moreSources(visible, find)
}

func (r *Relation) moreSources(visible map[string][]string, find func(sql.ObjectName) (*Relation, error)) plan.Catalog {
	return func(name sql.ObjectName) (*plan.Source, error) {
		input, err := find(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(r.Inputs, input) {
			r.Inputs = append(r.Inputs, input)
		}
		source := input.sourceWith(visible[input.Name])
		input.describeZone(source, visible[input.Name])
		if def := input.Statement; input.Kind == View {
			source.Definition = func() (*sql.Query, plan.Catalog, error) {
				parsed, err := sql.ParseQuery(def.SQL)
				return parsed, r.moreSources(def.Visible, def.Scope.Finding(input.input)), err
			}
		}
		return source, nil
	}
}

// input finds what a name in r's query stands for.
func (r *Relation) input(name sql.ObjectName) (*Relation, error) {
	resolved := r.Statement.Resolved(name.String())
	if i := slices.IndexFunc(r.Inputs, func(input *Relation) bool { return input.Name == resolved }); i >= 0 {
		return r.Inputs[i], nil
	}
	return nil, fmt.Errorf("%s is not defined", name)
}

// sourceWith returns the relation as a query sees it that was written when a table had the given columns.
func (r *Relation) sourceWith(visible []string) *plan.Source {
	source := r.Source
	if !r.Kind.IsTable() || visible == nil {
		return &source
	}
	source.Columns = nil
	for _, name := range visible {
		if i := slices.IndexFunc(r.Source.Columns, func(c plan.Column) bool { return c.Name == name }); i >= 0 {
			source.Columns = append(source.Columns, r.Source.Columns[i])
		}
	}
	return &source
}

// describeZone tells the planner a view's own time zone, or how to compute a table's columns in the query's.
func (r *Relation) describeZone(source *plan.Source, visible []string) {
	if r.Kind == View {
		source.Zone, _ = expr.ParseZone(r.Statement.Zone)
	} else if r.Watermark != nil || slices.ContainsFunc(r.Columns, func(c ColumnDefinition) bool { return c.Expr != "" }) {
		source.Rebind = func(functions *plan.Functions) (*plan.Source, error) {
			rebound := *r
			if err := rebound.BindColumns(functions, nil); err != nil {
				return nil, err
			}
			return rebound.sourceWith(visible), nil
		}
	}
}

func VisibleColumns(inputs []*Relation) map[string][]string {
	visible := map[string][]string{}
	for _, input := range inputs {
		visible[input.Name] = nil
		for _, column := range input.Columns {
			visible[input.Name] = append(visible[input.Name], column.Name)
		}
	}
	return visible
}

// RunsLike reports whether r is the same computation as previous, so that it can go on from its state.
func (r *Relation) RunsLike(previous *Relation) bool {
	return r.HasPlaceOf(previous) && (r.Query.SameAs(previous.Query) || r.seesTheSameAs(previous))
}

// HasPlaceOf reports whether r reads the same relations as previous, and gives rows that fit its channel.
func (r *Relation) HasPlaceOf(previous *Relation) bool {
	sameID := func(a, b *Relation) bool { return a.ID == b.ID }
	return !previous.IsStopped() && (r.Kind != Sink || r.ID == previous.ID) && SameSchema(r.Stored, previous.Stored) && r.IsLogged() == previous.IsLogged() &&
		slices.EqualFunc(r.Inputs, previous.Inputs, sameID)
}

// seesTheSameAs reports whether a query's tables have changed only in columns that it cannot see.
func (r *Relation) seesTheSameAs(previous *Relation) bool {
	sameColumn := func(a, b plan.Column) bool {
		return a.Name == b.Name && a.Expr.Equal(b.Expr) && a.Expr.Type().Equal(b.Expr.Type()) &&
			CollationName(a.Expr.Type().Collation) == CollationName(b.Expr.Type().Collation)
	}
	return r.Statement.Former == previous.Statement.Former &&
		r.Statement.SQL == previous.Statement.SQL && r.Statement.Zone == previous.Statement.Zone && slices.Equal(r.Statement.Names, previous.Statement.Names) &&
		slices.Equal(r.Statement.Layout, previous.Statement.Layout) &&
		slices.EqualFunc(r.Query.Sources, previous.Query.Sources, func(a, b *plan.Source) bool {
			return a.Updates == b.Updates && slices.EqualFunc(a.Columns, b.Columns, sameColumn)
		})
}
