package main

import (
	"log/slog"
	"os"

	"github.com/joinery/joinery/changelog/blackhole"
	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/changelog/print"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/dimension/monitor"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/ingest/datagen"
	kafkasource "github.com/joinery/joinery/ingest/kafka"
	"github.com/joinery/joinery/ingest/socket"
)

// wired returns an engine's configuration with every connector. The cache may be nil.
func wired(cache dimension.Cache, logger *slog.Logger) enrich.Config {
	slog.SetDefault(logger)
	return enrich.Config{
		Logger:  logger,
		OnFatal: func(error) { os.Exit(1) }, // the engine has logged it
		Monitor: monitor.Factory,
		Connectors: map[string]connector.Factory{
			"blackhole":    blackhole.Factory,
			"datagen":      datagen.Factory,
			"filesystem":   file.Factory,
			"jdbc":         mysql.Factory(cache),
			"kafka":        kafkasource.Factory(kafka.Factory),
			"mysql-cdc":    mysql.CDCFactory(cache),
			"print":        print.Factory(os.Stdout, os.Stderr),
			"redis":        redis.Factory,
			"socket":       socket.Factory,
			"upsert-kafka": kafkasource.UpsertFactory(kafka.UpsertFactory),
		},
	}
}
