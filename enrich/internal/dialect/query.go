// Package dialect writes a Joinery query as Flink SQL that gives the same rows. Whatever is valid in both passes
// through as it was written, with its names quoted and in the case that they were defined in.
package dialect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/row"
)

// Input is a query and what it is planned with.
type Input struct {
	SQL       string
	Catalog   plan.Catalog
	Functions *plan.Functions
	// GoFunctions names the functions that an embedding program added, which Flink lacks.
	GoFunctions []string
	// PartName names the nth of the query's Parts, from 1.
	PartName func(n int) string
	// Names are those of the view's columns, and Keys the collation keys that it must give after them.
	Names []string
	Keys  []Key
	// TableName gives the name by which to read a table or view, of which the query names some columns.
	TableName func(table string, columns []string) string
	// IsDirect reports whether the job gets a table or view from a topic that it reads itself, and not from the replicas.
	IsDirect func(name string) bool

	// computes says that the query stands for a computed column of such a table.
	computes bool
}

// Output is a query for Flink.
type Output struct {
	SQL string
	// Parts are its lookups, as queries for Joinery. It reads their results as tables.
	Parts []Part
	// Reads names the tables and views that it reads, and then its Parts.
	Reads []string
	// Keys gives, by the name of a Part, table or view, the collation keys that the query needs from it.
	Keys map[string][]Key
}

// Part is a lookup join that was cut out of a query, and runs on the replicas as a view of its own.
type Part struct {
	Name, SQL string
	// Lookups identifies its rows whichever columns are selected. It is SQL with a *, and a NULL for each unused column.
	Lookups string
}

type writer struct {
	Input
	outline *sql.Outline
	notes   *plan.Notes
	output  Output
	refusal error

	parts map[*plan.Cut]string
	// wrappers holds a format for each expression that the one around it needs changed.
	wrappers map[any]string
	// totals names the aggregates that a subquery computes, while the items above it are written.
	totals map[*sql.Call]string
	// subqueries counts those around the node being written.
	subqueries int
	// selects are those around the node being written, from the outermost. conditions are the tests that guard it.
	selects    []*openSelect
	conditions []sql.Expr
	// sources gives the item of FROM by which each table is read: itself, or a window function.
	sources map[*sql.TableRef]sql.FromItem
	keys    keyPlan
	// negations gives the NOT IN, NOT LIKE or the like that holds a comparison.
	negations map[any]*sql.Call
}

type openSelect struct {
	*sql.Select
	// filtering is true while its FROM or WHERE is written.
	filtering bool
}

// Flink rewrites a query, or says what in it Flink cannot run.
func Flink(in Input) (Output, error) {
	query, outline, err := sql.OutlineQuery(in.SQL)
	if err != nil {
		return Output{}, err
	}
	w := &writer{
		Input: in, outline: outline, output: Output{Keys: map[string][]Key{}},
		keys:  keyPlan{operands: map[sql.Expr]*row.Collation{}, added: map[any][]string{}, classes: map[string]string{}},
		parts: map[*plan.Cut]string{}, wrappers: map[any]string{},
		sources: map[*sql.TableRef]sql.FromItem{}, negations: map[any]*sql.Call{},
	}
	if w.notes, err = plan.Annotate(query, in.Catalog, in.Functions); err != nil {
		return Output{}, err
	}
	w.cutOut()
	w.passKeysOn(query)
	// A comparison may need a key from a part of the query that has been written already.
	for w.keys.grown = true; w.keys.grown && w.refusal == nil; {
		w.keys.grown = false
		w.output.SQL = outline.Written(w.spell)
	}
	for _, part := range w.output.Parts {
		w.output.Reads = append(w.output.Reads, part.Name)
	}
	return w.output, w.refusal
}

func (w *writer) refuse(format string, args ...any) string {
	if w.refusal == nil {
		w.refusal = problem.New(problem.Unsupported, format, args...)
	}
	return ""
}

// cutOut makes a Part of each lookup join that is not within another.
func (w *writer) cutOut() {
	entries := map[*sql.Query]string{}
	var visit func(node any) string
	visit = func(node any) string {
		if entry, ok := node.(*sql.CommonTable); ok {
			entries[entry.Query] = w.outline.Inside(entry, nil)
		}
		if j, ok := node.(*sql.Join); ok && w.notes.Cuts[j] != nil {
			w.addPart(j, w.notes.Cuts[j], entries)
			return ""
		}
		return w.outline.Inside(node, visit)
	}
	w.outline.Written(visit)
}

func (w *writer) addPart(j *sql.Join, cut *plan.Cut, entries map[*sql.Query]string) {
	with, lead := "", "WITH "
	for _, query := range cut.With {
		with += lead + entries[query] + "\n"
		lead = ", "
	}
	items := make([]string, len(cut.Columns))
	emptied := []string{"*"}
	for i, column := range cut.Columns {
		value := w.column(column, true)
		if unused := w.unusedOrigin(column, &sql.Select{From: j}); unused != nil { // computing it could fail, and lose the row
			value = "CAST(NULL AS " + unused.Expr.Type().String() + ")"
			emptied = append(emptied, "NULL AS "+row.QuoteName(column.Output))
		}
		items[i] = value + " AS " + row.QuoteName(column.Output)
	}
	name := w.PartName(len(w.output.Parts) + 1)
	w.parts[cut] = name
	selecting := func(list string) string {
		return fmt.Sprintf("%sSELECT %s %s\nFROM %s", with, hintText(cut.Hints, "LOOKUP"), list, w.outline.Inside(j, nil))
	}
	w.output.Parts = append(w.output.Parts, Part{name, selecting(strings.Join(items, ", ")), selecting(strings.Join(emptied, ", "))})
}

// spell returns the Flink SQL of a node.
func (w *writer) spell(node any) string {
	if n := len(w.selects); n > 0 && w.selects[n-1].filtersBy(node) {
		open := w.selects[n-1]
		open.filtering = true
		defer func() { open.filtering = false }()
	}
	text := w.unwrapped(node)
	if format := w.wrappers[node]; format != "" {
		text = fmt.Sprintf(format, text)
	}
	if e, ok := node.(sql.Expr); ok && w.isRenamed(e) {
		text += " AS " + row.QuoteName(w.notes.Outputs[e])
	}
	return text + w.keysAfter(node)
}

func (s *openSelect) filtersBy(node any) bool { return node == any(&s.From) || node == any(s.Where) }

// inside returns a node as it was written, with only its children rewritten.
func (w *writer) inside(node any) string { return w.outline.Inside(node, w.spell) }

func (w *writer) unwrapped(node any) string {
	switch n := node.(type) {
	case sql.Expr:
		if collation := w.keys.operands[n]; collation != nil {
			return w.key(n, collation, w.selects)
		}
		return w.expression(n)
	case *sql.Ident:
		if reference, ok := w.notes.Names[n.Pos]; ok {
			return w.column(reference, false)
		}
		return row.QuoteName(n.Name)
	case *sql.Star:
		return w.star(n)
	case *sql.Hints:
		return w.stateHints(n.List)
	case *sql.TableRef:
		return w.table(n)
	case *sql.Join:
		return w.join(n)
	case *sql.CommonTable:
		if !w.notes.Used[n.Query] { // it was never planned, so its names are not known
			return row.QuoteName(n.Name) + " AS (SELECT 1)"
		}
	case *sql.Select:
		defer w.enter(n)()
		return w.selection(n)
	}
	return w.inside(node)
}

// enter notes that what follows is within a SELECT, until the function that it returns is called.
func (w *writer) enter(s *sql.Select) (leave func()) {
	selects, conditions := w.selects, w.conditions
	w.selects = append(slices.Clip(selects), &openSelect{Select: s})
	w.conditions = append(slices.Clip(conditions), s.Where, s.Having)
	for _, item := range fromItems(s.From) {
		if ref, ok := windowed(item).(*sql.TableRef); ok {
			w.sources[ref] = item
		}
	}
	return func() { w.selects, w.conditions = selects, conditions }
}

// nameOf returns what a column is called where the rewritten query finds it.
func (w *writer) nameOf(r plan.Reference) (table, column string) {
	if part := w.parts[r.Cut]; part != "" {
		return part, r.Cut.Columns[r.Place].Output
	}
	return r.Table, r.Column
}

func (w *writer) column(r plan.Reference, qualified bool) string {
	table, column := w.nameOf(r)
	text := quotePath(column, r.Fields)
	if qualified && table != "" {
		return row.QuoteName(table) + "." + text
	}
	return text
}

func quotePath(column string, fields []string) string {
	text := row.QuoteName(column)
	for _, field := range fields {
		text += "." + row.QuoteName(field)
	}
	return text
}

// isRenamed reports whether a selected column needs an alias to keep its name.
func (w *writer) isRenamed(e sql.Expr) bool {
	name, ok := e.(*sql.Name)
	if !ok || w.notes.Outputs[e] == "" {
		return false
	}
	reference := w.notes.Names[name.Pos]
	_, column := w.nameOf(reference)
	if n := len(reference.Fields); n > 0 {
		column = reference.Fields[n-1]
	}
	return column != w.notes.Outputs[e]
}

func (w *writer) star(star *sql.Star) string {
	var items []string
	for _, reference := range w.notes.Stars[star.Pos] {
		item := w.column(reference, true)
		if _, column := w.nameOf(reference); column != reference.Output {
			item += " AS " + row.QuoteName(reference.Output)
		}
		items = append(items, item)
	}
	if items == nil {
		return w.inside(star)
	}
	return strings.Join(items, ", ")
}

func (w *writer) table(ref *sql.TableRef) string {
	name := w.notes.Tables[ref]
	if w.notes.Common[ref] != nil {
		return row.QuoteName(name)
	}
	if !slices.Contains(w.output.Reads, name) {
		w.output.Reads = append(w.output.Reads, name)
	}
	item := w.sources[ref]
	isUnused := func(column string) bool { return slices.Contains(w.notes.Unused[name], column) }
	other := w.TableName(name, slices.DeleteFunc(w.namedColumns(w.qualifier(item)), isUnused))
	if other != name && item == sql.FromItem(ref) && ref.Alias.Name == "" {
		return row.QuoteName(other) + " AS " + row.QuoteName(name)
	}
	return row.QuoteName(other)
}

// namedColumns lists the columns that the query names under a qualifier.
func (w *writer) namedColumns(table string) (columns []string) {
	references := slices.Concat(slices.Collect(maps.Values(w.notes.Stars))...)
	for _, r := range slices.AppendSeq(references, maps.Values(w.notes.Names)) {
		if r.Table == table && w.parts[r.Cut] == "" {
			columns = append(columns, r.Column)
		}
	}
	return columns
}

func (w *writer) join(j *sql.Join) string {
	if part := w.parts[w.notes.Cuts[j]]; part != "" {
		return row.QuoteName(part)
	}
	if w.notes.Lookups[j] {
		return w.refuse("its lookup in %s does not come straight after an event stream, and lookups stay on the replicas; "+
			"move it before any GROUP BY, window or live join, or leave out FOR SYSTEM_TIME AS OF", j.Right.(*sql.TableRef).Name)
	}
	w.checkJoinCollation(j)
	if table, ok := j.Right.(*sql.DerivedTable); ok && table.Lateral {
		w.subqueries++
		defer func() { w.subqueries-- }()
	}
	return w.inside(j)
}

// stateHints keeps STATE_TTL, the one hint that bears on what Flink runs.
func (w *writer) stateHints(hints []sql.Hint) string {
	hints = slices.Clone(hints)
	for i := range hints {
		hints[i].Options = slices.DeleteFunc(slices.Clone(hints[i].Options), w.namesTable)
		for k, option := range hints[i].Options {
			for cut, part := range w.parts {
				if slices.ContainsFunc(cut.Columns, func(c plan.Reference) bool { return strings.EqualFold(c.Table, option.Key) }) {
					hints[i].Options[k].Key = part
				}
			}
		}
	}
	return hintText(hints, "STATE_TTL")
}

func hintText(hints []sql.Hint, name string) string {
	var kept []string
	for _, hint := range hints {
		var options []string
		for _, option := range hint.Options {
			options = append(options, sql.Quote(option.Key)+" = "+sql.Quote(option.Value))
		}
		if hint.Name == name && options != nil {
			kept = append(kept, name+"("+strings.Join(options, ", ")+")")
		}
	}
	if kept == nil {
		return ""
	}
	return "/*+ " + strings.Join(kept, ", ") + " */"
}
