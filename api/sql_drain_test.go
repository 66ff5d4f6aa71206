package api

import (
	"context"
	"net/http"
	"testing"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/problem"
)

// endlessScripts runs each script until it is given up, and then fails as a scan of another system would.
type endlessScripts struct {
	Backend
	began chan struct{}
}

func (e endlessScripts) Exec(ctx context.Context, _ enrich.Script) ([]enrich.Result, error) {
	close(e.began)
	<-ctx.Done()
	return nil, problem.New(problem.SourceFailed, "reading users: %s", ctx.Err())
}

func TestDrainEndsAScriptWithAReply(t *testing.T) {
	t.Parallel()
	f := start(t, wordCount)
	began, drained := make(chan struct{}), make(chan error)
	f.handler.server.engine = endlessScripts{f.handler.server.engine, began}
	go func() {
		<-began
		drained <- f.handler.Drain(t.Context())
	}()
	f.Do("POST", "/v1/sql", "SHOW TABLES").Is(http.StatusServiceUnavailable, "shutting_down")
	if err := <-drained; err != nil {
		t.Fatal(err)
	}
}
