package replicated

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/joinery/joinery/enrich/internal/engine"
	"github.com/joinery/joinery/enrich/internal/statement"
	"github.com/joinery/joinery/internal/replica"
)

func TestAReplicaTakesAnIndexOnlyFromItsOwnScript(t *testing.T) {
	e, err := Open(engine.Config{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}, &replica.Role{})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if _, err := e.Exec(t.Context(), statement.Script{SQL: "CREATE TABLE s (k INT, n INT); CREATE INDEX ON s (k)", Trusted: true}); err != nil {
		t.Fatal(err)
	}
	if _, err := e.Exec(t.Context(), statement.Script{SQL: "CREATE INDEX ON s (n)"}); err == nil || !strings.Contains(err.Error(), "put it in their --sql file") {
		t.Fatalf("an index over HTTP gave %v", err)
	}
}
