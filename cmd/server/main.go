// Command server is the joinery binary.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // the container image has no zone files

	"github.com/alecthomas/kong"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/cli"
)

type commands struct {
	Serve   serve     `cmd:"" default:"withargs" help:"Serve pipelines over HTTP. This is the default command."`
	Run     runScript `cmd:"" help:"Run a script to its end, print its results, and keep nothing."`
	Check   check     `cmd:"" help:"List a script's problems and what it would change, without running it."`
	Migrate migrate   `cmd:"" help:"Create the sample MySQL schema, or apply goose migrations of your own."`
	Health  health    `cmd:"" help:"Exit with 0 if the server at --listen is ready."`
	Version version   `cmd:"" help:"Print the version."`
}

type address struct {
	Listen string `default:"127.0.0.1:8080" help:"The server's address."`
}

type serve struct {
	Address    address     `embed:""`
	Data       string      `default:"./data" help:"The folder that holds all state."`
	SQL        []string    `name:"sql" placeholder:"FILE" help:"A script to apply at every start. Repeat it for several."`
	Files      string      `placeholder:"DIR" help:"The folder whose files SQL sent over HTTP may name."`
	MaxDisk    cli.Size    `placeholder:"SIZE" help:"The most that the data folder may hold, such as 10GB."`
	Insecure   bool        `help:"Allow listening beyond loopback, and any Host header."`
	Engine     engineFlags `embed:""`
	LogLevel   slog.Level  `default:"info" help:"debug, info, warn or error."`
	CPUProfile string      `name:"cpu-profile" placeholder:"FILE" help:"Write a CPU profile of the whole run to this file."`
}

func (c *serve) Run(ctx context.Context) error {
	stop, err := cli.ProfileCPU(c.CPUProfile)
	if err != nil {
		return err
	}
	defer stop()
	return c.Engine.with(c.LogLevel, func(config enrich.Config) error {
		config.Dir, config.Files, config.MaxDisk = c.Data, c.Files, int64(c.MaxDisk)
		return cli.Server{Listen: c.Address.Listen, Insecure: c.Insecure, Scripts: c.SQL, Engine: config, Hints: os.Stderr}.Run(ctx)
	})
}

type runScript struct {
	File     string      `arg:"" help:"The script."`
	Engine   engineFlags `embed:""`
	LogLevel slog.Level  `default:"warn" help:"debug, info, warn or error."`
}

func (c *runScript) Run(ctx context.Context) error {
	return c.Engine.with(c.LogLevel, func(config enrich.Config) error {
		return cli.Run(ctx, config, c.File, os.Stdout, os.Stderr)
	})
}

type check struct {
	File string `arg:"" help:"The script."`
	Data string `placeholder:"DIR" help:"A data folder to check it against, which a server may be using."`
}

func (c *check) Run(ctx context.Context) error {
	config := wired(nil, cli.NewLogger(os.Stderr, slog.LevelWarn, "text"))
	config.Dir = c.Data
	return cli.Check(ctx, config, c.File, os.Stdout, os.Stderr)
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
