// Package link opens a table's connection to another system, and holds what the work on such connections shares:
// expanding options, reporting failures, and waiting for a source's backlog.
package link

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/joinery/joinery/connector"
	"github.com/joinery/joinery/enrich/internal/catalog"
	"github.com/joinery/joinery/enrich/internal/expr"
	"github.com/joinery/joinery/internal/problem"
)

// defaultRetention is how long a stream keeps its events.
const defaultRetention = 7 * 24 * time.Hour

// An Opener makes links from definitions, with the connectors that the program has.
type Opener struct {
	Connectors map[string]connector.Factory
	Monitor    connector.MonitorFactory
	// Files is the only folder whose files an untrusted script may name.
	Files string
	// Origin names the data folder.
	Origin string
	Logger *slog.Logger
	// Substitute, if set, takes the place of the environment.
	Substitute Substitution

	pools connector.Pools
}

// Connect checks a definition's options, sets its traits and prepares its link, with no I/O. It returns warnings too.
func (o *Opener) Connect(def *catalog.Definition) (*catalog.Link, []problem.Warning, error) {
	values, hidden, err := o.Expand(def.Options)
	if err != nil {
		return nil, nil, err
	}
	opts := o.optionsOf(def, values)
	l := o.newLink(opts.String("connector", catalog.HTTPConnector), o.declare(def, values, hidden, opts))
	l.Secrets, l.ValuesDigest = hidden, digestOf(values)
	if factory, known := o.Connectors[l.Connector]; def.Kind == catalog.Monitor && o.Monitor == nil {
		return nil, nil, problem.New(problem.Unsupported, "this program has no connector for CREATE MONITOR")
	} else if def.Kind == catalog.Monitor {
		l.Monitor, err = o.Monitor(o.definitionFor(def, opts))
	} else if known {
		l.Table, err = factory.Open(o.definitionFor(def, opts))
	} else if l.Connector != catalog.HTTPConnector {
		known := append(slices.Sorted(maps.Keys(o.Connectors)), catalog.HTTPConnector)
		return nil, nil, OptionError("connector", "is '%s', which Joinery does not have%s", hidden.Hide(l.Connector),
			problem.Suggest(l.Connector, known).Or("; it has "+catalog.Listed(known)))
	}
	opts.CheckStaleness(l.Schedule)
	warnings, optionErr := opts.Check()
	// A factory that gave up may have left options unread, which then look unknown.
	if _, byName := errors.AsType[*problem.Error](err); optionErr != nil && !byName {
		err = optionErr
	}
	if err != nil {
		Close(l)
		if bad, ok := errors.AsType[*connector.OptionError](err); ok {
			return nil, nil, &connector.OptionError{Kind: bad.Kind, Key: bad.Key, Detail: hidden.Hide(bad.Detail)}
		}
		return nil, nil, l.SafeError(err, problem.BadSQL)
	}
	if l.Dimension != nil && !l.Schedule.Never {
		l.Schedule.Wake = l.Dimension.Schedule().Wake
	} else if l.Monitor != nil {
		l.Schedule = l.Monitor.Schedule()
	}
	def.Traits = new(l.Traits)
	return l, warnings, nil
}

// optionsOf returns a definition's expanded options, with the rights of the scripts that wrote them.
func (o *Opener) optionsOf(def *catalog.Definition, values map[string]string) *connector.Options {
	opts, written := connector.NewOptions(values), def.Options
	opts.ResolvePath = func(path string) (string, error) { return resolvePath(written, values, o.Files, path) }
	return opts
}

// definitionFor returns a definition as its connector needs it.
func (o *Opener) definitionFor(def *catalog.Definition, opts *connector.Options) connector.Definition {
	zone, _ := expr.ParseZone(def.Zone) // it was checked when it was set
	return connector.Definition{
		Name: def.Name, Schema: def.Declared, Stored: def.Schema, Metadata: def.MetadataKeys(), Persisted: def.PersistedColumns(), Options: opts, Zone: zone,
		Consumed: def.Consumed, Monitored: def.Monitor != "", Origin: o.Origin, Logger: o.Logger.With("table", def.Name),
		Pools: &o.pools,
	}
}

// AddressOptions lists those of every connector, since a monitor hands its options on to several.
func (o *Opener) AddressOptions() []string {
	keys := []string{"connector"}
	for _, factory := range o.Connectors {
		keys = append(keys, factory.AddressOptions...)
	}
	return keys
}

// Close releases a link's connections.
func Close(l *catalog.Link) {
	err := l.Close()
	if l.Monitor != nil {
		err = errors.Join(err, l.Monitor.Close())
	}
	if err != nil {
		l.Logger.Warn("closing a connector", "connector", l.Connector, "error", l.Secrets.Hide(err.Error()))
	}
}

func (o *Opener) newLink(connectorName string, t catalog.Traits) *catalog.Link {
	return &catalog.Link{
		Connector: connectorName, Traits: t, Schedule: t.Schedule, Logger: o.Logger, Finder: new(indexes).finder,
		Skip: make(chan chan<- catalog.Skipped), Tried: make(chan struct{}),
	}
}
