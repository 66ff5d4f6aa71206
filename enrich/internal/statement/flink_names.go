package statement

import (
	"errors"
	"slices"
	"strings"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
)

// The names here are Flink's, so that a script which uses one is told that Joinery lacks it, and not that it is a typo.

var (
	// tuningPrefixes start the settings that cannot change a result.
	tuningPrefixes = strings.Fields(`akka. blob. classloader. cleanup-strategy client. cluster. env. execution. external-resource
		fs. heartbeat. high-availability historyserver. io. job. job-event. job-result-store. jobmanager. jobstore. kubernetes. metrics.
		parallelism. pekko. pipeline. python. resourcemanager. rest. restart-strategy s3. security. slot. slotmanager. sql-client.
		sql-gateway. state. task. taskmanager. traces. web. yarn.
		table.optimizer. table.display. table.dml-sync table.dynamic-table-options. table.generated-code. table.plan. table.resources.
		table.catalog-modification. table.catalog-store. table.rtas-ctas. materialized-table.
		table.exec.async- table.exec.deduplicate. table.exec.delta-join. table.exec.disabled-operators table.exec.interval-join.
		table.exec.local-hash-agg. table.exec.mini-batch. table.exec.operator-fusion-codegen. table.exec.rank. table.exec.resource.
		table.exec.shuffle-mode table.exec.simplify-operator-name-enabled table.exec.sink.keyed-shuffle table.exec.sink.rowtime-inserter
		table.exec.sink.upsert-materialize table.exec.sort.async-merge-enabled table.exec.sort.max-num-file-handles table.exec.spill-
		table.exec.source.cdc-events-duplicate
		table.exec.uid. table.exec.unbounded-over. table.exec.window-agg.`)

	// fixedSettings can change a result. Each is given with the one value that describes Joinery.
	fixedSettings = map[string]string{
		"table.builtin-catalog-name":                 catalog.DefaultCatalog,
		"table.builtin-database-name":                catalog.DefaultDatabase,
		"table.column-expansion-strategy":            "",
		"table.exec.emit.allow-lateness":             "0 ms",
		"table.exec.emit.early-fire.delay":           "",
		"table.exec.emit.early-fire.enabled":         "false",
		"table.exec.emit.late-fire.delay":            "",
		"table.exec.emit.late-fire.enabled":          "false",
		"table.exec.legacy-cast-behaviour":           "DISABLED",
		"table.exec.sink.nested-constraint-enforcer": "IGNORE",
		"table.exec.sink.not-null-enforcer":          "ERROR",
		"table.exec.sink.type-length-enforcer":       "IGNORE",
		"table.exec.sort.default-limit":              "-1",
		"table.exec.sort.non-temporal.enabled":       "false",
		"table.legacy-nested-row-nullability":        "false",
		"table.sql-dialect":                          "default",
	}

	// flinkConnectors are those of Flink and its sister projects.
	flinkConnectors = strings.Fields(`bigquery cassandra clickhouse db2-cdc doris dynamodb elasticsearch-6 elasticsearch-7 elasticsearch-8
		faker firehose fluss hbase-1.4 hbase-2.2 hive hudi iceberg kinesis kudu mongodb mongodb-cdc nexmark oceanbase-cdc opensearch
		opensearch-2 oracle-cdc paimon postgres-cdc prometheus pubsub pulsar rabbitmq rocketmq sqlserver-cdc starrocks tidb-cdc
		upsert-pulsar vitess-cdc`)

	flinkFormats = strings.Fields(`avro avro-confluent canal-json compact csv debezium-avro-confluent debezium-json json maxwell-json
		ogg-json orc parquet protobuf raw sequence-file`)

	joineryFormats = strings.Fields("canal-json csv debezium-json json raw")
	flinkDialects  = strings.Fields("crate db2 derby oceanbase oracle postgresql sqlserver trino")

	// flinkOptionPrefixes start the table options of Flink's connectors that no connector here takes in full.
	flinkOptionPrefixes = strings.Fields(`auto-compaction compaction. partition. sink.partition-commit. sink.rolling-policy.
		sink.shuffle-by-partition. source.monitor-interval source.path.regex-pattern source.report-statistics`)
)

func HasAnyPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func IsTuningSetting(key string) bool { return HasAnyPrefix(key, tuningPrefixes) }

// explainOption places a fault in a table's options, and names what is valid in Flink as unsupported.
func (c tableChange) explainOption(err error) error {
	bad, ok := errors.AsType[*connector.OptionError](err)
	if !ok {
		return err
	}
	placed := problem.From(placeOption(err, c.options), problem.BadSQL)
	refuse := func(key, feature string) error {
		refusal := problem.From(placeOption(&connector.OptionError{Key: key, Detail: feature + " is not supported"}, c.options), "")
		refusal.Code = problem.Unsupported
		return refusal
	}
	name := c.Options.Get("connector")
	if bad.Key == "connector" && slices.Contains(flinkConnectors, name) {
		return refuse(bad.Key, "the connector '"+name+"'")
	}
	// A format's own options are found unknown before the format is.
	for _, key := range []string{"format", "key.format", "value.format"} {
		format := c.Options.Get(key)
		ownOption := strings.HasPrefix(bad.Key, strings.TrimSuffix(key, "format")+format+".") && !slices.Contains(joineryFormats, format)
		if slices.Contains(flinkFormats, format) && (ownOption || (bad.Key == key && bad.Kind == connector.UnknownChoice)) {
			return refuse(key, "the format '"+format+"' for this '"+name+"' table")
		}
	}
	scheme, _, _ := strings.Cut(strings.TrimPrefix(c.Options.Get("url"), "jdbc:"), ":")
	switch {
	case bad.Key == "url" && slices.Contains(flinkDialects, scheme):
		return refuse(bad.Key, "the JDBC dialect '"+scheme+"'")
	case bad.Kind == connector.UnknownOption && HasAnyPrefix(bad.Key, flinkOptionPrefixes):
		return refuse(bad.Key, "the option '"+bad.Key+"'")
	case bad.Kind == connector.UnsupportedOption:
		placed.Code = problem.Unsupported
	}
	return placed
}
