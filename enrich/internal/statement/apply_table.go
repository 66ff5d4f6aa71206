package statement

import (
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/row"
)

// In a named script, a CREATE TABLE and the ALTERs below it are one definition, which takes effect at the CREATE.

// A tableSoFar is a table as the statements above the current one have described it.
type tableSoFar struct {
	catalog.Definition
	// pending lists its ALTERs that are further down.
	pending []*sql.Alter
}

// applyTable completes a table's definition with its ALTERs, and defines it unless the catalog has it so already.
func (s *Session) applyTable(c tableChange, alters []*sql.Alter) error {
	step := s.step()
	s.soFar[strings.ToLower(c.Name)] = &tableSoFar{cloned(c.Definition), step.alters}
	if step.dead || (step.superseded && c.previous != nil) {
		c.result.kept = true
		return nil
	}
	s.created[c.Name] = true
	if err := s.completeOptions(&c, alters); err != nil {
		return err
	}
	wanted, err := s.completeColumns(&c, alters)
	if err != nil {
		return err
	}
	if c.previous != nil && (c.previous.Kind == catalog.Sink || !c.insertFollows) && sameTable(&wanted, c.previous) {
		c.result.kept = true
		return nil
	}
	return s.defineTable(c)
}

// completeColumns gives a table the columns of its ALTERs. It returns its definition with the inferred ones filled in too.
func (s *Session) completeColumns(c *tableChange, alters []*sql.Alter) (wanted catalog.Definition, err error) {
	_, isCreated := s.Statements[s.position].(*sql.CreateTable)
	infers, declares := infersColumns(&c.Definition), slices.ContainsFunc(alters, declaresColumns)
	wanted = cloned(c.Definition)
	if infers && (declares || hasInferable(c.previous)) {
		schema, isNew, err := s.inferColumns(*c)
		if err != nil {
			return wanted, err
		}
		declareColumns(&wanted, schema)
		if declares || (isNew && c.previous.Kind == catalog.Sink) {
			declareColumns(&c.Definition, schema)
		} else if isNew {
			c.described, c.order = &schema, row.Names(schema.Columns)
		}
	}
	for _, alter := range alters {
		for _, def := range []*catalog.Definition{&wanted, &c.Definition} {
			if err := alterColumns(def, alter, infers || !isCreated); err != nil {
				return wanted, inFile(s.scripts[s.steps[alter].file].Name, err)
			}
		}
	}
	return wanted, nil
}

func declaresColumns(alter *sql.Alter) bool {
	return slices.ContainsFunc(slices.Concat(alter.Add, alter.Modify), func(c sql.ColumnDef) bool { return c.Expr == nil })
}

// alterColumns applies an ALTER to a definition. If mayHave is set, an ADD restates any column that is there already.
func alterColumns(def *catalog.Definition, alter *sql.Alter, mayHave bool) error {
	for _, column := range alter.Add {
		at := slices.IndexFunc(def.Columns, func(c catalog.ColumnDefinition) bool { return strings.EqualFold(c.Name, column.Name) })
		if at < 0 || !mayHave || (def.Columns[at].Expr == "") != (column.Expr == nil) {
			if err := def.AddColumns([]sql.ColumnDef{column}); err != nil {
				return err
			}
			continue
		}
		def.Columns[at].Expr = column.ExprSource
		if i := slices.Index(row.Names(def.Declared.Columns), def.Columns[at].Name); i >= 0 {
			column.Type.NotNull = column.Type.NotNull || slices.Contains(def.Declared.Key, i)
			def.Declared.Columns[i].Type = column.Type
		}
	}
	return def.ModifyColumns(alter.Modify, mayHave)
}

// cloned returns a definition whose columns can be changed without touching those of def.
func cloned(def catalog.Definition) catalog.Definition {
	def.Declared.Columns, def.Columns, def.Comments = slices.Clone(def.Declared.Columns), slices.Clone(def.Columns), maps.Clone(def.Comments)
	return def
}

// applyAlter runs an ALTER of a named script.
func (s *Session) applyAlter(stmt *sql.Alter, result *Result) error {
	step, previous := s.step(), s.Draft.Match(stmt.Name.String())
	if step.isFolded {
		result.kept = true
		return s.advance(stmt)
	}
	if previous == nil || previous.StatementKind() != string(stmt.Kind) || previous.Kind == catalog.System || previous.Monitor != "" {
		result.kept = true
		return s.alter(stmt, result) // it is refused, or says IF EXISTS
	}
	result.Statement, result.Name = "ALTER "+string(stmt.Kind), previous.Name
	c := tableChange{Relation: &catalog.Relation{Definition: cloned(previous.AsWritten())}, previous: previous, result: result}
	alters := append([]*sql.Alter{stmt}, step.alters...)
	if previous.Kind == catalog.Monitor {
		return s.applyMonitor(c, alters)
	}
	defer delete(s.soFar, keyOf(stmt.Name)) // the catalog has no definition from before the ALTERs
	return s.applyTable(c, alters)
}

func (s *Session) applyMonitor(c tableChange, alters []*sql.Alter) error {
	if err := s.completeOptions(&c, alters); err != nil {
		return err
	}
	c.result.kept = c.previous != nil && sameOptions(c.Options, c.previous)
	if c.result.kept {
		return nil
	}
	return s.defineMonitor(c)
}

// advance takes the description of a table past one of its ALTERs.
func (s *Session) advance(alter *sql.Alter) error {
	table := s.soFar[keyOf(alter.Name)]
	if table == nil || len(table.pending) == 0 {
		return nil
	}
	table.pending = table.pending[1:]
	table.Options = s.restated(s.Script, table.Options, alter)
	if infersColumns(&table.Definition) {
		return nil
	}
	return alterColumns(&table.Definition, alter, true)
}

// likeBase finds the table that a LIKE copies, as it is at this point of the scripts.
func (s *Session) likeBase(name sql.ObjectName) (*catalog.Relation, error) {
	table := s.soFar[keyOf(name)]
	if table == nil {
		return s.find(name)
	}
	base := &catalog.Relation{Definition: table.Definition}
	if defined := s.Draft.Match(table.Name); defined != nil && infersColumns(&table.Definition) {
		base.Definition, base.Options = defined.Definition, table.Options
	}
	return base, nil
}

// columnsSoFar lists, for each table that is yet to be added to, the columns that it has without those.
func (s *Session) columnsSoFar() map[string][]string {
	visible := map[string][]string{}
	for _, table := range s.soFar {
		var added []string
		for _, alter := range table.pending {
			for _, column := range alter.Add {
				added = append(added, column.Name)
			}
		}
		if len(added) == 0 {
			continue
		}
		if r := s.Draft.Match(table.Name); r != nil {
			visible[r.Name] = slices.DeleteFunc(catalog.VisibleColumns([]*catalog.Relation{r})[r.Name], func(name string) bool { return row.Match(added, name) >= 0 })
		}
	}
	return visible
}

// completeOptions applies some ALTERs to a table's options, each with the rights of its own script.
func (s *Session) completeOptions(c *tableChange, alters []*sql.Alter) error {
	for _, alter := range alters {
		file := s.steps[alter].file
		c.Options = s.restated(s.scripts[file], c.Options, alter)
		if file == s.step().file { // an error has a place in only one script
			c.options, c.computed = slices.Concat(alter.Set, c.options), slices.Concat(c.computed, alter.Add, alter.Modify)
		}
	}
	return placeOption(s.keepRights(&c.Definition), c.options)
}

// restated is alteredOptions for a named script. Where that would refuse a new address, the options lose their rights
// instead, since keepRights may yet find that the table has this very address.
func (s *Session) restated(script Script, current catalog.Options, alter *sql.Alter) catalog.Options {
	options, keepsRights := s.setAndReset(script, current, alter)
	if !keepsRights {
		for i := range options {
			options[i].Trusted, options[i].Dir = false, ""
		}
	}
	return options
}

// overriding returns options with some more set by the current statement, which has taken the others from a table.
func (s *Session) overriding(options catalog.Options, table sql.ObjectName, set []sql.Option) (catalog.Options, error) {
	alter := &sql.Alter{Name: table, Set: set}
	if s.isDeclarative() {
		return s.restated(s.Script, options, alter), nil
	}
	return s.alteredOptions(options, alter)
}
