package testservices

import (
	"slices"
	"testing"
)

// OwnDatabase is a Database on a server that its test may restart and reconfigure. Each Exec has a new session.
type OwnDatabase struct {
	*Database

	server *Restartable
	usual  []string // the server's command line
}

// EachOwnMySQL is EachMySQL on servers of the test's own, with a database of the given name.
func EachOwnMySQL(t *testing.T, name string, test func(t *testing.T, db *OwnDatabase)) {
	t.Helper()
	NotShort(t)
	for flavor := range databaseFlavors {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			r, rootDSN, err := databaseRecipe(flavor)
			must(t, err)
			server := startRestartable(t, r)
			db, err := createDatabase(flavor, &shared{start: func() (string, error) { return rootDSN(server.Addr), nil }}, name)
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
