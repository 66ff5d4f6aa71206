package testservices

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	_ "github.com/go-sql-driver/mysql" // registers the driver
)

func startMariaDB() (string, error) { return startMariaDBWith() }

func startMariaDBWith(flags ...string) (string, error) {
	program, err := findProgram("mariadb", "JOINERY_TEST_MARIADBD", "mariadbd", "/usr/sbin/mariadbd")
	if err != nil {
		return "", err
	}
	installer, err := findProgram("mariadb", "JOINERY_TEST_MARIADB_INSTALL_DB", "mariadb-install-db")
	if err != nil {
		return "", err
	}
	return startDatabase("mariadb",
		[]string{installer, "--no-defaults", "--skip-test-db", "--skip-name-resolve"},
		append([]string{program, "--no-defaults", "--character-set-server=utf8mb4"}, flags...))
}

func startMySQL() (string, error) { return startMySQLWith() }

func startMySQLWith(flags ...string) (string, error) {
	// PATH is left out because MariaDB also installs a mysqld.
	program, err := findProgram("mysql", "JOINERY_TEST_MYSQLD", cached("mysql/bin/mysqld"))
	if err != nil {
		return "", err
	}
	return startDatabase("mysql",
		[]string{program, "--no-defaults", "--initialize-insecure", "--innodb-doublewrite=0"},
		append([]string{program, "--no-defaults", "--mysqlx=OFF"}, flags...))
}

// startDatabase runs install, then serve, and returns root's DSN.
func startDatabase(name string, install, serve []string) (string, error) {
	password := rand.Text()
	rootDSN := func(addr string) string { return fmt.Sprintf("root:%s@tcp(%s)/", password, addr) }
	addr, _, err := recipe{
		name: name,
		prepare: func(folder, addr string) ([]string, error) {
			common := []string{"--datadir=" + filepath.Join(folder, "data"), "--tmpdir=" + folder, "--innodb-flush-log-at-trx-commit=0"}
			if os.Geteuid() == 0 {
				common = append(common, "--user=root")
			}
			initFile := filepath.Join(folder, "init.sql")
			if err := os.WriteFile(initFile, fmt.Appendf(nil, "ALTER USER root@localhost IDENTIFIED BY '%s';\n", password), 0o600); err != nil {
				return nil, err
			}
			return slices.Concat(serve, common, []string{
				"--init-file=" + initFile, "--bind-address=127.0.0.1", "--port=" + portOf(addr),
				"--socket=" + filepath.Join(folder, "socket"), "--pid-file=" + filepath.Join(folder, "pid"),
				"--max-connections=500", "--innodb-doublewrite=0",
				// A zone that is neither UTC nor a whole hour shows up mistakes in conversion.
				"--default-time-zone=+05:30",
				"--server-id=1", "--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-metadata=FULL", "--sync-binlog=0",
			}), run(slices.Concat(install, common)...)
		},
		ready: func(addr string) error {
			db, err := sql.Open("mysql", rootDSN(addr))
			if err != nil {
				return err
			}
			defer db.Close()
			return db.Ping()
		},
	}.start()
	return rootDSN(addr), err
}
