package build

import (
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
)

// needsConsent refuses a step that does harm, unless the script consents to that. The plan then states the harm.
// The refusal ends with words such as "to rebuild it anyway", after which comes the way to consent.
func (d *Draft) needsConsent(r *catalog.Relation, harm, refusal string, args ...any) error {
	if d.ForceRebuild {
		d.Note(r.Name, harm)
		return nil
	}
	return problem.New(problem.BadSQL, refusal+", %s", append(args, d.ConsentAdvice())...)
}

// ConsentAdvice says how to allow a loss of rows.
func (d *Draft) ConsentAdvice() string {
	const set = "SET '" + catalog.ForceRebuildKey + "' = 'true';"
	if d.ConsentSpent {
		return "consent again: an earlier apply has used up the script's " + set + " so write that line a second time before this statement, or run joinery apply --force-rebuild"
	}
	return "put " + set + " before this statement"
}
