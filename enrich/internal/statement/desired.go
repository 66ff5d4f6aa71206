package statement

import (
	"maps"
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// Named scripts describe the catalog that they would leave on an empty folder. Only an object's final definition is
// compared with the catalog, or every apply would take the object through its earlier ones again.

// A part is what a statement contributes to that description.
type part struct {
	index int // among all the statements of the scripts
	// alters lists the ALTERs that complete the statement, and isFolded marks each of those.
	alters   []*sql.Alter
	isFolded bool
	// superseded marks a definition that a later statement replaces or drops. It runs only if its object is missing,
	// for the sake of the statements in between.
	superseded bool
	// dead marks a statement that does not run at all, usually because a DROP below it has undone it for good.
	dead  bool
	fault error
}

// A description holds the statements that stand so far, by the name of their object in lower case.
type description struct {
	// objects has each CREATE, or the first ALTER of something that the scripts do not create.
	objects map[string]sql.Statement
	inserts map[string]sql.Statement
	// uses has the statements that mean nothing once their object is dropped.
	uses       map[string][]sql.Statement
	namespaces []*sql.CreateNamespace
	// first has the earliest CREATE of each name, whether or not that stands.
	first map[string]sql.Statement
}

func keyOf(name sql.ObjectName) string { return strings.ToLower(name.String()) }

// findDefinitions works out the part of each statement.
func (s *Session) findDefinitions() {
	d := &s.described
	*d = description{objects: map[string]sql.Statement{}, inserts: map[string]sql.Statement{}, uses: map[string][]sql.Statement{}, first: map[string]sql.Statement{}}
	// A script that is run to its end may look at a table and then alter it, so its ALTERs stay below the look.
	lastLook := -1
	for i, statement := range s.Statements {
		s.steps[statement].index = i
		switch stmt := statement.(type) {
		case *sql.CreateTable:
			if s.describeObject(stmt, stmt.Name, &stmt.IfNotExists, stmt.OrReplace) && stmt.Query != nil {
				s.supersede(d.inserts[keyOf(stmt.Name)], nil)
				d.inserts[keyOf(stmt.Name)] = stmt
			}
		case *sql.CreateView:
			s.describeObject(stmt, stmt.Name, &stmt.IfNotExists, stmt.OrReplace)
		case *sql.CreateIndex:
			s.describeObject(stmt, stmt.Name, &stmt.IfNotExists, false)
		case *sql.CreateMonitor:
			s.describeObject(stmt, stmt.Name, &stmt.IfNotExists, false)
		case *sql.CreateNamespace:
			d.namespaces = append(d.namespaces, stmt)
		case *sql.Alter:
			head := d.objects[keyOf(stmt.Name)]
			if head == nil || (s.batch && s.steps[head].index < lastLook) {
				d.objects[keyOf(stmt.Name)] = stmt
			} else if kindOf(head) == stmt.Kind {
				s.steps[head].alters, s.steps[stmt].isFolded = append(s.steps[head].alters, stmt), true
			}
		case *sql.Insert:
			if key := keyOf(stmt.Table); IsValues(stmt) {
				d.uses[key] = append(d.uses[key], stmt)
			} else {
				d.inserts[key] = stmt
			}
		case *sql.Erase:
			d.uses[keyOf(stmt.Table)] = append(d.uses[keyOf(stmt.Table)], stmt)
		case *sql.Drop:
			s.steps[stmt].spent = s.steps[stmt].spent && !s.endsView(stmt, s.Statements[i+1:])
			s.describeDrop(stmt)
		case *sql.QueryStatement, *sql.Describe, *sql.ShowCreate:
			lastLook = i
		}
	}
}

func kindOf(statement sql.Statement) sql.ObjectKind {
	switch stmt := statement.(type) {
	case *sql.CreateTable:
		return sql.KindTable
	case *sql.CreateMonitor:
		return sql.KindMonitor
	case *sql.Alter:
		return stmt.Kind
	}
	return sql.KindView
}

// describeObject takes in a CREATE, and reports whether it now defines its object. IF NOT EXISTS gives way only to the
// scripts' own definitions, since what the folder happens to hold must not decide the result.
func (s *Session) describeObject(create sql.Statement, name sql.ObjectName, ifNotExists *bool, orReplace bool) bool {
	earlier, step := s.described.objects[keyOf(name)], s.steps[create]
	if s.described.first[keyOf(name)] == nil {
		s.described.first[keyOf(name)] = create
	}
	_, onlyAltered := earlier.(*sql.Alter)
	switch {
	case earlier == nil:
	case onlyAltered && !s.batch:
		s.steps[earlier].dead = true
	case *ifNotExists:
		step.dead = true
		return false
	case s.steps[earlier].file != step.file:
		step.fault = name.Errorf(problem.BadSQL, "%s is defined in %s too, at line %d; keep one definition", name, s.scripts[s.steps[earlier].file].Name, earlier.Position().Line)
		return false
	case orReplace:
		s.supersede(earlier, nil)
	}
	*ifNotExists, s.described.objects[keyOf(name)] = false, create
	return true
}

// supersede marks a statement, which may be nil, as replaced or else as undone by a DROP.
func (s *Session) supersede(statement sql.Statement, by *sql.Drop) {
	step := s.stepOf(statement)
	step.superseded, step.dead = true, step.dead || by != nil && s.stepOf(by).spent
}

// endsView reports whether a DROP is the last word on a view that the scripts create above it, and that the folder has.
// It then runs even if it has before, as it has if it used to stand above the CREATE.
func (s *Session) endsView(drop *sql.Drop, later []sql.Statement) bool {
	_, isCreated := s.described.objects[keyOf(drop.Name)].(*sql.CreateView)
	return isCreated && s.exists(drop.Name) && !slices.ContainsFunc(later, func(statement sql.Statement) bool {
		create, ok := statement.(*sql.CreateView)
		return ok && keyOf(create.Name) == keyOf(drop.Name)
	})
}

func (s *Session) describeDrop(drop *sql.Drop) {
	d := &s.described
	isGone := func(key string) bool { return drops(drop, key) }
	d.namespaces = slices.DeleteFunc(d.namespaces, func(create *sql.CreateNamespace) bool {
		gone := (drop.Kind == sql.KindCatalog || drop.Kind == create.Kind) && strings.HasPrefix(keyOf(create.Name)+".", keyOf(drop.Name)+".")
		if gone {
			s.supersede(create, drop)
		}
		return gone
	})
	cascaded := map[string]bool{}
	readsGone := func(query sql.Statement) bool {
		return drop.Cascade && slices.ContainsFunc(tablesOf(query), func(ref *sql.TableRef) bool {
			key := keyOf(s.steps[query].scope.Qualify(ref.Name))
			return isGone(key) || cascaded[key]
		})
	}
	for found := true; found; {
		found = false
		for key, statement := range d.objects {
			_, isView := statement.(*sql.CreateView)
			index, isIndex := statement.(*sql.CreateIndex)
			if isGone(key) || (isView && readsGone(statement)) || (isIndex && (isGone(keyOf(index.On)) || cascaded[keyOf(index.On)])) {
				s.supersede(statement, drop)
				delete(d.objects, key)
				cascaded[key], found = true, true
			}
		}
	}
	for key, insert := range d.inserts {
		if isGone(key) || readsGone(insert) {
			s.supersede(insert, drop)
			delete(d.inserts, key)
		}
	}
	maps.DeleteFunc(d.uses, func(key string, uses []sql.Statement) bool {
		for _, use := range uses {
			s.steps[use].dead = isGone(key) && s.steps[drop].spent
		}
		return isGone(key)
	})
}

// drops reports whether a DROP names a relation, or the database, catalog or monitor that holds it.
func drops(drop *sql.Drop, name string) (inside bool) {
	switch drop.Kind {
	case sql.KindDatabase:
		_, inside = catalog.Scope{}.At(drop.Name.Parts).Local(name)
	case sql.KindCatalog, sql.KindMonitor:
		_, inside = catalog.Scope{Catalog: drop.Name.String()}.Local(name)
	}
	return inside || (drop.Kind != sql.KindDatabase && drop.Kind != sql.KindCatalog && strings.EqualFold(name, drop.Name.String()))
}

// isLeftOut reports whether a statement is taken out before the run, so that no other statement waits for it.
func (s *Session) isLeftOut(statement sql.Statement) bool {
	step := s.steps[statement]
	switch stmt := statement.(type) {
	case *sql.CreateTable:
		return step.dead && (!step.superseded || stmt.Query != nil) // a LIKE may need even a table that is dropped
	case *sql.Set, *sql.Reset, *sql.Use:
		return false
	case *sql.Insert, *sql.Erase:
		return step.dead // whether a spent one runs depends on its table
	}
	return step.dead || step.spent
}
