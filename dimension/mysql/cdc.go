package mysql

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/jdbc"
)

const (
	cdcConnector = "mysql-cdc"
	// defaultRescanInterval lies between the full comparisons that find what leaves no trace in the binlog.
	defaultRescanInterval = 10 * time.Minute
	propertyPrefix        = "jdbc.properties."
)

func openCDC(def connector.Definition, cache dimension.Cache) (connector.Table, error) {
	options, logger := def.Options, cmp.Or(def.Logger, slog.Default())
	at, ids := readCDCOptions(options)
	if _, set := options.Lookup("query"); set {
		options.Fail("query", "cannot be followed in the binlog; use 'table-name', or 'connector' = 'jdbc'")
	}
	t, id, err := newTable(def, at)
	if err != nil {
		return connector.Table{}, err
	}
	if t.schedule.Never {
		options.Fail("refresh-interval", "cannot be 'never' for a table that follows the binlog; 'manual' turns off the periodic rescans")
	} else if _, set := options.Lookup("refresh-interval"); !set {
		t.schedule.Interval = defaultRescanInterval
	}
	log, err := binlogs.acquire(at, ids, logger)
	if err != nil {
		return connector.Table{}, errors.Join(err, t.Close())
	}
	if cached, lookedUp := t.readLookup(options, cache, id, logger).(*lookup); lookedUp {
		t.byKey = true
		return connector.Table{Lookup: newFedLookup(cached, log, logger), Metadata: metadataKeys}, nil
	}
	return connector.Table{Dimension: newFedTable(t, log, id), Metadata: metadataKeys}, nil
}

var (
	// These tune how Flink CDC splits its first scan and keeps its connections. Times are read in UTC whatever the zone.
	cdcTuningOptions = []string{
		"server-time-zone", "scan.incremental.snapshot.enabled", "scan.incremental.snapshot.chunk.size",
		"scan.incremental.snapshot.chunk.key-column", "scan.incremental.snapshot.backfill.skip",
		"scan.incremental.snapshot.unbounded-chunk-first.enabled", "scan.incremental.close-idle-reader.enabled",
		"scan.snapshot.fetch.size", "scan.newly-added-table.enabled", "chunk-meta.group.size",
		"chunk-key.even-distribution.factor.lower-bound", "chunk-key.even-distribution.factor.upper-bound",
		"split-key.even-distribution.factor.lower-bound", "split-key.even-distribution.factor.upper-bound",
		"connect.max-retries", "connection.pool.size", "heartbeat.interval",
		"debezium.snapshot.locking.mode", "debezium.min.row.count.to.stream.results",
	}
	// cdcAddressOptions is what a monitor hands on to its tables, with the JDBC properties.
	cdcAddressOptions = []string{"hostname", "port", "database-name", "server-id", "connect.timeout"}
)

func readCDCOptions(options *connector.Options) (jdbc.Endpoint, replicaIDs) {
	if mode := options.String("scan.startup.mode", "initial"); !strings.EqualFold(mode, "initial") {
		options.Fail("scan.startup.mode", "is '%s', but a table always holds every row, so it must be 'initial'", mode)
	}
	options.Ignore(cdcTuningOptions...)
	for _, prefix := range []string{"debezium.", "scan.startup.", "scan.read-changelog-", "scan.parse.", "use.legacy."} {
		for _, key := range options.Keys(prefix) {
			options.Lookup(key)
			if key != "scan.startup.mode" && !slices.Contains(cdcTuningOptions, key) {
				options.Unsupported(key, "is not supported, and ignoring it could change the rows; remove it")
			}
		}
	}
	at := readCDCEndpoint(options)
	at.Database = options.String("database-name", at.Database)
	at.ConnectTimeout = cmp.Or(options.Duration("connect.timeout", 0), at.ConnectTimeout)
	return at, readReplicaIDs(options)
}

// readCDCEndpoint takes either a 'url', or Flink CDC's options, from which it makes one.
func readCDCEndpoint(options *connector.Options) jdbc.Endpoint {
	if _, set := options.Lookup("url"); set {
		for _, key := range append(options.Keys(propertyPrefix), "hostname", "port") {
			if _, set := options.Lookup(key); set {
				options.Fail(key, "cannot be set together with 'url'; remove one")
			}
		}
		return jdbc.ReadOptions(options)
	}
	host, port := options.Required("hostname"), options.Int("port", 3306, 1, 65535)
	if strings.ContainsAny(host, "/?#@,() ") || strings.Count(host, ":") == 1 {
		options.Fail("hostname", "must be one host's name or address, with the port in 'port'")
	}
	options.Required("database-name")
	properties := url.Values{}
	for _, key := range options.Keys(propertyPrefix) {
		properties.Set(strings.TrimPrefix(key, propertyPrefix), options.String(key, ""))
	}
	address := net.JoinHostPort(strings.Trim(host, "[]"), strconv.FormatInt(port, 10))
	inner := connector.NewOptions(map[string]string{
		"url":      "jdbc:mysql://" + address + "?" + properties.Encode(),
		"username": options.Required("username"), "password": options.String("password", ""),
	})
	inner.ResolvePath = options.ResolvePath
	at := jdbc.ReadOptions(inner)
	warnings, err := inner.Check()
	if err != nil {
		options.Fail(propertyPrefix+"*", "%s", strings.TrimPrefix(err.Error(), "option 'url' "))
	}
	for _, warning := range warnings {
		warning.Text = strings.Replace(warning.Text, "'url'", "'"+propertyPrefix+"*'", 1)
		options.Warn(warning)
	}
	return at
}

// replicaIDs is the range from which a connection to the binlog takes its id.
type replicaIDs struct{ low, high uint32 }

func readReplicaIDs(options *connector.Options) replicaIDs {
	text, set := options.Lookup("server-id")
	if !set {
		return replicaIDs{1 << 30, 1<<31 - 1}
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(first), 10, 32)
	high, highErr := strconv.ParseUint(strings.TrimSpace(last), 10, 32)
	if lowErr != nil || highErr != nil || low == 0 || low > high {
		options.Fail("server-id", "is '%s', but must be a number from 1 to 4294967295, or a range such as '5400-5408'", text)
		return replicaIDs{1, 1}
	}
	return replicaIDs{uint32(low), uint32(high)}
}
