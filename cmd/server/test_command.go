package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/joinery/joinery/enrich/pipetest"
)

// A build can tell a test that failed from tests that never ran.
const exitFailed, exitBadUsage = 1, 2

func testCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "test FILE…", Short: "Test pipelines against fixture rows, with no server or other system",
		Long: `Test pipelines against fixture rows, with no server or other system.
A folder stands for the .test files in it and below it. Such a file reads like this:

  script shop.sql

  table users
    id | user_name | city
    1  | Ann       | Oslo

  case an order counts for its user's city
    post orders
      {"order_id": 1, "user_id": 1, "amount": 12.50}
    expect by_city
      city | total
      Oslo | 12.50

Other steps are update, delete, wait, end, sql, apply, "expect changes in" and "expect no rows in".
It exits with 1 if a case fails, and with 2 if it is used wrongly.`,
		Example: "  joinery test shop.test\n  joinery test .",
	}
	badUsage := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(exitBadUsage)
		}
	}
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		badUsage(command.Parent().FlagErrorFunc()(command, err))
		return nil
	})
	command.RunE = func(command *cobra.Command, args []string) error {
		badUsage(arguments(1, math.MaxInt)(command, args))
		files, err := pipetest.Find(args...)
		badUsage(err)
		err = pipetest.Run(command.Context(), wired(nil, slog.New(slog.DiscardHandler)), os.Stdout, files...)
		if errors.Is(err, pipetest.ErrFailed) { // the summary has said so
			os.Exit(exitFailed)
		}
		return err
	}
	return command
}
