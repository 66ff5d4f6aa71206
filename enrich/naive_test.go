package enrich

import (
	"cmp"
	"fmt"
	"slices"
)

// A naiveQuery is SQL that gives the columns c0, c1 and c2, and a way to work out its rows from scratch.
type naiveQuery struct {
	sql   string
	kinds [3]naiveKind
	rows  func() []naiveRow
	// joins bounds how large the result can get.
	joins int
}

// A naiveExpr gives a value of its kind or nil. A condition gives a bool or nil, and its kind means nothing.
type naiveExpr struct {
	sql  string
	kind naiveKind
	eval func(naiveRow) any
}

// columnAt returns one of the columns of the row that expressions see.
func (p *pipeline) columnAt(columns []string, i int) naiveExpr {
	return naiveExpr{columns[i], p.kinds[columns[i]], func(r naiveRow) any { return r[i] }}
}

// columnLike returns a column whose kind fits, or else the fallback.
func (p *pipeline) columnLike(columns []string, fits func(naiveKind) bool, fallback naiveExpr) naiveExpr {
	var fitting []naiveExpr
	for i := range columns {
		if c := p.columnAt(columns, i); fits(c.kind) {
			fitting = append(fitting, c)
		}
	}
	if len(fitting) == 0 {
		return fallback
	}
	return pick(p, fitting...)
}

// strict gives nil if either operand is.
func strict(operator string, kind naiveKind, a, b naiveExpr, apply func(x, y any) any) naiveExpr {
	return naiveExpr{"(" + a.sql + " " + operator + " " + b.sql + ")", kind, func(r naiveRow) any {
		if x, y := a.eval(r), b.eval(r); x != nil && y != nil {
			return apply(x, y)
		}
		return nil
	}}
}

func constant(value any) naiveExpr {
	e := naiveExpr{sql: fmt.Sprint(value), eval: func(naiveRow) any { return value }}
	if text, isText := value.(string); isText {
		e.sql, e.kind = "'"+text+"'", textKind
	}
	return e
}

// part returns a field or an element of a nested value, and any other value whole.
func (p *pipeline) part(a naiveExpr) naiveExpr {
	of := func(suffix string, kind naiveKind, get func(any) any) naiveExpr {
		return naiveExpr{a.sql + suffix, kind, func(r naiveRow) any {
			if whole := a.eval(r); whole != nil {
				return get(whole)
			}
			return nil
		}}
	}
	switch a.kind {
	case arrayKind:
		i := p.IntN(2)
		return of(fmt.Sprintf("[%d]", i+1), intKind, func(v any) any { return v.(naiveArray).elements[i] })
	case recordKind:
		return pick(p, of(".n", intKind, func(v any) any { return v.(naiveRecord).n }), of(".s", textKind, func(v any) any { return v.(naiveRecord).s }))
	}
	return a
}

func (p *pipeline) expression(columns []string) naiveExpr {
	a := p.columnAt(columns, p.IntN(len(columns)))
	switch n := p.IntN(8); {
	case n == 7:
		b := p.columnLike(columns, func(k naiveKind) bool { return k.computed() == a.kind.computed() }, a)
		return naiveExpr{"COALESCE(" + a.sql + ", " + b.sql + ")", a.kind.computed(), func(r naiveRow) any { return cmp.Or(a.eval(r), b.eval(r)) }}
	case n < 5:
		return a
	case n == 5 && a.kind == intKind:
		return strict("%", intKind, a, constant(2), func(x, _ any) any { return x.(int) % 2 })
	case a.kind.isNumber():
		b := p.columnLike(columns, naiveKind.isNumber, a)
		return strict("+", max(a.kind, b.kind), a, b, addNaive)
	case a.kind.isText():
		return strict("||", textKind, a, constant(" "), func(x, _ any) any { return x.(string) + " " })
	}
	return p.part(a)
}

func comparison(operator string, a, b naiveExpr, holds func(order int) bool) naiveExpr {
	collated := a.kind == collatedKind || b.kind == collatedKind
	return strict(operator, 0, a, b, func(x, y any) any { return holds(compareNaive(x, y, collated)) })
}

func equal(a, b naiveExpr) naiveExpr {
	return comparison("=", a, b, func(order int) bool { return order == 0 })
}

var always = naiveExpr{sql: "TRUE", eval: func(naiveRow) any { return true }}

// junction is AND if decisive is false, and OR if it is true.
func junction(a, b naiveExpr, decisive bool) naiveExpr {
	return naiveExpr{"(" + a.sql + map[bool]string{false: " AND ", true: " OR "}[decisive] + b.sql + ")", 0, func(r naiveRow) any {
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
	n := p.IntN(7)
	if n == 6 {
		return junction(p.condition(columns), p.condition(columns), !p.oneIn(3))
	}
	a := p.expression(columns)
	if n == 0 {
		return naiveExpr{"(" + a.sql + " IS NULL)", 0, func(r naiveRow) any { return a.eval(r) == nil }}
	}
	b := p.columnLike(columns, a.kind.comparesWith, a)
	if a.kind.isNumber() {
		b = pick(p, constant(1), constant(2), b, b)
	} else if a.kind.isText() {
		b = pick(p, constant("a"), constant("o"), b, b)
	}
	if n == 1 || a.kind.isNested() {
		return equal(a, b)
	}
	return comparison("<=", a, b, func(order int) bool { return order <= 0 })
}

// alias names an input, and returns its columns. They are INTs unless kinds are given.
func (p *pipeline) alias(kinds ...naiveKind) (string, []string) {
	p.aliases++
	name := fmt.Sprint("t", p.aliases)
	columns := []string{name + ".c0", name + ".c1", name + ".c2"}
	for i, kind := range kinds {
		p.kinds[columns[i]] = kind
	}
	return name, columns
}

func (p *pipeline) table(name string) naiveQuery {
	return naiveQuery{sql: name, kinds: p.tableKinds[name], rows: func() (rows []naiveRow) {
		for _, r := range p.tables[name] {
			rows = append(rows, *r)
		}
		return rows
	}}
}

// input returns something to put after FROM, with its alias and at most so many joins in it, and its columns.
func (p *pipeline) input(depth, joins int) (naiveQuery, []string) {
	for {
		q := p.table(pick(p, pipelineTables...))
		if p.oneIn(4) && len(p.views) > 0 {
			v := pick(p, p.views...)
			q = v.query
			q.sql = v.name
		} else if depth > 0 {
			q = p.query(depth)
			q.sql = "(" + q.sql + ")"
		}
		if q.joins <= joins {
			name, columns := p.alias(q.kinds[:]...)
			q.sql += " " + name
			return q, columns
		}
	}
}

func (p *pipeline) query(depth int) naiveQuery {
	return pick(p, p.selection, p.grouping, p.grouping, p.join, p.join, p.lookup)(depth - 1)
}

func (p *pipeline) selection(depth int) naiveQuery { return p.selectFrom(p.input(depth, 2)) }

func (p *pipeline) selectFrom(from naiveQuery, columns []string) naiveQuery {
	out := []naiveExpr{p.columnAt(columns, 0), p.expression(columns), p.expression(columns)}
	if p.oneIn(2) {
		out[0] = p.expression(columns)
	}
	sql, where := fmt.Sprintf("SELECT %s AS c0, %s AS c1, %s AS c2 FROM %s", out[0].sql, out[1].sql, out[2].sql, from.sql), always
	if p.oneIn(2) {
		where = p.condition(columns)
		sql += " WHERE " + where.sql
	}
	return naiveQuery{sql, [3]naiveKind{out[0].kind, out[1].kind, out[2].kind}, func() (rows []naiveRow) {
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
	kind naiveKind
	eval func([]naiveRow) any
}

// aggregatesOf lists the functions that the model has for each kind.
var aggregatesOf = map[naiveKind][]string{
	intKind:     {"COUNT", "MIN", "MAX", "SUM", "AVG"},
	decimalKind: {"COUNT", "MIN", "MAX", "SUM"},
	textKind:    {"COUNT", "MIN", "MAX"},
	arrayKind:   {"COUNT"},
	recordKind:  {"COUNT"},
}

func (p *pipeline) aggregate(columns []string) naiveAggregate {
	arg := p.expression(columns)
	name, distinct := pick(p, aggregatesOf[arg.kind.computed()]...), pick(p, "", "", "DISTINCT ")
	kind := arg.kind // MIN and MAX keep a collation, as in MySQL
	if name == "COUNT" {
		kind = intKind
	}
	sql, filter := name+"("+distinct+arg.sql+")", always
	if p.oneIn(4) {
		filter = p.condition(columns)
		sql += " FILTER (WHERE " + filter.sql + ")"
	}
	return naiveAggregate{sql, kind, func(rows []naiveRow) any {
		var values []any
		for _, r := range rows {
			if v := arg.eval(r); v != nil && filter.eval(r) == true && (distinct == "" || !slices.Contains(values, v)) {
				values = append(values, v)
			}
		}
		return foldNaive(name, values)
	}}
}

func foldNaive(function string, values []any) any {
	order := func(x, y any) int { return compareNaive(x, y, false) }
	switch {
	case function == "COUNT":
		return len(values)
	case len(values) == 0:
		return nil
	case function == "MIN":
		return slices.MinFunc(values, order)
	case function == "MAX":
		return slices.MaxFunc(values, order)
	}
	sum := any(0)
	for _, v := range values {
		sum = addNaive(sum, v)
	}
	if function == "AVG" {
		return sum.(int) / len(values)
	}
	return sum
}

func (p *pipeline) grouping(depth int) naiveQuery {
	in, columns := p.input(depth, 2)
	key, a, b := p.expression(columns), p.aggregate(columns), p.aggregate(columns)
	global, clauses := p.oneIn(5), " GROUP BY "+key.sql
	if global {
		key, clauses = constant(0), ""
	}
	least := p.IntN(3)
	if least > 0 {
		clauses += fmt.Sprint(" HAVING COUNT(*) >= ", least)
	}
	sql := fmt.Sprintf("SELECT %s AS c0, %s AS c1, %s AS c2 FROM %s%s", key.sql, a.sql, b.sql, in.sql, clauses)
	return naiveQuery{sql: sql, kinds: [3]naiveKind{key.kind, a.kind, b.kind}, rows: func() (rows []naiveRow) {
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
	key := p.across(columns, pick(p, 3, 3, 4))
	switch p.IntN(4) {
	case 2:
		return junction(key, p.across(columns, 4), false)
	case 3:
		return junction(key, p.condition(columns), false)
	}
	return key
}

// across equates a column of the right side with a value of the left, or with a NULL if the left has none of its kind.
func (p *pipeline) across(columns []string, right int) naiveExpr {
	a, b := p.expression(columns[:3]), p.columnAt(columns, right)
	if !a.kind.comparesWith(b.kind) {
		null := fmt.Sprintf("CASE WHEN %s IS NULL THEN CAST(NULL AS %s) END", a.sql, naiveKinds[b.kind].declared)
		a = p.columnLike(columns[:3], b.kind.comparesWith, naiveExpr{null, b.kind, func(naiveRow) any { return nil }})
	}
	return equal(a, b)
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
	left, leftColumns := p.input(depth, 1)
	right, rightColumns := p.input(depth, 0)
	columns, kind := slices.Concat(leftColumns, rightColumns), pick(p, "INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL")
	on := pick(p, p.on, p.on, p.on, p.condition)(columns)
	sql := fmt.Sprintf("%s %s JOIN %s ON %s", left.sql, kind, right.sql, on.sql)
	rows := func() []naiveRow { return naiveJoin(left.rows(), right.rows(), on, kind) }
	return p.selectFrom(naiveQuery{sql: sql, rows: rows, joins: left.joins + 1}, columns)
}

// lookup answers each row as the tables were in the step that brought it, which may have been before the view existed.
func (p *pipeline) lookup(int) naiveQuery {
	left, kind := p.table(pick(p, "events", "pushed")), pick(p, "INNER", "LEFT")
	right := p.table(pick(p, "dim", "bag", map[string]string{"events": "pushed", "pushed": "fixed"}[left.sql]))
	leftName, leftColumns := p.alias(left.kinds[:]...)
	rightName, rightColumns := p.alias(right.kinds[:]...)
	columns := slices.Concat(leftColumns, rightColumns)
	on, answered := p.on(columns), map[*naiveRow][]naiveRow{}
	sql := fmt.Sprintf("%s %s %s JOIN %s FOR SYSTEM_TIME AS OF PROCTIME() %s ON %s", left.sql, leftName, kind, right.sql, rightName, on.sql)
	rows := func() (rows []naiveRow) {
		for _, r := range p.tables[left.sql] {
			if _, seen := answered[r]; !seen {
				answered[r] = naiveJoin([]naiveRow{*r}, right.rows(), on, kind)
			}
			rows = append(rows, answered[r]...)
		}
		return rows
	}
	now := p.tables
	for _, then := range p.past {
		p.tables = then
		rows()
	}
	p.tables = now
	return p.selectFrom(naiveQuery{sql: sql, joins: 1, rows: rows}, columns)
}
