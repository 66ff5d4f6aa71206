package fleet

import (
	"testing"

	"github.com/joinery/joinery/internal/replica"
)

func TestConsentToRebuildAJobCoversOneEdit(t *testing.T) {
	s := &supervisor{job: &job{broker: &broker{}}}
	for _, edit := range []struct {
		logic    string
		consents int
		want     bool
	}{{"a", 0, false}, {"b", 1, true}, {"b", 1, true}, {"c", 1, false}, {"d", 2, true}, {"d", 0, false}, {"e", 1, true}} {
		s.Job = &replica.Job{Logic: edit.logic, Consents: edit.consents, ForceRebuild: edit.consents > 0}
		s.updateHistory()
		if got := s.hasConsent(); got != edit.want {
			t.Fatalf("%+v has consent: %v", edit, got)
		}
		s.noteWriting(false)
	}
}
