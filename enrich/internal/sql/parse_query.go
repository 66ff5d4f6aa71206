package sql

import "math"

func (p *parser) query() *Query {
	defer p.leave(p.enter())
	q := &Query{Pos: p.pos()}
	if p.accept("WITH") {
		if p.peekAt(1).isName() {
			p.refuse("WITH ", words("RECURSIVE"))
		}
		q.With = list(p, p.commonTable)
	}
	q.Body = p.setOps(func() QueryBody { return p.setOps(p.queryTerm, "INTERSECT") }, "UNION", "EXCEPT")
	p.refusePhrases("", "MINUS")
	q.OrderBy = p.orderBy()
	p.rowLimits(q)
	return q
}

func (p *parser) subquery() *Query {
	p.expect("(")
	q := p.query()
	p.expect(")")
	return q
}

func (p *parser) commonTable() CommonTable {
	start := p.index
	table := CommonTable{Pos: p.pos(), Name: p.givenName().Name, Columns: p.columnNames()}
	p.expect("AS")
	table.Query = p.subquery()
	return *mark(p, start, &table)
}

// setOps parses operands joined by operators of one precedence.
func (p *parser) setOps(operand func() QueryBody, operators ...string) QueryBody {
	left := operand()
	for {
		pos, op := p.pos(), p.acceptOneOf(operators...)
		if op == "" {
			return left
		}
		all := p.acceptOneOf("ALL", "DISTINCT") == "ALL"
		left = &SetOp{Pos: pos, Op: op, All: all, Left: left, Right: operand()}
		p.link(pos)
	}
}

func (p *parser) queryTerm() QueryBody {
	switch start, pos := p.index, p.pos(); {
	case p.at("("):
		return p.subquery()
	case p.accept("TABLE"):
		return mark(p, start, &Select{Pos: pos, Items: []SelectItem{{Pos: pos, Star: true}}, From: p.tableName()})
	case p.expectOneOf("SELECT", "VALUES") == "SELECT":
		return mark(p, start, p.selectBody(pos))
	default:
		return p.values(pos)
	}
}

func (p *parser) values(pos Pos) *Values {
	width := 0
	return &Values{Pos: pos, Rows: list(p, func() []Expr {
		start, cells := p.pos(), p.valuesRow()
		if width != 0 && len(cells) != width {
			fail(start, "rows of VALUES differ in length: this one has %d, the first %d", len(cells), width)
		}
		width = len(cells)
		return cells
	})}
}

func (p *parser) valuesRow() []Expr {
	if p.accept("ROW") || p.at("(") && !p.peek().opensQuery {
		return parenthesised(p, p.expr)
	}
	return []Expr{p.expr()}
}

func (p *parser) selectBody(pos Pos) *Select {
	s := &Select{Pos: pos, Hints: p.hints()}
	p.selectsSeen = append(p.selectsSeen, s)
	s.Distinct = p.acceptOneOf("DISTINCT", "ALL") == "DISTINCT"
	s.Items = list(p, p.selectItem)
	if p.accept("FROM") {
		start := p.index
		s.From = p.joins()
		mark(p, start, &s.From)
	}
	if p.accept("WHERE") {
		s.Where = p.expr()
	}
	if p.clause("GROUP", "BY") {
		p.refuse("GROUP BY ", words("DISTINCT"))
		s.GroupBy = list(p, p.grouping)
	}
	if p.accept("HAVING") {
		s.Having = p.expr()
	}
	if p.accept("WINDOW") {
		s.Windows = list(p, p.namedWindow)
	}
	if p.accept("QUALIFY") {
		s.Qualify = p.expr()
	}
	return s
}

func (p *parser) selectItem() SelectItem {
	item := SelectItem{Pos: p.pos()}
	ahead := 0
	for p.peekAt(ahead).isName() && p.peekAt(ahead+1).keyword() == "." {
		ahead += 2
	}
	item.Star = p.peekAt(ahead).keyword() == "*"
	if !item.Star {
		item.Expr = p.expr()
		item.Alias = p.aliasName()
		return item
	}
	start := p.index
	for !p.accept("*") {
		item.Qualifier = append(item.Qualifier, p.ident().Name)
		p.expect(".")
	}
	mark(p, start, &Star{item.Pos})
	return item
}

func (p *parser) aliasName() Ident {
	if p.accept("AS") {
		return p.givenName()
	}
	if t := p.peek(); !t.isName() || clauseStarts[t.keyword()] {
		return Ident{}
	}
	p.bareAlias = p.index + 1
	return p.givenName()
}

func (p *parser) grouping() Grouping {
	g := Grouping{Pos: p.pos()}
	switch {
	case p.accept("GROUPING", "SETS"):
		defer p.leave(p.enter())
		g.Kind, g.Items = GroupSets, parenthesised(p, p.grouping)
	case p.accept("ROLLUP", "("):
		g.Kind, g.Items = GroupRollup, listUntil(p, ")", p.groupingExprs)
	case p.accept("CUBE", "("):
		g.Kind, g.Items = GroupCube, listUntil(p, ")", p.groupingExprs)
	default:
		return p.groupingExprs()
	}
	return g
}

func (p *parser) groupingExprs() Grouping {
	g := Grouping{Pos: p.pos()}
	if p.accept("(", ")") {
		return g
	}
	g.Exprs = []Expr{p.expr()}
	if call, ok := g.Exprs[0].(*Call); ok && call.Name == "ROW" {
		g.Exprs = call.Args
	}
	return g
}

func (p *parser) orderBy() []OrderItem {
	if !p.clause("ORDER", "BY") {
		return nil
	}
	return list(p, func() OrderItem {
		item := OrderItem{Pos: p.pos(), Expr: p.expr(), Descending: p.acceptOneOf("ASC", "DESC") == "DESC"}
		if p.accept("NULLS") {
			item.NullsFirst = p.expectOneOf("FIRST", "LAST") == "FIRST"
			item.NullsLast = !item.NullsFirst
		}
		return item
	})
}

func (p *parser) rowLimits(q *Query) {
	count := func() int64 { return p.integer("a number of rows", 0, math.MaxInt64) }
	limit := func() {
		if q.Limit == nil && p.accept("LIMIT") && !p.accept("ALL") {
			q.Limit = new(count())
		}
	}
	limit()
	if p.accept("OFFSET") {
		q.Offset = count()
		p.acceptOneOf("ROW", "ROWS")
	}
	limit()
	if q.Limit == nil && p.accept("FETCH") {
		p.expectOneOf("FIRST", "NEXT")
		q.Limit = new(int64(1))
		if p.peek().kind == tokenNumber {
			*q.Limit = count()
		}
		p.expectOneOf("ROW", "ROWS")
		p.expect("ONLY")
	}
}

func (p *parser) hints() []Hint {
	var hints []Hint
	start := p.index
	for p.accept(hintOpen) {
		hints = append(hints, listUntil(p, hintClose, p.hint)...)
	}
	if len(hints) > 0 {
		mark(p, start, &Hints{hints})
	}
	p.hintsSeen = append(p.hintsSeen, hints...)
	return hints
}

func (p *parser) hint() Hint {
	hint := Hint{Pos: p.pos(), Name: p.peek().value}
	p.anyIdent()
	if !p.accept("(") || p.accept(")") {
		return hint
	}
	for more := true; more; more = p.accept(",") {
		switch t := p.peek(); {
		case t.kind == tokenString && p.peekAt(1).keyword() == "=":
			hint.Options = append(hint.Options, p.option())
		case t.kind == tokenString || t.kind == tokenNumber:
			hint.Args = append(hint.Args, p.next().value)
		default:
			if name := p.objectName().String(); p.accept("=") {
				hint.Options = append(hint.Options, Option{t.Pos, name, p.text("a value")})
			} else {
				hint.Args = append(hint.Args, name)
			}
		}
	}
	p.closeList(")")
	hint.Options = distinctOptions(hint.Options)
	return hint
}
