package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/cli"
)

// The flags are declared with cobra because a library that calls methods by reflection keeps
// the linker from dropping unused ones, which makes the binary a third larger.

const defaultMemory = 256 << 20

// readEnvironment lets JOINERY_<FLAG> stand for each of a command's flags that is not given.
func readEnvironment(command *cobra.Command) {
	variable := func(flag *pflag.Flag) string {
		return "JOINERY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.VisitAll(func(flag *pflag.Flag) { flag.Usage += " ($" + variable(flag) + ")" })
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		flags.VisitAll(func(flag *pflag.Flag) {
			if value := os.Getenv(variable(flag)); value != "" && !flag.Changed && err == nil {
				if err = flags.Set(flag.Name, value); err != nil {
					err = fmt.Errorf("$%s: %w", variable(flag), err)
				}
			}
		})
		return err
	}
}

func listenFlag(flags *pflag.FlagSet, address *string) {
	flags.StringVar(address, "listen", cli.DefaultAddress, "the server's `address`")
}

// accessFlags takes tokens as plain text, to be checked later, because a flag's own error quotes its value.
func accessFlags(flags *pflag.FlagSet, access *cli.Access) {
	const limited = "; TOKEN:name,name limits it; repeat it, or put ; between several"
	flags.StringArrayVar(&access.AdminTokens, "admin-token", nil, "a bearer `token` that may do everything")
	flags.StringArrayVar(&access.WriteTokens, "write-token", nil, "a `token` that may post events"+limited)
	flags.StringArrayVar(&access.ReadTokens, "read-token", nil, "a `token` that may read"+limited)
	flags.StringVar(&access.TLSCert, "tls-cert", "", "a PEM `file` of the certificate chain with which to serve HTTPS")
	flags.StringVar(&access.TLSKey, "tls-key", "", "a PEM `file` of its private key")
	flags.StringSliceVar(&access.Origins, "cors-origin", nil, "an `origin` whose web pages may call the API; repeat it for several")
	flags.StringSliceVar(&access.Hosts, "allow-host", nil, "with no token, a Host `name` to answer besides loopback; repeat it for several")
	flags.BoolVar(&access.Insecure, "insecure", false, "with no token, allow listening beyond loopback, and any Host header")
}

// engineFlags are those that serve and run share.
type engineFlags struct {
	redis     string
	memory    cli.Size
	logLevel  slog.Level
	logFormat string
}

func (f *engineFlags) declare(flags *pflag.FlagSet, level slog.Level) {
	f.memory = defaultMemory
	flags.StringVar(&f.redis, "redis", "", "the `URL` of a Redis in which to cache MySQL tables")
	flags.Var(&f.memory, "memory", "the memory to stay within; state that does not fit is read from disk")
	flags.TextVar(&f.logLevel, "log-level", level, "the `level` to log from: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `format` of the log: text or json")
}

// with calls use with the configuration that the flags describe.
func (f *engineFlags) with(data string, use func(enrich.Config) error) error {
	if f.logFormat != "text" && f.logFormat != "json" {
		return fmt.Errorf("--log-format must be text or json, not %q", f.logFormat)
	}
	cli.TuneRuntime(f.memory)
	var cache dimension.Cache
	if f.redis != "" {
		opened, err := redis.Open(f.redis)
		if err != nil {
			return fmt.Errorf("--redis: %w", err)
		}
		defer opened.Close()
		cache = opened
		if data != "" {
			cache = opened.WithNotes(filepath.Join(data, "redis"))
		}
	}
	config := wired(cache, cli.NewLogger(os.Stderr, f.logLevel, f.logFormat))
	config.Dir, config.Memory = data, int64(f.memory)
	return use(config)
}
