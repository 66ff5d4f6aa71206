package plan

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// Notes say what the parts of a query stand for, so that it can be written again for another engine.
// A nil *Notes takes none.
type Notes struct {
	// Names gives the column that the name at each place stands for, and Stars those of each *.
	Names map[sql.Pos]Reference
	Stars map[sql.Pos][]Reference
	// Outputs gives the name of each selected expression that has no alias.
	Outputs map[sql.Expr]string
	// Aliases gives the selected expression that an alias or a position stands for.
	Aliases map[sql.Expr]sql.Expr
	Types   map[sql.Expr]row.Type
	// Constants gives the value of each expression that needs no row.
	Constants map[sql.Expr]row.Value
	// Tables gives the name, as it was defined, of what each reference reads. That is one of Sources, or an entry of WITH.
	Tables  map[*sql.TableRef]string
	Sources map[*sql.TableRef]*Source
	Common  map[*sql.TableRef]*sql.CommonTable
	// Used marks the query of each entry of WITH that something reads.
	Used map[*sql.Query]bool
	// Lookups marks the lookup joins, and Cuts has the joins that need no state.
	Lookups map[*sql.Join]bool
	Cuts    map[*sql.Join]*Cut
	// Collates says that some comparison in the query follows a collation.
	Collates bool
	// Unused gives, by table, the computed columns that can fail and that the query never works out, even if a * has them.
	Unused map[string][]string

	planner *planner
}

// Reference is a column, and fields within it.
type Reference struct {
	// Table is empty where the column has no qualifier.
	Table, Column string
	Fields        []string
	// Collated says that it, or the other column of its USING, is text from MySQL.
	Collated bool
	// Cut is set if the column comes from one, where it is named Cut.Columns[Place].Output.
	Cut   *Cut
	Place int
	// Output is the name that a * or a Cut gives it.
	Output string
}

// A Cut is lookups on streams, with all that they join, which can run apart from the rest of the query.
type Cut struct {
	Columns []Reference
	// Hints are those of its SELECT, and With the queries of the entries that it can see.
	Hints []sql.Hint
	With  []*sql.Query
}

// Annotate plans a view only to take notes.
func Annotate(query *sql.Query, catalog Catalog, functions *Functions) (*Notes, error) {
	notes := &Notes{
		Names: map[sql.Pos]Reference{}, Stars: map[sql.Pos][]Reference{}, Outputs: map[sql.Expr]string{},
		Aliases: map[sql.Expr]sql.Expr{}, Types: map[sql.Expr]row.Type{}, Tables: map[*sql.TableRef]string{},
		Constants: map[sql.Expr]row.Value{}, Sources: map[*sql.TableRef]*Source{}, Common: map[*sql.TableRef]*sql.CommonTable{},
		Used: map[*sql.Query]bool{}, Lookups: map[*sql.Join]bool{}, Cuts: map[*sql.Join]*Cut{},
	}
	notes.planner = &planner{catalog: catalog, functions: functions, notes: notes}
	planned, err := notes.planner.query(query)
	if err == nil {
		notes.Collates = anyNode(planned.node, collates)
		notes.Unused = notes.findUnused(query)
	}
	return notes, err
}

// IsAggregate reports whether a call is one of a group's rows.
func (n *Notes) IsAggregate(call *sql.Call) bool { return n.planner.isAggregate(call) }

// Stateless reports whether each change of the query follows from one change of its inputs alone.
func (q *Query) Stateless() bool { return isStateless(q.root, false) }

// Streamed reports whether it is Stateless, and all its changes come from streams.
func (q *Query) Streamed() bool { return isStateless(q.root, true) }

func isStateless(n node, streamed bool) bool {
	n = below(n, projects, filters, extends)
	if n.traits().flow == merges {
		return !slices.ContainsFunc(n.inputs(), func(input node) bool { return !isStateless(input, streamed) })
	}
	s, scans := n.(*scan)
	return n.traits().flow == originates && (!streamed || scans && s.source.Streamed)
}

// Grouped reports whether the query's rows are groups of rows that have no key. Any engine spreads those by the group.
func (q *Query) Grouped() bool {
	if groups, ok := below(q.root, projects, filters).(*aggregate); ok {
		return len(groups.key) > 0 && len(groups.input.keys()) == 0
	}
	s := scanBelow(q.root, projects, filters)
	return s != nil && s.source.Grouped
}

func referenceTo(c scopeColumn) Reference {
	return Reference{Table: c.table, Column: c.name, Cut: c.cut, Place: c.cutPlace}
}

func (n *Notes) takeName(r relation, name *sql.Name) {
	if n == nil {
		return
	}
	column, fields, err := r.lookUp(name)
	if err != nil || strings.HasPrefix(column.name, hiddenPrefix) {
		return
	}
	reference, t := referenceTo(column), r.node.columns()[column.index].Type
	for _, field := range fields {
		if i := row.Match(row.Names(t.Fields), field); i >= 0 {
			reference.Fields, t = append(reference.Fields, t.Fields[i].Name), t.Fields[i].Type
		}
	}
	reference.Collated = t.Collation != nil || n.Names[name.Pos].Collated
	n.Names[name.Pos] = reference
}

func (n *Notes) takeItem(item sql.SelectItem, output string) {
	if n != nil && item.Alias.Name == "" {
		n.Outputs[item.Expr] = output
	}
}

func (n *Notes) takeStar(item sql.SelectItem, columns, outputs []scopeColumn) {
	if n == nil {
		return
	}
	references := make([]Reference, len(columns))
	for i, c := range columns {
		references[i] = referenceTo(c)
		references[i].Output = outputs[i].name
	}
	n.Stars[item.Pos] = references
}

func (n *Notes) takeAlias(written, selected sql.Expr) {
	if n != nil && written != selected {
		n.Aliases[written] = selected
	}
}

func (n *Notes) typeTaker() func(sql.Expr, *expr.Expr) {
	if n == nil {
		return nil
	}
	return func(written sql.Expr, bound *expr.Expr) {
		n.Types[written] = bound.Type()
		if value, constant := bound.AsConstant(); constant {
			n.Constants[written] = value
		}
	}
}

func (n *Notes) takeLookup(j *sql.Join) {
	if n != nil {
		n.Lookups[j] = true
	}
}

// takeJoin makes a Cut of a join to a table that needs no state, and marks its columns.
func (n *Notes) takeJoin(j *sql.Join, joined relation) relation {
	if _, toTable := j.Right.(*sql.TableRef); n == nil || !toTable || !isStateless(joined.node, true) {
		return joined
	}
	if n.Cuts[j] == nil { // an entry of WITH is planned at each use
		n.Cuts[j] = &Cut{Hints: n.planner.hints}
		for _, entry := range n.planner.common {
			n.Cuts[j].With = append(n.Cuts[j].With, entry.Query)
		}
	}
	cut, taken := n.Cuts[j], map[string]bool{}
	cut.Columns, joined.scope = nil, slices.Clone(joined.scope)
	for i, c := range joined.scope {
		output := c.name
		for number := 0; taken[strings.ToLower(output)]; number++ {
			output = fmt.Sprint(c.name, number)
		}
		taken[strings.ToLower(output)] = true
		cut.Columns = append(cut.Columns, Reference{Table: c.table, Column: c.name, Output: output})
		joined.scope[i].cut, joined.scope[i].cutPlace = cut, i
	}
	return joined
}

// spell returns the name that qualifies a table's columns. In notes that is the one that it was defined with.
func (p *planner) spell(ref *sql.TableRef, source *Source) string {
	name := ref.Name.String()
	if p.notes == nil {
		return name
	}
	if source != nil {
		name = source.Name
	}
	for _, entry := range slices.Backward(p.common) {
		if source == nil && strings.EqualFold(entry.Name, name) {
			name, p.notes.Used[entry.Query] = entry.Name, true
			p.notes.Common[ref] = &sql.CommonTable{Name: entry.Name, Columns: entry.Columns, Query: entry.Query}
			break
		}
	}
	p.notes.Tables[ref], p.notes.Sources[ref] = name, source
	return name
}

// findUnused takes a column for unused if the plan is the same with NULL in its place.
func (n *Notes) findUnused(query *sql.Query) map[string][]string {
	unused := map[string][]string{}
	for _, source := range n.Sources {
		if source == nil || unused[source.Name] != nil {
			continue
		}
		unused[source.Name] = []string{}
		whole := sync.OnceValue(func() fingerprint { return n.fingerprintWith(query, source) })
		for i, column := range source.Columns {
			if !column.Expr.CanFail() || column.Role != Plain {
				continue
			}
			without := *source
			without.Columns, without.Rebind = slices.Clone(source.Columns), nil
			without.Columns[i].Expr = expr.Constant(row.Null, column.Expr.Type())
			if whole() == n.fingerprintWith(query, &without) {
				unused[source.Name] = append(unused[source.Name], column.Name)
			}
		}
	}
	return unused
}

// fingerprintWith identifies what a query computes, with a source in the place of the one that has its id.
func (n *Notes) fingerprintWith(query *sql.Query, replacement *Source) fingerprint {
	p := &planner{functions: n.planner.functions, catalog: func(name sql.ObjectName) (*Source, error) {
		source, err := n.planner.catalog(name)
		if err == nil && source.ID == replacement.ID {
			source = replacement
		}
		return source, err
	}}
	result, err := p.query(query)
	if err != nil {
		return fingerprint{}
	}
	return fingerprintOf(p.finish(result).root)
}
