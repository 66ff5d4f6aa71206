// Package mysql reads MySQL and MariaDB tables as dimensions. It needs only a SELECT grant.
package mysql

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"regexp"
	"strings"
	"sync"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/dimension"
	"github.com/joinery/joinery/row"
)

// Factory returns the 'jdbc' connector. Its tables share connections, and keep
// a copy of their rows in cache, which may be nil.
func Factory(cache dimension.Cache) connector.Factory {
	return func(def connector.Definition) (connector.Table, error) {
		logger := cmp.Or(def.Logger, slog.Default())
		t := &table{declared: def.Schema, schedule: def.Options.Schedule()}
		at := readEndpoint(def.Options)
		t.readSource(def.Options, at)
		t.readCaching(def.Options)
		if t.excluded = readPattern(def.Options, excludeOption); t.excluded != nil && (t.name == "" || len(def.Schema.Columns) > 0) {
			def.Options.Fail(excludeOption, "applies only to columns inferred from 'table-name'; remove it, and list the columns to read")
		}
		identity, err := json.Marshal([]any{at.database, t.from, def.Schema, def.Options.String(excludeOption, "")})
		if err != nil {
			return connector.Table{}, err
		}
		if t.server, err = pools.acquire(at, logger); err != nil {
			return connector.Table{}, err
		}
		t.release = sync.OnceValue(func() error { return pools.release(t.server) })
		if cache == nil {
			return connector.Table{Dimension: t}, nil
		}
		id := dimension.Identity{Account: at.user + "@" + at.address, Definition: string(identity), Secret: at.password}
		return connector.Table{Dimension: cache.Wrap(t, id, logger.With("table", def.Name))}, nil
	}
}

// table is a MySQL table, view or query that is read whole.
type table struct {
	server   *server
	release  func() error
	declared row.Schema
	schedule connector.Schedule
	// database and name are empty for a query.
	database, name string
	// from is what follows FROM, and label what errors call it.
	from, label string
	anySize     bool
	excluded    *regexp.Regexp // nil for none
	// slow says that the last scan held its connection for long.
	slow bool
}

func (t *table) Schedule() connector.Schedule { return t.schedule }

func (t *table) Close() error { return t.release() }

func (t *table) readSource(options *connector.Options, at endpoint) {
	name := options.String("table-name", "")
	query := strings.TrimRight(options.String("query", ""), "; \t\r\n")
	switch {
	case name != "" && query != "":
		options.Fail("query", "cannot be set together with 'table-name'; remove one")
	case query != "":
		// The line break ends a trailing comment.
		t.from, t.label = "("+query+"\n) AS joinery_query", "the query"
	case name == "":
		options.Fail("table-name", "is required, unless 'query' is set")
	default:
		database, name := splitTableName(name)
		if t.locate(cmp.Or(database, at.database), name); t.database == "" {
			options.Fail("url", "names no database; end it with /DATABASE, or write 'table-name' as DATABASE.TABLE")
		}
	}
}

func (t *table) locate(database, name string) {
	t.database, t.name = database, name
	t.from = row.QuoteName(database) + "." + row.QuoteName(name)
	t.label = "MySQL table " + t.from
}

// splitTableName reads TABLE or DATABASE.TABLE, where backticks keep a dot inside a name.
func splitTableName(text string) (database, name string) {
	quoted := false
	for i, c := range text {
		if c == '`' {
			quoted = !quoted
		} else if c == '.' && !quoted {
			return unquote(text[:i]), unquote(text[i+1:])
		}
	}
	return "", unquote(text)
}

func unquote(name string) string {
	if len(name) < 2 || name[0] != '`' || name[len(name)-1] != '`' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}

var (
	partialCacheOptions = []string{
		"lookup.partial-cache.max-rows", "lookup.partial-cache.expire-after-write",
		"lookup.partial-cache.expire-after-access", "lookup.partial-cache.cache-missing-key",
		"lookup.cache.max-rows", "lookup.cache.ttl", "lookup.cache.caching-missing-key",
	}
	tuningOptions = []string{
		"driver", "compatible-mode", "connection.max-retry-timeout", "lookup.max-retries",
		"scan.fetch-size", "scan.auto-commit", "scan.partition.num", "scan.parallelism", "filter.handling.policy",
	}
	// Flink reads only the rows between the bounds, so ignoring these could change a result.
	partitionOptions = []string{"scan.partition.column", "scan.partition.lower-bound", "scan.partition.upper-bound"}
)

func (t *table) readCaching(options *connector.Options) {
	mode := options.Choice("lookup.cache", "", "FULL", "PARTIAL", "NONE")
	if t.anySize = mode == "FULL"; mode != "" && mode != "FULL" {
		options.Fail("lookup.cache", "is '%s', which is not supported yet; use 'FULL'", mode)
	}
	refuse := func(keys []string, reason string) {
		for _, key := range keys {
			if _, set := options.Lookup(key); set {
				options.Fail(key, "%s", reason)
			}
		}
	}
	refuse(partialCacheOptions, "asks for a PARTIAL cache, which is not supported yet; remove it to cache the whole table")
	refuse(partitionOptions, "is not supported; remove it, or limit the rows with a WHERE in 'query'")
	options.Ignore(tuningOptions...)
}
