package monitor

import (
	"strings"
	"testing"

	"github.com/joinery/joinery/internal/testservices"
)

const (
	users = "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9)); INSERT INTO users VALUES (1, 'Ann'), (2, 'Bo');"
	items = "CREATE TABLE items (id INT PRIMARY KEY); INSERT INTO items VALUES (1);"

	ann  = `{"id":1} {"id":1,"name":"Ann"}`
	bo   = `{"id":2} {"id":2,"name":"Bo"}`
	rob  = `{"id":2} {"id":2,"name":"Rob"}`
	item = `{"id":1} {"id":1}`

	renameBo = "UPDATE users SET name = 'Rob' WHERE id = 2;"
)

func TestOnlyChangesAreSentAndNewTablesArePickedUp(t *testing.T) {
	s := newShop(t, users)
	s.watch("{table}", "'tables' = 'users|items'")
	s.awaitRecords("users", ann, bo)
	s.db.Exec(t, renameBo+"DELETE FROM users WHERE id = 1; CREATE TABLE items_old (id INT);"+items)
	s.awaitRecords("items", item)
	s.awaitRecords("users", ann, bo, rob, `{"id":1}`)
	s.awaitReport(`"shop",2,0,""`)
}

func TestColumnsAndKeysAreFollowed(t *testing.T) {
	s := newShop(t, users)
	s.watch("{table}", "'tables' = 'users'")
	s.awaitRecords("users", ann, bo)
	s.db.Exec(t, "ALTER TABLE users ADD age INT DEFAULT 9")
	s.awaitRecords("users", ann, bo, `{"id":1} {"id":1,"name":"Ann","age":9}`, `{"id":2} {"id":2,"name":"Bo","age":9}`)
	s.db.Exec(t, "ALTER TABLE users DROP age")
	s.awaitRows("users", `1,"Ann"`, `2,"Bo"`)
	s.awaitCompacted("users", ann, bo)
	s.db.Exec(t, "ALTER TABLE users DROP PRIMARY KEY, ADD PRIMARY KEY (name)")
	s.awaitCompacted("users", `{"name":"Ann"} {"id":1,"name":"Ann"}`, `{"name":"Bo"} {"id":2,"name":"Bo"}`)
}

func TestARenamedTableIsGoneAndNew(t *testing.T) {
	s := newShop(t, users)
	s.watch("{table}", "'tables' = '.*'")
	s.db.Exec(t, "RENAME TABLE users TO people")
	s.awaitRecords("people", ann, bo)
	s.awaitReport(`"shop",1,1,""`)
	s.awaitRows("users", `1,"Ann"`, `2,"Bo"`)
	s.awaitRecords("users", ann, bo)
	s.sql("DROP TABLE shop.users")
	s.awaitReport(`"shop",1,0,""`)
}

func TestATableThatComesBackSendsTheDifference(t *testing.T) {
	s := newShop(t, users)
	s.watch("{table}", "'tables' = 'users'")
	s.db.Exec(t, "DROP TABLE users")
	s.awaitReport(`"shop",0,1`)
	s.db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9)) SELECT 1 AS id, 'Ann' AS name")
	s.awaitRecords("users", ann, bo, `{"id":2}`)
}

func TestAlterChangesThePattern(t *testing.T) {
	s := newShop(t, users+items)
	s.watch("{table}", "'tables' = 'users'")
	s.sql("ALTER MONITOR shop SET ('tables' = 'items')")
	s.awaitRecords("items", item)
	s.awaitReport(`"shop",1,1,""`)
	s.db.Exec(t, renameBo)
	s.sql("ALTER MONITOR shop SET ('tables' = 'items|users')")
	s.awaitRecords("users", ann, bo, rob)
	s.awaitRecords("items", item)
}

func TestExcludedColumnsStayInMySQL(t *testing.T) {
	s := newShop(t, users+items+"ALTER TABLE users ADD pin INT DEFAULT 1234")
	if warnings := s.watch("{table}", `'tables' = '.*', 'exclude-columns' = '.*\.pin|items\.id'`); !strings.Contains(warnings, "primary key of") {
		t.Errorf("warnings: %s", warnings)
	}
	s.db.Exec(t, "UPDATE users SET pin = 1;"+renameBo)
	s.awaitRecords("users", ann, bo, rob)
	s.awaitRecords("items")
	s.sql(`ALTER MONITOR shop SET ('exclude-columns' = 'users\.(pin|name)')`)
	s.awaitCompacted("users", item, `{"id":2} {"id":2}`)
	s.awaitRecords("items", item)
}

func TestALockedTableDoesNotStopTheOthers(t *testing.T) {
	s := newShop(t, users+items)
	s.watch("{table}", "'tables' = '.*'")
	locker, err := s.db.DB().Conn(t.Context())
	s.must(err)
	defer locker.Close()
	_, err = locker.ExecContext(t.Context(), "LOCK TABLES items WRITE")
	s.must(err)
	s.awaitReport("shop.items", "Lock wait timeout")
	s.db.Exec(t, renameBo)
	s.awaitRecords("users", ann, bo, rob)
	_, err = locker.ExecContext(t.Context(), "UNLOCK TABLES")
	s.must(err)
	s.awaitReport(`"shop",2,0,""`)
}

func TestAKeylessTableIsHeldButNotSent(t *testing.T) {
	s := newShop(t, "CREATE TABLE items (id INT); INSERT INTO items VALUES (1), (1)")
	if warnings := s.watch("{table}", "'tables' = 'items'"); !strings.Contains(warnings, "no primary key") {
		t.Errorf("warnings: %s", warnings)
	}
	s.awaitRows("items", "1", "1")
	s.awaitRecords("items")
	s.db.Exec(t, "DELETE FROM items LIMIT 1; ALTER TABLE items ADD PRIMARY KEY (id)")
	s.awaitRecords("items", item)
}

func TestRestartsWithMySQLDown(t *testing.T) {
	s := newShop(t, users)
	relay := testservices.NewRelay(t, s.db.Addr)
	s.db = s.db.Through(relay)
	s.watch("{table}", "'tables' = 'users|items'")
	s.awaitRecords("users", ann, bo)
	s.must(s.engine.Close())
	relay.Cut()
	s.db.Exec(t, renameBo+items)
	s.start()
	s.awaitReport(`"shop",1,0`, "MySQL")
	s.awaitRows("users", `1,"Ann"`, `2,"Bo"`)
	relay.Restore()
	s.awaitRecords("items", item)
	s.awaitCompacted("users", ann, rob)
}

func TestASharedTopicLabelsItsRecords(t *testing.T) {
	s := newShop(t, items+"CREATE TABLE `o'clock` LIKE items; INSERT INTO `o'clock` VALUES (1); CREATE TABLE clash (_table INT PRIMARY KEY)")
	s.watch("all", "'tables' = '.*', 'value.format' = 'csv'")
	s.awaitRecords("all", `{"_table":"items","id":1} items,1`, `{"_table":"o'clock","id":1} "o'clock",1`)
	s.awaitReport("`clash` has a column _table")
}

func TestAnyNameGetsATopicOfItsOwn(t *testing.T) {
	s := newShop(t, items+"CREATE TABLE `a.b` AS SELECT * FROM items; ALTER TABLE `a.b` ADD PRIMARY KEY (id);"+
		"CREATE TABLE `ö ``x` LIKE items; INSERT INTO `ö ``x` VALUES (1); CREATE TABLE `ä ``x` LIKE items; INSERT INTO `ä ``x` VALUES (2)")
	s.watch("{table}", "'tables' = '.*'")
	topics := template(s.prefix + placeholder)
	s.awaitRows("ö ``x", "1")
	s.awaitRecords("a.b", item)
	s.awaitRecords(topics.spell("ö `x"), item)
	s.awaitRecords(topics.spell("ä `x"), `{"id":2} {"id":2}`)
}
