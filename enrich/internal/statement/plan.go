package statement

import (
	"slices"
	"strings"

	"github.com/joinery/joinery/enrich/internal/build"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
)

// outcome returns the results and the plan of a session that has run its statements.
func (s *Session) outcome() Preview {
	effects := s.Draft.Effects()
	if !s.isDeclarative() {
		s.attribute(effects)
	}
	return Preview{Results: s.Results, Effects: slices.Concat(effects, s.written, s.leftBehind)}
}

// attribute gives each effect to the statement that caused it. A plain CREATE of something new goes without saying.
func (s *Session) attribute(effects []build.Effect) {
	for _, effect := range effects {
		cause := s.causeOf(effect.Name)
		if cause != nil && (s.Draft.Base.ByName[effect.Name] != nil || saysReplace(cause.statement)) {
			s.Results[cause.result].Effects = append(s.Results[cause.result].Effects, effect)
		}
	}
}

// causeOf returns the last statement that acted on a relation, or else on something that it reads or belongs to.
func (s *Session) causeOf(name string) (cause *ranStatement) {
	for i, ran := range slices.Backward(s.ran) {
		if insert, ok := ran.statement.(*sql.Insert); !ChangesAnything(ran.statement) || (ok && IsValues(insert)) {
			continue
		}
		if strings.EqualFold(ran.name, name) {
			return &s.ran[i]
		}
		if cause == nil && (ran.reaches(s.Draft.Base.ByName[name]) || ran.reaches(s.Draft.Relations[name])) {
			cause = &s.ran[i]
		}
	}
	return cause
}

func (ran ranStatement) reaches(r *catalog.Relation) bool {
	drop, isDrop := ran.statement.(*sql.Drop)
	if _, erases := ran.statement.(*sql.Erase); erases && r != nil && r.MayHoldRowsOf(ran.name) {
		return true
	}
	return r != nil && slices.ContainsFunc(append(r.Upstream(), r), func(input *catalog.Relation) bool {
		return strings.EqualFold(input.Name, ran.name) || (input.Monitor != "" && strings.EqualFold(input.Monitor, ran.name)) || (isDrop && drops(drop, input.Name))
	})
}

func saysReplace(statement sql.Statement) bool {
	table, isTable := statement.(*sql.CreateTable)
	view, isView := statement.(*sql.CreateView)
	return (isTable && table.OrReplace) || (isView && view.OrReplace)
}
