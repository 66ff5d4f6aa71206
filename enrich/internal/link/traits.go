package link

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/internal/problem"
	"github.com/joinery/joinery/internal/secret"
	"github.com/joinery/joinery/row"
)

// declare asks a table's connector for its traits, and reads the engine's own options from opts, where it leaves their faults.
func (o *Opener) declare(def *catalog.Definition, values map[string]string, hidden secret.Set, opts *connector.Options) catalog.Traits {
	var t catalog.Traits
	name := opts.String("connector", catalog.HTTPConnector)
	if factory, known := o.Connectors[name]; known && def.Kind != catalog.Monitor {
		t.Traits = factory.Declare(o.definitionFor(def, o.optionsOf(def, values)))
	}
	if t.Zoned && t.Rows != nil {
		t.Rows[catalog.TimeZoneKey] = def.Zone
	}
	t.RowsKey, t.DestinationKey, t.KeysKey = identityKey(name, t.Rows), identityKey(name, t.Destination), identityKey(name, t.Keys)
	if !slices.ContainsFunc(slices.Collect(maps.Values(t.Destination)), hidden.FoundIn) {
		t.WayBack = t.Destination
	}
	// Rows with a time and no key are events, which Flink reads once.
	if t.Dimension && def.Watermark != nil && !def.Declared.Keyed() && def.Options.Get("refresh-interval") == "" {
		t.Schedule = connector.Schedule{Never: true}
	}
	posted := name == catalog.HTTPConnector && def.Kind != catalog.Monitor
	if (t.Source || posted) && !def.Declared.Keyed() && !t.Retracts {
		t.Retention = opts.Duration("retention", defaultRetention)
	}
	if posted {
		t.DedupKey = readDedupKey(opts, &def.Declared)
	}
	if def.Watermark != nil {
		t.IdleTimeout, t.MaxAhead = readWatermarkOptions(opts)
	}
	return t
}

func identityKey(connectorName string, identity connector.Identity) string {
	sum := sha256.Sum256(catalog.MustMarshal([]any{connectorName, identity}))
	return hex.EncodeToString(sum[:16])
}

const DedupOption = "dedup-key"

// readDedupKey returns the names of the columns by which a retried event is known.
func readDedupKey(opts *connector.Options, declared *row.Schema) (columns []string) {
	written, isSet := opts.Lookup(DedupOption)
	names := row.Names(declared.Columns)
	for _, name := range strings.FieldsFunc(written, func(r rune) bool { return r == ',' || r == ';' }) {
		name = strings.Trim(name, " `")
		if i := row.Match(names, name); i >= 0 {
			columns = append(columns, names[i])
		} else {
			opts.Fail(DedupOption, "names %s, which is not a stored column%s", name, problem.Suggest(name, names))
		}
	}
	if isSet && len(columns) == 0 {
		opts.Fail(DedupOption, "must name one or more columns")
	}
	return columns
}

const (
	TableIdleTimeoutOption = "scan.watermark.idle-timeout"
	MaxAheadOption         = "scan.watermark.max-ahead"

	// NeverIdle stands for an idle timeout that is written as 0, since 0 itself means that none is set.
	NeverIdle = 100 * 365 * 24 * time.Hour
)

// readWatermarkOptions returns a table's idle timeout, and how far an event may be ahead of its arrival. Each is 0 if it is not set.
func readWatermarkOptions(opts *connector.Options) (idle, maxAhead time.Duration) {
	opts.Ignore(append(opts.Keys("scan.watermark.alignment."), "scan.watermark.emit.strategy")...)
	maxAhead = opts.Duration(MaxAheadOption, 0)
	if _, isSet := opts.Lookup(MaxAheadOption); isSet && maxAhead == 0 {
		opts.Fail(MaxAheadOption, "must be more than 0; to let any event move the watermark, set a long time such as '36500 d'")
	}
	return ReadIdleTimeout(opts, TableIdleTimeoutOption, 0), maxAhead
}

// ReadIdleTimeout takes 0 to mean never, as Flink does.
func ReadIdleTimeout(opts *connector.Options, key string, fallback time.Duration) time.Duration {
	timeout := opts.Duration(key, fallback)
	if _, isSet := opts.Lookup(key); isSet && timeout == 0 {
		return NeverIdle
	}
	return timeout
}
