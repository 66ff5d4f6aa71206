// Command server is the joinery binary.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // the container image has no zone files

	"github.com/spf13/cobra"

	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := serveCommand()
	root.Use, root.Args, root.SilenceUsage, root.SilenceErrors = "joinery", nil, true, true
	root.Long = "Joinery joins events posted over HTTP to cached MySQL tables, and streams the results.\nWith no command, it serves."
	root.Example = "  joinery demo\n  joinery --sql shop.sql\n  joinery post orders orders.csv\n  joinery tail by_city\n  joinery sql"
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\n%s --help lists the flags", err, command.CommandPath())
	})
	root.AddCommand(serveCommand(), demoCommand(), sqlCommand(), applyCommand(), tailCommand(), postCommand(),
		runCommand(), checkCommand(), testCommand(), exportCommand(), migrateCommand(), backupCommand(), restoreCommand(), healthCommand(), versionCommand())
	for _, command := range append(root.Commands(), root) {
		readEnvironment(command)
	}
	if len(os.Args) == 2 && os.Args[1] == "--version" { // not a flag, or $JOINERY_VERSION would set it
		root.SetArgs([]string{"version"})
	}
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serveCommand() *cobra.Command {
	var (
		server               = cli.Server{Hints: os.Stderr}
		engine               engineFlags
		fleet                fleetFlags
		data, files, profile string
		maxDisk              cli.Size
	)
	command := &cobra.Command{
		Use: "serve", Short: "Serve pipelines over HTTP; this is the default command", Args: arguments(0, 0),
		Example: "  joinery --sql shop.sql\n  joinery serve --data /var/lib/joinery --sql shop.sql --redis redis://localhost:6379",
	}
	flags := command.Flags()
	listenFlag(flags, &server.Listen)
	flags.StringVar(&data, "data", "./data", "the `folder` that holds all state")
	flags.StringSliceVar(&server.Scripts, "sql", nil, "a script `file` to apply at every start and SIGHUP; repeat it for several")
	flags.StringVar(&files, "files", "", "the `folder` whose files SQL sent over HTTP may name")
	flags.Var(&maxDisk, "max-disk", "the most that the data folder may hold, such as 10GB")
	accessFlags(flags, &server.Access)
	flags.StringVar(&profile, "cpu-profile", "", "write a CPU profile of the whole run to this `file`")
	engine.declare(flags, slog.LevelInfo)
	fleet.declare(flags)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		// This comes first and is never undone, so that a SIGHUP ends neither a start nor a drain.
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		server.Reload = hangups
		if server.Fleet, err = fleet.settings(engine.redis, len(server.Scripts)); err != nil {
			return err
		}
		stop, err := cli.ProfileCPU(profile)
		if err != nil {
			return err
		}
		defer stop()
		if engine.logFormat == "json" { // a program reads that log
			server.Hints = io.Discard
		}
		return engine.with(data, func(config enrich.Config) error {
			config.Files, config.MaxDisk = files, int64(maxDisk)
			server.Engine = config
			return server.Run(command.Context())
		})
	}
	return command
}

func demoCommand() *cobra.Command {
	demo := cli.Demo{Out: os.Stdout}
	command := &cobra.Command{
		Use: "demo", Short: "Serve an example shop, feed it orders, and keep nothing", Args: cobra.NoArgs,
		Example: "  joinery demo\n  joinery demo --listen 127.0.0.1:9000 --rate 1000",
		RunE: func(command *cobra.Command, _ []string) error {
			engine := engineFlags{memory: defaultMemory, logLevel: slog.LevelWarn, logFormat: "text"}
			return engine.with("", func(config enrich.Config) error {
				demo.Engine = config
				return demo.Run(command.Context())
			})
		},
	}
	command.Flags().StringVar(&demo.Listen, "listen", "", "the server's `address`; by default "+cli.DefaultAddress+", or a free port if that is taken")
	command.Flags().IntVar(&demo.Rate, "rate", 2, "the `number` of orders to post each second; with 0 it posts none and moves no user")
	return command
}

func runCommand() *cobra.Command {
	var engine engineFlags
	command := &cobra.Command{
		Use: "run FILE...", Short: "Run scripts to their end, print their results, and keep nothing", Args: arguments(1, math.MaxInt),
		Example: "  joinery run report.sql",
		RunE: func(command *cobra.Command, args []string) error {
			return engine.with("", func(config enrich.Config) error {
				return cli.Run(command.Context(), config, args, os.Stdout, os.Stderr)
			})
		},
	}
	engine.declare(command.Flags(), slog.LevelWarn)
	return command
}

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "check FILE...", Short: "List the problems of scripts and what they would change, without running them", Args: arguments(1, math.MaxInt),
		Example: "  joinery check shop.sql\n  joinery check --data ./data tables.sql views.sql",
	}
	data := command.Flags().String("data", "", "a data `folder` to check them against, which a server may be using")
	var force bool
	forceRebuildFlag(command.Flags(), &force)
	command.RunE = func(command *cobra.Command, args []string) error {
		config := wired(nil, cli.NewLogger(os.Stderr, slog.LevelWarn, "text"))
		config.Dir = *data
		return cli.Check(command.Context(), config, args, force, os.Stdout, os.Stderr)
	}
	return command
}

func exportCommand() *cobra.Command {
	var topics fleetFlags
	command := &cobra.Command{
		Use: "export --flink FILE", Short: "Print the Flink job that --engine flink makes of a script", Args: arguments(1, 1),
		Example: "  joinery export --flink shop.sql > job.sql\n  joinery export --flink --kafka kafka:9092 --fleet shop shop.sql",
	}
	command.Flags().BoolVar(&topics.Flink, "flink", false, "print it as Flink SQL, which is the only form")
	topics.declareTopics(command.Flags())
	command.RunE = func(command *cobra.Command, args []string) error {
		if !topics.Flink {
			return errors.New("say what to export: joinery export --flink FILE")
		}
		return cli.Export(command.Context(), topics.Settings, wired(nil, cli.NewLogger(os.Stderr, slog.LevelWarn, "text")), args[0], os.Stdout, os.Stderr)
	}
	return command
}

func migrateCommand() *cobra.Command {
	var migration cli.Migration
	command := &cobra.Command{
		Use: "migrate", Short: "Create the sample MySQL schema, or apply goose migrations of your own", Args: cobra.NoArgs,
		Example: "  joinery migrate --url jdbc:mysql://localhost:3306/shop --username root",
		RunE:    func(command *cobra.Command, _ []string) error { return migration.Run(command.Context(), os.Stdout) },
	}
	flags := command.Flags()
	flags.StringVar(&migration.URL, "url", "", "the database, as a JDBC `URL`")
	flags.StringVar(&migration.Username, "username", "", "an `account` that may create tables")
	flags.StringVar(&migration.Password, "password", "", "its `password`")
	flags.StringVar(&migration.Dir, "dir", "", "a `folder` of goose migrations to apply instead of the sample")
	cobra.CheckErr(cmp.Or(command.MarkFlagRequired("url"), command.MarkFlagRequired("username")))
	return command
}

func backupCommand() *cobra.Command {
	var (
		remote     cli.Remote
		adminToken string
		tokenGiven bool
	)
	command := &cobra.Command{
		Use: "backup FILE", Short: "Save a running server's state to a file", Args: arguments(1, 1),
		Example: "  joinery backup monday.tar --url http://127.0.0.1:8080",
		// This runs before the environment is read: --token beats both variables, but $JOINERY_TOKEN may be a lesser token.
		PersistentPreRun: func(command *cobra.Command, _ []string) { tokenGiven = command.Flags().Changed("token") },
		RunE: func(command *cobra.Command, args []string) error {
			if adminToken != "" && !tokenGiven {
				remote.Token = adminToken
			}
			return cli.Backup(command.Context(), remote, args[0], os.Stdout)
		},
	}
	remoteFlags(command.Flags(), &remote, "an admin")
	command.Flags().StringVar(&adminToken, "admin-token", "", "the same `token`, under the server's name for it")
	return command
}

func restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "restore FILE", Short: "Make a new data folder from a backup", Args: arguments(1, 1),
		Example: "  joinery restore monday.tar --data ./data",
	}
	data := command.Flags().String("data", "./data", "the `folder` to make, which must be empty or absent")
	command.RunE = func(_ *cobra.Command, args []string) error { return cli.Restore(args[0], *data, os.Stdout) }
	return command
}

func healthCommand() *cobra.Command {
	var listen, certificate string
	command := &cobra.Command{
		Use: "health", Short: "Exit with 0 if the server at --listen is ready", Args: cobra.NoArgs,
		Example: "  joinery health\n  joinery health --listen 127.0.0.1:9000",
		RunE: func(command *cobra.Command, _ []string) error {
			return cli.Health(command.Context(), listen, certificate != "")
		},
	}
	listenFlag(command.Flags(), &listen)
	command.Flags().StringVar(&certificate, "tls-cert", "", "the server's certificate `file`, if it has one; HTTPS is then tried first")
	return command
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Example: "  joinery version",
		Run:     func(*cobra.Command, []string) { fmt.Println(cli.Version()) },
	}
}
