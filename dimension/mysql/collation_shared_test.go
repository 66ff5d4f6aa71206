package mysql

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/testservices"
)

func TestAFollowerTakesAChangeOfCollation(t *testing.T) {
	t.Parallel()
	db, shared := testservices.MariaDB(t), testservices.Redis(t)
	db.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9) COLLATE utf8mb4_bin); INSERT INTO users VALUES (1, 'a')")
	var servers []*cdcEngine
	for _, interval := range []string{"300 ms", "500 ms"} {
		e := &cdcEngine{t: t, db: db}
		cache, err := redis.Open("redis://" + shared.Addr)
		e.must(err)
		e.Engine, err = enrich.Open(enrich.Config{
			Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler), Connectors: map[string]connector.Factory{"jdbc": Factory(cache)},
		})
		e.must(err)
		t.Cleanup(func() { _, _ = e.Close(), cache.Close() })
		e.createJoin("users", "'connector' = 'jdbc', "+db.Options()+", 'table-name' = 'users', 'refresh-interval' = '"+interval+"'", "u.name = e.k")
		servers = append(servers, e)
	}
	follower := servers[1]
	follower.eventually("it follows", func() bool { s := follower.status("users"); return s.Refreshes > 3 && s.Tier == "redis" })
	db.Exec(t, "ALTER TABLE users MODIFY name VARCHAR(9) COLLATE utf8mb4_general_ci")
	for _, e := range servers {
		e.eventually("A finds a", func() bool {
			ids, err := e.joined("users_join", "A")
			return err == nil && slices.Equal(ids, []int64{1})
		})
	}
}
