package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/joinery/joinery/changelog/blackhole"
	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/changelog/print"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/dimension/monitor"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/ingest/datagen"
	"github.com/joinery/joinery/ingest/socket"
	"github.com/joinery/joinery/internal/cli"
)

// wired returns an engine's configuration with every connector. The cache may be nil.
func wired(cache *redis.Cache, logger *slog.Logger) enrich.Config {
	slog.SetDefault(logger)
	return enrich.Config{
		Logger:  logger,
		Monitor: monitor.Factory,
		Connectors: map[string]connector.Factory{
			"blackhole":    blackhole.Factory,
			"datagen":      datagen.Factory,
			"filesystem":   file.Factory,
			"jdbc":         mysql.Factory(cache),
			"kafka":        kafka.Factory,
			"print":        print.Factory(os.Stdout, os.Stderr),
			"redis":        redis.Factory,
			"socket":       socket.Factory,
			"upsert-kafka": kafka.UpsertFactory,
		},
	}
}

// engineFlags are those that serve and run share.
type engineFlags struct {
	Redis     string   `placeholder:"URL" help:"A Redis in which to cache MySQL tables, such as redis://localhost:6379."`
	Memory    cli.Size `default:"256MB" help:"The memory to stay within; state that does not fit is read from disk."`
	LogFormat string   `default:"text" enum:"text,json" help:"text or json."`
}

// with calls use with the configuration that the flags describe.
func (f engineFlags) with(level slog.Level, use func(enrich.Config) error) (err error) {
	cli.LimitMemory(f.Memory)
	var cache *redis.Cache
	if f.Redis != "" {
		if cache, err = redis.Open(f.Redis); err != nil {
			return fmt.Errorf("--redis: %w", err)
		}
		defer cache.Close()
	}
	config := wired(cache, cli.NewLogger(os.Stderr, level, f.LogFormat))
	config.Memory = int64(f.Memory)
	return use(config)
}
