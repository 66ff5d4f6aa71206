package refresh

import (
	"errors"
	"testing"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/problem"
)

func TestOnlyASourceThatWasReadGetsARest(t *testing.T) {
	read, copied := &connector.Version{}, &connector.Version{Copied: true}
	for name, c := range map[string]struct {
		version *connector.Version
		err     error
		want    time.Duration
	}{
		"read":   {read, nil, 4 * time.Minute},
		"copied": {copied, nil, 0},
		"failed": {read, errors.New("timed out"), 0},
		"held":   {copied, problem.New(problem.RefreshHeld, "held"), 4 * time.Minute},
	} {
		if got := restAfter(time.Minute, c.version, c.err); got != c.want {
			t.Errorf("%s: a rest of %s, not %s", name, got, c.want)
		}
	}
}
