package testservices

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// Database is an empty database of one test's own, on a server whose zone is +05:30 and whose binlog is on.
type Database struct {
	Flavor string // "mariadb", or "mysql" for any version of MySQL
	Addr   string
	Name   string
	Reader Account // may only SELECT
	Writer Account // may do anything within this database

	root *sql.DB
}

// Account is a user of a Database, from any host.
type Account struct {
	Username, Password string
}

// EachMySQL runs test as a subtest on each of MariaDB, MySQL 8.4 and MySQL 9.6.
func EachMySQL(t *testing.T, test func(t *testing.T, db *Database)) {
	t.Helper()
	NotShort(t)
	// These start while MariaDB is tested. Their own subtests report any error.
	go func() { _, _ = sharedServers["mysql"].locate() }()
	go func() { _, _ = sharedServers["mysql9"].locate() }()
	for _, flavor := range databaseFlavors {
		t.Run(flavor, func(t *testing.T) { test(t, sharedDatabase(t, flavor)) })
	}
}

// EachMySQLAtOnce is EachMySQL for a test that mostly waits. Its subtests run side by side, and have ended when it returns.
func EachMySQLAtOnce(t *testing.T, test func(t *testing.T, db *Database)) {
	t.Helper()
	var subtests sync.WaitGroup
	for _, flavor := range databaseFlavors {
		subtests.Go(func() { t.Run(flavor, func(t *testing.T) { test(t, sharedDatabase(t, flavor)) }) })
	}
	subtests.Wait()
}

// MariaDB creates a database that lasts until the test ends.
func MariaDB(t testing.TB) *Database { return sharedDatabase(t, "mariadb") }

// MySQL creates a database on MySQL 8.4 that lasts until the test ends.
func MySQL(t testing.TB) *Database { return sharedDatabase(t, "mysql") }

// MySQL9 creates a database on MySQL 9.6 that lasts until the test ends.
func MySQL9(t testing.TB) *Database { return sharedDatabase(t, "mysql9") }

func sharedDatabase(t testing.TB, flavor string) *Database {
	t.Helper()
	db, err := createDatabase(flavor, locateShared(t, flavor), uniqueName("test_"))
	must(t, err)
	t.Cleanup(func() {
		// A transaction that the test left open must not hang the run; the server's folder goes in any case.
		_, _ = db.root.Exec(fmt.Sprintf("SET lock_wait_timeout = 1; DROP USER %s, %s; DROP DATABASE %s",
			db.Reader.Username, db.Writer.Username, db.Name))
		_ = db.root.Close()
	})
	return db
}

// NamedMariaDB creates a database that lasts as long as the server.
func NamedMariaDB(name string) (*Database, error) { return namedDatabase("mariadb", name) }

// NamedMySQL is NamedMariaDB on MySQL 8.4.
func NamedMySQL(name string) (*Database, error) { return namedDatabase("mysql", name) }

func namedDatabase(flavor, name string) (*Database, error) {
	dsn, err := sharedServers[flavor].locate()
	if err != nil {
		return nil, err
	}
	return createDatabase(flavor, dsn, name)
}

func createDatabase(flavor, rootDSN, name string) (*Database, error) {
	config, err := mysql.ParseDSN(rootDSN)
	if err != nil {
		return nil, fmt.Errorf("the DSN of %s: %w", flavor, err)
	}
	config.MultiStatements = true
	db := &Database{
		Flavor: strings.TrimSuffix(flavor, "9"), Addr: config.Addr, Name: name,
		Reader: Account{name + "_reader", rand.Text()},
		Writer: Account{name + "_writer", rand.Text()},
	}
	admin, err := sql.Open("mysql", config.FormatDSN())
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	_, err = admin.Exec(fmt.Sprintf(`CREATE DATABASE %[1]s;
		CREATE USER %[2]s IDENTIFIED BY '%[3]s'; GRANT SELECT ON %[1]s.* TO %[2]s;
		CREATE USER %[4]s IDENTIFIED BY '%[5]s'; GRANT ALL ON %[1]s.* TO %[4]s`,
		name, db.Reader.Username, db.Reader.Password, db.Writer.Username, db.Writer.Password))
	if err != nil {
		return nil, err
	}
	config.DBName = name
	db.root, err = sql.Open("mysql", config.FormatDSN())
	return db, err
}

// DB returns root's connections to the database, which never pass through a relay.
func (d *Database) DB() *sql.DB { return d.root }

// Exec runs statements as root: one with args, or several separated by semicolons.
func (d *Database) Exec(t testing.TB, statements string, args ...any) {
	t.Helper()
	if _, err := d.root.Exec(statements, args...); err != nil {
		t.Fatalf("%.200s: %v", statements, err)
	}
}

// URL returns the JDBC URL.
func (d *Database) URL() string { return "jdbc:mysql://" + d.Addr + "/" + d.Name }

// Options returns the 'url', 'username' and 'password' of a WITH clause, for the Reader.
func (d *Database) Options() string { return d.OptionsFor(d.Reader) }

// OptionsFor is Options for another account.
func (d *Database) OptionsFor(account Account) string {
	return fmt.Sprintf("'url' = '%s', 'username' = '%s', 'password' = '%s'", d.URL(), account.Username, account.Password)
}

// Through returns the same database with the relay's address in its Addr, URL and Options.
func (d *Database) Through(relay *Relay) *Database {
	relayed := *d
	relayed.Addr = relay.Addr
	return &relayed
}

// LimitWriter leaves the Writer only the given privileges on the database.
func (d *Database) LimitWriter(t testing.TB, privileges string) {
	t.Helper()
	d.Exec(t, "REVOKE ALL ON "+d.Name+".* FROM "+d.Writer.Username+"; GRANT "+privileges+" ON "+d.Name+".* TO "+d.Writer.Username)
}
