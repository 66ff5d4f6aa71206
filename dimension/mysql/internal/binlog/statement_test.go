package binlog

import "testing"

func TestStatementNames(t *testing.T) {
	for _, c := range []struct {
		text, name string
		want       bool
	}{
		{"TRUNCATE users", "Users", true},
		{"/* it's */ ALTER TABLE shop.`users` ADD x INT", "users", true},
		{"RENAME TABLE users_new TO old_users, _users TO users", "users", true},
		{"DROP TABLE users_old, superusers", "users", false},
		{"TRUNCATE `a``b c`", "a`b c", true},
		{"TRUNCATE st\xe4dte", "städte", true},
		{"TRUNCATE st\xe4dte", "users", false},
		{`TRUNCATE "a""b"`, `a"b`, true},
	} {
		if got := newStatement(nil, []byte(c.text)).Names(c.name); got != c.want {
			t.Errorf("%s names %s: %v", c.text, c.name, got)
		}
	}
}

func TestPositionsPassTheMillionthFile(t *testing.T) {
	last, next := Position{File: "log.999999", Offset: 900}, Position{File: "log.1000000", Offset: 4}
	if !last.Before(next) || next.Before(last) || last.Before(last) {
		t.Error("the positions are out of order")
	}
}

func TestStatementsThatMayWriteToAnyTable(t *testing.T) {
	for _, c := range []struct {
		text                string
		inTransaction, want bool
	}{
		{"UPDATE people SET name = 'v'", true, true},
		{"SELECT `shop`.`tidy`()", true, true},
		{"CREATE TABLE copy SELECT tidy()", false, true},
		{"CREATE TABLE `copy` (`id` int)", true, false},
		{"ALTER TABLE other ADD n INT", false, false},
		{"INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1) ON DUPLICATE KEY UPDATE value = 1", true, false},
		{"SET STATEMENT max_statement_time=60 FOR DELETE FROM mysql.rds_sysinfo", true, false},
	} {
		statement := newStatement(nil, []byte(c.text))
		statement.inTransaction = c.inTransaction
		if got := statement.WritesRows(); got != c.want {
			t.Errorf("%q writes rows: %v, want %v", c.text, got, c.want)
		}
	}
}
