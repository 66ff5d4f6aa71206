package sql

// joins parses a FROM clause. Commas and JOINs bind alike, from the left.
func (p *parser) joins() FromItem {
	start := p.index
	left := p.fromItem()
	for {
		join := &Join{Pos: p.pos(), Left: left, Natural: p.accept("NATURAL")}
		join.Kind = p.joinKind()
		if join.Natural && (join.Kind == "" || join.Kind == JoinCross) {
			fail(join.Pos, "NATURAL must be followed by an inner or outer JOIN")
		}
		if join.Kind == "" {
			return left
		}
		join.Right = p.fromItem()
		if join.Kind != JoinCross && !join.Natural {
			if p.expectOneOf("ON", "USING") == "ON" {
				join.On = p.expr()
			} else {
				join.Using = parenthesised(p, p.givenName)
			}
		}
		p.link(join.Pos)
		left = mark(p, start, join)
	}
}

// joinKind returns "" where no join follows.
func (p *parser) joinKind() JoinKind {
	p.refusePhrases("", "CROSS APPLY")
	p.refusePhrases("", "OUTER APPLY")
	switch word := p.acceptOneOf(",", "JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "FULL"); word {
	case "":
		return ""
	case ",":
		return JoinCross
	case "JOIN":
		return JoinInner
	case "LEFT", "RIGHT", "FULL":
		p.accept("OUTER")
		fallthrough
	default:
		p.expect("JOIN")
		return JoinKind(word)
	}
}

func (p *parser) fromItem() FromItem {
	item := p.fromSource()
	p.refuse("", unsupportedAfterTable)
	return item
}

func (p *parser) fromSource() FromItem {
	pos, lateral := p.pos(), p.accept("LATERAL")
	switch {
	case p.peek().opensQuery:
		table := &DerivedTable{Pos: pos, Lateral: lateral, Query: p.subquery()}
		p.refuse("a subquery with ", words("FOR"))
		table.Alias = p.alias()
		return table
	case p.accept("UNNEST", "("):
		args := list(p, p.expr)
		p.closeList(")")
		return &Unnest{Pos: pos, Args: args, Ordinality: p.clause("WITH", "ORDINALITY"), Alias: p.alias()}
	case p.at("TABLE", "("), lateral, p.peek().isName() && p.peekAt(1).keyword() == "(":
		return p.tableFunction(lateral)
	case p.accept("("):
		defer p.leave(p.enter())
		inner := p.joins()
		p.expect(")")
		if alias := p.alias(); alias.Name != "" {
			unsupported(alias.Pos, "an alias on a join in parentheses")
		}
		return inner
	}
	table := p.tableName()
	if p.clause("FOR", "SYSTEM_TIME", "AS", "OF") {
		table.AsOf = p.expr()
	}
	table.Alias = p.alias()
	return table
}

func (p *parser) tableName() *TableRef {
	start := p.index
	table := mark(p, start, &TableRef{Pos: p.pos(), Name: p.objectName(), Hints: p.hints()})
	p.tablesSeen = append(p.tablesSeen, table)
	return table
}

func (p *parser) alias() Alias {
	name := p.aliasName()
	if name.Name == "" {
		return Alias{}
	}
	return Alias{Pos: name.Pos, Name: name.Name, Columns: p.columnNames()}
}

func (p *parser) tableFunction(lateral bool) *TableFunction {
	wrapped := p.accept("TABLE", "(")
	f := &TableFunction{Pos: p.pos(), Lateral: lateral, Name: p.objectName().String()}
	p.expect("(")
	f.Args = listUntil(p, ")", p.tableArg)
	if wrapped {
		p.expect(")")
	}
	f.Alias = p.alias()
	return f
}

func (p *parser) tableArg() TableArg {
	arg := TableArg{Pos: p.pos()}
	if p.peekAt(1).keyword() == "=>" {
		arg.Name = p.anyIdent().Name
		p.next()
	}
	if p.peekAt(1).isName() {
		p.refuse("a table function's ", words("MODEL"))
	}
	switch {
	case p.accept("DESCRIPTOR", "("):
		arg.Descriptor = list(p, p.givenName)
		p.closeList(")")
	case p.accept("TABLE"), p.peek().opensQuery:
		arg.Table = p.tableOperand()
		if p.clause("PARTITION", "BY") {
			arg.PartitionBy = p.groupingExprs().Exprs
		}
		p.refusePhrases("", "ORDER BY")
	default:
		arg.Expr = p.expr()
	}
	return arg
}

func (p *parser) tableOperand() FromItem {
	switch {
	case p.peek().opensQuery:
		return &DerivedTable{Pos: p.pos(), Query: p.subquery()}
	case p.accept("("):
		table := p.tableName()
		p.expect(")")
		return table
	default:
		return p.tableName()
	}
}
