package testservices

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// shared is a server of which one serves a whole test binary or, if its variable is set, a whole run.
type shared struct {
	variable string
	start    func() (string, error)

	once     sync.Once
	location string
	err      error
}

func (s *shared) locate() (string, error) {
	s.once.Do(func() {
		s.location = os.Getenv(s.variable)
		if s.location == "" {
			s.location, s.err = s.start()
		}
	})
	return s.location, s.err
}

var (
	sharedMariaDB = &shared{variable: "JOINERY_TEST_MARIADB_DSN", start: databaseStarter("mariadb")}
	sharedMySQL   = &shared{variable: "JOINERY_TEST_MYSQL_DSN", start: databaseStarter("mysql")}
	sharedMySQL9  = &shared{variable: "JOINERY_TEST_MYSQL9_DSN", start: databaseStarter("mysql9")}
	sharedRedis   = &shared{variable: "JOINERY_TEST_REDIS_ADDR", start: startSharedRedis}
	sharedKafka   = &shared{variable: "JOINERY_TEST_KAFKA_ADDR", start: startKafka}
	sharedFlink   = &shared{variable: "JOINERY_TEST_FLINK_URL", start: startSharedFlink}
)

// Share starts the named servers (mariadb, mysql, mysql9, redis, kafka, flink) side by side, and
// returns the NAME=value settings by which other processes find them.
func Share(names ...string) ([]string, error) {
	servers := map[string]*shared{
		"mariadb": sharedMariaDB, "mysql": sharedMySQL, "mysql9": sharedMySQL9,
		"redis": sharedRedis, "kafka": sharedKafka, "flink": sharedFlink,
	}
	settings, errs := make([]string, len(names)), make([]error, len(names))
	var starting sync.WaitGroup
	for i, name := range names {
		server, ok := servers[name]
		if !ok {
			errs[i] = fmt.Errorf("unknown server %q: choose from mariadb, mysql, mysql9, redis, kafka and flink", name)
			continue
		}
		starting.Go(func() {
			location, err := server.locate()
			settings[i], errs[i] = server.variable+"="+location, err
		})
	}
	starting.Wait()
	return settings, errors.Join(errs...)
}
