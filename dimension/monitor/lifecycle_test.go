package monitor

import (
	"strings"
	"testing"
)

func TestATableThatCannotLoadJoinsOnceItCan(t *testing.T) {
	s := newShop(t, users+items)
	locker, err := s.db.DB().Conn(t.Context())
	s.must(err)
	defer locker.Close()
	_, err = locker.ExecContext(t.Context(), "LOCK TABLES items WRITE")
	s.must(err)
	if warnings := s.watch("{table}", "'tables' = '.*'"); !strings.Contains(warnings, "shop.items") {
		t.Errorf("warnings: %s", warnings)
	}
	s.db.Exec(t, renameBo)
	s.awaitRecords("users", ann, bo, rob)
	_, err = locker.ExecContext(t.Context(), "UNLOCK TABLES")
	s.must(err)
	s.awaitRecords("items", item)
}

func TestAViewOutlivesAChangeOfType(t *testing.T) {
	s := newShop(t, users)
	s.watch("{table}", "'tables' = 'users'")
	s.sql("CREATE VIEW names AS SELECT id, name FROM shop.users")
	s.db.Exec(t, "ALTER TABLE users MODIFY id BIGINT; INSERT INTO users VALUES (5000000000, 'Cy')")
	s.awaitCompacted("users", ann, bo, `{"id":5000000000} {"id":5000000000,"name":"Cy"}`)
	s.await("names", func() []string { return s.query("SELECT * FROM names") }, `1,"Ann"`, `2,"Bo"`, `5000000000,"Cy"`)
	s.sql("DROP MONITOR shop CASCADE")
	s.await("SHOW MONITORS", func() []string { return s.query("SHOW MONITORS") })
}

func TestANewTopicGetsEveryRow(t *testing.T) {
	s := newShop(t, users)
	s.watch("{table}", "'tables' = 'users'")
	s.awaitRecords("users", ann, bo)
	s.sql("ALTER MONITOR shop SET ('topic' = '" + s.prefix + "new-{table}')")
	s.awaitRecords("new-users", ann, bo)
	s.sql("ALTER MONITOR shop RESET ('topic')")
	s.db.Exec(t, renameBo)
	s.awaitRows("users", `1,"Ann"`, `2,"Rob"`)
	s.awaitRecords("new-users", ann, bo)
}
