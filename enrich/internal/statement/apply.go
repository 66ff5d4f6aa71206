package statement

import (
	"fmt"
	"strings"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
	"github.com/joinery/joinery/internal/problem"
)

// apply runs a statement of a named script, unless the catalog agrees with it already.
func (s *Session) apply(statement sql.Statement, result *Result) error {
	step := s.step()
	if step.fault != nil {
		return step.fault
	}
	switch stmt := statement.(type) {
	case *sql.CreateTable:
		result.kept = step.superseded && stmt.Query != nil && s.exists(stmt.Name)
	case *sql.CreateView:
		result.kept = step.superseded && s.exists(stmt.Name)
	case *sql.CreateIndex:
		result.kept = step.superseded && (s.exists(stmt.Name) || !s.exists(stmt.On))
	case *sql.CreateMonitor:
		result.kept = step.superseded && s.exists(stmt.Name)
	case *sql.CreateNamespace:
		result.kept = s.databases.has(stmt.Kind, stmt.Name.Parts)
	case *sql.Alter:
		return s.applyAlter(stmt, result)
	case *sql.Insert:
		if IsValues(stmt) {
			result.kept = s.hasWritten(stmt, result)
		} else if sink := s.Draft.Match(stmt.Table.String()); sink != nil {
			result.kept = step.superseded && sink.Query != nil
		}
	case *sql.Erase:
		result.kept = s.hasErased(stmt)
	case *sql.Rebuild:
		result.kept = s.isMissing(stmt.Name, stmt.IfExists, result) || (!stmt.CurrentRows && s.Draft.Base.Named(stmt.Name.String()) == nil)
	case *sql.Drop:
		if err := s.checkDroppedAgain(stmt); err != nil {
			return err
		}
		isNamespace := stmt.Kind == sql.KindDatabase || stmt.Kind == sql.KindCatalog
		result.kept = !isNamespace && s.isMissing(stmt.Name, stmt.IfExists, result)
		stmt.IfExists = true
	case *sql.Set, *sql.Reset, *sql.Use:
		result.kept = step.spent
		return s.dispatch(statement, result)
	}
	if result.kept {
		return nil
	}
	if err := s.dispatch(statement, result); err != nil {
		return err
	}
	return s.checkOrder(statement, result)
}

// checkOrder refuses a statement that uses something which the scripts create only later, since it would fail on a new
// folder. One that has been in force is let be, so that the pipeline still starts.
func (s *Session) checkOrder(statement sql.Statement, result *Result) error {
	r := s.Draft.Match(result.Name)
	if r == nil || s.step().superseded {
		return nil
	}
	used := []*catalog.Relation{r}
	switch stmt := statement.(type) {
	case *sql.CreateView, *sql.CreateIndex:
		used = r.Inputs
	case *sql.Insert:
		if !IsValues(stmt) {
			used = append(used, r.Inputs...)
		}
	case *sql.CreateTable:
		if stmt.Query != nil {
			used = r.Inputs
		}
	default:
		return nil
	}
	for _, other := range used {
		create := s.described.first[strings.ToLower(other.Name)]
		if create == nil || s.steps[create].index <= s.step().index {
			continue
		}
		fault := fmt.Sprintf("%s is created only later, at line %d of %s, so this would fail on a new data folder; move that above it",
			other.Name, create.Position().Line, s.scripts[s.steps[create].file].Name)
		if !result.kept {
			return problem.New(problem.BadSQL, "%s", fault)
		}
		result.note(r.Name, "%s", fault)
	}
	return nil
}

func (s *Session) exists(name sql.ObjectName) bool { return s.Draft.Match(name.String()) != nil }

// isMissing reports whether a DROP or REBUILD has nothing to act on, as on a new folder, and warns if that may be a slip.
func (s *Session) isMissing(name sql.ObjectName, ifExists bool, result *Result) bool {
	if s.exists(name) {
		return false
	}
	if !ifExists && s.described.objects[keyOf(name)] == nil {
		result.note(name.String(), "line %d does nothing, since there is no such table or view%s", name.Line, catalog.SuggestName(s.Draft.Relations, name.String()))
	}
	return true
}
