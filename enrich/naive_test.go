package enrich

import (
	"fmt"
	"slices"
)

// A naiveRow holds an int or nil in each column.
type naiveRow []any

// A naiveQuery is SQL that gives the columns c0, c1 and c2, and a way to work out its rows from scratch.
type naiveQuery struct {
	sql  string
	rows func() []naiveRow
	// joins bounds how large the result can get.
	joins int
}

// A naiveExpr gives an int, a bool or nil.
type naiveExpr struct {
	sql  string
	eval func(naiveRow) any
}

// columns names the columns of the row that expressions see.
func (p *pipeline) column(columns []string) naiveExpr {
	i := p.IntN(len(columns))
	return naiveExpr{columns[i], func(r naiveRow) any { return r[i] }}
}

func strict(sql string, a, b naiveExpr, apply func(x, y int) any) naiveExpr {
	return naiveExpr{"(" + a.sql + " " + sql + " " + b.sql + ")", func(r naiveRow) any {
		if x, y := a.eval(r), b.eval(r); x != nil && y != nil {
			return apply(x.(int), y.(int))
		}
		return nil
	}}
}

func constant(n int) naiveExpr { return naiveExpr{fmt.Sprint(n), func(naiveRow) any { return n }} }

func (p *pipeline) number(columns []string) naiveExpr {
	a, b := p.column(columns), p.column(columns)
	switch p.IntN(8) {
	case 0:
		return strict("+", a, b, func(x, y int) any { return x + y })
	case 1:
		return strict("%", a, constant(2), func(x, y int) any { return x % y })
	case 2:
		return naiveExpr{"COALESCE(" + a.sql + ", " + b.sql + ")", func(r naiveRow) any {
			if x := a.eval(r); x != nil {
				return x
			}
			return b.eval(r)
		}}
	}
	return a
}

func equal(a, b naiveExpr) naiveExpr { return strict("=", a, b, func(x, y int) any { return x == y }) }

// junction is AND if decisive is false, and OR if it is true.
func junction(a, b naiveExpr, decisive bool) naiveExpr {
	return naiveExpr{"(" + a.sql + map[bool]string{false: " AND ", true: " OR "}[decisive] + b.sql + ")", func(r naiveRow) any {
		switch x, y := a.eval(r), b.eval(r); {
		case x == decisive || y == decisive:
			return decisive
		case x == nil || y == nil:
			return nil
		}
		return !decisive
	}}
}

func (p *pipeline) condition(columns []string) naiveExpr {
	a := p.number(columns)
	switch p.IntN(7) {
	case 0:
		return naiveExpr{"(" + a.sql + " IS NULL)", func(r naiveRow) any { return a.eval(r) == nil }}
	case 1:
		return equal(a, pick(p.Rand, constant(1), p.column(columns)))
	case 2:
		return junction(p.condition(columns), p.condition(columns), p.IntN(3) > 0)
	}
	return strict("<=", a, pick(p.Rand, constant(2), p.column(columns)), func(x, y int) any { return x <= y })
}

func (p *pipeline) alias() (string, []string) {
	p.aliases++
	name := fmt.Sprint("t", p.aliases)
	return name, []string{name + ".c0", name + ".c1", name + ".c2"}
}

func (p *pipeline) table(name string) naiveQuery {
	return naiveQuery{sql: name, rows: func() (rows []naiveRow) {
		for _, r := range p.tables[name] {
			rows = append(rows, *r)
		}
		return rows
	}}
}

// input returns something to put after FROM, with at most so many joins in it.
func (p *pipeline) input(depth, joins int) naiveQuery {
	for {
		q := p.table(pick(p.Rand, "events", "pushed", "dim", "bag", "fixed"))
		if n := p.IntN(4); n == 0 && len(p.views) > 0 {
			v := pick(p.Rand, p.views...)
			q = naiveQuery{v.name, v.query.rows, v.query.joins}
		} else if depth > 0 {
			q = p.query(depth)
			q.sql = "(" + q.sql + ")"
		}
		if q.joins <= joins {
			return q
		}
	}
}

func (p *pipeline) query(depth int) naiveQuery {
	return pick(p.Rand, p.selection, p.grouping, p.grouping, p.join, p.join, p.lookup)(depth - 1)
}

func (p *pipeline) selection(depth int) naiveQuery {
	in := p.input(depth, 2)
	name, columns := p.alias()
	in.sql += " " + name
	return p.selectFrom(in, columns)
}

func (p *pipeline) selectFrom(from naiveQuery, columns []string) naiveQuery {
	out := []naiveExpr{pick(p.Rand, p.number(columns), naiveExpr{columns[0], func(r naiveRow) any { return r[0] }}), p.number(columns), p.number(columns)}
	where := pick(p.Rand, p.condition(columns), equal(constant(1), constant(1)))
	sql := fmt.Sprintf("SELECT %s AS c0, %s AS c1, %s AS c2 FROM %s WHERE %s", out[0].sql, out[1].sql, out[2].sql, from.sql, where.sql)
	return naiveQuery{sql, func() (rows []naiveRow) {
		for _, r := range from.rows() {
			if where.eval(r) == true {
				rows = append(rows, naiveRow{out[0].eval(r), out[1].eval(r), out[2].eval(r)})
			}
		}
		return rows
	}, from.joins}
}

type naiveAggregate struct {
	sql  string
	eval func([]naiveRow) any
}

func (p *pipeline) aggregate(columns []string) naiveAggregate {
	arg, name, distinct := p.number(columns), pick(p.Rand, "COUNT", "SUM", "AVG", "MIN", "MAX"), pick(p.Rand, "", "", "DISTINCT ")
	filter, clause := equal(constant(1), constant(1)), ""
	if p.IntN(4) == 0 {
		filter = p.condition(columns)
		clause = " FILTER (WHERE " + filter.sql + ")"
	}
	return naiveAggregate{name + "(" + distinct + arg.sql + ")" + clause, func(rows []naiveRow) any {
		var values []int
		sum := 0
		for _, r := range rows {
			if v, ok := arg.eval(r).(int); ok && filter.eval(r) == true && (distinct == "" || !slices.Contains(values, v)) {
				values, sum = append(values, v), sum+v
			}
		}
		if name == "COUNT" {
			return len(values)
		} else if len(values) == 0 {
			return nil
		}
		return map[string]int{"SUM": sum, "AVG": sum / len(values), "MIN": slices.Min(values), "MAX": slices.Max(values)}[name]
	}}
}

func (p *pipeline) grouping(depth int) naiveQuery {
	in := p.input(depth, 2)
	name, columns := p.alias()
	key, a, b, least := p.number(columns), p.aggregate(columns), p.aggregate(columns), p.IntN(3)
	global, groupBy := p.IntN(5) == 0, " GROUP BY "+key.sql
	if global {
		key, groupBy = constant(0), ""
	}
	sql := fmt.Sprintf("SELECT %s AS c0, %s AS c1, %s AS c2 FROM %s %s%s HAVING COUNT(*) >= %d", key.sql, a.sql, b.sql, in.sql, name, groupBy, least)
	return naiveQuery{sql: sql, rows: func() (rows []naiveRow) {
		groups := map[any][]naiveRow{}
		if global {
			groups[0] = nil
		}
		for _, r := range in.rows() {
			groups[key.eval(r)] = append(groups[key.eval(r)], r)
		}
		for k, group := range groups {
			if len(group) >= least {
				rows = append(rows, naiveRow{k, a.eval(group), b.eval(group)})
			}
		}
		return rows
	}}
}

// on returns a condition with an equality between the sides, and perhaps more.
func (p *pipeline) on(columns []string) naiveExpr {
	across := func(right int) naiveExpr {
		return equal(p.number(columns[:3]), naiveExpr{columns[right], func(r naiveRow) any { return r[right] }})
	}
	key := across(pick(p.Rand, 3, 3, 4))
	return pick(p.Rand, key, key, junction(key, across(4), false), junction(key, p.condition(columns), false))
}

func naiveJoin(left, right []naiveRow, on naiveExpr, kind string) (rows []naiveRow) {
	nulls, rightMatched := make(naiveRow, 3), map[int]bool{}
	for _, l := range left {
		before := len(rows)
		for i, r := range right {
			if pair := slices.Concat(l, r); on.eval(pair) == true {
				rows, rightMatched[i] = append(rows, pair), true
			}
		}
		if len(rows) == before && (kind == "LEFT" || kind == "FULL") {
			rows = append(rows, slices.Concat(l, nulls))
		}
	}
	for i, r := range right {
		if !rightMatched[i] && (kind == "RIGHT" || kind == "FULL") {
			rows = append(rows, slices.Concat(nulls, r))
		}
	}
	return rows
}

func (p *pipeline) join(depth int) naiveQuery {
	left, right, kind := p.input(depth, 1), p.input(depth, 0), pick(p.Rand, "INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL")
	leftName, leftColumns := p.alias()
	rightName, rightColumns := p.alias()
	columns := slices.Concat(leftColumns, rightColumns)
	on := pick(p.Rand, p.on(columns), p.on(columns), p.on(columns), p.condition(columns))
	sql := fmt.Sprintf("%s %s %s JOIN %s %s ON %s", left.sql, leftName, kind, right.sql, rightName, on.sql)
	return p.selectFrom(naiveQuery{sql, func() []naiveRow { return naiveJoin(left.rows(), right.rows(), on, kind) }, left.joins + 1}, columns)
}

// lookup answers each row when the model first sees it, which is in the step that brought it.
func (p *pipeline) lookup(int) naiveQuery {
	left, kind := pick(p.Rand, "events", "pushed"), pick(p.Rand, "INNER", "LEFT")
	right := p.table(pick(p.Rand, "dim", "bag", map[string]string{"events": "pushed", "pushed": "fixed"}[left]))
	leftName, leftColumns := p.alias()
	rightName, rightColumns := p.alias()
	columns := slices.Concat(leftColumns, rightColumns)
	on, answered := p.on(columns), map[*naiveRow][]naiveRow{}
	sql := fmt.Sprintf("%s %s %s JOIN %s FOR SYSTEM_TIME AS OF PROCTIME() %s ON %s", left, leftName, kind, right.sql, rightName, on.sql)
	return p.selectFrom(naiveQuery{sql, func() (rows []naiveRow) {
		for _, r := range p.tables[left] {
			if _, seen := answered[r]; !seen {
				answered[r] = naiveJoin([]naiveRow{*r}, right.rows(), on, kind)
			}
			rows = append(rows, answered[r]...)
		}
		return rows
	}, 1}, columns)
}
