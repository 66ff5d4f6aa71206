package enrich

import (
	"fmt"
	"slices"
	"strings"
)

// A twin is a piece of SQL in both dialects. A query gives the columns c0, c1 and c2.
type twin struct {
	flink, mysql string
	// degree bounds a query's rows, as a power of a table's.
	degree int
}

// differently formats each dialect with its own side of any twins.
func differently(flink, mysql string, args ...any) (t twin) {
	flinkArgs, mysqlArgs := slices.Clone(args), slices.Clone(args)
	for i, arg := range args {
		if part, ok := arg.(twin); ok {
			flinkArgs[i], mysqlArgs[i], t.degree = part.flink, part.mysql, t.degree+part.degree
		}
	}
	// The last verb prints nothing, and lets a format leave arguments out.
	const end = "%.0[1]s"
	t.flink, t.mysql = fmt.Sprintf(flink+end, flinkArgs...), fmt.Sprintf(mysql+end, mysqlArgs...)
	return t
}

func alike(format string, args ...any) twin { return differently(format, format, args...) }

func (t twin) ofDegree(degree int) twin { return twin{t.flink, t.mysql, degree} }

// A twinGenerator makes random queries over every relational operator.
type twinGenerator struct {
	*pipeline
	// named holds the views, and the WITH entries in scope.
	named []twin
}

func (g *twinGenerator) view(name string) twin {
	q := g.query(pick(g, 1, 1, 2))
	for len(q.mysql) > 8000 {
		q = g.query(1)
	}
	// For MySQL a view is written out where it is used, so only the short ones are.
	if len(q.mysql) < 600 {
		g.named = append(g.named, twin{name, "(" + q.mysql + ")", q.degree})
	}
	return q
}

func (g *twinGenerator) query(depth int) twin {
	return pick(g, g.selection, g.selection, g.selection, g.join, g.join, g.setOperation, g.setOperation, g.grouping,
		g.groupingSets, g.unnest, g.lateral, g.with, g.topN, g.deduplication, g.limit)(depth - 1)
}

// input returns something to put after FROM, with its alias, and its columns.
func (g *twinGenerator) input(depth, degree int) (twin, []string) {
	for {
		table := pick(g, pipelineTables...)
		q := twin{table, "`" + table + "`", 1}
		if g.IntN(4) == 0 && len(g.named) > 0 {
			q = pick(g, g.named...)
		} else if depth > 0 {
			q = alike("(%s)", g.query(depth))
		}
		if q.degree <= degree {
			name, columns := g.alias()
			return alike("%s %s", q, name), columns
		}
	}
}

// value returns a number, which holds subqueries nested no deeper than given.
func (g *twinGenerator) value(columns []string, nesting int) twin {
	switch n := g.IntN(8); {
	case nesting > 0 && n == 0:
		return differently("CAST(%s AS INT)", "(%s + 0)", g.test(columns, nesting))
	case nesting > 0 && n == 1:
		return g.scalar(columns, nesting)
	}
	return alike("%s", g.expression(columns).sql)
}

func (g *twinGenerator) test(columns []string, nesting int) twin {
	if nesting == 0 {
		return alike("%s", pick(g, g.condition(columns).sql, "TRUE"))
	}
	from, all := g.subquery(columns, nesting)
	not, own := pick(g, "", "NOT "), all[:3]
	switch g.IntN(10) {
	case 0, 1:
		return alike("(%sEXISTS (SELECT * %s))", not, from)
	case 2, 3:
		// MySQL 8.4 can lose the subquery's WHERE when it looks a bare column up in a derived table, which the sum prevents.
		return differently("(%s %sIN (SELECT %s %s))", "(%s %sIN (SELECT %s + 0 %s))", g.value(columns, nesting-1), not, g.value(pick(g, own, own, all), 0), from)
	case 4:
		// MySQL 8.4 finds some pairs in subqueries that lack them, so it is given the definition.
		const equal = "(%[1]s = %[4]s AND %[2]s = %[5]s)"
		return differently("((%s, %s) %sIN (SELECT %s, %s %s))",
			"(%[3]sCASE WHEN EXISTS (SELECT 1 %[6]s AND "+equal+") THEN TRUE WHEN NOT EXISTS (SELECT 1 %[6]s AND "+equal+" IS NULL) THEN FALSE END)",
			g.value(columns, 0), g.value(columns, 0), not, own[0], own[1], from)
	case 5:
		groupBy := pick(g, "", " GROUP BY "+own[1])
		return alike("(%s %sIN (SELECT %s %s%s HAVING COUNT(*) <> %d))", g.value(columns, 0), not, g.call(own, 0), from, groupBy, g.IntN(3))
	case 6:
		return alike("(%sEXISTS (SELECT COUNT(*) %s%s HAVING COUNT(*) <> %d))", not, from, pick(g, "", " GROUP BY "+own[1]), g.IntN(3))
	case 7:
		return alike("(%s %s %s)", g.value(columns, 0), pick(g, "=", "<="), g.scalar(columns, nesting))
	}
	return alike("(%s %s %s)", g.test(columns, nesting), pick(g, "AND", "OR"), g.test(columns, g.IntN(2)*g.IntN(nesting+1)))
}

// subquery returns a FROM and a WHERE, and its own columns followed by the outer ones.
func (g *twinGenerator) subquery(outer []string, nesting int) (twin, []string) {
	in, own := g.input(g.IntN(8)/7, 1)
	all := slices.Concat(own, outer)
	if g.IntN(10) == 0 {
		other, columns := g.input(0, 1)
		in = alike("%s LEFT JOIN %s ON %s = %s AND %s", in, other, own[1], columns[0], g.condition(slices.Concat(columns, outer)).sql)
		all = slices.Concat(own[:1], columns[1:], outer)
		own = all[:3]
	}
	key := fmt.Sprintf("%s = %s", g.expression(own).sql, g.expression(outer).sql)
	match := pick(g, "TRUE", key, key, key+" AND "+g.condition(all).sql, g.condition(all).sql)
	return alike("FROM %s WHERE %s AND %s", in, match, g.test(pick(g, own, own, all), nesting-1)).ofDegree(0), all
}

func (g *twinGenerator) scalar(outer []string, nesting int) twin {
	from, all := g.subquery(outer, nesting)
	switch own := all[:3]; g.IntN(5) {
	case 0:
		return alike("(SELECT %s %s ORDER BY %s DESC, %s, %s LIMIT 1 OFFSET %d)", g.value(own, 0), from, own[1], own[2], own[0], g.IntN(2))
	case 1:
		name, own := g.alias()
		return alike("(SELECT %s FROM pushed %s WHERE %s = %s)", g.value(slices.Concat(own, outer[:g.IntN(2)]), 0), name, own[0], g.value(outer, 0))
	case 2:
		return alike("(SELECT %s + %s %s)", g.call(own, 0), g.value(outer, 0), from)
	default:
		return alike("(SELECT %s %s)", g.call(own, 0), from)
	}
}

func (g *twinGenerator) call(columns []string, nesting int) twin {
	name, distinct, arg := pick(g, "COUNT", "COUNT", "SUM", "MIN", "MAX"), pick(g, "", "", "DISTINCT "), g.value(columns, nesting)
	if g.IntN(4) > 0 {
		return alike("%s(%s%s)", name, distinct, arg)
	}
	return differently("%s(%s%s) FILTER (WHERE %s)", "%s(%sIF(%[4]s, %[3]s, NULL))", name, distinct, arg, g.test(columns, 0))
}

func (g *twinGenerator) selectFrom(from twin, columns []string, nesting int) twin {
	return alike("SELECT %s%s AS c0, %s AS c1, %s AS c2 FROM %s WHERE %s", pick(g, "", "", "", "DISTINCT "),
		pick(g, alike("%s", columns[0]), g.value(columns, 0)), g.value(columns, nesting), g.value(columns, nesting), from, g.test(columns, nesting*g.IntN(2)))
}

func (g *twinGenerator) selection(depth int) twin {
	in, columns := g.input(depth, 1)
	if g.IntN(4) == 0 {
		return alike("SELECT %s FROM %s WHERE %s", commas(columns), in, g.test(columns, 2))
	}
	return g.selectFrom(in, columns, 1)
}

func (g *twinGenerator) join(depth int) twin {
	left, leftColumns := g.input(depth, 1)
	right, rightColumns := g.input(depth, 1)
	columns := slices.Concat(leftColumns, rightColumns)
	on, kind := pick(g, g.on(columns), g.on(columns), g.condition(columns)).sql, pick(g, "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "")
	switch kind {
	case "":
		return g.selectFrom(alike("%s JOIN %s ON %s AND %s", left, right, on, g.test(columns, 1)), columns, 0)
	case "CROSS":
		return g.selectFrom(alike("%s CROSS JOIN %s", left, right), columns, 0)
	case "FULL":
		return differently("SELECT %[4]s FROM %[1]s FULL JOIN %[2]s ON %[3]s",
			"SELECT %[4]s FROM %[1]s LEFT JOIN %[2]s ON %[3]s UNION ALL SELECT NULL, %[5]s FROM %[2]s WHERE NOT EXISTS (SELECT 1 FROM %[1]s WHERE %[3]s)",
			left, right, on, fmt.Sprintf("%s AS c0, %s AS c1, %s AS c2", leftColumns[0], rightColumns[0], rightColumns[1]), commas(rightColumns[:2]))
	}
	return g.selectFrom(alike("%s %s JOIN %s ON %s", left, kind, right, on), columns, 0)
}

func (g *twinGenerator) setOperation(depth int) twin {
	operand := func() twin {
		in, columns := g.input(depth, 2)
		return alike("SELECT %s AS c0, %s AS c1, %s AS c2 FROM %s", g.value(columns[:2], 0), pick(g, "1", columns[1]), "0", in)
	}
	q := operand()
	for range 1 + g.IntN(2) {
		next := operand()
		q = alike("%s %s%s %s", q, pick(g, "UNION", "UNION", "INTERSECT", "EXCEPT"), pick(g, "", " ALL", " ALL"), next).ofDegree(max(q.degree, next.degree))
	}
	return q
}

func (g *twinGenerator) grouping(depth int) twin {
	in, columns := g.input(depth, 1)
	key, call, argument := columns[g.IntN(3)], g.call(columns, g.IntN(2)), g.call(columns, 0)
	name, groups := g.alias()
	// MySQL is given the groups as a table, since its HAVING and subqueries see names in ways of their own.
	value, having := g.value(groups[:1], 1), g.test(groups[:2], g.IntN(2))
	inlined := strings.NewReplacer(groups[0], key)
	for strings.Contains(having.flink, groups[1]) {
		having = alike("(%s <= %s OR %s)", groups[1], g.scalar(groups[:1], 1), g.test(groups[:1], 1))
		having.flink = strings.Replace(having.flink, groups[1], argument.flink, 1)
	}
	value.flink, having.flink = inlined.Replace(value.flink), inlined.Replace(having.flink)
	return differently("SELECT %[1]s AS c0, %[2]s AS c1, %[4]s AS c2 FROM %[5]s GROUP BY %[1]s HAVING %[6]s",
		"SELECT c0, c2 AS c1, %[4]s AS c2 FROM (SELECT %[1]s AS c0, %[3]s AS c1, %[2]s AS c2 FROM %[5]s GROUP BY %[1]s) %[7]s WHERE %[6]s",
		key, call, argument, value, in, having, name)
}

func (g *twinGenerator) groupingSets(depth int) twin {
	in, columns := g.input(depth, 2)
	a, b, call := columns[0], columns[1], g.call(columns, 0)
	// A set is written as the result of GROUPING(a, b).
	form := pick(g, []any{"ROLLUP (%s, %s)", 0, 1, 3}, []any{"CUBE (%s, %s)", 0, 1, 2, 3}, []any{"%s, ROLLUP (%s)", 0, 1},
		[]any{"GROUPING SETS ((%s), (%s), (), (%[1]s))", 1, 2, 3, 1}, []any{"ROLLUP ((%s, %s))", 0, 3})
	var branches []string
	for _, set := range form[1:] {
		first, second := [...]string{a, "NULL"}[set.(int)>>1], [...]string{b, "NULL"}[set.(int)&1]
		branches = append(branches, fmt.Sprintf("SELECT %s AS c0, COALESCE(%s, 9) * 4 + %d AS c1, %s AS c2 FROM %s GROUP BY %[1]s, %[2]s HAVING COUNT(*) > 0", first, second, set, call.mysql, in.mysql))
	}
	groupBy := fmt.Sprintf(form[0].(string), a, b)
	flink := fmt.Sprintf("SELECT %s AS c0, COALESCE(%s, 9) * 4 + GROUPING(%[1]s, %[2]s) AS c1, %[3]s AS c2 FROM %s GROUP BY %s", a, b, call.flink, in.flink, groupBy)
	return twin{flink, strings.Join(branches, " UNION ALL "), in.degree}
}

func (g *twinGenerator) unnest(depth int) twin {
	in, columns := g.input(depth, 1)
	name, added := g.alias()
	all := slices.Concat(columns, added[:2])
	return g.selectFrom(differently("%s %s JOIN UNNEST(CASE WHEN %s THEN ARRAY[%s, %s] END) WITH ORDINALITY AS %s (c0, c1) ON %s",
		"%s %s JOIN LATERAL (SELECT %[4]s AS c0, 1 AS c1 FROM DUAL WHERE %[3]s UNION ALL SELECT %[5]s, 2 FROM DUAL WHERE %[3]s) %[6]s ON %[7]s",
		in, pick(g, "INNER", "LEFT"), g.test(columns, 0), g.value(columns, 0), g.value(columns, 0), name, g.test(all, 0)), all, 0)
}

func (g *twinGenerator) lateral(depth int) twin {
	in, columns := g.input(depth, 1)
	from, all := g.subquery(columns, 1)
	own := all[:3]
	body := pick(g,
		alike("SELECT %s AS c0, %s AS c1 %s", own[0], g.value(all, 0), from),
		alike("SELECT DISTINCT %s AS c0, %s AS c1 %s", own[1], g.value(all, 0), from),
		alike("SELECT %s AS c0, %s AS c1 %s", g.call(own, 0), g.call(own, 0), from),
		alike("SELECT %s AS c0, %s AS c1 %s GROUP BY %[1]s", own[1], g.call(own, 0), from),
		alike("SELECT %s AS c0, %s AS c1 %s ORDER BY 2 DESC, 1 LIMIT 2", own[0], own[2], from))
	name, added := g.alias()
	all = slices.Concat(columns, added[:2])
	return g.selectFrom(alike("%s %s JOIN LATERAL (%s) %s ON %s", in, pick(g, "INNER", "LEFT"), body, name, g.test(all, 0)), all, 0).ofDegree(2)
}

func (g *twinGenerator) with(depth int) twin {
	entry := g.query(depth)
	name, _ := g.alias()
	defer func(named []twin) { g.named = named }(g.named)
	g.named = append(slices.Clone(g.named), slices.Repeat([]twin{{name, name, entry.degree}}, 8)...)
	body := g.query(depth)
	return alike("WITH %s AS (%s) SELECT * FROM (%s) body", name, entry, body).ofDegree(body.degree)
}

func (g *twinGenerator) direction() string { return pick(g, "", " DESC") }

func (g *twinGenerator) topN(depth int) twin {
	in, columns := g.input(depth, 2)
	return alike("SELECT c0, c1, %s AS c2 FROM (SELECT %s, %s() OVER (PARTITION BY %s ORDER BY %s%s, %s%s, %s) AS place FROM %s) ranked WHERE place %s",
		pick(g, "c2", "place"), commas(columns), pick(g, "ROW_NUMBER", "ROW_NUMBER", "RANK", "DENSE_RANK"), g.value(columns, 0),
		columns[2], g.direction(), columns[1], g.direction(), columns[0], in, pick(g, "= 1", "<= 2", "< 4", "= 2"))
}

func (g *twinGenerator) deduplication(int) twin {
	const query = "SELECT c0, c1, c2 FROM (SELECT c0, c1, c2, ROW_NUMBER() OVER (PARTITION BY %%s ORDER BY %s%%s) AS place FROM events) ranked WHERE place = 1"
	return differently(fmt.Sprintf(query, "PROCTIME()"), fmt.Sprintf(query, "arrival"), pick(g, "c0", "c1"), g.direction()).ofDegree(1)
}

func (g *twinGenerator) limit(depth int) twin {
	in, columns := g.input(depth, 2)
	return alike("SELECT %s FROM %s ORDER BY 3%s, 2%s, 1 LIMIT %d OFFSET %d", commas(columns), in, g.direction(), g.direction(), 1+g.IntN(4), g.IntN(3)).ofDegree(1)
}
