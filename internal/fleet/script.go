package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich"
	"github.com/joinery/joinery/enrich/replicated"
	"github.com/joinery/joinery/internal/replica"
	"github.com/joinery/joinery/internal/secret"
)

const serversProperty = "properties.bootstrap.servers"

// kafkaProperties returns the options, unexpanded, that reach the cluster for the fleet's own topics.
func (s Settings) kafkaProperties(split *replica.Split) (map[string]string, error) {
	properties := map[string]string{serversProperty: s.Kafka}
	if s.Kafka == "" {
		if len(split.Clusters) == 0 || slices.ContainsFunc(split.Clusters, func(c map[string]string) bool { return c[serversProperty] != split.Clusters[0][serversProperty] }) {
			return nil, errors.New("events reach Flink through Kafka, and the script does not name one cluster; choose it with --kafka HOST:PORT")
		}
		properties = maps.Clone(split.Clusters[0])
	}
	for _, option := range s.KafkaOptions {
		key, value, ok := strings.Cut(option, "=")
		if !ok {
			return nil, errors.New("--kafka-option must have the form key=value, such as security.protocol=SSL")
		}
		properties["properties."+strings.TrimPrefix(key, "properties.")] = value
	}
	return properties, nil
}

// loginModule finds the classes that Flink's SQL connector has under another name.
var loginModule = regexp.MustCompile(`^\s*org\.apache\.kafka\.`)

// expand replaces each ${NAME} in some options, and adds their secrets to a set.
func expand(written map[string]string, secrets *secret.Set) (expanded map[string]string, err error) {
	expanded = map[string]string{}
	for key, value := range written {
		if expanded[key], err = secrets.Expand(key, value, true); err != nil {
			return nil, fmt.Errorf("option '%s' %w", key, err)
		}
	}
	return expanded, nil
}

// jobText is a job as Flink takes it.
type jobText struct {
	settings    map[string]string
	definitions []string
	// inserts is the statement set, without its first word. It is empty if there is nothing to run.
	inserts string
}

// writeJob leaves each ${NAME} as it is if secrets is nil.
func writeJob(fleet string, job *replica.Job, kafka map[string]string, secrets *secret.Set) (text jobText, err error) {
	text.settings = map[string]string{
		"pipeline.name":                    "joinery " + fleet,
		"execution.checkpointing.interval": "1 s", // results are committed, and so seen, at each
		"execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
	}
	maps.Copy(text.settings, job.Settings)
	for _, table := range job.Tables {
		options := maps.Clone(table.Options)
		if table.Own {
			maps.Copy(options, kafka)
		}
		if secrets != nil {
			if options, err = expand(options, secrets); err != nil {
				return text, err
			}
		}
		adaptSecurity(options)
		text.definitions = append(text.definitions, table.Head+" "+replica.With(options))
	}
	text.definitions = append(text.definitions, job.Views...)
	if len(job.Inserts) > 0 {
		text.inserts = "STATEMENT SET BEGIN\n" + strings.Join(job.Inserts, ";\n") + ";\nEND"
	}
	return text, nil
}

// adaptSecurity adds what Flink's Kafka client needs and Joinery's does not: shaded class names, and PEM as the store type.
func adaptSecurity(options map[string]string) {
	const jaas = "properties.sasl.jaas.config"
	if config, ok := options[jaas]; ok {
		options[jaas] = loginModule.ReplaceAllString(config, "org.apache.flink.kafka.shaded.org.apache.kafka.")
	}
	for _, store := range []string{"properties.ssl.truststore.", "properties.ssl.keystore."} {
		if len(connector.NewOptions(options).Keys(store)) > 0 {
			options[store+"type"] = "PEM"
		}
	}
}

func (t jobText) String() string {
	var script strings.Builder
	for _, key := range slices.Sorted(maps.Keys(t.settings)) {
		fmt.Fprintf(&script, "SET %s;\n", replica.Setting(key, t.settings[key]))
	}
	for _, statement := range t.definitions {
		fmt.Fprintf(&script, "\n%s;\n", statement)
	}
	fmt.Fprintf(&script, "\nEXECUTE %s;\n", t.inserts)
	return script.String()
}

// Export returns a script's Flink job as SQL, with each ${NAME} left as it is, and warnings about it.
func Export(ctx context.Context, settings Settings, config enrich.Config, script enrich.Script) (string, []string, error) {
	name, err := settings.nameFor(script)
	if err != nil {
		return "", nil, err
	}
	split, err := replicated.Split(ctx, config, script, name)
	if err != nil {
		return "", nil, err
	}
	if len(split.Job.Inserts) == 0 {
		return "", nil, errors.New("it has no stateful view and no INSERT, so there is nothing for Flink to run")
	}
	kafka, err := settings.kafkaProperties(split)
	if err != nil {
		return "", nil, err
	}
	text, err := writeJob(name, &split.Job, kafka, nil)
	return text.String(), split.Warnings, err
}

// With Flink, a data folder holds only copies: flink/HASH, for each version of the script, has that version's split
// and the engine's folder. The split is kept so that a restart needs nothing from MySQL.

// splitFormat is raised when a stored split must be made again.
const splitFormat = 2

func digest(parts ...string) string { return replica.Digest(parts...)[:16] }

// loadSplit returns the split of a script, and the folder for its engine.
func loadSplit(ctx context.Context, config enrich.Config, script enrich.Script, fleet string) (string, *replica.Split, error) {
	if _, err := os.Stat(filepath.Join(config.Dir, "joinery.json")); err == nil {
		return "", nil, fmt.Errorf("%s holds a server's own events and state, which do not move to Flink; give --data a new folder", config.Dir)
	}
	version := filepath.Join(config.Dir, "flink", digest(fmt.Sprint(splitFormat), fleet, script.SQL))
	path, folder := filepath.Join(version, "split.json"), filepath.Join(version, "engine")
	var split *replica.Split
	if stored, err := os.ReadFile(path); err == nil && json.Unmarshal(stored, &split) == nil && split != nil {
		return folder, split, nil
	}
	split, err := replicated.Split(ctx, config, script, fleet)
	if err != nil {
		return "", nil, err
	}
	stored, err := json.Marshal(split)
	if err == nil { // an engine whose split was lost in a crash may have other columns
		err = os.RemoveAll(version)
	}
	if err == nil {
		err = os.MkdirAll(version, 0o700)
	}
	if err == nil {
		err = os.WriteFile(path, stored, 0o600)
	}
	return folder, split, err
}

func removeOtherSplits(engineFolder string, logger *slog.Logger) {
	version := filepath.Dir(engineFolder)
	entries, _ := os.ReadDir(filepath.Dir(version))
	for _, entry := range entries {
		other := filepath.Join(filepath.Dir(version), entry.Name())
		if _, err := os.Stat(filepath.Join(other, "split.json")); err != nil || other == version {
			continue
		}
		if err := os.RemoveAll(other); err != nil {
			logger.Warn("cannot remove the copies made for an earlier script", "error", err)
		}
	}
}
