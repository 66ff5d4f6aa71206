package main

import (
	"errors"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/joinery/joinery/internal/cli"
	"github.com/joinery/joinery/internal/format/decode"
)

var standardStreams = cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}

func remoteFlags(flags *pflag.FlagSet, remote *cli.Remote, role string) {
	flags.StringVar(&remote.URL, "url", "http://"+cli.DefaultAddress, "the server's `URL`")
	flags.StringVar(&remote.Token, "token", "", role+" `token`, if the server has tokens")
}

// arguments refuses too few or too many by showing the command's form.
func arguments(fewest, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < fewest || len(args) > most {
			return errors.New("usage: " + command.UseLine() + "\n\nExamples:\n" + command.Example)
		}
		return nil
	}
}

func sqlCommand() *cobra.Command {
	sql := cli.SQL{Streams: standardStreams}
	command := &cobra.Command{
		Use: "sql", Short: "Run SQL on a running server: in a shell, from -e, or from standard input", Args: arguments(0, 0),
		Example: `  joinery sql
  joinery sql -e 'SELECT * FROM by_city ORDER BY total DESC'
  joinery sql --url https://joinery.example.com < views.sql
  joinery sql -o json -e 'SELECT * FROM enriched' > enriched.ndjson`,
		RunE: func(command *cobra.Command, _ []string) error { return sql.Run(command.Context()) },
	}
	flags := command.Flags()
	flags.StringArrayVarP(&sql.Scripts, "execute", "e", nil, "the `SQL` to run; repeat it for several statements")
	flags.StringVarP(&sql.Output, "output", "o", "table", "the `form` of results: table, or json for an object a line")
	flags.StringVar(&sql.History, "history", "", "the shell's history `file`, or none; by default ~/.joinery_history")
	remoteFlags(flags, &sql.Remote, "an admin")
	return command
}

func applyCommand() *cobra.Command {
	apply := cli.Apply{Streams: standardStreams}
	command := &cobra.Command{
		Use: "apply FILE...", Short: "Make a running server's pipeline as the scripts say, and print the plan", Args: arguments(1, math.MaxInt),
		Example: "  joinery apply shop.sql --dry-run\n  joinery apply tables.sql views.sql",
		RunE:    func(command *cobra.Command, args []string) error { return apply.Run(command.Context(), args) },
	}
	flags := command.Flags()
	flags.BoolVar(&apply.DryRun, "dry-run", false, "print the plan, or every problem, and change nothing")
	forceRebuildFlag(flags, &apply.ForceRebuild)
	remoteFlags(flags, &apply.Remote, "an admin")
	return command
}

func tailCommand() *cobra.Command {
	tail := cli.Tail{Streams: standardStreams}
	command := &cobra.Command{
		Use: "tail VIEW", Short: "Print the rows of a view or table, and then its changes as they happen", Args: arguments(1, 1),
		Example: `  joinery tail by_city
  joinery tail by_city --from now --filter city=Oslo
  joinery tail enriched -n 10 -o json | jq .row`,
	}
	flags := command.Flags()
	flags.StringVar(&tail.From, "from", "", "where to `start`: now, to skip the current rows, or a cursor")
	last := flags.UintP("last", "n", 0, "start with only this `number` of an append-only view's rows")
	flags.StringArrayVar(&tail.Filters, "filter", nil, "keep rows that match `COLUMN=VALUE`; repeat it for several")
	flags.StringVar(&tail.Mode, "mode", "", "the changelog's `mode`: retract, upsert or append")
	flags.StringVarP(&tail.Output, "output", "o", "text", "the `form` of changes: text, or json for an object a line")
	remoteFlags(flags, &tail.Remote, "a read or admin")
	command.RunE = func(command *cobra.Command, args []string) error {
		if flags.Changed("last") {
			tail.Last = last
		}
		return tail.Run(command.Context(), args[0])
	}
	return command
}

func postCommand() *cobra.Command {
	post := cli.Post{Streams: standardStreams, Settings: map[*decode.Setting]string{}}
	command := &cobra.Command{
		Use: "post TABLE [FILE]", Short: "Send a file of events, or standard input, to a table in batches", Args: arguments(1, 2),
		Example: `  joinery post orders orders.csv
  joinery post orders orders.ndjson.gz --on-error skip
  joinery post orders export.csv --charset windows-1252 --date-order dmy
  echo '{"order_id": 1, "user_id": 1, "amount": 12.50}' | joinery post orders`,
		RunE: func(command *cobra.Command, args []string) error {
			return post.Run(command.Context(), args[0], append(args, "-")[1])
		},
	}
	flags := command.Flags()
	flags.StringVar(&post.Format, "format", "", "the file's `format`: "+strings.Join(cli.PostFormats(), ", ")+"; by default its name or its start shows which")
	flags.StringVar(&post.OnError, "on-error", "fail", "the `action` at a bad event: fail, or skip to report it and go on")
	flags.BoolVar(&post.Delete, "delete", false, "delete the rows that have these primary keys")
	flags.IntVar(&post.Batch, "batch", 10_000, "the largest `number` of events in one transaction")
	flags.IntVar(&post.Skip, "skip", 0, "the `number` of records to pass over, to go on after an error")
	flags.StringVar(&post.Key, "key", "", "a `name` for this upload; repeating it within 24 hours takes nothing twice")
	flags.DurationVar(&post.RetryFor, "retry-for", 5*time.Minute, "how long to retry a batch while the server is busy or down")
	for _, setting := range decode.Parameters {
		define := flags.Func
		if setting.Switch {
			define = flags.BoolFunc
		}
		define(cli.FlagName(setting), setting.Help, func(value string) error {
			post.Settings[setting] = value
			return nil
		})
	}
	remoteFlags(flags, &post.Remote, "a write or admin")
	return command
}
