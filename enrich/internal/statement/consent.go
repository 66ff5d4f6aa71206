package statement

import (
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/sql"
)

// Consent to lose rows covers one apply. It comes from Script.ForceRebuild, or from a SET that is new to its script.

func (s *Session) givesConsent(statement sql.Statement) bool {
	set, ok := statement.(*sql.Set)
	if !ok || set.Option == nil || set.Option.Key != catalog.ForceRebuildKey {
		return false
	}
	value, _, _ := s.expandSetting(s.scripts[s.steps[set].file], set.Option) // a fault is reported when the SET runs
	return connector.NewOptions(map[string]string{set.Option.Key: value}).Bool(set.Option.Key, false)
}

// renewConsent lets all of a script's consents hold if one is new, since nothing tells which of two equal lines that is.
func (s *Session) renewConsent() {
	renewed := map[int]bool{}
	for _, statement := range s.Statements {
		if step := s.steps[statement]; !step.spent && s.givesConsent(statement) {
			renewed[step.file] = true
		}
	}
	for _, statement := range s.Statements {
		if step := s.steps[statement]; renewed[step.file] && s.givesConsent(statement) {
			step.spent = false
		}
	}
}

// setConsent follows a SET or RESET of the setting.
func (s *Session) setConsent(given bool) {
	s.Draft.ConsentSpent = s.Draft.ConsentSpent || (given && s.step().spent)
	s.Draft.ForceRebuild = s.Script.ForceRebuild || (given && !s.step().spent)
}

// extendConsent gives a script's consent to the queries downstream of its edits, which are planned again only later.
func (s *Session) extendConsent() {
	for name, r := range s.Draft.Relations {
		if s.Draft.ForceRebuild && s.Draft.IsStale(r) {
			s.consented[name] = true
		}
	}
}
