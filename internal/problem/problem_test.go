package problem

import (
	"fmt"
	"testing"
)

func TestHintSurvivesWrappingAndPlacing(t *testing.T) {
	first := New(NotFound, "there is no view named %s%s", "ordrs", Suggest("ordrs", []string{"orders"}))
	wrapped := From(fmt.Errorf("reading: %w", first), BadSQL).Within("view %s: ", "v").At(3, 7)
	if got, want := wrapped.Error(), "line 3, column 7: view v: there is no view named ordrs; did you mean orders?"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := wrapped.WithoutHint().Detail, "view v: there is no view named ordrs"; got != want {
		t.Errorf("without the hint: got %q, want %q", got, want)
	}
	if first.Line != 0 || first.Detail != "there is no view named ordrs; did you mean orders?" {
		t.Errorf("the original changed: %+v", first)
	}
}
