package split_test

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/internal/split"
	"github.com/joinery/joinery/ingest/datagen"
	kafkasource "github.com/joinery/joinery/ingest/kafka"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/row"
)

const splitTables = `
CREATE TABLE orders (id INT, user_id INT, units INT, note STRING, ts TIMESTAMP(3), pt AS PROCTIME(), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
CREATE TABLE users (id INT PRIMARY KEY NOT ENFORCED, city STRING);
CREATE TABLE clicks (page STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'kafka', 'topic' = 'clicks',
	'properties.bootstrap.servers' = 'kafka:9092', 'format' = 'json', 'scan.startup.mode' = 'earliest-offset');
`

func splitScript(t *testing.T, script string) (*replica.Split, error) {
	config := enrich.Config{
		Connectors: map[string]connector.Factory{
			"filesystem": file.Factory, "collated": collatedFactory, "datagen": datagen.Factory,
			"kafka": kafkasource.Factory(kafka.Factory), "upsert-kafka": kafkasource.UpsertFactory(kafka.UpsertFactory),
		},
		Functions: []enrich.Function{{Name: "own", Args: []row.Type{row.IntType}, Result: row.IntType, Call: func(args []row.Value) (row.Value, error) {
			return args[0], nil
		}}},
	}
	return split.Script(t.Context(), config, enrich.Script{SQL: splitTables + script, Trusted: true, Dir: t.TempDir()}, "shop")
}

// The rows that these queries give on a real Flink are compared by the tests of cmd/server.
func TestQueriesAreRewrittenForFlink(t *testing.T) {
	for query, want := range map[string]string{
		"WITH a AS (TABLE clicks), o AS (TABLE orders) SELECT DISTINCT city FROM o JOIN users FOR SYSTEM_TIME AS OF o.pt u ON u.id = user_id": "WITH a AS (SELECT 1), o AS (SELECT orders.id, orders.user_id, orders.units, orders.note, orders.ts, orders.pt FROM orders) SELECT DISTINCT city FROM joinery_lookup_v_1",
		"SELECT User_Id, SUM(Units) FROM ORDERS GROUP BY 1":                                            "SELECT user_id, SUM(CAST(units AS BIGINT)) FROM orders GROUP BY (user_id)",
		"SELECT id / 2 AS k, MAX(IF(units > 0, 1, 2)) FROM orders GROUP BY k":                          "SELECT id / 2 AS k, MAX(CASE WHEN units > 0 THEN 1 ELSE 2 END) FROM orders GROUP BY (id / 2)",
		"SELECT id, GROUP_CONCAT(units SEPARATOR ';') FROM orders GROUP BY id":                         "SELECT id, LISTAGG(CAST(units AS STRING), ';') FROM orders GROUP BY id",
		"SELECT /*+ BROADCAST(u), STATE_TTL('o' = '1 d') */ u.id FROM orders o, users u GROUP BY u.id": "SELECT /*+ STATE_TTL('o' = '1 d') */ u.id FROM orders o, users u GROUP BY u.id",
		"SELECT u.* FROM orders o, users u":                                                            "SELECT u.id, u.city FROM orders o, users u",
		"SELECT id FROM orders WHERE units > (SELECT MAX(id) FROM users)":                              "SELECT id FROM orders WHERE units > (SELECT MAX(id) FROM users)",
		"SELECT COUNT(*) + 1 AS n FROM orders WHERE id > 0":                                            "SELECT COALESCE(joinery_total_1, 0) + 1 AS n FROM (VALUES (0)) AS joinery_one LEFT JOIN (SELECT COUNT(*) AS joinery_total_1 FROM orders WHERE id > 0) AS joinery_totals ON TRUE",
		"SELECT DISTINCT u.id FROM orders JOIN users FOR SYSTEM_TIME AS OF pt u ON own(units) = u.id":  "SELECT DISTINCT joinery_lookup_v_1.id0 AS id FROM joinery_lookup_v_1",
	} {
		got, err := splitScript(t, "CREATE VIEW v AS "+query)
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		_, text, _ := strings.Cut(got.Job.Views[0], "AS\n")
		text = strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "")), " ")
		if text != want {
			t.Errorf("%s\n got %s\nwant %s", query, text, want)
		}
	}
}

func TestWhatCannotMoveToFlinkIsRefused(t *testing.T) {
	for script, want := range map[string]string{
		"CREATE VIEW v AS SELECT SUM(own(id)) FROM orders":                   "line 6, column 1: v cannot move to Flink: it calls the Go function own",
		"CREATE VIEW v AS SELECT GROUP_CONCAT(note ORDER BY id) FROM orders": "does not heed ORDER BY within GROUP_CONCAT",
		"CREATE VIEW v AS SELECT COUNT(*) FROM joinery_errors":               "of which each replica has its own",
		"CREATE VIEW joinery_v AS SELECT 1":                                  "are Joinery's own",
		"CREATE INDEX ON orders (id)":                                        "no CREATE INDEX",
		"ALTER TABLE orders ADD (more INT)":                                  "takes no ALTER",
		"INSERT INTO users VALUES (1, 'Oslo')":                               "replicas take no VALUES",
		"ERASE FROM orders WHERE id = 1":                                     "replicas cannot ERASE",
		"CREATE TABLE hooks (id INT) WITH ('dedup-key' = 'id')":              "Idempotency-Key",
		"CREATE TABLE f WITH ('connector' = 'filesystem', 'path' = 'f', 'format' = 'csv') AS SELECT id FROM orders":                           "writes only to Kafka",
		"CREATE VIEW v AS SELECT city FROM (SELECT DISTINCT user_id FROM orders) JOIN users FOR SYSTEM_TIME AS OF PROCTIME() ON id = user_id": "does not come straight after an event stream",
		"CREATE VIEW a AS SELECT COUNT(*) FROM orders; SET 'table.exec.state.ttl' = '1 d'; CREATE VIEW b AS SELECT MAX(id) FROM orders":       "put each SET above all views",
	} {
		if _, err := splitScript(t, script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", script, err, want)
		}
	}
}

func TestOnlyAChangeOfMeaningChangesAJobsLogic(t *testing.T) {
	logic := func(script string) string {
		got, err := splitScript(t, script)
		if err != nil {
			t.Fatal(err)
		}
		return got.Job.Logic
	}
	const counts = "CREATE VIEW v AS SELECT id, COUNT(*) AS n FROM orders GROUP BY id"
	for script, same := range map[string]bool{
		"SET 'parallelism.default' = '4';" + counts:                                     true,
		"CREATE VIEW v AS SELECT ID, /* all */ COUNT(*) AS n\nFROM Orders GROUP BY id":  true,
		counts + "; CREATE VIEW stays AS SELECT id FROM orders; CREATE TABLE t (a INT)": true,
		strings.Replace(counts, "COUNT(*)", "COUNT(note)", 1):                           false,
		"SET 'table.local-time-zone' = 'Europe/Oslo';" + counts:                         false,
	} {
		if got := logic(script) == logic(counts); got != same {
			t.Errorf("%s: the same logic is %v", script, got)
		}
	}
}

func TestUpdatesFromOneTaskHaveOneWriter(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT COUNT(*) AS n FROM orders":                                             "1",
		"SELECT id FROM orders ORDER BY id LIMIT 3":                                    "1",
		"SELECT * FROM (SELECT id, COUNT(*) AS n FROM orders GROUP BY id) WHERE n > 1": "",
	} {
		got, err := splitScript(t, "CREATE VIEW v AS "+query)
		if err != nil || got.Job.Tables[1].Options["sink.parallelism"] != want {
			t.Errorf("%s: %v, %+v", query, err, got)
		}
	}
}
