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

// databaseCommands are the one that makes a data folder, and the one that serves it.
type databaseCommands struct{ install, serve []string }

var databaseFlavors = map[string]func() (databaseCommands, error){
	"mariadb": findMariaDB,
	"mysql":   func() (databaseCommands, error) { return findMySQL("mysql", "JOINERY_TEST_MYSQLD") },
	"mysql9":  func() (databaseCommands, error) { return findMySQL("mysql9", "JOINERY_TEST_MYSQLD9") },
}

func findMariaDB() (databaseCommands, error) {
	program, err := findProgram("mariadb", "JOINERY_TEST_MARIADBD", "mariadbd", "/usr/sbin/mariadbd")
	if err != nil {
		return databaseCommands{}, err
	}
	installer, err := findProgram("mariadb", "JOINERY_TEST_MARIADB_INSTALL_DB", "mariadb-install-db")
	return databaseCommands{
		install: []string{installer, "--no-defaults", "--skip-test-db", "--skip-name-resolve"},
		serve:   []string{program, "--no-defaults", "--character-set-server=utf8mb4"},
	}, err
}

func findMySQL(name, variable string) (databaseCommands, error) {
	// PATH is left out because MariaDB also installs a mysqld.
	program, err := findProgram(name, variable, cached(name+"/bin/mysqld"))
	return databaseCommands{
		install: []string{program, "--no-defaults", "--initialize-insecure", "--innodb-doublewrite=0"},
		serve:   []string{program, "--no-defaults", "--mysqlx=OFF"},
	}, err
}

// databaseStarter returns a function that starts a server and returns root's DSN.
func databaseStarter(flavor string, flags ...string) func() (string, error) {
	return func() (string, error) {
		r, rootDSN, err := databaseRecipe(flavor, flags...)
		if err != nil {
			return "", err
		}
		addr, _, err := r.start()
		return rootDSN(addr), err
	}
}

func databaseRecipe(flavor string, flags ...string) (_ recipe, rootDSN func(addr string) string, err error) {
	commands, err := databaseFlavors[flavor]()
	password := rand.Text()
	rootDSN = func(addr string) string { return fmt.Sprintf("root:%s@tcp(%s)/", password, addr) }
	return recipe{
		name: flavor,
		prepare: func(folder, addr string) ([]string, error) {
			common := []string{"--datadir=" + filepath.Join(folder, "data"), "--tmpdir=" + folder, "--innodb-flush-log-at-trx-commit=0"}
			if os.Geteuid() == 0 {
				common = append(common, "--user=root")
			}
			initFile := filepath.Join(folder, "init.sql")
			if err := os.WriteFile(initFile, fmt.Appendf(nil, "ALTER USER root@localhost IDENTIFIED BY '%s';\n", password), 0o600); err != nil {
				return nil, err
			}
			return slices.Concat(commands.serve, flags, common, []string{
				"--init-file=" + initFile, "--bind-address=127.0.0.1", "--port=" + portOf(addr),
				"--socket=" + filepath.Join(folder, "socket"), "--pid-file=" + filepath.Join(folder, "pid"),
				"--max-connections=500", "--innodb-doublewrite=0",
				// A zone that is neither UTC nor a whole hour shows up mistakes in conversion.
				"--default-time-zone=+05:30",
				"--server-id=1", "--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-metadata=FULL", "--sync-binlog=0",
			}), run(slices.Concat(commands.install, common)...)
		},
		ready: func(addr string) error {
			db, err := sql.Open("mysql", rootDSN(addr))
			if err != nil {
				return err
			}
			defer db.Close()
			return db.Ping()
		},
	}, rootDSN, err
}
