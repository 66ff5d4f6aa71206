package mysqlconn

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/internal/testservices"
)

func TestMain(m *testing.M) { testservices.Main(m) }

func TestSlowTablesLeaveRoomForOthers(t *testing.T) {
	db, def := testservices.MariaDB(t), connector.Definition{Pools: new(connector.Pools)}
	at, _, _ := jdbc.Parse(db.URL())
	at.User, at.Password = db.Reader.Username, db.Reader.Password
	open := func() *Client {
		client, err := Open(def, at, "a table")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	stuck, release := context.WithCancel(t.Context())
	var scans sync.WaitGroup
	started := make(chan struct{}, 2*maxConnections)
	for range cap(started) {
		slow := open()
		slow.slow = true
		scans.Go(func() {
			_ = slow.UseForScan(stuck, connector.FirstLoad, func(*Conn) error {
				started <- struct{}{}
				<-stuck.Done()
				return nil
			})
		})
	}
	for range maxSlowScans {
		<-started
	}
	ask := func(conn *Conn) error {
		_, err := conn.Query(t.Context(), "SELECT 1")
		return err
	}
	if err := errors.Join(open().UseForScan(t.Context(), connector.FirstLoad, ask), open().Use(t.Context(), ask)); err != nil || len(started) > 0 {
		t.Errorf("a quick scan and a listing gave %v, and %d more slow scans started", err, len(started))
	}
	release()
	scans.Wait()
}
