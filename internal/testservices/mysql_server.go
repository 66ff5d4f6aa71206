package testservices

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers the driver
)

var databaseFlavors = []string{"mariadb", "mysql", "mysql9"}

// databaseServer says how to run one of the databaseFlavors.
type databaseServer struct {
	flavor, password string
	flags            []string
}

func newDatabaseServer(flavor string, flags ...string) databaseServer {
	return databaseServer{flavor, rand.Text(), flags}
}

func (s databaseServer) recipe() recipe { return recipe{s.flavor, s.prepare, s.ready} }

func (s databaseServer) rootDSN(addr string) string {
	return fmt.Sprintf("root:%s@tcp(%s)/", s.password, addr)
}

func (s databaseServer) startShared() (string, error) {
	addr, err := s.recipe().startShared()
	return s.rootDSN(addr), err
}

// commands returns the one that makes a data folder, and the one that serves it.
func (s databaseServer) commands() (install, serve []string, err error) {
	if s.flavor != "mariadb" {
		// PATH is left out because MariaDB also installs a mysqld.
		variable := map[string]string{"mysql": "JOINERY_TEST_MYSQLD", "mysql9": "JOINERY_TEST_MYSQLD9"}[s.flavor]
		program, err := findProgram(s.flavor, variable, cached(s.flavor+"/bin/mysqld"))
		install = []string{program, "--no-defaults", "--initialize-insecure", "--innodb-doublewrite=0"}
		return install, []string{program, "--no-defaults", "--mysqlx=OFF"}, err
	}
	program, noProgram := findProgram("mariadb", "JOINERY_TEST_MARIADBD", "mariadbd", "/usr/sbin/mariadbd")
	installer, noInstaller := findProgram("mariadb", "JOINERY_TEST_MARIADB_INSTALL_DB", "mariadb-install-db")
	install = []string{installer, "--no-defaults", "--skip-test-db", "--skip-name-resolve"}
	return install, []string{program, "--no-defaults", "--character-set-server=utf8mb4"}, cmp.Or(noProgram, noInstaller)
}

func (s databaseServer) prepare(folder, addr string) ([]string, error) {
	install, serve, err := s.commands()
	if err != nil {
		return nil, err
	}
	common := []string{"--datadir=" + filepath.Join(folder, "data"), "--tmpdir=" + folder, "--innodb-flush-log-at-trx-commit=0"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	initFile := filepath.Join(folder, "init.sql")
	if err := os.WriteFile(initFile, fmt.Appendf(nil, "ALTER USER root@localhost IDENTIFIED BY '%s';\n", s.password), 0o600); err != nil {
		return nil, err
	}
	return slices.Concat(serve, s.flags, common, []string{
		"--init-file=" + initFile, "--bind-address=127.0.0.1", "--port=" + portOf(addr),
		"--socket=" + filepath.Join(folder, "socket"), "--pid-file=" + filepath.Join(folder, "pid"),
		"--max-connections=500", "--innodb-doublewrite=0",
		// A zone that is neither UTC nor a whole hour shows up mistakes in conversion.
		"--default-time-zone=+05:30",
		"--server-id=1", "--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-metadata=FULL", "--sync-binlog=0",
	}), run(slices.Concat(install, common)...)
}

func (s databaseServer) ready(addr string) error {
	db, err := sql.Open("mysql", s.rootDSN(addr))
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Ping()
}

// OwnDatabase is a Database on a server that its test may restart and reconfigure. Each Exec has a new session.
type OwnDatabase struct {
	*Database

	server *Restartable
	usual  []string // the server's command line
}

// EachOwnMySQL is EachMySQL on servers of the test's own, with a database of the given name. flags are added to their command lines.
func EachOwnMySQL(t *testing.T, name string, test func(t *testing.T, db *OwnDatabase), flags ...string) {
	t.Helper()
	NotShort(t)
	for _, flavor := range databaseFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			setup := newDatabaseServer(flavor, flags...)
			server := startRestartable(t, setup.recipe())
			db, err := createDatabase(flavor, setup.rootDSN(server.Addr), name)
			must(t, err)
			t.Cleanup(func() { _ = db.root.Close() })
			db.root.SetMaxIdleConns(0)
			test(t, &OwnDatabase{db, server, server.command})
		})
	}
}

// Restart shuts the server down cleanly, and starts it with flags that override the usual ones.
func (d *OwnDatabase) Restart(t testing.TB, flags ...string) {
	t.Helper()
	d.Exec(t, "SHUTDOWN")
	<-d.server.process.exited
	d.server.command = slices.Concat(d.usual, flags)
	d.server.Start(t)
}

// EachSecureMySQL is EachMySQL on servers of the test's own, which have a certificate for 127.0.0.1.
// ca is the PEM file of its issuer, and wrongCA that of another.
func EachSecureMySQL(t *testing.T, test func(t *testing.T, db *Database, ca, wrongCA string)) {
	t.Helper()
	ca, wrong := newKeyPair(t, nil), newKeyPair(t, nil)
	leaf := newKeyPair(t, ca)
	EachOwnMySQL(t, uniqueName("test_"), func(t *testing.T, db *OwnDatabase) {
		test(t, db.Database, ca.certificateFile, wrong.certificateFile)
	}, "--ssl-cert="+leaf.certificateFile, "--ssl-key="+leaf.keyFile)
}
