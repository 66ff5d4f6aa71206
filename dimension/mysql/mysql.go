// Package mysql reads MySQL and MariaDB tables as dimensions, which needs only a SELECT grant, and connects their sinks.
package mysql

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/internal/jdbc"
	"github.com/joinery/joinery/row"
)

func openJDBC(def connector.Definition, cache dimension.Cache) (connector.Table, error) {
	logger := cmp.Or(def.Logger, slog.Default())
	at := jdbc.ReadOptions(def.Options)
	t, id, err := newTable(def, at)
	if err != nil {
		return connector.Table{}, err
	}
	sink, err := t.newSink(def, at, logger)
	if err != nil {
		return connector.Table{}, errors.Join(err, t.Close())
	}
	t.polling = readPolling(def.Options)
	if t.polling != nil {
		// These decide what a copy may lack, which a server that asked for less must not inherit.
		id.Definition += fmt.Sprintf("%q %d %d", t.polling.column, t.polling.overlap, t.polling.reconcileInterval)
	}
	if lookup := t.readLookup(def.Options, cache, id, logger); lookup != nil {
		t.byKey = true
		if t.polling != nil {
			def.Options.Fail(refreshColumnOption, "applies only to a table that is copied whole; remove it, or set 'lookup.cache' = 'FULL'")
		}
		return connector.Table{Lookup: lookup, Sink: sink, Metadata: metadataKeys}, nil
	}
	if cache == nil {
		return connector.Table{Dimension: t, Sink: sink, Metadata: metadataKeys}, nil
	}
	return connector.Table{Dimension: cache.Wrap(t, id, logger), Sink: sink, Metadata: metadataKeys}, nil
}

// newTable reads the options that say which rows a table has. The caller must close it.
func newTable(def connector.Definition, at jdbc.Endpoint) (*table, dimension.Identity, error) {
	t := &table{declared: def.Schema, metadata: def.Metadata, monitored: def.Monitored, zone: def.Zone, schedule: def.Options.Schedule()}
	t.readSource(def.Options, at)
	if t.spansDatabases() {
		at.Database = "" // a pattern cannot be a connection's default
	}
	t.excluded = readExclusion(def.Options)
	if t.excluded != nil && (t.name == "" || !t.infers()) {
		def.Options.Fail(excludeOption, "applies only to columns inferred from 'table-name'; remove it, and list the columns to read")
	}
	readTuning(def.Options)
	definition, err := json.Marshal([]any{at.Database, t.from, t.sharding != nil, def.Schema, def.Metadata, def.Options.String(excludeOption, "")})
	if err != nil {
		return nil, dimension.Identity{}, err
	}
	if t.server, err = pools.acquire(at, cmp.Or(def.Logger, slog.Default())); err != nil {
		return nil, dimension.Identity{}, err
	}
	t.release = sync.OnceValue(func() error { return pools.release(t.server) })
	id := dimension.Identity{Account: at.User + "@" + at.Address, Secret: at.Password}
	id.Definition = string(definition) + t.zoneName() + at.Variables
	return t, id, nil
}

// table is a MySQL table, view or query, or a set of shards.
type table struct {
	server   *server
	release  func() error
	declared row.Schema
	// metadata gives the key of each declared column that is not read from the source.
	metadata map[string]string
	schedule connector.Schedule
	zone     *time.Location // nil for UTC
	// monitored says that a monitor follows the changes to its columns.
	monitored bool
	// database and name are empty for a query.
	database, name string
	// from is what follows FROM, and label what errors call it.
	from, label string
	// sharding is set if the name may be a pattern. Statements then go to each of t.shards.
	sharding *sharding
	anySize  bool
	byKey    bool           // it is looked up, not scanned
	excluded *regexp.Regexp // nil for none
	polling  *polling       // nil without a 'refresh-column'

	// clustered says that the rows were last found stored in the order of the schema's key.
	clustered bool
	// slow says that the last scan held its connection for long.
	slow    bool
	history scanHistory
}

// infers reports whether the source decides the columns.
func (t *table) infers() bool { return len(t.declared.Columns) == len(t.metadata) }

func (t *table) Schedule() connector.Schedule { return t.schedule }

func (t *table) Close() error { return t.release() }

func (t *table) readSource(options *connector.Options, at jdbc.Endpoint) {
	name := options.String("table-name", "")
	query := strings.TrimRight(options.String("query", ""), "; \t\r\n")
	switch {
	case name != "" && query != "":
		options.Fail("query", "cannot be set together with 'table-name'; remove one")
	case query != "":
		// The line break ends a trailing comment.
		t.from, t.label = "("+query+"\n) AS joinery_query", "the query"
		if len(t.metadata) > 0 {
			options.Fail("query", "has no table name to give a METADATA column; use 'table-name', or select the value in the query")
		}
	case name == "":
		options.Fail("table-name", "is required, unless 'query' is set")
	default:
		database, name := splitTableName(name)
		database = cmp.Or(database, at.Database)
		t.sharding = newSharding(database, name)
		t.locate(unquote(database), unquote(name))
		if t.database == "" {
			options.Fail("url", "names no database; end it with /DATABASE, or write 'table-name' as DATABASE.TABLE")
		}
	}
}

func (t *table) locate(database, name string) {
	t.database, t.name = database, name
	t.from = row.QuoteName(database) + "." + row.QuoteName(name)
	t.label = "MySQL table " + t.from
}

// splitTableName reads TABLE or DATABASE.TABLE. Backticks keep a dot inside a name, and a dot that is
// repeated, as in .*, belongs to a pattern.
func splitTableName(text string) (database, name string) {
	quoted := false
	for i, c := range text {
		if c == '`' {
			quoted = !quoted
		} else if c == '.' && !quoted && strings.IndexAny(text[i+1:], "*+?{") != 0 {
			return strings.TrimSuffix(text[:i], `\`), text[i+1:]
		}
	}
	return "", text
}

func unquote(name string) string {
	if len(name) < 2 || name[0] != '`' || name[len(name)-1] != '`' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}

var (
	tuningOptions = []string{
		"driver", "compatible-mode", "connection.max-retry-timeout",
		"scan.fetch-size", "scan.auto-commit", "scan.partition.num", "scan.parallelism", "filter.handling.policy",
	}
	// Flink reads only the rows between the bounds, so ignoring these could change a result.
	partitionOptions = []string{"scan.partition.column", "scan.partition.lower-bound", "scan.partition.upper-bound"}
)

func readTuning(options *connector.Options) {
	for _, key := range partitionOptions {
		if _, set := options.Lookup(key); set {
			options.Unsupported(key, "is not supported; remove it, or limit the rows with a WHERE in 'query'")
		}
	}
	options.Ignore(tuningOptions...)
}
