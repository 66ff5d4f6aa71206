package sql

import (
	"slices"
	"strings"
)

var typedLiterals = map[string]LiteralKind{"DATE": LiteralDate, "TIME": LiteralTime, "TIMESTAMP": LiteralTimestamp}

func (p *parser) primary() Expr {
	if literal := p.literal(); literal != nil {
		return literal
	}
	switch t := p.peek(); {
	case t.opensQuery:
		return &Subquery{Pos: t.Pos, Kind: SubqueryScalar, Query: p.subquery()}
	case p.at("("):
		items := parenthesised(p, p.expr)
		if len(items) == 1 {
			return p.timeSpan(items[0])
		}
		return call(t.Pos, "ROW", items...)
	case p.accept("CASE"):
		return p.caseExpr(t.Pos)
	case p.at("EXISTS", "("):
		return &Subquery{Pos: p.next().Pos, Kind: SubqueryExists, Query: p.subquery()}
	case p.accept("ARRAY", "["), p.accept("MAP", "["):
		return call(t.Pos, t.value, listUntil(p, "]", p.expr)...)
	case p.at("MULTISET", "["):
		unsupported(t.Pos, "MULTISET[…]")
	case p.at("?"):
		unsupported(t.Pos, "a dynamic parameter")
	case p.at("{"):
		unsupported(t.Pos, "a JDBC escape such as {fn …}")
	case niladic[t.keyword()] && p.peekAt(1).keyword() != "(":
		return call(t.Pos, p.next().value)
	case t.kind == tokenWord && reserved[t.value]:
		fail(t.Pos, "expected an expression, but found the keyword %s; if it is a name, put it in `backticks`", t.describe())
	case !t.isName():
		p.expected("an expression")
	}
	return p.nameOrCall()
}

var spanUnits = words("YEAR MONTH DAY HOUR MINUTE SECOND")

// timeSpan reads the unit that may follow a subtraction in parentheses, as in (a - b) DAY TO SECOND.
func (p *parser) timeSpan(inner Expr) Expr {
	difference, ok := inner.(*Call)
	if !ok || difference.Name != "-" || !spanUnits[p.peek().keyword()] {
		return inner
	}
	if after := p.peekAt(1); after.kind == tokenEnd || after.keyword() == "," || after.keyword() == ";" || after.keyword() == "FROM" {
		return inner // the word is an alias
	}
	unit, _ := p.intervalRange()
	return call(difference.Pos, "TIME SPAN", symbol(difference.Pos, unit), difference.Args[0], difference.Args[1])
}

// literal returns nil where none comes next.
func (p *parser) literal() Expr {
	t, second := p.peek(), p.peekAt(1)
	switch kind, typed := typedLiterals[t.keyword()]; {
	case t.kind == tokenNumber:
		return numberLiteral(t.Pos, p.next().value)
	case t.kind == tokenString:
		return &Literal{t.Pos, LiteralString, p.continuedText()}
	case t.kind == tokenBytes:
		return &Literal{t.Pos, LiteralBytes, p.next().value}
	case p.accept("NULL"):
		return &Literal{Pos: t.Pos, Kind: LiteralNull}
	case p.accept("TRUE"), p.accept("FALSE"):
		return &Literal{t.Pos, LiteralBool, t.value}
	case typed && second.kind == tokenString:
		p.next()
		return &Literal{t.Pos, kind, p.next().value}
	case typed && p.at(t.value, "WITH", "LOCAL"):
		unsupported(t.Pos, "a literal WITH LOCAL TIME ZONE")
	case second.kind == tokenString && second.offset == t.offset+len(t.raw) && (t.keyword() == "N" || strings.HasPrefix(t.keyword(), "_")):
		unsupported(t.Pos, "a literal with a character set")
	case p.atInterval():
		return p.interval()
	}
	return nil
}

// continuedText joins a string literal with those that continue it on later lines.
func (p *parser) continuedText() string {
	part := p.next()
	parts := []string{part.value}
	for p.peek().kind == tokenString && p.pos().Line > part.Line {
		part = p.next()
		parts = append(parts, part.value)
	}
	if p.at("UESCAPE") && p.peekAt(1).kind == tokenString {
		unsupported(p.pos(), "UESCAPE")
	}
	return strings.Join(parts, "")
}

func numberLiteral(pos Pos, text string) Expr {
	switch {
	case strings.ContainsAny(text, "eE"):
		return &Literal{pos, LiteralDouble, text}
	case strings.Contains(text, "."):
		return &Literal{pos, LiteralDecimal, text}
	default:
		return &Literal{pos, LiteralInteger, text}
	}
}

// atInterval tells a literal from a column named interval, as in "interval - 1".
func (p *parser) atInterval() bool {
	if !p.at("INTERVAL") {
		return false
	}
	ahead := 1
	if p.at("INTERVAL", "-") || p.at("INTERVAL", "+") {
		ahead = 2
	}
	if amount := p.peekAt(ahead); amount.kind == tokenNumber || amount.isName() {
		return slices.Contains(intervalUnits, unitName(p.peekAt(ahead+1)))
	}
	return p.peekAt(ahead).kind == tokenString || p.at("INTERVAL", "(")
}

func (p *parser) interval() Expr {
	e := &Interval{Pos: p.next().Pos, Negative: p.acceptOneOf("-", "+") == "-"}
	if kind := p.peek().kind; kind != tokenString && kind != tokenNumber {
		unsupported(e.Pos, "INTERVAL of an expression, unlike n * INTERVAL '1' DAY,")
	}
	e.Text = p.next().value
	e.From, e.To = p.intervalRange()
	return e
}

var intervalEnds = map[string][]string{
	"YEAR": {"MONTH"}, "DAY": {"HOUR", "MINUTE", "SECOND"}, "HOUR": {"MINUTE", "SECOND"}, "MINUTE": {"SECOND"},
}

func (p *parser) intervalRange() (from, to string) {
	unit := func(choices []string) string {
		name := p.unit(choices)
		if p.at("(") {
			parenthesised(p, func() int64 { return p.integer("a precision", 0, maxFractionDigits) })
		}
		return name
	}
	from = unit(intervalUnits)
	if ends := intervalEnds[from]; ends != nil && p.accept("TO") {
		return from, unit(ends)
	}
	return from, from
}

func unitName(t *token) string {
	return strings.TrimSuffix(strings.TrimPrefix(t.keyword(), "SQL_TSI_"), "S")
}

func (p *parser) unit(choices []string) string {
	name := unitName(p.peek())
	if !slices.Contains(choices, name) {
		p.tried = append(p.tried, choices...)
		p.expected(alternatives(choices))
	}
	p.next()
	return name
}

func (p *parser) caseExpr(pos Pos) Expr {
	e := &Case{Pos: pos}
	if !p.at("WHEN") {
		e.Operand = p.expr()
	}
	p.expect("WHEN")
	for {
		e.Whens = append(e.Whens, p.whens(e.Operand != nil)...)
		switch p.expectOneOf("WHEN", "ELSE", "END") {
		case "ELSE":
			e.Else = p.expr()
			p.expect("END")
			return e
		case "END":
			return e
		}
	}
}

func (p *parser) whens(severalAllowed bool) []When {
	pos, whens := p.pos(), []When{{When: p.expr()}}
	for severalAllowed && p.accept(",") {
		whens = append(whens, When{When: p.expr()})
	}
	p.expect("THEN")
	before := p.index + p.repeated
	result := p.expr()
	// Nested, shared results would make a walk of the tree exponential.
	p.repeated += (p.index + p.repeated - before) * (len(whens) - 1)
	if p.repeated > MaxTokens {
		fail(pos, "these lists of WHEN values make the CASE too large; write WHEN value IN (…)")
	}
	for i := range whens {
		whens[i].Then = result
	}
	return whens
}

func (p *parser) nameOrCall() Expr {
	first := p.peek()
	name := &Name{Pos: first.Pos, Parts: []string{p.ident().Name}}
	for !p.at(".", "*") && p.accept(".") {
		name.Parts = append(name.Parts, p.anyIdent().Name)
	}
	if !p.accept("(") {
		return name
	}
	c := call(name.Pos, name.String())
	if len(name.Parts) == 1 && (first.keyword() == "CAST" || first.keyword() == "TRY_CAST") {
		return p.cast(first)
	}
	if len(name.Parts) > 1 || !p.specialArgs(c, strings.Map(upperASCII, c.Name)) {
		p.plainArgs(c)
	}
	p.callSuffixes(c)
	return c
}

func (p *parser) cast(name *token) Expr {
	e := &Cast{Pos: name.Pos, Try: name.value == "TRY_CAST", Expr: p.expr()}
	p.expect("AS")
	e.Type = p.dataType()
	p.expect(")")
	return e
}
