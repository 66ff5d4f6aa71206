package testservices

import "testing"

// RedisServer is an empty Redis of one test's own.
type RedisServer struct {
	Addr string
	URL  string
}

// Redis starts a server that lasts until the test ends.
func Redis(t testing.TB) *RedisServer {
	t.Helper()
	addr, server, err := redisRecipe.start()
	must(t, err)
	t.Cleanup(server.stop)
	return &RedisServer{Addr: addr, URL: "redis://" + addr}
}

func startSharedRedis() (string, error) {
	addr, _, err := redisRecipe.start()
	return addr, err
}

var redisRecipe = recipe{
	name: "redis",
	prepare: func(_, addr string) ([]string, error) {
		program, err := findProgram("redis", "JOINERY_TEST_REDIS_SERVER", "redis-server")
		return []string{program, "--bind", "127.0.0.1", "--port", portOf(addr), "--save", ""}, err
	},
	ready: dial,
}
