package link

import (
	"time"

	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/retry"
)

// Work that fails on a link is tried again after a pause, which doubles from FirstRetry to SlowestRetry.
const FirstRetry, SlowestRetry = 50 * time.Millisecond, 2 * time.Second

// RestFactor keeps slow work from loading the other system all the time: it rests this many times as long as it ran.
const RestFactor = 4

// Report sets a relation's last error, and logs it when it changes.
func Report(r *catalog.Relation, work string, err error) {
	previous := r.Runtime.LastError.Load()
	switch wasFailing := previous != nil && *previous != ""; {
	case err != nil && (!wasFailing || *previous != err.Error()):
		r.Link.Logger.Warn(work+" failed", r.Kind.String(), r.Name, "error", err)
	case err == nil && wasFailing:
		r.Link.Logger.Info(work+" works again", r.Kind.String(), r.Name)
	case err == nil:
		return
	}
	r.Runtime.SetError(err)
}

// Backoff returns the pauses between tries of work that fails on a link.
func Backoff() retry.Backoff { return retry.Backoff{First: FirstRetry, Max: SlowestRetry} }
