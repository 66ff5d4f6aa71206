// Command with starts private servers, runs a command that finds them in its environment, and stops them:
//
//	with [-database NAME] SERVER,SERVER… COMMAND [ARGUMENT…]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/joinery/joinery/internal/testservices"
)

func main() {
	database := flag.String("database", "", "create this MariaDB database, and pass on its URL and accounts")
	flag.Parse()
	if flag.NArg() < 2 {
		fmt.Fprintln(os.Stderr, "usage: with [-database NAME] SERVER,SERVER… COMMAND [ARGUMENT…]")
		os.Exit(2)
	}
	err := run(strings.Split(flag.Arg(0), ","), *database, flag.Args()[1:])
	testservices.StopAll()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(servers []string, database string, command []string) error {
	settings, err := testservices.Share(servers...)
	if err != nil {
		return err
	}
	if database != "" {
		db, err := testservices.NamedMariaDB(database)
		if err != nil {
			return err
		}
		settings = append(settings, "DATABASE_URL="+db.URL(),
			"DATABASE_READER="+db.Reader.Username, "DATABASE_READER_PASSWORD="+db.Reader.Password,
			"DATABASE_WRITER="+db.Writer.Username, "DATABASE_WRITER_PASSWORD="+db.Writer.Password)
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), settings...), os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	// The servers must outlast the command's own shutdown.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for received := range signals {
			if received == syscall.SIGTERM { // a terminal sends its interrupt to the command itself
				_ = cmd.Process.Signal(received)
			}
		}
	}()
	return cmd.Wait()
}
