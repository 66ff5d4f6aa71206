package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/redis"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/internal/cli"
	"github.com/joinery/joinery/internal/fleet"
)

// The flags are declared with cobra because a library that calls methods by reflection keeps
// the linker from dropping unused ones, which makes the binary a third larger.

const (
	defaultMemory = 256 << 20
	// forceRebuild is the one flag with no variable, which would stay set and consent to every later loss too.
	forceRebuild = "force-rebuild"
)

// readEnvironment lets JOINERY_<FLAG> stand for each of a command's flags that is not given.
func readEnvironment(command *cobra.Command) {
	variable := func(flag *pflag.Flag) string {
		return "JOINERY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	}
	flags := command.Flags()
	flags.SortFlags = false
	each := func(visit func(*pflag.Flag)) {
		flags.VisitAll(func(flag *pflag.Flag) {
			if flag.Name != forceRebuild {
				visit(flag)
			}
		})
	}
	each(func(flag *pflag.Flag) { flag.Usage += " ($" + variable(flag) + ")" })
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		each(func(flag *pflag.Flag) {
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

func forceRebuildFlag(flags *pflag.FlagSet, force *bool) {
	flags.BoolVar(force, forceRebuild, false, "consent, this once, to a rebuild that loses rows")
}

// accessFlags takes tokens as plain text, to be checked later, because a flag's own error quotes its value.
func accessFlags(flags *pflag.FlagSet, access *cli.Access) {
	const limited = "; TOKEN:name,name limits it; repeat it, or put ; between several"
	flags.StringArrayVar(&access.AdminTokens, "admin-token", nil, "a bearer `token` that may do everything")
	flags.StringArrayVar(&access.WriteTokens, "write-token", nil, "a `token` that may post events"+limited)
	flags.StringArrayVar(&access.ReadTokens, "read-token", nil, "a `token` that may read"+limited)
	flags.StringVar(&access.AdminTokenFile, "admin-token-file", "", "a `file` of admin tokens, one to a line, which SIGHUP reads again")
	flags.StringVar(&access.WriteTokenFile, "write-token-file", "", "a `file` of write tokens, likewise")
	flags.StringVar(&access.ReadTokenFile, "read-token-file", "", "a `file` of read tokens, likewise")
	flags.StringVar(&access.TLSCert, "tls-cert", "", "a PEM `file` of the certificate chain with which to serve HTTPS")
	flags.StringVar(&access.TLSKey, "tls-key", "", "a PEM `file` of its private key")
	flags.StringSliceVar(&access.Origins, "cors-origin", nil, "an `origin` whose web pages may call the API; repeat it for several")
	flags.StringSliceVar(&access.Hosts, "allow-host", nil, "with no token, a Host `name` to answer besides loopback; repeat it for several")
	flags.BoolVar(&access.Insecure, "insecure", false, "with no token, allow listening beyond loopback, and any Host header")
}

// engineFlags are those that serve and run share.
type engineFlags struct {
	redis           string
	memory          cli.Size
	transactionTime time.Duration
	transactionSize cli.Size
	logLevel        slog.Level
	logFormat       string
}

func (f *engineFlags) declare(flags *pflag.FlagSet, level slog.Level) {
	f.memory, f.transactionSize = defaultMemory, enrich.DefaultMaxTransactionSize
	flags.StringVar(&f.redis, "redis", "", "the `URL` of a Redis in which to cache MySQL tables")
	flags.Var(&f.memory, "memory", "the memory to stay within; state that does not fit is read from disk")
	flags.DurationVar(&f.transactionTime, "max-transaction-time", enrich.DefaultMaxTransactionTime, "how long one post, refresh or batch of a source may work")
	flags.Var(&f.transactionSize, "max-transaction-size", "the most changes that one of those may cause")
	flags.TextVar(&f.logLevel, "log-level", level, "the `level` to log from: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `format` of the log: text or json")
}

// with calls use with the configuration that the flags describe.
func (f *engineFlags) with(data string, use func(enrich.Config) error) error {
	if f.logFormat != "text" && f.logFormat != "json" {
		return fmt.Errorf("--log-format must be text or json, not %q", f.logFormat)
	}
	if f.transactionTime < 0 {
		return fmt.Errorf("--max-transaction-time must be a positive duration, such as 30s, not %s", f.transactionTime)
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
	config.MaxTransactionTime, config.MaxTransactionSize = f.transactionTime, int64(f.transactionSize)
	return use(config)
}

// fleetFlags are those that make a server one of several.
type fleetFlags struct {
	fleet.Settings
	replica bool
	engine  string
}

func (f *fleetFlags) declare(flags *pflag.FlagSet) {
	flags.BoolVar(&f.replica, "replica", false, "be one of several servers that run the same --sql file; needs --redis")
	flags.StringVar(&f.engine, "engine", "embedded", "the `engine` of stateful views: embedded, or flink, which implies --replica")
	flags.StringVar(&f.GatewayURL, "flink-url", "", "the `URL` of Flink's SQL gateway; without it, you submit the job that export prints")
	flags.StringVar(&f.JobManagerURL, "flink-jobmanager-url", "", "the `URL` of Flink's JobManager, if the gateway's address for it does not work from here")
	f.declareTopics(flags)
}

func (f *fleetFlags) declareTopics(flags *pflag.FlagSet) {
	flags.StringVar(&f.Name, "fleet", "", "the `name` that the replicas share in Redis, Kafka and Flink; by default the script's")
	flags.StringVar(&f.Kafka, "kafka", "", "the `brokers` that carry events to Flink; by default those of the script's Kafka tables")
	flags.StringArrayVar(&f.KafkaOptions, "kafka-option", nil, "a security `key=value` for those brokers, such as security.protocol=SSL; repeat it for several")
}

// settings returns nil for a server that stands alone.
func (f *fleetFlags) settings(redis string, scripts int) (*fleet.Settings, error) {
	f.Flink, f.Redis = f.engine == "flink", redis
	switch {
	case !f.Flink && f.engine != "embedded":
		return nil, fmt.Errorf("--engine must be embedded or flink, not %q", f.engine)
	case !f.Flink && (f.GatewayURL+f.JobManagerURL+f.Kafka != "" || len(f.KafkaOptions) > 0):
		return nil, errors.New("--flink-url, --flink-jobmanager-url, --kafka and --kafka-option need --engine flink")
	case !f.Flink && !f.replica && f.Name != "":
		return nil, errors.New("--fleet needs --replica or --engine flink")
	case !f.Flink && !f.replica:
		return nil, nil
	case redis == "":
		return nil, errors.New("replicas share dimensions and idempotency keys through Redis; add --redis URL")
	case scripts != 1:
		return nil, errors.New("replicas run one script, which each must have; give --sql FILE once")
	}
	return &f.Settings, nil
}
