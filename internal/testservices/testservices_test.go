package testservices

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestMain(m *testing.M) { Main(m) }

func TestReaderCanOnlySelect(t *testing.T) {
	t.Parallel()
	EachMySQL(t, func(t *testing.T, db *Database) {
		db.Exec(t, "CREATE TABLE t (id INT); INSERT INTO t VALUES (7)")
		reader, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", db.Reader.Username, db.Reader.Password, db.Addr, db.Name))
		must(t, err)
		defer reader.Close()
		var got, version string
		must(t, reader.QueryRow("SELECT CONCAT_WS(' ', id, @@time_zone, @@binlog_row_metadata), VERSION() FROM t").Scan(&got, &version))
		if got != "7 +05:30 FULL" || strings.Contains(version, "MariaDB") != (db.Flavor == "mariadb") {
			t.Errorf("got %q from version %s", got, version)
		}
		if _, err := reader.Exec("DELETE FROM t"); err == nil {
			t.Error("the reader could delete")
		}
	})
}

func TestRelayStagesAnOutage(t *testing.T) {
	relay := NewRelay(t, Redis(t).Addr)
	client := redis.NewClient(&redis.Options{Addr: relay.Addr})
	defer client.Close()
	must(t, client.Ping(t.Context()).Err())
	relay.Cut()
	if client.Ping(t.Context()).Err() == nil {
		t.Error("Redis answered through a cut relay")
	}
	relay.Restore()
	must(t, client.Ping(t.Context()).Err())
}

func TestMissingTopicReadsAsEmpty(t *testing.T) {
	t.Parallel()
	if records := ReadTopic(t, Kafka(t), Topic()); len(records) > 0 {
		t.Errorf("got %v", records)
	}
}

func TestMissingProgramSaysWhatToRun(t *testing.T) {
	t.Setenv("JOINERY_TEST_REDIS_SERVER", t.TempDir()+"/redis-server")
	if _, err := redisRecipe(onPort).start(); err == nil || !strings.Contains(err.Error(), "scripts/install-services redis") {
		t.Errorf("got %v", err)
	}
}
