package sql

// plainArgs parses an ordinary call from after its "(" to its ")".
func (p *parser) plainArgs(c *Call) {
	c.Star = p.accept("*", ")")
	if c.Star || p.accept(")") {
		return
	}
	c.Distinct = p.accept("DISTINCT")
	if !c.Distinct && p.peekAt(1).keyword() != ")" {
		p.accept("ALL")
	}
	c.Args = list(p, p.argument)
	p.nullTreatment(c)
	c.OrderBy = p.orderBy()
	if p.accept("SEPARATOR") {
		c.Separator = p.expr()
	}
	p.closeList(")")
}

func (p *parser) argument() Expr {
	if p.peekAt(1).keyword() == "=>" {
		unsupported(p.pos(), "a named argument to a scalar or aggregate function")
	}
	if queryStarts[p.peek().keyword()] {
		unsupported(p.pos(), "a query as an argument, without parentheses of its own,")
	}
	return p.expr()
}

func (p *parser) nullTreatment(c *Call) {
	for _, how := range []string{"IGNORE", "RESPECT"} {
		if c.Nulls == "" && p.accept(how, "NULLS") {
			c.Nulls = how + " NULLS"
		}
	}
}

func (p *parser) callSuffixes(c *Call) {
	p.nullTreatment(c)
	if c.OrderBy == nil && p.accept("WITHIN", "GROUP", "(") {
		c.OrderBy = p.orderBy()
		if c.OrderBy == nil {
			p.expected("ORDER BY")
		}
		p.expect(")")
	}
	if p.accept("FILTER", "(") {
		p.expect("WHERE")
		c.Filter = p.expr()
		p.expect(")")
	}
	if !p.accept("OVER") {
		return
	}
	if p.at("(") {
		c.Over = p.window()
	} else {
		c.Over = &Window{Pos: p.pos(), Name: p.ident().Name}
	}
}

// specialArgs parses, up to the ")", the arguments of a function that has
// syntax of its own. For any other it consumes nothing and returns false.
func (p *parser) specialArgs(c *Call, name string) bool {
	switch name {
	case "ROW":
		c.Args = list(p, p.expr)
	case "EXTRACT":
		c.Args = []Expr{p.timeUnit(), p.exprAfter("FROM")}
	case "TIMESTAMPADD", "TIMESTAMPDIFF":
		c.Args = []Expr{p.timeUnit(), p.exprAfter(","), p.exprAfter(",")}
	case "FLOOR", "CEIL", "CEILING":
		c.Args = []Expr{p.expr()}
		if p.accept("TO") {
			c.Args = append(c.Args, p.timeUnit())
		}
		if name == "CEILING" {
			name = "CEIL"
		}
	case "TRIM":
		c.Args = p.trimArgs()
	case "SUBSTRING":
		c.Args = p.optionalArg([]Expr{p.expr(), p.exprAfter("FROM", ",")}, "FOR", ",")
	case "POSITION":
		c.Args = p.optionalArg([]Expr{p.exprAbove(precPredicate), p.exprAfter("IN")}, "FROM")
	case "OVERLAY":
		c.Args = p.optionalArg([]Expr{p.expr(), p.exprAfter("PLACING"), p.exprAfter("FROM")}, "FOR")
	default:
		c.Args = p.jsonArgs(name)
		if c.Args == nil {
			return false
		}
	}
	c.Name = name
	p.expect(")")
	return true
}

func (p *parser) timeUnit() Expr { return symbol(p.pos(), p.unit(timeUnits)) }

func (p *parser) exprAfter(separators ...string) Expr {
	p.expectOneOf(separators...)
	return p.expr()
}

func (p *parser) optionalArg(args []Expr, separators ...string) []Expr {
	if p.acceptOneOf(separators...) == "" {
		return args
	}
	return append(args, p.expr())
}

func (p *parser) trimArgs() []Expr {
	side, space := p.symbolOr("BOTH", "LEADING", "TRAILING"), &Literal{p.pos(), LiteralString, " "}
	if p.accept("FROM") {
		return []Expr{side, space, p.expr()}
	}
	first := p.expr()
	if p.accept("FROM") {
		return []Expr{side, first, p.expr()}
	}
	return []Expr{side, space, first}
}

func (p *parser) namedWindow() NamedWindow {
	named := NamedWindow{Pos: p.pos(), Name: p.ident().Name}
	p.expect("AS")
	named.Window = p.window()
	return named
}

var windowClauses = words("PARTITION ROWS RANGE")

func (p *parser) window() *Window {
	w := &Window{Pos: p.pos()}
	p.expect("(")
	if t := p.peek(); t.isName() && !windowClauses[t.keyword()] && p.peekAt(1).keyword() != "BY" {
		w.Name = p.ident().Name
	}
	if p.clause("PARTITION", "BY") {
		w.PartitionBy = list(p, p.expr)
	}
	w.OrderBy = p.orderBy()
	if pos, mode := p.pos(), p.acceptOneOf("ROWS", "RANGE"); mode != "" {
		w.Frame = p.frame(pos, mode == "ROWS")
	}
	p.refusePhrases("", "EXCLUDE")
	p.expect(")")
	return w
}

func (p *parser) frame(pos Pos, rows bool) *Frame {
	between := p.accept("BETWEEN")
	f := &Frame{Pos: pos, Rows: rows, Start: p.bound(), End: Bound{Kind: CurrentRow}}
	if between {
		p.expect("AND")
		f.End = p.bound()
	}
	if f.Start.Kind > f.End.Kind || f.Start.Kind == UnboundedFollowing || f.End.Kind == UnboundedPreceding {
		fail(pos, "this frame ends before it starts; put the earlier bound first")
	}
	return f
}

func (p *parser) bound() Bound {
	if p.accept("CURRENT", "ROW") {
		return Bound{Kind: CurrentRow}
	}
	before, after := Bound{Kind: UnboundedPreceding}, Bound{Kind: UnboundedFollowing}
	if !p.accept("UNBOUNDED") {
		offset := p.exprAbove(precPredicate)
		before, after = Bound{Preceding, offset}, Bound{Following, offset}
	}
	if p.expectOneOf("PRECEDING", "FOLLOWING") == "PRECEDING" {
		return before
	}
	return after
}
