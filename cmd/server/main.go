// Command server is the joinery binary.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/joinery/joinery/changelog/kafka"
	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension/file"
	"github.com/joinery/joinery/dimension/mysql"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/cli"
)

type commands struct {
	Serve   serve   `cmd:"" default:"withargs" help:"Serve pipelines over HTTP. This is the default command."`
	Migrate migrate `cmd:"" help:"Create the sample MySQL schema, or apply goose migrations of your own."`
	Health  health  `cmd:"" help:"Exit with 0 if the server at --listen is ready."`
	Version version `cmd:"" help:"Print the version."`
}

type address struct {
	Listen string `default:"127.0.0.1:8080" help:"The server's address."`
}

type serve struct {
	Address   address    `embed:""`
	Data      string     `default:"./data" help:"The folder that holds all state."`
	SQL       []string   `name:"sql" placeholder:"FILE" help:"A script to apply at every start. Repeat it for several."`
	Redis     string     `placeholder:"URL" help:"A Redis in which to cache MySQL tables, such as redis://localhost:6379."`
	Files     string     `placeholder:"DIR" help:"The folder whose files SQL sent over HTTP may name."`
	Memory    cli.Size   `default:"256MB" help:"The most state to hold in memory."`
	MaxDisk   cli.Size   `placeholder:"SIZE" help:"The most that the data folder may hold, such as 10GB."`
	Insecure  bool       `help:"Allow listening beyond loopback, and any Host header."`
	LogLevel  slog.Level `default:"info" help:"debug, info, warn or error."`
	LogFormat string     `default:"text" enum:"text,json" help:"text or json."`
}

func (c *serve) Run(ctx context.Context) error {
	logger := cli.NewLogger(os.Stderr, c.LogLevel, c.LogFormat)
	slog.SetDefault(logger)
	var cache *redis.Cache
	if c.Redis != "" {
		var err error
		if cache, err = redis.Open(c.Redis); err != nil {
			return fmt.Errorf("--redis: %w", err)
		}
		defer cache.Close()
	}
	server := cli.Server{
		Listen: c.Address.Listen, Insecure: c.Insecure, Scripts: c.SQL, Hints: os.Stderr,
		Engine: enrich.Config{
			Dir: c.Data, Files: c.Files, Memory: int64(c.Memory), MaxDisk: int64(c.MaxDisk), Logger: logger,
			Connectors: map[string]connector.Factory{
				"filesystem":   filesystem,
				"jdbc":         mysql.Factory(cache),
				"kafka":        kafka.Factory,
				"upsert-kafka": kafka.UpsertFactory,
			},
		},
	}
	return server.Run(ctx)
}

func filesystem(def connector.Definition) (connector.Table, error) {
	dimension, err := file.New(def)
	return connector.Table{Dimension: dimension}, err
}

type migrate struct {
	URL      string `required:"" placeholder:"JDBC_URL" help:"The database, such as jdbc:mysql://localhost:3306/shop."`
	Username string `required:"" help:"An account that may create tables."`
	Password string `help:"Its password."`
	Dir      string `placeholder:"DIR" help:"A folder of goose migrations to apply instead of the sample."`
}

func (c *migrate) Run(ctx context.Context) error { return cli.Migration(*c).Run(ctx, os.Stdout) }

type health struct {
	Address address `embed:""`
}

func (c *health) Run(ctx context.Context) error { return cli.Health(ctx, c.Address.Listen) }

type version struct{}

func (version) Run() error {
	_, err := fmt.Println(cli.Version())
	return err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command := kong.Parse(&commands{},
		kong.Name("joinery"),
		kong.Description("Joins events posted over HTTP to cached MySQL tables, and streams the results."),
		kong.DefaultEnvars("JOINERY"),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
