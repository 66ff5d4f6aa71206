package sql

import "slices"

func (p *parser) create() Statement {
	start := p.pos()
	orReplace := p.clause("OR", "REPLACE")
	temporary := p.accept("TEMPORARY")
	kind := p.objectKind("CREATE")
	if orReplace && kind != KindView && kind != KindTable {
		unsupported(start, "CREATE OR REPLACE "+string(kind))
	}
	ifNotExists := p.clause("IF", "NOT", "EXISTS")
	if kind == KindIndex {
		if temporary {
			fail(start, "an index cannot be TEMPORARY; remove the word")
		}
		return p.createIndex(&CreateIndex{IfNotExists: ifNotExists})
	}
	name := p.objectName()
	switch kind {
	case KindTable:
		return p.createTable(&CreateTable{Name: name, OrReplace: orReplace, Temporary: temporary, IfNotExists: ifNotExists})
	case KindDatabase, KindCatalog:
		s := &CreateNamespace{Kind: kind, Name: name, IfNotExists: ifNotExists}
		p.comment()
		if p.accept("WITH") {
			s.Options = p.optionList(p.option)
		}
		return s
	case KindView:
		s := &CreateView{Name: name, OrReplace: orReplace, Temporary: temporary, IfNotExists: ifNotExists}
		s.Columns = p.columnNames()
		s.Comment = p.comment()
		p.expect("AS")
		s.Query, s.QuerySource = withSource(p, p.query)
		return s
	default:
		if temporary {
			fail(start, "a monitor cannot be TEMPORARY; remove the word")
		}
		p.expect("WITH")
		return &CreateMonitor{Name: name, IfNotExists: ifNotExists, Options: p.optionList(p.option)}
	}
}

func (p *parser) createIndex(s *CreateIndex) *CreateIndex {
	if !p.accept("ON") {
		s.Name = p.objectName()
		p.expect("ON")
	}
	s.On = p.objectName()
	s.Columns = parenthesised(p, p.ident)
	if s.Name.Parts == nil {
		s.Unnamed, s.Name = true, ObjectName{s.On.Pos, slices.Clone(s.On.Parts)}
		last := &s.Name.Parts[len(s.Name.Parts)-1]
		for _, column := range s.Columns {
			*last += "_" + column.Name
		}
		*last += "_idx"
	}
	return s
}

func (p *parser) createTable(s *CreateTable) *CreateTable {
	if p.at("(") && p.peekAt(1).isName() && (p.peekAt(2).keyword() == "," || p.peekAt(2).keyword() == ")") {
		s.ColumnOrder = parenthesised(p, p.ident)
	} else if p.accept("(") {
		for more := true; more; more = p.accept(",") {
			p.tableElement(s)
		}
		p.closeList(")")
	}
	s.Comment = p.comment()
	p.refuse("CREATE TABLE … ", words("DISTRIBUTED"))
	if p.clause("PARTITIONED", "BY") {
		s.PartitionedBy = parenthesised(p, p.ident)
	}
	if p.accept("WITH") {
		s.Options = p.optionList(p.option)
	}
	switch pos := p.pos(); p.acceptOneOf("LIKE", "AS") {
	case "LIKE":
		s.Like = &Like{Pos: pos, Table: p.objectName(), Options: p.likeOptions()}
	case "AS":
		s.Query, s.QuerySource = withSource(p, p.query)
	}
	if s.Query == nil && s.ColumnOrder != nil {
		fail(s.ColumnOrder[0].Pos, "column %s needs a type such as INT or STRING", s.ColumnOrder[0].Name)
	}
	if s.Query == nil && s.OrReplace {
		p.expected("AS and a query, which REPLACE TABLE needs")
	}
	return s
}

func (p *parser) atTableConstraint() bool {
	named := p.at("CONSTRAINT") && (p.peekAt(2).keyword() == "PRIMARY" || p.peekAt(2).keyword() == "UNIQUE")
	return named || p.at("PRIMARY", "KEY") || p.at("UNIQUE", "(") || p.at("WATERMARK", "FOR")
}

func (p *parser) tableElement(s *CreateTable) {
	setKey := func(pos Pos, columns []Ident) {
		if s.PrimaryKey != nil {
			fail(pos, "the table already has a PRIMARY KEY; for a key of several columns, write PRIMARY KEY (a, b)")
		}
		s.PrimaryKey = columns
	}
	switch pos := p.pos(); {
	case p.accept("WATERMARK", "FOR"):
		if s.Watermark != nil {
			fail(pos, "the table already has a WATERMARK; remove one")
		}
		s.Watermark = &Watermark{Pos: pos, Column: p.ident()}
		p.expect("AS")
		s.Watermark.Expr, s.Watermark.ExprSource = withSource(p, p.expr)
	case p.at("LIKE"):
		fail(pos, "LIKE comes last, outside the parentheses: CREATE TABLE t (…) WITH (…) LIKE other")
	case p.atTableConstraint() && p.primaryKey():
		setKey(pos, parenthesised(p, p.ident))
		p.enforcement()
	default:
		p.refuseMisspeltConstraint()
		s.Columns = append(s.Columns, p.columnDef(setKey))
	}
}

// refuseMisspeltConstraint keeps PRIMRY KEY from being read as a column of the type KEY.
func (p *parser) refuseMisspeltConstraint() {
	first := map[string]string{"KEY": "PRIMARY", "FOR": "WATERMARK"}[p.peekAt(1).keyword()]
	if first != "" {
		p.expect(first)
	}
}

// primaryKey accepts [CONSTRAINT name] PRIMARY KEY.
func (p *parser) primaryKey() bool {
	named := p.accept("CONSTRAINT")
	if named {
		p.ident()
	}
	p.refusePhrases("", "UNIQUE")
	found := p.clause("PRIMARY", "KEY")
	if named && !found {
		p.expected("PRIMARY KEY")
	}
	return found
}

func (p *parser) enforcement() {
	if p.at("ENFORCED") {
		fail(p.pos(), "a key cannot be ENFORCED; write NOT ENFORCED")
	}
	if !p.at("NOT", "NULL") {
		p.clause("NOT", "ENFORCED")
	}
}

// columnDef calls setKey if the column is declared to be the primary key.
func (p *parser) columnDef(setKey func(Pos, []Ident)) ColumnDef {
	name := p.ident()
	def := ColumnDef{Pos: name.Pos, Name: name.Name}
	if p.accept("AS") {
		def.Expr, def.ExprSource = withSource(p, p.expr)
		def.Comment = p.comment()
		return def
	}
	def.Type = p.dataType()
	def.Metadata = p.accept("METADATA")
	if def.Metadata {
		def.MetadataKey = def.Name
		if p.accept("FROM") {
			def.MetadataKey = p.text("a metadata key")
		}
		def.Virtual = p.accept("VIRTUAL")
	} else if pos := p.pos(); p.primaryKey() {
		setKey(pos, []Ident{name})
		p.enforcement()
		def.Type.NotNull = p.clause("NOT", "NULL") || def.Type.NotNull
	}
	def.Comment = p.comment()
	return def
}

func (p *parser) comment() string {
	if !p.accept("COMMENT") {
		return ""
	}
	return p.text("a comment")
}

func (p *parser) likeOptions() []LikeOption {
	if !p.accept("(") {
		return nil
	}
	var options []LikeOption
	for !p.accept(")") {
		options = append(options, LikeOption{
			Pos:      p.pos(),
			Strategy: p.expectOneOf("INCLUDING", "EXCLUDING", "OVERWRITING"),
			Feature: p.expectOneOf(
				"ALL", "CONSTRAINTS", "DISTRIBUTION", "GENERATED", "METADATA", "OPTIONS", "PARTITIONS", "WATERMARKS"),
		})
		p.accept(",")
	}
	return options
}
