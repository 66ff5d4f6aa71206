package mysql

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/dimension/internal/partial"
	"github.com/joinery/joinery/dimension/mysql/internal/cdc"
	"github.com/joinery/joinery/dimension/mysql/internal/lookup"
	"github.com/joinery/joinery/dimension/mysql/internal/table"
	"github.com/joinery/joinery/internal/jdbc"
)

const (
	cdcConnector = "mysql-cdc"
	// defaultRescanInterval lies between the full comparisons that find what leaves no trace in the binlog.
	defaultRescanInterval = 10 * time.Minute
	propertyPrefix        = "jdbc.properties."
)

func openCDC(def connector.Definition, cache dimension.Cache) (connector.Table, error) {
	options := def.Options
	at, ids := readCDCOptions(options)
	if _, set := options.Lookup("query"); set {
		options.Fail("query", "cannot be followed in the binlog; use 'table-name', or 'connector' = 'jdbc'")
	}
	r, err := openReader(def, at)
	if err != nil {
		return connector.Table{}, err
	}
	if r.schedule.Never {
		options.Fail("refresh-interval", "cannot be 'never' for a table that follows the binlog; 'manual' turns off the periodic rescans")
	} else if _, set := options.Lookup("refresh-interval"); !set {
		r.schedule.Interval = defaultRescanInterval
	}
	log, err := cdc.OpenLog(def, at, ids)
	if err != nil {
		return connector.Table{}, errors.Join(err, r.client.Close())
	}
	caching := partial.ReadOptions(options, r.schedule)
	if caching.LookedUp {
		cached := lookup.New(r.client, r.source, caching.Policy, cache, r.id, r.logger)
		return connector.Table{Lookup: cdc.NewLookup(cached, log, r.logger), Metadata: table.MetadataKeys}, nil
	}
	return connector.Table{Dimension: cdc.NewTable(r.newCopy(def, caching, nil), log, r.id), Metadata: table.MetadataKeys}, nil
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

func readCDCOptions(options *connector.Options) (jdbc.Endpoint, cdc.ReplicaIDs) {
	if mode := options.String("scan.startup.mode", "initial"); !strings.EqualFold(mode, "initial") {
		options.Fail("scan.startup.mode", "is '%s', but a table always holds every row, so it must be 'initial'", mode)
	}
	options.Ignore(cdcTuningOptions...)
	for _, prefix := range []string{"debezium.", "scan.startup.", "scan.read-changelog-", "scan.parse.", "use.legacy."} {
		for _, key := range options.Given(options.Keys(prefix)...) {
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
		for _, key := range options.Given(append(options.Keys(propertyPrefix), "hostname", "port")...) {
			options.Fail(key, "cannot be set together with 'url'; remove one")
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

func readReplicaIDs(options *connector.Options) cdc.ReplicaIDs {
	text, set := options.Lookup("server-id")
	if !set {
		return cdc.ReplicaIDs{Low: 1 << 30, High: 1<<31 - 1}
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(first), 10, 32)
	high, highErr := strconv.ParseUint(strings.TrimSpace(last), 10, 32)
	if lowErr != nil || highErr != nil || low == 0 || low > high {
		options.Fail("server-id", "is '%s', but must be a number from 1 to 4294967295, or a range such as '5400-5408'", text)
		return cdc.ReplicaIDs{Low: 1, High: 1}
	}
	return cdc.ReplicaIDs{Low: uint32(low), High: uint32(high)}
}
