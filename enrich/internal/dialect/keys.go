package dialect

// Only Joinery can work out a collation key. The replicas add those that the job needs to their records, as columns
// that the script cannot see. Subqueries, views and GROUP BY pass such a column on beside the text that it is made from.

import (
	"bytes"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/plan"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

// Key is the collation key of a column.
type Key = replica.CollationKey

type keyPlan struct {
	// operands marks the expressions that are written as their keys.
	operands map[sql.Expr]*row.Collation
	// added has the key columns to append after an item of a list, by the item's node or, for a name or a *, its position.
	added map[any][]string
	// grown says that added has changed since the query was last written.
	grown bool
	// classes caches characterClass.
	classes map[string]string
}

func (k *keyPlan) add(after any, text string) {
	if !slices.Contains(k.added[after], text) {
		k.added[after] = append(k.added[after], text)
		k.grown = true
	}
}

func (w *writer) keysAfter(node any) string {
	switch n := node.(type) {
	case *sql.Ident:
		node = n.Pos
	case *sql.Star:
		node = n.Pos
	}
	if added := w.keys.added[node]; added != nil {
		return ", " + strings.Join(added, ", ")
	}
	return ""
}

func isBinary(c *row.Collation) bool { return strings.HasSuffix(c.Name, "_bin") || c.Name == "binary" }

// key spells the collation key of an expression. Two keys are equal exactly when the collation finds their texts equal.
func (w *writer) key(e sql.Expr, collation *row.Collation, selects []*openSelect) string {
	if isBinary(collation) && bytes.Equal(collation.AppendKey(nil, "a"), collation.AppendKey(nil, "a ")) {
		return "RTRIM(" + w.expression(e) + ")"
	}
	if isBinary(collation) {
		return w.expression(e)
	}
	e = w.unaliased(e)
	if value, constant := w.notes.Constants[e]; constant && value.IsNull() {
		return "CAST(NULL AS STRING)"
	} else if constant {
		return "CAST('" + string(Key{Collation: collation}.Append(nil, value.Text())) + "' AS STRING)"
	}
	switch e := e.(type) {
	case *sql.Name:
		if text := w.columnKey(w.notes.Names[e.Pos], collation, selects); text != "" {
			return text
		}
		return w.refuseCollated(e, "that is not a plain column of a table or view, but a field, or has been through a UNION, UNNEST or ROLLUP")
	case *sql.Subquery:
		if s := soleSelect(e.Query); s != nil && !s.Items[0].Star && e.Query.OrderBy == nil {
			w.keys.operands[s.Items[0].Expr] = collation
			return w.expression(e)
		}
	}
	return w.refuseCollated(e, "that is compared with a MySQL column, and is neither a column nor a constant")
}

// columnKey spells the key of a column, and makes every subquery between here and its table pass that key on.
// It returns "" if one of them cannot.
func (w *writer) columnKey(r plan.Reference, collation *row.Collation, selects []*openSelect) string {
	item, owner := w.find(r, selects)
	if item == nil || len(r.Fields) > 0 {
		return ""
	}
	table, column := w.nameOf(r)
	key := Key{Column: column, Collation: collation}
	if w.parts[r.Cut] != "" {
		w.need(table, key)
	} else if !w.requestKey(item, key) {
		return ""
	}
	text := w.column(plan.Reference{Table: table, Column: key.Name()}, true)
	for _, grouping := range owner.GroupBy {
		if !owner.filtering && !w.groupByKey(grouping, r, text) {
			return ""
		}
	}
	return text
}

func (w *writer) need(table string, key Key) {
	if !slices.ContainsFunc(w.output.Keys[table], key.Same) {
		w.output.Keys[table] = append(w.output.Keys[table], key)
	}
}

// groupByKey adds a key to a GROUP BY that lists its column, which makes no more groups.
func (w *writer) groupByKey(grouping sql.Grouping, r plan.Reference, key string) (ok bool) {
	ok = true
	sql.WalkGroupings([]sql.Grouping{grouping}, func(e sql.Expr) {
		name, _ := w.unaliased(e).(*sql.Name)
		if name != nil && w.notes.Names[name.Pos].Table == r.Table && w.notes.Names[name.Pos].Column == r.Column {
			w.keys.add(e, key)
			ok = grouping.Kind == sql.GroupExprs
		}
	})
	return ok
}

// requestKey makes an item of FROM supply a key, and reports whether it can.
func (w *writer) requestKey(item sql.FromItem, key Key) bool {
	place := w.placeIn(item, key.Column)
	if _, derived := item.(*sql.DerivedTable); place < 0 || (!derived && aliasOf(item).Columns != nil) {
		return false
	}
	if ref, ok := windowed(item).(*sql.TableRef); ok && w.notes.Sources[ref] != nil {
		w.need(w.notes.Tables[ref], key)
		return true
	}
	query, names := w.queryOf(windowed(item))
	if !w.selectKey(query, place, key) {
		return false
	}
	if names != nil {
		w.keys.add(names[len(names)-1].Pos, row.QuoteName(key.Name()))
	}
	return true
}

// selectKey makes a query also select the key of one of its columns, and reports whether it can.
func (w *writer) selectKey(query *sql.Query, place int, key Key) bool {
	s := soleSelect(query)
	columns := w.selectedBy(s)
	if place >= len(columns) {
		return false
	}
	var text string
	if column, selects := columns[place], []*openSelect{{Select: s}}; column.expr != nil {
		text = w.key(column.expr, key.Collation, selects)
	} else {
		text = w.columnKey(column.reference, key.Collation, selects)
	}
	if _, isSubquery := columns[place].expr.(*sql.Subquery); text == "" || isSubquery {
		return false
	}
	last := s.Items[len(s.Items)-1]
	var after any = last.Expr
	if last.Star {
		after = last.Pos
	} else if last.Alias.Name != "" {
		after = last.Alias.Pos
	}
	w.keys.add(after, text+" AS "+row.QuoteName(key.Name()))
	return true
}

// passKeysOn makes the query select the keys that its readers need.
func (w *writer) passKeysOn(query *sql.Query) {
	for _, key := range w.Keys {
		if !w.selectKey(query, slices.Index(w.Names, key.Column), key) {
			w.refuse("Flink cannot follow MySQL's collation in a comparison with the column %s, "+
				"because that has been through a UNION, UNNEST, ROLLUP or subquery; compare it before that; %s", key.Column, exactly)
		}
	}
}
