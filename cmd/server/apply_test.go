package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

func TestApplyChangesARunningServerAsAStartWould(t *testing.T) {
	t.Parallel()
	tables, views := twoScripts(t)
	args := []string{"--data", t.TempDir(), "--sql", tables, "--sql", views}
	server := launch(t, nil, args...)
	apply := []string{"apply", "--url", server.URL, tables, views}
	server.Post("words", `{"word": "a"}`).Is(200)
	run(t, true, "already as the scripts say", apply...)

	writeFile(t, tables, wordsTable+"CREATE TABLE more (n INT);")
	writeFile(t, views, tensView+badView+"CREAT VIEW x")
	pipe(t, "", false, append(apply, "--dry-run"), views+":2:27: ", views+":3:1: ", "2 problems")
	writeFile(t, views, tensView+badView)
	pipe(t, "", false, apply, views+":2:27: ", "nothing was applied")
	server.Get("/v1/tables/more").Is(404)

	writeFile(t, views, tensView)
	pipe(t, "", true, append(apply, "--dry-run"), "table more is created", "view counts ", "dry run")
	server.Get("/v1/views/counts/rows").Is(200, `"n":1}`)
	pipe(t, "", true, apply, "table more is created", "view counts ", "applied ")
	server.Get("/v1/views/counts/rows").Is(200, `"n":10}`)
	server.kill()

	server = launch(t, nil, args...)
	server.awaitLog("nothing new to apply")
	run(t, true, "CREATE VIEW counts\n  view counts ", "sql", "--url", server.URL, "-e", strings.Replace(countsView, "CREATE", "CREATE OR REPLACE", 1))
}

func TestSeveralScriptsAreOneTransaction(t *testing.T) {
	t.Parallel()
	tables, views := twoScripts(t)
	run(t, true, "view counts is created", "check", tables, views)
	run(t, true, "| a    | 1 |", "run", tables, views, script(t, "INSERT INTO words VALUES ('a'); SELECT * FROM counts"))
	writeFile(t, views, badView)
	data := t.TempDir()
	for _, args := range [][]string{{"check", tables, views}, {"run", tables, views}, {"--listen", "127.0.0.1:0", "--data", data, "--sql", tables, "--sql", views}} {
		run(t, false, views+":1:27: ", args...)
	}
	launch(t, nil, "--data", data).Get("/v1/tables/words").Is(404)
}

func TestAnApplyKeepsTheRightsOfWhatItLeavesUnchanged(t *testing.T) {
	t.Parallel()
	db, folder := testservices.MariaDB(t), t.TempDir()
	db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY); CREATE TABLE teams (id INT PRIMARY KEY); INSERT INTO users VALUES (7)")
	writeFile(t, filepath.Join(folder, "ids.csv"), "1\n")
	writeFile(t, filepath.Join(folder, "other.csv"), "2\n")
	jdbc := func(name, url string) string {
		return fmt.Sprintf("CREATE TABLE %s WITH ('connector' = 'jdbc', 'table-name' = '%[1]s', 'url' = '%s', 'username' = '%s', 'password' = '${DB_PASSWORD}');\n",
			name, url, db.Reader.Username)
	}
	text := "SET 'table.local-time-zone' = '${SHOP_ZONE:-Europe/Oslo}';\n" + jdbc("users", db.URL()) +
		"CREATE TABLE ids (id INT) WITH ('connector' = 'filesystem', 'path' = 'ids.csv');\n"
	path, env := writeFile(t, filepath.Join(folder, "shop.sql"), text), []string{"DB_PASSWORD=" + db.Reader.Password}
	args := []string{"--data", t.TempDir(), "--sql", path}
	server := launch(t, env, args...)
	apply := func(edited string, succeeds bool, prints string) {
		t.Helper()
		run(t, succeeds, prints, "apply", "--url", server.URL, writeFile(t, path, edited))
	}
	apply(text, true, "already as the scripts say")
	elsewhere := db.Through(testservices.NewRelay(t, db.Addr)).URL()
	apply(strings.Replace(text, db.URL(), elsewhere, 1), false, "only in a --sql file")
	apply(text+jdbc("teams", elsewhere), false, "JOINERY_SECRET_")
	apply(strings.Replace(text, "DB_PASSWORD", "HOME", 1), false, "JOINERY_SECRET_")
	apply(strings.Replace(text, "SHOP_ZONE", "HOME", 1), false, "JOINERY_SECRET_")
	apply(strings.Replace(text, "ids.csv", "other.csv", 1), false, "--files")

	text = strings.Replace(text, "'table-name'", "'refresh-interval' = '1 h', 'table-name'", 1) + jdbc("teams", db.URL())
	apply(text+"CREATE VIEW every_id AS SELECT id FROM users UNION ALL SELECT id FROM ids", true, "table teams is created")
	server.Do("POST", "/v1/tables/users/refresh", "").Is(200)
	server.Get("/v1/views/every_id/rows").Is(200, `{"id":7}`, `{"id":1}`)
	server.kill()
	launch(t, env, args...).awaitLog("nothing new to apply")
}
