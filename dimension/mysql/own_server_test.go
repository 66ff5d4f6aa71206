package mysql

import (
	"database/sql"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/joinery/joinery/internal/testservices"
)

// ownServer is a server that a test may restart with other settings. It has the database shop.
type ownServer struct {
	t       *testing.T
	db      *testservices.Database // only to make options from
	root    *sql.DB
	command []string
	stop    func()
}

// leashed runs a server until its standard input closes, which happens however the test ends.
const leashed = `exec 3<&0; "$@" & server=$!; { read -r _ <&3; kill -9 $server; } & wait $server`

// newOwnServer runs the same program as the shared server of like.
func newOwnServer(t *testing.T, like *testservices.Database) *ownServer {
	s := &ownServer{t: t, db: &testservices.Database{
		Flavor: like.Flavor, Addr: testservices.FreeAddr(t), Name: "shop", Reader: like.Reader,
	}}
	var base string
	s.must(like.DB().QueryRow("SELECT @@basedir").Scan(&base))
	program := func(name string) string {
		for _, folder := range []string{"bin", "sbin", "scripts", "libexec"} {
			if path, err := exec.LookPath(filepath.Join(base, folder, name)); err == nil {
				return path
			}
		}
		return name
	}
	folder := t.TempDir()
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(folder, "data"), "--tmpdir=" + folder,
		"--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	server, installer, flags := program("mysqld"), program("mysqld"), []string{"--initialize-insecure"}
	if like.Flavor == "mariadb" {
		server, installer = program("mariadbd"), program("mariadb-install-db")
		flags = []string{"--skip-test-db", "--skip-name-resolve", "--auth-root-authentication-method=normal"}
	}
	if output, err := exec.Command(installer, slices.Concat(common, flags)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	_, port, _ := net.SplitHostPort(s.db.Addr)
	s.command = slices.Concat([]string{server}, common, []string{"--bind-address=127.0.0.1", "--port=" + port, "--socket=socket",
		"--loose-mysqlx=OFF", "--server-id=1", "--binlog-format=ROW", "--sync-binlog=0"})
	var err error
	s.root, err = sql.Open("mysql", "root@tcp("+s.db.Addr+")/?multiStatements=true")
	s.must(err)
	s.root.SetMaxIdleConns(0)
	s.start("--log-bin=binlog")
	s.exec("CREATE DATABASE shop; CREATE USER " + like.Reader.Username + " IDENTIFIED BY '" + like.Reader.Password + "'; " +
		"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + like.Reader.Username)
	return s
}

func (s *ownServer) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *ownServer) exec(statements string) {
	s.t.Helper()
	_, err := s.root.Exec(statements)
	s.must(err)
}

func (s *ownServer) start(flags ...string) {
	cmd := exec.Command("sh", slices.Concat([]string{"-c", leashed, "sh"}, s.command, flags)...)
	leash, err := cmd.StdinPipe()
	s.must(err)
	s.must(cmd.Start())
	s.stop = func() {
		s.exec("SHUTDOWN")
		_ = cmd.Wait()
	}
	s.t.Cleanup(func() {
		_ = leash.Close()
		_ = cmd.Wait()
	})
	for deadline := time.Now().Add(2 * time.Minute); s.root.Ping() != nil; time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("the server did not start")
		}
	}
}

func (s *ownServer) restart(flags ...string) {
	s.stop()
	s.start(flags...)
}
