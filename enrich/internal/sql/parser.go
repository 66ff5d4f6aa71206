package sql

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/joinery/joinery/internal/problem"
)

// The limits keep a tree small enough for recursive code to walk. Passing one is an error.
const (
	// MaxDepth bounds the nesting of parentheses, calls, subqueries and types.
	MaxDepth = 200
	// MaxChain bounds the operators, joins and unions on any one path through the tree.
	MaxChain = 5000
	// MaxTokens bounds the words, literals and symbols in a script.
	MaxTokens = 1_000_000
)

// Parse parses statements separated by semicolons. Its errors are *problem.Error.
func Parse(script string) ([]Statement, error) { return parse(script, (*parser).script) }

// ParseEach parses a script past its faults, and returns the statements that have none and the first fault of each other.
func ParseEach(script string) (statements []Statement, faults []*problem.Error) {
	_, err := parse(script, func(p *parser) bool {
		for p.faults = &faults; p.peek().kind != tokenEnd; {
			p.recovering(func() { statements = p.appendStatement(statements) })
		}
		return true
	})
	if err != nil && (len(faults) == 0 || !errors.Is(err, faults[len(faults)-1])) {
		faults = append(faults, problem.From(err, problem.BadSQL))
	}
	return statements, faults
}

// recovering runs a rule. Where faults are collected, one that fails is noted and skipped, through its semicolon.
func (p *parser) recovering(rule func()) {
	if p.faults == nil {
		rule()
		return
	}
	start := p.index
	if fault := p.attempt(rule); fault != nil {
		*p.faults = append(*p.faults, fault)
		p.index = start
		p.skipStatement()
	}
}

// skipStatement passes a statement and its semicolon, with any statement set inside it.
func (p *parser) skipStatement() {
	for inSet := false; p.peek().kind != tokenEnd && (inSet || !p.accept(";")); p.index++ {
		inSet = (inSet || p.at("SET", "BEGIN") || p.at("BEGIN", "STATEMENT")) && !p.at(";", "END")
	}
}

// attempt returns the fault that a rule fails with.
func (p *parser) attempt(rule func()) (fault *problem.Error) {
	defer func() {
		if cause := recover(); cause != nil {
			var known bool
			fault, known = cause.(*problem.Error)
			if !known {
				panic(cause)
			}
			p.depth, p.chain = 0, 0
		}
	}()
	rule()
	return nil
}

// ParseQuery parses one query, such as a stored QuerySource.
func ParseQuery(text string) (*Query, error) { return parse(text, (*parser).query) }

// ParseExpr parses one expression, such as a stored ExprSource.
func ParseExpr(text string) (Expr, error) { return parse(text, (*parser).expr) }

// parser descends recursively and never backtracks. A rule that fails panics
// with a *problem.Error, which parse recovers.
type parser struct {
	source string
	tokens []token
	index  int
	lexErr *problem.Error // why the tokens end early, if they do

	tried     []string // keywords that would have fitted at index, for suggestions
	bareAlias int      // index just past the latest alias that had no AS
	depth     int
	chain     int // the longest chain so far in the current level
	repeated  int // tokens that appear in the tree more than once

	faults      *[]*problem.Error // set where parsing goes on past them
	tablesSeen  []*TableRef
	hintsSeen   []Hint
	selectsSeen []*Select
	outline     *Outline // set where the extents of nodes are wanted
}

func parse[T any](source string, rule func(*parser) T) (result T, err error) {
	p := &parser{source: source, bareAlias: -1}
	p.tokens, p.lexErr = lex(source)
	p.markQueries()
	var parsed T
	fault := p.attempt(func() {
		parsed = rule(p)
		if p.peek().kind != tokenEnd || p.lexErr != nil {
			p.expected("the end of the text")
		}
	})
	if fault != nil {
		return result, fault
	}
	return parsed, nil
}

// markQueries tells ((SELECT 1) UNION …) from ((SELECT 1) + 1) in one pass.
func (p *parser) markQueries() {
	var open []int
	for i := range p.tokens {
		switch p.tokens[i].keyword() {
		case "(":
			open = append(open, i)
			first := p.peekAt(i + 1).keyword()
			p.tokens[i].opensQuery = queryStarts[first] || first == "TABLE" && p.peekAt(i+2).keyword() != "("
		case ")":
			if len(open) == 0 {
				continue
			}
			start := open[len(open)-1]
			open = open[:len(open)-1]
			leadsOuter := start > 0 && p.tokens[start-1].keyword() == "("
			if leadsOuter && p.tokens[start].opensQuery && queryContinues[p.peekAt(i+1).keyword()] {
				p.tokens[start-1].opensQuery = true
			}
		}
	}
}

// peekAt returns the token n ahead of the current one.
func (p *parser) peekAt(n int) *token { return &p.tokens[min(p.index+n, len(p.tokens)-1)] }

func (p *parser) peek() *token { return &p.tokens[p.index] }

func (p *parser) pos() Pos { return p.peek().Pos }

func (p *parser) next() *token {
	t := p.peek()
	p.index = min(p.index+1, len(p.tokens)-1)
	p.tried = p.tried[:0]
	return t
}

// at reports whether the given keywords or symbols come next.
func (p *parser) at(sequence ...string) bool {
	for i, keyword := range sequence {
		if p.peekAt(i).keyword() != keyword {
			return false
		}
	}
	return true
}

// accept consumes the whole sequence or none of it.
func (p *parser) accept(sequence ...string) bool {
	if !p.at(sequence...) {
		p.tried = append(p.tried, sequence[0])
		return false
	}
	for range sequence {
		p.next()
	}
	return true
}

// clause accepts first, and then insists on the rest.
func (p *parser) clause(first string, rest ...string) bool {
	if !p.accept(first) {
		return false
	}
	p.expect(rest...)
	return true
}

func (p *parser) expect(sequence ...string) {
	for _, keyword := range sequence {
		p.expectOneOf(keyword)
	}
}

// acceptOneOf returns the choice that it consumed, or "".
func (p *parser) acceptOneOf(choices ...string) string {
	for _, choice := range choices {
		if p.accept(choice) {
			return choice
		}
	}
	return ""
}

func (p *parser) expectOneOf(choices ...string) string {
	choice := p.acceptOneOf(choices...)
	if choice == "" {
		p.expected(alternatives(choices))
	}
	return choice
}

// enter starts a level of nesting; its result is for leave.
func (p *parser) enter() (outerChain int) {
	p.depth++
	if p.depth > MaxDepth {
		p.tooDeep()
	}
	outerChain, p.chain = p.chain, 0
	return outerChain
}

func (p *parser) leave(outerChain int) {
	p.depth--
	p.chain = max(p.chain, outerChain)
}

func (p *parser) tooDeep() {
	fail(p.pos(), "this is nested more than %d levels deep; move a part into a view", MaxDepth)
}

// link counts a node that takes all that came before it as its left side.
func (p *parser) link(pos Pos) {
	p.chain++
	if p.chain > MaxChain {
		fail(pos, "more than %d operators are chained here; use IN (…), or move a part into a view", MaxChain)
	}
}

// sourceFrom returns the text from the token at start to the last one consumed.
func (p *parser) sourceFrom(start int) string {
	last := &p.tokens[p.index-1]
	return p.source[p.tokens[start].offset : last.offset+len(last.raw)]
}

// withSource runs a rule and also returns the text that it consumed.
func withSource[T any](p *parser, rule func() T) (T, string) {
	start := p.index
	node := rule()
	return node, p.sourceFrom(start)
}

// list parses one or more items separated by commas.
func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// parenthesised parses a list of one or more items in parentheses.
func parenthesised[T any](p *parser, item func() T) []T {
	p.expect("(")
	items := list(p, item)
	p.closeList(")")
	return items
}

// listUntil parses a list that may be empty, and the symbol that closes it.
func listUntil[T any](p *parser, closer string, item func() T) []T {
	if p.accept(closer) {
		return nil
	}
	items := list(p, item)
	p.closeList(closer)
	return items
}

func (p *parser) closeList(closer string) {
	if !p.accept(closer) {
		p.expected(alternatives([]string{",", closer}))
	}
}

func (t *token) isName() bool {
	return t.kind == tokenQuotedName || t.kind == tokenWord && !reserved[t.value]
}

func (p *parser) ident() Ident {
	if t := p.peek(); t.kind == tokenWord && reserved[t.value] {
		fail(t.Pos, "expected a name, but found the keyword %s; to use it as a name, put it in `backticks`", t.describe())
	}
	return p.anyIdent()
}

// anyIdent takes reserved words too, for where nothing but a name can stand.
func (p *parser) anyIdent() Ident {
	switch t := p.peek(); t.kind {
	case tokenWord:
		return Ident{t.Pos, p.next().raw}
	case tokenQuotedName:
		return Ident{t.Pos, p.next().value}
	default:
		p.expected("a name")
		return Ident{}
	}
}

func (p *parser) objectName() ObjectName {
	name := ObjectName{Pos: p.pos(), Parts: []string{p.ident().Name}}
	for p.accept(".") {
		name.Parts = append(name.Parts, p.anyIdent().Name)
	}
	return name
}

// columnNames parses (a, b) if it comes next.
func (p *parser) columnNames() []Ident {
	if !p.at("(") || p.peek().opensQuery {
		return nil
	}
	return parenthesised(p, p.givenName)
}

func (p *parser) text(what string) string {
	if p.peek().kind != tokenString {
		p.expected(what + " in single quotes")
	}
	return p.next().value
}

func (p *parser) integer(what string, least, most int64) int64 {
	t := p.peek()
	n, err := strconv.ParseInt(t.raw, 10, 64)
	if err != nil || n < least || n > most {
		p.expected(what + " from " + strconv.FormatInt(least, 10) + " to " + strconv.FormatInt(most, 10))
	}
	p.next()
	return n
}

func fail(pos Pos, format string, args ...any) { panic(pos.Errorf(problem.BadSQL, format, args...)) }

func unsupported(pos Pos, feature string) {
	panic(pos.Errorf(problem.Unsupported, "%s is not supported", feature))
}

// refuse fails if one of the words comes next, naming it after the prefix.
func (p *parser) refuse(prefix string, features wordSet) {
	if word := p.peek().keyword(); features[word] {
		unsupported(p.pos(), prefix+word)
	}
}

// refusePhrases fails if the words of one of the phrases come next, naming it after the prefix.
func (p *parser) refusePhrases(prefix string, phrases ...string) {
	for _, phrase := range phrases {
		if p.at(strings.Fields(phrase)...) {
			unsupported(p.pos(), prefix+phrase)
		}
	}
}

// expected fails at the current token, or at an alias just before it that looks like a misspelt keyword.
func (p *parser) expected(what string) {
	p.failOnLexError()
	t := p.peek()
	suggestion := t.suggest(p.tried)
	if suggestion == "" && p.bareAlias == p.index {
		alias := &p.tokens[p.index-1]
		if meant := alias.suggest(afterAlias); meant != "" {
			fail(alias.Pos, "unexpected %s%s", alias.describe(), meant)
		}
	}
	fail(t.Pos, "expected %s, but found %s%s", what, t.describe(), suggestion)
}

func (p *parser) failOnLexError() {
	if p.peek().kind == tokenEnd && p.lexErr != nil {
		panic(p.lexErr)
	}
}

func (t *token) suggest(keywords []string) problem.Hint {
	const shortestWorthCorrecting = 3
	if t.kind != tokenWord || len(t.raw) < shortestWorthCorrecting || slices.Contains(keywords, t.value) {
		return ""
	}
	return problem.Suggest(t.raw, keywords)
}

// describe names a token for an error. A literal's content is left out: it may be a password.
func (t *token) describe() string {
	const longestQuoted = 80
	switch t.kind {
	case tokenEnd:
		return "the end of the text"
	case tokenString, tokenBytes:
		return "a quoted literal"
	default:
		if characters := []rune(t.raw); len(characters) > longestQuoted {
			return strconv.Quote(string(characters[:longestQuoted]) + "…")
		}
		return strconv.Quote(t.raw)
	}
}

// alternatives spells keywords and symbols as `A, B or ")"`.
func alternatives(choices []string) string {
	spelt := slices.Clone(choices)
	for i, choice := range spelt {
		if !isWordPart(rune(choice[0])) {
			spelt[i] = strconv.Quote(choice)
		}
	}
	last := len(spelt) - 1
	if last == 0 {
		return spelt[0]
	}
	return strings.Join(spelt[:last], ", ") + " or " + spelt[last]
}
