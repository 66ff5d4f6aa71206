package sql

import (
	"strings"

	"github.com/joinery/joinery/internal/problem"
)

func (p *parser) script() []Statement {
	var statements []Statement
	for p.peek().kind != tokenEnd {
		statements = p.appendStatement(statements)
	}
	return statements
}

func (p *parser) appendStatement(statements []Statement) []Statement {
	if p.accept(";") {
		return statements
	}
	statement := recorded(p, p.statement)
	if p.peek().kind != tokenEnd && !p.accept(";") {
		p.expected(`";" to end the statement`)
	}
	return append(statements, statement)
}

// recorded runs a rule and fills in the Text of the statement that it returns.
func recorded[S Statement](p *parser, rule func() S) S {
	start, tables, hints, selects := p.index, len(p.tablesSeen), len(p.hintsSeen), len(p.selectsSeen)
	statement, source := withSource(p, rule)
	var canonical strings.Builder
	for i := start; i < p.index; i++ {
		if i > start {
			canonical.WriteByte(' ')
		}
		canonical.WriteString(p.tokens[i].raw)
	}
	*statement.text() = Text{p.tokens[start].Pos, source, canonical.String(), p.tablesSeen[tables:], p.hintsSeen[hints:], p.selectsSeen[selects:]}
	return statement
}

func (p *parser) statement() Statement {
	p.refusePhrases("", unsupportedStatements...)
	switch p.acceptOneOf("CREATE", "REPLACE", "DROP", "ALTER", "ERASE", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "SET", "RESET", "USE", "BEGIN") {
	case "CREATE":
		return p.create()
	case "REPLACE":
		p.expect("TABLE")
		return p.createTable(&CreateTable{Name: p.objectName(), OrReplace: true, MustExist: true})
	case "DROP":
		return p.drop()
	case "ALTER":
		return p.alter()
	case "ERASE":
		return p.erase()
	case "SHOW":
		return p.show()
	case "DESCRIBE", "DESC":
		return p.describe()
	case "EXPLAIN":
		p.refuse("EXPLAIN ", unsupportedExplains)
		p.clause("PLAN", "FOR")
		p.refuse("EXPLAIN ", words("CREATE REPLACE UPDATE DELETE"))
		return &Explain{Statement: recorded(p, p.job)}
	case "SET":
		return &Set{Option: p.setting(p.option)}
	case "RESET":
		return &Reset{Option: p.setting(p.optionKey)}
	case "USE":
		return p.use()
	case "BEGIN":
		p.expect("STATEMENT", "SET", ";")
		return p.statementSet()
	default:
		return p.job()
	}
}

// job parses the statements that move rows, which are those that can be explained.
func (p *parser) job() Statement {
	p.refusePhrases("", "EXECUTE PLAN")
	p.accept("EXECUTE")
	switch {
	case p.clause("STATEMENT", "SET", "BEGIN"):
		return p.statementSet()
	case p.at("INSERT"):
		return p.insert()
	case !queryStarts[p.peek().keyword()] && !p.at("(") && !p.at("TABLE"):
		p.tried = append(p.tried, "INSERT", "SELECT", "VALUES", "WITH")
		p.expected("a statement such as CREATE, INSERT or SELECT")
	}
	return &QueryStatement{Query: p.query()}
}

func (p *parser) statementSet() *StatementSet {
	set := &StatementSet{}
	for first := true; first || !p.accept("END"); first = false {
		if !first && !p.at("INSERT") {
			p.expectOneOf("INSERT", "END")
		}
		p.recovering(func() {
			insert := recorded(p, p.insert)
			if !p.at("END") {
				p.expect(";")
			}
			set.Inserts = append(set.Inserts, insert)
		})
		for p.accept(";") {
		}
	}
	return set
}

func (p *parser) insert() *Insert {
	p.expect("INSERT")
	s := &Insert{Overwrite: p.expectOneOf("INTO", "OVERWRITE") == "OVERWRITE"}
	p.accept("TABLE")
	s.Table = p.tableName().Name
	p.refuse("INSERT … ", words("PARTITION"))
	s.Columns = p.columnNames()
	s.Query, s.QuerySource = withSource(p, p.query)
	return s
}

// nameBeforeAs looks ahead, within the statement, for the name that a function is given.
func (p *parser) nameBeforeAs() string {
	for ; p.peek().kind != tokenEnd && !p.at(";"); p.index++ {
		if p.at("AS") {
			return p.tokens[p.index-1].value
		}
	}
	return ""
}

func (p *parser) objectKind(verb string) ObjectKind {
	if fault := p.attempt(func() { p.refusePhrases(verb+" ", unsupportedObjects...) }); fault != nil {
		if p.at("FUNCTION") || p.at("SYSTEM", "FUNCTION") {
			fault.Reason = problem.Reason{Kind: problem.FunctionDeclaration, Name: p.nameBeforeAs()}
		}
		panic(fault)
	}
	if verb == "CREATE" || verb == "DROP" {
		if kind := p.acceptOneOf(string(KindDatabase), string(KindCatalog)); kind != "" {
			return ObjectKind(kind)
		}
	}
	if verb != "ALTER" && p.accept(string(KindIndex)) {
		return KindIndex
	}
	p.refuse(verb+" ", words("CATALOG DATABASE INDEX"))
	return ObjectKind(p.expectOneOf(string(KindTable), string(KindView), string(KindMonitor)))
}

func (p *parser) drop() *Drop {
	s := &Drop{Temporary: p.accept("TEMPORARY")}
	s.Kind = p.objectKind("DROP")
	s.IfExists = p.clause("IF", "EXISTS")
	s.Name = p.objectName()
	s.Cascade = p.acceptOneOf("CASCADE", "RESTRICT") == "CASCADE"
	return s
}

func (p *parser) alter() Statement {
	p.accept("TEMPORARY")
	s := &Alter{Kind: p.objectKind("ALTER")}
	s.IfExists = p.clause("IF", "EXISTS")
	s.Name = p.objectName()
	actions := []string{"SET", "RESET"}
	if s.Kind == KindView {
		p.refuse("ALTER VIEW … ", words("AS RENAME"))
		actions = []string{"REBUILD"}
	}
	if s.Kind == KindTable {
		p.refuse("ALTER TABLE … ", words("DROP RENAME PARTITION"))
		actions = append(actions, "ADD", "MODIFY", "REBUILD")
	}
	switch p.expectOneOf(actions...) {
	case "REBUILD":
		return &Rebuild{Kind: s.Kind, Name: s.Name, IfExists: s.IfExists, CurrentRows: p.clause("WITH", "CURRENT", "ROWS")}
	case "SET":
		s.Set = p.optionList(p.option)
	case "RESET":
		s.Reset = p.optionList(p.optionKey)
	case "MODIFY":
		s.Modify = p.alteredColumns("ALTER TABLE … MODIFY ")
	default:
		p.refusePhrases("ALTER TABLE … ADD ", "IF NOT EXISTS PARTITION")
		s.Add = p.alteredColumns("ALTER TABLE … ADD ")
	}
	return s
}

func (p *parser) alteredColumns(action string) []ColumnDef {
	column := func() ColumnDef {
		if p.atTableConstraint() || p.at("PARTITION", "(") || p.at("DISTRIBUTION", "BY") || p.at("DISTRIBUTION", "INTO") {
			p.refusePhrases(action, "PRIMARY KEY")
			unsupported(p.pos(), action+p.peek().keyword())
		}
		def := p.columnDef(func(pos Pos, _ []Ident) { unsupported(pos, action+"PRIMARY KEY") })
		p.refuse(action+"… ", words("FIRST AFTER"))
		return def
	}
	p.accept("COLUMN")
	if p.at("(") {
		return parenthesised(p, column)
	}
	return []ColumnDef{column()}
}

func (p *parser) erase() *Erase {
	p.expect("FROM")
	s := &Erase{Table: p.objectName()}
	p.expect("WHERE")
	s.Where = p.expr()
	return s
}

func (p *parser) show() Statement {
	p.refusePhrases("SHOW ", unsupportedListings...)
	switch what := p.expectOneOf("TABLES", "VIEWS", "SINKS", "MONITORS", "INDEXES", "FUNCTIONS", "JOBS", "CATALOGS", "DATABASES", "CURRENT", "COLUMNS", "CREATE"); what {
	case "CURRENT":
		return &Show{What: what + " " + p.expectOneOf("CATALOG", "DATABASE")}
	case "CREATE":
		return &ShowCreate{Kind: p.objectKind("SHOW CREATE"), Name: p.objectName()}
	case "COLUMNS":
		p.expectOneOf("FROM", "IN")
		s := &Describe{Name: p.objectName()}
		s.Like, s.NotLike = p.namePattern()
		return s
	default:
		s := &Show{What: what}
		if p.acceptOneOf("FROM", "IN") != "" {
			s.In = p.objectName()
		}
		s.Like, s.NotLike = p.namePattern()
		return s
	}
}

func (p *parser) namePattern() (pattern *string, negated bool) {
	negated = p.accept("NOT")
	if negated || p.at("LIKE") || p.at("ILIKE") {
		p.expectOneOf("LIKE", "ILIKE")
		pattern = new(p.text("a pattern"))
	}
	return pattern, negated
}

func (p *parser) describe() *Describe {
	if second := p.peekAt(1); second.isName() || second.kind == tokenString {
		p.refusePhrases("DESCRIBE ", unsupportedDescribes...)
		p.acceptOneOf("TABLE", "VIEW", "MONITOR")
	}
	return &Describe{Name: p.objectName()}
}

func (p *parser) use() *Use {
	s := &Use{}
	if p.peekAt(1).isName() {
		p.refuse("USE ", words("MODULES"))
		s.Catalog = p.accept("CATALOG")
	}
	s.Name = p.objectName()
	return s
}

// setting parses what follows SET or RESET, which may be nothing.
func (p *parser) setting(rule func() Option) *Option {
	if p.at(";") || p.peek().kind == tokenEnd {
		return nil
	}
	return new(rule())
}

func (p *parser) optionKey() Option { return Option{Pos: p.pos(), Key: p.text("an option's name")} }

// option quotes nothing from the "=" on in its errors, since a badly quoted password would show.
func (p *parser) option() Option {
	option := p.optionKey()
	if !p.accept("=") || p.peek().kind != tokenString {
		p.failOnLexError()
		fail(p.pos(), "an option is written 'name' = 'value', with both in single quotes")
	}
	option.Value = p.next().value
	if !p.at(",") && !p.at(")") && !p.at(";") && p.peek().kind != tokenEnd {
		fail(p.pos(), `expected ",", ")" or ";" after the option's value; to put a quote inside a value, double it`)
	}
	return option
}

func (p *parser) optionList(rule func() Option) []Option {
	p.expect("(")
	return distinctOptions(listUntil(p, ")", rule))
}

func distinctOptions(options []Option) []Option {
	seen := make(map[string]Pos, len(options))
	for _, option := range options {
		if first, ok := seen[option.Key]; ok {
			fail(option.Pos, "duplicate option: it is already given at line %d, column %d; remove one", first.Line, first.Column)
		}
		seen[option.Key] = option.Pos
	}
	return options
}
