package mysql

import (
	"fmt"
	"testing"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/testservices"
)

func TestAScriptTakesTheColumnsThatATableHasGained(t *testing.T) {
	t.Parallel()
	e := newCDCEngine(t, testservices.MariaDB(t), "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9)); INSERT INTO users VALUES (1, 'Ann')")
	script := fmt.Sprintf(`CREATE TABLE users WITH ('connector' = 'jdbc', %s, 'table-name' = 'users');
		CREATE TABLE followed WITH (%s, 'table-name' = 'users');
		CREATE VIEW everyone AS SELECT * FROM users;`, e.db.Options(), e.options())
	apply := func(more string) int {
		done, err := e.Apply(t.Context(), enrich.Script{Name: "job.sql", SQL: script + more})
		e.must(err)
		return len(done.Effects) + len(done.Results)
	}
	apply("")
	e.change("ALTER TABLE users ADD tier VARCHAR(9) NOT NULL DEFAULT 'gold' AFTER id")
	const tiers = "CREATE VIEW tiers AS SELECT u.tier, f.tier AS again FROM users u JOIN followed f ON u.id = f.id;"
	for _, edit := range []string{tiers, "ALTER TABLE users ADD tier STRING;" + tiers} {
		apply(edit)
		e.awaitRows("tiers", `"gold","gold"`)
		e.awaitRows("everyone", `1,"Ann"`)
		e.must(e.Close())
		e.start()
		if done := apply(edit); done > 0 {
			t.Fatalf("the unchanged script did %d things", done)
		}
	}
}
