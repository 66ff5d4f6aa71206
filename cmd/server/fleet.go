package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/joinery/joinery/internal/fleet"
)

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
