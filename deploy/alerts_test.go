package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/apitest"
)

func TestPromtoolAcceptsTheRulesAndTheirTestsPass(t *testing.T) {
	tool(t, "promtool", "check", "rules", "--lint-fatal", "alerts.yaml")
	tool(t, "promtool", "test", "rules", "alerts_test.yaml")
}

func TestEveryAlertIsTestedAndHasARunbook(t *testing.T) {
	rules, runbook := read(t, "alerts.yaml"), read(t, "../docs/operations.md")
	tested := mustFind(t, `alertname: (\w+)\s+eval_time: \w+\s+exp_alerts`, read(t, "alerts_test.yaml"))
	for _, alert := range mustFind(t, `alert: (\w+)`, rules) {
		if !slices.Contains(tested, alert) {
			t.Errorf("no test makes %s fire", alert)
		}
		if !strings.Contains(runbook, "`"+alert+"`") {
			t.Errorf("docs/operations.md does not name %s", alert)
		}
	}
	headings := mustFind(t, `(?m)^#+-(.*)`, strings.ReplaceAll(strings.ToLower(runbook), " ", "-"))
	for _, anchor := range mustFind(t, `operations.md#(\S+)`, rules) {
		if !slices.Contains(headings, anchor) {
			t.Errorf("docs/operations.md has no section %s", anchor)
		}
	}
}

// A rule on a misspelt metric or label is valid, and never fires. So promtool gets the scrape of a real server in trouble.
func TestTheRulesMatchWhatAServerExports(t *testing.T) {
	var series, checks []map[string]any
	for _, sample := range mustFind(t, `(?m)^(joinery_.*)`, troubledServer(t).Get("/metrics").Is(http.StatusOK).Body) {
		name, value, _ := strings.Cut(sample, " ")
		series = append(series, map[string]any{"series": name, "values": value + "+0x20"})
	}
	expected := mustFind(t, `(joinery_\w+(?:\{.*?\})?)`, read(t, "alerts.yaml"))
	for _, alert := range []string{"JoineryDimensionExpired", "JoineryRefreshFailing", "JoinerySinkStalled"} {
		expected = append(expected, fmt.Sprintf(`ALERTS{alertname=%q, alertstate="firing"}`, alert))
	}
	expected = append(expected, "joinery_dimension_age_seconds and joinery_dimension_refresh_interval_seconds == 0.1",
		"joinery_disk_bytes and joinery_disk_limit_bytes == 64 * 2^20")
	for _, expression := range expected {
		checks = append(checks, map[string]any{"expr": "absent(" + expression + ")", "eval_time": "20m"})
	}
	rules, err := filepath.Abs("alerts.yaml")
	must(t, err)
	test, err := json.Marshal(map[string]any{
		"rule_files": []string{rules},
		"tests":      []map[string]any{{"interval": "1m", "input_series": series, "promql_expr_test": checks}},
	})
	must(t, err)
	tool(t, "promtool", "test", "rules", write(t, filepath.Join(t.TempDir(), "test.yaml"), string(test)))
}

// troubledServer has a sink that cannot write and a dimension that cannot be read, and has refused a post.
func troubledServer(t *testing.T) apitest.Client {
	files := t.TempDir()
	users := write(t, filepath.Join(files, "users.csv"), "1,Oslo\n")
	server := serve(t, nil, "--files", files, "--max-disk", "64MB")
	server.SQL(`CREATE TABLE orders (user_id INT);
		CREATE TABLE visits (page STRING);
		CREATE TABLE users (id INT, city STRING, PRIMARY KEY (id) NOT ENFORCED)
		  WITH ('connector' = 'filesystem', 'path' = 'users.csv', 'refresh-interval' = '100 ms', 'max-staleness' = '1 s');
		CREATE VIEW cities AS SELECT city FROM orders JOIN users ON user_id = id;
		CREATE TABLE report (page STRING) WITH ('connector' = 'filesystem', 'path' = 'out/report.csv');
		INSERT INTO report SELECT * FROM visits`)
	apitest.Eventually(t, "a file takes the place of the sink's folder", func() bool {
		out := filepath.Join(files, "out")
		return os.RemoveAll(out) == nil && os.WriteFile(out, nil, 0o600) == nil
	})
	server.Post("visits", `{"page": "/"}`).Is(http.StatusOK)
	must(t, os.Remove(users))
	apitest.Eventually(t, "a post is refused", func() bool {
		return server.Post("orders", `{"user_id": 1}`).Status == http.StatusServiceUnavailable
	})
	apitest.Eventually(t, "the refusal and the failed scan are counted", func() bool {
		metrics := server.Get("/metrics").Body
		return strings.Contains(metrics, `code="503"`) && strings.Contains(metrics, `joinery_failing{kind="table",name="users"} 1`)
	})
	return server
}
