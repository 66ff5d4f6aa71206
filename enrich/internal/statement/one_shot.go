package statement

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// A statement that defines nothing, such as a DROP or a VALUES, cannot be compared with the catalog. It runs when it is
// new to its script. Scripts get renamed and split, so the records of the others are searched for it too.

// novelty says whether a statement has run before.
type novelty struct {
	spent bool
	// returned is set if the statement has run, and was then taken out of its script for a while.
	returned *oneShot
	// recorded is its entry in the script's next record.
	recorded oneShot
}

// A reach says how far the memory of a statement extends.
type reach uint8

const (
	// noReach is that of a definition, which is not remembered.
	noReach reach = iota
	// ownScript is for a statement that does no harm if it runs again.
	ownScript
	// sameObjects extends to any script that takes over the objects of the one which ran it.
	sameObjects
	// everyScript is for a statement that would lose or repeat rows. It is remembered even once it is taken out.
	everyScript
)

func (s *Session) reachOf(statement sql.Statement) reach {
	switch stmt := statement.(type) {
	case *sql.CreateTable, *sql.CreateView, *sql.CreateIndex, *sql.CreateMonitor, *sql.CreateNamespace, *sql.Alter:
		return noReach
	case *sql.Insert:
		if IsValues(stmt) {
			return everyScript
		}
		return noReach
	case *sql.Drop:
		return everyScript
	case *sql.Rebuild, *sql.Erase:
		return sameObjects
	case *sql.Set:
		if s.givesConsent(stmt) {
			return sameObjects
		} else if stmt.Option != nil && stmt.Option.Key == catalog.ForceRebuildKey {
			return noReach // its variable may yet turn it into consent
		}
	}
	return ownScript
}

// fingerprints returns a statement's digest, which outlasts a change of letter case or quoting, and then the digest
// that earlier releases stored. Nothing else of it is stored, since it may hold what an ERASE has removed.
func (s *Session) fingerprints(statement sql.Statement) []string {
	scope, inLiteral := "", false
	if in := s.steps[statement].scope; in != (catalog.Scope{}) {
		scope = "\x00" + in.String()
	}
	text := strings.Map(func(r rune) rune {
		inLiteral = inLiteral != (r == '\'')
		switch {
		case inLiteral:
			return r
		case r == '`':
			return -1
		}
		return unicode.ToLower(r)
	}, statement.Canonical()+scope)
	if drop, ok := statement.(*sql.Drop); ok && drop.Kind != sql.KindView {
		text = "drop " + string(drop.Kind) + " " + keyOf(drop.Name)
	}
	digest := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return hex.EncodeToString(sum[:16])
	}
	return []string{digest("\x00" + text), digest(statement.Canonical() + scope)}
}

// findSpent marks the statements that have run before, and starts the scripts' next records.
func (s *Session) findSpent() {
	var unknown []sql.Statement
	for _, statement := range s.Statements {
		if reach, step := s.reachOf(statement), s.steps[statement]; reach != noReach {
			prints := s.fingerprints(statement)
			step.recorded, s.oneShots = oneShot{Print: prints[0], Lasting: reach == everyScript}, append(s.oneShots, statement)
			step.spent = s.records.of(s.scripts[step.file].Name).Ran.take(prints) != nil
			if !step.spent && reach != ownScript {
				unknown = append(unknown, statement)
			}
		}
	}
	// Each script has now claimed its own, so what is left in a record has moved or is gone.
	created := make([]map[string]bool, len(s.scripts))
	for _, statement := range unknown {
		step := s.steps[statement]
		if created[step.file] == nil {
			created[step.file] = s.createdBy(step.file)
		}
		if name := s.findElsewhere(statement, created[step.file]); name != "" {
			step.spent = true
			result := Result{File: s.scripts[step.file].Name}
			result.note("", "line %d has already run, as part of %s, and does not run again", statement.Position().Line, name)
			s.Results = append(s.Results, result)
		}
	}
	s.renewConsent()
}

// findElsewhere returns the other script that has run a statement, or "".
func (s *Session) findElsewhere(statement sql.Statement, created map[string]bool) string {
	step, prints := s.steps[statement], s.fingerprints(statement)
	own := s.scripts[step.file].Name
	for _, script := range s.scripts {
		if s.records.of(script.Name).Ran.take(prints) != nil {
			return script.Name
		}
	}
	step.returned = s.records.of(own).Removed.take(prints)
	if step.returned != nil {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(s.records.byName)) {
		other := s.records.byName[name]
		takesOver := slices.ContainsFunc(other.Objects, func(key string) bool { return created[key] }) || (other.isFormer && s.records.stored[own] == nil)
		if step.recorded.Lasting && other.Removed.take(prints) != nil || (step.recorded.Lasting || takesOver) && other.Ran.take(prints) != nil {
			return name
		}
	}
	return ""
}

// createdBy lists the tables and views that a script has a CREATE for.
func (s *Session) createdBy(file int) map[string]bool {
	created := map[string]bool{}
	for _, statement := range s.Statements {
		if create, ok := statement.(*sql.CreateTable); ok && s.steps[statement].file == file {
			created[keyOf(create.Name)] = true
		} else if create, ok := statement.(*sql.CreateView); ok && s.steps[statement].file == file {
			created[keyOf(create.Name)] = true
		}
	}
	return created
}

// hasOldRows reports whether a table has come through this apply with the rows that it had.
func (s *Session) hasOldRows(name sql.ObjectName) bool {
	table := s.Draft.Match(name.String())
	return table != nil && s.Draft.Base.ByName[table.Name] != nil && !s.Draft.IsEmptied(table)
}

// hasWritten reports whether a table has the rows of a VALUES already.
func (s *Session) hasWritten(stmt *sql.Insert, result *Result) bool {
	step := s.step()
	if !s.hasOldRows(stmt.Table) {
		return false
	}
	// Under a key the rows replace themselves, and an edit may have changed them meanwhile.
	if table := s.Draft.Match(stmt.Table.String()); step.returned != nil && step.returned.Table == table.ID && !table.Stored.Keyed() {
		result.note(table.Name, "the rows of line %d were written by an earlier version of this script, and are not written again", stmt.Line)
		return true
	}
	return step.spent
}

// hasErased reports whether an ERASE has nothing to do. One that has run does so again only on a table that is made anew.
func (s *Session) hasErased(stmt *sql.Erase) bool {
	table := s.Draft.Match(stmt.Table.String())
	if table == nil {
		return s.step().spent || s.described.objects[keyOf(stmt.Table)] != nil
	}
	return s.step().spent && (s.hasOldRows(stmt.Table) || !table.HoldsOnlyCopy())
}

// checkDroppedAgain refuses a DROP that has come back, as it does when a script is rolled back, if rows would be lost.
func (s *Session) checkDroppedAgain(drop *sql.Drop) error {
	if s.step().returned == nil || s.Draft.ForceRebuild {
		return nil
	}
	if view := s.Draft.Match(drop.Name.String()); view != nil && view.Kind == catalog.View {
		if cause, ok := errors.AsType[*problem.Error](s.Draft.CheckDroppable(view)); ok {
			return cause.Within("an earlier version of this script has run this DROP, so take it out; ")
		}
	}
	for _, name := range s.Draft.Names() {
		if drops(drop, name) && s.Draft.CheckReplaceable(s.Draft.Relations[name], "") != nil {
			return drop.Errorf(problem.BadSQL, "an earlier version of this script has run this DROP, which would now delete the rows that %s has had since; "+
				"take it out or, to delete them, %s", name, s.Draft.ConsentAdvice())
		}
	}
	return nil
}
